//! What a worker's jobs share within one memory limit: DuckDB, the manifest reader and the slots for rewrites.
//!
//! Nothing here knows of Postgres, of catalogs or of what a job is for. It reads storage and never writes to it.

pub mod batch;
pub mod heap;
pub mod probe;
pub mod reader;
pub mod session;
pub mod sorter;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub use self::reader::{ManifestReader, overlapped};
use self::session::{DuckDb, Rows, Session};
use self::sorter::Sorter;

/// The smallest memory limit. Below it DuckDB cannot hold one scan's working set, even with everything else spilled.
pub const MIN_MEMORY_BYTES: u64 = 128 << 20;

/// The memory for one rewrite: a Parquet row group of the usual size as it is read, and another as it is written.
const REWRITE_BYTES: u64 = 256 << 20;

/// The memory limit allows a large job for each so many bytes, and never fewer than the minimum.
const LARGE_JOB_BYTES: u64 = 16 << 20;
const MIN_LARGE_JOBS: usize = 32;

/// A worker's memory and CPU budget. Its clones share that budget.
#[derive(Clone)]
pub struct Runtime {
    duckdb: Arc<DuckDb>,
    reader: ManifestReader,
    rewrites: Arc<Semaphore>,
    /// How many jobs that may need much memory run at a time.
    pub large_jobs: usize,
    /// Taken by a scan that holds something in memory for each file of a large table.
    pub large_table: Arc<Semaphore>,
    /// How many bins of data files are rewritten at a time.
    pub rewrite_slots: usize,
    /// The memory that each of those may use.
    pub rewrite_bytes: usize,
}

impl Runtime {
    /// Gives three eighths of the limit to DuckDB, and under one eighth to fetched manifests. The rest is left for rows
    /// on their way from one to the other, and for what neither accounts for.
    pub fn new(memory_limit_bytes: u64, spill_dir: &Path) -> Result<Runtime> {
        let least_mib = MIN_MEMORY_BYTES >> 20;
        ensure!(memory_limit_bytes >= MIN_MEMORY_BYTES, "the memory limit must be at least {least_mib} MiB");
        let rewrite_slots = cores().min((memory_limit_bytes / REWRITE_BYTES) as usize).max(1);
        Ok(Runtime {
            duckdb: DuckDb::open((memory_limit_bytes / 8 * 3).max(MIN_MEMORY_BYTES / 2), spill_dir)?.into(),
            reader: ManifestReader::new(memory_limit_bytes / 16),
            rewrites: Semaphore::new(rewrite_slots).into(),
            large_jobs: ((memory_limit_bytes / LARGE_JOB_BYTES) as usize).max(MIN_LARGE_JOBS),
            large_table: Semaphore::new(1).into(),
            rewrite_slots,
            rewrite_bytes: memory_limit_bytes as usize / rewrite_slots,
        })
    }

    pub fn reader(&self) -> &ManifestReader {
        &self.reader
    }

    /// Starts the database for small tables, which the first scan would otherwise wait for.
    pub async fn start_duckdb(&self) -> Result<()> {
        self.duckdb.query_batch(Rows::new(), |_| Ok(())).await
    }

    pub fn session(&self) -> Session {
        self.duckdb.session()
    }

    pub fn sorter(&self) -> Sorter {
        Sorter::new(self.duckdb.spill.path().to_owned(), self.rewrite_bytes * 3 / 8)
    }

    /// Creates a nameless file in the spill folder.
    pub fn temporary_file(&self) -> Result<File> {
        let folder = self.duckdb.spill.path();
        tempfile::tempfile_in(folder).with_context(|| format!("cannot create a file in {}", folder.display()))
    }

    /// Returns a function that says how many cores there are, at that moment, for each running rewrite.
    pub fn cores_for_each_rewrite(&self) -> impl Fn() -> usize + use<> {
        let (rewrites, slots, cores) = (self.rewrites.clone(), self.rewrite_slots, cores());
        move || cores / (slots - rewrites.available_permits()).max(1)
    }

    pub async fn rewrite_slot(&self) -> Result<OwnedSemaphorePermit> {
        Ok(self.rewrites.clone().acquire_owned().await?)
    }
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
