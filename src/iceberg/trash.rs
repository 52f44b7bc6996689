//! The trash of a folder: files that plans removed, kept so that they can be put back.
//!
//! Each plan fills one entry, `_icepatrol_trash/ENTRY`. It holds the plan's record, and under `files` each file at its
//! old path. The record alone says how long the entry stays, so neither the database nor a file's time is needed.

use std::collections::HashMap;

use anyhow::{Result, anyhow};
use chrono::{DateTime, TimeDelta, Utc};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::Table;
use crate::fault::is_permanent;
use crate::storage::location::below;
use crate::storage::{Location, Move, Moved, Object, ObjectKind, Storage};

/// The name of the trash, which lies directly in the folder that its files came from.
pub const TRASH_FOLDER: &str = "_icepatrol_trash";
/// The name of an entry's record.
pub const RECORD: &str = "plan.json";
/// The folder of an entry's files.
pub const FILES: &str = "files";
const RECORD_LIMIT: u64 = 1 << 20;

/// What an entry says of itself. Later releases may add fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrashRecord {
    pub plan_id: i64,
    pub kind: String,
    pub table_uuid: Option<String>,
    /// When its last files were moved.
    pub trashed_at: DateTime<Utc>,
    pub trash_days: f64,
    /// The table's other folders, each with a trash of its own that may hold more of the entry.
    pub owned_folders: Vec<String>,
    /// For an expiry or a removed location, the last metadata file from before. The entry holds a copy of that name.
    pub metadata_before: Option<String>,
}

impl TrashRecord {
    /// Whether the entry may be purged: it is older than its own days and those in force, by `now` and by this clock.
    pub fn is_due(&self, trash_days: f64, now: DateTime<Utc>) -> bool {
        let days = self.trash_days.max(trash_days).min(36_500.0);
        now.min(Utc::now()) - self.trashed_at > TimeDelta::seconds((days * 86_400.0) as i64)
    }
}

/// The trash of a table's location, or of another folder.
#[derive(Clone, Copy)]
pub struct Trash<'a> {
    pub storage: &'a Storage,
    pub root: &'a Location,
}

impl Trash<'_> {
    /// Returns the names of the entries, oldest first.
    pub async fn entries(self) -> Result<Vec<String>> {
        let mut entries = self.storage.children(&self.root.join(TRASH_FOLDER)).await?.folders;
        entries.sort();
        Ok(entries)
    }

    pub fn folder(self, entry: &str) -> Location {
        self.root.join(&format!("{TRASH_FOLDER}/{entry}"))
    }

    /// Stores an entry's record. Do so before each batch of files is moved into it.
    pub async fn write_record(self, entry: &str, record: &TrashRecord) -> Result<()> {
        self.storage.overwrite(&self.folder(entry).join(RECORD), serde_json::to_vec_pretty(record)?.into()).await
    }

    /// Returns `None` if the entry has no record that can be read. Such an entry is never purged.
    pub async fn record(self, entry: &str) -> Result<Option<TrashRecord>> {
        match self.storage.read_if_present(&self.folder(entry).join(RECORD), RECORD_LIMIT).await {
            Err(error) if is_permanent(&error) => Ok(None),
            read => Ok(read?.and_then(|json| serde_json::from_slice(&json).ok())),
        }
    }

    /// Lists everything in an entry, by its path below the entry's folder.
    pub async fn list(self, entry: &str) -> Result<BoxStream<'static, Result<Vec<Object>>>> {
        let only_files = |objects: Vec<Object>| objects.into_iter().filter(|it| it.kind == ObjectKind::File).collect();
        Ok(self.storage.list(&self.folder(entry)).await?.map_ok(only_files).boxed())
    }

    /// Returns the move of a file below the root into an entry. It replaces a copy that an earlier run left.
    pub fn move_in(self, entry: &str, path: &str) -> Move {
        Move { folder: self.root.clone(), from: path.to_owned(), to: path_in(entry, path), replaces: true }
    }

    /// Returns the move of a file back to its path below the root. It replaces nothing.
    pub fn move_back(self, entry: &str, path: &str) -> Move {
        Move { folder: self.root.clone(), from: path_in(entry, path), to: path.to_owned(), replaces: false }
    }
}

