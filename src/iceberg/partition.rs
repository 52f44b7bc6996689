//! Formats partition values as labels, such as `day=2024-01-31/region=eu`.
//!
//! A label is also the partition's identity within its spec: writers encode one value in different ways, but equal
//! values get equal labels, and different values different ones.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use chrono::{DateTime, SecondsFormat};

use super::avro::{ReadPlan, Type, Value};
use super::columns;
use super::metadata::Metadata;
use crate::record::sample::FieldDescription;

/// The label format of each field of each of a table's partition specs.
#[derive(Debug)]
pub struct Specs(BTreeMap<i64, Vec<Column>>);

#[derive(Clone, Debug)]
struct Column {
    name: String,
    format: Format,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Plain,
    /// A field that format 1 has dropped. It holds only nulls.
    Void,
    Year,
    Month,
    Day,
    Hour,
    Time,
    /// A timestamp with this many units to the second.
    Timestamp(i64),
    /// A decimal with this scale.
    Decimal(usize),
    Uuid,
    Binary,
}

impl Specs {
    pub fn of(metadata: &Metadata) -> Specs {
        Specs::with_columns(metadata, &columns::current(metadata))
    }

    /// Like [`Specs::of`], for a caller that has the `current` columns already.
    pub fn with_columns(metadata: &Metadata, current: &[columns::Column]) -> Specs {
        let mut types = HashMap::new();
        let sources = metadata.partition_specs.iter().flat_map(|spec| &spec.fields).filter_map(|field| field.source_id);
        let mut schemas = metadata.schemas.iter().rev().filter_map(|text| serde_json::from_str(text.get()).ok());
        // Older schemas are parsed only for a source column that has been dropped.
        for source in sources {
            if let Some(column) = current.iter().find(|column| i64::from(column.id) == source) {
                types.insert(source, column.kind.clone());
            }
            while !types.contains_key(&source) {
                let Some(schema) = schemas.next() else { break };
                for column in columns::of_schema(&schema) {
                    types.entry(i64::from(column.id)).or_insert(column.kind);
                }
            }
        }
        let specs = metadata.partition_specs.iter().map(|spec| {
            let columns = spec.fields.iter().map(|field| {
                let source = field.source_id.and_then(|id| types.get(&id)).map_or("", String::as_str);
                Column { name: field.name.clone(), format: Format::of(&field.transform, source) }
            });
            (spec.spec_id, columns.collect())
        });
        Specs(specs.collect())
    }

    pub(super) fn label(&self, spec_id: i64, values: &[Value]) -> String {
        label(self.0.get(&spec_id).map_or(&[], Vec::as_slice), values)
    }

    /// Returns the labeller for one manifest, which has its own spec and its own Avro type for partitions.
    pub fn labeller(&self, spec_id: i64, partition: &Type) -> Result<Labeller> {
        let fields = partition.fields().map_or(&[][..], |fields| fields);
        let columns = match self.0.get(&spec_id) {
            Some(columns) if columns.len() == fields.len() => columns.clone(),
            _ => fields.iter().map(|field| Column { name: field.name.clone(), format: Format::Plain }).collect(),
        };
        Ok(Labeller { plan: ReadPlan::every_field(partition)?, columns })
    }
}

pub struct Labeller {
    plan: ReadPlan,
    columns: Vec<Column>,
}

impl Labeller {
    pub fn label(&self, encoded: &[u8]) -> Result<String> {
        let mut values = vec![Value::Null; self.columns.len()];
        self.plan.read(encoded, &mut values)?;
        Ok(label(&self.columns, &values))
    }
}

fn label(columns: &[Column], values: &[Value]) -> String {
    let mut label = String::new();
    for (column, value) in columns.iter().zip(values).filter(|(column, _)| column.format != Format::Void) {
        label.extend([if label.is_empty() { "" } else { "/" }, &column.name, "=", &column.format.write(*value)]);
    }
    label
}

/// Returns the id of the spec that writers use now.
pub fn default_spec_id(metadata: &Metadata) -> i64 {
    metadata.default_spec_id.or(metadata.partition_specs.last().map(|spec| spec.spec_id)).unwrap_or(0)
}

/// Describes the fields of the default spec that a label shows, in the label's order. `columns` are the current ones.
pub fn describe_default_spec(metadata: &Metadata, columns: &[columns::Column]) -> Vec<FieldDescription> {
    let spec = metadata.partition_specs.iter().find(|spec| spec.spec_id == default_spec_id(metadata));
    let Some(spec) = spec.filter(|spec| !spec.fields.is_empty()) else { return Vec::new() };
    let fields = spec.fields.iter().filter(|field| field.transform != "void").map(|field| {
        let source = columns.iter().find(|column| column.path.len() == 1 && Some(column.id.into()) == field.source_id);
        let (column, column_type) = source.map(|column| (column.name(), column.kind.clone())).unzip();
        let (name, transform) = (field.name.clone(), field.transform.clone());
        FieldDescription { name, transform, column, column_type }
    });
    fields.collect()
}

