//! Tests that rewrite Parquet files on local disk and read the output back.

mod audit;
mod chunk_copy;
mod encodings;
mod legacy;

use std::collections::HashMap;

use ::iceberg::spec::{Datum, Schema};
use bytes::Bytes;
use duckdb::arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int32Array, RecordBatch, StringArray, StructArray};
use duckdb::arrow::compute::concat_batches;
use duckdb::arrow::datatypes::Field;
use duckdb::arrow::util::display::array_value_to_string;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;
use serde_json::{Value, json};

use super::*;
use crate::iceberg::entry::Entry;
use crate::iceberg::manifest::Content;
use crate::iceberg::manifest_writer::Statistics;
use crate::storage::Storage;

fn field(id: i32, name: &str, kind: Value) -> Value {
    json!({"id": id, "name": name, "required": false, "type": kind})
}

/// Columns as a file has them, each with its field id.
fn stored(columns: Vec<(i32, &str, ArrayRef)>) -> StructArray {
    let typed = |(id, name, column): (i32, &str, ArrayRef)| {
        let id = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())]);
        (Arc::new(Field::new(name, column.data_type().clone(), true).with_metadata(id)), column)
    };
    columns.into_iter().map(typed).collect::<Vec<_>>().into()
}

/// Rewrites one file for each of `files`, in the least memory allowed. Returns the one output and its rows.
async fn rewritten(
    fields: Value,
    more: Value,
    files: impl Iterator<Item = StructArray>,
) -> Result<(Entry, RecordBatch)> {
    rewritten_from(fields, more, files.map(|rows| (rows, None))).await
}

/// The same, where a file may come with the fields of the Parquet schema that it is to have.
async fn rewritten_from(
    fields: Value,
    more: Value,
    files: impl Iterator<Item = (StructArray, Option<&str>)>,
) -> Result<(Entry, RecordBatch)> {
    let file = |(rows, layout): (StructArray, Option<&str>)| {
        let mut options = ArrowWriterOptions::new();
        if let Some(layout) = layout {
            let message = parse_message_type(&format!("message m {{ {layout} }}")).unwrap();
            options = options.with_parquet_schema(SchemaDescriptor::new(message.into()));
        }
        parquet_file(&rows.into(), options)
    };
    let (output, content) = rewritten_files(fields, more, files.map(file), 1 << 40).await?.remove(0);
    Ok((output, rows_of(&content)))
}

/// Rewrites Parquet files into files of the target size. Returns the entry and the content of each.
async fn rewritten_files(
    fields: Value,
    more: Value,
    files: impl Iterator<Item = Bytes>,
    target_bytes: i64,
) -> Result<Vec<(Entry, Bytes)>> {
    rewritten_as(fields, more, files, target_bytes, Arrangement::default()).await
}

/// The same with an arrangement, to which the table's key is added.
async fn rewritten_as(
    fields: Value,
    more: Value,
    files: impl Iterator<Item = Bytes>,
    target_bytes: i64,
    arrangement: Arrangement,
) -> Result<Vec<(Entry, Bytes)>> {
    let folder = tempfile::tempdir().unwrap();
    let mut metadata = json!({
        "format-version": 2, "location": folder.path(), "schemas": [{"type": "struct", "fields": fields}],
        "partition-specs": [{"spec-id": 0, "fields": []}],
    });
    metadata.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let location = Location::from_path(&folder.path().join("v1.metadata.json")).unwrap();
    let table = Table::from_json(Storage::local(), location, metadata.to_string().into()).unwrap();
    let input = |(number, content): (usize, Bytes)| {
        let path = folder.path().join(format!("{number}.parquet"));
        std::fs::write(&path, &content).unwrap();
        let footer = ParquetMetaDataReader::new().parse_and_finish(&content).unwrap();
        let entry = json!({
            "snapshot_id": 1, "sequence": 1, "content": Content::Data, "path": path, "format": "PARQUET",
            "partition": {"spec_id": 0, "values": [], "label": ""}, "records": footer.file_metadata().num_rows(),
            "file_bytes": content.len(), "arrays": [],
        });
        Input { file: serde_json::from_value(entry).unwrap(), positions: Vec::new() }
    };
    let (runtime, layout) = (Runtime::new(128 << 20, folder.path()).unwrap(), Layout::of(&table.metadata).unwrap());
    let key = crate::iceberg::cluster_key::ClusterKey::of(&layout, None)?.map(Into::into);
    let (inputs, arrangement) = (files.enumerate().map(input).collect(), Arrangement { key, ..arrangement });
    let bin = Bin { inputs, equality: vec![], sequence: 1, target_bytes, arrangement };
    let rewritten =
        rewrite(&runtime, &table, &layout.into(), bin, Writes::DataFiles, &CancellationToken::new()).await?;
    let with_content = |output: Entry| (output.clone(), std::fs::read(&output.path).unwrap().into());
    Ok(rewritten.replacement().added.into_iter().map(with_content).collect())
}

