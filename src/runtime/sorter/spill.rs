//! Sorted runs, one after another in a temporary file, and their merge.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::records::{HEADER_BYTES, Record, Records, prefix_of};

/// The least and the most that is read from a run at a time.
const READ_BYTES: Range<usize> = 4 << 10..128 << 10;

pub struct Spill {
    file: File,
    /// Each run's place in the file, and how many records the runs before it have.
    runs: Vec<(Range<u64>, u64)>,
    records: u64,
}

impl Spill {
    pub fn new(folder: &Path) -> io::Result<Spill> {
        Ok(Spill { file: tempfile::tempfile_in(folder)?, runs: Vec::new(), records: 0 })
    }

    /// Sorts the records, and moves them to the file.
    pub fn add_run(&mut self, records: &mut Records) -> io::Result<()> {
        let start = self.file.stream_position()?;
        let mut out = BufWriter::with_capacity(2 * READ_BYTES.end, &self.file);
        records.sorted().try_for_each(|record| out.write_all(&record.0[..record.size()]))?;
        out.into_inner()?;
        self.runs.push((start..self.file.stream_position()?, self.records));
        self.records += records.count() as u64;
        records.clear();
        Ok(())
    }

    /// Visits every record in order, with the number of records before its run. Among equal keys, the earlier run is first.
    pub fn merge(self, memory_bytes: usize, mut visit: impl FnMut(Record, u64) -> io::Result<()>) -> io::Result<()> {
        let read_bytes = (memory_bytes / self.runs.len().max(1)).clamp(READ_BYTES.start, READ_BYTES.end);
        let mut heads = BinaryHeap::new();
        for (unread, first) in self.runs {
            let mut run = Box::new(Run { unread, buffer: Vec::new(), at: 0 });
            if run.load(&self.file, read_bytes)? {
                heads.push(Head { prefix: prefix_of(run.record().key()), first, run });
            }
        }
        while let Some(mut head) = heads.peek_mut() {
            let record = head.run.record();
            visit(record, head.first)?;
            head.run.at += record.size();
            match head.run.load(&self.file, read_bytes)? {
                true => head.prefix = prefix_of(head.run.record().key()),
                false => drop(PeekMut::pop(head)),
            }
        }
        Ok(())
    }
}

/// A run that is being read.
struct Run {
    unread: Range<u64>,
    buffer: Vec<u8>,
    /// Where its next record begins in the buffer.
    at: usize,
}

impl Run {
    fn record(&self) -> Record<'_> {
        Record(&self.buffer[self.at..])
    }

    /// Reads until the buffer has the whole next record. Returns false at the run's end.
    fn load(&mut self, file: &File, read_bytes: usize) -> io::Result<bool> {
        loop {
            let held = self.buffer.len() - self.at;
            let needed = if held < HEADER_BYTES { HEADER_BYTES } else { self.record().size() };
            if held >= needed {
                return Ok(true);
            } else if self.unread.is_empty() {
                return if held == 0 { Ok(false) } else { Err(io::ErrorKind::UnexpectedEof.into()) };
            }
            let more = ((needed.max(read_bytes) - held) as u64).min(self.unread.end - self.unread.start);
            self.buffer.copy_within(self.at.., 0);
            self.buffer.resize(held + more as usize, 0);
            self.buffer.shrink_to(read_bytes);
            file.read_exact_at(&mut self.buffer[held..], self.unread.start)?;
            (self.at, self.unread.start) = (0, self.unread.start + more);
        }
    }
}

/// A run in the heap, in which the one with the least key is the greatest.
struct Head {
    prefix: u128,
    first: u64,
    run: Box<Run>,
}

impl Ord for Head {
    fn cmp(&self, other: &Head) -> Ordering {
        let in_full = || (other.run.record().key(), other.first).cmp(&(self.run.record().key(), self.first));
        other.prefix.cmp(&self.prefix).then_with(in_full)
    }
}

impl PartialOrd for Head {
    fn partial_cmp(&self, other: &Head) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Head) -> bool {
        self.first == other.first
    }
}

impl Eq for Head {}
