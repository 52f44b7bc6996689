//! Writes a bin's rows into files of about the target size.

use std::sync::Arc;

use anyhow::{Context, Result};
use duckdb::arrow::array::RecordBatch;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use tokio_util::sync::CancellationToken;

use super::bin::{Arrangement, Bin, Input, output_files};
use super::chunk_copy::{self, CopiedRowGroup};
use super::io::Io;
use super::new_partitions::folder_of;
use super::positions::Positions;
use super::settings::WriteSettings;
use super::writer::{Closing, Writer};
use crate::fault::Stopped;
use crate::iceberg::entry::Entry;
use crate::iceberg::manifest::Content;
use crate::iceberg::tuple::Partition;

pub struct RollingWriter {
    pub settings: Arc<WriteSettings>,
    io: Io,
    stop: CancellationToken,
    /// The partition that is being written, and a path in its folder.
    partition: Arc<Partition>,
    beside: String,
    name_ending: String,
    sequence: i64,
    sort_order_id: Option<i64>,
    /// How many files the bin is expected to fill, the bytes of each, and the rows that would fill the target size.
    pub planned_files: usize,
    planned_bytes: usize,
    target_rows: usize,
    /// The rows and bytes at which a file is closed. It needs both, so that no more files come out than planned.
    full_at: (usize, usize),
    /// What `full_at` was at the start.
    planned_at: (usize, usize),
    target_bytes: usize,
    arrangement: Arrangement,
    rows_left: usize,
    /// By how many rows, in all, files may still end early or late so that a row group can be copied whole.
    spare_rows: usize,
    open: Option<Writer>,
    closing: Option<Closing>,
    pub finished: Vec<Entry>,
    /// The footers of the finished files, as read back from storage.
    pub footers: Vec<Arc<ParquetMetaData>>,
}

impl RollingWriter {
    /// Creates the writer for a bin's rows, less those that are `deleted` from each input.
    pub fn new(
        io: &Io,
        bin: &Bin,
        deleted: &[Positions],
        settings: WriteSettings,
        stop: &CancellationToken,
    ) -> Result<RollingWriter> {
        let (mut rows, mut bytes, target) = (0, 0, bin.target_bytes.max(1) as usize);
        for (Input { file, .. }, deleted) in bin.inputs.iter().zip(deleted) {
            let kept = file.records.max(0) as usize - deleted.len() as usize;
            rows += kept;
            bytes += (file.file_bytes as f64 * (kept as f64 / file.records.max(1) as f64)) as usize;
        }
        let mut files = output_files(bytes, target, bin.arrangement.is_second_run);
        // A plan cannot know how much its deletes remove. Larger files are better than ones that must be merged again.
        if files > 1 && bytes / files < target - target / 10 && deleted.iter().any(|rows| !rows.is_empty()) {
            files -= 1;
        }
        let (first, key) = (&bin.inputs.first().context("there is nothing to rewrite")?.file, &bin.arrangement.key);
        let planned_bytes = bytes / files;
        let even_bytes = if bin.arrangement.has_even_files { nearly(planned_bytes) } else { usize::MAX };
        let full_at = (rows.div_ceil(files).max(1), even_bytes.min(target - target / 10));
        Ok(RollingWriter {
            settings: Arc::new(settings),
            io: io.clone(),
            stop: stop.clone(),
            partition: first.partition.clone(),
            beside: first.path.clone(),
            name_ending: key.as_ref().map_or(".parquet".into(), |key| key.sorted_runs(bin.target_bytes).new_ending()),
            sequence: bin.sequence,
            sort_order_id: key.as_ref().and_then(|key| key.sort_order_id),
            planned_files: files,
            planned_bytes,
            target_rows: ((rows as f64 * target as f64 / bytes.max(1) as f64) as usize).max(1),
            full_at,
            planned_at: full_at,
            target_bytes: target,
            arrangement: bin.arrangement.clone(),
            rows_left: rows,
            spare_rows: rows.div_ceil(files) / 8,
            open: None,
            closing: None,
            finished: Vec::new(),
            footers: Vec::new(),
        })
    }

    pub async fn write(&mut self, mut batch: RecordBatch) -> Result<()> {
        while batch.num_rows() > 0 {
            let (full_rows, _) = self.full_at;
            if self.open.is_none() {
                self.settings.encodings().sample(&batch, full_rows.min(self.rows_left), &self.settings)?;
            }
            let writer = self.writer().await?;
            let room = full_rows.saturating_sub(writer.rows).max(full_rows.div_ceil(16));
            let rows = room.min(batch.num_rows());
            writer.write(&batch.slice(0, rows)).await?;
            batch = batch.slice(rows, batch.num_rows() - rows);
            self.count_written(rows).await?;
        }
        Ok(())
    }

    /// Prepares for the next `rows`, which are all that another partition gets.
    pub async fn begin_partition(&mut self, partition: Arc<Partition>, rows: usize) -> Result<()> {
        self.close().await?;
        self.beside = self.io.table.data_folder()?.join(&format!("{}_", folder_of(&partition))).raw().to_owned();
        (self.partition, self.rows_left) = (partition, rows);
        self.full_at.0 = rows.div_ceil(rows.div_ceil(self.target_rows).max(1)).max(1);
        Ok(())
    }

