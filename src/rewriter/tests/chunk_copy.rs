//! Which row groups are copied, and that a copy is described as exactly as rows that were encoded again.

use std::ops::Range;

use duckdb::arrow::array::{
    BooleanArray, Decimal128Array, FixedSizeBinaryArray, Float64Array, Int64Array, Int64Builder, ListBuilder,
    MapBuilder, StringBuilder,
};
use duckdb::arrow::compute::cast;
use duckdb::arrow::datatypes::{DataType, TimeUnit};
use parquet::basic::{Compression, Encoding};
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataWriter};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder, WriterVersion};
use parquet::file::statistics::Statistics as ChunkStatistics;

use super::*;
use crate::rewriter::parquet_schema;

const ROWS: i64 = 3000;

/// Settings whose pages are much smaller than the rewriter's, so that encoding again never gives the same bytes.
fn small_pages() -> WriterPropertiesBuilder {
    let builder = WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
    builder.set_write_batch_size(70).set_data_page_row_count_limit(70).set_dictionary_page_size_limit(2000)
}

/// Writes rows with the Parquet schema that the rewriter gives to `fields`.
fn file(fields: &Value, columns: Vec<ArrayRef>, properties: WriterPropertiesBuilder) -> Bytes {
    let schema: Schema = serde_json::from_value(json!({"type": "struct", "schema-id": 0, "fields": fields})).unwrap();
    let names = schema.as_struct().fields().iter().map(|field| (field.name.clone(), !field.required));
    let columns = names.zip(columns).map(|((name, is_nullable), column)| (name, column, is_nullable));
    let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    let options = options.with_parquet_schema(parquet_schema::of(&schema).unwrap());
    parquet_file(&RecordBatch::try_from_iter_with_nullable(columns).unwrap(), options)
}

fn footer(file: &Bytes) -> ParquetMetaData {
    ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional).parse_and_finish(file).unwrap()
}

/// The bytes of each row group's column chunks.
fn row_groups(file: &Bytes) -> Vec<Vec<Bytes>> {
    let footer = ParquetMetaDataReader::new().parse_and_finish(file).unwrap();
    let content = |(start, length): (u64, u64)| file.slice(start as usize..(start + length) as usize);
    footer
        .row_groups()
        .iter()
        .map(|group| group.columns().iter().map(|it| content(it.byte_range())).collect())
        .collect()
}

/// For each row group of the inputs, whether the outputs have one with the same bytes.
fn copied(inputs: &[Bytes], outputs: &[(Entry, Bytes)]) -> Vec<bool> {
    let written: Vec<_> = outputs.iter().flat_map(|(_, content)| row_groups(content)).collect();
    inputs.iter().flat_map(row_groups).map(|group| written.contains(&group)).collect()
}

/// Rewrites files in a table whose full row group is twice the first one, unless `more` says otherwise.
async fn merged(fields: &Value, mut more: Value, inputs: &[Bytes], target: i64) -> Result<Vec<(Entry, Bytes)>> {
    let size = &mut more["properties"]["write.parquet.row-group-size-bytes"];
    if size.is_null() {
        *size = (2 * row_groups(&inputs[0])[0].iter().map(Bytes::len).sum::<usize>()).to_string().into();
    }
    rewritten_files(fields.clone(), more, inputs.iter().cloned(), target).await
}

fn all_rows<'a>(files: impl IntoIterator<Item = &'a Bytes>) -> RecordBatch {
    let batches: Vec<_> = files.into_iter().map(rows_of).collect();
    concat_batches(&batches[0].schema(), &batches).unwrap()
}

/// A number that does not compress.
fn scattered(n: i64) -> i64 {
    n.wrapping_mul(0x1e37_79b9_7f4a_7c15).rotate_left(29).wrapping_mul(0x3f58_476d_1ce4_e5b9)
}

fn longs(ids: Range<i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(ids.map(scattered)))
}

fn one_long() -> Value {
    json!([field(1, "n", json!("long"))])
}

