//! Where tables are found: one interface over folders, REST, SQL and Glue catalogs.

pub mod folder;

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::iceberg::Table;

/// A catalog as registered. Options hold references to secrets, never the secrets.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct CatalogConfig {
    pub name: String,
    pub source: String,
    pub options: BTreeMap<String, String>,
}

/// How a catalog names a table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableRef {
    pub namespace: Vec<String>,
    pub name: String,
    /// In a folder source, where the table was found.
    pub folder: Option<String>,
}

#[derive(Debug, Default)]
pub struct Listing {
    pub tables: Vec<TableRef>,
    /// The parts that could not be listed, each with its cause. The rest is still scanned.
    pub failures: Vec<String>,
}

#[async_trait]
pub trait Catalog: Send + Sync {
    /// Every table that `include` and `exclude` let through.
    async fn list(&self) -> Result<Listing>;

    /// The table as it is now. `None` only when the catalog confirms that it is gone.
    async fn load(&self, table: &TableRef) -> Result<Option<Table>>;
}
