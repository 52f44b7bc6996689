//! A plan job, which works out what an operation would change and stores that.

use anyhow::Result;

use super::plan_store::PostgresPlanStore;
use super::{JobContext, JobEnd};
use crate::maintain;

pub async fn run(job: &JobContext<'_>) -> Result<JobEnd> {
    let Some(request) = job.attempt.begin_plan().await? else { return Ok(JobEnd::LeaseLost) };
    let (catalog, name) = (job.catalogs.get(job.catalog).await?, job.table()?);
    let store = PostgresPlanStore(job);
    match maintain::plan(&store.operation_context(&*catalog, &name), request.kind, request.automatic).await {
        Ok(proposal) => job.attempt.finish_plan(&proposal).await.map(JobEnd::from_final_write),
        Err(error) => store.refuse_or_retry(error).await,
    }
}
