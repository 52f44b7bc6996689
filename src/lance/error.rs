//! Lance's errors, as this crate's.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use anyhow::anyhow;
use futures::FutureExt;

use crate::fault::LastingFault;

/// How often a commit is tried before its step is skipped.
pub const ATTEMPTS: u32 = 3;

/// Another writer changed what a commit depends on. Nothing was committed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Conflict(String);

pub trait Translate<T> {
    fn translate(self) -> anyhow::Result<T>;
}

impl<T> Translate<T> for lance::Result<T> {
    fn translate(self) -> anyhow::Result<T> {
        use lance::Error::{CommitConflict, IO, NotSupported, RetryableCommitConflict, TooMuchWriteContention};
        self.map_err(|error| {
            // Lance ends its messages with the place in its own source that raised them.
            let text = error.to_string();
            let text = text.split(", ").filter(|part| !part.contains(".rs:")).collect::<Vec<_>>().join(", ");
            match &error {
                CommitConflict { .. } | RetryableCommitConflict { .. } | TooMuchWriteContention { .. } => {
                    Conflict(text).into()
                }
                IO { source, .. } if source.is::<object_store::Error>() && !error.is_not_found() => anyhow!(text),
                NotSupported { .. } => LastingFault(format!("it is unsupported by this release. {text}")).into(),
                _ => LastingFault(text).into(),
            }
        })
    }
}

/// Lance trusts the offsets in a manifest, and panics on some that are wrong.
pub async fn parsing<T>(read: impl Future<Output = lance::Result<T>>) -> lance::Result<T> {
    let read = AssertUnwindSafe(Box::pin(read)).catch_unwind();
    read.await.unwrap_or_else(|_| Err(lance::Error::io("its manifest is damaged")))
}

/// Gives the writer that won a conflict time to finish.
pub async fn back_off(attempt: u32) {
    tokio::time::sleep(Duration::from_millis(u64::from(attempt) * rand::random_range(50..150))).await;
}
