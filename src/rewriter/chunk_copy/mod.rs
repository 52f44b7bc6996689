//! Copies a row group's column chunks byte for byte, where encoding its rows again would gain nothing.
//!
//! The bytes that are copied are also decoded, by the reader that every other input goes through. So damage is noticed
//! and the audit gets its counts as usual, and the statistics, page indexes and Bloom filters come from the values.
//! Those in the input's footer are not used. A page's header is part of the bytes, and keeps any statistics that it has.

mod column;
mod pages;

use std::mem::discriminant;

use anyhow::Result;
use bytes::Bytes;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::RowGroupMetaData;
use parquet::schema::types::{Type as Node, TypePtr};

use self::column::ColumnScan;
use super::audit::ValueCounts;
use super::leaves;
use super::projection::Projection;
use super::reader::ParquetFile;
use super::settings::WriteSettings;
use super::writer::MAX_DECODED_BYTES;

/// Row groups are large if they have, on average, the size of a full one divided by this.
const LARGE_DIVISOR: usize = 8;

/// A row group that has been read and checked, and can be added to a new file.
pub struct CopiedRowGroup {
    pub rows: usize,
    pub chunks: Vec<CopiedChunk>,
}

pub struct CopiedChunk {
    pub content: Bytes,
    /// The chunk's metadata, whose offsets count from the start of `content`.
    pub closed: ColumnCloseResult,
    pub nans: i64,
}

/// Cuts a file into its row groups, and fetches the first unless it is too large to hold beside another file's.
/// Returns `None` if its footer rules copying out.
pub async fn row_groups(file: &ParquetFile, settings: &WriteSettings) -> Result<Option<Vec<ParquetFile>>> {
    if !suits(file, settings) {
        return Ok(None);
    }
    let mut groups: Vec<_> = (0..file.footer.num_row_groups()).map(|index| file.row_group(index)).collect();
    let fits = |first: &&mut ParquetFile| bytes_of(first.footer.row_group(0)) <= settings.row_group_bytes / 4;
    if let Some(first) = groups.first_mut().filter(fits) {
        first.fetch_chunks().await?;
    }
    Ok(Some(groups))
}

/// Whether a file's row groups are large, and its footer shows the schema and the codec that would be written.
fn suits(file: &ParquetFile, settings: &WriteSettings) -> bool {
    let (groups, schema) = (file.footer.row_groups(), file.footer.file_metadata().schema());
    let has_codec = |group: &RowGroupMetaData| {
        group.columns().iter().all(|chunk| {
            // A footer does not record the codec's level.
            discriminant(&chunk.compression()) == discriminant(&settings.properties.compression(chunk.column_path()))
        })
    };
    let bytes = groups.iter().map(bytes_of).fold(0, usize::saturating_add);
    !settings.has_page_settings
        && are_same(schema.get_fields(), settings.schema.root_schema().get_fields())
        && groups.iter().all(has_codec)
        && bytes / groups.len().max(1) >= settings.row_group_bytes / LARGE_DIVISOR
}

/// Whether a row group is within the table's limits. Writers estimate its size, and so pass that limit by a little.
pub fn is_within_limits(group: &RowGroupMetaData, settings: &WriteSettings) -> bool {
    let most_bytes = settings.row_group_bytes.saturating_add(settings.row_group_bytes / 4);
    bytes_of(group) <= most_bytes && (1..=settings.row_group_rows).contains(&(group.num_rows().max(0) as usize))
}

pub fn bytes_of(group: &RowGroupMetaData) -> usize {
    group.columns().iter().map(|chunk| chunk.compressed_size().max(0) as usize).fold(0, usize::saturating_add)
}

/// Whether two lists of fields have the same names, ids, repetitions and types, at every level.
fn are_same(stored: &[TypePtr], written: &[TypePtr]) -> bool {
    let described = |node: &Node| {
        let info = node.get_basic_info();
        let (id, repetition) = (info.has_id().then(|| info.id()), info.has_repetition().then(|| info.repetition()));
        // Some writers annotate a map's repeated group, and readers ignore that.
        let is_pairs = node.is_group() && node.name() == "key_value" && id.is_none();
        let annotation = (!is_pairs).then(|| (info.logical_type_ref().cloned(), info.converted_type()));
        let physical = match node {
            Node::PrimitiveType { physical_type, type_length, .. } => {
                let is_fixed = *physical_type == parquet::basic::Type::FIXED_LEN_BYTE_ARRAY;
                Some((*physical_type, is_fixed.then_some(*type_length)))
            }
            Node::GroupType { .. } => None,
        };
        (node.name().to_owned(), id, repetition, annotation, physical)
    };
    let is_same = |(a, b): (&TypePtr, &TypePtr)| {
        described(a) == described(b) && (a.is_primitive() || are_same(a.get_fields(), b.get_fields()))
    };
    stored.len() == written.len() && stored.iter().zip(written).all(is_same)
}

/// Reads `source`, which is one of [`row_groups`], and adds its values to `counts`. Returns `None`,
/// with nothing added, if its pages or its values show that it must be encoded again.
pub async fn read(
    source: &mut ParquetFile,
    projection: &Projection,
    settings: &WriteSettings,
    counts: &mut ValueCounts,
) -> Result<Option<CopiedRowGroup>> {
    let (contents, group) = (source.fetch_chunks().await?, source.footer.row_group(0));
    let scan = |(position, content)| ColumnScan::new(content, group.column(position), position, settings);
    let Some(mut scans) = contents.into_iter().enumerate().map(scan).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    let (mut rows, mut counted) = (source.clone().rows(projection.clone())?, counts.clone());
    while let Some(stored) = rows.next_stored().await? {
        counted.add(&stored, None);
        let lengths = stored.columns().iter().flat_map(leaves::values_per_row);
        for ((scan, leaf), lengths) in scans.iter_mut().zip(leaves::of(stored.columns(), None)).zip(lengths) {
            scan.add(&leaf, lengths.as_deref())?;
        }
        if scans.iter().map(|scan| scan.unencoded_bytes as usize).sum::<usize>() > MAX_DECODED_BYTES {
            return Ok(None);
        }
        // Nothing else in this loop waits, and a rewrite can be stopped only while it does.
        tokio::task::yield_now().await;
    }
    let chunks = scans.into_iter().map(|scan| scan.finish(group.num_rows())).collect::<Result<Option<_>>>()?;
    let Some(chunks) = chunks else { return Ok(None) };
    *counts = counted;
    Ok(Some(CopiedRowGroup { rows: group.num_rows() as usize, chunks }))
}
