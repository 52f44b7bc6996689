//! Finds the folders outside a table's location in which it has files. A table that owns one must not delete files.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::{Error, Result};
use futures::StreamExt;
use sha2::{Digest, Sha256};

use super::marks;
use crate::iceberg::Table;
use crate::iceberg::manifest_list::ManifestRef;
use crate::iceberg::metadata::Snapshot;
use crate::record::sample::ExternalReferences;
use crate::runtime::Runtime;
use crate::runtime::session::Session;
use crate::storage::location::file_name;
use crate::storage::{self, Location, Scheme};

/// The most folders recorded for a table. Past that, the deepest are replaced by their parents.
const MAX_FOLDERS: usize = 10_000;
/// The longest folder key. Postgres cannot index a much longer one.
const MAX_KEY_BYTES: usize = 2000;
/// How many slashes the key of a bucket has, as in `s3://bucket`.
const BUCKET_DEPTH: usize = 2;

impl Runtime {
    /// Finds the external references of the snapshots whose hashes are not `known`, skipping files it cannot read.
    pub async fn references(&self, table: &Table, known: &[i64]) -> ExternalReferences {
        let (known, resolver) = (known.iter().collect::<HashSet<_>>(), Arc::new(Resolver::new(table)));
        let (old, new): (Vec<_>, Vec<_>) =
            table.metadata.snapshots.iter().partition(|snapshot| known.contains(&hash(table, snapshot)));
        let mut failures = Failures::default();

        // A new snapshot repeats most of its parent's manifests, so skip those if the parent's list can be read.
        let parent_ids: HashSet<i64> = new.iter().filter_map(|snapshot| snapshot.parent_snapshot_id).collect();
        let parents: Vec<_> = old.iter().copied().filter(|one| parent_ids.contains(&one.snapshot_id)).collect();
        let seen = marks::manifests_of(self.reader(), table, &parents, HashSet::new(), false).await;
        let seen = seen.unwrap_or_default().into_iter().map(|manifest| manifest.path).collect();

        let (mut manifests, mut may_lack_some) = (Vec::new(), false);
        let mut lists = marks::read_lists(self.reader(), table, &new, seen);
        while let Some(list) = lists.next().await {
            let list = failures.note(list);
            may_lack_some |= list.as_ref().is_none_or(|list| list.truncated.is_some());
            manifests.extend(list.into_iter().flat_map(|list| list.manifests));
        }
        if may_lack_some {
            let unlisted = unlisted_manifests(table, &manifests).await;
            manifests.extend(failures.note(unlisted).unwrap_or_default());
        }

        let mut folders = Folders::default();
        let files: Vec<String> = marks::metadata_files(table, manifests.iter()).map(str::to_owned).collect();
        let for_metadata = resolver.clone();
        let resolving = tokio::task::spawn_blocking(move || {
            let mut recorded = HashSet::new();
            files.iter().for_each(|file| for_metadata.note(&mut recorded, file));
            for_metadata.resolve(recorded)
        });
        folders.extend(failures.note(resolving.await.map_err(Error::from)).unwrap_or_default());

        let mut read = self.reader().manifests(table, manifests, move |manifest, _| {
            let mut recorded = HashSet::new();
            // In a damaged manifest, the entries before the damage still count.
            let outcome = manifest.for_each_live(|file| resolver.note(&mut recorded, file.path));
            let outcome = outcome.map_err(|error| error.context(format!("cannot read {}", manifest.listed.path)));
            Ok((resolver.resolve(recorded), outcome))
        });
        while let Some(manifest) = read.next().await {
            if let Some((found, outcome)) = failures.note(manifest) {
                folders.extend(found);
                failures.note(outcome);
            }
        }

        let found = ExternalReferences { is_complete: old.is_empty(), ..ExternalReferences::of(table, folders) };
        match failures.first {
            None => found,
            Some(error) => ExternalReferences {
                version: None,
                snapshots: None,
                is_complete: false,
                error: Some(format!("{error:#}")),
                met_missing_file: failures.met_missing_file,
                ..found
            },
        }
    }
}

impl ExternalReferences {
    fn of(table: &Table, folders: Folders) -> ExternalReferences {
        let roots = [vec![table.root().clone()], table.write_folders()].concat();
        let roots = roots.iter().filter(|folder| table.root().relative(folder).is_none());
        let roots = roots.filter(|folder| can_be_stored(folder.key()));
        ExternalReferences {
            version: Some(table.fingerprint.clone()),
            snapshots: Some(table.metadata.snapshots.iter().map(|snapshot| hash(table, snapshot)).collect()),
            folders: folders.keys,
            roots: roots.map(|folder| folder.key().to_owned()).collect(),
            is_complete: true,
            ..ExternalReferences::default()
        }
    }

    /// Builds the references from the folders that a deep scan collected while it marked every manifest.
    pub(super) async fn from_marks(session: &mut Session, table: &Table) -> Result<ExternalReferences> {
        if !session.has_appended("external_folders") {
            return Ok(ExternalReferences::of(table, Folders::default()));
        }
        let resolver = Resolver::new(table);
        let finding = session.query(move |db| {
            // Not `prepare_cached`: a query plan made while the table is empty returns garbage once it has rows.
            let mut query = db.prepare("SELECT DISTINCT folder FROM external_folders")?;
            let mut folders = Folders::default();
            for recorded in query.query_map([], |row| row.get::<_, String>(0))? {
                folders.extend(resolver.resolve([recorded?]));
            }
            Ok(folders)
        });
        Ok(ExternalReferences::of(table, finding.await?))
    }
}

