//! A file's partition tuple: read from a manifest or worked out from a row, compared, and written to a new manifest.

use ::iceberg::spec::{Datum, PrimitiveLiteral, PrimitiveType, Type as IcebergType};
use anyhow::{Context, Result, bail};
use duckdb::arrow::array::{Array, ArrayRef, AsArray};
use duckdb::arrow::compute::cast;
use duckdb::arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::avro::{Encoder, Value};
use super::key_range::flip_negative;
use super::layout::{Spec, SpecField};
use super::partition::{Specs, unscaled_decimal};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Partition {
    pub spec_id: i32,
    /// Iceberg's binary form for each field's current type, so equal values have equal bytes. A decimal has 16 bytes.
    values: Vec<Option<Vec<u8>>>,
    /// The partition's label, as scans report it.
    pub label: String,
}

impl Partition {
    pub(super) fn read(spec: &Spec, values: &[Value], label: String) -> Result<Partition> {
        let values = spec.fields.iter().zip(values).map(|(field, value)| {
            let unfit = || format!("a value of the partition field {} is not a {}", field.name, field.kind);
            (*value != Value::Null).then(|| canonical(&field.kind, *value).with_context(unfit)).transpose()
        });
        Ok(Partition { spec_id: spec.id, values: values.collect::<Result<_>>()?, label })
    }

    /// Returns the partition of one row. `columns` has each field's values, already transformed.
    pub fn of_row(spec: &Spec, labels: &Specs, columns: &[ArrayRef], row: usize) -> Result<Partition> {
        let scalars = columns.iter().map(|column| Scalar::at(column, row)).collect::<Result<Vec<_>>>()?;
        let values = Vec::from_iter(scalars.iter().map(Scalar::value));
        Partition::read(spec, &values, labels.label(spec.id.into(), &values))
    }

    pub fn value(&self, spec: &Spec, position: usize) -> Result<Option<Datum>> {
        let kind = spec.fields[position].kind.clone();
        Ok(self.values[position].as_ref().map(|bytes| Datum::try_from_bytes(bytes, kind)).transpose()?)
    }

    /// Returns bytes that sort in the same order as the values.
    pub fn sort_key(&self, spec: &Spec) -> Result<Vec<u8>> {
        let mut key = Vec::new();
        for (position, bytes) in self.values.iter().enumerate() {
            key.push(bytes.is_some().into());
            let Some((value, bytes)) = self.value(spec, position)?.zip(bytes.as_ref()) else { continue };
            let ordered = |float: f64| flip_negative(float.to_bits() as i64);
            let number: i128 = match value.literal() {
                PrimitiveLiteral::Int(number) => (*number).into(),
                PrimitiveLiteral::Long(number) => (*number).into(),
                PrimitiveLiteral::Int128(number) => *number,
                PrimitiveLiteral::Float(number) => ordered(number.0.into()).into(),
                PrimitiveLiteral::Double(number) => ordered(number.0).into(),
                _ => {
                    key.extend(bytes.iter().flat_map(|byte| [1, *byte]).chain([0]));
                    continue;
                }
            };
            key.extend((number ^ i128::MIN).to_be_bytes());
        }
        Ok(key)
    }

    /// Encodes the tuple as a record of [`avro_field`]s.
    pub(super) fn encode(&self, spec: &Spec, out: &mut Encoder) -> Result<()> {
        for (position, (field, bytes)) in spec.fields.iter().zip(&self.values).enumerate() {
            out.long(bytes.is_some().into());
            let Some((value, bytes)) = self.value(spec, position)?.zip(bytes.as_ref()) else { continue };
            match (value.literal(), &field.kind) {
                (PrimitiveLiteral::Int(number), _) => out.long((*number).into()),
                (PrimitiveLiteral::Long(number), _) => out.long(*number),
                (_, PrimitiveType::String | PrimitiveType::Binary) => out.bytes(bytes),
                (PrimitiveLiteral::Int128(number), PrimitiveType::Decimal { precision, .. }) => {
                    let width = IcebergType::decimal_required_bytes(*precision)? as usize;
                    let stored = &bytes[bytes.len() - width..];
                    if unscaled_decimal(stored) != Some(*number) {
                        bail!("a value of the partition field {} does not fit a {}", field.name, field.kind);
                    }
                    out.raw(stored);
                }
                _ => out.raw(bytes),
            }
        }
        Ok(())
    }
}

/// Returns the first value of an array as a value of a partition field, or `None` for a null.
pub(super) fn first_value(field: &SpecField, array: &ArrayRef) -> Result<Option<Datum>> {
    let bytes = canonical(&field.kind, Scalar::at(array, 0)?.value());
    Ok(bytes.map(|bytes| Datum::try_from_bytes(&bytes, field.kind.clone())).transpose()?)
}

/// One value of an Arrow array, in the form in which Avro holds it.
enum Scalar {
    Plain(Value<'static>),
    Bytes(Vec<u8>),
}

impl Scalar {
    fn at(array: &ArrayRef, row: usize) -> Result<Scalar> {
        let one = array.slice(row, 1);
        Ok(match one.data_type() {
            _ if one.logical_null_count() > 0 => Scalar::Plain(Value::Null),
            DataType::Boolean => Scalar::Plain(Value::Boolean(one.as_boolean().value(0))),
            DataType::Decimal128(..) => {
                Scalar::Bytes(one.as_primitive::<Decimal128Type>().value(0).to_be_bytes().into())
            }
            kind if kind.is_floating() => {
                Scalar::Plain(Value::Float(cast(&one, &DataType::Float64)?.as_primitive::<Float64Type>().value(0)))
            }
            kind if kind.is_primitive() => {
                Scalar::Plain(Value::Number(cast(&one, &DataType::Int64)?.as_primitive::<Int64Type>().value(0)))
            }
            _ => Scalar::Bytes(cast(&one, &DataType::Binary)?.as_binary::<i32>().value(0).into()),
        })
    }

