//! The Iceberg table format, versions 1 to 3.

mod avro;
pub mod change;
pub mod manifest;
pub mod manifest_list;
pub mod metadata;
pub mod partition;
pub mod paths;
mod table;

pub use table::Table;
