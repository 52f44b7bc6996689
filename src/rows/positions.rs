//! Position deletes and deletion vectors, which the iceberg crate's reader applies.

use std::collections::BTreeSet;
use std::sync::Arc;

use ::iceberg::Runtime;
use ::iceberg::arrow::{ArrowReader, ArrowReaderBuilder};
use ::iceberg::metadata_columns::{RESERVED_FIELD_ID_POS, delete_file_path_field};
use ::iceberg::scan::{FileScanTask, FileScanTaskDeleteFile};
use ::iceberg::spec::{DataContentType, DataFileFormat, Schema};
use anyhow::{Context, Result, ensure};
use duckdb::arrow::array::{AsArray, BooleanBufferBuilder};
use duckdb::arrow::buffer::BooleanBuffer;
use duckdb::arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt, stream};

use super::Input;
use super::io::Io;
use super::project::Projection;
use super::source::{Source, check_readable};
use crate::iceberg::entry::Entry;

pub struct Positions {
    io: Io,
    /// It remembers every position in every file that it has read, whether that applies or not.
    shared: ArrowReader,
}

impl Positions {
    pub fn new(io: &Io) -> Positions {
        Positions { io: io.clone(), shared: reader(io) }
    }

    /// For each row of the input, whether it is left. `None` if all are.
    pub async fn kept(&self, input: &Input) -> Result<Option<BooleanBuffer>> {
        if input.positions.is_empty() {
            return Ok(None);
        }
        let kept = self.read(input).await;
        kept.with_context(|| format!("cannot apply the deletes on {}", input.file.path)).map(Some)
    }

    async fn read(&self, Input { file, positions, shares_deletes }: &Input) -> Result<BooleanBuffer> {
        let task = FileScanTask::builder()
            .with_data_file_path(file.path.clone())
            .with_data_file_format(DataFileFormat::Parquet)
            .with_file_size_in_bytes(file.file_bytes as u64)
            .with_start(0)
            .with_length(0)
            .with_schema(Schema::builder().build()?.into())
            .with_project_field_ids(vec![RESERVED_FIELD_ID_POS])
            .with_deletes(positions.iter().map(|delete| task_delete(delete)).collect::<Result<_>>()?)
            .with_case_sensitive(true)
            .build();
        let reader = if *shares_deletes { self.shared.clone() } else { reader(&self.io) };
        let mut batches = reader.read(stream::iter([task]).boxed())?.stream();
        let rows = file.records as usize;
        let mut kept = BooleanBufferBuilder::new(rows);
        kept.append_n(rows, false);
        let mut next = 0;
        while let Some(batch) = batches.try_next().await? {
            let left = batch.column(0).as_primitive_opt::<Int64Type>().context("its positions are not numbers")?;
            for position in left.values() {
                ensure!((next..file.records).contains(position), "its row {position} is out of place");
                next = position + 1;
                kept.set_bit(*position as usize, true);
            }
        }
        let kept = kept.finish();
        let deleted = (rows - kept.count_set_bits()) as i64;
        let listed = positions.iter().map(|delete| delete.records).fold(0, i64::saturating_add);
        // Files of positions may repeat one, or name other data files too.
        let is_exact = positions.iter().any(|delete| delete.is_vector());
        ensure!(deleted == listed || deleted < listed && !is_exact, "{deleted} rows would go, and {listed} are listed");
        Ok(kept)
    }
}

fn reader(io: &Io) -> ArrowReader {
    ArrowReaderBuilder::new(io.file_io(), Runtime::current()).with_data_file_concurrency_limit(1).build()
}

fn task_delete(delete: &Entry) -> Result<FileScanTaskDeleteFile> {
    check_readable(delete)?;
    Ok(FileScanTaskDeleteFile::builder()
        .with_file_path(delete.path.clone())
        .with_file_size_in_bytes(delete.file_bytes as u64)
        .with_file_type(DataContentType::PositionDeletes)
        .with_file_format(if delete.is_vector() { DataFileFormat::Puffin } else { DataFileFormat::Parquet })
        .with_partition_spec_id(delete.partition.spec_id)
        .with_referenced_data_file(delete.referenced_data_file.clone())
        .with_content_offset(delete.blob.map(|(offset, _)| offset))
        .with_content_size_in_bytes(delete.blob.map(|(_, length)| length))
        .with_record_count(Some(delete.records as u64))
        .build())
}

/// The data files that a file of positions names.
pub async fn targets(io: &Io, delete: &Entry) -> Result<BTreeSet<String>> {
    let projection = Projection::of_deletes(vec![Arc::clone(delete_file_path_field())])?;
    let (mut rows, mut paths) = (Source::open(io, delete).await?.rows(projection)?, BTreeSet::new());
    while let Some((_, columns)) = rows.next().await? {
        for path in columns[0].as_string::<i32>().iter().flatten() {
            if !paths.contains(path) {
                paths.insert(path.to_owned());
            }
        }
    }
    Ok(paths)
}
