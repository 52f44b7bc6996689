//! A new file's column statistics, as far as `write.metadata.metrics.*` allows them.

use std::collections::HashMap;

use ::iceberg::spec::{DataFile, Datum, PrimitiveLiteral, PrimitiveType, Schema};
use anyhow::Result;
use parquet::file::metadata::ParquetMetaData;

use super::settings::LONGEST_BOUND;
use crate::iceberg::manifest_writer::{Statistics, readers_agree_on};
use crate::iceberg::metadata::Properties;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    None,
    Counts,
    /// Bounds too, with strings and binary values cut to this length.
    Bounds(usize),
}

impl Mode {
    fn parse(text: &str) -> Option<Mode> {
        match text.trim().to_ascii_lowercase().as_str() {
            "none" => Some(Mode::None),
            "counts" => Some(Mode::Counts),
            "full" => Some(Mode::Bounds(usize::MAX)),
            other => other.strip_prefix("truncate(")?.strip_suffix(')')?.parse().ok().map(Mode::Bounds),
        }
    }
}

pub fn statistics(
    file: &DataFile,
    footer: &ParquetMetaData,
    schema: &Schema,
    table: &Properties,
) -> Result<Statistics> {
    let mode = |name: &str| Mode::parse(table.get(&format!("write.metadata.metrics.{name}"))?);
    let default = mode("default").unwrap_or(Mode::Bounds(16));
    let mut statistics =
        Statistics { split_offsets: file.split_offsets().unwrap_or_default().into(), ..Default::default() };
    let mut ids: Vec<i32> = file.column_sizes().keys().copied().collect();
    ids.sort_unstable();
    for id in ids {
        let mode = schema.name_by_field_id(id).and_then(|name| mode(&format!("column.{name}"))).unwrap_or(default);
        // Within a list or a map, Parquet counts an empty one as a null, and no reader uses bounds.
        let is_repeated = schema.accessor_by_field_id(id).is_none();
        let counts: [&HashMap<i32, u64>; 4] =
            [file.column_sizes(), file.value_counts(), file.null_value_counts(), file.nan_value_counts()];
        let kinds = if mode == Mode::None {
            0
        } else if is_repeated {
            1
        } else {
            counts.len()
        };
        for (kept, counts) in statistics.counts.iter_mut().zip(counts).take(kinds) {
            kept.extend(counts.get(&id).map(|count| (id, *count as i64)));
        }
        if let (Mode::Bounds(length), false) = (mode, is_repeated)
            && let Some((lower, upper)) = &bounds(file, footer, id, schema)?
            && !lower.is_nan()
            && !upper.is_nan()
            && readers_agree_on(lower, upper)
        {
            statistics.bounds[0].extend(shortened(lower, length, false)?.map(|bound| (id, bound)));
            statistics.bounds[1].extend(shortened(upper, length, true)?.map(|bound| (id, bound)));
        }
    }
    Ok(statistics)
}

/// The iceberg crate passes over a row group's bound if the footer has it cut short, and its result is then no bound.
fn bounds(file: &DataFile, footer: &ParquetMetaData, id: i32, schema: &Schema) -> Result<Option<(Datum, Datum)>> {
    match schema.field_by_id(id).and_then(|field| field.field_type.as_primitive_type()) {
        Some(kind @ (PrimitiveType::String | PrimitiveType::Binary)) => {
            let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
            let own = chunks.filter(|chunk| chunk.column_descr().self_type().get_basic_info().id() == id);
            let ranges =
                own.filter_map(|chunk| chunk.statistics()?.min_bytes_opt().zip(chunk.statistics()?.max_bytes_opt()));
            let range = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
            let datum = |bytes| Datum::try_from_bytes(bytes, kind.clone());
            range.map(|(lower, upper)| Ok((datum(lower)?, datum(upper)?))).transpose()
        }
        Some(PrimitiveType::Fixed(length)) if *length > LONGEST_BOUND as u64 => Ok(None),
        _ => Ok(file.lower_bounds().get(&id).cloned().zip(file.upper_bounds().get(&id).cloned())),
    }
}

/// An upper bound that is cut short is raised, to stay above the value. `None` if it cannot be.
fn shortened(bound: &Datum, length: usize, is_upper: bool) -> Result<Option<Vec<u8>>> {
    Ok(match (bound.data_type(), bound.literal()) {
        (_, PrimitiveLiteral::String(text)) => {
            let next = |letter: char| (letter..=char::MAX).nth(1);
            cut(text.chars(), length, is_upper, next).map(|letters| String::from_iter(letters).into_bytes())
        }
        (PrimitiveType::Binary, PrimitiveLiteral::Binary(bytes)) => {
            cut(bytes.iter().copied(), length, is_upper, |byte| byte.checked_add(1))
        }
        _ => Some(bound.to_bytes()?.into_vec()),
    })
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
