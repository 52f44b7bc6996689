//! Sorted runs, one after another in a temporary file.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::file::{BLOCK_BYTES, SpillFile, blocks_in};
use super::merge::{Run, merge};
use super::records::{Record, Records};

const WRITE_BYTES: usize = 1 << 20;
/// A spill of up to this size stays in the page cache, and may never reach the disk.
const CACHED_BYTES: u64 = if cfg!(test) { 1 << 16 } else { 256 << 20 };

pub struct Spill {
    file: Arc<SpillFile>,
    runs: Vec<Run>,
    records: u64,
    pub bytes: u64,
}

impl Spill {
    pub fn new(folder: &Path) -> io::Result<Spill> {
        Ok(Spill { file: SpillFile::new(folder)?.into(), runs: Vec::new(), records: 0, bytes: 0 })
    }

    /// Makes room for a run. Returns the work of sorting it into that room, which gives back the emptied records.
    pub fn add_run(&mut self, mut records: Records) -> impl FnOnce() -> io::Result<Records> + use<> {
        let (file, mut offset) = (self.file.clone(), self.bytes.next_multiple_of(BLOCK_BYTES as u64));
        self.bytes = offset + records.encoded_bytes() as u64;
        if self.bytes > CACHED_BYTES {
            file.bypass_cache();
        }
        self.runs.push(Run::new(offset..self.bytes, self.records));
        self.records += records.count() as u64;
        move || {
            let mut buffer = Vec::new();
            let blocks = blocks_in(&mut buffer, 0, WRITE_BYTES);
            let (buffer, mut filled) = (&mut buffer[blocks], 0);
            records.drain_sorted(|record| {
                let mut rest = record.encoded;
                while let Some(part) = rest.split_off(..WRITE_BYTES - filled) {
                    buffer[filled..].copy_from_slice(part);
                    file.write(buffer, offset)?;
                    (offset, filled) = (offset + WRITE_BYTES as u64, 0);
                }
                buffer[filled..][..rest.len()].copy_from_slice(rest);
                filled += rest.len();
                Ok(())
            })?;
            file.write(&buffer[..filled.next_multiple_of(BLOCK_BYTES)], offset).map(|()| records)
        }
    }

    /// Visits every record in order, with the number of records before its run.
    pub fn merge(self, memory_bytes: usize, visit: impl FnMut(Record, u64) -> io::Result<()>) -> io::Result<()> {
        merge(&self.file, self.runs, memory_bytes, visit)
    }
}
