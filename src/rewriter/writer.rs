//! Writes one Parquet file, with the footer statistics that parquet-java would give it.

use std::io::{self, Write};
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use bytes::{Bytes, BytesMut};
use duckdb::arrow::array::{Array, RecordBatch};
use parquet::arrow::arrow_writer::ArrowColumnWriter;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnDescriptor;
use tokio_util::task::AbortOnDropHandle;

use super::chunk_copy::{CopiedChunk, CopiedRowGroup};
use super::io::Io;
use super::leaves;
use super::metrics::{self, Chunk};
use super::reader::ParquetFile;
use super::settings::WriteSettings;
use super::value_range::ValueRange;
use crate::iceberg::entry::Entry;
use crate::iceberg::manifest::Content;
use crate::iceberg::tuple::Partition;
use crate::runtime::heap;
use crate::storage::Upload;

/// parquet-java leaves out the statistics of a chunk whose minimum and maximum together are this long.
const LONG_STATISTICS_BYTES: usize = 4096;
/// After a column chunk, what is unsent goes to storage if it is at least this much.
const SEND_BYTES: usize = 1 << 20;
const LARGE_FILE_BYTES: usize = 16 << 20;
/// However well they compress, a row group's values stay below the 2 GiB that an engine's batch can hold.
pub const MAX_DECODED_BYTES: usize = 1 << 30;
/// How many rows are written to a row group before its bytes per row are first estimated.
const FIRST_ROWS: usize = 100;
/// Encoding fewer values takes not much longer than starting a thread.
const VALUES_FOR_A_THREAD: usize = 8192;

pub struct Writer {
    path: String,
    pub rows: usize,
    io: Io,
    upload: Upload,
    settings: Arc<WriteSettings>,
    file: SerializedFileWriter<Unsent>,
    unsent: Unsent,
    open: Option<RowGroup>,
    chunks: Vec<Vec<Chunk>>,
}

struct RowGroup {
    /// Each column's encoder, and for a float column what that does not keep: its NaNs, and the sign of a zero.
    columns: Vec<(ArrowColumnWriter, Option<ValueRange>)>,
    rows: usize,
    decoded_bytes: usize,
}

/// A file on its way to storage. It gives its manifest entry, and its footer as read back from there.
pub type Closing = AbortOnDropHandle<Result<(Entry, Arc<ParquetMetaData>)>>;

/// The bytes of the file that have not gone to storage yet. They are shared with the parquet crate's writer, so that
/// they can be sent in the middle of a row group, which is then never in memory twice.
#[derive(Clone, Default)]
struct Unsent(Arc<Mutex<Written>>);

#[derive(Default)]
struct Written {
    content: BytesMut,
    /// How many of the next bytes are dropped, because they go to storage straight from an input.
    skipped: usize,
}

impl Unsent {
    fn written(&self) -> MutexGuard<'_, Written> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the bytes if there are at least so many. Their memory is used again once they are dropped.
    fn take(&self, least: usize) -> Option<Bytes> {
        let content = &mut self.written().content;
        (content.len() >= least).then(|| content.split().freeze())
    }

    async fn send(&self, least: usize, io: &Io, upload: &mut Upload) -> Result<()> {
        let Some(content) = self.take(least) else { return Ok(()) };
        io.track_error(upload.write(content).await)
    }
}