/// A column of every type, with scattered nulls and whole pages of them.
fn every_type(ids: Range<i64>) -> (Value, Vec<ArrayRef>) {
    let some = || ids.clone().map(|n| (n % 11 != 0 && n % 1000 < 800).then_some(n));
    let numbers = |of: fn(i64) -> i64, kind: DataType| {
        let longs = Int64Array::from_iter(some().map(|n| n.map(of)));
        let through = if kind == DataType::Date32 { &DataType::Int32 } else { &DataType::Int64 };
        cast(&cast(&longs, through).unwrap(), &kind).unwrap()
    };
    let floats = |of: fn(i64) -> f64, kind| cast(&Float64Array::from_iter(some().map(|n| n.map(of))), &kind).unwrap();
    let texts = |of: fn(i64) -> String, kind| cast(&StringArray::from_iter(some().map(|n| n.map(of))), &kind).unwrap();
    let decimals = |precision: u8| -> ArrayRef {
        let scaled = |n: i64| i128::from(scattered(n) % 1000) * 10i128.pow(u32::from(precision) - 3);
        Arc::new(
            Decimal128Array::from_iter(some().map(|n| n.map(scaled))).with_precision_and_scale(precision, 2).unwrap(),
        )
    };
    let uuids = some().map(|n| n.map(|n| u128::from(scattered(n) as u64).to_be_bytes()));
    let uuids: ArrayRef = Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, 16).unwrap());
    let mut maps = MapBuilder::new(None, StringBuilder::new(), ListBuilder::new(Int64Builder::new()));
    for n in some() {
        for key in 0..n.unwrap_or(0) % 4 {
            maps.keys().append_value(key.to_string());
            maps.values().append_option((key != 1).then(|| (0..key).map(|item| n.filter(|_| item > 0))));
        }
        maps.append(n.is_some()).unwrap();
    }
    let (inner, columns, _) = stored(vec![(101, "a", longs(ids.clone()))]).into_parts();
    let structs = StructArray::new(inner, columns, Some(some().map(|n| n.is_some()).collect()));
    let list = json!({"type": "list", "element-id": 104, "element": "long", "element-required": false});
    let map =
        json!({"type": "map", "key-id": 102, "key": "string", "value-id": 103, "value": list, "value-required": false});
    let columns: Vec<(Value, ArrayRef)> = vec![
        (json!("long"), numbers(scattered, DataType::Int64)),
        (json!("string"), texts(|n| format!("/page/of/the/site/{}", n * 7 % 23), DataType::Utf8)),
        (json!("double"), floats(|n| if n % 2 == 0 { 0.0 } else { n as f64 }, DataType::Float64)),
        (json!("decimal(30, 2)"), decimals(30)),
        (json!("decimal(18, 2)"), decimals(18)),
        (json!("decimal(9, 2)"), decimals(9)),
        (json!("boolean"), Arc::new(BooleanArray::from_iter(some().map(|n| n.map(|n| n % 300 > 100))))),
        (json!("int"), numbers(|n| 1000 - n, DataType::Int32)),
        (json!("date"), numbers(|n| n - 1000, DataType::Date32)),
        (json!("time"), numbers(|n| n, DataType::Time64(TimeUnit::Microsecond))),
        (json!("timestamp"), numbers(|n| n - 9, DataType::Timestamp(TimeUnit::Microsecond, None))),
        (json!("float"), floats(|n| if n % 3 == 0 { -0.0 } else { -n as f64 }, DataType::Float32)),
        (json!("float"), floats(|n| if n < 200 { f64::NAN } else { n as f64 - 2000.5 }, DataType::Float32)),
        (json!("double"), floats(|_| -f64::NAN, DataType::Float64)),
        (json!("string"), texts(|n| format!("{:x}", scattered(n)).repeat(n as usize % 7), DataType::Utf8)),
        (json!("string"), texts(|n| ["é", "z", "\u{10ffff}"][n as usize % 3].into(), DataType::Utf8)),
        (json!("binary"), texts(|n| format!("{n}{}", "x".repeat(2100)), DataType::Binary)),
        (json!("string"), Arc::new(StringArray::new_null(ids.clone().count()))),
        (json!("uuid"), uuids.clone()),
        (json!("fixed[16]"), uuids),
        (json!({"type": "struct", "fields": [field(101, "a", json!("long"))]}), Arc::new(structs)),
        (map, Arc::new(maps.finish())),
    ];
    let fields = columns.iter().zip(1..).map(|((kind, _), id)| field(id, &format!("c{id}"), kind.clone())).collect();
    (fields, columns.into_iter().map(|(_, column)| column).collect())
}

