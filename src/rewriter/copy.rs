//! Copies a bin's rows into new data files, less the deleted ones.

use std::fs::File;
use std::sync::{Arc, Mutex};

use ::iceberg::arrow::schema_to_arrow_schema;
use ::iceberg::metadata_columns::{
    RESERVED_COL_NAME_LAST_UPDATED_SEQUENCE_NUMBER, RESERVED_COL_NAME_ROW_ID,
    RESERVED_FIELD_ID_LAST_UPDATED_SEQUENCE_NUMBER, RESERVED_FIELD_ID_ROW_ID,
};
use ::iceberg::spec::{NestedField, PrimitiveType, SchemaRef, Type};
use anyhow::{Context, Result, ensure};
use duckdb::arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use duckdb::arrow::compute::filter_record_batch;
use duckdb::arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt, stream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::audit::{Audit, ValueCounts};
use super::bin::Bin;
use super::io::Io;
use super::positions::{self, Positions};
use super::projection::Projection;
use super::reader::ParquetFile;
use super::rolling_writer::RollingWriter;
use super::row_map::RowMap;
use super::settings::WriteSettings;
use super::sort::RowSorter;
use super::zorder::ZOrder;
use super::{chunk_copy, metrics_modes};
use crate::iceberg::entry::Entry;
use crate::iceberg::layout::Layout;
use crate::runtime::Runtime;

/// The current schema, and in format 3 the two columns of row lineage after it.
pub fn written_schema(layout: &Layout) -> Result<SchemaRef> {
    let lineage = [
        (RESERVED_FIELD_ID_ROW_ID, RESERVED_COL_NAME_ROW_ID),
        (RESERVED_FIELD_ID_LAST_UPDATED_SEQUENCE_NUMBER, RESERVED_COL_NAME_LAST_UPDATED_SEQUENCE_NUMBER),
    ];
    let lineage =
        lineage.map(|(id, name)| NestedField::optional(id, name, Type::Primitive(PrimitiveType::Long)).into());
    let lineage = lineage.into_iter().filter(|_| layout.format_version >= 3);
    Ok(layout.schema()?.into_builder().with_fields(lineage).build()?.into())
}

/// Writes the rows of each input that are not `deleted`, and checks the outputs against the inputs.
pub async fn copy(
    runtime: &Runtime,
    io: &Io,
    layout: &Layout,
    bin: &Bin,
    deleted: &[Positions],
    stop: &CancellationToken,
) -> Result<RowMap> {
    let (schema, order, properties) = (written_schema(layout)?, layout.sort_order()?, &io.table.metadata.properties);
    // A sort holds rows beside the row group, and DuckDB may hold another bin's keys.
    let row_group_bytes =
        runtime.rewrite_bytes / if !bin.equality.is_empty() || bin.arrangement.is_sorted() { 4 } else { 2 };
    let mut settings = WriteSettings::of(properties, &schema, order.as_ref(), row_group_bytes)?;
    settings.cores = Box::new(runtime.cores_for_each_rewrite());
    if let Some(key) = &bin.arrangement.key {
        metrics_modes::lengthen_for_key(&mut settings.modes, properties, key);
    }
    let mut output = RollingWriter::new(io, bin, deleted, settings, stop)?;
    let written = write_rows(runtime, io, layout, bin, deleted, &mut output).await;
    if written.is_err() {
        _ = output.await_closing().await;
    }
    Ok(RowMap { sorted: written?.map(Mutex::new), outputs: output.finished })
}

