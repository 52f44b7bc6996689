//! An external merge sort of records given as bytes, so that sorting cannot alter a value.
//!
//! DuckDB's sort holds a fixed number of rows in memory, so it fails on long keys.

mod file;
mod merge;
mod records;
mod spill;

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use duckdb::arrow::array::{ArrayBuilder, BinaryArray, BinaryBuilder};
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};

pub use self::records::prefix_of;
use self::records::{Record, Records};
use self::spill::Spill;
use crate::units;

/// The sorted payloads are returned in chunks of about this many bytes, or this many records.
const CHUNK_BYTES: usize = 4 << 20;
const CHUNK_RECORDS: usize = 8192;
/// How many chunks may be ready, so that their reader has work while the merge waits for the disk.
const CHUNKS_AHEAD: usize = 4;
/// How many runs are sorted and spilled at a time, while the next one is filled.
const SPILLING_RUNS: usize = 2;

/// A stable sort of payloads by key, which spills to disk past its memory limit.
pub struct Sorter {
    folder: PathBuf,
    run_bytes: usize,
    pending: Records,
    spill: Option<Spill>,
    spilling: VecDeque<JoinHandle<io::Result<Records>>>,
}

/// The payloads, in the order of their keys.
pub struct Sorted {
    chunks: mpsc::Receiver<Chunk>,
    sorting: Option<JoinHandle<io::Result<()>>>,
    folder: PathBuf,
}

pub struct Chunk {
    pub payloads: BinaryArray,
    /// For each payload, how many were pushed before it.
    pub numbers: Vec<u64>,
}

impl Sorter {
    pub(super) fn new(folder: PathBuf, memory_bytes: usize) -> Sorter {
        let run_bytes = (memory_bytes / (SPILLING_RUNS + 1)).min(records::MAX_BYTES);
        Sorter { folder, run_bytes, pending: Records::default(), spill: None, spilling: VecDeque::new() }
    }

    /// Adds pairs of a key and a payload.
    pub async fn push<'a>(&mut self, pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<()> {
        for (key, payload) in pairs {
            self.pending.push(key, payload, self.run_bytes);
            if self.pending.memory_bytes() >= self.run_bytes {
                self.spill_pending().await.with_context(|| format!("cannot sort in {}", self.folder.display()))?;
            }
        }
        Ok(())
    }

    async fn spill_pending(&mut self) -> Result<()> {
        let is_busy = self.spilling.len() >= SPILLING_RUNS;
        let emptied = match self.spilling.pop_front_if(|_| is_busy) {
            Some(oldest) => oldest.await??,
            None => Records::default(),
        };
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(Spill::new(&self.folder)?),
        };
        self.spilling.push_back(spawn_blocking(spill.add_run(std::mem::replace(&mut self.pending, emptied))));
        Ok(())
    }

    /// Fails if the disk would fill up, judging by what has been spilled for this `share` of all the records.
    pub fn check_space(&self, share: f64) -> Result<()> {
        let Some(spilled) = self.spill.as_ref().map(|spill| spill.bytes as f64) else { return Ok(()) };
        let disk = rustix::fs::statvfs(&self.folder)?;
        let (needed, room) = (spilled / share, spilled + disk.f_bavail as f64 * disk.f_frsize as f64);
        ensure!(
            needed <= room || spilled < room / 20.0,
            "sorting it needs about {} in {}, which has {}: give --spill-dir a larger disk, or lower rewrite_max_bytes",
            units::bytes(needed as i64),
            self.folder.display(),
            units::bytes(room as i64)
        );
        Ok(())
    }

    pub async fn finish(self) -> Result<Sorted> {
        let Sorter { mut pending, folder, run_bytes, spill, spilling } = self;
        for run in spilling {
            run.await?.with_context(|| format!("cannot sort in {}", folder.display()))?;
        }
        let (sender, chunks) = mpsc::channel(CHUNKS_AHEAD);
        let sorting = spawn_blocking(move || {
            let mut out = Output { sender, payloads: BinaryBuilder::new(), numbers: Vec::new() };
            match spill {
                Some(mut spill) => {
                    spill.add_run(pending)()?;
                    super::heap::trim();
                    spill.merge((SPILLING_RUNS + 1) * run_bytes, |record, first| out.push(record, first))?
                }
                None => pending.drain_sorted(|record| out.push(record, 0))?,
            }
            out.flush()
        });
        Ok(Sorted { chunks, sorting: Some(sorting), folder })
    }
}

