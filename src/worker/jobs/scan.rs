//! A scan job, which loads a table, asks Postgres whether and how to scan it, and stores the sample.

use std::sync::Arc;

use anyhow::Result;
use futures::FutureExt;
use serde::Serialize;

use super::{JobContext, JobEnd, check, sanitise};
use crate::catalog::{Catalog, TableRef};
use crate::db::api::queue::Queue;
use crate::db::api::scans::{FinishedScan, LoadedScan, ReferenceCheck, ScanInstructions};
use crate::fault::is_permanent;
use crate::iceberg::Table;
use crate::record::sample::{ExternalReferences, OrphanFacts, Sample, ScanSettings};
use crate::runtime::Runtime;
use crate::runtime::batch::{BatchedCall, Batches, while_idle};
use crate::scan::loaded::{self, LoadedTable};
use crate::scan::{ManifestCache, Probes, Scanner};

/// A larger sample is stored as a batch of one, since the others would wait for it.
const LARGE_SAMPLE_BYTES: usize = 256 << 10;

/// The steps that a worker's scans take in batches.
pub struct ScanBatches {
    begin: BatchedCall<LoadedScan, Option<ScanInstructions>>,
    probes: Probes,
    finish: BatchedCall<FinishedScan, bool>,
    queue: Queue,
}

impl ScanBatches {
    pub fn new(batches: &Batches, runtime: &Runtime, queue: &Queue) -> ScanBatches {
        let (for_begin, for_finish) = (queue.clone(), queue.clone());
        ScanBatches {
            begin: batches.call(move |scans: Vec<_>| {
                let queue = for_begin.clone();
                async move { queue.begin_scans(&scans).await }
            }),
            probes: Probes::new(runtime, batches),
            finish: batches.call(move |scans: Vec<_>| {
                let queue = for_finish.clone();
                async move { queue.finish_scans(&scans).await }
            }),
            queue: queue.clone(),
        }
    }
}

pub async fn run(job: &JobContext<'_>) -> Result<JobEnd> {
    let (catalog, name) = (job.catalogs.get(job.catalog).await?, job.table()?);
    let (description, table) = loaded::load(&*catalog, &name).await?.unzip();
    job.slot.set_loaded(table.as_ref().is_none_or(LoadedTable::is_small));
    let instructions = job.scans.begin.join(job.attempt.loaded(description.as_ref())?).await?;
    let (Some(table), Some(instructions)) = (table, instructions) else { return Ok(JobEnd::Skipped) };
    let settings = instructions.settings;
    match table {
        LoadedTable::Iceberg(table) => {
            finish(job, settings, scan_iceberg(job, &*catalog, &name, *table, instructions).await?).await
        }
        #[cfg(feature = "lance")]
        LoadedTable::Lance(dataset) => {
            use anyhow::Context;

            use crate::scan::lance::{DatasetSettings, sample};

            let ScanInstructions { deep, compaction_fragment_cap, overlapping_locations, .. } = instructions;
            let overlapping = deep.then_some(&overlapping_locations[..]);
            let own_settings = DatasetSettings { common: settings, compaction_fragment_cap };
            let scanning = sample(job.runtime, &dataset, description.unwrap_or_default(), own_settings, overlapping);
            finish(job, settings, Box::pin(scanning).await.context("cannot scan the Lance dataset")?).await
        }
    }
}

async fn finish(
    job: &JobContext<'_>,
    settings: ScanSettings,
    mut sample: Sample<impl Serialize, impl Serialize>,
) -> Result<JobEnd> {
    sample.deep_error = sample.deep_error.as_deref().map(sanitise);
    let finished = job.attempt.finished(settings, &sample)?;
    drop(sample);
    let was_accepted = match finished.bytes() > LARGE_SAMPLE_BYTES {
        true => job.scans.queue.finish_scans(&[finished]).await? == [true],
        false => job.scans.finish.join(finished).await?,
    };
    Ok(JobEnd::from_final_write(was_accepted))
}

async fn scan_iceberg(
    job: &JobContext<'_>,
    catalog: &dyn Catalog,
    name: &TableRef,
    mut table: Table,
    ScanInstructions {
        deep,
        settings,
        overlapping_locations,
        owned_folders,
        cached_total,
        cluster_by,
        keeps_clustering,
        ..
    }: ScanInstructions,
) -> Result<Sample> {
    // A table whose folder cannot be listed is still measured. Every plan looks again, and refuses if it cannot.
    if let Err(error) = table.find_mirror().await {
        tracing::info!("{error:#}");
    }
    let mut scanner = Scanner::new(job.runtime, &job.scans.probes, manifest_cache(job, cached_total));
    (scanner.cluster_by, scanner.keeps_clustering) = (cluster_by, keeps_clustering);
    scanner.become_large = Some(Box::new(|| while_idle(job.slot.become_large()).boxed()));
    let with_owned = table.owning(&owned_folders)?;
    let sample = match deep {
        true => scanner.deep(catalog, name, &with_owned, settings, &overlapping_locations, job.stop).await,
        false => scanner.quick(catalog, name, &with_owned, settings, job.stop).await,
    };
    if deep && sample.as_ref().is_err_and(is_permanent) {
        let check = ReferenceCheck { report: read_references(job, &table).await, ..ReferenceCheck::default() };
        job.attempt.record_references(&[check]).await?;
    }
    if deep {
        check::after_deep_scan(job, &table, &sample).await?;
    }
    let mut sample = sample?;
    sample.orphans = sample.orphans.map(|orphans| OrphanFacts { owned_folders, ..orphans });
    sample.mirror_of = table.mirror.as_ref().map(|mirror| mirror.format);
    sample.references = match sample.orphans.as_mut().and_then(|orphans| orphans.references.take()) {
        None if deep => Some(read_references(job, &table).await),
        found => found,
    };
    Ok(sample)
}

/// Reads the external references of a table whose deep scan did not show them all.
async fn read_references(job: &JobContext<'_>, table: &Table) -> ExternalReferences {
    let found = Box::pin(job.runtime.references(table, &[])).await;
    ExternalReferences { error: found.error.as_deref().map(sanitise), ..found }
}

fn manifest_cache(job: &JobContext<'_>, total: Option<String>) -> ManifestCache {
    let attempt = job.attempt.clone();
    let load = move |keys: Vec<uuid::Uuid>| {
        let attempt = attempt.clone();
        async move { attempt.load_manifest_summaries(&keys).await }.boxed()
    };
    ManifestCache { total, load: Arc::new(load) }
}
