//! Works out the partition of each row that is moved to another spec.

use std::collections::BTreeMap;
use std::sync::Arc;

use ::iceberg::spec::Transform;
use anyhow::{Result, ensure};
use duckdb::arrow::array::{Array, ArrayRef, new_null_array};
use duckdb::arrow::datatypes::DataType;
use duckdb::arrow::row::{RowConverter, Rows, SortField};

use crate::iceberg::layout::{Layout, Spec};
use crate::iceberg::transform;
use crate::iceberg::tuple::Partition;
use crate::units;

/// The most partitions that one bin may be moved to. The footer of each output is held in memory until the bin ends.
const MAX_PARTITIONS: usize = 10_000;

/// Gives a column of some rows by its field id.
pub type ColumnOf<'a> = &'a dyn Fn(i32) -> Result<ArrayRef>;

/// The partitions that a bin's rows have been found to lie in.
pub struct NewPartitions<'a> {
    layout: &'a Layout,
    spec: Arc<Spec>,
    /// Each partition and its number of rows, by its tuple in Arrow's row format, which is how the rows are sorted.
    pub found: BTreeMap<Vec<u8>, (Arc<Partition>, usize)>,
}

impl<'a> NewPartitions<'a> {
    pub fn new(layout: &'a Layout, spec: Arc<Spec>) -> NewPartitions<'a> {
        NewPartitions { layout, spec, found: BTreeMap::new() }
    }

    /// Counts some rows toward their partitions, and returns the values of each partition field.
    pub fn add(&mut self, column_of: ColumnOf, rows: usize) -> Result<Vec<ArrayRef>> {
        let (columns, tuples) = self.tuples(column_of, rows)?;
        for (row, tuple) in tuples.iter().enumerate() {
            if let Some((_, rows)) = self.found.get_mut(tuple.data()) {
                *rows += 1;
                continue;
            }
            let most = || units::count(MAX_PARTITIONS as i64, "partition");
            ensure!(self.found.len() < MAX_PARTITIONS, "its rows would go to over {} of the current spec", most());
            let partition = Partition::of_row(&self.spec, &self.layout.labels, &columns, row)?;
            self.found.insert(tuple.data().to_vec(), (partition.into(), 1));
        }
        Ok(columns)
    }

    /// Fails unless each of the rows has this tuple. In another partition, a filter would miss it.
    pub fn check(&self, column_of: ColumnOf, rows: usize, tuple: &[u8]) -> Result<()> {
        let is_in_place = self.tuples(column_of, rows)?.1.iter().all(|own| own.data() == tuple);
        ensure!(is_in_place, "internal error: a row was about to be written to another partition than its own");
        Ok(())
    }

    /// Returns the values of each field, and a last column of nulls, so that even an empty tuple has a row.
    fn tuples(&self, column_of: ColumnOf, rows: usize) -> Result<(Vec<ArrayRef>, Rows)> {
        let nulls = || new_null_array(&DataType::Boolean, rows);
        let values = self.spec.fields.iter().map(|field| match field.transform {
            Transform::Void => Ok(nulls()),
            other => transform::apply(other, column_of(field.source_id)?),
        });
        let columns = values.chain([Ok(nulls())]).collect::<Result<Vec<_>>>()?;
        let converter = RowConverter::new(columns.iter().map(|it| SortField::new(it.data_type().clone())).collect())?;
        let tuples = converter.convert_columns(&columns)?;
        Ok((columns, tuples))
    }
}

/// Returns a partition's folders below the data folder, each with its slash. Readers go by manifests, so any character
/// that a store may treat specially is simply replaced.
pub fn folder_of(partition: &Partition) -> String {
    let is_plain = |letter: &char| letter.is_ascii_alphanumeric() || "=-.".contains(*letter);
    let folder = |part: &str| {
        let name = String::from_iter(part.chars().map(|letter| Some(letter).filter(is_plain).unwrap_or('_')).take(80));
        name.contains('=').then(|| name + "/")
    };
    partition.label.split('/').filter_map(folder).take(8).collect()
}
