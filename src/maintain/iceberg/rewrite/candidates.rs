//! The data files that a plan may take, by partition, and the check that a partition's files can be rewritten.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Error, Result, ensure};

use super::StartingTable;
use super::bin_pack::Candidate;
use super::snapshot_files::{SnapshotFiles, planned_path};
use crate::fault::Mark;
use crate::iceberg::entry::{Entry, EntryId};
use crate::iceberg::partition_filter::PartitionFilter;
use crate::iceberg::tuple::Partition;
use crate::rewriter::{self, Input};
use crate::units;

/// Each partition's files, oldest first, so that rows written together stay together.
pub type Partitions<'a> = BTreeMap<Arc<Partition>, Vec<&'a Arc<Entry>>>;

pub fn by_partition<'a>(files: impl Iterator<Item = &'a Arc<Entry>>) -> Partitions<'a> {
    let mut files: Vec<_> = files.collect();
    files.sort_by_key(|file| (file.sequence, &file.path));
    let mut partitions = Partitions::new();
    files.into_iter().for_each(|file| partitions.entry(file.partition.clone()).or_default().push(file));
    partitions
}

impl SnapshotFiles {
    pub fn candidate(&self, start: &StartingTable, file: &Arc<Entry>) -> Candidate {
        let equality = self.deletes.equality(&file.partition, file.sequence).map(<[_]>::len);
        let equality = if self.deletes.has_equality(file) { equality[0] + equality[1] } else { 0 };
        // A file with two vectors has deletes, and `check` says what is wrong with them.
        let positions = self.deletes.input(file).map_or(1, |input| input.positions.len());
        let (bytes, records, deletes) = (file.file_bytes, file.records, (positions + equality) as i64);
        Candidate { path: planned_path(&start.table, &file.path), bytes, records, deletes }
    }

    /// Estimates the share of these files' rows that is deleted, as if each delete record removed one.
    pub fn deleted_share(&self, files: &[&Arc<Entry>]) -> f64 {
        let positions = files.iter().filter_map(|file| self.deletes.input(file).ok()).flat_map(|input| input.positions);
        let deletes = positions.chain(self.deletes.equality_of(&Vec::from_iter(files.iter().map(|file| &***file))));
        let deletes: HashMap<EntryId, i64> = deletes.map(|delete| (delete.id(), delete.records)).collect();
        let records: f64 = files.iter().map(|file| file.records as f64).sum();
        deletes.values().map(|records| *records as f64).sum::<f64>() / records.max(1.0)
    }

    /// Fails if the metadata already shows that these files of one partition cannot be rewritten exactly.
    fn check(&self, start: &StartingTable, files: &[&Arc<Entry>]) -> Result<()> {
        let mut seen = HashSet::new();
        for file in files {
            ensure!(seen.insert(planned_path(&start.table, &file.path)), "{} is in the table twice", file.path);
            let Input { file, positions } = self.deletes.input(file)?;
            [file].iter().chain(&positions).try_for_each(|entry| rewriter::check_readable(entry))?;
        }
        let equality = self.deletes.equality_of(&Vec::from_iter(files.iter().map(|file| &***file)));
        equality.iter().try_for_each(|delete| rewriter::check_readable(delete))
    }

    /// Takes out the partitions that cannot be rewritten, and returns a sentence on them. Fails if that leaves none.
    pub fn drop_unreadable(&self, start: &StartingTable, partitions: &mut Partitions) -> Result<Option<String>> {
        let mut failures: Vec<(String, Error)> = Vec::new();
        partitions.retain(|partition, files| {
            self.check(start, files).map_err(|error| failures.push((partition.label.clone(), error))).is_ok()
        });
        let count = units::count(failures.len() as i64, "partition");
        match failures.into_iter().next() {
            Some((_, error)) if partitions.is_empty() => Err(error).permanent(),
            first => Ok(first.map(|(label, error)| {
                format!("Leaves out {count} that it cannot rewrite, such as {label}: {error:#}.")
            })),
        }
    }

    /// Returns a plan's sentence on the delete files that it drops without rewriting anything, if any of them passes its
    /// filter.
    pub fn describe_dangling(&self, filter: Option<&PartitionFilter>) -> Option<String> {
        let dangling = self.dangling(&Default::default(), &Default::default());
        let is_due = dangling.iter().any(|delete| filter.is_none_or(|filter| filter.matches(&delete.partition)));
        is_due.then(|| format!("Drops {} that no data file needs.", units::count(dangling.len() as i64, "delete file")))
    }
}
