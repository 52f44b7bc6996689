//! The Iceberg table format, versions 1 to 3.

pub mod metadata;
pub mod paths;
mod table;

pub use table::Table;
