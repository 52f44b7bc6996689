//! A z-order by rank: the rows are cut in two at the median of each key column in turn, and so is each half.
//!
//! With independent columns that is the order of their ranks' interleaved bits. Unlike that, it can cut the rows into
//! any number of equal files whose boxes do not overlap. The medians come from a sample. A poor one costs skipping, and
//! never a row.

use ::iceberg::arrow::type_to_arrow_type;
use ::iceberg::spec::Type;
use anyhow::{Context, Result};
use duckdb::arrow::array::{ArrayRef, UInt32Array};
use duckdb::arrow::compute::take;
use duckdb::arrow::row::{RowConverter, SortField};
use futures::TryStreamExt;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::bin::Bin;
use super::io::Io;
use super::positions::Positions;
use super::projection::{self, Projection};
use super::reader::ParquetFile;
use crate::iceberg::cluster_key::ClusterKey;
use crate::iceberg::layout::Layout;
use crate::runtime::sorter::prefix_of;

/// The sample has this many rows for each output, within the two limits after it.
const SAMPLE_ROWS_PER_FILE: usize = 2048;
const LEAST_SAMPLE_ROWS: usize = 32 << 10;
const MOST_SAMPLE_VALUES: usize = 512 << 10;
/// Within a file, rows are cut until this many of the sample are left. That orders row groups and pages too.
const LEAF_ROWS: usize = 16;
/// How much of a value, in Arrow's row format, is compared.
const VALUE_BYTES: usize = 320;

pub struct ZOrder {
    converters: Vec<RowConverter>,
    /// The tree of cuts, in depth-first order. So the leaves' indexes are in z-order.
    nodes: Vec<Node>,
    pub regions: Vec<Region>,
}

/// Consecutive leaves that are to fill one file, or several where no column could cut them.
pub struct Region {
    pub files: usize,
    /// How many rows have been placed in it.
    pub rows: usize,
}

#[derive(Default)]
struct Node {
    column: usize,
    /// A row with a lower value goes to the first child. A leaf is its own child.
    cut: Box<[u8]>,
    cut_prefix: u128,
    children: [u32; 2],
    region: usize,
}

/// One column of the sample.
#[derive(Default)]
struct SampleColumn {
    /// Each row's value.
    values: Vec<Box<[u8]>>,
    /// For each row, how many have a lower value.
    ranks: Vec<u32>,
}

impl ZOrder {
    /// Reads the key's columns of a bin, and cuts a sample of its rows into `files` files.
    pub async fn of_sample(
        io: &Io,
        layout: &Layout,
        bin: &Bin,
        deleted: &[Positions],
        key: &ClusterKey,
        files: usize,
    ) -> Result<ZOrder> {
        let ids = key.field_ids();
        let columns = ids.iter().map(|id| layout.column_with_only(*id)).collect::<Result<Vec<_>>>()?;
        let projection = Projection::of_data(columns.clone(), layout.name_mapping()?, bin.partition_values(layout)?)?;
        let converter =
            |kind| Ok(RowConverter::new(vec![SortField::new(type_to_arrow_type(&Type::Primitive(kind))?)])?);
        let converters = key.fields.iter().map(|field| converter(field.kind.clone())).collect::<Result<Vec<_>>>()?;

        let records: u64 = bin.inputs.iter().zip(deleted).map(|(it, gone)| it.file.records as u64 - gone.len()).sum();
        let wanted = (files * SAMPLE_ROWS_PER_FILE).max(LEAST_SAMPLE_ROWS).min(MOST_SAMPLE_VALUES / ids.len());
        // The gaps are random, since a fixed one could keep step with a column.
        let (mut rng, mean_gap) = (StdRng::seed_from_u64(records), records.div_ceil(wanted as u64).max(1));
        let (mut sample, mut next) = (Vec::from_iter(ids.iter().map(|_| SampleColumn::default())), 0);
        let mut sources = ParquetFile::open_each(io, bin.inputs.iter().map(|input| input.file.clone()).collect());
        for deleted in deleted {
            let (source, _) = sources.try_next().await?.context("an input was not opened")?;
            let (mut rows, mut read) = (source.rows(projection.clone())?, 0);
            while let Some((stored, arrays)) = rows.next().await? {
                let (end, mut chosen) = (read + stored.num_rows() as u64, Vec::new());
                while next < end {
                    chosen.extend((!deleted.contains(next)).then_some((next - read) as u32));
                    next += rng.random_range(1..2 * mean_gap);
                }
                let chosen = UInt32Array::from(chosen);
                for (index, own) in sample.iter_mut().enumerate() {
                    let leaf = projection::leaf(&columns[index], &arrays[index], ids[index]);
                    let values = take(&leaf.context("a key column is missing")?, &chosen, None)?;
                    let values = converters[index].convert_columns(&[values])?;
                    own.values.extend(values.iter().map(|row| compared(row.data()).into()));
                }
                read = end;
            }
            next -= read;
        }
        Ok(ZOrder::new(converters, sample, files))
    }