fn files_of_every_type(properties: fn() -> WriterPropertiesBuilder) -> (Value, Vec<Bytes>) {
    let parts = [0..ROWS, ROWS..2 * ROWS].map(every_type);
    (parts[0].0.clone(), parts.into_iter().map(|(fields, columns)| file(&fields, columns, properties())).collect())
}

fn without_statistics() -> WriterPropertiesBuilder {
    small_pages().set_statistics_enabled(EnabledStatistics::None).set_offset_index_disabled(true)
}

#[tokio::test]
async fn a_copy_has_the_rows_and_statistics_of_encoding_again_though_its_inputs_have_no_statistics() {
    let (fields, inputs) = files_of_every_type(without_statistics);
    let mut more = json!({"properties": {
        "write.parquet.row-group-limit": ROWS.to_string(),
        "write.parquet.row-group-size-bytes": (7 * inputs[0].len()).to_string(),
        "write.parquet.stats-enabled.column.c8": "false",
        "write.metadata.metrics.column.c2": "full",
        "write.metadata.metrics.column.c9": "counts",
    }});
    let outputs = merged(&fields, more.clone(), &inputs, 1 << 40).await.unwrap();
    assert_eq!(copied(&inputs, &outputs), [true, true]);
    more["properties"]["write.parquet.row-group-size-bytes"] = (1 << 30).to_string().into();
    let twins = merged(&fields, more, &inputs, 1 << 40).await.unwrap();
    assert_eq!(copied(&inputs, &twins), [false, false]);

    let ([(entry, content)], [(twin_entry, twin)]) = (&outputs[..], &twins[..]) else { panic!("not one file") };
    assert_eq!(rows_of(content).columns(), all_rows(&inputs).columns());
    // The first array has the columns' sizes.
    assert_eq!(entry.arrays[1..6], twin_entry.arrays[1..6]);
    let described = |file: &Bytes| -> Vec<String> {
        let chunks = footer(file).row_groups().iter().flat_map(|group| group.columns().to_vec()).collect::<Vec<_>>();
        let texts =
            |it: &parquet::file::metadata::ColumnChunkMetaData| it.unencoded_byte_array_data_bytes().unwrap_or(0);
        chunks.iter().map(|it| format!("{:?} {} {}", it.statistics(), it.num_values(), texts(it))).collect()
    };
    described(content).iter().zip(described(twin)).for_each(|(ours, theirs)| assert_eq!(*ours, theirs));
    let split_offsets = footer(content).row_groups().iter().map(|it| it.column(0).byte_range().0 as i64).collect();
    assert_eq!(entry.arrays[6..], Statistics { split_offsets, ..Statistics::default() }.encode()[6..]);
}

#[tokio::test]
async fn the_page_index_of_a_copy_is_the_one_that_the_encoder_makes_for_the_same_pages() {
    let ((fields, inputs), (_, indexed)) = (files_of_every_type(without_statistics), files_of_every_type(small_pages));
    let outputs = merged(&fields, json!({}), &inputs, 1 << 40).await.unwrap();
    assert_eq!(copied(&indexed, &outputs), [true, true]);
    let (ours, mut without_index) = (footer(&outputs[0].1), Vec::new());
    for (group, theirs) in indexed.iter().map(footer).enumerate() {
        for (column, chunk) in ours.row_group(group).columns().iter().enumerate() {
            let pages = |footer: &ParquetMetaData, group: usize| -> Vec<_> {
                let start = footer.row_group(group).column(column).byte_range().0 as i64;
                let pages = footer.offset_index().unwrap()[group][column].page_locations().iter();
                pages.map(|page| (page.offset - start, page.compressed_page_size, page.first_row_index)).collect()
            };
            assert_eq!(pages(&ours, group), pages(&theirs, 0), "{}", chunk.column_path());
            let stored = theirs.row_group(0).column(column);
            assert_eq!(chunk.encodings_mask(), stored.encodings_mask());
            assert_eq!(chunk.page_encoding_stats_mask(), stored.page_encoding_stats_mask());
            if chunk.column_index_offset().is_none() {
                without_index.push(format!("{group} {}", chunk.column_path().parts()[0]));
                continue;
            }
            let bounds = |footer: &ParquetMetaData, group: usize| {
                let text = format!("{:?}", footer.column_index().unwrap()[group][column]);
                let (before, rest) = text.split_once("repetition_level_histograms").unwrap();
                format!("{before}{}", rest.split_once('}').unwrap().1)
            };
            assert_eq!(bounds(&ours, group), bounds(&theirs, 0), "{}", chunk.column_path());
        }
    }
    // These hold NaN, or lie in a map.
    assert_eq!(without_index, ["0 c13", "0 c14", "0 c22", "0 c22", "1 c14", "1 c22", "1 c22"]);
}

