//! Merges the sorted runs of a spill file, with a tree of losers.

use std::hint::select_unpredictable;
use std::io;
use std::ops::Range;

use super::file::{BLOCK_BYTES, SpillFile, blocks_in};
use super::records::{Record, prefetch, prefix_of};

/// The least and the most that is read from a run at a time.
const READ_BYTES: Range<usize> = BLOCK_BYTES..256 << 10;
/// How many bytes of a key a [`Rank`] holds.
const PREFIX_BYTES: usize = 11;

/// A run that is being read.
pub struct Run {
    unread: Range<u64>,
    /// How many records the runs before it have.
    first: u64,
    buffer: Vec<u8>,
    /// Where its next record begins in the buffer.
    at: usize,
}

/// A run's next key as a number: its first bytes, a byte for its length, and then the run's index. It orders the runs,
/// unless two keys begin alike and are both longer than that.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Rank(u128);

/// Visits every record in order, with the number of records before its run. Among equal keys, the earlier run is first.
pub fn merge(
    file: &SpillFile,
    mut runs: Vec<Run>,
    memory_bytes: usize,
    mut visit: impl FnMut(Record, u64) -> io::Result<()>,
) -> io::Result<()> {
    let count = runs.len().max(1);
    let read_bytes = (memory_bytes / count).clamp(READ_BYTES.start, READ_BYTES.end);
    // Node n of the tree has the children 2n and 2n + 1, and the runs are its last `count` nodes.
    let (mut winners, mut losers) = (vec![Rank::ENDED; 2 * count], vec![Rank::ENDED; count]);
    for (index, run) in runs.iter_mut().enumerate() {
        // The runs are used up at about one pace. First reads of unlike sizes keep them from all waiting at once.
        winners[count + index] = run.load(file, read_bytes * (index + 1) / count, index)?;
    }
    for node in (1..count).rev() {
        (winners[node], losers[node]) = in_order(winners[2 * node], winners[2 * node + 1], &runs);
    }
    let mut winner = winners[1];
    while winner != Rank::ENDED {
        let (index, run) = (winner.run(), &mut runs[winner.run()]);
        let record = run.record();
        visit(record, run.first)?;
        run.at += record.encoded.len();
        winner = run.load(file, read_bytes, index)?;
        let mut node = (count + index) / 2;
        while node > 0 {
            (winner, losers[node]) = in_order(winner, losers[node], &runs);
            node /= 2;
        }
    }
    Ok(())
}

#[inline]
fn in_order(a: Rank, b: Rank, runs: &[Run]) -> (Rank, Rank) {
    let in_full = |rank: Rank| (runs[rank.run()].record().key, rank.run());
    let is_first = if a.has_long_key() && a.0 >> 32 == b.0 >> 32 { in_full(a) < in_full(b) } else { a < b };
    (select_unpredictable(is_first, a, b), select_unpredictable(is_first, b, a))
}

impl Rank {
    /// That of a run with no record left.
    const ENDED: Rank = Rank(u128::MAX);

    fn of(key: &[u8], run: usize) -> Rank {
        let length = key.len().min(PREFIX_BYTES + 1) as u128;
        Rank(prefix_of(key) >> 40 << 40 | length << 32 | u128::from(run as u32))
    }

    fn has_long_key(self) -> bool {
        usize::from((self.0 >> 32) as u8) == PREFIX_BYTES + 1
    }

    fn run(self) -> usize {
        self.0 as u32 as usize
    }
}

impl Run {
    /// Describes the run at this place in the file, which begins with a block.
    pub fn new(place: Range<u64>, first: u64) -> Run {
        Run { unread: place, first, buffer: Vec::new(), at: 0 }
    }

    #[inline]
    fn record(&self) -> Record<'_> {
        Record::first_of(&self.buffer[self.at..]).expect("a run that has not ended has loaded its next record")
    }

    /// Reads until the buffer has the whole next record, and returns its rank.
    #[inline]
    fn load(&mut self, file: &SpillFile, read_bytes: usize, index: usize) -> io::Result<Rank> {
        loop {
            if let Some(Record { key, .. }) = Record::first_of(&self.buffer[self.at..]) {
                // The processor cannot follow so many runs by itself.
                prefetch(&self.buffer, self.at + 192);
                return Ok(Rank::of(key, index));
            } else if !self.unread.is_empty() {
                self.read(file, read_bytes)?;
            } else if self.at == self.buffer.len() {
                return Ok(Rank::ENDED);
            } else {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }

    /// Reads on after the part of a record that the buffer ends with: at least as much again.
    fn read(&mut self, file: &SpillFile, read_bytes: usize) -> io::Result<()> {
        let Run { unread, buffer, at, .. } = self;
        let held = buffer.split_off(*at);
        let more = read_bytes.max(held.len()).max(1).next_multiple_of(BLOCK_BYTES);
        let more = (more as u64).min(unread.end - unread.start) as usize;
        let blocks = blocks_in(buffer, held.len(), more);
        file.read(&mut buffer[blocks.clone()], unread.start)?;
        (*at, unread.start) = (blocks.start - held.len(), unread.start + more as u64);
        buffer[*at..blocks.start].copy_from_slice(&held);
        buffer.truncate(blocks.start + more);
        Ok(())
    }
}
