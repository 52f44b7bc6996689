//! Runs blocking work off the async threads, so that a slow disk or a huge table stalls no other job.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;

thread_local!(static MAY_BLOCK: Cell<bool> = const { Cell::new(false) });

/// Runs `work` on a blocking thread: the current one, inside [`Storage::in_sequence`](super::Storage::in_sequence).
pub async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    if MAY_BLOCK.get() { Ok(work()) } else { in_turn(work).await }
}

/// Runs `work` on a blocking thread, once few others have only just begun. A hundred busy threads would contend for the
/// allocator, and keep the async threads from the cores. Work that outlasts its turn, as on a slow disk, goes on uncounted.
async fn in_turn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    const TURN: Duration = Duration::from_millis(2);
    static TURNS: LazyLock<Semaphore> =
        LazyLock::new(|| Semaphore::new(2 * std::thread::available_parallelism().map_or(1, usize::from)));
    // A task of its own gives the turn back even if the caller stops polling.
    let taking_turn = tokio::spawn(async {
        let turn = TURNS.acquire().await?;
        let mut working = spawn_blocking(work);
        if let Ok(output) = tokio::time::timeout(TURN, &mut working).await {
            return Ok(output?);
        }
        drop(turn);
        Ok(working.await?)
    });
    AbortOnDropHandle::new(taking_turn).await?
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
    in_turn(blocking).await
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn calls_that_are_stuck_or_are_no_longer_polled_hold_up_no_other() {
        let lock = std::sync::Arc::new(tokio::sync::RwLock::new(()));
        let _held = lock.write().await;
        let stuck = |_| {
            let lock = lock.clone();
            Box::pin(run(move || drop(lock.blocking_read())))
        };
        let mut calls = Vec::from_iter((0..300).map(stuck));
        assert!(calls.iter_mut().all(|call| call.now_or_never().is_none()));
        assert_eq!(tokio::time::timeout(Duration::from_secs(60), run(|| 7)).await.unwrap().unwrap(), 7);
    }
}
