//! Sorts more records than fit in memory. DuckDB sees them only as bytes, so no value can change on the way.

use std::sync::Arc;

use anyhow::{Context, Result};
use duckdb::arrow::array::{AsArray, BinaryArray};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::duck::Session;

pub struct Sorter(Session);

/// The payloads, in the order of their keys.
pub struct Sorted {
    chunks: mpsc::Receiver<duckdb::arrow::array::ArrayRef>,
    query: Option<AbortOnDropHandle<Result<()>>>,
}

impl Sorter {
    pub(super) fn new(session: Session) -> Sorter {
        Sorter(session)
    }

    pub async fn push(&mut self, keys: BinaryArray, payloads: BinaryArray) -> Result<()> {
        self.0.append("unsorted", vec![Arc::new(keys), Arc::new(payloads)]).await
    }

    pub fn finish(mut self) -> Sorted {
        let (sender, chunks) = mpsc::channel(2);
        let stream = move |connection: &duckdb::Connection| {
            let mut statement = connection.prepare("SELECT payload FROM unsorted ORDER BY key")?;
            // Its iterator would panic on an error.
            _ = statement.stream_arrow([])?;
            while let Some(chunk) = statement.step()? {
                if sender.blocking_send(chunk.column(0).clone()).is_err() {
                    break;
                }
            }
            Ok(())
        };
        let query = tokio::spawn(async move { self.0.query(stream).await.context("cannot sort") });
        Sorted { chunks, query: Some(AbortOnDropHandle::new(query)) }
    }
}

impl Sorted {
    pub async fn next(&mut self) -> Result<Option<BinaryArray>> {
        if let Some(chunk) = self.chunks.recv().await {
            return Ok(Some(chunk.as_binary_opt().context("DuckDB returned a column of another type")?.clone()));
        }
        match self.query.take() {
            Some(query) => query.await?.map(|()| None),
            None => Ok(None),
        }
    }
}
