//! Opens a Parquet file that a manifest names.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use duckdb::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use duckdb::arrow::compute::take_record_batch;
use duckdb::arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::{AsyncFileReader, ParquetRecordBatchStream};
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask, parquet_to_arrow_schema};
use parquet::basic::Type as Physical;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use tokio_util::task::AbortOnDropHandle;

use super::io::Io;
use super::projection::Projection;
use super::{leaves, nesting};
use crate::iceberg::entry::Entry;

/// How many inputs are opened ahead of the one being read.
pub const OPENED_AHEAD: usize = 8;
/// A file up to this size is fetched in one request, and a larger one by row group.
const SMALL_FILE_BYTES: u64 = 4 << 20;
const FOOTER_GUESS_BYTES: usize = 256 << 10;
/// About how much of a file is decoded at a time.
const BATCH_BYTES: i64 = 4 << 20;

/// Fails if a data file or a delete file is encrypted or in an unsupported format.
pub fn check_readable(file: &Entry) -> Result<()> {
    let path = &file.path;
    ensure!(
        file.key_metadata.as_ref().is_none_or(Vec::is_empty),
        "{path} is encrypted, which icepatrol cannot rewrite"
    );
    match file.format.to_ascii_lowercase().as_str() {
        "parquet" => Ok(()),
        "puffin" if file.blob.is_some() && file.only_target.is_some() => Ok(()),
        "orc" => bail!("{path} is an ORC file, and icepatrol rewrites only Parquet"),
        "avro" => bail!("{path} is an Avro file, and icepatrol rewrites only Parquet"),
        other => bail!("{path} has the format {other}, and icepatrol rewrites only Parquet"),
    }
}

/// A file whose footer agrees with its manifest entry.
#[derive(Clone)]
pub struct ParquetFile {
    file: File,
    pub footer: Arc<ParquetMetaData>,
}

/// A file's rows, as some columns of the table.
pub struct Rows {
    path: String,
    batches: ParquetRecordBatchStream<File>,
    projection: Projection,
    /// The positions in the file of the leaf columns that are decoded.
    pub decoded_leaves: Vec<usize>,
    /// What is left of the last batch.
    parts: VecDeque<RecordBatch>,
}

impl ParquetFile {
    pub async fn open(io: &Io, entry: &Entry) -> Result<ParquetFile> {
        check_readable(entry)?;
        let (size, whole) = io.open(&entry.path, entry.file_bytes as u64, SMALL_FILE_BYTES).await?;
        let fetched = whole.into_iter().map(|content| (0, content)).collect();
        ParquetFile::read_footer(File { io: io.clone(), path: entry.path.clone(), size, fetched }, entry.records).await
    }