impl Sorted {
    pub async fn next(&mut self) -> Result<Option<Chunk>> {
        if let Some(chunk) = self.chunks.recv().await {
            return Ok(Some(chunk));
        }
        if let Some(sorting) = self.sorting.take() {
            sorting.await?.with_context(|| format!("cannot sort in {}", self.folder.display()))?;
        }
        Ok(None)
    }
}

struct Output {
    sender: mpsc::Sender<Chunk>,
    payloads: BinaryBuilder,
    numbers: Vec<u64>,
}

impl Output {
    /// Adds a record of the run whose first record was pushed after `first` others.
    fn push(&mut self, record: Record, first: u64) -> io::Result<()> {
        self.payloads.append_value(record.payload);
        self.numbers.push(first + record.position as u64);
        let is_full = self.payloads.len() >= CHUNK_RECORDS || self.payloads.values_slice().len() >= CHUNK_BYTES;
        if is_full { self.flush() } else { Ok(()) }
    }

    /// Sends the current chunk. Fails if the receiver is gone, which ends the sort.
    fn flush(&mut self) -> io::Result<()> {
        if self.payloads.is_empty() {
            return Ok(());
        }
        let (records, bytes) = (self.numbers.len(), self.payloads.values_slice().len().min(CHUNK_BYTES));
        let chunk = Chunk { payloads: self.payloads.finish(), numbers: std::mem::take(&mut self.numbers) };
        self.payloads = BinaryBuilder::with_capacity(records, bytes + bytes / 8);
        self.sender.blocking_send(chunk).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[tokio::test]
    async fn any_keys_come_out_as_a_stable_sort_puts_them_whatever_the_memory() {
        let rng = &mut StdRng::seed_from_u64(4);
        for (memory, prefix, lengths) in [
            (1 << 24, 0, 0..30),
            (2000, 0, 0..30),
            (1 << 14, 40, 0..16),
            (1 << 14, 3, 9..10),
            (9000, 9, 0..5),
            (64, 20_000, 0..3),
        ] {
            let mut record = |number: u64| {
                let own = Vec::from_iter((0..rng.random_range(lengths.clone())).map(|_| rng.random_ratio(1, 9).into()));
                ([vec![7; prefix], own].concat(), number.to_string().repeat(rng.random_range(0..4)), number)
            };
            let mut records = Vec::from_iter((0..if prefix > 100 { 50 } else { 3000 }).map(&mut record));
            let mut sorter = Sorter::new(std::env::temp_dir(), memory);
            sorter.push(records.iter().map(|(key, payload, _)| (&key[..], payload.as_bytes()))).await.unwrap();
            let (mut sorted, mut found) = (sorter.finish().await.unwrap(), Vec::new());
            while let Some(Chunk { payloads, numbers }) = sorted.next().await.unwrap() {
                found.extend(payloads.iter().flatten().map(<[u8]>::to_vec).zip(numbers));
            }
            records.sort_by(|a, b| a.0.cmp(&b.0));
            assert_eq!(found, Vec::from_iter(records.into_iter().map(|(_, payload, n)| (payload.into_bytes(), n))));
        }
    }

    #[tokio::test]
    async fn a_sort_that_the_disk_cannot_hold_is_refused_early() {
        let mut sorter = Sorter::new(std::env::temp_dir(), 0);
        sorter.push([(&[1][..], &[2][..])].into_iter()).await.unwrap();
        assert!(sorter.check_space(1e-15).is_ok(), "a few bytes are no evidence");
        sorter.spill.as_mut().unwrap().bytes = 1 << 50;
        assert!(sorter.check_space(1.0).is_ok());
        assert!(sorter.check_space(0.1).unwrap_err().to_string().contains("--spill-dir"));
    }
}
