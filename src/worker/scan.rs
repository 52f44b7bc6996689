//! A scan job: loads a table, asks Postgres whether and how to probe it, and stores the sample.

use std::sync::Arc;

use anyhow::Result;
use futures::FutureExt;
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Worker;
use super::job::{Ending, Job, storable};
use crate::catalog::Format;
use crate::db::queue::array;
use crate::probe::{self, Memory, ProbeSettings};

#[derive(Deserialize)]
struct Orders {
    deep: bool,
    settings: ProbeSettings,
    neighbours: Vec<String>,
    remembered: Option<String>,
}

pub async fn run(worker: &Worker, job: &Job, stop: &CancellationToken) -> Result<Ending> {
    let (catalog, name) = (worker.catalogs.get(&job.catalog).await?, job.table()?);
    if name.format == Format::Lance {
        #[cfg(feature = "lance")]
        return Box::pin(super::dataset::scan(worker, job, &*catalog, &name)).await;
        #[cfg(not(feature = "lance"))]
        return crate::catalog::lance_is_left_out();
    }
    let table = catalog.load(&name).await?;
    let description = json!(table.as_ref().map(probe::describe));
    let orders: Option<Orders> = worker.queue.fenced("begin_scan", job.attempt, vec![description]).await?;
    let (Some(table), Some(orders)) = (table, orders) else { return Ok(Ending::Skipped) };

    let prober = worker.prober.remembering(memory(worker, job, orders.remembered));
    let mut sample = if orders.deep {
        prober.deep(&*catalog, &name, &table, orders.settings, &orders.neighbours, stop).await?
    } else {
        prober.quick(&*catalog, &name, &table, orders.settings, stop).await?
    };
    sample.deep_error = sample.deep_error.as_deref().map(storable);
    let args = vec![json!(orders.settings), serde_json::to_value(sample)?];
    worker.queue.fenced("finish_scan", job.attempt, args).await.map(Ending::of_write)
}

fn memory(worker: &Worker, job: &Job, total: Option<String>) -> Memory {
    let (db, job_id) = (worker.queue.db().clone(), job.attempt.job_id);
    let recall = move |keys: Vec<String>| {
        let db = db.clone();
        async move { db.value("icepatrol_private.recall_manifests($1, $2)", &[json!(job_id), array(&keys)]).await }
            .boxed()
    };
    Memory { total, recall: Arc::new(recall) }
}
