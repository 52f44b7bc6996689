//! Writes position deletes: as Parquet files in format 2, and as deletion vectors in format 3.
//!
//! Their entries inherit the sequence number of the snapshot that adds them.

use std::sync::Arc;

use ::iceberg::arrow::schema_to_arrow_schema;
use ::iceberg::metadata_columns::{delete_file_path_field, delete_file_pos_field};
use ::iceberg::spec::Schema;
use anyhow::Result;
use duckdb::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use futures::{StreamExt, TryStreamExt, stream};

use super::deletion_vector;
use super::io::Io;
use super::metrics_modes::Mode;
use super::positions::Positions;
use super::reader::OPENED_AHEAD;
use super::settings::WriteSettings;
use super::writer::Writer;
use crate::iceberg::entry::Entry;
use crate::iceberg::manifest::Content;

const BATCH_ROWS: usize = 8192;
const ROW_GROUP_BYTES: usize = 8 << 20;

/// A data file, and all of its rows that the new file is to delete.
pub type Target<'a> = (&'a Entry, &'a Positions);

/// Writes the deletes of one partition's data files. In format 2 each gets its own file, unless they are to `share`
/// one.
pub async fn write(io: &Io, mut targets: Vec<Target<'_>>, share: bool) -> Result<Vec<Entry>> {
    targets.retain(|(_, positions)| !positions.is_empty());
    // The spec wants the rows in order of path, and then of position.
    targets.sort_by_key(|(file, _)| &file.path);
    if targets.is_empty() {
        return Ok(Vec::new());
    } else if io.table.metadata.format_version >= 3 {
        return write_vectors(io, &targets).await;
    }
    let files = targets.chunks(if share { targets.len() } else { 1 }).map(|targets| write_parquet(io, targets));
    stream::iter(files).buffered(OPENED_AHEAD).try_collect().await
}

async fn write_parquet(io: &Io, targets: &[Target<'_>]) -> Result<Entry> {
    let fields = [delete_file_path_field().clone(), delete_file_pos_field().clone()];
    let schema = Arc::new(Schema::builder().with_fields(fields).build()?);
    let mut settings = WriteSettings::of(&io.table.metadata.properties, &schema, None, ROW_GROUP_BYTES)?;
    // Readers find a delete file's data files by the bounds of its paths.
    settings.modes.values_mut().for_each(|mode| *mode = Mode::Bounds(usize::MAX));
    settings.without_statistics.clear();
    let (arrow_schema, first) = (Arc::new(schema_to_arrow_schema(&schema)?), targets[0].0);
    let mut writer = Writer::create(io, &first.path, "-deletes.parquet", settings.into()).await?;
    for (file, positions) in targets {
        let paths =
            StringArray::from_iter_values(std::iter::repeat_n(&file.path, BATCH_ROWS.min(positions.len() as usize)));
        let mut positions = positions.iter().map(|position| position as i64).peekable();
        while positions.peek().is_some() {
            let rows = Int64Array::from(Vec::from_iter(positions.by_ref().take(BATCH_ROWS)));
            let columns: Vec<ArrayRef> = vec![Arc::new(paths.slice(0, rows.len())), Arc::new(rows)];
            writer.write(&RecordBatch::try_new(arrow_schema.clone(), columns)?).await?;
        }
    }
    let (entry, _) = writer.close(Content::PositionDeletes, first.partition.clone()).await?.await??;
    let only_target = (targets.len() == 1).then(|| first.path.clone());
    Ok(Entry { referenced_data_file: only_target.clone(), only_target, ..entry })
}

async fn write_vectors(io: &Io, targets: &[Target<'_>]) -> Result<Vec<Entry>> {
    let vectors: Vec<_> = targets.iter().map(|(file, positions)| (file.path.as_str(), *positions)).collect();
    let (content, places) = deletion_vector::puffin_file(&vectors)?;
    let (file_bytes, (path, mut upload)) =
        (content.len() as i64, io.create(&targets[0].0.path, "-deletes.puffin").await?);
    io.track_error(upload.write(content.into()).await)?;
    io.track_error(upload.finish().await)?;
    let entry = |((file, positions), place): (&Target, (i64, i64))| Entry {
        records: positions.len() as i64,
        file_bytes,
        referenced_data_file: Some(file.path.clone()),
        only_target: Some(file.path.clone()),
        blob: Some(place),
        ..Entry::new(Content::PositionDeletes, path.clone(), "PUFFIN", file.partition.clone())
    };
    Ok(targets.iter().zip(places).map(entry).collect())
}