impl Write for Unsent {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Written { content, skipped } = &mut *self.written();
        let (dropped, kept) = bytes.split_at(bytes.len().min(*skipped));
        *skipped -= dropped.len();
        content.extend_from_slice(kept);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Writer {
    /// Starts a file beside another, with this ending to its name.
    pub async fn create(io: &Io, beside: &str, ending: &str, settings: Arc<WriteSettings>) -> Result<Writer> {
        let (path, upload) = io.create(beside, ending).await?;
        let unsent = Unsent::default();
        let file =
            SerializedFileWriter::new(unsent.clone(), settings.schema.root_schema_ptr(), settings.properties.clone())?;
        Ok(Writer {
            upload,
            chunks: settings.schema.columns().iter().map(|_| Vec::new()).collect(),
            io: io.clone(),
            path,
            rows: 0,
            settings,
            file,
            unsent,
            open: None,
        })
    }

    /// About how large the file would be if it were closed now.
    pub fn bytes(&self) -> usize {
        self.file.bytes_written() + self.open.as_ref().map_or(0, RowGroup::bytes)
    }

    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
        let row_bytes = sizes.sum::<Result<usize, _>>()? / batch.num_rows().max(1);
        let mut done = 0;
        while done < batch.num_rows() {
            let mut group = match self.open.take() {
                Some(group) => group,
                None => {
                    let writers = self.settings.encodings().column_writers(batch.schema_ref(), &self.settings)?;
                    let columns = writers.into_iter().map(|writer| (writer, None)).collect();
                    RowGroup { columns, rows: 0, decoded_bytes: 0 }
                }
            };
            let rows = group.rows_that_fit(&self.settings).min(batch.num_rows() - done);
            group.write(&batch.slice(done, rows), (self.settings.cores)())?;
            (done, self.rows, group.decoded_bytes) =
                (done + rows, self.rows + rows, group.decoded_bytes + rows * row_bytes);
            if self.open.insert(group).rows_that_fit(&self.settings) == 0 {
                self.end_row_group().await?;
            }
        }
        Ok(())
    }

    /// Adds a row group as it is, after the rows that were written so far.
    pub async fn append(&mut self, group: CopiedRowGroup) -> Result<()> {
        self.end_row_group().await?;
        self.file.flush()?;
        self.unsent.send(0, &self.io, &mut self.upload).await?;
        let mut out = self.file.next_row_group()?;
        for (CopiedChunk { content, mut closed, nans }, chunks) in group.chunks.into_iter().zip(&mut self.chunks) {
            let statistics = closed.metadata.statistics().cloned();
            chunks.push(set_statistics(&mut closed, statistics, nans, &self.settings)?);
            // The parquet crate must see the bytes, to count them for the footer's offsets.
            self.unsent.written().skipped += content.len();
            out.append_column(&content, closed)?;
            self.io.track_error(self.upload.write(content).await)?;
        }
        out.close()?;
        self.rows += group.rows;
        Ok(())
    }

    /// Finishes the file. The caller can go on with the next one while storage makes it durable.
    pub async fn close(mut self, content: Content, partition: Arc<Partition>) -> Result<Closing> {
        self.end_row_group().await?;
        self.file.finish()?;
        self.unsent.send(0, &self.io, &mut self.upload).await?;
        let (records, file_bytes) = (self.rows as i64, self.file.bytes_written());
        let Writer { path, io, mut upload, settings, chunks, .. } = self;
        if file_bytes >= LARGE_FILE_BYTES {
            heap::trim();
        }
        Ok(AbortOnDropHandle::new(tokio::spawn(async move {
            io.track_error(upload.finish().await)?;
            let footer = ParquetFile::read_back(&io, &path, file_bytes as u64, records).await?;
            let (arrays, file_bytes) = (metrics::statistics(&chunks, &footer, &settings)?.encode(), file_bytes as i64);
            Ok((Entry { records, file_bytes, arrays, ..Entry::new(content, path, "PARQUET", partition) }, footer))
        })))
    }

    /// Writes out the open row group, if there is one.
    pub async fn end_row_group(&mut self) -> Result<()> {
        let Some(group) = self.open.take() else { return Ok(()) };
        let mut out = self.file.next_row_group()?;
        for (position, ((column, floats), chunks)) in group.columns.into_iter().zip(&mut self.chunks).enumerate() {
            let mut encoded = column.close()?;
            let closed = encoded.close_mut();
            self.settings.encodings().learn(position, &closed.metadata);
            let statistics = closed.metadata.statistics().map(|statistics| match &floats {
                Some(floats) => floats.statistics(closed.metadata.column_descr(), statistics.null_count_opt()),
                None => statistics.clone(),
            });
            chunks.push(set_statistics(closed, statistics, floats.map_or(0, |floats| floats.nans), &self.settings)?);
            encoded.append_to_row_group(&mut out)?;
            self.unsent.send(SEND_BYTES, &self.io, &mut self.upload).await?;
        }
        out.close()?;
        Ok(())
    }
}

