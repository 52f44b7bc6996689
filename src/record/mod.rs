//! The plain data that scans, maintenance and Postgres pass to one another. Nothing here does any work.

pub mod abandoned;
pub mod breakdown;
pub mod check;
pub mod clustering;
mod kinds;
pub mod plan;
pub mod sample;

use std::collections::BTreeMap;

pub use kinds::*;
use serde::{Deserialize, Deserializer, Serialize};

/// A catalog as it is registered. Its options hold references to secrets, never the secrets.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CatalogConfig {
    pub name: String,
    pub source: String,
    pub options: BTreeMap<String, String>,
}

/// The tables of other formats that a listing of a Hive Metastore or of Glue found.
#[derive(Debug, Default, Serialize)]
pub struct ForeignTables {
    pub tables: Vec<ForeignTable>,
    /// The databases that could not be listed. What is stored about their tables stays.
    pub unlisted_databases: Vec<String>,
    /// The database and name of each stored table that was not listed, but may still exist. It stays too.
    pub hidden: Vec<(String, String)>,
}

/// One folder of a table that icepatrol does not read, and whose files it must leave alone.
#[derive(Debug, Serialize)]
pub struct ForeignTable {
    pub database: String,
    pub name: String,
    pub folder: String,
}

/// Reads a key that may be null but must be present. Without it, serde takes a missing key for `None`.
pub fn required<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    Option::deserialize(deserializer)
}
