//! Old versions and unreferenced files: finding them, and deleting them.
//!
//! Lance's own cleanup proposes the files, and none that it does not propose is deleted. It is not the last word,
//! because it overlooks detached commits, and a branch that spells the dataset's path another way. So manifests are
//! deleted first, and any other file only if no manifest that exists just then names it.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result};
use chrono::{DateTime, TimeDelta, Utc};
use futures::{FutureExt, TryStreamExt};
use lance::dataset::cleanup::{CleanupFileKind, CleanupPolicy};
use lance_table::io::deletion::relative_deletion_file_path;

use super::error::Translate;
use super::history::{Record, version_at};
use super::{Dataset, Inventory};
use crate::storage::ObjectKind;
use crate::storage::location::{below, file_name};

/// Lance takes a younger file that nothing names for part of a write in progress.
pub const UNREFERENCED_DAYS: f64 = 7.0;
/// How many files are deleted between two looks at the dataset.
pub const BATCH: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Garbage {
    /// Below the dataset's folder.
    pub path: String,
    pub bytes: u64,
    pub modified_at: DateTime<Utc>,
    /// `manifest`, `data`, `deletes`, `index`, `transaction` or `orphan`.
    pub role: &'static str,
}

/// What to look for.
#[derive(Clone, Copy, Default)]
pub struct Quarry<'a> {
    /// Unprotected versions committed before this, and the files that only they hold.
    pub versions_before: Option<DateTime<Utc>>,
    /// No other version.
    pub only_versions: Option<&'a [u64]>,
    /// Files that no version names, last written before this.
    pub orphans_before: Option<DateTime<Utc>>,
}

pub struct Survey {
    /// In the order of deletion: manifests come first, oldest first.
    pub garbage: Vec<Garbage>,
    pub versions: Vec<u64>,
    /// What Lance's own cleanup might destroy here.
    pub hazard: Option<String>,
}

/// The time before which an unreferenced file is an orphan.
pub fn orphan_cutoff(now: DateTime<Utc>, min_age_days: f64) -> DateTime<Utc> {
    now - TimeDelta::seconds((min_age_days.max(UNREFERENCED_DAYS) * 86_400.0) as i64)
}

/// Why nothing is deleted when another known table uses `folder`, which overlaps the dataset's.
pub fn shared_reason(folder: &str) -> String {
    format!("another table uses files at {folder}, as a shallow clone does")
}

/// Only reads. `files` must have been listed before this call, so that whatever refers to them is seen.
pub async fn survey(dataset: &Dataset, files: &Inventory, quarry: Quarry<'_>) -> Result<Survey> {
    let (pins, paths) = (dataset.pins().await?, manifest_paths(dataset).await?);
    let hazard = side_history(&paths);
    let (mut kept, mut released, mut versions) = (Names::default(), Names::default(), BTreeSet::new());
    let mut records = dataset.read_manifests(paths);
    while let Some(record) = records.try_next().await? {
        let expired = version_at(&record.path).filter(|version| {
            *version < dataset.version()
                && !pins.contains_key(version)
                && quarry.only_versions.is_none_or(|only| only.binary_search(version).is_ok())
                && quarry.versions_before.is_some_and(|cutoff| record.manifest.timestamp() < cutoff)
        });
        if expired.is_some() {
            released.add(&record)
        } else {
            kept.add(&record)
        }
        versions.extend(expired);
    }

    let policy = CleanupPolicy {
        versions: Some(versions.iter().copied().collect()),
        delete_unverified: false,
        error_if_tagged_old_versions: false,
        ..CleanupPolicy::default()
    };
    let cleanup = dataset.inner.cleanup(policy).with_max_candidate_files(usize::MAX);
    let proposed = cleanup.explain().boxed().await.translate().context("Lance cannot tell which files are in use")?;

    let (mut garbage, mut foreign) = (Vec::new(), None);
    for candidate in proposed.candidate_files {
        let path = match dataset.root().path() {
            "" => Some(candidate.path.as_str()),
            root => below(root, &candidate.path),
        };
        let Some((path, file)) = path.and_then(|path| files.get_key_value(path)) else { continue };
        let (ObjectKind::File, Some(modified_at)) = (file.kind, file.modified_at) else { continue };
        if is_foreign(path) {
            foreign.get_or_insert_with(|| format!("{path}, which is not the dataset's own"));
        }
        if kept.holds(path) || is_foreign(path) || is_opaque(path) && hazard.is_some() {
            continue;
        }
        let role = match candidate.kind {
            CleanupFileKind::Manifest if version_at(path).is_some_and(|old| versions.contains(&old)) => "manifest",
            CleanupFileKind::Manifest => continue,
            _ if candidate.unverified && !released.holds(path) => match quarry.orphans_before {
                Some(cutoff) if modified_at < cutoff => "orphan",
                _ => continue,
            },
            CleanupFileKind::Data => "data",
            CleanupFileKind::Deletion => "deletes",
            CleanupFileKind::Index => "index",
            CleanupFileKind::Transaction | CleanupFileKind::TemporaryManifest => "transaction",
        };
        garbage.push(Garbage { path: path.clone(), bytes: file.bytes, modified_at, role });
    }
    garbage.sort_by_cached_key(|file| (version_at(&file.path).unwrap_or(u64::MAX), file.path.clone()));
    let versions = garbage.iter().filter_map(|file| version_at(&file.path)).collect();
    Ok(Survey { garbage, versions, hazard: hazard.or(foreign) })
}

