//! Buffers for large reads from a disk. They are used again, since the kernel takes longer to supply fresh memory than to
//! fill it from a file.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use bytes::Bytes;

/// The allocator reuses smaller buffers by itself.
const LARGE_BYTES: usize = 128 << 10;
/// The most that the spare buffers hold together.
const SPARE_BYTES: usize = 64 << 20;

/// Buffers that are not in use, oldest first.
type Spare = Mutex<VecDeque<Vec<u8>>>;

/// Only the buffers in use keep the spare ones alive, so a worker that has finished reading holds none.
static SPARE: Mutex<Weak<Spare>> = Mutex::new(Weak::new());

struct Buffer {
    content: Vec<u8>,
    spare: Arc<Spare>,
}

/// Returns `length` bytes, all of which `fill` must overwrite.
pub fn filled<E>(length: usize, fill: impl FnOnce(&mut [u8]) -> Result<(), E>) -> Result<Bytes, E> {
    if !(LARGE_BYTES..=SPARE_BYTES / 2).contains(&length) {
        let mut content = vec![0; length];
        return fill(&mut content).map(|()| content.into());
    }
    let mut buffer = Buffer::of_at_least(length);
    fill(&mut buffer.content[..length])?;
    Ok(Bytes::from_owner(buffer).slice(..length))
}

impl Buffer {
    fn of_at_least(length: usize) -> Buffer {
        let spare = {
            let mut shared = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
            let spare = shared.upgrade().unwrap_or_default();
            *shared = Arc::downgrade(&spare);
            spare
        };
        let found = {
            let mut spare = spare.lock().unwrap_or_else(PoisonError::into_inner);
            let fitting = spare.iter().position(|content| (length..length + length / 4).contains(&content.len()));
            fitting.and_then(|position| spare.remove(position))
        };
        // The same column's next chunk may be a little longer.
        Buffer { content: found.unwrap_or_else(|| vec![0; length + length / 16]), spare }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.content
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let mut spare = self.spare.lock().unwrap_or_else(PoisonError::into_inner);
        spare.push_back(std::mem::take(&mut self.content));
        while spare.iter().map(Vec::len).sum::<usize>() > SPARE_BYTES {
            spare.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(length: usize, byte: u8) -> Bytes {
        let fill = |content: &mut [u8]| {
            content.fill(byte);
            anyhow::Ok(())
        };
        filled(length, fill).unwrap()
    }

    #[test]
    fn a_buffer_is_used_again_only_when_no_slice_of_it_is_left() {
        const LENGTH: usize = 23 << 20;
        let first = of(LENGTH, 1);
        let (address, slice) = (first.as_ptr(), first.slice(..9));
        drop(first);
        let _second = of(LENGTH, 2);
        assert_eq!(slice, vec![1; 9]);
        drop(slice);
        let shorter = of(LENGTH - 9, 3);
        assert!(shorter.as_ptr() == address && shorter == vec![3; LENGTH - 9]);
    }
}
