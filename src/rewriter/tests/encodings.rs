//! Which columns lose their dictionary or get a lower level, and how large sorted files come out.

use duckdb::arrow::array::Int64Array;
use parquet::basic::Compression;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::WriterProperties;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::*;

/// Enough for a file to be sampled.
const ROWS: usize = 300_000;

fn compressed(rows: StructArray) -> Bytes {
    let properties = WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
    parquet_file(
        &rows.into(),
        ArrowWriterOptions::new().with_properties(properties.set_dictionary_enabled(false).build()),
    )
}

/// Describes each chunk of a column.
fn chunks<T>(file: &Bytes, column: usize, describe: impl Fn(&ColumnChunkMetaData) -> T) -> Vec<T> {
    let footer = ParquetMetaDataReader::new().parse_and_finish(file).unwrap();
    footer.row_groups().iter().map(|group| describe(group.column(column))).collect()
}

#[tokio::test]
async fn a_dictionary_that_overflowed_is_left_out_until_the_values_repeat() {
    let rng = &mut StdRng::seed_from_u64(1);
    let distinct = Int64Array::from_iter_values((0..ROWS).map(|_| rng.random()));
    let mut few = || Arc::new(Int64Array::from_iter_values((0..ROWS).map(|_| rng.random_range(0..9))));
    let files = [(Arc::new(distinct), few()), (few(), few())].map(|(a, b)| stored(vec![(1, "a", a), (2, "b", b)]));
    let fields = json!([field(1, "a", json!("long")), field(2, "b", json!("long"))]);
    let limits = json!({"write.parquet.row-group-limit": "100000", "write.parquet.dict-size-bytes": "65536"});
    let inputs = files.map(compressed);
    let target = inputs[0].len() as i64 * 9 / 10;
    let outputs =
        rewritten_files(fields, json!({"properties": limits}), inputs.clone().into_iter(), target).await.unwrap();

    let with_dictionary =
        |file: usize, column| chunks(&outputs[file].1, column, |it| it.dictionary_page_offset().is_some());
    assert_eq!([with_dictionary(0, 0), with_dictionary(1, 0)], [[true, false, false], [true; 3]]);
    assert_eq!([with_dictionary(0, 1), with_dictionary(1, 1)], [[true; 3]; 2]);
    assert!(
        outputs
            .iter()
            .map(|(_, content)| rows_of(content).columns().to_vec())
            .eq(inputs.map(|it| rows_of(&it).columns().to_vec()))
    );
}

#[tokio::test]
async fn zstd_gets_a_lower_level_only_where_that_costs_no_space_and_the_table_names_none() {
    let rng = &mut StdRng::seed_from_u64(2);
    let words = Vec::from_iter((0..3000).map(|_| format!("{:x} ", rng.random::<u32>())));
    let tokens = StringArray::from_iter_values((0..ROWS).map(|_| format!("{:016x}", rng.random::<u64>())));
    let prose =
        StringArray::from_iter_values((0..ROWS).map(|_| String::from_iter(words.choose_multiple(rng, 4).cloned())));
    let input = compressed(stored(vec![(1, "token", Arc::new(tokens)), (2, "prose", Arc::new(prose))]));
    let fields = json!([field(1, "token", json!("string")), field(2, "prose", json!("string"))]);
    let mut sizes = Vec::new();
    for level in [None, Some("1"), Some("3")] {
        let mut properties = json!({"write.parquet.dict-size-bytes": "1024"});
        level.into_iter().for_each(|level| properties["write.parquet.compression-level"] = level.into());
        let outputs =
            rewritten_files(fields.clone(), json!({"properties": properties}), [input.clone()].into_iter(), 1 << 40);
        let (_, content) = outputs.await.unwrap().remove(0);
        assert_eq!(rows_of(&content).columns(), rows_of(&input).columns());
        sizes.push([0, 1].map(|column| chunks(&content, column, ColumnChunkMetaData::compressed_size)));
    }
    let [chosen, first, third] = &sizes[..] else { panic!() };
    assert!(first[0] < third[0] && first[1] > third[1], "{sizes:?}");
    assert_eq!([&chosen[0], &chosen[1]], [&first[0], &third[1]]);
}

#[tokio::test]
async fn rows_that_a_sort_makes_larger_go_to_more_files() {
    let rng = &mut StdRng::seed_from_u64(3);
    let fields = json!([field(1, "key", json!("int")), field(2, "visit", json!("long"))]);
    let order = json!({"source-id": 1, "transform": "identity", "direction": "asc", "null-order": "nulls-first"});
    let more = json!({"default-sort-order-id": 1, "sort-orders": [{"order-id": 1, "fields": [order]}]});
    // A visit's rows are together until the sort scatters them.
    let visits = Int64Array::from_iter_values((0..10_000).flat_map(|_| [rng.random::<i64>(); 4]));
    let keys = Vec::from_iter((0..visits.len()).map(|_| rng.random()));
    let input = compressed(stored(vec![(1, "key", ints(&keys)), (2, "visit", Arc::new(visits))]));
    let target = input.len() / 4 + 1;
    let arrangement = Arrangement { has_even_files: true, ..Arrangement::default() };
    let outputs = rewritten_as(fields, more, [input].into_iter(), target as i64, arrangement).await.unwrap();

    // Only the first file shows how large the rows have become.
    let sizes = Vec::from_iter(outputs.iter().map(|(_, content)| content.len() * 100 / target));
    assert!(sizes.len() > 5 && sizes[0] > 150 && sizes[1..].iter().all(|size| (75..=110).contains(size)), "{sizes:?}");
    assert_eq!(outputs.iter().map(|(file, _)| file.records).sum::<i64>(), 40_000);
}
