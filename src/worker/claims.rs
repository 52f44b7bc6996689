//! The claim loop, which keeps a worker's slots full of jobs.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::task::JoinSet;

use super::{Worker, attempt, housekeeping};
use crate::db::Unavailable;
use crate::db::api::queue::{Claim, QueuePosition, Room};
use crate::record::JobKind;

/// How long a claim waits for more slots to be free, so that it takes many jobs and not a few.
const ROOM_WAIT: Duration = Duration::from_millis(10);

/// Where in the queue a worker looks for its next job.
#[derive(Default)]
struct Cursor {
    position: Option<QueuePosition>,
    rewind_at: Option<Instant>,
}

/// Claims and starts jobs until the worker shuts down or, if it drains, until none is left.
pub async fn repeat(worker: &Arc<Worker>, running: &mut JoinSet<()>) -> Result<()> {
    let mut cursor = Cursor::default();
    while !worker.shutdown.is_cancelled() {
        while running.try_join_next().is_some() {}
        let (room, mut idle) = (worker.slots.room(), worker.options.poll);
        if room.jobs > 0 {
            // A batch that is not full waits for this claim's jobs.
            let claiming = worker.batches.start_job();
            let claimed = claim(worker, room, &mut cursor).await;
            let started = claimed.map(|claim| claim.map(|claim| start(worker, claim, running)));
            drop(claiming);
            match started {
                Ok(Some(JobKind::Scan)) => idle = Duration::ZERO,
                Ok(Some(_)) => continue,
                Ok(None) if worker.drains() && running.is_empty() => {
                    match worker.queue.has_work_left(&worker.filter).await {
                        Ok(false) if housekeeping::queue_automatic(worker).await => continue,
                        Ok(false) => return Ok(()),
                        _ => idle = idle.min(Duration::from_millis(100)),
                    }
                }
                Ok(None) => {}
                Err(error) if error.is::<Unavailable>() => {
                    tracing::warn!("cannot claim a job: {error}");
                    idle = Duration::from_secs(1);
                }
                Err(error) => return Err(error.context("cannot claim a job")),
            }
        }
        let next_claim = async {
            if !idle.is_zero() {
                tokio::select! {
                    Some(_) = running.join_next() => {}
                    () = worker.slots.more_room_than(room), if room.background_jobs == 0 => {}
                    () = tokio::time::sleep(idle) => {}
                }
            }
            _ = tokio::time::timeout(ROOM_WAIT, worker.slots.room_for_a_batch()).await;
        };
        // A wake-up sent since the claim began is kept by `wake`, so none is lost.
        tokio::select! {
            () = worker.wake.notified() => {}
            () = next_claim => {}
            () = worker.shutdown.cancelled() => {}
        }
    }
    Ok(())
}

/// Claims the next jobs after the last ones claimed. It searches from the queue's start when the worker was woken, when
/// that finds nothing, and every few seconds.
async fn claim(worker: &Worker, room: Room, cursor: &mut Cursor) -> Result<Option<Claim>> {
    let rewind = worker.rewind.swap(false, Ordering::SeqCst) || cursor.rewind_at.is_none_or(|at| at <= Instant::now());
    // Without room for background work, only a wake-up can have brought something that may run.
    if !rewind && room.background_jobs == 0 && cursor.position.is_some_and(QueuePosition::is_background) {
        return Ok(None);
    }
    let mut claim = None;
    if !rewind && cursor.position.is_some() {
        claim = worker.queue.claim_jobs(&worker.name, &worker.filter, room, cursor.position).await?;
    }
    if claim.is_none() {
        let began = Instant::now();
        claim = worker.queue.claim_jobs(&worker.name, &worker.filter, room, None).await?;
        cursor.rewind_at =
            Some(Instant::now() + (began.elapsed() * 20).clamp(Duration::from_secs(1), Duration::from_secs(10)));
    }
    if claim.is_some() || room.background_jobs > 0 {
        cursor.position = claim.as_ref().map(|claim| claim.position);
    }
    Ok(claim)
}

/// Starts a claim's jobs, and returns their kind.
fn start(worker: &Arc<Worker>, Claim { catalog, jobs, position }: Claim, running: &mut JoinSet<()>) -> JobKind {
    let (catalog, kind) = (Arc::new(catalog), jobs[0].kind);
    // All are counted before any starts, so that the first to reach a batched call waits for the others.
    let counted: Vec<_> = jobs.into_iter().map(|job| (job, worker.batches.start_job())).collect();
    for (job, counted) in counted {
        let (slot, worker, catalog) =
            (worker.slots.take(&job, position.is_background()), worker.clone(), catalog.clone());
        running.spawn(async move { counted.run(Box::pin(attempt::run(&worker, &catalog, job, &slot))).await });
    }
    kind
}
