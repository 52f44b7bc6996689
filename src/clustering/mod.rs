//! Works out, from the bounds in a table's manifests, what a lookup of one value reads and which files are worth sorting.
//!
//! Scans and plans both use it, so a plan does what its advice predicted. It reads no data file and writes nothing.

mod axis;
mod choice;
mod facts;
mod prediction;
mod read;
#[cfg(test)]
mod tests;

use std::hash::{DefaultHasher, Hash, Hasher};

use self::axis::Axis;
pub use self::choice::SortBin;
pub use self::facts::measure;
pub use self::read::read;

/// The most data files of a table that is measured. The ranges of all are held in memory.
const MAX_FILES: i64 = 500_000;

/// The data files of each partition, with their ranges in each column of the key.
pub struct Clustering {
    pub partitions: Vec<PartitionFiles>,
}

pub struct PartitionFiles {
    pub label: String,
    pub files: Vec<File>,
    /// One for each column of the key.
    axes: Vec<Axis>,
    is_zorder: bool,
    target_bytes: f64,
}

#[derive(Clone, Copy)]
pub struct File {
    /// The [`file_id`] of its path.
    pub id: u64,
    pub bytes: i64,
    /// The sorted run that it was written in, if its name shows one of the present key and target size.
    run: Option<u64>,
}

/// Hashes a path, to stand for it in less memory.
pub fn file_id(path: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    path.hash(&mut hasher);
    hasher.finish()
}

/// What a lookup of one value in a column reads, as a share of its partition's bytes, weighted by those bytes.
pub struct ReadShare {
    pub now: f64,
    pub after: f64,
}

impl Clustering {
    /// Returns a key column's share now, and once these bins are sorted. Each has its partition's index.
    pub fn read_share(&self, column: usize, bins: &[(usize, SortBin)]) -> Result<ReadShare, &'static str> {
        if let Some(reason) = self.partitions.iter().find_map(|partition| partition.axes[column].unknown_reason) {
            return Err(reason);
        }
        let all = |partition: &PartitionFiles| partition.reads(column, &partition.all());
        let saved = |(index, bin): &(usize, SortBin)| {
            let partition = &self.partitions[*index];
            partition.reads(column, &bin.files) - partition.predicted_reads(column, bin)
        };
        let (now, saved): (f64, f64) = (self.partitions.iter().map(all).sum(), bins.iter().map(saved).sum());
        let bytes: f64 = self.partitions.iter().map(|partition| partition.bytes(&partition.all())).sum();
        let share = |reads: f64| (reads / bytes.max(1.0)).clamp(0.0, 1.0);
        Ok(ReadShare { now: share(now), after: share(now - saved) })
    }

    /// Returns every bin that is worth sorting, with its partition's index: the most gain for each byte first.
    pub fn bins(&self) -> Vec<(usize, SortBin)> {
        let of_partition =
            |(index, partition): (usize, &PartitionFiles)| partition.choose().into_iter().map(move |bin| (index, bin));
        let mut bins = Vec::from_iter(self.partitions.iter().enumerate().flat_map(of_partition));
        bins.sort_by(|(_, a), (_, b)| (b.gain / b.bytes).total_cmp(&(a.gain / a.bytes)));
        bins
    }
}

impl PartitionFiles {
    /// Whether the bounds that decide what to sort are missing or truncated.
    pub fn is_unknown(&self) -> bool {
        let varying = self.axes.iter().filter(|axis| !axis.is_constant());
        varying.take(if self.is_zorder { usize::MAX } else { 1 }).any(|axis| axis.unknown_reason.is_some())
    }

    fn all(&self) -> Vec<usize> {
        (0..self.files.len()).collect()
    }

    fn bytes(&self, files: &[usize]) -> f64 {
        files.iter().map(|file| self.files[*file].bytes as f64).sum()
    }

    /// The bytes of these files that a lookup in a column reads, on average.
    fn reads(&self, column: usize, files: &[usize]) -> f64 {
        files.iter().map(|file| self.files[*file].bytes as f64 * self.axes[column].hit_chance(*file)).sum()
    }
}
