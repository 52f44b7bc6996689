//! A warehouse or a single table with no catalog: tables are found by their folders, on disk or in a bucket.

mod commit;
mod partitions;

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use futures::TryStreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;

use self::commit::VERSION_HINT;
use super::{Catalog, CommitResponse, Listing, TableRef, WatchedTable, watch};
use crate::fault::Mark;
use crate::iceberg::Table;
use crate::iceberg::change::Change;
use crate::iceberg::metadata::FileName;
use crate::iceberg::trash::TRASH_FOLDER;
use crate::record::Format;
use crate::storage::location::file_name;
use crate::storage::{self, Children, Location, Storage};

const CONCURRENT_LISTINGS: usize = 32;
const LOCAL_VISITS_IN_A_ROW: usize = 16;
/// How far below the source tables are looked for.
const MAX_DEPTH: usize = 12;
/// How far below a table other tables are looked for. Deeper folders there are nearly always its own data.
const MAX_DEPTH_IN_TABLE: usize = 2;

#[derive(Clone)]
pub struct FolderCatalog {
    storage: Storage,
    root: Location,
    /// In a search for abandoned locations, the folders of known tables, which are not entered.
    used: Option<Arc<HashSet<String>>>,
}

/// A folder that is still to be listed.
struct Visit {
    path: Vec<String>,
    levels_left: usize,
}

enum FolderKind {
    IcebergTable,
    LanceDataset,
    /// A table in a format that is not read. Its folders hold only its own files.
    OtherTable,
    Folder,
}

impl FolderCatalog {
    pub fn new(storage: Storage, root: Location) -> FolderCatalog {
        FolderCatalog { storage, root, used: None }
    }

    /// Returns the folders, apart from the `used` ones, that hold Iceberg metadata or a trash. Also returns the failures.
    pub(super) async fn find_unused(self, used: Arc<HashSet<String>>) -> Result<(Vec<Location>, Vec<String>)> {
        let search = FolderCatalog { used: Some(used), ..self };
        let (found, failures) = search.walk().await?;
        let folders = found.iter().filter(|(_, format)| format.is_iceberg()).map(|(path, _)| search.folder(path));
        Ok((folders.collect(), failures))
    }

    /// Returns the path and format of each table, and why each folder that could not be listed failed.
    async fn walk(&self) -> Result<(Vec<(Vec<String>, Format)>, Vec<String>)> {
        let (mut found, mut failures) = (Vec::new(), Vec::new());
        let (mut waiting, mut running) =
            (vec![Visit { path: vec![], levels_left: MAX_DEPTH }], FuturesUnordered::new());
        let in_a_row = if self.storage.is_local() { LOCAL_VISITS_IN_A_ROW } else { 1 };
        loop {
            while running.len() < CONCURRENT_LISTINGS && !waiting.is_empty() {
                let (catalog, visits) = (self.clone(), waiting.split_off(waiting.len().saturating_sub(in_a_row)));
                running.push(self.storage.in_sequence(async move {
                    let outcomes = join_all(visits.iter().map(|visit| catalog.visit(visit))).await;
                    Ok(outcomes.into_iter().zip(visits).collect::<Vec<_>>())
                }));
            }
            let Some(visited) = running.try_next().await? else { break };
            for (outcome, Visit { path, .. }) in visited {
                match outcome {
                    Ok((format, below)) => {
                        found.extend(format.map(|format| (path, format)));
                        waiting.extend(below);
                    }
                    Err(error) if path.is_empty() => return Err(error),
                    Err(error) => failures.push(format!("{error:#}")),
                }
            }
        }
        Ok((found, failures))
    }

    fn folder(&self, path: &[String]) -> Location {
        if path.is_empty() { self.root.clone() } else { self.root.join(&path.join("/")) }
    }

    /// Fails if the source does not exist, so that an unmounted disk is not taken for an empty warehouse.
    fn check_exists(&self, children: &Children) -> Result<()> {
        let root = &self.root;
        match root.local_path() {
            Some(path) if path.is_dir() => Ok(()),
            Some(path) if path.exists() => Err(anyhow!("{root} is a file: give a table's folder, or a warehouse")),
            Some(_) => Err(anyhow!("{root} does not exist: check the path, and that this machine can reach it")),
            None if children.folders.is_empty() && children.files.is_empty() => {
                Err(anyhow!("there is nothing at {root}: check the bucket and the path"))
            }
            None => Ok(()),
        }
        .permanent()
    }

