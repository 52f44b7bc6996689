//! A worker's in-memory DuckDB, and sessions in it that give each scan, cleanup or rewrite its own tables.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use anyhow::{Context, Result};
use duckdb::arrow::array::{ArrayRef, RecordBatch};
use duckdb::arrow::compute::concat;
use duckdb::{Config, Connection, InterruptHandle};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use crate::storage::blocking;

/// How many appended rows are buffered before they are written to DuckDB.
const PENDING_ROWS: usize = 65_536;
/// Sessions with more rows than this query one at a time, so that each has the memory that its joins need.
const LARGE_ROWS: usize = 250_000;
/// The most rows that a session adds to a batch, and the most that are copied to be appended as one.
const FEW_ROWS: usize = 8192;
/// The size that counts as one row toward these limits. A wider row counts as several.
const WIDE_ROW_BYTES: usize = 256;
const TABLES: [&str; 4] = [
    include_str!("../../sql/probes/scan/tables.sql"),
    include_str!("../../sql/probes/gc/tables.sql"),
    include_str!("../../sql/probes/rewrite/tables.sql"),
    include_str!("../../sql/probes/lance/tables.sql"),
];

/// Rows that DuckDB does not have yet, by table.
pub(super) type Rows = BTreeMap<&'static str, Vec<RecordBatch>>;

pub struct DuckDb {
    parallel: Arc<Database>,
    /// The database for batches of small tables, where passing work between threads costs more than the work.
    single_threaded: Arc<Database>,
    /// Limits the queries on that database, since each takes some 20 MB however few its rows.
    small_queries: Semaphore,
    large_query: Semaphore,
    last_session: AtomicU32,
    /// DuckDB's spill files have fixed names, so each process needs a folder of its own.
    pub spill: tempfile::TempDir,
}

/// A DuckDB database. It starts when it is first used, since a short command may need only one of the two.
struct Database {
    memory_bytes: u64,
    threads: usize,
    spill_dir: PathBuf,
    /// The connection from which all others are cloned.
    first: Mutex<Option<Connection>>,
    /// Connections for reuse, since creating the tables costs more than scanning a small table.
    idle: Mutex<Vec<Connection>>,
}

impl DuckDb {
    pub fn open(memory_bytes: u64, spill_dir: &Path) -> Result<DuckDb> {
        let spill = std::fs::create_dir_all(spill_dir)
            .and_then(|()| tempfile::Builder::new().prefix("icepatrol-spill-").tempdir_in(spill_dir))
            .with_context(|| format!("cannot create a folder for large scans in {}", spill_dir.display()))?;
        // A thread needs room for its share of a join, or DuckDB fails where it should spill.
        let threads = super::cores().min((memory_bytes >> 27) as usize).max(1);
        Ok(DuckDb {
            parallel: Database::new(memory_bytes, threads, spill.path().to_owned()),
            single_threaded: Database::new(memory_bytes, 1, spill.path().join("solo")),
            small_queries: Semaphore::new(threads.max(2)),
            large_query: Semaphore::new(1),
            last_session: AtomicU32::new(0),
            spill,
        })
    }

    pub fn session(self: &Arc<Self>) -> Session {
        Session {
            id: self.last_session.fetch_add(1, Relaxed),
            duckdb: self.clone(),
            connection: None,
            appended: BTreeSet::new(),
            pending: Rows::new(),
            pending_rows: 0,
            rows: 0,
        }
    }

    /// Runs a query over the rows of several small sessions, and discards them.
    pub(super) async fn query_batch<T: Send + 'static>(
        &self,
        rows: Rows,
        work: impl FnOnce(&Connection) -> duckdb::Result<T> + Send + 'static,
    ) -> Result<T> {
        // DuckDB's allocator keeps memory for each thread that has used it, so batches stay on a few threads of their own.
        static POOL: LazyLock<Runtime> = LazyLock::new(|| {
            let pool = Builder::new_current_thread().build();
            pool.expect("a runtime without drivers or threads asks the system for nothing")
        });
        let (database, _permit) = (self.single_threaded.clone(), self.small_queries.acquire().await?);
        let working = POOL.spawn_blocking(move || {
            let connection = database.begin()?;
            let result = flush(&connection, rows).and_then(|()| Ok(work(&connection)?));
            database.end(connection);
            result.context("DuckDB could not analyse the table")
        });
        working.await?
    }
}

impl Database {
    fn new(memory_bytes: u64, threads: usize, spill_dir: PathBuf) -> Arc<Database> {
        Arc::new(Database { memory_bytes, threads, spill_dir, first: Mutex::default(), idle: Mutex::default() })
    }

    fn connect(&self) -> Result<Connection> {
        let Database { memory_bytes, threads, spill_dir, first, .. } = self;
        let mut first = first.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(first) = &*first {
            return Ok(first.try_clone()?);
        }
        let config = Config::default()
            .enable_autoload_extension(false)?
            .max_memory(&format!("{memory_bytes}B"))?
            .threads(*threads as i64)?
            .with("preserve_insertion_order", "false")?
            // By default its allocator keeps hundreds of megabytes that a join has freed.
            .with("allocator_flush_threshold", "16MB")?
            .with("allocator_bulk_deallocation_flush_threshold", "32MB")?
            .with("temp_directory", spill_dir.to_string_lossy())?;
        Ok(first.insert(Connection::open_in_memory_with_flags(config).context("cannot start DuckDB")?).try_clone()?)
    }

