//! A new file's column statistics for its manifest entry, as Iceberg Java writes them.

use std::cmp::{Ordering, max_by, min_by};

use ::iceberg::spec::{Datum, PrimitiveLiteral, PrimitiveType};
use anyhow::{Context, Result};
use parquet::basic::Type as Physical;
use parquet::file::metadata::ParquetMetaData;

use super::metrics_modes::Mode;
use super::settings::WriteSettings;
use crate::iceberg::manifest_writer::{Statistics, readers_agree_on};

/// A column chunk's exact statistics, of which the footer may have less.
pub struct Chunk {
    pub bytes: i64,
    pub values: i64,
    /// The minimum and maximum in here ignore NaN.
    pub statistics: Option<parquet::file::statistics::Statistics>,
    pub nans: i64,
}

/// Computes a file's statistics from `chunks`, which holds the column chunks of each leaf column.
pub fn statistics(chunks: &[Vec<Chunk>], footer: &ParquetMetaData, settings: &WriteSettings) -> Result<Statistics> {
    let split_offsets = footer.row_groups().iter().map(|group| group.column(0).byte_range().0 as i64).collect();
    let mut statistics = Statistics { split_offsets, ..Default::default() };
    let Statistics { counts: [sizes, values, nulls, nans], bounds: [lowers, uppers], .. } = &mut statistics;
    let columns = settings.schema.columns().iter().zip(chunks);
    let mut columns: Vec<_> = columns.map(|(it, chunks)| (it.self_type().get_basic_info().id(), it, chunks)).collect();
    columns.sort_by_key(|(id, ..)| *id);
    for (id, column, chunks) in columns {
        let kind = settings.table_schema.field_by_id(id).and_then(|field| field.field_type.as_primitive_type());
        let (kind, mode) = kind.zip(settings.modes.get(&id)).context("a new file has a column of no field")?;
        let total = |of: fn(&Chunk) -> i64| (id, chunks.iter().map(of).sum::<i64>());
        if *mode == Mode::None {
            continue;
        }
        sizes.push(total(|chunk| chunk.bytes));
        // Java measures floats itself, and takes the rest from Parquet's statistics. Within a list or a map, those
        // count an empty one as a null.
        let is_float = matches!(kind, PrimitiveType::Float | PrimitiveType::Double);
        if column.max_rep_level() > 0 || !is_float && !settings.has_statistics(column) {
            continue;
        }
        values.push(total(|chunk| chunk.values));
        let null_count: Option<u64> = chunks.iter().map(|chunk| chunk.statistics.as_ref()?.null_count_opt()).sum();
        nulls.extend(null_count.map(|count| (id, count as i64)));
        nans.extend(is_float.then(|| total(|chunk| chunk.nans)));
        if let Mode::Bounds(length) = *mode
            && let Some((lower, upper)) = &bounds(chunks, kind)?
            && readers_agree_on(lower, upper)
        {
            lowers.extend(shortened(lower, length, false)?.map(|bound| (id, bound)));
            uppers.extend(shortened(upper, length, true)?.map(|bound| (id, bound)));
        }
    }
    Ok(statistics)
}

/// Returns a column's minimum and maximum, or `None` if it has only nulls and NaNs.
fn bounds(chunks: &[Chunk], kind: &PrimitiveType) -> Result<Option<(Datum, Datum)>> {
    let mut bounds: Option<(Datum, Datum)> = None;
    for statistics in chunks.iter().filter_map(|chunk| chunk.statistics.as_ref()) {
        let Some((min, max)) = statistics.min_bytes_opt().zip(statistics.max_bytes_opt()) else { continue };
        let datum = |bytes: &[u8]| match (kind, statistics.physical_type()) {
            // Parquet's integers are little-endian, and Iceberg's decimals big-endian.
            (PrimitiveType::Decimal { .. }, Physical::INT32 | Physical::INT64) => {
                Datum::try_from_bytes(&Vec::from_iter(bytes.iter().rev().copied()), kind.clone())
            }
            _ => Datum::try_from_bytes(bytes, kind.clone()),
        };
        let (min, max) = (datum(min)?, datum(max)?);
        bounds = Some(match bounds {
            Some((lower, upper)) => (min_by(lower, min, compare), max_by(upper, max, compare)),
            None => (min, max),
        });
    }
    Ok(bounds)
}

/// Orders two values of one type, with -0.0 before 0.0.
fn compare(a: &Datum, b: &Datum) -> Ordering {
    match (a.literal(), b.literal()) {
        (PrimitiveLiteral::Float(a), PrimitiveLiteral::Float(b)) => a.0.total_cmp(&b.0),
        (PrimitiveLiteral::Double(a), PrimitiveLiteral::Double(b)) => a.0.total_cmp(&b.0),
        (a, b) => a.partial_cmp(b).unwrap_or(Ordering::Equal),
    }
}

/// Truncates a bound to `length`. An upper bound is raised to stay above the value, and is `None` if it cannot be.
fn shortened(bound: &Datum, length: usize, is_upper: bool) -> Result<Option<Vec<u8>>> {
    Ok(match (bound.data_type(), bound.literal()) {
        (_, PrimitiveLiteral::String(text)) => shortened_text(text, length, is_upper),
        (PrimitiveType::Binary, PrimitiveLiteral::Binary(bytes)) => shortened_bytes(bytes, length, is_upper),
        _ => Some(bound.to_bytes()?.into_vec()),
    })
}

pub fn shortened_text(text: &str, length: usize, is_upper: bool) -> Option<Vec<u8>> {
    let next = |letter: char| (letter..=char::MAX).nth(1);
    cut(text.chars(), length, is_upper, next).map(|letters| String::from_iter(letters).into_bytes())
}

pub fn shortened_bytes(bytes: &[u8], length: usize, is_upper: bool) -> Option<Vec<u8>> {
    cut(bytes.iter().copied(), length, is_upper, |byte| byte.checked_add(1))
}

fn cut<T>(mut items: impl Iterator<Item = T>, length: usize, raise: bool, next: fn(T) -> Option<T>) -> Option<Vec<T>> {
    let mut kept: Vec<T> = items.by_ref().take(length).collect();
    if raise && items.next().is_some() {
        let raised = std::iter::from_fn(|| kept.pop()).find_map(next)?;
        kept.push(raised);
    }
    Some(kept)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortened_bound_is_still_a_bound() {
        let text = |value: &str, is_upper| {
            shortened(&Datum::string(value), 2, is_upper).unwrap().map(|bytes| String::from_utf8(bytes).unwrap())
        };
        assert_eq!(text("éab", false).as_deref(), Some("éa"));
        assert_eq!(text("éab", true).as_deref(), Some("éb"));
        assert_eq!(text("éa", true).as_deref(), Some("éa"));
        assert_eq!(text("a\u{d7ff}x", true).as_deref(), Some("a\u{e000}"));
        assert_eq!(text("a\u{10ffff}x", true).as_deref(), Some("b"));
        assert_eq!(shortened(&Datum::binary([1, 255, 0]), 2, true).unwrap(), Some(vec![2]));
        assert_eq!(shortened(&Datum::binary([255, 255, 0]), 2, true).unwrap(), None);
    }
}
