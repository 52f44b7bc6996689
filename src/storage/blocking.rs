//! Runs blocking work off the async threads, so that a slow disk or a huge table stalls no other job.

use std::cell::Cell;
use std::sync::LazyLock;

use anyhow::Result;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::spawn_blocking;

thread_local!(static MAY_BLOCK: Cell<bool> = const { Cell::new(false) });

/// Runs `work` on a blocking thread: the current one, inside [`Storage::in_sequence`](super::Storage::in_sequence).
pub async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    if MAY_BLOCK.get() { Ok(work()) } else { Ok(spawn_blocking(work).await?) }
}

/// Runs a piece of a large job on a thread of low priority, so that the worker's small jobs get the cores first.
pub async fn run_low_priority<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    // A thread cannot raise its priority again, so these have a pool of their own.
    static POOL: LazyLock<Runtime> = LazyLock::new(|| {
        let pool = Builder::new_current_thread().on_thread_start(lower_priority).build();
        pool.expect("a runtime without drivers or threads asks the system for nothing")
    });
    Ok(POOL.spawn_blocking(work).await?)
}

/// Lowers the calling thread's priority. Only Linux has one for each thread.
pub(super) fn lower_priority() {
    if cfg!(target_os = "linux") {
        _ = rustix::process::nice(10);
    }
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