fn parquet_file(rows: &RecordBatch, options: ArrowWriterOptions) -> Bytes {
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), rows.schema(), options).unwrap();
    writer.write(rows).unwrap();
    writer.into_inner().unwrap().into()
}

fn rows_of(file: &Bytes) -> RecordBatch {
    let reader = ParquetRecordBatchReaderBuilder::try_new(file.clone()).unwrap();
    let schema = reader.schema().clone();
    let batches: Vec<RecordBatch> = reader.build().unwrap().map(Result::unwrap).collect();
    concat_batches(&schema, &batches).unwrap()
}

fn ints(values: &[i32]) -> ArrayRef {
    Arc::new(Int32Array::from(values.to_vec()))
}

#[tokio::test]
async fn a_column_that_a_file_lacks_gets_its_initial_default_at_any_level() {
    let with_default = |mut field: Value, default: Value| {
        (field["initial-default"], field["required"]) = (default, true.into());
        field
    };
    let inner = [
        field(4, "b", json!("long")),
        with_default(field(5, "added", json!("string")), json!("old")),
        field(3, "a", json!("int")),
    ];
    let fields = json!([
        field(1, "s", json!({"type": "struct", "fields": inner})),
        with_default(field(6, "at", json!("timestamp_ns")), json!("2024-01-02T03:04:05.000000006")),
        field(9, "a", json!("int")),
    ]);
    let nested = stored(vec![(3, "b", ints(&[3])), (4, "a", ints(&[4])), (2, "added", ints(&[2]))]);
    let file = stored(vec![(1, "renamed", Arc::new(nested)), (8, "a", ints(&[8]))]);
    let (_, rows) = rewritten(fields, json!({}), [file].into_iter()).await.unwrap();
    let shown: Vec<String> = rows.columns().iter().map(|column| array_value_to_string(column, 0).unwrap()).collect();
    assert_eq!(shown, ["{b: 4, added: old, a: 3}", "2024-01-02T03:04:05.000000006", ""]);
}

#[tokio::test]
async fn a_column_of_another_type_is_refused_and_not_read_as_nulls() {
    let file = stored(vec![(1, "n", Arc::new(StringArray::from(vec!["1"])))]);
    let error = rewritten(json!([field(1, "n", json!("long"))]), json!({}), [file].into_iter()).await.unwrap_err();
    assert!(
        crate::fault::is_permanent(&error)
            && format!("{error:#}").contains("0.parquet: column n: it is stored as Utf8")
    );
}

#[tokio::test]
async fn bounds_cover_long_values_in_every_row_group_and_nested_fields() {
    let fields = json!([
        field(1, "text", json!("string")),
        field(2, "s", json!({"type": "struct", "fields": [field(3, "n", json!("int"))]}))
    ]);
    let file = |(text, number): (String, i32)| {
        stored(vec![
            (1, "text", Arc::new(StringArray::from(vec![text]))),
            (2, "s", Arc::new(stored(vec![(3, "n", ints(&[number]))]))),
        ])
    };
    let files = [("m".into(), 5), ("z".repeat(5000), -1), ("a".repeat(5000), 7)].map(file);
    let properties = json!({"properties": {"write.parquet.row-group-limit": "1"}});
    let (output, _) = rewritten(fields, properties, files.into_iter()).await.unwrap();
    let bounds =
        |text: String, number| vec![(1, text.into_bytes()), (3, Datum::int(number).to_bytes().unwrap().into_vec())];
    let bounds = [bounds("a".repeat(16), -1), bounds("z".repeat(15) + "{", 7)];
    assert_eq!(output.arrays[4..6], Statistics { bounds, ..Statistics::default() }.encode()[4..6]);
}

#[tokio::test]
async fn rows_are_sorted_past_memory() {
    const ROWS: i32 = 20_000;
    let fields = json!([field(1, "n", json!("int")), field(2, "filler", json!("binary"))]);
    let order = json!({"source-id": 1, "transform": "identity", "direction": "asc", "null-order": "nulls-first"});
    let more = json!({"default-sort-order-id": 1, "sort-orders": [{"order-id": 1, "fields": [order]}]});
    // 100 MB of rows, where the sorter has 32 MiB.
    let file = |part: i32| {
        let numbers: Vec<i32> = (0..ROWS / 10).rev().map(|n| n * 10 + part).collect();
        let filler = BinaryArray::from_iter_values(numbers.iter().map(|n| [*n as u8; 5000]));
        stored(vec![(1, "n", ints(&numbers)), (2, "filler", Arc::new(filler))])
    };
    let (output, rows) = rewritten(fields, more, (0..10).map(file)).await.unwrap();
    assert_eq!((output.sort_order_id, rows.column(0)), (Some(1), &ints(&Vec::from_iter(0..ROWS))));
    assert!(rows.column(1).as_binary::<i32>().iter().zip(0..).all(|(filler, n)| filler == Some(&[n as u8; 5000][..])));
}