#[tokio::test]
async fn a_copy_gets_the_bloom_filters_that_the_table_asks_for_and_no_others() {
    let (fields, inputs) = files_of_every_type(|| small_pages().set_column_bloom_filter_enabled("c1".into(), true));
    let mut more = json!({"properties": {"write.parquet.row-group-limit": ROWS.to_string()}});
    for id in 2..=20 {
        more["properties"][format!("write.parquet.bloom-filter-enabled.column.c{id}")] = "true".into();
    }
    let outputs = merged(&fields, more.clone(), &inputs, 1 << 40).await.unwrap();
    more["properties"]["write.parquet.row-group-size-bytes"] = (1 << 30).to_string().into();
    let twins = merged(&fields, more, &inputs, 1 << 40).await.unwrap();
    assert_eq!([copied(&inputs, &outputs), copied(&inputs, &twins)], [[true; 2], [false; 2]]);
    let filters = |file: &Bytes| -> Vec<_> {
        let bits = |filter: Sbbf| format!("{filter:?}");
        let footer = footer(file);
        let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
        chunks.map(|chunk| Sbbf::read_from_column_chunk(chunk, file).unwrap().map(bits)).collect()
    };
    let ours = filters(&outputs[0].1);
    assert_eq!((ours[0].is_none(), ours.iter().flatten().count()), (true, 2 * 19));
    assert!(ours == filters(&twins[0].1));
}

/// Returns the file with other statistics for its only column chunk.
fn with_statistics(file: &Bytes, statistics: ChunkStatistics) -> Bytes {
    let mut footer = ParquetMetaDataReader::new().parse_and_finish(file).unwrap().into_builder();
    let mut group = footer.take_row_groups().remove(0);
    group.columns_mut()[0] = group.column(0).clone().into_builder().set_statistics(statistics).build().unwrap();
    let mut content = file.to_vec();
    ParquetMetaDataWriter::new(&mut content, &footer.add_row_group(group).build()).finish().unwrap();
    content.into()
}

#[tokio::test]
async fn false_bounds_in_an_input_are_not_passed_on_and_a_false_null_count_is_refused() {
    let input = file(&one_long(), vec![Arc::new(Int64Array::from_iter_values(0..ROWS))], without_statistics());
    let claiming =
        |nulls| [with_statistics(&input, ChunkStatistics::int64(Some(5), Some(6), None, Some(nulls), false))];
    let outputs = merged(&one_long(), json!({}), &claiming(0), 1 << 40).await.unwrap();
    assert_eq!(copied(&claiming(0), &outputs), [true]);
    let bounds = [0, ROWS - 1].map(|bound| vec![(1, bound.to_le_bytes().to_vec())]);
    assert_eq!(outputs[0].0.arrays[4..6], Statistics { bounds, ..Statistics::default() }.encode()[4..6]);
    let error = merged(&one_long(), json!({}), &claiming(1), 1 << 40).await.unwrap_err();
    assert!(error.to_string().contains("gave 3000 values, and its footer says 2999"), "{error:#}");
}

