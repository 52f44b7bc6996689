//! Predicts what a lookup reads of a bin's rows once they are sorted.

use std::collections::HashMap;

use super::{PartitionFiles, SortBin};
use crate::rewriter::output_files;

impl PartitionFiles {
    /// Returns how many files a bin is sorted into.
    pub fn outputs(&self, bin: &SortBin) -> usize {
        output_files(bin.bytes as usize, self.target_bytes as usize, bin.is_second_run)
    }

    /// The bytes of a bin's outputs that a lookup in a column reads, on average.
    pub(super) fn predicted_reads(&self, column: usize, bin: &SortBin) -> f64 {
        let reads = self.reads_of_even_files(column, bin);
        if bin.columns.contains(&column) { reads.max(self.reads_of_sorted_run(column, &bin.files)) } else { reads }
    }

    /// The same if no value fills more than a file.
    pub(super) fn reads_of_even_files(&self, column: usize, bin: &SortBin) -> f64 {
        self.hull_bytes(column, &bin.files) * self.output_width(column, bin)
    }

    /// The share of a bin's range in a column that each of its outputs covers.
    pub(super) fn output_width(&self, column: usize, bin: &SortBin) -> f64 {
        let (outputs, values) = (self.outputs(bin), |column: usize| self.axes[column].most_values(&bin.files));
        let ordered = match bin.columns.iter().position(|own| *own == column) {
            _ if self.axes[..=column].iter().any(|axis| axis.is_hashed && !axis.is_constant()) => 1.0,
            Some(position) => zorder_width(outputs, position, bin.columns.len()),
            None if self.is_zorder => 1.0,
            // Each combination of the earlier columns' values has a file that holds the value, and between each two
            // lies a file with both ends of the range.
            None => (2.0 * (0..column).map(values).product::<f64>() - 1.0) / outputs as f64,
        };
        (ordered + 1.0 / values(column)).min(1.0)
    }

    /// What a lookup in a column would read of these files' rows if they were in one file.
    pub(super) fn hull_bytes(&self, column: usize, files: &[usize]) -> f64 {
        let hull = self.axes[column].hull(files);
        (hull.end - hull.start) * self.bytes(files)
    }

    /// The most that a lookup reads of one sorted run among these files. No sort of them all can do better.
    pub(super) fn reads_of_sorted_run(&self, column: usize, files: &[usize]) -> f64 {
        let mut runs: HashMap<u64, f64> = HashMap::new();
        for (file, run) in files.iter().filter_map(|file| Some((*file, self.files[*file].run?))) {
            *runs.entry(run).or_default() += self.reads(column, &[file]);
        }
        runs.into_values().fold(0.0, f64::max)
    }
}

/// The mean width of `files` files that are cut in two by each of `columns` columns in turn, as `rewriter::zorder` does.
/// It is the width in the column whose turn comes after `turns` others.
fn zorder_width(files: usize, turns: usize, columns: usize) -> f64 {
    if files == 1 || columns == 1 {
        return 1.0 / files as f64;
    }
    let half = |own: usize| {
        let share = own as f64 / files as f64;
        share * if turns == 0 { share } else { 1.0 } * zorder_width(own, (turns + columns - 1) % columns, columns)
    };
    if files.is_multiple_of(2) { 2.0 * half(files / 2) } else { half(files / 2) + half(files - files / 2) }
}