    /// Opens files in order, several ahead of the one that is being read.
    pub fn open_each(io: &Io, files: Vec<Arc<Entry>>) -> BoxStream<'static, Result<(ParquetFile, Arc<Entry>)>> {
        let io = io.clone();
        let open = move |file: Arc<Entry>| {
            let io = io.clone();
            AbortOnDropHandle::new(tokio::spawn(async move { Ok((ParquetFile::open(&io, &file).await?, file)) }))
        };
        stream::iter(files).map(open).buffered(OPENED_AHEAD).map(|opened| opened?).boxed()
    }

    /// Reads back the footer of a file that was just written, and fails unless it has `records` rows.
    pub async fn read_back(io: &Io, path: &str, size: u64, records: i64) -> Result<Arc<ParquetMetaData>> {
        let file = File { io: io.clone(), path: path.to_owned(), size, fetched: Vec::new() };
        Ok(ParquetFile::read_footer(file, records).await?.footer)
    }

    async fn read_footer(mut file: File, records: i64) -> Result<ParquetFile> {
        let footer = file.get_metadata(None).await;
        let footer = footer.with_context(|| format!("cannot read {}", file.path))?;
        let rows: i64 = footer.row_groups().iter().map(|group| group.num_rows()).sum();
        ensure!(rows == records, "{} has {rows} rows, but its manifest says {records}", file.path);
        Ok(ParquetFile { file, footer })
    }

    /// Returns the file as if it had only this row group.
    pub fn row_group(&self, index: usize) -> ParquetFile {
        let footer =
            ParquetMetaData::new(self.footer.file_metadata().clone(), vec![self.footer.row_group(index).clone()]);
        ParquetFile { file: self.file.clone(), footer: footer.into() }
    }

    /// Returns the bytes of every column chunk, and keeps them, so that the rows are decoded from the same bytes.
    pub async fn fetch_chunks(&mut self) -> Result<Vec<Bytes>> {
        let chunks = self.footer.row_groups().iter().flat_map(|group| group.columns());
        let ranges: Vec<_> =
            chunks.map(|chunk| chunk.byte_range()).map(|(start, length)| start..start + length).collect();
        let contents = self.file.get_byte_ranges(ranges.clone()).await;
        let contents = contents.with_context(|| format!("cannot read {}", self.file.path))?;
        self.file.fetched = ranges.iter().map(|range| range.start).zip(contents.iter().cloned()).collect();
        Ok(contents)
    }

    pub fn rows(self, mut projection: Projection) -> Result<Rows> {
        let ParquetFile { file, footer } = self;
        let path = file.path.clone();
        let opening = || {
            // This also leaves out what an Arrow writer says of its types, which is no part of Iceberg.
            let footer = Arc::new(nesting::standardised(&footer)?);
            let schema = footer.file_metadata().schema_descr_ptr();
            let inferred = parquet_to_arrow_schema(&schema, None)?;
            let mut physical = schema.columns().iter().map(|column| column.physical_type());
            let fields: Fields = inferred.fields().iter().map(|field| as_decoded(field, &mut physical)).collect();
            let mask = ProjectionMask::roots(&schema, projection.bind(&fields)?);
            let leaves: Vec<usize> = (0..schema.num_columns()).filter(|leaf| mask.leaf_included(*leaf)).collect();
            let int96 = leaves.iter().map(|leaf| schema.column(*leaf)).find(|it| it.physical_type() == Physical::INT96);
            if let Some(column) = int96.filter(|_| projection.has_nanoseconds()) {
                bail!("its column {} has INT96 times, which may not fit in nanoseconds", column.path().string());
            }
            let rows = footer.row_groups().iter().map(batch_rows).min().unwrap_or(1);
            let options = ArrowReaderOptions::new().with_schema(Schema::new(fields).into());
            let footer = ArrowReaderMetadata::try_new(footer, options)?;
            let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(file, footer);
            Ok((builder.with_projection(mask).with_batch_size(rows).build()?, leaves))
        };
        let (batches, decoded_leaves) = opening().with_context(|| format!("cannot read {path}"))?;
        Ok(Rows { path, batches, projection, decoded_leaves, parts: VecDeque::new() })
    }
}

impl Rows {
    /// The next rows as the file has them, for a caller that does not use [`next`](Self::next).
    pub async fn next_stored(&mut self) -> Result<Option<RecordBatch>> {
        self.batches.try_next().await.with_context(|| format!("cannot read {}", self.path))
    }

    /// The next rows: as the file has them, and as an array for each column of the projection.
    pub async fn next(&mut self) -> Result<Option<(RecordBatch, Vec<ArrayRef>)>> {
        let reading = async {
            while self.parts.is_empty() {
                let Some(batch) = self.batches.try_next().await? else { break };
                self.parts = split(batch)?;
            }
            let Some(stored) = self.parts.pop_front() else { return Ok(None) };
            let columns = self.projection.apply(&stored)?;
            anyhow::Ok(Some((stored, columns)))
        };
        reading.await.with_context(|| format!("cannot read {}", self.path))
    }
}

/// Cuts a batch into parts that are small enough to copy. A row group's average says nothing of a run of long values.
fn split(batch: RecordBatch) -> Result<VecDeque<RecordBatch>> {
    let mut row_bytes = vec![0; batch.num_rows()];
    batch.columns().iter().for_each(|column| add_lengths(column, &mut row_bytes));
    if row_bytes.iter().sum::<u64>() <= 2 * BATCH_BYTES as u64 {
        return Ok([batch].into());
    }
    let (mut parts, mut start, mut bytes) = (VecDeque::new(), 0, 0);
    for (own, end) in row_bytes.iter().zip(1u32..) {
        bytes += own;
        if bytes >= BATCH_BYTES as u64 || end as usize == row_bytes.len() {
            // A slice of a list would keep the elements of every row.
            parts.push_back(take_record_batch(&batch, &UInt32Array::from_iter_values(start..end))?);
            (start, bytes) = (end, 0);
        }
    }
    Ok(parts)
}

