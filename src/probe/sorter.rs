//! Sorts more records than fit in memory. DuckDB sees them only as bytes, so no value can change on the way.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result};
use duckdb::arrow::array::{ArrayRef, AsArray, BinaryArray, BinaryBuilder};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::duck::Session;

/// DuckDB merges this many rows at a time on each thread, and cannot spill them.
const MERGED_ROWS: usize = 122_880;

/// Stable. No key may be the start of another.
///
/// A wide record is cut into pieces that DuckDB has room for. Each piece has the key and a serial number, and starts
/// with a byte that says whether it is the last.
pub struct Sorter {
    session: Session,
    piece_bytes: usize,
    pieces: u64,
}

/// The payloads, in the order of their keys.
pub struct Sorted {
    chunks: mpsc::Receiver<ArrayRef>,
    query: Option<AbortOnDropHandle<Result<()>>>,
    /// The pieces of a record that goes on in the next chunk.
    open: Vec<u8>,
}

impl Sorter {
    pub(super) fn new(session: Session, bytes_per_thread: usize) -> Sorter {
        Sorter { session, piece_bytes: bytes_per_thread / MERGED_ROWS / 4, pieces: 0 }
    }

    pub async fn push(&mut self, keys: BinaryArray, payloads: BinaryArray) -> Result<()> {
        let (mut places, mut pieces) = (BinaryBuilder::new(), BinaryBuilder::new());
        for (key, mut rest) in keys.iter().flatten().zip(payloads.iter().flatten()) {
            loop {
                let piece;
                (piece, rest) = rest.split_at(rest.len().min(self.piece_bytes));
                self.pieces += 1;
                places.write_all(key)?;
                places.append_value(self.pieces.to_be_bytes());
                pieces.write_all(&[rest.is_empty().into()])?;
                pieces.append_value(piece);
                if rest.is_empty() {
                    break;
                }
            }
        }
        self.session.append("unsorted", vec![Arc::new(places.finish()), Arc::new(pieces.finish())]).await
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
        let query = tokio::spawn(async move { self.session.query(stream).await.context("cannot sort") });
        Sorted { chunks, query: Some(AbortOnDropHandle::new(query)), open: Vec::new() }
    }
}

impl Sorted {
    pub async fn next(&mut self) -> Result<Option<BinaryArray>> {
        if let Some(chunk) = self.chunks.recv().await {
            let mut payloads = BinaryBuilder::new();
            for piece in chunk.as_binary_opt::<i32>().context("DuckDB returned a column of another type")? {
                let (is_last, piece) = piece.and_then(<[u8]>::split_first).context("DuckDB returned an empty piece")?;
                self.open.extend_from_slice(piece);
                if *is_last == 1 {
                    payloads.append_value(&self.open);
                    self.open.clear();
                }
            }
            return Ok(Some(payloads.finish()));
        }
        match self.query.take() {
            Some(query) => query.await?.map(|()| None),
            None => Ok(None),
        }
    }
}
