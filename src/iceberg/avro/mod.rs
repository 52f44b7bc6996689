//! Avro for Iceberg's manifests. It reads the few fields asked for and skips the rest, or copies them undecoded.
//!
//! Nearly all of a manifest is column statistics that no probe needs, and general readers spend ten times longer
//! decoding them than inflating them. Memory is bounded by [`BLOCK_LIMIT`], and time by the inflated size.

mod array;
mod container;
mod cursor;
mod plan;
mod schema;
#[cfg(test)]
mod tests;
mod writer;

pub use array::Array;
pub use container::Container;
pub use plan::{Plan, Value, Want};
pub use schema::Type;
pub use writer::{Encoder, Writer};

/// The most that one block may inflate to.
const BLOCK_LIMIT: usize = 64 << 20;
/// The longest schema text.
const SCHEMA_LIMIT: usize = 1 << 20;
/// How deeply a schema's types may nest.
const DEPTH_LIMIT: usize = 32;
/// How many types a schema may hold once its named types are written out.
const TYPE_LIMIT: usize = 20_000;
