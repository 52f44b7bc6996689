//! Checks estimates and choices against simulated files, whose every value is known.

use ::iceberg::spec::{NullOrder, PrimitiveType, SortDirection, SortField, Transform};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::axis::ValueRange;
use super::read::FileRanges;
use super::*;
use crate::iceberg::cluster_key::{ClusterKey, KeyField};
use crate::iceberg::columns::Column;
use crate::iceberg::key_range::Bound;

/// A row is a byte, and a file of the target size has this many.
const TARGET: usize = 1000;

#[derive(Clone)]
struct Simulated {
    values: Vec<Bound>,
    run: Option<u64>,
}

fn file(values: impl IntoIterator<Item = Bound>) -> Simulated {
    let mut values = Vec::from_iter(values);
    values.sort();
    Simulated { values, run: None }
}

fn numbers(values: impl IntoIterator<Item = i64>) -> Simulated {
    file(values.into_iter().map(|value| Bound::Number(value.into())))
}

fn key(transforms: &[Transform], is_zorder: bool) -> ClusterKey {
    let field = |(transform, id): (&Transform, i32)| KeyField {
        sort: SortField {
            source_id: id,
            transform: *transform,
            direction: SortDirection::Ascending,
            null_order: NullOrder::First,
        },
        column: Column { id, path: vec![], kind: "long".into() },
        kind: PrimitiveType::Long,
    };
    ClusterKey { fields: transforms.iter().zip(1..).map(field).collect(), is_zorder, sort_order_id: None }
}

fn partition(key: &ClusterKey, files: impl Iterator<Item = (usize, Option<u64>, Vec<ValueRange>)>) -> Clustering {
    let ranges = |((rows, run, ranges), id): ((usize, _, Vec<_>), u64)| FileRanges {
        file: File { id, bytes: rows as i64, run },
        records: rows as i64,
        ranges: ranges.into(),
    };
    let files = files.zip(0..).map(ranges).collect();
    Clustering { partitions: vec![PartitionFiles::new(String::new(), None, key, files, TARGET as i64)] }
}

fn measured(files: &[Simulated]) -> Clustering {
    let range = |it: &Simulated| ValueRange::Between(it.values[0].clone(), it.values[it.values.len() - 1].clone());
    partition(&key(&[Transform::Identity], false), files.iter().map(|it| (it.values.len(), it.run, vec![range(it)])))
}

/// The share of all rows that a lookup of a random row's value really reads.
fn true_share(files: &[Simulated], rng: &mut StdRng) -> f64 {
    let values = Vec::from_iter(files.iter().flat_map(|file| &file.values));
    let read = |value: &Bound| -> usize {
        let opened = files.iter().filter(|it| it.values[0] <= *value && Some(value) <= it.values.last());
        opened.map(|file| file.values.len()).sum()
    };
    (0..400).map(|_| read(values.choose(rng).unwrap())).sum::<usize>() as f64 / 400.0 / values.len() as f64
}

fn sorted(files: impl Iterator<Item = Simulated>, run: u64, is_second_run: bool) -> Vec<Simulated> {
    let values = file(files.flat_map(|file| file.values)).values;
    let each = values.len().div_ceil(crate::rewriter::output_files(values.len(), TARGET, is_second_run));
    values.chunks(each).map(|values| Simulated { values: values.to_vec(), run: Some(run) }).collect()
}

/// Sorts what is chosen, and returns the number of rows rewritten.
fn maintain(files: &mut Vec<Simulated>, rng: &mut StdRng) -> usize {
    let (bins, mut old) = (measured(files).bins(), Vec::from_iter(files.drain(..).map(Some)));
    for (_, bin) in &bins {
        files.extend(sorted(bin.files.iter().map(|file| old[*file].take().unwrap()), rng.random(), bin.is_second_run));
    }
    files.extend(old.into_iter().flatten());
    bins.iter().map(|(_, bin)| bin.bytes as usize).sum()
}

type Distribution = fn(&mut StdRng) -> Bound;

const DISTRIBUTIONS: [(&str, Distribution); 5] = [
    ("uniform", |rng| Bound::Number(rng.random_range(-5_000_000..5_000_000))),
    ("long tail", |rng| Bound::Number((1e4 / rng.random::<f64>()) as i128)),
    ("power law", |rng| Bound::Number((1e9 * rng.random::<f64>().powi(4)) as i128)),
    ("floats", |rng| Bound::decode(&PrimitiveType::Double, &(9.0 * rng.random::<f64>()).exp().to_le_bytes()).unwrap()),
    ("prefixed", |rng| Bound::Bytes(format!("customer_{:07}", rng.random_range(0..2_000_000)).into())),
];

#[test]
fn the_shares_before_and_after_a_sort_are_within_a_fifth_of_the_truth() {
    let rng = &mut StdRng::seed_from_u64(1);
    for (name, draw) in DISTRIBUTIONS {
        let mut files = Vec::from_iter((0..40).map(|_| file((0..400).map(|_| draw(rng)))));
        let (clustering, before) = (measured(&files), true_share(&files, rng));
        let predicted = clustering.read_share(0, &clustering.bins()).unwrap();
        assert_eq!(maintain(&mut files, rng), 16_000, "{name}");
        let (after, rescanned) = (true_share(&files, rng), measured(&files).read_share(0, &[]).unwrap().now);
        for (estimate, truth) in [(predicted.now, before), (predicted.after, after), (rescanned, after)] {
            assert!((estimate / truth - 1.0).abs() < 0.2, "{name}: {estimate} for {truth}");
        }
        assert_eq!(maintain(&mut files, rng), 0, "{name}");
    }
}

