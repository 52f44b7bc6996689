//! Sorted runs, one after another in a temporary file, and their merge.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use super::records::{Record, Records, prefix_of};

/// The least and the most that is read from a run at a time.
const READ_BYTES: Range<usize> = 4 << 10..64 << 10;
const WRITE_BYTES: usize = 256 << 10;

pub struct Spill {
    file: Arc<File>,
    /// Each run's place in the file, and how many records the runs before it have.
    runs: Vec<(Range<u64>, u64)>,
    records: u64,
    pub bytes: u64,
}

impl Spill {
    pub fn new(folder: &Path) -> io::Result<Spill> {
        Ok(Spill { file: tempfile::tempfile_in(folder)?.into(), runs: Vec::new(), records: 0, bytes: 0 })
    }

    /// Makes room for a run. Returns the work of sorting it into that room, which gives back the emptied records.
    pub fn add_run(&mut self, mut records: Records) -> impl FnOnce() -> io::Result<Records> + use<> {
        let (file, mut offset) = (self.file.clone(), self.bytes);
        self.bytes += records.encoded_bytes() as u64;
        self.runs.push((offset..self.bytes, self.records));
        self.records += records.count() as u64;
        move || {
            let mut buffer = Vec::with_capacity(WRITE_BYTES);
            records.drain_sorted(|record| {
                if buffer.len() + record.encoded.len() > WRITE_BYTES {
                    file.write_all_at(&buffer, offset)?;
                    offset += buffer.len() as u64;
                    buffer.clear();
                }
                buffer.extend_from_slice(record.encoded);
                Ok(())
            })?;
            file.write_all_at(&buffer, offset).map(|()| records)
        }
    }

    /// Visits every record in order, with the number of records before its run. Among equal keys, the earlier run is first.
    pub fn merge(self, memory_bytes: usize, mut visit: impl FnMut(Record, u64) -> io::Result<()>) -> io::Result<()> {
        let read_bytes = (memory_bytes / self.runs.len().max(1)).clamp(READ_BYTES.start, READ_BYTES.end);
        let mut heads = BinaryHeap::new();
        for (unread, first) in self.runs {
            let mut head =
                Head { prefix: 0, key_length: 0, first, run: Box::new(Run { unread, buffer: Vec::new(), at: 0 }) };
            if head.load(&self.file, read_bytes)? {
                heads.push(head);
            }
        }
        while let Some(mut head) = heads.peek_mut() {
            let record = head.run.record();
            visit(record, head.first)?;
            head.run.at += record.encoded.len();
            if !head.load(&self.file, read_bytes)? {
                PeekMut::pop(head);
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
        Record::first_of(&self.buffer[self.at..]).expect("a run in the heap has loaded its next record")
    }
}

/// A run in the heap, in which the one with the least key is the greatest.
struct Head {
    prefix: u128,
    key_length: usize,
    first: u64,
    run: Box<Run>,
}

impl Head {
    /// Reads until the run's buffer has the whole next record. Returns false at the run's end.
    fn load(&mut self, file: &File, read_bytes: usize) -> io::Result<bool> {
        let Run { unread, buffer, at } = &mut *self.run;
        loop {
            let held = buffer.len() - *at;
            if let Some(Record { key, .. }) = Record::first_of(&buffer[*at..]) {
                (self.prefix, self.key_length) = (prefix_of(key), key.len());
                return Ok(true);
            } else if unread.is_empty() {
                return if held == 0 { Ok(false) } else { Err(io::ErrorKind::UnexpectedEof.into()) };
            }
            let more = ((read_bytes.max(2 * held) - held) as u64).min(unread.end - unread.start);
            buffer.copy_within(*at.., 0);
            buffer.resize(held + more as usize, 0);
            buffer.shrink_to(read_bytes);
            file.read_exact_at(&mut buffer[held..], unread.start)?;
            (*at, unread.start) = (0, unread.start + more);
        }
    }
}

impl Ord for Head {
    #[inline]
    fn cmp(&self, other: &Head) -> Ordering {
        let in_full = || match self.key_length.min(other.key_length) <= size_of::<u128>() {
            true => other.key_length.cmp(&self.key_length),
            false => other.run.record().key.cmp(self.run.record().key),
        };
        other.prefix.cmp(&self.prefix).then_with(|| in_full().then(other.first.cmp(&self.first)))
    }
}

impl PartialOrd for Head {
    #[inline]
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
