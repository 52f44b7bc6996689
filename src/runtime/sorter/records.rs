//! The records of one run, encoded alike in memory and in the spill file, and their sort in memory.

use std::io;

/// The most bytes of a run, but for its last record. Offsets into it have 32 bits.
pub const MAX_BYTES: usize = 1 << 30;
/// How many bytes of a key are sorted as a number.
const PREFIX_BYTES: usize = 12;
/// How many records ahead one is fetched into the processor's cache.
const FETCHED_AHEAD: usize = 16;

/// A record is encoded as three varints, which are the two lengths and its position, and then the key and the payload.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub key: &'a [u8],
    pub payload: &'a [u8],
    /// Its position in its run before the sort.
    pub position: usize,
    pub encoded: &'a [u8],
}

impl<'a> Record<'a> {
    /// Decodes the record that `bytes` begin with. Returns `None` if they end before it does.
    #[inline]
    pub fn first_of(bytes: &'a [u8]) -> Option<Record<'a>> {
        let mut rest = bytes;
        let (key_length, payload_length, position) = (take(&mut rest)?, take(&mut rest)?, take(&mut rest)?);
        let (key, payload) = (rest.split_off(..key_length)?, rest.split_off(..payload_length)?);
        Some(Record { key, payload, position, encoded: &bytes[..bytes.len() - rest.len()] })
    }
}

#[inline]
fn take(bytes: &mut &[u8]) -> Option<usize> {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = *bytes.split_off_first()?;
        number |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
        shift += 7;
    }
}

/// Returns the first 16 bytes as a number, padded with zeros. Where those of two keys differ, they order the keys.
#[inline]
pub fn prefix_of(key: &[u8]) -> u128 {
    let word = |bytes: &[u8; 8]| u128::from(u64::from_be_bytes(*bytes));
    let key = &key[..key.len().min(16)];
    // The two words overlap in a key of under 16 bytes.
    match key.first_chunk().zip(key.last_chunk()) {
        Some((first, last)) => word(first) << 64 | word(last) << (8 * (16 - key.len())),
        None => key.iter().rev().fold(0, |prefix, byte| prefix >> 8 | u128::from(*byte) << 120),
    }
}

/// Starts to bring the 128 bytes from `at` into the processor's cache.
#[inline]
pub fn prefetch(bytes: &[u8], at: usize) {
    for byte in [at, at + 64, at + 127].into_iter().filter_map(|at| bytes.get(at)) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: it is only a hint, and every x86-64 processor has it.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(std::ptr::from_ref(byte).cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        std::hint::black_box(*byte);
    }
}

#[derive(Default)]
pub struct Records {
    bytes: Vec<u8>,
    /// Each record's offset. The sort puts a prefix of its key in the upper bits.
    order: Vec<u128>,
}

impl Records {
    /// Adds a record to a run that is to have about `run_bytes`.
    pub fn push(&mut self, key: &[u8], payload: &[u8], run_bytes: usize) {
        let size = 32 + key.len() + payload.len();
        // Growing by doubling would copy the records, and could reserve twice the limit.
        if self.bytes.len() + size > self.bytes.capacity() && self.bytes.len() > run_bytes / 64 {
            self.bytes.reserve_exact(size.max(run_bytes.saturating_sub(self.bytes.len())));
        }
        let header = [key.len(), payload.len(), self.order.len()];
        self.order.push(self.bytes.len() as u128);
        for mut number in header {
            while number >= 0x80 {
                self.bytes.push(number as u8 | 0x80);
                number >>= 7;
            }
            self.bytes.push(number as u8);
        }
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(payload);
    }

    pub fn count(&self) -> usize {
        self.order.len()
    }

    pub fn encoded_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.order[..])
    }

    /// Visits the records in order, and then forgets them.
    pub fn drain_sorted(&mut self, mut visit: impl FnMut(Record) -> io::Result<()>) -> io::Result<()> {
        let Records { bytes, order } = self;
        let offset = |entry: &u128| *entry as u32 as usize;
        let record = |entry: &u128| Record::first_of(&bytes[offset(entry)..]).expect("push has encoded it");
        let first = order.first().map_or(&[][..], |entry| record(entry).key);
        let (mut shared, mut has_one_length) = (first.len(), true);
        for key in order.iter().map(|entry| record(entry).key) {
            shared = first[..shared].iter().zip(key).take_while(|(a, b)| a == b).count();
            has_one_length &= key.len() == first.len();
        }
        order.iter_mut().for_each(|entry| *entry |= prefix_of(&record(entry).key[shared..]) >> 32 << 32);
        order.sort_unstable();
        if !has_one_length || first.len() > shared + PREFIX_BYTES {
            let ties = order.chunk_by_mut(|a, b| a >> 32 == b >> 32);
            ties.for_each(|tied| tied.sort_by_key(|entry| record(entry).key));
        }
        for (position, entry) in order.iter().enumerate() {
            prefetch(bytes, order.get(position + FETCHED_AHEAD).map_or(0, offset));
            visit(record(entry))?;
        }
        bytes.clear();
        order.clear();
        Ok(())
    }
}