/// Hashes a snapshot's identity. The hash changes if the table moves or the snapshot gets another manifest list.
fn hash(table: &Table, snapshot: &Snapshot) -> i64 {
    let list = snapshot.manifest_list.as_deref().unwrap_or_default();
    let digest = Sha256::digest(format!("{} {} {list}", snapshot.snapshot_id, table.root().key()));
    digest[..8].iter().fold(0, |hash, byte| hash << 8 | i64::from(*byte))
}

/// Returns the manifests in the metadata folder that are not `listed`. They include any that a damaged list lost.
async fn unlisted_manifests(table: &Table, listed: &[ManifestRef]) -> Result<Vec<ManifestRef>> {
    let folder = if table.paths.is_moved() { table.root().join("metadata") } else { table.metadata_folder()? };
    let known: HashSet<&str> = marks::metadata_files(table, listed.iter()).map(file_name).collect();
    let names = table.storage.file_names(&folder).await?.into_iter();
    let names = names.filter(|name| name.ends_with(".avro") && !name.starts_with("snap-") && !known.contains(&**name));
    Ok(names.map(|name| ManifestRef::at(folder.join(&name).key().to_owned())).collect())
}

/// The errors met so far. Reading continues past them.
#[derive(Default)]
struct Failures {
    first: Option<Error>,
    met_missing_file: bool,
}

impl Failures {
    fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        let note = |error| {
            self.met_missing_file |= storage::is_missing(&error);
            self.first.get_or_insert(error);
        };
        result.map_err(note).ok()
    }
}

/// Resolves recorded paths to folders. It takes paths as written, as engines do even for a moved copy.
struct Resolver {
    table: Table,
    write_folders: Vec<Location>,
}

impl Resolver {
    fn new(table: &Table) -> Resolver {
        Resolver { table: table.clone(), write_folders: table.write_folders() }
    }

    /// Adds a file's folder to `recorded`, and for a symbolic link also its target's folder.
    fn note(&self, recorded: &mut HashSet<String>, file: &str) {
        let is_link = |file: &Location| file.local_path().is_some_and(|path| path.is_symlink());
        let on_disk = (self.table.root().scheme() == Scheme::Local).then(|| Location::parse(file).ok()).flatten();
        let target = on_disk.filter(is_link).map(|link| self.table.storage.real(&link));
        for file in std::iter::once(file).chain(target.as_ref().map(Location::key)) {
            if let Some((folder, _)) = file.rsplit_once('/').filter(|(folder, _)| !recorded.contains(*folder)) {
                recorded.insert(folder.to_owned());
            }
        }
    }

    /// Returns the external folders on supported storage, and whether each covers its subfolders, as a write path does.
    fn resolve(&self, recorded: impl IntoIterator<Item = String>) -> Vec<(String, bool)> {
        let folders = recorded.into_iter().filter_map(|folder| Location::parse(&self.table.paths.key(&folder)).ok());
        let folders = folders.map(|folder| self.table.storage.real(&folder));
        let outside = folders.filter(|folder| !self.table.root().covers(folder));
        let entry = |folder: Location| match self.write_folders.iter().find(|own| own.covers(&folder)) {
            Some(own) => (own.key().to_owned(), true),
            None => (folder.key().to_owned(), false),
        };
        outside.map(entry).collect()
    }
}

/// A bounded set of folders that covers every folder added to it.
#[derive(Default)]
struct Folders {
    keys: BTreeMap<String, bool>,
    /// The most slashes that a key may have. Set once there have been too many keys.
    depth: Option<usize>,
}

impl Folders {
    fn extend(&mut self, folders: impl IntoIterator<Item = (String, bool)>) {
        for (key, includes_subfolders) in folders {
            self.insert(&key, includes_subfolders);
            while self.keys.len() > MAX_FOLDERS && self.depth != Some(BUCKET_DEPTH) {
                let deepest = self.keys.keys().map(|key| depth(key)).max().unwrap_or_default();
                self.depth = Some(deepest.saturating_sub(1).max(BUCKET_DEPTH));
                std::mem::take(&mut self.keys).iter().for_each(|(key, subfolders)| self.insert(key, *subfolders));
            }
        }
    }

    fn insert(&mut self, key: &str, includes_subfolders: bool) {
        let mut kept = key;
        while !can_be_stored(kept) || self.depth.is_some_and(|most| depth(kept) > most) {
            kept = kept.rsplit_once('/').map_or("", |(above, _)| above);
        }
        *self.keys.entry(kept.to_owned()).or_default() |= includes_subfolders || kept != key;
    }
}

fn can_be_stored(key: &str) -> bool {
    key.len() <= MAX_KEY_BYTES && !key.contains('\0')
}

fn depth(key: &str) -> usize {
    key.matches('/').count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_many_folders_and_too_long_a_folder_are_replaced_by_their_parents() {
        let mut folders = Folders::default();
        folders.extend([(format!("s3://b/long/{}", "x".repeat(MAX_KEY_BYTES)), false), ("s3://b/z".into(), false)]);
        folders.extend((0..2 * MAX_FOLDERS).map(|n| (format!("s3://b/t/data/{n}"), false)));
        let expected = [("s3://b/long", true), ("s3://b/t/data", true), ("s3://b/z", false)];
        assert_eq!(folders.keys, expected.map(|(key, subfolders)| (key.to_owned(), subfolders)).into());
    }
}
