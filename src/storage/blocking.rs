//! Runs blocking work off the async threads, so that a slow disk stalls no other job.

use std::cell::Cell;

use anyhow::Result;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

thread_local!(static MAY_BLOCK: Cell<bool> = const { Cell::new(false) });

/// Runs `work` on a blocking thread: the current one, inside [`Storage::in_sequence`](super::Storage::in_sequence).
pub async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    if MAY_BLOCK.get() { Ok(work()) } else { Ok(spawn_blocking(work).await?) }
}

pub(super) async fn on_one_thread<T: Send + 'static>(steps: impl Future<Output = T> + Send + 'static) -> Result<T> {
    let steps = Box::pin(steps);
    let blocking = move || {
        MAY_BLOCK.set(true);
        let output = Handle::current().block_on(steps);
        MAY_BLOCK.set(false);
        output
    };
    Ok(spawn_blocking(blocking).await?)
}