/// Adds the bytes of the strings and binary values in each slot of the array.
fn add_lengths(array: &ArrayRef, totals: &mut [u64]) {
    let views = array.as_string_view_opt().map(|it| it.views()).or(array.as_binary_view_opt().map(|it| it.views()));
    if let Some(views) = views {
        // A view's low 32 bits are its length.
        totals.iter_mut().zip(views).for_each(|(total, view)| *total += u64::from(*view as u32));
    } else if let Some(fields) = array.as_struct_opt() {
        fields.columns().iter().for_each(|field| add_lengths(field, totals));
    } else if let Some((offsets, children)) = leaves::items(array) {
        let mut items = vec![0; children[0].len()];
        children.iter().for_each(|child| add_lengths(child, &mut items));
        for (total, ends) in totals.iter_mut().zip(offsets.windows(2)) {
            *total += items[ends[0] as usize..ends[1] as usize].iter().sum::<u64>();
        }
    }
}

/// Returns how many rows to decode at a time. Only newer writers record the decoded size of dictionary values.
fn batch_rows(group: &RowGroupMetaData) -> usize {
    let texts = group.columns().iter().filter(|chunk| chunk.column_type() == Physical::BYTE_ARRAY);
    let decoded =
        texts.map(|chunk| chunk.unencoded_byte_array_data_bytes()).try_fold(0i64, |sum, bytes| sum.checked_add(bytes?));
    let row_bytes = group.total_byte_size().max(decoded.unwrap_or(0)) / group.num_rows().max(1);
    (BATCH_BYTES / row_bytes.max(1)).clamp(1, if decoded.is_some() { 8192 } else { 1024 }) as usize
}

/// The type in which a field is decoded. Strings and binary values are views, so that a dictionary's long values are
/// not yet copied. Read as nanoseconds, which is the default, an INT96 time outside 1677 to 2262 would wrap around.
fn as_decoded(field: &FieldRef, leaves: &mut impl Iterator<Item = Physical>) -> FieldRef {
    let kind = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| as_decoded(field, leaves)).collect()),
        DataType::List(item) => DataType::List(as_decoded(item, leaves)),
        DataType::Map(pair, sorted) => DataType::Map(as_decoded(pair, leaves), *sorted),
        _ if leaves.next() == Some(Physical::INT96) => DataType::Timestamp(TimeUnit::Microsecond, None),
        DataType::Utf8 => DataType::Utf8View,
        DataType::Binary => DataType::BinaryView,
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(kind))
}

#[derive(Clone)]
struct File {
    io: Io,
    path: String,
    size: u64,
    /// The parts that are in memory, each with its offset.
    fetched: Vec<(u64, Bytes)>,
}

impl File {
    fn in_memory(&self, range: &Range<u64>) -> Option<Bytes> {
        let holds = |(start, part): &&(u64, Bytes)| *start <= range.start && range.end <= start + part.len() as u64;
        let (start, part) = self.fetched.iter().find(holds)?;
        Some(part.slice((range.start - start) as usize..(range.end - start) as usize))
    }
}

impl AsyncFileReader for File {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.get_byte_ranges(vec![range]).map(|parts| Ok(parts?.pop().unwrap_or_default())).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        Box::pin(async move {
            if ranges.iter().any(|range| range.start > range.end || range.end > self.size) {
                return Err(ParquetError::EOF("it is truncated or damaged".into()));
            }
            match ranges.iter().map(|range| self.in_memory(range)).collect() {
                Some(parts) => Ok(parts),
                None => {
                    let parts = self.io.read_ranges(&self.path, ranges).await;
                    parts.map_err(|error| ParquetError::External(error.into()))
                }
            }
        })
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let (reader, size) = (ParquetMetaDataReader::new().with_prefetch_hint(Some(FOOTER_GUESS_BYTES)), self.size);
        Box::pin(async move { reader.load_and_finish(self, size).await.map(Arc::new) })
    }
}
