//! One key column's ranges in a partition's files, and an estimate of where its rows lie between their bounds.
//!
//! A lookup takes its value from a random row. Bounds do not say how a file's rows spread over its range, so they are
//! taken to spread evenly: on a linear scale or, if files overlap more on it, on a logarithmic one. That is the case with
//! a skewed column, whose upper bounds are outliers.

use std::ops::Range;

use ::iceberg::spec::{PrimitiveType, Transform};
use chrono::{DateTime, Datelike};

use crate::iceberg::cluster_key::KeyField;
use crate::iceberg::key_range::Bound;

/// No gap between two bounds counts as narrower than this share of all gaps, which a float can still add up.
const NARROWEST: f64 = 1e-12;

/// What a manifest says of one column of one file.
#[derive(Clone)]
pub enum ValueRange {
    Between(Bound, Bound),
    NoValues,
    /// Nothing useful, for this reason. Every lookup opens the file.
    Unknown(&'static str),
}

/// The distinct bounds cut the axis into cells: a gap, the first bound, a gap, the second bound, and so on to a last gap.
pub struct Axis {
    /// The cells that each file covers.
    spans: Vec<Range<u32>>,
    /// The share of rows in the cells before each one, and then 1.
    ranks: Vec<f64>,
    /// For each distinct bound, a number that orders it as the key's transform does.
    steps: Vec<i128>,
    /// Whether the difference between two steps says how many values lie between them.
    is_discrete: bool,
    /// The partition spec gives all rows one value of the key's field.
    is_fixed: bool,
    /// Sorting by the field does not order the column's values.
    pub is_hashed: bool,
    pub unknown_reason: Option<&'static str>,
}

impl Axis {
    /// Builds the axis from each file's range, records and bytes.
    pub fn new(field: &KeyField, is_fixed: bool, files: &[(&ValueRange, f64, f64)]) -> Axis {
        let mut bounds: Vec<&Bound> = Vec::new();
        let mut unknown_reason = None;
        for (range, ..) in files {
            match range {
                ValueRange::Between(lower, upper) => bounds.extend([lower, upper]),
                ValueRange::Unknown(reason) => unknown_reason = unknown_reason.or(Some(*reason)),
                ValueRange::NoValues => {}
            }
        }
        bounds.sort_unstable();
        bounds.dedup();
        let cells = 2 * bounds.len() as u32 + 1;
        let cell = |bound: &Bound| 2 * bounds.partition_point(|other| *other < bound) as u32 + 1;
        let span = |range: &ValueRange| match range {
            ValueRange::Between(lower, upper) => cell(lower)..cell(upper) + 1,
            ValueRange::NoValues => 0..0,
            ValueRange::Unknown(_) => 0..cells,
        };
        let spans = Vec::from_iter(files.iter().map(|(range, ..)| span(range)));
        let is_discrete = matches!(bounds.first(), Some(Bound::Number(_)));

        let linear = cell_widths(&bounds, is_discrete);
        let estimates = [logarithmic(&linear, is_discrete), linear].map(|widths| ranks(&widths, &spans, files));
        let reads = |ranks: &Vec<f64>| -> f64 {
            let read = |span: &Range<u32>| ranks[span.end as usize] - ranks[span.start as usize];
            spans.iter().zip(files).map(|(span, (_, _, bytes))| bytes * read(span)).sum()
        };
        let ranks = estimates.into_iter().max_by(|a, b| reads(a).total_cmp(&reads(b))).unwrap_or_default();
        let is_hashed = !field.sort.transform.preserves_order();
        Axis { spans, ranks, steps: steps(field, &bounds), is_discrete, is_fixed, is_hashed, unknown_reason }
    }

    /// Whether every row of the partition has one value of the key's field.
    pub fn is_constant(&self) -> bool {
        self.is_fixed || self.unknown_reason.is_none() && self.steps.first() == self.steps.last()
    }

