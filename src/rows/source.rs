//! Opens a Parquet file that a manifest names.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use duckdb::arrow::array::{ArrayRef, RecordBatch};
use duckdb::arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::{AsyncFileReader, ParquetRecordBatchStream};
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::basic::Type as Physical;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};

use super::io::Io;
use super::project::Projection;
use crate::iceberg::entry::Entry;

/// A file up to this size is fetched in one request, and a larger one by row group.
const SMALL_FILE_BYTES: u64 = 4 << 20;
const FOOTER_GUESS_BYTES: usize = 256 << 10;
/// About how much of a file is decoded at a time.
const BATCH_BYTES: i64 = 4 << 20;

/// Refuses a data file or a delete file that cannot be read exactly.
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
pub struct Source {
    file: File,
    footer: ArrowReaderMetadata,
}

/// A file's rows, as some columns of the table.
pub struct Rows {
    path: String,
    batches: ParquetRecordBatchStream<File>,
    projection: Projection,
}

impl Source {
    pub async fn open(io: &Io, entry: &Entry) -> Result<Source> {
        check_readable(entry)?;
        let (path, mut size, mut whole) = (entry.path.clone(), entry.file_bytes as u64, None);
        if size <= SMALL_FILE_BYTES {
            let content = io.read_whole(&path, 16 * SMALL_FILE_BYTES).await?;
            (size, whole) = (content.len() as u64, Some(content));
        }
        Source::read_footer(File { io: io.clone(), path, size, whole }, entry.records).await
    }

    /// The footer of a file that has just been written, if storage has it with these rows.
    pub async fn read_back(io: &Io, path: &str, size: u64, records: i64) -> Result<Arc<ParquetMetaData>> {
        let file = File { io: io.clone(), path: path.to_owned(), size, whole: None };
        Ok(Source::read_footer(file, records).await?.footer.metadata().clone())
    }

    async fn read_footer(mut file: File, records: i64) -> Result<Source> {
        // What an Arrow writer says of its types is no part of Iceberg.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let footer = ArrowReaderMetadata::load_async(&mut file, options).await;
        let footer = footer.with_context(|| format!("cannot read {}", file.path))?;
        let rows: i64 = footer.metadata().row_groups().iter().map(|group| group.num_rows()).sum();
        ensure!(rows == records, "{} has {rows} rows, but its manifest says {records}", file.path);
        Ok(Source { file, footer })
    }

    pub fn rows(self, mut projection: Projection) -> Result<Rows> {
        let Source { file, mut footer } = self;
        let path = file.path.clone();
        let opening = || {
            let columns = footer.parquet_schema().columns().to_vec();
            if columns.iter().any(|column| column.physical_type() == Physical::INT96) {
                ensure!(!projection.has_nanoseconds(), "it has INT96 times, which may not fit in nanoseconds");
                let mut leaves = columns.iter().map(|column| column.physical_type());
                let fields: Vec<_> = footer.schema().fields().iter().map(|it| in_micros(it, &mut leaves)).collect();
                let options = ArrowReaderOptions::new().with_schema(Schema::new(fields).into());
                footer = ArrowReaderMetadata::try_new(footer.metadata().clone(), options)?;
            }
            let roots = projection.bind(footer.schema().fields())?;
            let mask = ProjectionMask::roots(footer.parquet_schema(), roots);
            let rows = footer.metadata().row_groups().iter().map(batch_rows).min().unwrap_or(1);
            let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(file, footer);
            Ok(builder.with_projection(mask).with_batch_size(rows).build()?)
        };
        let batches = opening().with_context(|| format!("cannot read {path}"))?;
        Ok(Rows { path, batches, projection })
    }
}

impl Rows {
    /// The next rows: how many, and an array for each column of the projection.
    pub async fn next(&mut self) -> Result<Option<(usize, Vec<ArrayRef>)>> {
        let project = |batch: RecordBatch| Ok((batch.num_rows(), self.projection.apply(&batch)?));
        let batch = self.batches.try_next().await.map_err(anyhow::Error::from);
        batch.and_then(|batch| batch.map(project).transpose()).with_context(|| format!("cannot read {}", self.path))
    }
}

/// A dictionary can make long values look short, and only newer writers say what they come to.
fn batch_rows(group: &RowGroupMetaData) -> usize {
    let texts = group.columns().iter().filter(|chunk| chunk.column_type() == Physical::BYTE_ARRAY);
    let decoded =
        texts.map(|chunk| chunk.unencoded_byte_array_data_bytes()).try_fold(0i64, |sum, bytes| sum.checked_add(bytes?));
    let row_bytes = group.total_byte_size().max(decoded.unwrap_or(0)) / group.num_rows().max(1);
    (BATCH_BYTES / row_bytes.max(1)).clamp(1, if decoded.is_some() { 8192 } else { 1024 }) as usize
}

/// Read as nanoseconds, which is the default, an INT96 time outside 1677 to 2262 would wrap around.
fn in_micros(field: &FieldRef, leaves: &mut impl Iterator<Item = Physical>) -> FieldRef {
    let kind = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| in_micros(field, leaves)).collect()),
        DataType::List(item) => DataType::List(in_micros(item, leaves)),
        DataType::Map(pair, sorted) => DataType::Map(in_micros(pair, leaves), *sorted),
        _ if leaves.next() == Some(Physical::INT96) => DataType::Timestamp(TimeUnit::Microsecond, None),
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(kind))
}

struct File {
    io: Io,
    path: String,
    size: u64,
    whole: Option<Bytes>,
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
            match &self.whole {
                Some(whole) => Ok(ranges.iter().map(|it| whole.slice(it.start as usize..it.end as usize)).collect()),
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