impl RowGroup {
    fn bytes(&self) -> usize {
        self.columns.iter().map(|(column, _)| column.get_estimated_total_bytes()).sum()
    }

    /// About how many more rows fit.
    fn rows_that_fit(&self, settings: &WriteSettings) -> usize {
        let by_bytes = match (self.rows, self.bytes()) {
            (0, _) => FIRST_ROWS,
            _ if self.decoded_bytes >= MAX_DECODED_BYTES => 0,
            (rows, bytes) => settings.row_group_bytes.saturating_sub(bytes) / (bytes / rows).max(1),
        };
        by_bytes.min(settings.row_group_rows - self.rows)
    }

    /// Encodes rows, with the columns shared between threads if there are several `cores`.
    fn write(&mut self, batch: &RecordBatch, cores: usize) -> Result<()> {
        let leaves = leaves::for_writers(batch)?;
        let threads = cores.min(self.columns.len()).min(batch.num_rows() * self.columns.len() / VALUES_FOR_A_THREAD);
        let mut columns = Vec::from_iter(leaves.iter().zip(&mut self.columns));
        // The largest go first, so that no thread is left with one at the end.
        columns.sort_by_cached_key(|(_, (column, _))| column.get_estimated_total_bytes());
        let columns = Mutex::new(columns);
        let encode = || {
            let next = || columns.lock().unwrap_or_else(PoisonError::into_inner).pop();
            std::iter::from_fn(next).try_for_each(|(leaf, (column, _))| column.write(leaf))
        };
        std::thread::scope(|scope| {
            let others = Vec::from_iter((1..threads).map(|_| scope.spawn(encode)));
            let joined = others.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
            [encode()].into_iter().chain(joined).collect::<Result<(), _>>()
        })?;
        for (leaf, (_, floats)) in leaves::of(batch.columns(), None).iter().zip(&mut self.columns) {
            if leaf.values.data_type().is_floating() {
                floats.get_or_insert_default().add(leaf)?;
            }
        }
        self.rows += batch.num_rows();
        Ok(())
    }
}

/// Whether a chunk with these exact statistics has any in the footer.
pub fn has_footer_statistics(statistics: &Statistics, column: &ColumnDescriptor, settings: &WriteSettings) -> bool {
    let length = |bound: Option<&[u8]>| bound.map_or(0, <[u8]>::len);
    settings.has_statistics(column)
        && length(statistics.min_bytes_opt()) + length(statistics.max_bytes_opt()) < LONG_STATISTICS_BYTES
}

/// Sets a chunk's statistics in the footer and the page index, and returns them for the manifest. Engines order NaN
/// above every number, so a range that ignored a NaN would make them skip its row.
fn set_statistics(
    closed: &mut ColumnCloseResult,
    statistics: Option<Statistics>,
    nans: i64,
    settings: &WriteSettings,
) -> Result<Chunk> {
    let (column, metadata) = (closed.metadata.column_descr_ptr(), closed.metadata.clone().into_builder());
    let metadata = match statistics.as_ref().filter(|it| has_footer_statistics(it, &column, settings)) {
        Some(it) if nans > 0 => metadata.set_statistics(ValueRange::default().statistics(&column, it.null_count_opt())),
        Some(it) => metadata.set_statistics(it.clone()),
        None => metadata.clear_statistics(),
    };
    closed.metadata = metadata.build()?;
    // The parquet crate takes a page with as many nulls as rows to have no values, which need not be so in a list.
    let is_repeated = column.max_rep_level() > 0;
    closed.column_index.take_if(|index| {
        let may_be_wrong = is_repeated && (0..index.num_pages() as usize).any(|page| index.is_null_page(page));
        nans > 0 || !settings.has_statistics(&column) || may_be_wrong
    });
    Ok(Chunk { bytes: closed.metadata.compressed_size(), values: closed.metadata.num_values(), statistics, nans })
}