    /// The chance that a lookup opens a file.
    pub fn hit_chance(&self, file: usize) -> f64 {
        let ranks = self.ranks_of(file);
        ranks.end - ranks.start
    }

    pub fn ranks_of(&self, file: usize) -> Range<f64> {
        self.ranks[self.spans[file].start as usize]..self.ranks[self.spans[file].end as usize]
    }

    /// The ranks from the lowest bound of these files to the highest.
    pub fn hull(&self, files: &[usize]) -> Range<f64> {
        let spans = || files.iter().map(|file| &self.spans[*file]).filter(|span| !span.is_empty());
        let rank = |cell: Option<u32>| self.ranks[cell.unwrap_or(0) as usize];
        rank(spans().map(|span| span.start).min())..rank(spans().map(|span| span.end).max())
    }

    /// A file's first and last value, as the key orders them. `None` if it has no values.
    pub fn steps_of(&self, file: usize) -> Option<(i128, i128)> {
        match self.spans[file] {
            Range { end: 0, .. } => None,
            Range { start: 0, .. } => Some((i128::MIN, i128::MAX)),
            Range { start, end } => Some((self.steps[start as usize / 2], self.steps[end as usize / 2 - 1])),
        }
    }

    /// The most values of the key's field that these files can have.
    pub fn most_values(&self, files: &[usize]) -> f64 {
        let steps = || files.iter().filter_map(|file| self.steps_of(*file));
        match steps().map(|(first, _)| first).min().zip(steps().map(|(_, last)| last).max()) {
            Some((first, last)) if first != last && !self.is_fixed => match self.is_discrete {
                true => last.abs_diff(first) as f64 + 1.0,
                false => f64::INFINITY,
            },
            _ => 1.0,
        }
    }
}

/// Returns the width of each cell. A bound is as wide as one value.
fn cell_widths(bounds: &[&Bound], is_discrete: bool) -> Vec<f64> {
    let alphabet = Alphabet::of(bounds);
    let gap = |pair: &[&Bound]| match (pair[0], pair[1]) {
        (Bound::Number(low), Bound::Number(high)) => (high.abs_diff(*low) - 1) as f64,
        (Bound::Bytes(low), Bound::Bytes(high)) => alphabet.distance(low, high),
        (low, high) => {
            let finite = |bound: &Bound| bound.as_float().unwrap_or(0.0).clamp(-1e300, 1e300);
            finite(high) - finite(low)
        }
    };
    let gaps = Vec::from_iter(bounds.windows(2).map(gap));
    let least = (gaps.iter().sum::<f64>() * NARROWEST).max(1e-200);
    let point = if is_discrete { least.max(1.0) } else { least };
    let gaps = gaps.into_iter().map(|gap| if gap == 0.0 && is_discrete { gap } else { gap.max(least) });
    let cells = gaps.chain([0.0]).flat_map(|gap| [point, gap]).take(2 * bounds.len());
    [0.0].into_iter().chain(cells).collect()
}

/// Converts widths to a scale that is logarithmic in the distance from the lowest bound.
fn logarithmic(widths: &[f64], is_discrete: bool) -> Vec<f64> {
    let mut position = if is_discrete { 1.0 } else { (widths.iter().sum::<f64>() * 1e-6).max(1e-200) };
    let convert = |width: &f64| {
        let from = position;
        position += width;
        (width / from).ln_1p()
    };
    widths.iter().map(convert).collect()
}

/// Spreads each file's records over its cells by their widths, and returns the running share of the records.
fn ranks(widths: &[f64], spans: &[Range<u32>], files: &[(&ValueRange, f64, f64)]) -> Vec<f64> {
    let starts = running_sums(widths.iter().copied());
    let narrowest = starts[widths.len()] * NARROWEST / 16.0;
    let mut density_changes = vec![0.0; widths.len() + 1];
    for (span, (_, records, _)) in spans.iter().zip(files).filter(|(span, _)| span.start > 0) {
        let (start, end) = (span.start as usize, span.end as usize);
        let density = records / (starts[end] - starts[start]).max(narrowest);
        density_changes[start] += density;
        density_changes[end] -= density;
    }
    let densities = running_sums(density_changes.into_iter());
    let records = running_sums(widths.iter().zip(&densities[1..]).map(|(width, density)| width * density.max(0.0)));
    match records[widths.len()] {
        total if total > 0.0 && total.is_finite() => records.iter().map(|sum| sum / total).collect(),
        _ => (0..=widths.len()).map(|cell| cell as f64 / widths.len() as f64).collect(),
    }
}

/// Returns 0, and then the sum up to each value.
fn running_sums(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut sum = 0.0;
    let add = |value: f64| {
        sum += value;
        sum
    };
    [0.0].into_iter().chain(values).map(add).collect()
}

/// Reads strings as fractions whose digits are the bytes that occur in them, so that `09` lies next to `10`.
struct Alphabet {
    /// How many bytes all the strings begin with.
    prefix: usize,
    digits: [f64; 256],
    base: f64,
}

impl Alphabet {
    fn of(sorted: &[&Bound]) -> Alphabet {
        let strings = || sorted.iter().filter_map(|it| if let Bound::Bytes(bytes) = it { Some(bytes) } else { None });
        let prefix = strings().next().zip(strings().next_back()).map_or(0, |(low, high)| common_prefix(low, high));
        let mut occurs = [false; 256];
        strings().flat_map(|bytes| &bytes[prefix..]).for_each(|byte| occurs[usize::from(*byte)] = true);
        // A few bounds need not show every digit.
        let numerals = &mut occurs[usize::from(b'0')..=usize::from(b'9')];
        if numerals.contains(&true) {
            numerals.fill(true);
        }
        let ranks = running_sums(occurs.into_iter().map(f64::from));
        Alphabet { prefix, digits: std::array::from_fn(|byte| ranks[byte]), base: ranks[256].max(2.0) }
    }

