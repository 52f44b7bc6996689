//! A plan's record in Postgres, as one attempt at one job reads and writes it.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::{JobContext, JobEnd, error_text, sanitise};
use crate::catalog::{Catalog, TableRef};
use crate::fault::{self, Refused, Stopped};
use crate::maintain::{OperationContext, PlanStore};
use crate::record::plan::{CommitLock, FileOutcome, GroupFile, PlanContext, PlanFile, Progress};
use crate::record::sample::Description;

pub struct PostgresPlanStore<'a>(pub &'a JobContext<'a>);

impl PostgresPlanStore<'_> {
    pub fn operation_context<'a>(&'a self, catalog: &'a dyn Catalog, name: &'a TableRef) -> OperationContext<'a> {
        OperationContext { catalog, name, runtime: self.0.runtime, store: self, stop: self.0.stop }
    }

    /// Ends the plan as refused if a retry is pointless. Any other error is returned, so that the job is retried.
    pub async fn refuse_or_retry(&self, error: anyhow::Error) -> Result<JobEnd> {
        if !fault::is_permanent(&error) {
            return Err(error);
        }
        let cause = error_text(&error);
        tracing::info!(by_guard = fault::is_caused_by::<Refused>(&error), "the plan was refused: {cause}");
        self.0.attempt.refuse_plan(&cause).await.map(JobEnd::from_final_write)
    }
}

/// Fails with [`Stopped`] if Postgres gave no answer because this attempt has lost its lease.
fn answered<T>(answer: Option<T>) -> Result<T> {
    answer.ok_or_else(|| Stopped.into())
}

/// Fails with [`Stopped`] if Postgres rejected a write for the same reason.
fn accepted(was_accepted: bool) -> Result<()> {
    answered(was_accepted.then_some(()))
}

#[async_trait]
impl PlanStore for PostgresPlanStore<'_> {
    async fn plan_context(&self, table: &Description) -> Result<PlanContext> {
        let mut loading = None;
        loop {
            let (mut context, others) = answered(self.0.attempt.plan_context(table).await?)?;
            others.refuse_unlisted(&context.location)?;
            if others.unchecked.is_empty() {
                drop(loading);
                context.overlapping_locations.extend(self.0.unscanned_overlaps(&others, &context.location).await?);
                context.no_delete_reason =
                    context.no_delete_reason.or_else(|| others.unreadable_reason(&context.location));
                for folder in &context.owned_folders {
                    others.refuse_unlisted(folder)?;
                    let is_shared = !self.0.unscanned_overlaps(&others, folder).await?.is_empty();
                    let reason = is_shared.then(|| format!("a new table shares {folder}, one of its owned_locations"));
                    context.no_delete_reason = context.no_delete_reason.or(reason).or(others.unreadable_reason(folder));
                }
                return Ok(context);
            }
            if loading.is_none() {
                // Asks again afterwards, since the job that held the lock may have loaded them all.
                loading = Some(self.0.loading_others.lock().await);
                continue;
            }
            let checks = Box::pin(self.0.check_references(&others.unchecked, context.now)).await;
            accepted(self.0.attempt.record_references(&checks).await?)?;
        }
    }

    async fn add_files(&self, files: &[PlanFile]) -> Result<()> {
        accepted(self.0.attempt.add_plan_files(files).await?)
    }

    async fn pending_files(&self, after_number: i64, at_most: usize) -> Result<Vec<PlanFile>> {
        answered(self.0.attempt.pending_files(after_number, at_most as i32).await?)
    }

    async fn confirm(&self) -> Result<()> {
        accepted(self.0.attempt.renew_lease().await?)
    }

    async fn record_intent(
        &self,
        intent: Option<&Value>,
        removed_snapshots: usize,
        blocks_deletes: bool,
    ) -> Result<()> {
        accepted(self.0.attempt.record_intent(intent, removed_snapshots as i64, blocks_deletes).await?)
    }

    async fn record_files(&self, outcomes: &[FileOutcome]) -> Result<()> {
        let scrubbed = |file: &FileOutcome| FileOutcome { error: file.error.as_deref().map(sanitise), ..*file };
        accepted(self.0.attempt.record_files(&outcomes.iter().map(scrubbed).collect::<Vec<_>>()).await?)
    }

    async fn add_inputs(&self, files: &[GroupFile]) -> Result<()> {
        accepted(self.0.attempt.add_plan_files(files).await?)
    }

    async fn group_inputs(&self) -> Result<Vec<GroupFile>> {
        answered(self.0.attempt.group_inputs().await?)
    }

    async fn acquire_commit_lock(&self) -> Result<CommitLock> {
        answered(self.0.attempt.acquire_commit_lock().await?)
    }

    async fn resolve_commit(&self, landed: Option<&Progress>) -> Result<()> {
        accepted(self.0.attempt.resolve_commit(landed.unwrap_or(&Progress::default())).await?)
    }

    async fn release_commit_lock(&self) -> Result<()> {
        accepted(self.0.attempt.release_commit_lock().await?)
    }
}
