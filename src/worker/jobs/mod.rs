//! One file for each kind of job. A job asks Postgres what to do, hands the work to `scan`, `check` or `maintain`,
//! and stores the result.

mod apply;
mod check;
mod discover;
mod other_tables;
mod plan;
mod plan_store;
mod scan;
mod search;

use anyhow::{Context, Result, bail};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

pub use self::scan::ScanBatches;
use super::catalogs::Catalogs;
use super::slots::Slot;
use crate::catalog::TableRef;
use crate::db::api::queue::{Attempt, Job};
use crate::db::without_nul;
use crate::fault::Stopped;
use crate::record::{CatalogConfig, JobKind};
use crate::runtime::Runtime;
use crate::secret;

const MAX_ERROR_CHARS: usize = 2000;
const FAILURES_SHOWN: usize = 5;

/// What a running job works with.
pub struct JobContext<'a> {
    pub claimed: &'a Job,
    pub slot: &'a Slot,
    pub catalog: &'a CatalogConfig,
    pub attempt: &'a Attempt,
    pub catalogs: &'a Catalogs,
    pub runtime: &'a Runtime,
    pub scans: &'a ScanBatches,
    /// Held while a plan loads other tables, so that a worker's plans do not all load the same ones.
    pub loading_others: &'a Mutex<()>,
    pub stop: &'a CancellationToken,
}

/// How a job ended without an error, for the log and the metrics.
#[derive(Clone, Copy, Debug)]
pub enum JobEnd {
    Succeeded,
    Skipped,
    /// The job was cancelled or had passed to another worker, so nothing was written.
    LeaseLost,
}

impl JobEnd {
    /// Postgres rejects a job's final write only if the attempt has lost its lease.
    fn from_final_write(was_accepted: bool) -> JobEnd {
        if was_accepted { JobEnd::Succeeded } else { JobEnd::LeaseLost }
    }
}

impl JobContext<'_> {
    pub async fn run(&self) -> Result<JobEnd> {
        let ended = match self.claimed.kind {
            // An apply stops by itself between two changes. Dropped in the middle of one, it could not record it.
            JobKind::Apply => Some(Box::pin(apply::run(self)).await),
            // The rest only read, so they can be dropped at any point.
            JobKind::Plan => self.stop.run_until_cancelled(Box::pin(plan::run(self))).await,
            JobKind::Discover => self.stop.run_until_cancelled(discover::run(self)).await,
            JobKind::Scan => self.stop.run_until_cancelled(Box::pin(scan::run(self))).await,
            JobKind::Check => self.stop.run_until_cancelled(Box::pin(check::run(self))).await,
            JobKind::Search => self.stop.run_until_cancelled(Box::pin(search::run(self))).await,
            JobKind::Tick => bail!("a tick is a record of the schedule, and cannot be run"),
        };
        ended.unwrap_or_else(|| Err(Stopped.into()))
    }

    fn table(&self) -> Result<TableRef> {
        Ok(serde_json::from_str(&self.claimed.table.as_ref().context("the job names no table")?.reference)?)
    }
}

/// Returns an error with its causes, as it may be stored.
pub fn error_text(error: &anyhow::Error) -> String {
    sanitise(&format!("{error:#}"))
}

/// Removes secrets and NUL from a message, and limits its length.
fn sanitise(text: &str) -> String {
    without_nul(&secret::scrub(text)).chars().take(MAX_ERROR_CHARS).collect()
}

/// Joins the first few failures in one message. Returns `None` if there is none.
fn summarise(failures: &[String]) -> Option<String> {
    let mut text = failures[..failures.len().min(FAILURES_SHOWN)].join("; ");
    if failures.len() > FAILURES_SHOWN {
        text += &format!("; and {} more", failures.len() - FAILURES_SHOWN);
    }
    (!failures.is_empty()).then(|| sanitise(&text))
}
