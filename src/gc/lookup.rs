//! Looks up an expiry's data files by name, in place of a listing of the table's data folders.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use chrono::{DateTime, Utc};
use futures::TryStreamExt;

use super::recognise::WriterFolders;
use super::{listing, marks};
use crate::iceberg::Table;
use crate::iceberg::manifest_list::ManifestRef;
use crate::iceberg::metadata::Snapshot;
use crate::runtime::ManifestReader;
use crate::runtime::session::Session;
use crate::storage::{Object, ObjectKind};

/// How many expiring files are looked up at a time, and the most live files that are looked up at all.
const PAGE: usize = 10_000;
/// How many of the newest manifests are sampled for a missing file, and how many files of each.
const SAMPLE: (usize, usize) = (8, 16);

/// Adds the requested files that nothing reaches to the deletion candidates. Returns false if that takes a listing
/// after all: one of them is not where a writer puts files or has the name of a reachable file, or a live file may be
/// missing.
pub async fn requested_files(
    session: &mut Session,
    reader: &ManifestReader,
    table: &Table,
    expiring: &BTreeSet<i64>,
) -> Result<bool> {
    let find = include_str!("../../sql/probes/gc/unseen_files.sql");
    let namesakes = "SELECT count(*) FROM unseen_files SEMI JOIN unlisted_files USING (name_hash)";
    let counts =
        move |db: &duckdb::Connection| Ok((db.execute(find, [])?, db.query_row(namesakes, [], |it| it.get(0))?));
    let (files, namesakes): (usize, i64) = session.query(counts).await?;
    if namesakes > 0 || !are_live_files_present(reader, table, expiring).await? {
        return Ok(false);
    }
    let writers = WriterFolders::of(table);
    for skipped in (0..files).step_by(PAGE) {
        let page = "SELECT path FROM unseen_files WHERE position > $1 AND position <= $2";
        let range = [skipped as i64, (skipped + PAGE) as i64];
        let paths: Vec<String> =
            session.query(move |db| db.prepare(page)?.query_map(range, |it| it.get(0))?.collect()).await?;
        if !paths.iter().all(|path| writers.recognise(path)) {
            return Ok(false);
        }
        let object = |(path, found): (&String, Option<(u64, DateTime<Utc>)>)| {
            found.map(|(bytes, at)| Object { path: path.clone(), bytes, modified_at: Some(at), kind: ObjectKind::File })
        };
        let found: Vec<Object> = paths.iter().zip(table.stat_files(&paths).await?).filter_map(object).collect();
        let columns = listing::columns(&found, vec![None; found.len()], DateTime::<Utc>::MAX_UTC);
        session.append_for_probe("listed_files", columns).await?;
    }
    let add = "INSERT INTO deletion_candidates
               SELECT path, name_hash, bytes, old_since_us FROM listed_files SEMI JOIN unseen_files USING (path)";
    session.query(move |db| db.execute(add, [])).await?;
    Ok(true)
}

/// Whether storage has the files that took the place of the expiring ones, which would otherwise be the last copy of
/// their rows, and a sample of the newest files. Returns false too if there are so many that a listing is cheaper.
async fn are_live_files_present(reader: &ManifestReader, table: &Table, expiring: &BTreeSet<i64>) -> Result<bool> {
    let replaces_files = |snapshot: &&Snapshot| {
        snapshot.parent_snapshot_id.is_some_and(|parent| expiring.contains(&parent))
            && snapshot.summary.get("operation") != Some("append")
    };
    let successors: Vec<&Snapshot> = table.metadata.snapshots.iter().filter(replaces_files).collect();
    let ids: HashSet<i64> = successors.iter().map(|snapshot| snapshot.snapshot_id).collect();
    let mut replacements = marks::manifests_of(reader, table, &successors, HashSet::new(), false).await?;
    replacements.retain(|manifest| manifest.added_snapshot_id.is_none_or(|id| ids.contains(&id)));
    let newest: Vec<ManifestRef> =
        reader.current_manifests(table).await?.manifests.into_iter().take(SAMPLE.0).collect();

    let mut files = BTreeSet::new();
    for (manifests, at_most) in [(replacements, PAGE + 1), (newest, SAMPLE.1)] {
        let paths = table.paths.clone();
        let mut batches = reader.manifests(table, manifests, move |manifest, _| {
            let mut own = Vec::new();
            manifest.for_each_live(|file| {
                own.extend(paths.inside(file.path).filter(|_| own.len() < at_most).map(String::from))
            })?;
            Ok(own)
        });
        while let Some(batch) = batches.try_next().await? {
            files.extend(batch);
            if files.len() > PAGE {
                return Ok(false);
            }
        }
    }
    Ok(table.stat_files(&Vec::from_iter(files)).await?.iter().all(Option::is_some))
}
