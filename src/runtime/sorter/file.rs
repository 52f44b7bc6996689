//! The temporary file of a sort, which is read and written in whole blocks so that it can bypass the page cache.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Direct I/O needs offsets, lengths and buffers that are multiples of this.
pub const BLOCK_BYTES: usize = 4096;

pub struct SpillFile(File);

/// Resizes a buffer, and returns the place in it of enough whole blocks for `bytes`, after at least `before` other bytes.
pub fn blocks_in(buffer: &mut Vec<u8>, before: usize, bytes: usize) -> Range<usize> {
    let length = bytes.next_multiple_of(BLOCK_BYTES);
    let size = before.next_multiple_of(BLOCK_BYTES).max(BLOCK_BYTES) + BLOCK_BYTES + length;
    buffer.reserve_exact(size.saturating_sub(buffer.len()));
    buffer.resize(size, 0);
    buffer.shrink_to_fit();
    let start = before + (buffer.as_ptr().addr() + before).wrapping_neg() % BLOCK_BYTES;
    start..start + length
}

impl SpillFile {
    pub fn new(folder: &Path) -> io::Result<SpillFile> {
        tempfile::tempfile_in(folder).map(SpillFile)
    }

    /// Turns on direct I/O where the file system has it and its blocks fit [`BLOCK_BYTES`]. Each byte is read only once,
    /// so caching it would cost the kernel much time, and push other files out.
    pub fn bypass_cache(&self) {
        #[cfg(target_os = "linux")]
        if rustix::fs::fstat(&self.0).is_ok_and(|file| file.st_blksize as usize <= BLOCK_BYTES) {
            _ = rustix::fs::fcntl_setfl(&self.0, rustix::fs::OFlags::DIRECT);
        }
    }

    pub fn write(&self, blocks: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_all_at(blocks, offset)
    }

    pub fn read(&self, blocks: &mut [u8], offset: u64) -> io::Result<()> {
        self.0.read_exact_at(blocks, offset)
    }
}