/// Does the work of [`copy`]. If the rows were sorted, it returns the file that says where each went.
async fn write_rows(
    runtime: &Runtime,
    io: &Io,
    layout: &Layout,
    bin: &Bin,
    deleted: &[Positions],
    output: &mut RollingWriter,
) -> Result<Option<File>> {
    let schema = written_schema(layout)?;
    let arrow_schema = Arc::new(schema_to_arrow_schema(&schema)?);
    let partition_values = bin.partition_values(layout)?;
    let partition_ids = partition_values.keys().copied().collect();
    let mut audit = Audit::new(schema.clone(), layout.name_mapping()?, layout.last_column_id, partition_ids);
    let columns = schema.as_struct().fields().to_vec();
    let projection = Projection::of_data(columns, layout.name_mapping()?, partition_values)?;
    let zorder = match bin.arrangement.key.as_ref().filter(|key| key.is_zorder) {
        Some(key) => Some(ZOrder::of_sample(io, layout, bin, deleted, key, output.planned_files).await?),
        None => None,
    };
    let new_sorter =
        || RowSorter::new(layout, &bin.arrangement, zorder, schema, arrow_schema.clone(), runtime.sorter());
    let mut sorter = bin.arrangement.is_sorted().then(new_sorter).transpose()?;

    let (settings, is_sorted) = (output.settings.clone(), sorter.is_some());
    let with_row_groups = |(opened, deleted): (Result<(ParquetFile, Arc<Entry>)>, &Positions)| {
        let (settings, keeps_rows) = (settings.clone(), !is_sorted && deleted.is_empty());
        AbortOnDropHandle::new(tokio::spawn(async move {
            let (source, file) = opened?;
            let row_groups = if keeps_rows { chunk_copy::row_groups(&source, &settings).await? } else { None };
            anyhow::Ok((source, file, row_groups))
        }))
    };
    let sources = ParquetFile::open_each(io, bin.inputs.iter().map(|input| input.file.clone()).collect());
    // The next input's first row group is fetched while this input is copied.
    let mut sources = sources.zip(stream::iter(deleted)).map(with_row_groups).buffered(2);
    let (mut kept_rows, mut read_bytes) = (0, 0.0);
    let all_bytes: f64 = bin.inputs.iter().map(|input| input.file.file_bytes.max(1) as f64).sum();
    for deleted in deleted {
        let (source, file, row_groups) = sources.try_next().await?.context("an input was not opened")??;
        let (footer, kept) = (source.footer.clone(), positions::kept(&file, deleted));
        let decoded_leaves = source.clone().rows(projection.clone())?.decoded_leaves;
        let (mut counts, mut read) = (ValueCounts::new(&decoded_leaves), 0);
        let (may_copy, parts) = (row_groups.is_some(), row_groups.unwrap_or_else(|| vec![source]));
        for mut part in parts {
            if may_copy
                && chunk_copy::is_within_limits(part.footer.row_group(0), &output.settings)
                && output.make_room(part.footer.row_group(0)).await?
                && let Some(group) = chunk_copy::read(&mut part, &projection, &output.settings, &mut counts).await?
            {
                read += group.rows;
                output.append(group).await?;
                continue;
            }
            let mut rows = part.rows(projection.clone())?;
            while let Some((stored, mut columns)) = rows.next().await? {
                let count = stored.num_rows();
                ensure!((read + count) as i64 <= file.records, "{} has more rows than its footer says", file.path);
                if layout.format_version >= 3 {
                    fill_in_lineage(&mut columns, &file, read as i64);
                }
                let batch = RecordBatch::try_new(arrow_schema.clone(), columns);
                let mut batch = batch.with_context(|| format!("{} does not fit the table's schema", file.path))?;
                let kept = kept.as_ref().map(|kept| kept.slice(read, count));
                counts.add(&stored, kept.as_ref());
                if let Some(kept) = kept {
                    batch = filter_record_batch(&batch, &BooleanArray::new(kept, None))?;
                }
                read += count;
                match &mut sorter {
                    Some(sorter) => sorter.push(&batch).await?,
                    None => output.write(batch).await?,
                }
            }
        }
        ensure!(read as i64 == file.records, "{} gave {read} of its {} rows", file.path, file.records);
        audit.add_input(&file.path, &footer, &counts)?;
        kept_rows += file.records - deleted.len() as i64;
        read_bytes += file.file_bytes.max(1) as f64;
        sorter.iter().try_for_each(|rows| rows.sorter.check_space(read_bytes / all_bytes))?;
    }
    let mut sorted = None;
    if let Some(sorter) = sorter {
        sorter.write_sorted(output, sorted.insert(runtime.temporary_file()?)).await?;
    }
    output.finish().await?;
    let written: i64 = output.finished.iter().map(|file| file.records).sum();
    ensure!(written == kept_rows, "{written} rows were written, and {kept_rows} should have been");
    audit.check(&output.footers)?;
    Ok(sorted)
}

/// Writes out the row lineage that rows inherit from their input file. A file from before the upgrade to format 3 may
/// have no row ids yet.
fn fill_in_lineage(columns: &mut [ArrayRef], file: &Entry, first_position: i64) {
    let (Some(first_row_id), [.., row_ids, updated_at]) = (file.first_row_id, columns) else { return };
    let filled = |stored: &ArrayRef, inherited: &dyn Fn(i64) -> i64| -> ArrayRef {
        let rows = stored.as_primitive::<Int64Type>().iter().zip(first_position..);
        Arc::new(Int64Array::from_iter_values(rows.map(|(own, position)| own.unwrap_or_else(|| inherited(position)))))
    };
    *row_ids = filled(row_ids, &|position| first_row_id + position);
    *updated_at = filled(updated_at, &|_| file.sequence);
}
