//! Chooses the files of a partition that are worth sorting.
//!
//! The chance that a lookup opens a file is also what sorting it saves for each byte. So files are taken in tiers, the
//! widest first. Appended files are merged with each other, and then into one sorted run beside the main one, which is
//! rewritten only once that second run has grown to a fifth of the whole. docs/clustering.md has the rules in words.

use std::collections::BTreeMap;

use super::PartitionFiles;
use crate::rewriter::output_files;

/// Everything is sorted if that saves a lookup this share of the bytes. Otherwise at most this share of them is.
const FIFTH: f64 = 0.2;
/// While a lookup reads no more than this many times the least that it could, no part is sorted.
const TOLERATED: f64 = 1.6;
/// Everything is sorted if a lookup would still read this many times the least after sorting a part.
const INTOLERABLE: f64 = 2.25;
/// Once a lookup reads this many times what it would after sorting everything into files of the target size, less is
/// enough: a part that saves a slight share of its reads, or a whole sort that saves it a twelfth of the bytes.
const NEARLY_TWICE: f64 = 1.95;
const SLIGHT: f64 = 0.02;
const TWELFTH: f64 = 1.0 / 12.0;
/// A gain of under this share of what a lookup reads is not worth more files.
const NEGLIGIBLE: f64 = 0.05;
/// A tier's files are at most this many times narrower than its widest.
const TIER_SPREAD: f64 = 1.5;
/// Files of up to this many times the target size are not rewritten just to make them smaller.
const LARGE_FILE: f64 = 4.0;

/// Files that are sorted together.
#[derive(Clone)]
pub struct SortBin {
    /// Indexes into the partition's files: the widest tier first, and in it by lower bound.
    pub files: Vec<usize>,
    pub bytes: f64,
    /// The columns of the key that the sort narrows: the first that varies or, in a z-order, all that do.
    pub(super) columns: Vec<usize>,
    /// The bytes that it saves a lookup in one of those columns.
    pub(super) gain: f64,
    /// It is a part of its set of overlapping files, and becomes a sorted run beside the rest.
    pub is_second_run: bool,
}

impl PartitionFiles {
    pub(super) fn choose(&self) -> Vec<SortBin> {
        let varying = Vec::from_iter((0..self.axes.len()).filter(|column| !self.axes[*column].is_constant()));
        match self.is_zorder && !varying.is_empty() {
            true => self.choose_among(self.all(), &varying),
            false => self.choose_in_order(self.all(), &varying),
        }
    }

    /// Sorting cannot narrow a file that has one value of the first column, but may narrow it in the next.
    fn choose_in_order(&self, files: Vec<usize>, columns: &[usize]) -> Vec<SortBin> {
        let Some((first, later)) = columns.split_first().filter(|(first, _)| !self.axes[**first].is_hashed) else {
            return Vec::new();
        };
        let (mut by_value, mut wider) = (BTreeMap::<Option<i128>, Vec<usize>>::new(), Vec::new());
        for file in files {
            match self.axes[*first].steps_of(file) {
                Some((lowest, highest)) if lowest != highest => wider.push(file),
                steps => by_value.entry(steps.map(|(only, _)| only)).or_default().push(file),
            }
        }
        let overlapping = self.overlapping(wider, &[*first]).into_iter();
        let mut bins = Vec::from_iter(overlapping.flat_map(|files| self.choose_among(files, &[*first])));
        if later.first().is_some_and(|next| self.axes[*next].unknown_reason.is_none()) {
            bins.extend(by_value.into_values().flat_map(|files| self.choose_in_order(files, later)));
        }
        bins
    }

    /// Splits files into sets whose ranges share at most a bound. Each set keeps the files' order.
    fn overlapping(&self, files: Vec<usize>, columns: &[usize]) -> Vec<Vec<usize>> {
        if self.is_zorder {
            return vec![files];
        }
        let range = |(position, file): (usize, &usize)| Some((self.axes[columns[0]].steps_of(*file)?, position));
        let mut ranges = Vec::from_iter(files.iter().enumerate().filter_map(range));
        ranges.sort_unstable();
        let (mut sets, mut reach) = (Vec::<Vec<usize>>::new(), i128::MIN);
        for ((lowest, highest), position) in ranges {
            match sets.last_mut().filter(|_| lowest < reach) {
                Some(set) => set.push(position),
                None => sets.push(vec![position]),
            }
            reach = reach.max(highest);
        }
        sets.iter_mut().for_each(|positions| positions.sort_unstable());
        sets.into_iter().map(|positions| positions.into_iter().map(|position| files[position]).collect()).collect()
    }