    fn new(converters: Vec<RowConverter>, mut sample: Vec<SampleColumn>, files: usize) -> ZOrder {
        for SampleColumn { values, ranks } in &mut sample {
            let mut sorted = Vec::from_iter(values.iter());
            sorted.sort_unstable();
            *ranks = values.iter().map(|value| sorted.partition_point(|other| *other < value) as u32).collect();
        }
        let mut order = ZOrder { converters, nodes: Vec::new(), regions: Vec::new() };
        order.add_node(&sample, &mut Vec::from_iter(0..sample[0].values.len()), 0, Some(files));
        order
    }

    /// Adds the tree for some rows of the sample, and returns its root. `files` is `None` within a region.
    fn add_node(&mut self, sample: &[SampleColumn], rows: &mut [usize], turn: usize, files: Option<usize>) -> u32 {
        let (count, own_files) = (rows.len(), files.unwrap_or(1));
        let files_before = |at: usize| (own_files as f64 * at as f64 / count as f64).round() as usize;
        let mut cut_by = |column: usize| {
            let at = cut(&sample[column].ranks, rows, if own_files > 1 { (own_files / 2, own_files) } else { (1, 2) })?;
            // A cut that leaves one side almost empty would only make the tree deep.
            let is_even = match files {
                Some(files) => (1..files).contains(&files_before(at)),
                None => (count / 16..count - count / 16).contains(&at),
            };
            is_even.then_some((column, at))
        };
        let may_cut = if files.is_some() { own_files > 1 } else { count > LEAF_ROWS };
        let found = (0..sample.len()).filter(|_| may_cut).find_map(|later| cut_by((turn + later) % sample.len()));
        if let (None, Some(files)) = (found, files) {
            self.regions.push(Region { files, rows: 0 });
            return self.add_node(sample, rows, turn, None);
        }
        let index = self.nodes.len() as u32;
        self.nodes.push(Node { children: [index; 2], region: self.regions.len().saturating_sub(1), ..Node::default() });
        if let Some((column, at)) = found {
            let (cut, (lower, upper)) = (sample[column].values[rows[at]].clone(), rows.split_at_mut(at));
            let children = [
                self.add_node(sample, lower, column + 1, files.map(|_| files_before(at))),
                self.add_node(sample, upper, column + 1, files.map(|files| files - files_before(at))),
            ];
            self.nodes[index as usize] = Node { column, cut_prefix: prefix_of(&cut), cut, children, region: 0 };
        }
        index
    }

    /// Returns each row's place in the order, and counts it toward its region.
    pub fn place(&mut self, columns: &[ArrayRef]) -> Result<UInt32Array> {
        let converted = self.converters.iter().zip(columns.chunks(1)).map(|(it, column)| it.convert_columns(column));
        let values = converted.collect::<Result<Vec<_>, _>>()?;
        let prefixes = Vec::from_iter(values.iter().map(|it| Vec::from_iter(it.iter().map(|it| prefix_of(it.data())))));
        let (mut places, mut has_moved) = (vec![0; columns[0].len()], true);
        // All rows descend one level at a time, so that the processor can work on several.
        while std::mem::take(&mut has_moved) {
            for (row, place) in places.iter_mut().enumerate() {
                let node = &self.nodes[*place as usize];
                let prefix = prefixes[node.column][row];
                let is_upper = match prefix == node.cut_prefix && node.cut.len() > size_of::<u128>() {
                    true => *compared(values[node.column].row(row).data()) >= *node.cut,
                    false => prefix >= node.cut_prefix,
                };
                let child = node.children[usize::from(is_upper)];
                has_moved |= child != std::mem::replace(place, child);
            }
        }
        places.iter().for_each(|place| self.regions[self.nodes[*place as usize].region].rows += 1);
        Ok(places.into())
    }
}

fn compared(value: &[u8]) -> &[u8] {
    &value[..value.len().min(VALUE_BYTES)]
}

/// Sorts rows by their ranks, and returns the position nearest to a fraction of them that parts no equal values.
fn cut(ranks: &[u32], rows: &mut [usize], (numerator, denominator): (usize, usize)) -> Option<usize> {
    rows.sort_unstable_by_key(|row| ranks[*row]);
    let wanted = rows.len() * numerator / denominator;
    let rank = ranks[*rows.get(wanted)?];
    let ends = [rows.partition_point(|row| ranks[*row] < rank), rows.partition_point(|row| ranks[*row] <= rank)];
    ends.into_iter().filter(|at| (1..rows.len()).contains(at)).min_by_key(|at| at.abs_diff(wanted))
}
