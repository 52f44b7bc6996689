//! Fetches and decodes manifests for all of a worker's scans, within one budget of memory and cores.

mod counting;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use futures::executor::block_on;
use futures::future::Either;
use futures::stream::{self, BoxStream};
use tokio::sync::Semaphore;
use tokio::task::unconstrained;
use tokio_util::task::AbortOnDropHandle;

use self::counting::CountCache;
use crate::fault::{Mark, is_permanent};
use crate::iceberg::Table;
use crate::iceberg::manifest::Manifest;
use crate::iceberg::manifest_list::{self, MANIFEST_LIMIT, ManifestRef};
use crate::iceberg::metadata::Snapshot;
use crate::storage::blocking;

/// How many reads one scan makes at a time. The semaphores are fair, so a scan waits behind no more of another's.
pub const IN_FLIGHT: usize = 32;
/// The size assumed for a file whose size is not known before it is fetched.
const ASSUMED_BYTES: u64 = 256 << 10;
/// A file up to this size is decoded at once, so a small table does not wait for a core behind a huge one.
const SMALL_BYTES: u64 = 16 << 10;
/// How many such files one thread reads from a disk in a row.
const SMALL_IN_A_ROW: usize = 16;

#[derive(Clone)]
pub struct ManifestReader {
    /// One permit for each KiB of a file as stored.
    memory: Arc<Semaphore>,
    /// The same for reads of up to [`ASSUMED_BYTES`], which so never queue behind a huge table's manifests.
    small_memory: Arc<Semaphore>,
    /// The most permits that one file takes, so that even a huge file can be read, with others beside it.
    max_permits: u64,
    cores: Arc<Semaphore>,
    /// Limits the small files that are decoded at a time, since even one of those may inflate to many megabytes.
    small_decoders: Arc<Semaphore>,
    counts: Arc<CountCache>,
}

/// A snapshot's manifests.
pub struct ManifestList {
    pub manifests: Vec<ManifestRef>,
    /// The manifest list's path, if it may be truncated: see [`manifest_list::is_whole`].
    pub truncated: Option<String>,
}

impl ManifestReader {
    pub fn new(memory_bytes: u64) -> ManifestReader {
        let permits = (memory_bytes >> 10).clamp(2, u32::MAX.into());
        ManifestReader {
            memory: Semaphore::new(permits as usize).into(),
            small_memory: Semaphore::new(permits.div_ceil(2) as usize).into(),
            max_permits: permits / 2,
            cores: Semaphore::new(super::cores()).into(),
            small_decoders: Semaphore::new(2 * super::cores()).into(),
            counts: Arc::default(),
        }
    }

    /// Reads the current snapshot's manifest list.
    pub async fn current_manifests(&self, table: &Table) -> Result<ManifestList> {
        match table.metadata.current_snapshot() {
            Some(snapshot) => self.manifest_list(table, snapshot, |_| true).await,
            None => Ok(ManifestList { manifests: Vec::new(), truncated: None }),
        }
    }

    /// Reads a snapshot's manifest list, and returns the manifests whose path `keep` accepts.
    ///
    /// If the list and the snapshot summary disagree, it counts the manifests' entries to see which is wrong.
    pub fn manifest_list<Keep>(
        &self,
        table: &Table,
        snapshot: &Snapshot,
        mut keep: Keep,
    ) -> impl Future<Output = Result<ManifestList>> + use<Keep>
    where
        Keep: FnMut(&str) -> bool + Send + 'static,
    {
        let (reader, table, snapshot) = (self.clone(), table.clone(), snapshot.clone());
        async move {
            let (mut manifests, mut truncated) = (reader.listed_manifests(&table, &snapshot).await?, None);
            if let Some(path) = &snapshot.manifest_list
                && !manifest_list::agrees_with_summary(&snapshot, &manifests)
            {
                match reader.count_snapshot(&table, &snapshot, &manifests).await {
                    // Once its listed length is corrected, a manifest passes its own check whatever its listed counts.
                    Ok(Some(counts)) => {
                        manifests.iter_mut().zip(counts).for_each(|(listed, found)| listed.bytes = Some(found.length))
                    }
                    Err(error) if !is_permanent(&error) => return Err(error),
                    _ if manifests.is_empty() => {
                        let file = table.paths.locate(path).permanent()?;
                        let files = manifest_list::claimed_files(&snapshot);
                        let cause = anyhow!("it is truncated: it is empty, but its snapshot has {files} files");
                        return Err(cause.context(format!("cannot read {file}"))).permanent();
                    }
                    // A manifest is damaged. The caller gets that error when it reads the manifest, if it needs it.
                    Err(_) => truncated = Some(path.clone()),
                    // Files are missing, so a manifest that is shorter than listed must not pass on its listed counts.
                    Ok(None) => {
                        manifests.iter_mut().for_each(|it| (it.live_files, it.deleted_files) = (None, None));
                        truncated = Some(path.clone());
                    }
                }
            }
            manifests.retain(|manifest| keep(&manifest.path));
            Ok(ManifestList { manifests, truncated })
        }
    }

