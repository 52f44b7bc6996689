//! One dataset at its latest version.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lance::dataset::fragment::FileFragment;
use lance_table::feature_flags::ensure_can_write_manifest;
use lance_table::io::deletion::relative_deletion_file_path;

use super::error::{Translate, parsing};
use super::store;
use crate::fault::Lasting;
use crate::storage::{Location, Object, ObjectKind, Storage};

pub(super) const READS_AT_ONCE: usize = 16;
/// The folders in which Lance looks for garbage, or whose files keep others alive.
const OWN_FOLDERS: [&str; 9] =
    ["data", "_versions", "_deletions", "_indices", "_transactions", "_blobs", "_fri", "_refs", "tree"];

#[derive(Clone)]
pub struct Dataset {
    pub(super) inner: lance::Dataset,
    pub(super) storage: Storage,
    root: Location,
}

#[derive(Clone, Copy, Debug)]
pub struct Fragment {
    pub id: u64,
    pub bytes: u64,
    /// With the deleted ones.
    pub rows: u64,
    pub deleted_rows: u64,
    /// The size of its deletion file, if it has one.
    pub deletion_bytes: Option<u64>,
    /// Some of its data lies in another folder, as a shallow clone's does.
    pub is_outside: bool,
}

/// Files by their paths below the dataset's folder.
pub type Inventory = HashMap<String, Object>;

impl Dataset {
    /// A dataset that this release could read but not write is refused too: its files cannot be accounted for.
    pub async fn open(storage: &Storage, folder: &Location) -> Result<Dataset> {
        let root = storage.real(folder);
        let opening = async {
            let inner = parsing(store::builder(storage, &root).load().boxed()).await.translate()?;
            ensure_can_write_manifest(inner.manifest()).translate()?;
            anyhow::Ok(inner)
        };
        let inner = opening.await.with_context(|| format!("cannot open the Lance dataset {folder}"))?;
        Ok(Dataset { inner, storage: storage.clone(), root })
    }

    /// The same dataset as it is now.
    pub async fn reopen(&self) -> Result<Dataset> {
        Dataset::open(&self.storage, &self.root).await
    }

    pub fn root(&self) -> &Location {
        &self.root
    }

    pub fn uri(&self) -> String {
        store::uri(&self.root)
    }

    pub fn version(&self) -> u64 {
        self.inner.manifest().version
    }

    pub fn manifest_file(&self) -> Location {
        self.root.join(&format!("_versions/{}", self.inner.manifest_location().path.filename().unwrap_or_default()))
    }

