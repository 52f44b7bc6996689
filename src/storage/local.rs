//! Reads and lists local files. object_store's back end follows symbolic links, and fails a listing on one odd name.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use chrono::DateTime;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::sync::mpsc;

use super::{Children, LISTING_BATCH, Object, ObjectKind, ReadSize, blocking, buffers, known_time, too_large};
use crate::fault::Mark;

/// How many threads list one table. With a cold cache they mostly wait for the disk.
const LISTING_THREADS: usize = 4;
/// A level of more folders than this belongs to a large table.
const MANY_FOLDERS: usize = 100;

pub fn read(path: &Path, read_size: ReadSize) -> Result<Option<Bytes>> {
    let Some((file, size)) = open(path)? else { return Ok(None) };
    let length = match read_size {
        ReadSize::Whole { limit } if size > limit => return Err(too_large(limit)),
        ReadSize::Whole { .. } => size,
        ReadSize::Start { length } => length,
    };
    let mut content = Vec::with_capacity(length as usize);
    file.take(length).read_to_end(&mut content)?;
    Ok(Some(content.into()))
}

pub fn read_ranges(path: &Path, ranges: Vec<Range<u64>>) -> Result<Option<Vec<Bytes>>> {
    let Some((file, size)) = open(path)? else { return Ok(None) };
    let read = |range: Range<u64>| {
        if range.start > range.end || range.end > size {
            return Err(anyhow!("it is truncated or damaged: it has {size} bytes, not {}", range.end)).permanent();
        }
        Ok(buffers::filled((range.end - range.start) as usize, |content| file.read_exact_at(content, range.start))?)
    };
    ranges.into_iter().map(read).collect::<Result<_>>().map(Some)
}

/// Opens a regular file and returns it with its size, or `None` if it is missing.
fn open(path: &Path) -> Result<Option<(File, u64)>> {
    let Some(found) = if_present(fs::metadata(path))? else { return Ok(None) };
    // Opening a pipe or a device could block for ever.
    if !found.is_file() {
        return Err(anyhow!("it is not a regular file")).permanent();
    }
    Ok(if_present(File::open(path))?.map(|file| (file, found.len())))
}

pub fn children(folder: &Path, wanted: fn(&str) -> bool) -> Result<Children> {
    let mut children = Children::default();
    for entry in entries(folder, "", wanted)? {
        match entry? {
            Entry::Folder(name) => children.folders.push(name),
            Entry::Object(object) => children.files.push(object),
        }
    }
    Ok(children)
}

pub fn file_names(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in if_present(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        if if_present(entry.file_type())?.is_some_and(|kind| kind.is_file() || kind.is_symlink()) {
            names.extend(entry.file_name().into_string());
        }
    }
    Ok(names)
}

pub fn walk(root: PathBuf) -> BoxStream<'static, Result<Vec<Object>>> {
    let (sender, mut receiver) = mpsc::channel(4);
    let walking = tokio::task::spawn_blocking(move || -> Result<Vec<Object>> {
        let mut level = vec![String::new()];
        while !level.is_empty() {
            let next = AtomicUsize::new(0);
            let work = || walk_level(&root, std::iter::from_fn(|| level.get(next.fetch_add(1, Relaxed))), &sender);
            let threads = LISTING_THREADS.min(level.len() / 4);
            if threads < 2 {
                level = work()?;
                continue;
            }
            let found: Vec<Vec<String>> = thread::scope(|scope| {
                let on_own_thread = || {
                    if level.len() > MANY_FOLDERS {
                        blocking::lower_priority();
                    }
                    work()
                };
                let threads: Vec<_> = (0..threads).map(|_| scope.spawn(on_own_thread)).collect();
                let joined =
                    threads.into_iter().map(|handle| handle.join().unwrap_or_else(|panic| resume_unwind(panic)));
                joined.collect::<Result<_>>()
            })?;
            level = found.concat();
        }
        Ok(Vec::new())
    });
    // The last batch is the walk's result, so a walk that failed cannot pass for a short listing.
    let last = stream::once(async { walking.await? });
    stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).chain(last).boxed()
}

/// Sends the objects directly inside each of `prefixes`, and returns their subfolders.
fn walk_level<'a>(
    root: &Path,
    prefixes: impl Iterator<Item = &'a String>,
    sender: &mpsc::Sender<Vec<Object>>,
) -> Result<Vec<String>> {
    let (mut folders, mut batch) = (Vec::new(), Vec::new());
    for prefix in prefixes {
        let folder = root.join(prefix);
        for entry in entries(&folder, prefix, |_| true).with_context(|| folder.display().to_string())? {
            match entry.with_context(|| folder.display().to_string())? {
                Entry::Folder(path) => folders.push(path + "/"),
                Entry::Object(object) => batch.push(object),
            }
            if batch.len() == LISTING_BATCH {
                sender.blocking_send(std::mem::take(&mut batch))?;
            }
        }
    }
    sender.blocking_send(batch)?;
    Ok(folders)
}

enum Entry {
    Folder(String),
    Object(Object),
}

/// Reads a folder's entries, skipping pipes, devices and names that are not UTF-8: no table can refer to one.
fn entries(folder: &Path, prefix: &str, wanted: fn(&str) -> bool) -> Result<impl Iterator<Item = Result<Entry>>> {
    let describe = move |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        let Some(path) = entry.file_name().to_str().map(|name| [prefix, name].concat()) else { return Ok(None) };
        if if_present(entry.file_type())?.is_some_and(|kind| kind.is_dir()) {
            return Ok(Some(Entry::Folder(path)));
        }
        if !wanted(&path) {
            return Ok(None);
        }
        let Some(found) = if_present(entry.metadata())? else { return Ok(None) };
        let (kind, bytes) = match found.file_type() {
            kind if kind.is_file() => (ObjectKind::File, found.len()),
            kind if kind.is_symlink() => (ObjectKind::Link, 0),
            _ => return Ok(None),
        };
        let modified_at = DateTime::from_timestamp(found.mtime(), found.mtime_nsec() as u32).and_then(known_time);
        Ok(Some(Entry::Object(Object { path, bytes, modified_at, kind })))
    };
    Ok(if_present(fs::read_dir(folder))?.into_iter().flatten().filter_map(move |entry| describe(entry).transpose()))
}

fn if_present<T>(result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(error).permanent(),
        Err(error) => Err(error.into()),
    }
}