    fn distance(&self, low: &[u8], high: &[u8]) -> f64 {
        let shared = common_prefix(low, high);
        let fraction = |bytes: &[u8]| {
            bytes[shared..]
                .iter()
                .take(24)
                .rfold(0.0, |rest, byte| (self.digits[usize::from(*byte)] + rest) / self.base)
        };
        (fraction(high) - fraction(low)) / self.base.powi((shared - self.prefix) as i32)
    }
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// Transforms each of the sorted bounds: a number to its day, say, and anything else to the rank of its result.
fn steps(field: &KeyField, bounds: &[&Bound]) -> Vec<i128> {
    let per_day: i128 = match field.kind {
        PrimitiveType::Timestamp | PrimitiveType::Timestamptz => 86_400_000_000,
        PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs => 86_400_000_000_000,
        _ => 1,
    };
    let month = |time: i128| {
        let date = i64::try_from(time.div_euclid(per_day) * 86_400).ok().and_then(DateTime::from_timestamp_secs);
        date.map_or(time, |date| i128::from(date.year()) * 12 + i128::from(date.month0()))
    };
    let mut steps: Vec<i128> = Vec::new();
    for (index, bound) in bounds.iter().enumerate() {
        let previous = steps.last().copied().unwrap_or(0);
        steps.push(match (bound, field.sort.transform) {
            (Bound::Number(time), Transform::Year) => month(*time).div_euclid(12),
            (Bound::Number(time), Transform::Month) => month(*time),
            (Bound::Number(time), Transform::Day) => time.div_euclid(per_day),
            (Bound::Number(time), Transform::Hour) => time.div_euclid((per_day / 24).max(1)),
            (Bound::Number(number), Transform::Truncate(width)) => number.div_euclid(width.max(1).into()),
            (Bound::Number(number), _) => *number,
            (Bound::Bytes(bytes), Transform::Truncate(width)) => match bounds[index.saturating_sub(1)] {
                Bound::Bytes(before) if common_prefix(before, bytes) >= width as usize => previous,
                _ => previous + 1,
            },
            _ => previous + 1,
        });
    }
    steps
}
