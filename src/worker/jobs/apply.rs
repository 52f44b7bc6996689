//! An apply job, which carries out a stored plan.

use anyhow::Result;

use super::plan_store::PostgresPlanStore;
use super::{JobContext, JobEnd, sanitise};
use crate::record::plan::Outcome;
use crate::{catalog, maintain};

pub async fn run(job: &JobContext<'_>) -> Result<JobEnd> {
    let Some(plan) = job.attempt.begin_apply().await? else { return Ok(JobEnd::Skipped) };
    // Opens the catalog anew: the worker's shared one caches namespace locations, and a guard must see current ones.
    let (catalog, name) = (catalog::open(job.catalog).await?, job.table()?);
    let store = PostgresPlanStore(job);
    match maintain::apply(&store.operation_context(&*catalog, &name), plan).await {
        Ok(Outcome { done, error, pause_reason, orphans_left }) => {
            let [error, pause_reason] = [error, pause_reason].map(|text| text.as_deref().map(sanitise));
            let outcome = Outcome { done, error, pause_reason, orphans_left };
            job.attempt.finish_apply(&outcome).await.map(JobEnd::from_final_write)
        }
        Err(error) => store.refuse_or_retry(error).await,
    }
}
