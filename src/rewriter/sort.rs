//! Sorts a bin's rows by their new partitions and by the table's key, and writes them.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::pin::pin;
use std::sync::Arc;

use ::iceberg::spec::{NullOrder, SchemaRef, SortDirection};
use anyhow::{Context, Result};
use duckdb::arrow::array::{ArrayRef, BinaryArray, RecordBatch};
use duckdb::arrow::compute::SortOptions;
use duckdb::arrow::datatypes::{DataType, FieldRef, SchemaRef as ArrowSchemaRef};
use duckdb::arrow::row::{RowConverter, Rows, SortField};
use futures::{TryStreamExt, stream};
use tokio::task::spawn_blocking;

use super::bin::Arrangement;
use super::new_partitions::NewPartitions;
use super::rolling_writer::RollingWriter;
use super::zorder::ZOrder;
use super::{projection, values};
use crate::iceberg::cluster_key::ClusterKey;
use crate::iceberg::layout::Layout;
use crate::iceberg::transform;
use crate::iceberg::tuple::Partition;
use crate::runtime::sorter::{Chunk, Sorted, Sorter};

/// How many chunks of sorted rows are turned back into columns at a time, while earlier ones are encoded.
const DECODED_AHEAD: usize = 3;

pub struct RowSorter<'a> {
    key: Option<Arc<ClusterKey>>,
    zorder: Option<ZOrder>,
    new_partitions: Option<NewPartitions<'a>>,
    schema: SchemaRef,
    arrow_schema: ArrowSchemaRef,
    payloads: Arc<RowConverter>,
    pub sorter: Sorter,
}

/// Consecutive sorted rows that begin a file.
enum Section {
    /// The rows of a new partition, with its tuple.
    Partition(Arc<Partition>, Vec<u8>),
    /// Those that a z-order has meant for this many files.
    Files(usize),
    /// All of them.
    Whole,
}

