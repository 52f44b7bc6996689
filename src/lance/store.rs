//! How Lance reaches storage: through the catalog's own stores, and without the power to delete.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use lance::dataset::builder::DatasetBuilder;
use lance::session::Session;
use lance_io::object_store::providers::local::FileStoreProvider;
use lance_io::object_store::{self as io, ObjectStoreParams, ObjectStoreProvider, ObjectStoreRegistry};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions,
    PutOptions, PutPayload, PutResult, Result,
};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use url::Url;

use crate::storage::{Location, Storage};

const CACHE_BYTES: usize = 32 << 20;
/// What a key may hold, but a URL would read as something else.
const RESERVED: &AsciiSet = &CONTROLS.add(b'%').add(b'#').add(b'?').add(b' ');

/// A dataset may name other folders that hold its files. It reaches only those that its catalog could.
pub fn builder(storage: &Storage, root: &Location) -> DatasetBuilder {
    let registry = ObjectStoreRegistry::empty();
    let provider = Arc::new(Provider(storage.clone()));
    let schemes: &[&str] = if root.local_path().is_some() { &["file"] } else { &["s3", "gs", "az", "abfss"] };
    schemes.iter().for_each(|scheme| registry.insert(scheme, provider.clone()));
    let session = Session::new(CACHE_BYTES, CACHE_BYTES, Arc::new(registry));
    DatasetBuilder::from_uri(uri(root)).with_session(Arc::new(session))
}

/// A location as Lance takes it, in Rust or in Python.
pub fn uri(location: &Location) -> String {
    match location.local_path() {
        Some(path) => path.to_string_lossy().into_owned(),
        None => utf8_percent_encode(location.key(), RESERVED).to_string(),
    }
}

/// A location as Lance records it, if it is an absolute one on a store that icepatrol knows.
pub fn location(uri: &str) -> Option<Location> {
    let Ok(url) = Url::parse(uri) else { return Location::parse(uri).ok() };
    let scheme = match url.scheme() {
        "az" => "abfss",
        "s3+ddb" => "s3",
        "file-object-store" | "file+uring" => "file",
        other => other,
    };
    let path = percent_encoding::percent_decode_str(url.path()).decode_utf8().ok()?;
    Location::parse(&format!("{scheme}://{}{path}", url.authority())).ok()
}

struct Provider(Storage);

impl fmt::Debug for Provider {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Provider")
    }
}

#[async_trait]
impl ObjectStoreProvider for Provider {
    async fn new_store(&self, url: Url, params: &ObjectStoreParams) -> lance::Result<io::ObjectStore> {
        let mut store = if url.scheme() == "file" {
            FileStoreProvider.new_store(url, params).await?
        } else {
            let folder =
                location(url.as_str()).ok_or_else(|| lance::Error::invalid_input(format!("{url} is no folder")))?;
            let bucket = self.0.bucket(&folder).await.map_err(|error| lance::Error::io(format!("{error:#}")))?;
            // Lance takes only a cache key and a read size from this URL, and panics on an Azure one with no account.
            let label = format!("s3://{}", folder.bucket().replace('@', "."));
            let label = Url::parse(&label).map_err(|error| lance::Error::invalid_input(error.to_string()))?;
            let (equal_parts, sorted_listings, retries) = (true, false, 3);
            let at_once = io::DEFAULT_CLOUD_IO_PARALLELISM;
            io::ObjectStore::new(bucket, label, None, None, equal_parts, sorted_listings, at_once, retries, None)
        };
        store.inner = Arc::new(NoDeletes(store.inner));
        Ok(store)
    }
}

/// Ignores every delete. A dataset with `lance.auto_cleanup.*` in its config runs a cleanup after any commit, which no
/// plan listed and which knows of no clone. What a failed write would have tidied away becomes an orphan.
#[derive(Debug)]
struct NoDeletes(Arc<dyn ObjectStore>);

impl fmt::Display for NoDeletes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, formatter)
    }
}

#[async_trait]
impl ObjectStore for NoDeletes {
    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        paths
    }

    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.0.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.0.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        // Lance probes upward from this hint and stops at the first gap, which a tag and a cleanup can leave. Most
        // writers do not move it on an object store, so an old version would pass for the latest. A listing cannot.
        if path.filename() == Some("latest_version_hint.json") {
            return Err(object_store::Error::NotFound {
                path: path.to_string(),
                source: "the hint is not trusted".into(),
            });
        }
        self.0.get_opts(path, options).await
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.0.get_ranges(path, ranges).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.0.copy_opts(from, to, options).await
    }
}
