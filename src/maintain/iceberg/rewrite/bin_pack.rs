//! Packs each partition's files into bins, chooses the bins that fit a plan's limits, and assigns them to groups.

use crate::record::plan::GroupFile;
use crate::rewriter::output_files;

/// The plan is cut into about this many groups, unless that makes them smaller than a bin.
const GROUPS: i64 = 20;

#[derive(Clone, Debug)]
pub struct Candidate {
    pub path: String,
    pub bytes: i64,
    pub records: i64,
    /// How many delete files a read of it merges, at most.
    pub deletes: i64,
}

#[derive(Clone, Copy)]
pub struct BinPacker {
    pub target_bytes: i64,
    /// Whether one aim is fewer data files.
    pub merges: bool,
    /// Whether one aim is fewer deletes.
    pub clears_deletes: bool,
    /// How many files of the target size a bin should fill.
    pub bin_outputs: i64,
}

pub fn bytes_of(files: &[Candidate]) -> i64 {
    files.iter().map(|file| file.bytes).fold(0, i64::saturating_add)
}

pub fn total_bytes(bins: &[Vec<Candidate>]) -> i64 {
    bins.iter().map(|bin| bytes_of(bin)).fold(0, i64::saturating_add)
}

/// Numbers the files of bins, given the group of each bin.
pub fn planned_files(bins: &[Vec<Candidate>], groups: Vec<i64>) -> Vec<GroupFile> {
    let placed =
        bins.iter().zip(groups).zip(1..).flat_map(|((bin, group), n)| bin.iter().map(move |it| (it, group, n)));
    let planned = |((file, group_number, bin_number), number): ((&Candidate, i64, i64), i64)| GroupFile {
        number,
        path: file.path.clone(),
        bytes: file.bytes,
        role: "data".into(),
        group_number,
        bin_number,
    };
    placed.zip(1..).map(planned).collect()
}

/// Splits a group's inputs, which are in the plan's order, into their bins.
pub fn bins_of(inputs: &[GroupFile]) -> impl Iterator<Item = &[GroupFile]> {
    inputs.chunk_by(|a, b| a.bin_number == b.bin_number)
}

impl BinPacker {
    pub fn new(target_bytes: i64, merges: bool, clears_deletes: bool) -> BinPacker {
        BinPacker { target_bytes, merges, clears_deletes, bin_outputs: 2 }
    }

    /// Returns the most output files that so many input bytes give.
    pub fn outputs(self, bytes: i64) -> i64 {
        output_files(bytes.max(0) as usize, self.target_bytes as usize, false) as i64
    }

    /// Returns how many data files and merges of a delete file rewriting the bin saves, of those that are its aims.
    fn gain(self, bin: &[Candidate]) -> i64 {
        let files = if self.merges { (bin.len() as i64 - self.outputs(bytes_of(bin))).max(0) } else { 0 };
        files + if self.clears_deletes { bin.iter().map(|file| file.deletes).sum() } else { 0 }
    }

    /// Returns a packer for files that will lose this share of their rows, so that what is left of a bin fills its
    /// files.
    pub fn after_deleting(self, share: f64) -> BinPacker {
        BinPacker { target_bytes: (self.target_bytes as f64 / (1.0 - share.clamp(0.0, 0.9))) as i64, ..self }
    }

    /// Cuts one partition's files, in their order, where a bin nearly fills `bin_outputs` or more files.
    pub fn cut(self, files: Vec<Candidate>) -> Vec<Vec<Candidate>> {
        let (mut bins, mut open, mut bytes) = (Vec::<Vec<Candidate>>::new(), Vec::new(), 0i64);
        for file in files {
            let (outputs, more) = (self.outputs(bytes), bytes.saturating_add(file.bytes));
            let is_full = bytes as f64 >= 0.9 * outputs as f64 * self.target_bytes as f64;
            if outputs >= self.bin_outputs
                && self.outputs(more) > outputs
                && (is_full || !self.merges)
                && self.gain(&open) > 0
            {
                bins.push(std::mem::take(&mut open));
                bytes = 0;
            }
            bytes = bytes.saturating_add(file.bytes);
            open.push(file);
        }
        match bins.last_mut() {
            // As a bin of their own, the remaining files would come out as a small file.
            Some(last) if self.merges && (self.gain(&open) <= 0 || bytes < self.target_bytes) => last.append(&mut open),
            _ => bins.push(open),
        }
        bins.retain(|bin| self.gain(bin) > 0);
        bins
    }

