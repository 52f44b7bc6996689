//! Defines the sample tables' schema, and encodes Parquet files of made-up rows.

use std::ops::Range;
use std::sync::Arc;

use ::iceberg::arrow::schema_to_arrow_schema;
use ::iceberg::spec::{NestedField, PrimitiveType, Schema, Type};
use anyhow::Result;
use duckdb::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

pub const REGIONS: [&str; 4] = ["africa", "americas", "asia", "europe"];
pub const ID_FIELD: i32 = 1;
pub const ACCOUNT_FIELD: i32 = 3;
/// The field ids that Iceberg reserves for a position delete's columns.
pub const DELETED_PATH_FIELD: i32 = 2_147_483_546;
const DELETED_POSITION_FIELD: i32 = 2_147_483_545;

pub fn schema() -> Result<Schema> {
    schema_of(&[
        (ID_FIELD, "id", PrimitiveType::Long),
        (2, "region", PrimitiveType::String),
        (ACCOUNT_FIELD, "account", PrimitiveType::Long),
        (4, "amount", PrimitiveType::Double),
    ])
}

pub fn account(id: i64) -> i64 {
    id.wrapping_mul(0x2545_f491_4f6c_dd1d) >> 24 & 0xfff_ffff
}

/// Encodes a data file with one row for each id. With no `region`, the rows are spread over all regions.
pub fn data_file(ids: Range<i64>, region: Option<&str>, codec: Compression) -> Result<Vec<u8>> {
    let region = |id: i64| region.unwrap_or(REGIONS[id as usize % REGIONS.len()]);
    let columns: Vec<ArrayRef> = vec![
        Arc::new(Int64Array::from_iter_values(ids.clone())),
        Arc::new(StringArray::from_iter_values(ids.clone().map(region))),
        Arc::new(Int64Array::from_iter_values(ids.clone().map(account))),
        Arc::new(Float64Array::from_iter_values(ids.map(|id| (account(id) % 50_000) as f64 / 100.0))),
    ];
    parquet(&schema()?, columns, codec)
}

pub fn position_deletes(data_file: &str, positions: &[i64]) -> Result<Vec<u8>> {
    let schema = schema_of(&[
        (DELETED_PATH_FIELD, "file_path", PrimitiveType::String),
        (DELETED_POSITION_FIELD, "pos", PrimitiveType::Long),
    ])?;
    let paths = StringArray::from(vec![data_file; positions.len()]);
    parquet(&schema, vec![Arc::new(paths), Arc::new(Int64Array::from(positions.to_vec()))], Compression::UNCOMPRESSED)
}

fn schema_of(columns: &[(i32, &str, PrimitiveType)]) -> Result<Schema> {
    let fields =
        columns.iter().map(|(id, name, kind)| NestedField::required(*id, name, Type::Primitive(kind.clone())).into());
    Ok(Schema::builder().with_fields(fields).build()?)
}

/// Encodes a file. A compressed one also has dictionaries, so that it is about as large as a rewrite makes it.
fn parquet(schema: &Schema, columns: Vec<ArrayRef>, codec: Compression) -> Result<Vec<u8>> {
    let batch = RecordBatch::try_new(schema_to_arrow_schema(schema)?.into(), columns)?;
    let properties = WriterProperties::builder()
        .set_compression(codec)
        .set_dictionary_enabled(codec != Compression::UNCOMPRESSED)
        .set_column_dictionary_enabled("region".into(), true)
        .set_column_dictionary_enabled("file_path".into(), true);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build()))?;
    writer.write(&batch)?;
    Ok(writer.into_inner()?)
}
