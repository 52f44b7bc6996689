//! Reads, lists, writes, moves and deletes files, on local disk and in object stores. Nothing here may depend on a table
//! format, a catalog or Postgres: callers decide what is safe to delete.

pub mod blocking;
mod buffers;
pub mod cloud;
mod local;
pub mod location;
mod moves;
mod upload;
mod write;

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use crate::fault::{Mark, Permanent};
pub use cloud::Bucket;
use cloud::{Access, CONCURRENT_FILES};
pub use location::{Location, Scheme};
pub use moves::{Move, Moved, PendingMove};
pub use upload::Upload;

/// The catalog options that storage reads, apart from AWS's region and credentials.
pub const OPTION_KEYS: &str = "s3.endpoint s3.anonymous s3.force-virtual-addressing s3.path-style-access \
    s3.request-timeout s3.remote-signing-enabled s3.requester-pays \
    s3.sse.type s3.sse.key s3.sse.md5 s3.server-side-encryption s3.sse-kms-key-id \
    gcs.oauth2.token gcs.credentials-json gcs.service.host gcs.no-auth \
    gcs.user-project gcs.encryption-key gcs.decryption-key gcs.kms-key-name \
    adls.account-name adls.account-key adls.connection-string adls.sas-token adls.token adls.tenant-id \
    adls.client-id adls.client-secret adls.anon adls.account-host adls.blob-storage-authority adls.blob-storage-scheme";

/// How many objects are in each batch of a listing.
const LISTING_BATCH: usize = 4096;

/// Opens object stores with one catalog's or one table's credentials.
#[async_trait]
pub trait Buckets: Send + Sync {
    /// Returns the bucket of `location`, which is never local. It is called per request, so should cache.
    async fn open(&self, location: &Location) -> Result<Bucket>;
}

/// Access to the files of one catalog's tables: either local files or object stores, never both.
#[derive(Clone)]
pub struct Storage {
    /// `None` for local files.
    buckets: Option<Arc<dyn Buckets>>,
}

/// A file found by listing a folder.
#[derive(Clone, Debug)]
pub struct Object {
    /// Relative to the listed folder, exactly as the store spells it.
    pub path: String,
    pub bytes: u64,
    pub modified_at: Option<DateTime<Utc>>,
    pub kind: ObjectKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ObjectKind {
    File,
    /// An empty object that stands for a folder.
    Marker,
    /// A symbolic link. Listings never follow one.
    Link,
}

/// The folders and files directly inside a folder.
#[derive(Debug, Default)]
pub struct Children {
    pub folders: Vec<String>,
    pub files: Vec<Object>,
}

impl Storage {
    /// Returns storage that reaches only local files.
    pub fn local() -> Storage {
        Storage { buckets: None }
    }

    /// Returns storage that reaches only object stores, so that a remote catalog's table cannot read the worker's disk.
    pub fn remote(buckets: Arc<dyn Buckets>) -> Storage {
        Storage { buckets: Some(buckets) }
    }

    pub fn is_local(&self) -> bool {
        self.buckets.is_none()
    }

    /// Runs `steps`, which make several small requests. On a disk they share one blocking thread, since passing each to
    /// a thread of its own costs more than the request. They must not wait for any other task.
    pub async fn in_sequence<T: Send + 'static>(
        &self,
        steps: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        if self.is_local() { blocking::on_one_thread(steps).await? } else { steps.await }
    }

    /// Reads a whole file. A file that is missing or over `limit` bytes is an error that is not retried.
    pub async fn read(&self, file: &Location, limit: u64) -> Result<Bytes> {
        self.read_if_present(file, limit).await?.ok_or_else(|| MissingFile::file(file).into())
    }

    pub async fn read_if_present(&self, file: &Location, limit: u64) -> Result<Option<Bytes>> {
        self.fetch(file, ReadSize::Whole { limit }).await
    }

    /// Reads the first `length` bytes of a file that is at least that long. Returns `None` if it is missing.
    pub async fn read_start(&self, file: &Location, length: u64) -> Result<Option<Bytes>> {
        self.fetch(file, ReadSize::Start { length }).await
    }