/// Returns where an entry keeps a file, relative to the root.
fn path_in(entry: &str, path: &str) -> String {
    format!("{TRASH_FOLDER}/{entry}/{FILES}/{path}")
}

/// Whether any folder on a path is a trash.
pub fn is_below_a_trash(path: &str) -> bool {
    path.contains(TRASH_FOLDER) && path.split('/').any(|name| name == TRASH_FOLDER)
}

/// Splits a path below a root into the entry that it lies in and the rest. Returns `None` for any other path.
pub fn split_entry(path: &str) -> Option<(&str, &str)> {
    below(TRASH_FOLDER, path)?.split_once('/')
}

/// A file in a table's trash.
#[derive(Clone, Debug)]
pub struct TrashedFile {
    /// Where it belongs, as `Paths::inside` gives it.
    pub path: String,
    pub bytes: u64,
    pub entry: String,
}

impl Table {
    /// Returns the trash of the table's location.
    pub fn trash(&self) -> Trash<'_> {
        Trash { storage: &self.storage, root: self.root() }
    }

    /// Returns the trash of each owned folder and, last, of the location, with the prefix that `Paths::inside` gives
    /// the files there.
    pub fn trashes(&self) -> Vec<(Trash<'_>, String)> {
        self.paths.folders().map(|(root, prefix)| (Trash { storage: &self.storage, root }, prefix)).collect()
    }

    /// Returns the trash for a path that `Paths::inside` gave, and the path below its root.
    pub fn trash_for<'a>(&self, inside: &'a str) -> (Trash<'_>, &'a str) {
        let (root, path) = self.paths.split(inside);
        (Trash { storage: &self.storage, root }, path)
    }

    /// Returns the size of each file's copy in one entry, or `None` where it has none.
    pub async fn sizes_in_trash(&self, entry: &str, paths: &[String]) -> Result<Vec<Option<u64>>> {
        let in_entry = |inside: &String| {
            let path = self.paths.split(inside).1;
            format!("{}{}", &inside[..inside.len() - path.len()], path_in(entry, path))
        };
        let found = self.stat_files(&paths.iter().map(in_entry).collect::<Vec<_>>()).await?;
        Ok(found.into_iter().map(|stat| Some(stat?.0)).collect())
    }

    /// Returns the newest copy in the trash of each of the paths, which `Paths::inside` gave.
    pub async fn find_in_trash(&self, paths: &[String]) -> Result<Vec<Option<TrashedFile>>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let mut found: HashMap<&str, Option<TrashedFile>> = paths.iter().map(|path| (path.as_str(), None)).collect();
        for (trash, prefix) in self.trashes() {
            let mut batches = self.storage.list(&trash.root.join(TRASH_FOLDER)).await?;
            while let Some(objects) = batches.try_next().await? {
                for object in objects.iter().filter(|object| object.kind == ObjectKind::File) {
                    let Some((entry, rest)) = object.path.split_once('/') else { continue };
                    let Some(path) = below(FILES, rest).map(|path| format!("{prefix}{path}")) else { continue };
                    if let Some(newest) = found.get_mut(path.as_str())
                        && newest.as_ref().is_none_or(|other| other.entry.as_str() < entry)
                    {
                        *newest = Some(TrashedFile { path, bytes: object.bytes, entry: entry.to_owned() });
                    }
                }
            }
        }
        Ok(paths.iter().map(|path| found[path.as_str()].clone()).collect())
    }

    /// Puts files back from the trash, never over another file. Each result says whether that file was put back.
    pub async fn put_back(&self, files: &[TrashedFile]) -> Result<Vec<Result<bool>>> {
        let move_back = |file: &TrashedFile| {
            let (trash, path) = self.trash_for(&file.path);
            trash.move_back(&file.entry, path)
        };
        let pending = self.storage.begin_moves(files.iter().map(move_back).collect()).await;
        let was_put_back = |moved: Result<Moved>| match moved? {
            Moved::Missing => Err(anyhow!("it is no longer in the trash")),
            other => Ok(other == Moved::Done),
        };
        Ok(self.storage.finish_moves(pending).await?.into_iter().map(was_put_back).collect())
    }
}
