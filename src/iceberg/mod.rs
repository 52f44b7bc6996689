//! Reads and writes the Iceberg table format, versions 1 to 3: table metadata, manifest lists and manifests.
//!
//! Nothing here knows of catalogs, Postgres or policy, or writes to storage. Callers store and commit what it encodes.

mod avro;
pub mod change;
pub mod cluster_key;
pub mod columns;
pub mod counts;
pub mod entry;
pub mod key_range;
pub mod layout;
pub mod manifest;
pub mod manifest_bounds;
pub mod manifest_list;
pub mod manifest_writer;
pub mod metadata;
mod mirror;
mod own_files;
pub mod partition;
pub mod partition_filter;
pub mod paths;
pub mod properties;
pub mod staged;
pub mod streaming;
mod table;
pub mod transform;
pub mod trash;
pub mod tuple;
pub mod writers;

pub use self::table::Table;