impl<'a> RowSorter<'a> {
    pub fn new(
        layout: &'a Layout,
        Arrangement { key, new_spec, .. }: &Arrangement,
        zorder: Option<ZOrder>,
        schema: SchemaRef,
        arrow_schema: ArrowSchemaRef,
        sorter: Sorter,
    ) -> Result<RowSorter<'a>> {
        let kinds = arrow_schema.fields().iter().map(|field| SortField::new(without_maps(field.data_type())));
        let payloads = Arc::new(RowConverter::new(kinds.collect())?);
        let new_partitions = new_spec.clone().map(|spec| NewPartitions::new(layout, spec));
        Ok(RowSorter { key: key.clone(), zorder, new_partitions, payloads, schema, arrow_schema, sorter })
    }

    pub async fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let keys = self.keys(batch)?;
        let plain = |column: &ArrayRef| values::relabelled(column, &without_maps(column.data_type()));
        let payloads =
            self.payloads.convert_columns(&batch.columns().iter().map(plain).collect::<Result<Vec<_>>>()?)?;
        self.sorter.push(keys.iter().map(|row| row.data()).zip(payloads.iter().map(|row| row.data()))).await
    }

    fn keys(&mut self, batch: &RecordBatch) -> Result<Rows> {
        let column_of = |id: i32| column_of(&self.schema, batch, id);
        let mut keys: Vec<(ArrayRef, SortOptions)> = Vec::new();
        if let Some(partitions) = &mut self.new_partitions {
            keys.extend(
                partitions.add(&column_of, batch.num_rows())?.into_iter().map(|it| (it, SortOptions::default())),
            );
        }
        let fields = self.key.iter().flat_map(|key| &key.fields).map(|field| &field.sort);
        if let Some(zorder) = &mut self.zorder {
            let columns = fields.map(|field| column_of(field.source_id)).collect::<Result<Vec<_>>>()?;
            keys.push((Arc::new(zorder.place(&columns)?), SortOptions::default()));
        } else {
            for field in fields {
                let descending = field.direction == SortDirection::Descending;
                let options = SortOptions { descending, nulls_first: field.null_order == NullOrder::First };
                keys.push((transform::apply(field.transform, column_of(field.source_id)?)?, options));
            }
        }
        let kinds = keys.iter().map(|(key, options)| SortField::new_with_options(key.data_type().clone(), *options));
        let converter = RowConverter::new(kinds.collect())?;
        Ok(converter.convert_columns(&Vec::from_iter(keys.into_iter().map(|(key, _)| key)))?)
    }

    /// Returns the sections in their order, each with its number of rows.
    fn sections(&self) -> VecDeque<(Section, usize)> {
        match (&self.new_partitions, &self.zorder) {
            (Some(partitions), _) => {
                let found = partitions.found.iter();
                found.map(|(tuple, (it, rows))| (Section::Partition(it.clone(), tuple.clone()), *rows)).collect()
            }
            (_, Some(zorder)) => {
                let used = zorder.regions.iter().filter(|region| region.rows > 0);
                used.map(|region| (Section::Files(region.files), region.rows)).collect()
            }
            _ => [(Section::Whole, usize::MAX)].into(),
        }
    }

    /// Writes the rows in order to `output`, and the number that each had when it was pushed to `numbers`.
    pub async fn write_sorted(self, output: &mut RollingWriter, numbers: &mut File) -> Result<()> {
        let (mut sections, mut section, mut rows_left) = (self.sections(), Section::Whole, 0);
        let next = async |mut sorted: Sorted| anyhow::Ok(sorted.next().await?.map(|chunk| (chunk, sorted)));
        let decode = |chunk: Chunk| {
            let (converter, schema) = (self.payloads.clone(), self.arrow_schema.clone());
            let decoding = spawn_blocking(move || Ok((decoded(chunk.payloads, &converter, schema)?, chunk.numbers)));
            async { decoding.await? }
        };
        let chunks = stream::try_unfold(self.sorter.finish().await?, next);
        let mut batches = pin!(chunks.map_ok(decode).try_buffered(DECODED_AHEAD));
        while let Some((mut batch, own_numbers)) = batches.try_next().await? {
            numbers.write_all(Vec::from_iter(own_numbers.iter().map(|number| number.to_le_bytes())).as_flattened())?;
            while batch.num_rows() > 0 {
                if rows_left == 0 {
                    (section, rows_left) = sections.pop_front().context("the sort gave more rows than it took")?;
                    match &section {
                        Section::Partition(partition, _) => {
                            output.begin_partition(partition.clone(), rows_left).await?
                        }
                        Section::Files(files) => output.begin_files(rows_left, *files).await?,
                        Section::Whole => {}
                    }
                }
                let rows = rows_left.min(batch.num_rows());
                let own = batch.slice(0, rows);
                if let (Section::Partition(_, tuple), Some(partitions)) = (&section, &self.new_partitions) {
                    partitions.check(&|id| column_of(&self.schema, &own, id), rows, tuple)?;
                }
                output.write(own).await?;
                (batch, rows_left) = (batch.slice(rows, batch.num_rows() - rows), rows_left - rows);
            }
        }
        Ok(())
    }
}

fn decoded(payloads: BinaryArray, converter: &RowConverter, schema: ArrowSchemaRef) -> Result<RecordBatch> {
    let columns = converter.convert_rows(&converter.from_binary(payloads))?;
    let columns =
        columns.iter().zip(schema.fields()).map(|(column, field)| values::relabelled(column, field.data_type()));
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
}

fn column_of(schema: &SchemaRef, batch: &RecordBatch, id: i32) -> Result<ArrayRef> {
    let mut columns = schema.as_struct().fields().iter().zip(batch.columns());
    let found = columns.find_map(|(top, column)| projection::leaf(top, column, id));
    found.with_context(|| format!("its rows are to be ordered by the field {id}, which its schema lacks"))
}

/// Replaces each map type by a list of pairs, which has the same layout. Arrow's row format has no maps.
fn without_maps(kind: &DataType) -> DataType {
    let field = |field: &FieldRef| Arc::new(field.as_ref().clone().with_data_type(without_maps(field.data_type())));
    match kind {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(field).collect()),
        DataType::List(item) | DataType::Map(item, _) => DataType::List(field(item)),
        other => other.clone(),
    }
}
