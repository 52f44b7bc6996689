//! Scans a table into a sample of facts. Nothing here knows of Postgres or of thresholds, or writes to storage.

mod cache;
mod describe;
mod files;
#[cfg(feature = "lance")]
pub mod lance;
pub mod loaded;
mod measure;
mod summary;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, ensure};
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

pub use self::cache::ManifestCache;
pub use self::describe::{describe, snapshots};
pub use self::summary::is_candidate;
use crate::catalog::{Catalog, TableRef};
use crate::fault::Stopped;
use crate::gc::{self, Classification, Extent, OrphanSearch};
use crate::iceberg::Table;
use crate::record::clustering::ClusterBy;
use crate::record::sample::{FileFacts, PartitionFact, Sample, ScanSettings, WORST_ROWS};
use crate::runtime::Runtime;
use crate::runtime::batch::Batches;
use crate::runtime::probe::BatchedProbe;
use crate::runtime::session::Session;
use crate::storage;

/// A quick scan of more manifests than this is a large one.
const SMALL_MANIFESTS_BYTES: u64 = 1 << 20;

/// The DuckDB probes of a worker's scans, each of which runs once over a batch of tables.
pub struct Probes {
    partitions: BatchedProbe<FileFacts>,
    classes: BatchedProbe<Classification>,
}

impl Probes {
    pub fn new(runtime: &Runtime, batches: &Batches) -> Probes {
        Probes {
            partitions: runtime.batched(files::PARTITIONS, batches),
            classes: runtime.batched(Classification::WITH_PARTS, batches),
        }
    }
}

/// Scans one Iceberg table.
pub struct Scanner<'a> {
    runtime: &'a Runtime,
    probes: Option<&'a Probes>,
    cache: Option<ManifestCache>,
    /// With none, clustering is measured by the table's sort order.
    pub cluster_by: Option<ClusterBy>,
    pub keeps_clustering: bool,
    /// How many of the worst partitions a sample lists.
    partition_rows: usize,
    /// Awaited before a listing or many manifests, which may take more memory than the table's metadata suggested.
    pub become_large: Option<Box<dyn Fn() -> BoxFuture<'a, Result<()>> + Send + Sync + 'a>>,
}

/// Returns the partitions that have mergeable files, as advice counts them, those with the most first.
pub async fn mergeable_partitions(
    runtime: &Runtime,
    table: &Table,
    settings: ScanSettings,
    at_most: usize,
) -> Result<Vec<PartitionFact>> {
    let scanner = Scanner {
        runtime,
        probes: None,
        cache: None,
        cluster_by: None,
        keeps_clustering: true,
        partition_rows: at_most,
        become_large: None,
    };
    let mut partitions = scanner.quick_only(table, settings).await?.files.worst_partitions;
    partitions.retain(|partition| partition.mergeable_files > 0);
    Ok(partitions)
}

