//! A scan job: loads a table, asks Postgres whether and how to probe it, and stores the sample.

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Worker;
use super::job::{Ending, Job, storable};
use crate::probe::{self, ProbeSettings};

#[derive(Deserialize)]
struct Orders {
    deep: bool,
    settings: ProbeSettings,
    neighbours: Vec<String>,
}

pub async fn run(worker: &Worker, job: &Job, stop: &CancellationToken) -> Result<Ending> {
    let (catalog, name) = (worker.catalogs.get(&job.catalog).await?, job.table()?);
    let table = catalog.load(&name).await?;
    let description = json!(table.as_ref().map(probe::describe));
    let orders: Option<Orders> = worker.queue.fenced("begin_scan", job.attempt, vec![description]).await?;
    let (Some(table), Some(orders)) = (table, orders) else { return Ok(Ending::Skipped) };

    let mut sample = if orders.deep {
        worker.prober.deep(&*catalog, &name, &table, orders.settings, &orders.neighbours, stop).await?
    } else {
        worker.prober.quick(&*catalog, &name, &table, orders.settings, stop).await?
    };
    sample.deep_error = sample.deep_error.as_deref().map(storable);
    let args = vec![json!(orders.settings), serde_json::to_value(sample)?];
    worker.queue.fenced("finish_scan", job.attempt, args).await.map(Ending::of_write)
}