    /// Reads byte ranges of a file, each in full. Neighbouring ranges share one request to an object store.
    pub async fn read_ranges(&self, file: &Location, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let fetching = async {
            if let Some(path) = self.resolve_local(file)? {
                return tokio::task::spawn_blocking(move || local::read_ranges(&path, ranges)).await?;
            }
            let (bucket, key) = self.resolve_remote(file).await?;
            bucket.if_present(&key, bucket.store.get_ranges(&key, &ranges).await).await
        };
        fetching.await.with_context(|| format!("cannot read {file}"))?.ok_or_else(|| MissingFile::file(file).into())
    }

    async fn fetch(&self, file: &Location, read_size: ReadSize) -> Result<Option<Bytes>> {
        let fetching = async {
            if let Some(path) = self.resolve_local(file)? {
                return blocking::run(move || local::read(&path, read_size)).await?;
            }
            let (bucket, key) = self.resolve_remote(file).await?;
            let fetched = match read_size {
                ReadSize::Start { length } => bucket.store.get_range(&key, 0..length).await,
                ReadSize::Whole { limit } => match bucket.store.get(&key).await {
                    Ok(found) if found.meta.size > limit => return Err(too_large(limit)),
                    Ok(found) => found.bytes().await,
                    Err(error) => Err(error),
                },
            };
            bucket.if_present(&key, fetched).await
        };
        fetching.await.with_context(|| format!("cannot read {file}"))
    }

    /// Returns the size and modification time of each path relative to `folder`, or `None` for a missing file.
    pub async fn stat_files(&self, folder: &Location, paths: Vec<String>) -> Result<Vec<Option<(u64, DateTime<Utc>)>>> {
        if let Some(root) = self.resolve_local(folder)? {
            let stat = move |path: &String| {
                let found = root.join(path).symlink_metadata().ok()?;
                Some((found.len(), found.modified().ok()?.into()))
            };
            return Ok(tokio::task::spawn_blocking(move || paths.iter().map(stat).collect()).await?);
        }
        let (bucket, prefix) = self.resolve_remote(folder).await?;
        let stat = async |path: String| {
            let found = bucket.stat(&Path::parse(format!("{prefix}/{path}"))?).await;
            let found = found.with_context(|| format!("cannot look at {folder}/{path}"))?;
            anyhow::Ok(found.map(|found| (found.size, found.last_modified)))
        };
        let stats: Vec<_> = paths.into_iter().map(stat).collect();
        futures::stream::iter(stats).buffered(CONCURRENT_FILES).try_collect().await
    }

    /// Returns a sentence for a plan if deleting files under `folder` frees no storage at once, because its bucket
    /// keeps old versions. `file` is a recent one of them. What cannot be found out goes unsaid.
    pub async fn versioning_note(&self, folder: &Location, file: &Location) -> Option<String> {
        let (bucket, prefix) = self.resolve_remote(folder).await.ok()?;
        bucket.versioning_note(&prefix, &Path::parse(file.path()).ok()?).await
    }

