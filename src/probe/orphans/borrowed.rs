//! Where a table uses files that are not its own, so that the table which owns that folder does not delete them.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::iceberg::Table;
use crate::probe::duck::Session;

const MOST_FOLDERS: usize = 10_000;
/// Postgres cannot index a much longer one, and no object store allows one.
const LONGEST_BYTES: usize = 2000;

/// From the marks so far. A moved copy borrows nothing: it never reads outside the folder where it was found.
pub async fn folders(session: &mut Session, table: &Table) -> Result<Vec<String>> {
    if table.paths.is_moved() {
        return Ok(Vec::new());
    }
    let table = table.clone();
    let finding = session.query(move |db| {
        let own = [table.write_folders(), vec![table.root().clone()]].concat();
        // Not cached: a plan made while the table is empty returns garbage once it has rows.
        let (mut folders, mut query) = (BTreeSet::new(), db.prepare("SELECT DISTINCT folder FROM elsewhere")?);
        for recorded in query.query_map([], |row| row.get::<_, String>(0))? {
            let Ok(folder) = table.paths.locate(&recorded?).map(|folder| table.storage.real(&folder)) else { continue };
            // The partitions of one table count as one folder.
            let mut key = folder.key();
            while let Some((above, _)) = key.rsplit_once('/').filter(|(_, name)| name.contains('=')) {
                key = above;
            }
            if !own.iter().any(|own| own.covers(&folder)) && key.len() <= LONGEST_BYTES {
                folders.insert(key.to_owned());
            }
            if folders.len() > MOST_FOLDERS {
                folders.pop_last();
            }
        }
        Ok(folders.into_iter().collect())
    });
    finding.await
}