/// Deletes garbage a batch at a time, and looks at the dataset again before each.
pub struct Sweeper<'a> {
    dataset: &'a Dataset,
    read: HashSet<String>,
    names: Names,
    /// A version that was to go is still there, or may be.
    is_unsure: bool,
}

#[derive(Debug)]
pub enum Removal {
    Deleted,
    /// It is in use after all.
    Kept,
    Failed(anyhow::Error),
}

impl<'a> Sweeper<'a> {
    /// `is_fresh` says that the files come from a survey made just now.
    pub fn new(dataset: &'a Dataset, is_fresh: bool) -> Sweeper<'a> {
        Sweeper { dataset, read: HashSet::new(), names: Names::default(), is_unsure: !is_fresh }
    }

    /// Returns what became of each path, in order. Within the batch, manifests go first.
    pub async fn remove(&mut self, paths: &[String]) -> Result<Vec<Removal>> {
        let mut fates: Vec<Removal> = paths.iter().map(|_| Removal::Kept).collect();
        let (manifests, others): (Vec<usize>, Vec<usize>) =
            (0..paths.len()).partition(|at| version_at(&paths[*at]).is_some());
        if !manifests.is_empty() {
            let (latest, pins) = (self.dataset.reopen().await?.version(), self.dataset.pins().await?);
            let may_go =
                |at: &usize| version_at(&paths[*at]).is_some_and(|old| old < latest && !pins.contains_key(&old));
            self.delete(paths, manifests.iter().copied().filter(may_go).collect(), &mut fates).await?;
            self.is_unsure |= manifests.iter().any(|at| !matches!(fates[*at], Removal::Deleted));
        }
        if !others.is_empty() {
            self.look_again().await?;
            let may_go = |at: &usize| !(self.names.holds(&paths[*at]) || self.is_unsure && is_opaque(&paths[*at]));
            self.delete(paths, others.into_iter().filter(may_go).collect(), &mut fates).await?;
        }
        Ok(fates)
    }

    /// Reads the manifests that exist now and were not read before.
    async fn look_again(&mut self) -> Result<()> {
        let mut paths = manifest_paths(self.dataset).await?;
        anyhow::ensure!(!paths.is_empty(), "{} has no manifest any more", self.dataset.root());
        self.is_unsure |= side_history(&paths).is_some();
        paths.retain(|path| !self.read.contains(path));
        let mut records = self.dataset.read_manifests(paths);
        while let Some(record) = records.try_next().await? {
            // A newer version may be a restore, which brings back files that no manifest names.
            self.is_unsure |= record.manifest.version > self.dataset.version();
            self.names.add(&record);
            self.read.insert(record.path);
        }
        Ok(())
    }

    async fn delete(&self, paths: &[String], chosen: Vec<usize>, fates: &mut [Removal]) -> Result<()> {
        let doomed: Vec<String> = chosen.iter().map(|at| paths[*at].clone()).collect();
        let results = self.dataset.storage.delete(self.dataset.root(), &doomed).await?;
        for (at, result) in chosen.into_iter().zip(results) {
            fates[at] = result.map_or_else(Removal::Failed, |()| Removal::Deleted);
        }
        Ok(())
    }
}

/// Every manifest: the main line's, detached ones, and each branch's, even if its ref is gone.
async fn manifest_paths(dataset: &Dataset) -> Result<Vec<String>> {
    let (main, branches) = tokio::try_join!(dataset.list("_versions"), dataset.list("tree"))?;
    let is_manifest = |path: &String| {
        let mut parts = path.rsplit('/');
        let name = parts.next().unwrap_or_default();
        name.ends_with(".manifest") && !name.starts_with('.') && parts.next() == Some("_versions")
    };
    Ok(main.into_keys().chain(branches.into_keys()).filter(is_manifest).collect())
}

fn side_history(manifest_paths: &[String]) -> Option<String> {
    let path = manifest_paths.iter().filter(|path| version_at(path).is_none()).max()?;
    let holder = if path.starts_with("tree/") { "a branch" } else { "a detached commit" };
    Some(format!("files that {holder} may need"))
}

/// Lance writes no data file in a subfolder, though it would clean one away there.
fn is_foreign(path: &str) -> bool {
    path.starts_with("data/") && path.ends_with(".lance") && path.matches('/').count() > 1
}

/// Blobs and row maps are named inside other files, not in manifests, so only Lance can tell if they are in use.
fn is_opaque(path: &str) -> bool {
    path.ends_with(".blob") || path.starts_with("_fri/")
}

/// The file and index names in some manifests. They are unique, and unlike paths they have only one spelling.
#[derive(Default)]
struct Names(HashSet<String>);

impl Names {
    fn add(&mut self, Record { manifest, indexes, .. }: &Record) {
        for fragment in manifest.fragments.iter() {
            fragment.referenced_lance_files().for_each(|file| self.insert(&file.path));
            if let Some(file) = &fragment.deletion_file {
                self.insert(&relative_deletion_file_path(fragment.id, file));
            }
        }
        manifest.transaction_file.iter().for_each(|path| self.insert(path));
        indexes.iter().for_each(|index| self.insert(&index.uuid.to_string()));
    }

    fn insert(&mut self, path: &str) {
        if !self.0.contains(file_name(path)) {
            self.0.insert(file_name(path).to_owned());
        }
    }

    /// An index's files lie in a folder of its name.
    fn holds(&self, path: &str) -> bool {
        path.split('/').any(|part| self.0.contains(part))
    }
}
