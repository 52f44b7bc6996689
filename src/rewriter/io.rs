//! Reads and writes a rewrite's files in the table's storage.
//!
//! The parquet crate turns every error into one of its own. The first storage error is kept here, so that a failure
//! can still be told from a damaged file.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use bytes::Bytes;

use crate::fault::{Mark, Stopped};
use crate::iceberg::Table;
use crate::storage::{Location, Upload};

#[derive(Clone)]
pub struct Io {
    pub table: Table,
    failure: Arc<Mutex<Option<anyhow::Error>>>,
    created: Arc<Mutex<Vec<String>>>,
}

impl Io {
    pub fn new(table: &Table) -> Io {
        Io { table: table.clone(), failure: Arc::default(), created: Arc::default() }
    }

    /// Returns a file's size, and its content if that is at most `limit` bytes. Writers have recorded false sizes, so
    /// `listed_size` is only a hint.
    pub async fn open(&self, path: &str, listed_size: u64, limit: u64) -> Result<(u64, Option<Bytes>)> {
        let file = self.table.paths.locate(path)?;
        if listed_size > limit
            && let Some(size) = self.track_error(self.size(&file).await)?.filter(|size| *size > limit)
        {
            return Ok((size, None));
        }
        match self.table.storage.read(&file, limit).await {
            Ok(content) => Ok((content.len() as u64, Some(content))),
            Err(error) => match self.size(&file).await {
                Ok(Some(size)) if size > limit => Ok((size, None)),
                _ => self.track_error(Err(error)),
            },
        }
    }

    async fn size(&self, file: &Location) -> Result<Option<u64>> {
        let (folder, name) = file.raw().rsplit_once('/').with_context(|| format!("{file} is not a file's path"))?;
        let found = self.table.storage.stat_files(&Location::parse(folder)?, vec![name.to_owned()]).await?;
        Ok(match (found.into_iter().flatten().next(), file.local_path()) {
            // That was the size of a symbolic link, if the file is one.
            (Some(_), Some(path)) => tokio::fs::metadata(path).await.ok().map(|target| target.len()),
            (found, _) => found.map(|(size, _)| size),
        })
    }

    pub async fn read_ranges(&self, path: &str, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        self.track_error(self.table.storage.read_ranges(&self.table.paths.locate(path)?, ranges).await)
    }

    /// Starts a new file in the folder of the file `beside`, or in the table's data folder if that was imported. Returns
    /// its path.
    pub async fn create(&self, beside: &str, ending: &str) -> Result<(String, Upload)> {
        let data = self.table.data_folder()?;
        let beside = beside.rsplit_once('/').and_then(|(folder, _)| Location::parse(folder).ok());
        let folder = beside.as_ref().and_then(|it| data.relative(it)).map_or(data.clone(), |below| data.join(below));
        let file = folder.join(&format!("{}{ending}", uuid::Uuid::new_v4()));
        self.created.lock().unwrap_or_else(PoisonError::into_inner).push(file.raw().to_owned());
        Ok((file.raw().to_owned(), self.track_error(self.table.storage.upload(&file).await)?))
    }

    /// Returns the path of every file that was created, finished or not.
    pub fn created(&self) -> Vec<String> {
        self.created.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Replaces an error by the storage error that caused it. With none, the input is damaged and the error permanent.
    pub fn restore_error<T>(&self, result: Result<T>) -> Result<T> {
        result.or_else(|error| match self.failure.lock().unwrap_or_else(PoisonError::into_inner).take() {
            _ if error.is::<Stopped>() => Err(error),
            Some(cause) => Err(cause),
            None => Err(error).permanent(),
        })
    }

    /// Keeps a storage error for [`restore_error`](Self::restore_error), and passes its text on.
    pub fn track_error<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| {
            let text = format!("{error:#}");
            self.failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
            anyhow::Error::msg(text)
        })
    }
}