    /// Reads a snapshot's manifest list without checking it for truncation.
    async fn listed_manifests(&self, table: &Table, snapshot: &Snapshot) -> Result<Vec<ManifestRef>> {
        let Some(path) = &snapshot.manifest_list else {
            let (id, file) = (snapshot.snapshot_id, &table.metadata_location);
            let unnamed = || format!("snapshot {id} in {file} names no manifests");
            let paths = snapshot.manifests.clone().with_context(unnamed).permanent()?;
            return Ok(paths.into_iter().map(ManifestRef::at).collect());
        };
        if snapshot.key_id.is_some() {
            return Err(anyhow!("cannot read {path}: it is encrypted, which is unsupported")).permanent();
        }
        self.read(table, path, None, manifest_list::read).await
    }

    /// Fetches the manifests, and calls `decode` with each one and its position. The results come in any order.
    pub fn manifests<T: Send + 'static>(
        &self,
        table: &Table,
        manifests: Vec<ManifestRef>,
        decode: impl Fn(&Manifest, usize) -> Result<T> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let (reader, table, decode) = (self.clone(), table.clone(), Arc::new(decode));
        let is_small = |listed: &ManifestRef| listed.bytes.is_some_and(|bytes| bytes.unsigned_abs() <= SMALL_BYTES);
        let mut manifests = manifests.into_iter().enumerate().peekable();
        let is_local = table.storage.is_local();
        let groups = std::iter::from_fn(move || {
            let mut group = vec![manifests.next()?];
            while is_local && group.len() < SMALL_IN_A_ROW && is_small(&group[0].1) {
                let Some(next) = manifests.next_if(|(_, listed)| is_small(listed)) else { break };
                group.push(next);
            }
            Some(group)
        });
        let reads = groups.map(move |group| {
            let files = group.into_iter().map(|(position, listed)| {
                let (decode, path, bytes) = (decode.clone(), listed.path.clone(), listed.bytes);
                (path, bytes, move |file: &[u8]| decode(&Manifest::open(&listed, file)?, position))
            });
            let (reader, table, files) = (reader.clone(), table.clone(), files.collect());
            async move { reader.read_each(&table, files).await }
        });
        let flatten = |group: Result<Vec<_>>| stream::iter(group.unwrap_or_else(|error| vec![Err(error)]));
        overlapped(reads).flat_map(flatten).boxed()
    }

    /// Fetches one manifest or manifest list, and decodes it. Errors of `decode` are permanent.
    pub async fn read<T: Send + 'static>(
        &self,
        table: &Table,
        recorded: &str,
        bytes: Option<i64>,
        decode: impl FnOnce(&[u8]) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.read_each(table, vec![(recorded.to_owned(), bytes, decode)]).await?.remove(0)
    }

    /// Fetches and decodes files one after another. Each is given by its recorded path, its size and its decoder.
    async fn read_each<T: Send + 'static>(
        &self,
        table: &Table,
        files: Vec<(String, Option<i64>, impl FnOnce(&[u8]) -> Result<T> + Send + 'static)>,
    ) -> Result<Vec<Result<T>>> {
        let sizes = files.iter().map(|(_, bytes, _)| bytes.map_or(ASSUMED_BYTES, i64::unsigned_abs));
        let total = sizes.sum::<u64>();
        let claim = (total >> 10).clamp(1, self.max_permits);
        let share = if total <= ASSUMED_BYTES { &self.small_memory } else { &self.memory };
        let memory = Arc::new(share.clone().acquire_many_owned(claim as u32).await?);
        let (own_table, small_decoders) = (table.clone(), self.small_decoders.clone());
        let fetching = table.storage.in_sequence(async move {
            let mut fetched = Vec::new();
            for (recorded, _, decode) in files {
                let fetch = async {
                    let file = own_table.paths.locate(&recorded).permanent()?;
                    let content = own_table.storage.read(&file, MANIFEST_LIMIT).await?;
                    let is_small = content.len() as u64 <= SMALL_BYTES;
                    let decode = move || decode(&content).with_context(|| format!("cannot read {file}")).permanent();
                    if !is_small {
                        return Ok(Either::Right(decode));
                    }
                    let decoders = small_decoders.clone();
                    // Only a running thread holds a permit, so those that wait for one cannot starve it of a thread.
                    let decoding = blocking::run(move || {
                        let _permit = block_on(unconstrained(decoders.acquire()))?;
                        decode()
                    });
                    decoding.await?.map(Either::Left)
                };
                fetched.push(fetch.await);
            }
            Ok(fetched)
        });
        let mut results = Vec::new();
        for file in fetching.await? {
            results.push(match file {
                Ok(Either::Left(decoded)) => Ok(decoded),
                Ok(Either::Right(decode)) => {
                    let held = (memory.clone(), self.cores.clone().acquire_owned().await?);
                    blocking::run_low_priority(move || (decode(), held).0).await?
                }
                Err(error) => Err(error),
            });
        }
        Ok(results)
    }
}

/// Runs the futures as concurrent tasks, so that they progress and release their permits while the consumer is busy.
pub fn overlapped<'a, T, F>(futures: impl Iterator<Item = F> + Send + 'a) -> BoxStream<'a, Result<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let tasks = stream::iter(futures).map(|future| AbortOnDropHandle::new(tokio::spawn(future)));
    tasks.buffer_unordered(IN_FLIGHT).map(|joined| joined?).boxed()
}