    /// Prepares for the next `rows`, which a z-order has meant for files of their own. If the last ones came out far
    /// smaller than their inputs, these join them.
    pub async fn begin_files(&mut self, rows: usize, files: usize) -> Result<()> {
        if self.open.as_ref().is_some_and(|writer| 5 * writer.bytes() >= 3 * self.planned_bytes) {
            self.close().await?;
        }
        self.rows_left = rows;
        self.full_at.0 = (self.open.as_ref().map_or(0, |writer| writer.rows) + rows.div_ceil(files)).max(1);
        Ok(())
    }

    /// Prepares to add a row group whole, if need be by closing a nearly full file. Returns false if its rows must be
    /// split between files.
    pub async fn make_room(&mut self, group: &RowGroupMetaData) -> Result<bool> {
        let ((full_rows, full_bytes), rows) = (self.full_at, group.num_rows() as usize);
        let rows_per_byte = rows as f64 / chunk_copy::bytes_of(group).max(1) as f64;
        loop {
            let (has_rows, has_bytes) = self.open.as_ref().map_or((0, 0), |writer| (writer.rows, writer.bytes()));
            let room_by_bytes = (full_bytes.saturating_sub(has_bytes) as f64 * rows_per_byte) as usize;
            let room = full_rows.saturating_sub(has_rows).max(room_by_bytes);
            if rows <= room || !self.is_worth_a_file(self.rows_left.saturating_sub(room)) {
                return Ok(true);
            }
            let (excess, is_nearly_full) = (rows - room, has_bytes >= full_bytes - full_bytes / 8);
            let ends_early = is_nearly_full && self.open.is_some() && room < excess;
            let Some(spare_rows) = self.spare_rows.checked_sub(if ends_early { room } else { excess }) else {
                return Ok(false);
            };
            self.spare_rows = spare_rows;
            if !ends_early {
                return Ok(true);
            }
            self.close().await?;
        }
    }

    pub async fn append(&mut self, group: CopiedRowGroup) -> Result<()> {
        let rows = group.rows;
        self.writer().await?.append(group).await?;
        self.count_written(rows).await
    }

    /// Returns the open file, or starts one.
    async fn writer(&mut self) -> Result<&mut Writer> {
        if self.stop.is_cancelled() {
            return Err(Stopped.into());
        }
        let writer = match self.open.take() {
            Some(writer) => writer,
            None => Writer::create(&self.io, &self.beside, &self.name_ending, self.settings.clone()).await?,
        };
        Ok(self.open.insert(writer))
    }

    /// Counts rows that were added to the open file, and closes it if it is full.
    async fn count_written(&mut self, rows: usize) -> Result<()> {
        let (full_rows, full_bytes) = self.full_at;
        self.rows_left = self.rows_left.saturating_sub(rows);
        let is_full = self.open.as_ref().is_some_and(|writer| writer.rows >= full_rows && writer.bytes() >= full_bytes);
        // A file whose last rows are its largest must be cut all the same, or it would be split again and again.
        let is_first_cut = self.arrangement.has_even_files && self.finished.is_empty() && self.closing.is_none();
        if is_full && (self.is_worth_a_file(self.rows_left) || is_first_cut && self.rows_left > 0) {
            self.close().await
        } else {
            Ok(())
        }
    }

    /// Whether so many last rows get a file of their own.
    fn is_worth_a_file(&self, rows: usize) -> bool {
        rows > self.full_at.0 / 4
    }

    /// Closes the last file, and returns once every file is stored.
    pub async fn finish(&mut self) -> Result<()> {
        self.close().await?;
        self.await_closing().await
    }

    async fn close(&mut self) -> Result<()> {
        let Some(mut writer) = self.open.take() else { return Ok(()) };
        writer.end_row_group().await?;
        self.share_rows_left(writer.bytes() as f64 / writer.rows.max(1) as f64);
        self.await_closing().await?;
        self.closing = Some(writer.close(Content::Data, self.partition.clone()).await?);
        Ok(())
    }

    /// Shares the rows that are left between more files, if at this size they would overfill those that were planned.
    /// Sorted rows often compress worse than their inputs. A z-order's cuts cannot move.
    fn share_rows_left(&mut self, row_bytes: f64) {
        let Arrangement { key, has_even_files, is_second_run, .. } = &self.arrangement;
        if *has_even_files && key.as_ref().is_some_and(|key| !key.is_zorder) {
            let bytes = (self.rows_left as f64 * row_bytes) as usize;
            let files = output_files(bytes.saturating_sub(self.target_bytes / 10), self.target_bytes, *is_second_run);
            let (rows, bytes) = (self.rows_left.div_ceil(files).max(1), nearly(bytes / files));
            self.full_at = (rows.min(self.planned_at.0), bytes.min(self.planned_at.1));
        }
    }

    /// Waits until the file that was closed last is stored. Dropped before that, it would leave its upload's parts.
    pub async fn await_closing(&mut self) -> Result<()> {
        let Some(closing) = self.closing.take() else { return Ok(()) };
        let (entry, footer) = closing.await??;
        self.finished.push(Entry { sequence: self.sequence, sort_order_id: self.sort_order_id, ..entry });
        self.footers.push(footer);
        Ok(())
    }
}

fn nearly(bytes: usize) -> usize {
    bytes - bytes / 20
}