    /// Chooses the bins with the most gain per byte, within both limits. The one that reaches a limit is cut short.
    pub fn choose(self, bins: Vec<Vec<Candidate>>, mut bytes: i64, mut files: usize) -> Vec<Vec<Candidate>> {
        let worth = |bin: &[Candidate]| self.gain(bin) as f64 / bytes_of(bin).max(1) as f64;
        let mut bins: Vec<_> = bins.into_iter().map(|bin| (worth(&bin), bin)).collect();
        bins.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut chosen = Vec::new();
        for (_, mut bin) in bins {
            let mut left = bytes;
            let fits = |file: &&Candidate| {
                left = left.saturating_sub(file.bytes);
                left >= 0
            };
            bin.truncate(bin.iter().take(files).take_while(fits).count());
            if self.gain(&bin) > 0 {
                (bytes, files) = (bytes - bytes_of(&bin), files - bin.len());
                chosen.push(bin);
            }
        }
        chosen
    }

    /// Returns each bin's group number, counting from 1.
    pub fn groups(self, bins: &[Vec<Candidate>]) -> Vec<i64> {
        let enough = (total_bytes(bins) / GROUPS).max(self.target_bytes.saturating_mul(3) / 2);
        let (mut group, mut bytes) = (1, 0i64);
        let place = |bin: &Vec<Candidate>| {
            if bytes >= enough {
                (group, bytes) = (group + 1, 0);
            }
            bytes = bytes.saturating_add(bytes_of(bin));
            group
        };
        bins.iter().map(place).collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    const MERGING: BinPacker = BinPacker { target_bytes: 1000, merges: true, clears_deletes: false, bin_outputs: 2 };

    fn files(sizes: impl IntoIterator<Item = i64>) -> Vec<Candidate> {
        sizes
            .into_iter()
            .enumerate()
            .map(|(n, bytes)| Candidate { path: n.to_string(), bytes, records: 1, deletes: 0 })
            .collect()
    }

    #[test]
    fn a_partition_that_advice_calls_mergeable_is_packed_whole_into_fewer_files() {
        let mut rng = StdRng::seed_from_u64(8);
        for _ in 0..2000 {
            let (count, least) = (rng.random_range(2..60), rng.random_range(0..740));
            let files = files((0..count).map(|_| rng.random_range(least..750)));
            let bins = MERGING.cut(files.clone());
            let packed: Vec<&String> = bins.iter().flatten().map(|file| &file.path).collect();
            match MERGING.gain(&files) > 0 {
                true => assert!(packed.into_iter().eq(files.iter().map(|file| &file.path)), "{files:?}"),
                false => assert!(packed.is_empty()),
            }
            assert!(bins.iter().all(|bin| bytes_of(bin) <= 12_000), "{files:?}");
        }
    }

    #[test]
    fn the_budget_goes_to_the_best_gain_for_each_byte() {
        let bins = vec![files([400; 4]), files([10; 4]), files([100; 4])];
        let sizes = |bins: Vec<Vec<Candidate>>| bins.iter().map(|bin| bytes_of(bin)).collect::<Vec<_>>();
        assert_eq!(sizes(MERGING.choose(bins.clone(), 350, 99)), [40, 300]);
        assert_eq!(sizes(MERGING.choose(bins.clone(), 9999, 9)), [40, 400]);
        assert!(MERGING.choose(bins, 19, 99).is_empty());
    }
}