    /// Returns the folder's format if it is a table, and the subfolders that may hold other tables.
    async fn visit(&self, visit: &Visit) -> Result<(Option<Format>, Vec<Visit>)> {
        let folder = self.folder(&visit.path);
        let children = self.storage.children(&folder).await?;
        if visit.path.is_empty() && self.used.is_none() {
            self.check_exists(&children)?;
        }
        let (format, levels_left) = match self.recognise(&folder, &children).await? {
            FolderKind::IcebergTable => (Some(Format::Iceberg), visit.levels_left.min(MAX_DEPTH_IN_TABLE)),
            FolderKind::LanceDataset => (Some(Format::Lance), 0),
            FolderKind::OtherTable => (None, 0),
            FolderKind::Folder => (None, visit.levels_left),
        };
        let is_table = format.is_some();
        let holds_only_files = |name: &str| {
            name.starts_with('.') || name == TRASH_FOLDER || is_table && matches!(name, "data" | "metadata")
        };
        let is_used = |name: &str| self.used.as_ref().is_some_and(|used| used.contains(folder.join(name).key()));
        let below =
            children.folders.into_iter().filter(|name| levels_left > 0 && !holds_only_files(name) && !is_used(name));
        let (key_values, mut below): (Vec<_>, Vec<_>) = below.partition(|name| partitions::is_key_value(name));
        let folders = key_values.iter().map(|name| folder.join(name)).collect();
        if !partitions::are_partitions(&self.storage, folders, levels_left).await {
            below.extend(key_values);
        }
        let visits = below
            .into_iter()
            .map(|name| Visit { path: [&visit.path[..], &[name]].concat(), levels_left: levels_left - 1 });
        Ok((format, visits.collect()))
    }

    async fn recognise(&self, folder: &Location, children: &Children) -> Result<FolderKind> {
        let has = |name: &str| children.folders.iter().any(|folder| folder == name);
        let was_removed = self.used.is_some() && has(TRASH_FOLDER);
        if was_removed || has("metadata") && !self.metadata_files(folder).await?.is_empty() {
            return Ok(FolderKind::IcebergTable);
        }
        if has("_versions") {
            return Ok(FolderKind::LanceDataset);
        }
        Ok(if has("_delta_log") || has(".hoodie") { FolderKind::OtherTable } else { FolderKind::Folder })
    }

    /// Lists a table's metadata files, with the newest last. Of those with the highest number, that is the last written.
    async fn metadata_files(&self, folder: &Location) -> Result<Vec<(FileName, String)>> {
        let (folder, parse) = (folder.join("metadata"), |file: String| Some((FileName::parse(&file)?, file)));
        // Only a disk charges for each file's time.
        if self.storage.is_local() {
            let mut files: Vec<_> = self.storage.file_names(&folder).await?.into_iter().filter_map(parse).collect();
            files.sort_unstable_by_key(|(name, _)| name.number());
            if !matches!(&files[..], [.., (before, _), (last, _)] if before.number() == last.number()) {
                return Ok(files);
            }
        }
        let mut files = self.storage.children_named(&folder, |name| FileName::parse(name).is_some()).await?.files;
        let number = |file: &str| FileName::parse(file)?.number();
        files.sort_by_cached_key(|file| (number(&file.path), file.modified_at, file.path.clone()));
        Ok(files.into_iter().filter_map(|file| parse(file.path)).collect())
    }

    fn name(&self, path: &[String], format: Format) -> TableRef {
        let (name, namespace) = match path.split_last() {
            Some((name, namespace)) => (name.as_str(), namespace),
            None if self.root.path().is_empty() => (self.root.bucket(), path),
            None => (self.root.name(), path),
        };
        let namespace = if namespace.is_empty() { vec!["default".to_owned()] } else { namespace.to_vec() };
        let short = name.strip_suffix(".lance").filter(|short| format == Format::Lance && !short.is_empty());
        let folder = Some(self.folder(path).key().to_owned());
        TableRef { namespace, name: short.unwrap_or(name).to_owned(), folder, format }
    }

    /// Returns the folder in which a table was found, if that is still part of this source.
    fn folder_of(&self, table: &TableRef) -> Result<Option<Location>> {
        let folder = table.folder.as_deref().context("the table's folder is unknown: scan its catalog again");
        Ok(Some(folder.and_then(Location::parse).permanent()?).filter(|folder| self.root.covers(folder)))
    }

    /// Looks for the next version's name, and for the current one, which a writer far ahead may have deleted.
    async fn has_changed(&self, table: &WatchedTable) -> Result<bool> {
        let Some(folder) = self.folder_of(&table.name)? else { return Ok(true) };
        let current = file_name(&table.metadata_location);
        let Some((subfolder, next)) = next_names(current) else {
            return Ok(self.metadata_files(&folder).await?.last().is_none_or(|(_, newest)| newest != current));
        };
        let found = self.storage.stat_files(&folder.join(subfolder), [vec![current.to_owned()], next].concat()).await?;
        Ok(found[0].is_none() || found[1..].iter().any(Option::is_some))
    }