    fn choose_among(&self, files: Vec<usize>, columns: &[usize]) -> Vec<SortBin> {
        let (now, bytes) = (mean(columns, |column| self.reads(column, &files)), self.bytes(&files));
        let (files, tier_ends) = self.in_tiers(files, columns);
        let options = |most_bytes: f64, is_second_run: bool| {
            let ends = tier_ends.iter().take_while(|end| self.bytes(&files[..**end]) <= most_bytes);
            Vec::from_iter(ends.map(|end| self.gaining_bins(files[..*end].to_vec(), columns, is_second_run)))
        };
        let gain = |bins: &[SortBin]| bins.iter().map(|bin| bin.gain).sum::<f64>();
        let best = |options: &[Vec<SortBin>]| options.iter().map(|bins| gain(bins)).fold(0.0, f64::max);
        let (any, parts) = (options(f64::INFINITY, false), options(FIFTH * bytes, true));
        let least = now - best(&any);
        let [whole, part] = [(any, NEGLIGIBLE), (parts, SLIGHT)].map(|(options, forgone)| {
            let enough = best(&options) - forgone * least;
            options.into_iter().find(|bins| gain(bins) >= enough).unwrap_or_default()
        });
        let unsorted: f64 = whole.iter().map(|bin| mean(columns, |column| self.hull_bytes(column, &bin.files))).sum();
        let pays = |share: f64| gain(&whole) >= (share * unsorted).max(NEGLIGIBLE * now);
        let limit = NEARLY_TWICE * (now - self.saved_reads(&whole, Self::reads_of_even_files));
        // Estimates shift with each sort, which must not be a reason to sort the same rows again.
        let has_new_rows = part.iter().flat_map(|bin| &bin.files).any(|file| self.files[*file].run.is_none());
        let least_gain = now
            * match has_new_rows {
                true if now > limit => SLIGHT,
                false if now <= INTOLERABLE * least => FIFTH,
                _ => NEGLIGIBLE,
            };
        let part = if now > TOLERATED * least && gain(&part) >= least_gain { part } else { Vec::new() };
        // A part may come out larger than predicted, and the next run must still find nothing to do.
        let stays_over_limit = now - self.saved_reads(&part, Self::predicted_reads)
            > limit * if part.is_empty() { 1.0 } else { 1.0 - NEGLIGIBLE };
        let is_whole = pays(FIFTH) || now - gain(&part) > INTOLERABLE * least || pays(TWELFTH) && stays_over_limit;
        if is_whole { whole } else { part }
    }

    /// The bytes that sorting bins saves a lookup, given what it reads `after`. Unlike their gain, it counts smaller files.
    fn saved_reads(&self, bins: &[SortBin], after: fn(&Self, usize, &SortBin) -> f64) -> f64 {
        let saved =
            |bin: &SortBin| mean(&bin.columns, |column| self.reads(column, &bin.files) - after(self, column, bin));
        bins.iter().map(saved).sum()
    }

    /// Orders files as a bin has them, and returns where each tier ends.
    fn in_tiers(&self, files: Vec<usize>, columns: &[usize]) -> (Vec<usize>, Vec<usize>) {
        let with_width = |file: usize| (mean(columns, |column| self.axes[column].hit_chance(file)), file);
        let mut files = Vec::from_iter(files.into_iter().map(with_width));
        files.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut ends, mut start) = (Vec::new(), 0);
        while let Some((widest, _)) = files.get(start).copied() {
            let end = start + files[start..].partition_point(|(width, _)| width * TIER_SPREAD >= widest).max(1);
            files[start..end].sort_by_key(|(_, file)| self.axes[columns[0]].steps_of(*file));
            ends.push(end);
            start = end;
        }
        (files.into_iter().map(|(_, file)| file).collect(), ends)
    }

    fn gaining_bins(&self, files: Vec<usize>, columns: &[usize], is_second_run: bool) -> Vec<SortBin> {
        let bins = self.overlapping(files, columns).into_iter().map(|files| self.bin(files, columns, is_second_run));
        bins.filter(|bin| bin.gain > 1.0).collect()
    }

    /// Makes a bin. Unless it is a second run, its gain leaves out what comes only from writing smaller files than it reads.
    fn bin(&self, files: Vec<usize>, columns: &[usize], is_second_run: bool) -> SortBin {
        let bytes = self.bytes(&files).max(1.0);
        let usual_size = files.iter().map(|file| (self.files[*file].bytes as f64).powi(2)).sum::<f64>() / bytes;
        let outputs = match is_second_run {
            true => output_files(bytes as usize, self.target_bytes as usize, true) as f64,
            false => bytes / usual_size.clamp(self.target_bytes, LARGE_FILE * self.target_bytes),
        };
        let gain = mean(columns, |column| {
            let width = outputs.powf(-1.0 / columns.len() as f64) + 1.0 / self.axes[column].most_values(&files);
            let after = self.hull_bytes(column, &files) * width.min(1.0);
            self.reads(column, &files) - after.max(self.reads_of_sorted_run(column, &files))
        });
        SortBin { files, bytes, columns: columns.to_vec(), gain, is_second_run }
    }

    /// Returns the parts of a bin that still gain if only the files that `is_taken` accepts are sorted.
    pub fn narrowed(&self, bin: &SortBin, mut is_taken: impl FnMut(usize) -> bool) -> Vec<SortBin> {
        let files = Vec::from_iter(bin.files.iter().copied().filter(|file| is_taken(*file)));
        if files.len() == bin.files.len() {
            return vec![bin.clone()];
        }
        let mut bins = self.gaining_bins(files, &bin.columns, bin.is_second_run);
        bins.retain(|bin| bin.gain >= NEGLIGIBLE * mean(&bin.columns, |column| self.reads(column, &bin.files)));
        bins
    }
}

fn mean(columns: &[usize], of: impl Fn(usize) -> f64) -> f64 {
    columns.iter().map(|column| of(*column)).sum::<f64>() / columns.len() as f64
}
