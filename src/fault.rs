//! Marks on errors that tell the worker what to do with a failed job.

/// Trying again soon will not help, as with a damaged file. Attach it with [`Lasting::lasting`].
///
/// A job that fails without this mark is retried with a backoff.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LastingFault(pub String);

/// The job was paused, cancelled or lost its lease, and gave up between two batches.
#[derive(Debug, thiserror::Error)]
#[error("stopped before the end")]
pub struct Stopped;

pub trait Lasting<T> {
    fn lasting(self) -> anyhow::Result<T>;
}

impl<T, E: Into<anyhow::Error>> Lasting<T> for Result<T, E> {
    fn lasting(self) -> anyhow::Result<T> {
        self.map_err(|error| LastingFault(format!("{:#}", error.into())).into())
    }
}

pub fn is_lasting(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.is::<LastingFault>())
}