impl Format {
    fn of(transform: &str, source: &str) -> Format {
        match (transform, source) {
            ("void", _) => Format::Void,
            ("year", _) => Format::Year,
            ("month", _) => Format::Month,
            ("day", _) => Format::Day,
            ("hour", _) => Format::Hour,
            _ if transform != "identity" && !transform.starts_with("truncate") => Format::Plain,
            (_, "date") => Format::Day,
            (_, "time") => Format::Time,
            (_, "timestamp" | "timestamptz") => Format::Timestamp(1_000_000),
            (_, "timestamp_ns" | "timestamptz_ns") => Format::Timestamp(1_000_000_000),
            (_, "uuid") => Format::Uuid,
            _ if source == "binary" || source.starts_with("fixed") => Format::Binary,
            _ => {
                let scale = source.strip_prefix("decimal").and_then(|rest| rest.split([',', ')']).nth(1));
                let scale = scale.and_then(|scale| scale.trim().parse::<u8>().ok());
                scale.map_or(Format::Plain, |scale| Format::Decimal(scale.into()))
            }
        }
    }

    fn write(self, value: Value) -> String {
        match value {
            Value::Null => "null".into(),
            Value::Boolean(value) => value.to_string(),
            Value::Float(value) => format!("{value:?}"),
            Value::Number(number) => self.number(number).unwrap_or_else(|| number.to_string()),
            Value::Bytes(bytes) => self.bytes(bytes).unwrap_or_else(|| hex(bytes)),
        }
    }

    fn number(self, number: i64) -> Option<String> {
        let after = |seconds: i64| DateTime::from_timestamp(number.checked_mul(seconds)?, 0);
        Some(match self {
            Format::Year => number.checked_add(1970)?.to_string(),
            Format::Month => format!("{}-{:02}", 1970 + number.div_euclid(12), number.rem_euclid(12) + 1),
            Format::Day => after(86_400)?.date_naive().to_string(),
            Format::Hour => after(3_600)?.format("%Y-%m-%d-%H").to_string(),
            Format::Time if (0..86_400_000_000).contains(&number) => {
                DateTime::from_timestamp_micros(number)?.time().to_string()
            }
            Format::Timestamp(units) => {
                let nanos = number.rem_euclid(units) * (1_000_000_000 / units);
                let time = DateTime::from_timestamp(number.div_euclid(units), nanos as u32)?;
                time.to_rfc3339_opts(SecondsFormat::AutoSi, true).trim_end_matches('Z').to_owned()
            }
            _ => return None,
        })
    }

    fn bytes(self, bytes: &[u8]) -> Option<String> {
        match self {
            Format::Binary => None,
            Format::Uuid if bytes.len() == 16 => Some(uuid::Uuid::from_slice(bytes).ok()?.to_string()),
            Format::Decimal(scale) if bytes.len() <= 16 => {
                let unscaled = unscaled_decimal(bytes)?;
                let digits = format!("{:0width$}", unscaled.unsigned_abs(), width = scale + 1);
                let (whole, fraction) = digits.split_at(digits.len() - scale);
                Some([if unscaled < 0 { "-" } else { "" }, whole, if scale > 0 { "." } else { "" }, fraction].concat())
            }
            _ => {
                let text = std::str::from_utf8(bytes).ok()?;
                let ambiguous = text == "null" || text.contains(|c: char| c.is_control() || matches!(c, '/' | '"'));
                Some(if ambiguous { format!("{text:?}") } else { text.to_owned() })
            }
        }
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold("0x".to_owned(), |text, byte| text + &format!("{byte:02x}"))
}

/// Decodes a decimal's unscaled value from big-endian two's complement.
pub(super) fn unscaled_decimal(bytes: &[u8]) -> Option<i128> {
    let sign = if *bytes.first()? >= 0x80 { -1 } else { 0 };
    (bytes.len() <= 16).then(|| bytes.iter().fold(sign, |number: i128, byte| number << 8 | i128::from(*byte)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_has_its_type_in_the_current_schema_or_else_in_the_last_that_had_it() {
        let field = |id: i32, kind: &str| serde_json::json!({"id": id, "name": format!("c{id}"), "type": kind});
        let identity =
            |id: i32| serde_json::json!({"name": format!("c{id}"), "transform": "identity", "source-id": id});
        let json = serde_json::json!({
            "format-version": 2, "location": "/t", "current-schema-id": 0,
            "schemas": [
                {"schema-id": 0, "fields": [field(1, "date")]},
                {"schema-id": 1, "fields": [field(1, "int"), field(2, "date")]},
            ],
            "partition-specs": [{"spec-id": 0, "fields": [identity(2), identity(1)]}],
        });
        let specs = Specs::of(&Metadata::parse(json.to_string().as_bytes()).unwrap());
        assert_eq!(specs.label(0, &[Value::Number(0), Value::Number(1)]), "c2=1970-01-01/c1=1970-01-02");
    }

    #[test]
    fn values_are_written_as_people_write_them() {
        let cases = [
            ("day", "timestamp", Value::Number(19_753), "2024-01-31"),
            ("month", "date", Value::Number(-1), "1969-12"),
            ("hour", "timestamp", Value::Number(25), "1970-01-02-01"),
            ("bucket[8]", "date", Value::Number(3), "3"),
            ("identity", "timestamptz", Value::Number(-1), "1969-12-31T23:59:59.999999"),
            ("identity", "date", Value::Number(i64::MAX), "9223372036854775807"),
            ("truncate[10]", "decimal(9, 2)", Value::Bytes(&[0xff, 0xfb]), "-0.05"),
            ("identity", "binary", Value::Bytes(b"a\0"), "0x6100"),
            ("identity", "string", Value::Null, "null"),
            ("identity", "string", Value::Bytes(b"null"), "\"null\""),
            ("identity", "string", Value::Bytes(b"a/b=\0"), "\"a/b=\\0\""),
        ];
        for (transform, source, value, label) in cases {
            assert_eq!(Format::of(transform, source).write(value), label);
        }
    }
}