    /// Lists a folder recursively, in batches and in no order. A folder that does not exist is empty.
    pub async fn list(&self, folder: &Location) -> Result<BoxStream<'static, Result<Vec<Object>>>> {
        let failure = format!("cannot list {folder}");
        let batches = match self.resolve_local(folder).context(failure.clone())? {
            Some(path) => local::walk(path),
            None => {
                let (bucket, prefix) = self.resolve_remote(folder).await.context(failure.clone())?;
                let listed = bucket.store.list(Some(&prefix));
                let objects = listed.try_filter_map(move |meta| std::future::ready(Ok(object(&prefix, &meta))));
                objects.try_chunks(LISTING_BATCH).map_err(move |error| bucket.error(&error.1, Access::List)).boxed()
            }
        };
        Ok(batches.map_err(move |error| error.context(failure.clone())).boxed())
    }

    /// Lists one level of a folder. A folder that does not exist is empty.
    pub async fn children(&self, folder: &Location) -> Result<Children> {
        self.children_named(folder, |_| true).await
    }

    /// Like [`Storage::children`], with only the files whose names are `wanted`. A disk is not asked about the others.
    pub async fn children_named(&self, folder: &Location, wanted: fn(&str) -> bool) -> Result<Children> {
        let listing = async {
            if let Some(path) = self.resolve_local(folder)? {
                return blocking::run(move || local::children(&path, wanted)).await?;
            }
            let (bucket, prefix) = self.resolve_remote(folder).await?;
            let listed = bucket.store.list_with_delimiter(Some(&prefix)).await;
            let listed = listed.map_err(|error| bucket.error(&error, Access::List))?;
            let folders = listed.common_prefixes.iter().filter(|path| **path != prefix);
            Ok(Children {
                folders: folders.filter_map(|path| path.filename().map(str::to_owned)).collect(),
                files: listed
                    .objects
                    .iter()
                    .filter_map(|meta| object(&prefix, meta))
                    .filter(|it| wanted(&it.path))
                    .collect(),
            })
        };
        listing.await.with_context(|| format!("cannot list {folder}"))
    }

    /// Returns the names of the files among a folder's [`Storage::children`]. A disk is not asked about each.
    pub async fn file_names(&self, folder: &Location) -> Result<Vec<String>> {
        match self.resolve_local(folder) {
            Ok(Some(path)) => {
                blocking::run(move || local::file_names(&path)).await?.with_context(|| format!("cannot list {folder}"))
            }
            _ => Ok(self.children(folder).await?.files.into_iter().map(|file| file.path).collect()),
        }
    }

    /// Resolves symbolic links, so that two paths to one folder compare equal. Returns any other location unchanged.
    pub fn real(&self, location: &Location) -> Location {
        let real = self.resolve_local(location).ok().flatten().and_then(|path| path.canonicalize().ok());
        real.and_then(|path| Location::from_path(&path).ok()).unwrap_or_else(|| location.clone())
    }

    /// Returns the object store for a remote location, for a library that makes its own requests.
    #[cfg(feature = "lance")]
    pub async fn bucket(&self, location: &Location) -> Result<Arc<dyn ObjectStore>> {
        Ok(self.resolve_remote(location).await?.0.store)
    }

    fn resolve_local(&self, location: &Location) -> Result<Option<std::path::PathBuf>> {
        match location.local_path() {
            Some(_) if self.buckets.is_some() => {
                Err(anyhow!("this catalog's tables may not use local files")).permanent()
            }
            path => Ok(path.map(Into::into)),
        }
    }

    async fn resolve_remote(&self, location: &Location) -> Result<(Bucket, Path)> {
        let buckets = self.buckets.as_ref().context("this catalog's tables may use only local files").permanent()?;
        // `Path::from` would escape a `%` that is already part of the name.
        Ok((buckets.open(location).await?, Path::parse(location.path()).permanent()?))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read {0}")]
struct MissingFile(String, #[source] Permanent);

impl MissingFile {
    fn file(file: &Location) -> MissingFile {
        MissingFile(file.to_string(), Permanent::new(cloud::why_missing(file)))
    }
}

/// Whether a read failed because its file is not there, as when a commit and an expiry have just replaced it.
pub fn is_missing(error: &anyhow::Error) -> bool {
    crate::fault::is_caused_by::<MissingFile>(error)
}

#[derive(Clone, Copy)]
enum ReadSize {
    Whole { limit: u64 },
    Start { length: u64 },
}

fn too_large(limit: u64) -> anyhow::Error {
    Permanent::new(format!("it is larger than the limit of {} MiB", limit.div_ceil(1 << 20))).into()
}

fn object(folder: &Path, meta: &ObjectMeta) -> Option<Object> {
    let key = meta.location.as_ref();
    let path = if folder.is_root() { key } else { location::below(folder.as_ref(), key)? };
    // object_store drops the slash that ends a marker's key, so only its name tells it from an empty file.
    let named_as_file = [".parquet", ".avro", ".orc", ".json", ".puffin"].iter().any(|end| path.ends_with(end));
    Some(Object {
        path: path.to_owned(),
        bytes: meta.size,
        modified_at: known_time(meta.last_modified),
        kind: if meta.size == 0 && !named_as_file { ObjectKind::Marker } else { ObjectKind::File },
    })
}

/// Returns `None` for the epoch, which stores report for an unknown time. Such a file must not pass for an old one.
fn known_time(time: DateTime<Utc>) -> Option<DateTime<Utc>> {
    (time.timestamp() > 0).then_some(time)
}
