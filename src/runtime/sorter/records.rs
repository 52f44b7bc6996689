//! The records of one run, encoded alike in memory and in the spill file, and their sort in memory.

use anyhow::{Context, Result};

/// The most bytes of a run. Offsets into it have 32 bits.
pub const MAX_BYTES: usize = 1 << 30;
/// A record begins with the lengths of its key and its payload, and its position in the run before the sort.
pub const HEADER_BYTES: usize = 12;
/// How many bytes of a key are sorted as a number.
const PREFIX_BYTES: usize = 12;

/// Bytes that begin with a record.
#[derive(Clone, Copy)]
pub struct Record<'a>(pub &'a [u8]);

impl<'a> Record<'a> {
    fn header(self, field: usize) -> usize {
        u32::from_le_bytes(self.0[4 * field..][..4].try_into().expect("it has four bytes")) as usize
    }

    /// The record's size, for which only its header is needed.
    pub fn size(self) -> usize {
        HEADER_BYTES + self.header(0) + self.header(1)
    }

    pub fn position(self) -> u64 {
        self.header(2) as u64
    }

    pub fn key(self) -> &'a [u8] {
        &self.0[HEADER_BYTES..][..self.header(0)]
    }

    pub fn payload(self) -> &'a [u8] {
        &self.0[HEADER_BYTES + self.header(0)..self.size()]
    }
}

/// Returns the first 16 bytes as a number, padded with zeros. Where those of two keys differ, they order the keys.
pub fn prefix_of(key: &[u8]) -> u128 {
    let mut prefix = [0; 16];
    match key.first_chunk() {
        Some(first) => prefix = *first,
        None => prefix[..key.len()].copy_from_slice(key),
    }
    u128::from_be_bytes(prefix)
}

#[derive(Default)]
pub struct Records {
    bytes: Vec<u8>,
    /// Each record's offset. The sort puts a prefix of its key in the upper bits.
    order: Vec<u128>,
}

impl Records {
    /// Adds a record to a run that is to have about `run_bytes`.
    pub fn push(&mut self, key: &[u8], payload: &[u8], run_bytes: usize) -> Result<()> {
        let size = HEADER_BYTES + key.len() + payload.len();
        u32::try_from(size).context("a row is too large to sort")?;
        // Growing by doubling would copy the records, and could reserve twice the limit.
        if self.bytes.len() + size > self.bytes.capacity() && self.bytes.len() > run_bytes / 64 {
            self.bytes.reserve_exact(size.max(run_bytes.saturating_sub(self.bytes.len())));
        }
        let header = [key.len(), payload.len(), self.order.len()].map(|number| (number as u32).to_le_bytes());
        self.order.push(self.bytes.len() as u128);
        self.bytes.extend_from_slice(header.as_flattened());
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(payload);
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.order.len()
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.order[..])
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.order.clear();
    }

    pub fn sorted(&mut self) -> impl Iterator<Item = Record<'_>> {
        let Records { bytes, order } = self;
        let record = |entry: &u128| Record(&bytes[*entry as u32 as usize..]);
        let first = order.first().map_or(&[][..], |entry| record(entry).key());
        let (mut shared, mut has_one_length) = (first.len(), true);
        for key in order.iter().map(|entry| record(entry).key()) {
            shared = first[..shared].iter().zip(key).take_while(|(a, b)| a == b).count();
            has_one_length &= key.len() == first.len();
        }
        order.iter_mut().for_each(|entry| *entry |= prefix_of(&record(entry).key()[shared..]) >> 32 << 32);
        order.sort_unstable();
        if !has_one_length || first.len() > shared + PREFIX_BYTES {
            let ties = order.chunk_by_mut(|a, b| a >> 32 == b >> 32);
            ties.for_each(|tied| tied.sort_by_key(|entry| record(entry).key()));
        }
        order.iter().map(|entry| Record(&bytes[*entry as u32 as usize..]))
    }
}