impl<'a> Scanner<'a> {
    /// Creates a scanner whose quick scans start from `cache`, and whose samples carry an update to it.
    pub fn new(runtime: &'a Runtime, probes: &'a Probes, cache: ManifestCache) -> Scanner<'a> {
        Scanner {
            runtime,
            probes: Some(probes),
            cache: Some(cache),
            cluster_by: None,
            keeps_clustering: false,
            partition_rows: WORST_ROWS,
            become_large: None,
        }
    }

    /// Measures the current snapshot from its manifests.
    ///
    /// A file may be missing because a commit and an expiry have just replaced it. Both tiers then reload once.
    pub async fn quick(
        &self,
        catalog: &dyn Catalog,
        name: &TableRef,
        table: &Table,
        settings: ScanSettings,
        stop: &CancellationToken,
    ) -> Result<Sample> {
        let scanning = Box::pin(async {
            match self.quick_only(table, settings).await {
                Err(error) if storage::is_missing(&error) => match reload(catalog, name, table).await? {
                    fresh if fresh.fingerprint == table.fingerprint => Err(error),
                    fresh => self.quick_only(&fresh, settings).await,
                },
                outcome => outcome,
            }
        });
        until_stopped(stop, scanning).await
    }

    /// Measures the table and finds its orphans. `overlapping_locations` are those of other known tables.
    ///
    /// Storage is listed before the table is loaded again, so a file committed meanwhile is never taken for an orphan.
    pub async fn deep(
        &self,
        catalog: &dyn Catalog,
        name: &TableRef,
        table: &Table,
        settings: ScanSettings,
        overlapping_locations: &[String],
        stop: &CancellationToken,
    ) -> Result<Sample> {
        let scanning =
            Box::pin(async {
                self.become_large().await?;
                let (mut session, cutoff) = (self.runtime.session(), gc::cutoff(settings.orphan_min_age_days));
                let search =
                    match OrphanSearch::list(&mut session, table, cutoff, overlapping_locations, Extent::Everything)
                        .await
                    {
                        Ok(search) => search,
                        Err(error) => {
                            let sample = self.quick(catalog, name, table, settings, stop).await?;
                            return Ok(Sample { deep_error: Some(format!("{error:#}")), ..sample });
                        }
                    };
                let table = reload(catalog, name, table).await?;
                let mut outcome = self.both_tiers(&mut session, &table, settings, &search).await;
                if matches!(&outcome, Err(error) | Ok((_, Some(error))) if storage::is_missing(error)) {
                    let fresh = reload(catalog, name, &table).await?;
                    if fresh.fingerprint != table.fingerprint {
                        let reset =
                        "DELETE FROM reachable_files; DELETE FROM manifest_partitions; DELETE FROM excluded_folders;
                        DELETE FROM history_manifests";
                        session.query(|db| db.execute_batch(reset)).await?;
                        outcome = self.both_tiers(&mut session, &fresh, settings, &search).await;
                    }
                }
                let (sample, deep_error) = outcome?;
                Ok(Sample { deep_error: deep_error.map(|error| format!("{error:#}")), ..sample })
            });
        until_stopped(stop, scanning).await
    }

    async fn become_large(&self) -> Result<()> {
        let Some(become_large) = &self.become_large else { return Ok(()) };
        become_large().await
    }

    async fn quick_only(&self, table: &Table, settings: ScanSettings) -> Result<Sample> {
        let current = self.runtime.reader().current_manifests(table).await?;
        let bytes = current.manifests.iter().map(|listed| listed.bytes.map_or(u64::MAX, i64::unsigned_abs));
        if bytes.fold(0, u64::saturating_add) > SMALL_MANIFESTS_BYTES {
            self.become_large().await?;
        }
        self.measure(&mut self.runtime.session(), table, settings, &current, None).await
    }

    /// Returns the sample, and the error that stopped its deep tier if one did.
    async fn both_tiers(
        &self,
        session: &mut Session,
        table: &Table,
        settings: ScanSettings,
        search: &OrphanSearch,
    ) -> Result<(Sample, Option<anyhow::Error>)> {
        let current = self.runtime.reader().current_manifests(table).await?;
        let must_be_listed = search.must_be_listed(table, &current.manifests);
        let sample = self.measure(session, table, settings, &current, Some(must_be_listed)).await?;
        let batch = self.probes.map(|probes| &probes.classes);
        Ok(match search.finish(session, self.runtime.reader(), table, &current, Some(&sample.snapshots), batch).await {
            Ok(mut orphans) => {
                orphans.trash = Some(search.trash_entries().await?);
                (Sample { orphans: Some(orphans), ..sample }, None)
            }
            Err(error) => (sample, Some(error)),
        })
    }
}

/// Loads the table again. Fails if it was dropped, moved or replaced, so that the job is retried from the start.
async fn reload(catalog: &dyn Catalog, name: &TableRef, table: &Table) -> Result<Table> {
    let mut fresh = catalog.load(name).await?.context("the table was dropped while it was scanned")?;
    let is_same = fresh.root() == table.root() && fresh.metadata.table_uuid == table.metadata.table_uuid;
    ensure!(is_same, "the table was moved or replaced while it was scanned");
    fresh.paths = fresh.paths.owning(table.paths.owned().to_vec()).into();
    fresh.mirror = fresh.mirror.or_else(|| table.mirror.clone());
    Ok(fresh)
}

/// Runs a scan until `stop` is cancelled. Dropping a scan aborts its requests and interrupts its query.
///
/// Callers box the scan: its state is large, and a debug build copies it into the stack frame of every caller.
async fn until_stopped<T>(stop: &CancellationToken, work: impl Future<Output = Result<T>>) -> Result<T> {
    stop.run_until_cancelled(work).await.unwrap_or_else(|| Err(Stopped.into()))
}