#[tokio::test]
async fn a_damaged_input_is_refused_as_when_it_is_encoded_again() {
    let damaged = |file: Bytes, pattern: &[u8], byte: u8| -> Bytes {
        let mut content = file.to_vec();
        let at = content.windows(pattern.len()).position(|found| found == pattern).unwrap();
        content[at] = byte;
        content.into()
    };
    let (text, decimal) = (json!([field(1, "n", json!("string"))]), json!([field(1, "n", json!("decimal(4, 0)"))]));
    let texts = Arc::new(StringArray::from_iter_values((0..ROWS).map(|n| format!("text {n}"))));
    let texts = file(&text, vec![texts], without_statistics().set_compression(Compression::UNCOMPRESSED));
    let decimals = Decimal128Array::from_iter_values(9000..12_000).with_precision_and_scale(4, 0).unwrap();
    let numbers = file(&one_long(), vec![longs(0..ROWS)], small_pages());
    let zstd_magic = [0x28, 0xb5, 0x2f, 0xfd];
    for (fields, codec, input, cause) in [
        (&one_long(), "zstd", damaged(numbers, &zstd_magic, 0), "Unknown frame descriptor"),
        (&text, "uncompressed", damaged(texts, b"text 2500", 0xff), "UTF-8"),
        (&decimal, "zstd", file(&decimal, vec![Arc::new(decimals)], small_pages()), "too large"),
    ] {
        let more = json!({"properties": {"write.parquet.compression-codec": codec}});
        let error = merged(fields, more, &[input], 1 << 40).await.unwrap_err();
        assert!(crate::fault::is_permanent(&error) && format!("{error:#}").contains(cause), "{error:#}");
    }
}

#[tokio::test]
async fn a_row_group_is_encoded_again_unless_the_table_would_write_its_like() {
    let (long, numbers) = (one_long(), || vec![longs(0..ROWS)]);
    let plain = file(&long, numbers(), small_pages());
    let setting = |name: &str, value: &str| json!({"properties": {format!("write.parquet.{name}"): value}});
    let order = json!({"source-id": 1, "transform": "identity", "direction": "asc", "null-order": "nulls-first"});
    let sorted = json!({"default-sort-order-id": 1, "sort-orders": [{"order-id": 1, "fields": [order]}]});
    let row_group_size = |times: f64| setting("row-group-size-bytes", &(ROWS as f64 * 8.0 * times).round().to_string());
    let tables = [
        ("the same", json!({}), true),
        ("just large", row_group_size(7.5), true),
        ("small", row_group_size(10.0), false),
        ("too many bytes", row_group_size(0.75), false),
        ("too many rows", setting("row-group-limit", "2999"), false),
        ("codec", setting("compression-codec", "snappy"), false),
        ("level", setting("compression-level", "9"), false),
        ("page bytes", setting("page-size-bytes", "9000"), false),
        ("page rows", setting("page-row-limit", "9000"), false),
        ("dictionary", setting("dict-size-bytes", "9000"), false),
        ("sorted", sorted, false),
        ("row lineage", json!({"format-version": 3}), false),
    ];
    let mut cases =
        Vec::from(tables.map(|(name, more, is_copied)| (name, long.clone(), more, plain.clone(), is_copied)));

    let other = field(2, "m", json!("long"));
    let both = json!([long[0], other]);
    let required = json!([{"id": 1, "name": "n", "required": true, "type": "long"}]);
    let integers = ints(&Vec::from_iter(0..ROWS as i32));
    let delta = small_pages().set_dictionary_enabled(false).set_encoding(Encoding::DELTA_BINARY_PACKED);
    let version_2 = small_pages().set_writer_version(WriterVersion::PARQUET_2_0).set_encoding(Encoding::PLAIN);
    let without_ids = ArrowWriterOptions::new().with_properties(small_pages().build());
    let without_ids =
        parquet_file(&RecordBatch::try_from_iter_with_nullable([("n", longs(0..ROWS), true)]).unwrap(), without_ids);
    let two_columns = file(&both, vec![longs(0..ROWS), longs(1..ROWS + 1)], small_pages());
    let swapped = json!([field(2, "n", json!("long")), field(1, "m", json!("long"))]);
    let evolved = json!({"last-column-id": 2, "properties": {
        "schema.name-mapping.default": json!([{"field-id": 1, "names": ["n"]}]).to_string(),
    }});
    let files = [
        ("renamed", json!([field(1, "renamed", json!("long"))]), plain.clone()),
        ("added", both.clone(), plain.clone()),
        ("dropped", long.clone(), two_columns.clone()),
        ("moved", json!([other, long[0]]), two_columns.clone()),
        ("swapped names", swapped, two_columns),
        ("promoted", long.clone(), file(&json!([field(1, "n", json!("int"))]), vec![integers], small_pages())),
        ("made optional", long.clone(), file(&required, numbers(), small_pages())),
        ("name mapping", long.clone(), without_ids),
        ("delta encoding", long.clone(), file(&long, numbers(), delta)),
    ];
    cases.extend(files.map(|(name, fields, input)| (name, fields, evolved.clone(), input, false)));
    cases.push(("pages of version 2", long.clone(), json!({}), file(&long, numbers(), version_2), true));
    cases.push(("field ids beside a name mapping", long.clone(), evolved, plain, true));

    for (name, fields, more, input, is_copied) in cases {
        let outputs = merged(&fields, more, std::slice::from_ref(&input), 1 << 40).await.expect(name);
        let (stored, written) = (row_groups(&input).concat(), row_groups(&outputs[0].1).concat());
        assert_eq!(stored.iter().any(|chunk| written.contains(chunk)), is_copied, "{name}");
        assert_eq!(outputs[0].0.records, ROWS, "{name}");
    }
}