#[test]
fn twenty_small_appends_cost_a_fifth_of_full_sorts_and_at_most_double_a_lookup() {
    let rng = &mut StdRng::seed_from_u64(2);
    for (size, (name, draw)) in (2..45).chain([120]).zip(DISTRIBUTIONS.into_iter().cycle()) {
        let mut files = sorted([file((0..size * TARGET - 50).map(|_| draw(rng)))].into_iter(), 0, false);
        let (mut rewritten, mut in_full, mut worst) = (0, 0, 0.0);
        for _ in 0..20 {
            files.push(file((0..size * TARGET / 100).map(|_| draw(rng))));
            rewritten += maintain(&mut files, rng);
            assert_eq!(maintain(&mut files, rng), 0, "{name}");
            let rows: usize = files.iter().map(|file| file.values.len()).sum();
            in_full += rows;
            worst = f64::max(worst, true_share(&files, rng) * rows.div_ceil(TARGET) as f64);
        }
        assert!(5 * rewritten <= in_full && worst <= 2.0, "{size} files, {name}: {rewritten} of {in_full}, {worst}");
    }
}

#[test]
fn a_run_of_files_over_the_target_size_is_sorted_again_only_before_appends_double_a_lookup() {
    let part = |part: i64| Simulated { run: Some(0), ..numbers(part * 1120..(part + 1) * 1120) };
    let append = |_| numbers((0..40).map(|row| row * 114));
    let sorted_rows = |appends: usize| {
        let mut files = Vec::from_iter((0..4).map(part).chain((0..appends).map(append)));
        maintain(&mut files, &mut StdRng::seed_from_u64(5))
    };
    // With 14 appends a lookup reads 1,680 rows, and 840 after sorting all 5,040 into six files.
    assert_eq!([0, 1, 12, 14].map(sorted_rows), [0, 0, 0, 5040]);
}

#[test]
fn a_key_with_few_values_is_sorted_once() {
    let rng = &mut StdRng::seed_from_u64(3);
    let country =
        |rng: &mut StdRng| Bound::Bytes(["DE", "FR", "US", "US", "US"].choose(rng).unwrap().as_bytes().into());
    let mut files = Vec::from_iter((0..30).map(|_| file((0..700).map(|_| country(rng)))));
    assert_eq!([maintain(&mut files, rng), maintain(&mut files, rng)], [21_000, 0]);
    files.push(file((0..100).map(|_| country(rng))));
    assert!(maintain(&mut files, rng) <= 2100);
}

#[test]
fn only_the_files_that_overlap_much_are_taken() {
    // Each day's file reaches a little into the next day, and each is twice the target size.
    let day = |day: i64| numbers((0..2000).map(|row| day * 1950 + row));
    let mut files = Vec::from_iter((0..30).map(day));
    assert!(measured(&files).bins().is_empty());
    files.extend((0..8).map(|offset| numbers((0..900).map(|row| 100_000 + row * 8 + offset))));
    let bins = measured(&files).bins();
    assert_eq!(bins.len(), 1);
    assert_eq!(bins[0].1.files, Vec::from_iter(30..38));
}

#[test]
fn a_later_column_is_sorted_where_the_first_has_one_value_but_not_after_a_bucket() {
    let between = |lower: i128, upper: i128| ValueRange::Between(Bound::Number(lower), Bound::Number(upper));
    let files = || (0..16).map(|n| (TARGET, None, vec![between(n / 8 * 10, n / 8 * 10 + 9), between(n, 1 << 30)]));
    let by_tens = partition(&key(&[Transform::Truncate(10), Transform::Identity], false), files());
    let bins = by_tens.bins();
    assert_eq!(Vec::from_iter(bins.iter().map(|(_, bin)| bin.files.len())), [8, 8]);
    assert!((by_tens.read_share(1, &bins).unwrap().after - 0.125).abs() < 0.01);
    assert!(partition(&key(&[Transform::Bucket(4), Transform::Identity], false), files()).bins().is_empty());
}

#[test]
fn a_zorder_is_predicted_for_each_column_and_missing_bounds_are_unknown() {
    let whole = ValueRange::Between(Bound::Number(0), Bound::Number(1 << 30));
    let zorder = key(&[Transform::Identity; 2], true);
    let table = partition(&zorder, (0..32).map(|_| (TARGET, None, vec![whole.clone(); 2])));
    let after = [0, 1].map(|column| (1.0 / table.read_share(column, &table.bins()).unwrap().after).round());
    assert_eq!(after, [8.0, 4.0]);

    let ranges = |n: usize| vec![whole.clone(), if n == 7 { ValueRange::Unknown("none") } else { whole.clone() }];
    let table = partition(&zorder, (0..32).map(|n| (TARGET, None, ranges(n))));
    assert!(table.partitions[0].is_unknown() && table.read_share(0, &[]).is_ok());
    assert_eq!(table.read_share(1, &[]).err(), Some("none"));
}
