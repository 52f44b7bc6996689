//! A table's storage as the iceberg and parquet crates see it.
//!
//! They turn every error into one of their own. The first storage error is kept here, so that a failure can still be
//! told from a damaged file.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use ::iceberg::io::{
    FileIO, FileIOBuilder, FileMetadata, FileRead, FileWrite, InputFile, OutputFile, Storage, StorageConfig,
    StorageFactory,
};
use ::iceberg::{Error, ErrorKind, Result as IcebergResult};
use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use serde::{Deserialize, Deserializer, Serialize};

use crate::fault::{Lasting, Stopped};
use crate::heap;
use crate::iceberg::Table;
use crate::storage::{Location, Upload};

const LARGE_ROW_GROUP_BYTES: usize = 16 << 20;

#[derive(Clone, Serialize)]
pub struct Io {
    #[serde(skip)]
    table: Table,
    #[serde(skip)]
    failure: Arc<Mutex<Option<anyhow::Error>>>,
}

impl Io {
    pub fn new(table: &Table) -> Io {
        Io { table: table.clone(), failure: Arc::default() }
    }

    pub fn file_io(&self) -> FileIO {
        FileIOBuilder::new(Arc::new(self.clone())).build()
    }

    pub async fn read_whole(&self, path: &str, limit: u64) -> Result<Bytes> {
        self.noting(self.table.storage.read(&self.table.paths.locate(path)?, limit).await)
    }

    pub async fn read_ranges(&self, path: &str, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        self.noting(self.table.storage.read_ranges(&self.table.paths.locate(path)?, ranges).await)
    }

    /// The storage error behind a failure, or else the failure as a lasting one.
    pub fn explain<T>(&self, result: Result<T>) -> Result<T> {
        result.or_else(|error| match self.failure.lock().unwrap_or_else(PoisonError::into_inner).take() {
            _ if error.is::<Stopped>() => Err(error),
            Some(cause) => Err(cause),
            None => Err(error).lasting(),
        })
    }

    fn noting<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| {
            let text = format!("{error:#}");
            self.failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
            anyhow::Error::msg(text)
        })
    }
}

fn theirs(error: anyhow::Error) -> Error {
    Error::new(ErrorKind::Unexpected, format!("{error:#}"))
}

fn unsupported<T>() -> IcebergResult<T> {
    Err(Error::new(ErrorKind::FeatureUnsupported, "a rewrite only reads parts of files and writes new ones"))
}

#[async_trait]
#[typetag::serde]
impl Storage for Io {
    async fn reader(&self, path: &str) -> IcebergResult<Box<dyn FileRead>> {
        Ok(Box::new(Reading(self.clone(), path.to_owned())))
    }

    async fn writer(&self, path: &str) -> IcebergResult<Box<dyn FileWrite>> {
        let file = Location::parse(path).map_err(theirs)?;
        let upload = self.noting(self.table.storage.upload(&file).await).map_err(theirs)?;
        Ok(Box::new(Writing { io: self.clone(), upload, size: 0 }))
    }

    fn new_input(&self, path: &str) -> IcebergResult<InputFile> {
        Ok(InputFile::new(Arc::new(self.clone()), path.to_owned()))
    }

    fn new_output(&self, path: &str) -> IcebergResult<OutputFile> {
        Ok(OutputFile::new(Arc::new(self.clone()), path.to_owned()))
    }

    async fn exists(&self, _: &str) -> IcebergResult<bool> {
        unsupported()
    }

    async fn metadata(&self, _: &str) -> IcebergResult<FileMetadata> {
        unsupported()
    }

    async fn read(&self, _: &str) -> IcebergResult<Bytes> {
        unsupported()
    }

    async fn write(&self, _: &str, _: Bytes) -> IcebergResult<()> {
        unsupported()
    }

    async fn delete(&self, _: &str) -> IcebergResult<()> {
        unsupported()
    }

    async fn delete_prefix(&self, _: &str) -> IcebergResult<()> {
        unsupported()
    }

    async fn delete_stream(&self, _: BoxStream<'static, String>) -> IcebergResult<()> {
        unsupported()
    }
}

#[typetag::serde]
impl StorageFactory for Io {
    fn build(&self, _: &StorageConfig) -> IcebergResult<Arc<dyn Storage>> {
        Ok(Arc::new(self.clone()))
    }
}

/// The traits ask for it, for engines that send a storage to another process.
impl<'de> Deserialize<'de> for Io {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Io, D::Error> {
        Err(serde::de::Error::custom("a table's storage cannot leave its process"))
    }
}

impl fmt::Debug for Io {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the storage of {}", self.table.root())
    }
}

struct Reading(Io, String);

#[async_trait]
impl FileRead for Reading {
    async fn read(&self, range: Range<u64>) -> IcebergResult<Bytes> {
        let parts = self.0.read_ranges(&self.1, vec![range]).await;
        parts.and_then(|mut parts| parts.pop().context("the store sent nothing")).map_err(theirs)
    }
}

struct Writing {
    io: Io,
    upload: Upload,
    size: u64,
}

#[async_trait]
impl FileWrite for Writing {
    async fn write(&mut self, content: Bytes) -> IcebergResult<()> {
        self.size += content.len() as u64;
        // A row group arrives as a copy of its pages, which have just been freed.
        if content.len() >= LARGE_ROW_GROUP_BYTES {
            heap::release();
        }
        self.io.noting(self.upload.write(content).await).map_err(theirs)
    }

    async fn close(&mut self) -> IcebergResult<FileMetadata> {
        self.io.noting(self.upload.finish().await).map_err(theirs)?;
        Ok(FileMetadata { size: self.size })
    }
}