#[tokio::test]
async fn in_format_3_only_a_row_group_that_stores_all_of_its_lineage_is_copied() {
    let lineage = [
        field(i32::MAX - 107, "_row_id", json!("long")),
        field(i32::MAX - 108, "_last_updated_sequence_number", json!("long")),
    ];
    let stored = json!([one_long()[0], lineage[0], lineage[1]]);
    let input = |inherited: i64| {
        let row_ids = Int64Array::from_iter((0..ROWS).map(|n| (n != inherited).then_some(n)));
        file(&stored, vec![longs(0..ROWS), Arc::new(row_ids), Arc::new(Int64Array::from_value(1, 3000))], small_pages())
    };
    let inputs = [input(-1), input(2999)];
    let outputs = merged(&one_long(), json!({"format-version": 3}), &inputs, 1 << 40).await.unwrap();
    assert_eq!(copied(&inputs, &outputs), [true, false]);
}

#[tokio::test]
async fn a_nested_column_that_would_have_no_statistics_is_encoded_again_so_that_it_can_be_audited() {
    let (fields, inputs) = files_of_every_type(small_pages);
    let more = json!({"properties": {"write.parquet.stats-enabled.column.c21.a": "false"}});
    let outputs = merged(&fields, more, &inputs, 1 << 40).await.unwrap();
    assert_eq!(copied(&inputs, &outputs), [false, false]);
    assert_eq!(rows_of(&outputs[0].1).columns(), all_rows(&inputs).columns());
}

#[tokio::test]
async fn copied_and_encoded_rows_keep_their_order() {
    let part = |ids, properties| file(&one_long(), vec![longs(ids)], properties);
    let two_groups = small_pages().set_max_row_group_row_count(Some(3000));
    let inputs = [part(0..6000, two_groups), part(6000..6100, small_pages()), part(6100..9100, small_pages())];
    let outputs = merged(&one_long(), json!({}), &inputs, 1 << 40).await.unwrap();
    assert_eq!(copied(&inputs, &outputs), [true, true, false, true]);
    assert_eq!(rows_of(&outputs[0].1).column(0), &longs(0..9100));
}

#[tokio::test]
async fn outputs_roll_at_the_target_size_and_a_row_group_is_split_only_if_it_must_be() {
    // For each number of equal inputs and of outputs, how many inputs are split.
    for (files, planned, split) in [(4, 2, 0), (21, 2, 0), (3, 2, 1), (5, 2, 1), (7, 3, 2), (31, 3, 0)] {
        let part = |n| file(&one_long(), vec![longs(n * ROWS..(n + 1) * ROWS)], without_statistics());
        let inputs: Vec<Bytes> = (0..files).map(part).collect();
        let target = inputs.iter().map(Bytes::len).sum::<usize>() as i64 / planned + 1;
        let outputs = merged(&one_long(), json!({}), &inputs, target).await.unwrap();
        let sizes: Vec<i64> = outputs.iter().map(|(entry, _)| 100 * entry.file_bytes / target).collect();
        assert!(sizes.len() as i64 == planned && sizes.iter().all(|it| (75..=130).contains(it)), "{files}: {sizes:?}");
        assert_eq!(copied(&inputs, &outputs).iter().filter(|is_copied| !**is_copied).count(), split, "{files}");
        assert_eq!(all_rows(outputs.iter().map(|(_, content)| content)).column(0), &longs(0..files * ROWS));
    }
}
