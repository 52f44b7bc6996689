//! The columns of a schema that lie outside lists and maps, by their full names.

use ::iceberg::spec::PrimitiveType;
use serde_json::Value;

use super::metadata::Metadata;

#[derive(Clone, Debug)]
pub struct Column {
    pub id: i32,
    /// The names of the structs around it, and then its own.
    pub path: Vec<String>,
    /// Its type as the metadata spells it, or `struct`, `list` or `map`.
    pub kind: String,
}

impl Column {
    pub fn name(&self) -> String {
        self.path.join(".")
    }

    pub fn primitive_type(&self) -> Option<PrimitiveType> {
        serde_json::from_value(self.kind.as_str().into()).ok()
    }
}

pub fn of_schema(schema: &Value) -> Vec<Column> {
    let mut columns = Vec::new();
    collect(schema, &[], &mut columns);
    columns
}

fn collect(parent: &Value, outer: &[String], columns: &mut Vec<Column>) {
    for field in parent["fields"].as_array().into_iter().flatten() {
        let (id, kind) = (field["id"].as_i64().and_then(|id| id.try_into().ok()), &field["type"]);
        let (Some(id), Some(name)) = (id, field["name"].as_str()) else { continue };
        let path = Vec::from_iter(outer.iter().cloned().chain([name.to_owned()]));
        let type_name = kind.as_str().or(kind["type"].as_str()).unwrap_or_default();
        let inner_path = kind.is_object().then(|| path.clone());
        columns.push(Column { id, path, kind: type_name.to_owned() });
        if let Some(path) = inner_path {
            collect(kind, &path, columns);
        }
    }
}

/// Returns the columns of the current schema, or none if the metadata lacks it.
pub fn current(metadata: &Metadata) -> Vec<Column> {
    let mut schemas = metadata.schemas.iter().rev().filter_map(|text| serde_json::from_str::<Value>(text.get()).ok());
    of_schema(&schemas.find(|schema| is_current(schema, metadata)).unwrap_or_default())
}

/// Whether a schema may be the current one. Format 1 lets its id be left out, which then is 0.
pub fn is_current(schema: &Value, metadata: &Metadata) -> bool {
    metadata.current_schema_id.is_none_or(|id| schema["schema-id"].as_i64().unwrap_or(0) == id)
}

/// Finds the item with this name or, failing that, the only one that has it in another case.
pub fn named<'a, T>(items: &'a [T], typed: &str, name_of: impl Fn(&T) -> String) -> Option<&'a T> {
    let alike = Vec::from_iter(items.iter().filter(|item| name_of(item).to_lowercase() == typed.to_lowercase()));
    let exact = alike.iter().find(|item| name_of(item) == typed);
    exact.or(alike.first().filter(|_| alike.len() == 1)).copied()
}

/// Returns the end of an error message that suggests the name nearest to `typed`.
pub fn suggest(typed: &str, names: impl Iterator<Item = String>) -> String {
    let distance = |name: &String| strsim::damerau_levenshtein(&name.to_lowercase(), &typed.to_lowercase());
    let nearest = names.min_by_key(distance).filter(|name| 2 * distance(name) <= name.len().max(typed.len()));
    nearest.map(|name| format!("; did you mean {name}?")).unwrap_or_default()
}
