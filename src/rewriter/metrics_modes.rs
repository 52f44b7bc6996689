//! Each column's metrics mode, as Iceberg Java derives it from `write.metadata.metrics.*` and the sort order.

use std::collections::HashMap;

use ::iceberg::spec::{NestedFieldRef, Schema, SortOrder, Type};

use super::parquet_schema::LAST_DATA_FIELD_ID;
use crate::iceberg::cluster_key::ClusterKey;
use crate::iceberg::metadata::Properties;

const DEFAULT_LENGTH: usize = 16;
const DEFAULT: Mode = Mode::Bounds(DEFAULT_LENGTH);
/// The length of the bounds of a column in `cluster_by`. Strings with a long common prefix differ only past the usual one.
const KEY_LENGTH: usize = 256;
const INFERRED_COLUMNS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    None,
    Counts,
    /// Bounds too, with strings and binary values cut to this length.
    Bounds(usize),
}

impl Mode {
    fn parse(text: &str) -> Option<Mode> {
        match text.to_ascii_lowercase().as_str() {
            "none" => Some(Mode::None),
            "counts" => Some(Mode::Counts),
            "full" => Some(Mode::Bounds(usize::MAX)),
            other => {
                let digits = other.strip_prefix("truncate(")?.strip_suffix(')')?;
                let length = digits.parse::<i32>().ok().filter(|length| *length > 0 && !digits.starts_with('+'))?;
                Some(Mode::Bounds(length as usize))
            }
        }
    }
}

/// Returns the mode of each field id. A mode that does not parse is replaced by the default.
pub fn of(table: &Properties, schema: &Schema, order: Option<&SortOrder>) -> HashMap<i32, Mode> {
    let setting = |name: &str| setting(table, name);
    let limit = table.number("write.metadata.metrics.max-inferred-column-defaults");
    let limit = limit.map_or(INFERRED_COLUMNS, |limit| limit as usize);
    let mut leaves = Vec::new();
    by_precedence(schema.as_struct().fields(), &mut leaves);
    // Row lineage is no part of the table's schema, so it takes up none of the limit.
    let is_own = |id: &&i32| **id <= LAST_DATA_FIELD_ID;
    let inferred: Vec<i32> = leaves.iter().filter(is_own).copied().collect();
    let default = match setting("default") {
        Some(text) => Mode::parse(text).unwrap_or(DEFAULT),
        None if inferred.len() <= limit => DEFAULT,
        None => Mode::None,
    };

    let mut modes: HashMap<i32, Mode> = leaves.iter().map(|id| (*id, default)).collect();
    if setting("default").is_none() {
        modes.extend(inferred.iter().take(limit).map(|id| (*id, DEFAULT)));
    }
    let sorted = order.iter().flat_map(|order| &order.fields).filter(|field| field.transform.preserves_order());
    modes.extend(sorted.map(|field| (field.source_id, if let Mode::Bounds(_) = default { default } else { DEFAULT })));
    for (id, mode) in &mut modes {
        if let Some(text) = schema.name_by_field_id(*id).and_then(|name| setting(&format!("column.{name}"))) {
            *mode = Mode::parse(text).unwrap_or(default);
        }
    }
    modes
}

/// Gives long bounds to the columns of a key from `cluster_by`, but for those with a mode of their own.
pub fn lengthen_for_key(modes: &mut HashMap<i32, Mode>, table: &Properties, key: &ClusterKey) {
    for column in key.fields.iter().map(|field| &field.column).filter(|_| key.sort_order_id.is_none()) {
        let is_long = matches!(modes.get(&column.id), Some(Mode::Bounds(KEY_LENGTH..)));
        if !is_long && setting(table, &format!("column.{}", column.name())).is_none() {
            modes.insert(column.id, Mode::Bounds(KEY_LENGTH));
        }
    }
}

/// Returns the lengths to which some writer may have truncated a column's bounds.
pub fn truncated_lengths(table: &Properties, column: &str) -> Vec<usize> {
    let modes = ["default", &format!("column.{column}")].map(|name| setting(table, name).and_then(Mode::parse));
    let set =
        modes.into_iter().filter_map(|mode| if let Some(Mode::Bounds(length)) = mode { Some(length) } else { None });
    set.chain([DEFAULT_LENGTH, KEY_LENGTH]).collect()
}

fn setting<'a>(table: &'a Properties, name: &str) -> Option<&'a str> {
    table.get(&format!("write.metadata.metrics.{name}"))
}

/// The primitive fields of one level, and then those inside each of its nested fields.
fn by_precedence(fields: &[NestedFieldRef], ids: &mut Vec<i32>) {
    ids.extend(fields.iter().filter(|field| field.field_type.is_primitive()).map(|field| field.id));
    for field in fields {
        match &*field.field_type {
            Type::Struct(inner) => by_precedence(inner.fields(), ids),
            Type::List(inner) => by_precedence(std::slice::from_ref(&inner.element_field), ids),
            Type::Map(inner) => by_precedence(&[inner.key_field.clone(), inner.value_field.clone()], ids),
            _ => {}
        }
    }
}