    fn value(&self) -> Value<'_> {
        match self {
            Scalar::Plain(value) => *value,
            Scalar::Bytes(bytes) => Value::Bytes(bytes),
        }
    }
}

fn canonical(kind: &PrimitiveType, value: Value) -> Option<Vec<u8>> {
    use PrimitiveType::*;
    Some(match (kind, value) {
        (Boolean, Value::Boolean(flag)) => vec![flag.into()],
        (Int | Date, Value::Number(number)) => i32::try_from(number).ok()?.to_le_bytes().into(),
        (Long | Time | Timestamp | Timestamptz | TimestampNs | TimestamptzNs, Value::Number(number)) => {
            number.to_le_bytes().into()
        }
        (Float, Value::Float(number)) => if number.is_nan() { f32::NAN } else { number as f32 }.to_le_bytes().into(),
        (Double, Value::Float(number)) => if number.is_nan() { f64::NAN } else { number }.to_le_bytes().into(),
        (Decimal { .. }, Value::Bytes(bytes)) => unscaled_decimal(bytes)?.to_be_bytes().into(),
        (Uuid, Value::Bytes(bytes)) if bytes.len() == 16 => bytes.into(),
        (Uuid, Value::Bytes(text)) => uuid::Uuid::try_parse_ascii(text).ok()?.into_bytes().into(),
        (Fixed(length), Value::Bytes(bytes)) if bytes.len() as u64 == *length => bytes.into(),
        (String, Value::Bytes(bytes)) => std::str::from_utf8(bytes).ok()?.into(),
        (Binary, Value::Bytes(bytes)) => bytes.into(),
        _ => return None,
    })
}

pub(super) fn avro_field(field: &SpecField) -> Result<Json> {
    let fixed_name = format!("fixed_{}", field.id);
    let timestamp = |unit: &str, utc: bool| json!({"type": "long", "logicalType": unit, "adjust-to-utc": utc});
    let kind = match &field.kind {
        PrimitiveType::Boolean => json!("boolean"),
        PrimitiveType::Int => json!("int"),
        PrimitiveType::Long => json!("long"),
        PrimitiveType::Float => json!("float"),
        PrimitiveType::Double => json!("double"),
        PrimitiveType::String => json!("string"),
        PrimitiveType::Binary => json!("bytes"),
        PrimitiveType::Date => json!({"type": "int", "logicalType": "date"}),
        PrimitiveType::Time => json!({"type": "long", "logicalType": "time-micros"}),
        PrimitiveType::Timestamp => timestamp("timestamp-micros", false),
        PrimitiveType::Timestamptz => timestamp("timestamp-micros", true),
        PrimitiveType::TimestampNs => timestamp("timestamp-nanos", false),
        PrimitiveType::TimestamptzNs => timestamp("timestamp-nanos", true),
        PrimitiveType::Fixed(size) => json!({"type": "fixed", "name": fixed_name, "size": size}),
        PrimitiveType::Uuid => json!({"type": "fixed", "name": fixed_name, "size": 16, "logicalType": "uuid"}),
        PrimitiveType::Decimal { precision, scale } => json!({
            "type": "fixed", "name": fixed_name, "size": IcebergType::decimal_required_bytes(*precision)?,
            "logicalType": "decimal", "precision": precision, "scale": scale,
        }),
    };
    let name = avro_name(&field.name);
    let mut json = json!({"name": name, "type": ["null", kind], "default": null, "field-id": field.id});
    if name != field.name {
        json["iceberg-field-name"] = field.name.as_str().into();
    }
    Ok(json)
}

/// Escapes a field name as Iceberg Java does, since Avro allows only letters, digits and underscores.
fn avro_name(name: &str) -> String {
    let spell = |(position, letter): (usize, char)| match letter {
        '0'..='9' if position == 0 => format!("_{letter}"),
        _ if letter.is_ascii_alphanumeric() || letter == '_' => letter.to_string(),
        _ => format!("_x{:X}", u32::from(letter)),
    };
    name.chars().enumerate().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use ::iceberg::spec::Transform;

    use super::*;

    fn key(kind: &PrimitiveType, value: Value) -> Vec<u8> {
        let field =
            SpecField { id: 1000, name: "p".into(), source_id: 1, transform: Transform::Identity, kind: kind.clone() };
        let spec = Spec { id: 0, fields: vec![field] };
        Partition::read(&spec, &[value], String::new()).unwrap().sort_key(&spec).unwrap()
    }

    #[test]
    fn sort_keys_order_as_their_values_do() {
        let decimal = PrimitiveType::Decimal { precision: 9, scale: 2 };
        for (kind, rising) in [
            (PrimitiveType::Int, [-300, -1, 0, 256].map(Value::Number)),
            (PrimitiveType::Double, [-2.0, -1.0, -0.0, 0.0].map(Value::Float)),
            (PrimitiveType::String, [&b""[..], b"a", b"a\0", b"b"].map(Value::Bytes)),
            (decimal, [&[0xfe, 0][..], &[0xff], &[0, 0, 1], &[1, 0]].map(Value::Bytes)),
        ] {
            let keys: Vec<_> = [Value::Null].into_iter().chain(rising).map(|value| key(&kind, value)).collect();
            assert!(keys.is_sorted_by(|a, b| a < b), "{kind}");
        }
    }
}