    async fn load_from(&self, folder: &Location) -> Result<Option<Table>> {
        let hint_file = folder.join(&format!("metadata/{VERSION_HINT}"));
        let (files, hint) =
            tokio::join!(self.metadata_files(folder), self.storage.read_if_present(&hint_file, 1 << 20));
        let files = files?;
        let Some(((name, newest), older)) = files.split_last() else { return Ok(None) };
        let file = folder.join(&format!("metadata/{newest}"));
        let table = Table::load_from_folder(self.storage.clone(), file, folder.clone()).await?;

        let hint = hint?.and_then(|text| String::from_utf8_lossy(&text).trim().parse().ok());
        let log = table.metadata.metadata_log.iter();
        let logged: HashSet<&str> = log.map(|entry| file_name(&entry.metadata_file)).collect();
        // A catalog that adopts a path-based table numbers its own commits from zero again.
        let has_other_history = older.iter().any(|(other, file)| {
            other == name || matches!(other, FileName::Catalog(_)) && !logged.contains(file.as_str())
        });
        let certain = hint.map(FileName::PathBased) == Some(*name) && !has_other_history;
        Ok(Some(if certain { table } else { table.guessed() }))
    }
}

/// Returns the names that the version after this one may have, and their folder. A catalog's names cannot be foreseen.
fn next_names(current: &str) -> Option<(&'static str, Vec<String>)> {
    if let Some(FileName::PathBased(version)) = FileName::parse(current) {
        let next = version.checked_add(1)?;
        return Some(("metadata", vec![format!("v{next}.metadata.json"), format!("v{next}.gz.metadata.json")]));
    }
    // Lance's newer names have 20 digits, and count down.
    let digits = current.strip_suffix(".manifest")?;
    let number: u64 = digits.parse().ok()?;
    let next = if digits.len() == 20 { format!("{:020}", number.checked_sub(1)?) } else { (number + 1).to_string() };
    Some(("_versions", vec![next + ".manifest"]))
}

#[async_trait]
impl Catalog for FolderCatalog {
    async fn list(&self) -> Result<Listing> {
        let (mut found, failures) = self.walk().await?;
        let mut listing = Listing { failures, ..Listing::default() };
        // `t`, `t.lance` and `default/t` would share a name. The same one keeps it, whatever the order of listing.
        found.sort_by(|a, b| b.0.len().cmp(&a.0.len()).then(a.cmp(b)));
        let mut taken = HashSet::new();
        for (path, format) in found {
            let table = self.name(&path, format);
            if taken.insert((table.namespace.clone(), table.name.clone())) {
                listing.tables.push(table);
            } else {
                let (folder, name) = (self.folder(&path), table.dotted());
                listing.failures.push(format!("{folder} is left out, as {name} is taken: scan it by itself"));
            }
        }
        listing.tables.sort();
        Ok(listing)
    }

    async fn load(&self, table: &TableRef) -> Result<Option<Table>> {
        let Some(folder) = self.folder_of(table)? else { return Ok(None) };
        let catalog = self.clone();
        let loading = self.storage.in_sequence(async move {
            match catalog.load_from(&folder).await {
                // A writer that deletes old metadata files may have replaced this one since it was listed.
                Err(error) if storage::is_missing(&error) => catalog.load_from(&folder).await,
                other => other,
            }
        });
        let loaded = loading.await?;
        if loaded.is_none() {
            self.check_exists(&self.storage.children(&self.root).await?)?;
        }
        Ok(loaded)
    }

    async fn changed(&self, tables: &[WatchedTable]) -> Result<Vec<bool>> {
        watch::ask_each(tables.iter().map(|table| self.has_changed(table)).collect()).await
    }

    async fn locate(&self, dataset: &TableRef) -> Result<Option<(Storage, Location)>> {
        let Some(folder) = self.folder_of(dataset)? else { return Ok(None) };
        if let FolderKind::LanceDataset = self.recognise(&folder, &self.storage.children(&folder).await?).await? {
            return Ok(Some((self.storage.clone(), folder)));
        }
        self.check_exists(&self.storage.children(&self.root).await?).map(|()| None)
    }

    async fn commit(&self, _: &TableRef, base: &Table, change: &Change) -> Result<CommitResponse> {
        commit::commit(base, change).await
    }

    async fn complete_commit(&self, table: &TableRef, base_file: &str) -> Result<()> {
        let folder = table.folder.as_deref().map(Location::parse).transpose()?;
        match folder.filter(|folder| self.root.covers(folder)) {
            Some(folder) => commit::complete(&self.storage, &folder, base_file).await,
            None => Ok(()),
        }
    }
}