    fn begin(&self) -> Result<Connection> {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let connection = match idle {
            Some(connection) => connection,
            None => {
                let connection = self.connect()?;
                TABLES.iter().try_for_each(|sql| connection.execute_batch(sql))?;
                connection
            }
        };
        connection.execute_batch("BEGIN")?;
        Ok(connection)
    }

    fn end(&self, connection: Connection) {
        if connection.execute_batch("ROLLBACK").is_ok() {
            self.idle.lock().unwrap_or_else(PoisonError::into_inner).push(connection);
        }
    }
}

/// One job's DuckDB tables. Their rows are discarded when it is dropped, and it must not be used after an error.
pub struct Session {
    /// The value of the column `session`, in the tables that have one.
    pub(super) id: u32,
    duckdb: Arc<DuckDb>,
    connection: Option<Connection>,
    appended: BTreeSet<&'static str>,
    pending: Rows,
    pending_rows: usize,
    rows: usize,
}

impl Session {
    /// Adds rows, given as columns, to a table that a `tables.sql` in `sql/probes/` creates.
    pub async fn append(&mut self, table: &'static str, columns: Vec<ArrayRef>) -> Result<()> {
        let batch = record_batch(columns)?;
        if batch.num_rows() > 0 {
            let rows = batch.num_rows().max(batch.get_array_memory_size() / WIDE_ROW_BYTES);
            self.pending_rows += rows;
            self.rows += rows;
            self.appended.insert(table);
            self.pending.entry(table).or_default().push(batch);
        }
        if self.pending_rows >= PENDING_ROWS { self.run(|_| Ok(())).await } else { Ok(()) }
    }

    pub fn has_appended(&self, table: &str) -> bool {
        self.appended.contains(table)
    }

    /// Returns the rows of these tables, if the session is small and DuckDB has none of its rows yet.
    pub(super) fn few_rows(&self, tables: &[&'static str]) -> Option<Rows> {
        let rows = tables.iter().filter_map(|table| Some((*table, self.pending.get(table)?.clone())));
        (self.connection.is_none() && self.rows <= FEW_ROWS).then(|| rows.collect())
    }

    pub async fn query<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Connection) -> duckdb::Result<T> + Send + 'static,
    ) -> Result<T> {
        let duckdb = self.duckdb.clone();
        let permit = if self.rows > LARGE_ROWS { Some(duckdb.large_query.acquire().await?) } else { None };
        if permit.is_some() {
            // What reading the rows has left behind would add to the query's own peak.
            blocking::run(super::heap::trim).await?;
        }
        self.run(work).await
    }

    async fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Connection) -> duckdb::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (database, pending) = (self.duckdb.parallel.clone(), std::mem::take(&mut self.pending));
        self.pending_rows = 0;
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => blocking::run(move || database.begin()).await??,
        };
        let mut interrupter = Interrupter(Some(connection.interrupt_handle()));
        let working = move || (flush(&connection, pending).and_then(|()| Ok(work(&connection)?)), connection);
        let (result, connection) = match self.rows > FEW_ROWS {
            true => blocking::run_low_priority(working).await?,
            false => blocking::run(working).await?,
        };
        (interrupter.0, self.connection) = (None, Some(connection));
        result.context("DuckDB could not analyse the table")
    }
}

fn record_batch(columns: Vec<ArrayRef>) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter(columns.into_iter().map(|column| ("", column)))?)
}

fn flush(connection: &Connection, pending: Rows) -> Result<()> {
    for (table, mut batches) in pending {
        // Each append allocates whole vectors, however few its rows.
        if batches.len() > 1 && batches.iter().map(RecordBatch::num_rows).sum::<usize>() <= FEW_ROWS {
            let columns = (0..batches[0].num_columns())
                .map(|index| concat(&batches.iter().map(|batch| batch.column(index).as_ref()).collect::<Vec<_>>()));
            batches = vec![record_batch(columns.collect::<Result<_, _>>()?)?];
        }
        let mut appender = connection.appender_to_catalog_and_db(table, "temp", "main")?;
        batches.into_iter().try_for_each(|batch| appender.append_record_batch(batch))?;
        appender.flush()?;
    }
    Ok(())
}

impl Drop for Session {
    fn drop(&mut self) {
        if let (Some(connection), Ok(runtime)) = (self.connection.take(), tokio::runtime::Handle::try_current()) {
            let database = self.duckdb.parallel.clone();
            runtime.spawn_blocking(move || database.end(connection));
        }
    }
}

/// Interrupts a running query when the future that waits for it is dropped.
struct Interrupter(Option<Arc<InterruptHandle>>);

impl Drop for Interrupter {
    fn drop(&mut self) {
        if let Some(handle) = &self.0 {
            handle.interrupt();
        }
    }
}