    /// The major version of its file format.
    pub fn format_version(&self) -> i64 {
        let version = self.inner.manifest().data_storage_format.lance_file_format().to_string();
        version.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0)
    }

    pub fn owner(&self) -> Option<&String> {
        self.inner.metadata().get("owner").or_else(|| self.inner.config().get("owner"))
    }

    /// Why it must never be changed.
    pub fn read_only_reason(&self) -> Option<String> {
        let branch = self.inner.manifest().branch.as_ref()?;
        Some(format!("it is the branch {branch} of another dataset"))
    }

    pub fn no_delete_reason(&self) -> Option<String> {
        self.root.path().is_empty().then(|| "its location is the root of a bucket".to_owned())
    }

    /// Its own folder, then the others that may hold its files.
    pub fn roots(&self) -> Vec<String> {
        super::roots::of(&self.storage, &self.root, self.inner.manifest())
    }

    pub async fn fragments(&self) -> Result<Vec<Fragment>> {
        let mut sizes = Inventory::new();
        let mut files = self.inner.iter_fragments().flat_map(|fragment| fragment.referenced_lance_files());
        // Older writers record no sizes.
        if files.any(|file| file.file_size_bytes.get().is_none()) {
            sizes.extend(self.list("data").await?);
        }
        if self.inner.iter_fragments().any(|fragment| fragment.deletion_file.is_some()) {
            sizes.extend(self.list("_deletions").await?);
        }
        let reads: Vec<_> = self.inner.get_fragments().into_iter().map(|one| measure(one, &sizes).boxed()).collect();
        stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await
    }

    /// How many fragments it has, and the bytes of their files that can be found. Opens none of them.
    pub async fn extent(&self) -> Result<(i64, i64)> {
        let listed = self.list("data").await?;
        let files = self.inner.iter_fragments().flat_map(|fragment| fragment.referenced_lance_files());
        let bytes: u64 =
            files.filter_map(|file| listed.get(&format!("data/{}", file.path))).map(|file| file.bytes).sum();
        Ok((self.inner.count_fragments() as i64, bytes as i64))
    }

    /// Everything under its folder, once it is sure that the version's own files are all there and whole.
    pub async fn inventory(&self) -> Result<Inventory> {
        let files = self.list("").await?;
        let is_own = |path: &str| OWN_FOLDERS.contains(&path.split('/').next().unwrap_or_default());
        if let Some((path, _)) = files.iter().find(|(path, file)| file.kind == ObjectKind::Link && is_own(path)) {
            let link = self.root.join(path);
            return Err(anyhow!("{link} is a symbolic link, so the dataset's files cannot be accounted for")).lasting();
        }
        for (path, bytes) in self.live_files().await? {
            let problem = match files.get(&path) {
                None => "is missing",
                Some(file) if bytes.is_some_and(|bytes| bytes != file.bytes) => "is not of its recorded size",
                Some(_) => continue,
            };
            return Err(anyhow!("the dataset is damaged: its live file {} {problem}", self.root.join(&path))).lasting();
        }
        // A deletion file has no recorded size, so only reading it shows that it is whole.
        let read = async |fragment: FileFragment| {
            let read = parsing(fragment.get_deletion_vector().boxed()).await.translate().map(drop);
            read.with_context(|| {
                format!("the dataset is damaged: cannot read the deletions of fragment {}", fragment.id())
            })
        };
        let reads: Vec<_> = self.inner.get_fragments().into_iter().map(read).collect();
        stream::iter(reads).buffered(READS_AT_ONCE).try_collect::<()>().await?;
        Ok(files)
    }

    /// The version's data, deletion and index files under its own folder, with their sizes where those are recorded.
    async fn live_files(&self) -> Result<Vec<(String, Option<u64>)>> {
        let mut live = Vec::new();
        for fragment in self.inner.iter_fragments() {
            let data = fragment.referenced_lance_files().filter(|file| file.base_id.is_none());
            live.extend(data.map(|file| (format!("data/{}", file.path), file.file_size_bytes.get().map(u64::from))));
            let deletions = fragment.deletion_file.iter().filter(|file| file.base_id.is_none());
            live.extend(deletions.map(|file| (relative_deletion_file_path(fragment.id, file), None)));
        }
        let manifest = format!("_versions/{}", self.manifest_file().name());
        let record = self.read_manifests(vec![manifest]).try_next().await?;
        for index in record.iter().flat_map(|record| &record.indexes).filter(|index| index.base_id.is_none()) {
            let files = index.files.iter().flatten();
            live.extend(files.map(|file| (format!("_indices/{}/{}", index.uuid, file.path), Some(file.size_bytes))));
        }
        Ok(live)
    }

    /// Refuses a dataset that is damaged, or is not to be changed.
    pub async fn check_fit_to_change(&self) -> Result<Inventory> {
        if let Some(reason) = self.read_only_reason() {
            return Err(anyhow!(reason)).lasting();
        }
        self.versions().await?;
        self.inventory().await
    }

    /// The files under one of its folders, or under all of them.
    pub(super) async fn list(&self, folder: &str) -> Result<Inventory> {
        let (place, prefix) = match folder {
            "" => (self.root.clone(), String::new()),
            _ => (self.root.join(folder), format!("{folder}/")),
        };
        let (mut batches, mut files) = (self.storage.list(&place).await?, Inventory::new());
        while let Some(batch) = batches.try_next().await? {
            files.extend(batch.into_iter().map(|file| (format!("{prefix}{}", file.path), file)));
        }
        Ok(files)
    }
}

async fn measure(fragment: FileFragment, sizes: &Inventory) -> Result<Fragment> {
    let counts = futures::future::try_join(fragment.physical_rows(), fragment.count_deletions()).await;
    let (rows, deleted) = counts.translate().with_context(|| format!("cannot read fragment {}", fragment.id()))?;
    let (metadata, listed) = (fragment.metadata(), |path: String| sizes.get(&path).map_or(0, |file| file.bytes));
    let bytes = metadata
        .referenced_lance_files()
        .map(|file| file.file_size_bytes.get().map_or_else(|| listed(format!("data/{}", file.path)), u64::from));
    Ok(Fragment {
        id: metadata.id,
        bytes: bytes.sum(),
        rows: rows as u64,
        deleted_rows: deleted.min(rows) as u64,
        deletion_bytes: metadata
            .deletion_file
            .as_ref()
            .map(|file| listed(relative_deletion_file_path(metadata.id, file))),
        is_outside: metadata.referenced_lance_files().any(|file| file.base_id.is_some()),
    })
}

impl Fragment {
    pub fn live_rows(&self) -> u64 {
        self.rows - self.deleted_rows
    }
}
