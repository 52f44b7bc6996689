//! DuckDB queries that answer for many tables at once.
//!
//! A probe's tables and results have a column `session`. Small scans pool their rows, and the query runs once. A large
//! scan runs the same query on its own connection, as a batch of one.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use duckdb::Connection;
use duckdb::arrow::array::{ArrayRef, UInt32Array};

use super::Runtime;
use super::batch::{BatchedCall, Batches};
use super::session::{Rows, Session};

/// A probe's results, by the column `session`. A session that is left out has the default result.
pub type BySession<T> = HashMap<u32, T>;

pub struct Probe<T> {
    /// The tables whose appended rows the query reads.
    pub tables: &'static [&'static str],
    pub query: fn(&Connection) -> duckdb::Result<BySession<T>>,
}

pub struct BatchedProbe<T>(BatchedCall<(u32, Rows), T>);

impl Runtime {
    pub fn batched<T: Default + Send + 'static>(&self, probe: Probe<T>, batches: &Batches) -> BatchedProbe<T> {
        let duckdb = self.duckdb.clone();
        BatchedProbe(batches.call(move |sessions: Vec<(u32, Rows)>| {
            let (duckdb, mut ids, mut all_rows) = (duckdb.clone(), Vec::new(), Rows::new());
            for (id, rows) in sessions {
                ids.push(id);
                rows.into_iter().for_each(|(table, batches)| all_rows.entry(table).or_default().extend(batches));
            }
            async move {
                let mut results = duckdb.query_batch(all_rows, probe.query).await?;
                Ok(ids.iter().map(|id| results.remove(id).unwrap_or_default()).collect())
            }
        }))
    }
}

impl Session {
    /// Adds rows to a table whose first column is `session`. `columns` are the others.
    pub async fn append_for_probe(&mut self, table: &'static str, mut columns: Vec<ArrayRef>) -> Result<()> {
        columns.insert(0, Arc::new(UInt32Array::from_value(self.id, columns[0].len())));
        self.append(table, columns).await
    }

    /// Runs a probe over this session's rows: in `batch` if there is one and the rows are few.
    pub async fn probe<T>(&mut self, probe: Probe<T>, batch: Option<&BatchedProbe<T>>) -> Result<T>
    where
        T: Default + Send + 'static,
    {
        match batch.and_then(|batch| Some((batch, self.few_rows(probe.tables)?))) {
            Some((batch, rows)) => batch.0.join((self.id, rows)).await,
            None => Ok(self.query(probe.query).await?.remove(&self.id).unwrap_or_default()),
        }
    }
}
