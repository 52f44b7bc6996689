//! A table of either format, as a job loads it from its catalog.

use anyhow::Result;

use super::describe::describe;
use crate::catalog::{Catalog, TableRef};
use crate::iceberg::Table;
use crate::iceberg::metadata::Snapshot;
use crate::record::Format;
use crate::record::sample::Description;

const SMALL_METADATA_BYTES: usize = 128 << 10;
const SMALL_TABLE_FILES: i64 = 1000;

pub enum LoadedTable {
    Iceberg(Box<Table>),
    #[cfg(feature = "lance")]
    Lance(Box<crate::lance::Dataset>),
}

impl LoadedTable {
    /// Whether the table takes little memory and, as far as its snapshots' optional totals tell, has few files.
    pub fn is_small(&self) -> bool {
        match self {
            LoadedTable::Iceberg(table) => {
                let has_few_files = |snapshot: &Snapshot| {
                    let total = |key| snapshot.summary.number(key).unwrap_or(0);
                    total("total-data-files").saturating_add(total("total-delete-files")) <= SMALL_TABLE_FILES
                };
                table.metadata_bytes <= SMALL_METADATA_BYTES && table.metadata.snapshots.iter().all(has_few_files)
            }
            #[cfg(feature = "lance")]
            LoadedTable::Lance(_) => false,
        }
    }
}

/// Loads and describes a table. Returns `None` if the catalog says that it is gone.
pub async fn load(catalog: &dyn Catalog, name: &TableRef) -> Result<Option<(Description, LoadedTable)>> {
    match name.format {
        Format::Iceberg => Ok(catalog.load(name).await?.map(|it| (describe(&it), LoadedTable::Iceberg(it.into())))),
        #[cfg(feature = "lance")]
        Format::Lance => {
            let Some((storage, folder)) = catalog.locate(name).await? else { return Ok(None) };
            let dataset = Box::pin(crate::lance::Dataset::open(&storage, &folder)).await?;
            Ok(Some((super::lance::describe(&dataset).await?, LoadedTable::Lance(dataset.into()))))
        }
        #[cfg(not(feature = "lance"))]
        Format::Lance => crate::catalog::lance_unsupported(),
    }
}

/// Returns the folders in which a table keeps files. That works even for a Lance dataset that is too new to load.
pub async fn roots(catalog: &dyn Catalog, name: &TableRef) -> Result<Vec<String>> {
    #[cfg(feature = "lance")]
    if name.format == Format::Lance {
        let Some((storage, folder)) = catalog.locate(name).await? else { return Ok(Vec::new()) };
        return Box::pin(crate::lance::roots_at(&storage, &folder)).await;
    }
    Ok(catalog.load(name).await?.map(|table| describe(&table).roots).unwrap_or_default())
}
