//! Runs one attempt at a claimed job: keeps its lease renewed, and records how it ended.

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use futures::FutureExt;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::Worker;
use super::jobs::{JobContext, JobEnd, error_text};
use super::slots::Slot;
use crate::db::api::queue::{Attempt, Job};
use crate::db::code_of;
use crate::fault::{self, Stopped};
use crate::record::CatalogConfig;
use crate::runtime::batch::while_idle;

pub async fn run(worker: &Worker, catalog: &CatalogConfig, job: Job, slot: &Slot) {
    let target = job.table.as_ref().map_or(&catalog.name, |table| &table.full_name);
    let kind: &str = job.kind.into();
    let span = tracing::info_span!("job", id = job.job_id, attempt = job.attempt, kind, target);
    async {
        let started = worker.metrics.job_started();
        let (attempt, stop) = (&worker.queue.attempt(&job), &worker.stop_jobs.child_token());
        let Worker { catalogs, runtime, scans, loading_others, .. } = worker;
        let context =
            JobContext { claimed: &job, slot, catalog, attempt, catalogs, runtime, scans, loading_others, stop };
        let work = AssertUnwindSafe(Box::pin(async {
            stop.run_until_cancelled(while_idle(slot.acquire_permit())).await.ok_or(Stopped)??;
            context.run().await
        }));
        let result = tokio::select! {
            result = work.catch_unwind() => result.unwrap_or_else(|panic| Err(anyhow!("internal error: {}", panic_message(&*panic)))),
            never = heartbeat(attempt, worker.queue.lease, stop) => never,
        };
        // Ends any blocking work that the job left behind.
        stop.cancel();
        let outcome = record_end(attempt, result).await;
        worker.metrics.job_ended(job.kind, outcome, started);
    }
    .instrument(span)
    .await
}

/// Renews the lease until it is dropped, and cancels `stop` once this attempt may no longer run.
async fn heartbeat<T>(attempt: &Attempt, lease: Duration, stop: &CancellationToken) -> T {
    let mut renewed = Instant::now();
    loop {
        tokio::time::sleep((lease / 3).min(Duration::from_secs(2))).await;
        let asked = Instant::now();
        match attempt.renew_lease().await {
            Ok(true) => renewed = asked,
            Ok(false) => stop.cancel(),
            Err(error) => {
                tracing::warn!("cannot renew the lease: {error}");
                if renewed.elapsed() > lease {
                    stop.cancel();
                }
            }
        }
    }
}

/// Releases or fails the job if it ended in an error. Returns the `outcome` label of the metrics.
async fn record_end(attempt: &Attempt, result: Result<JobEnd>) -> &'static str {
    let (outcome, written) = match result {
        Ok(JobEnd::Succeeded) => ("succeeded", Ok(true)),
        Ok(JobEnd::Skipped) => ("skipped", Ok(true)),
        Ok(JobEnd::LeaseLost) => ("refused", Ok(true)),
        Err(error) if fault::is_caused_by::<Stopped>(&error) => ("stopped", attempt.release_job().await),
        Err(error) => {
            let message = error_text(&error);
            tracing::info!("{message}");
            // Class 22 is a data exception: Postgres would reject the same data again.
            let is_bad_data = code_of(&error).is_some_and(|code| code.starts_with("22"));
            ("failed", attempt.fail_job(&message, is_bad_data || fault::is_permanent(&error)).await)
        }
    };
    match written {
        Ok(_) => tracing::info!(outcome, "job ended"),
        Err(error) => {
            tracing::warn!("cannot record the job's end, so it will run again when its lease is over: {error:#}")
        }
    }
    outcome
}

fn panic_message(panic: &(dyn std::any::Any + Send)) -> &str {
    let literal = panic.downcast_ref::<&str>().copied();
    literal.or_else(|| panic.downcast_ref::<String>().map(String::as_str)).unwrap_or("a panic")
}
