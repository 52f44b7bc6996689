//! Writes a new file piece by piece.

use std::path::PathBuf;

use anyhow::{Context, Result};
use bytes::Bytes;
use object_store::buffered::BufWriter;
use tokio::fs::{self, File};
use tokio::io::AsyncWriteExt;

use super::{Location, Storage, store_error};

/// How many parts of 10 MiB are on their way to a store at a time.
const PARTS_AT_ONCE: usize = 3;

/// Until it is finished the file is absent or incomplete, so nothing may name it before then.
pub struct Upload {
    file: Location,
    sink: Option<Sink>,
}

enum Sink {
    Disk(File, PathBuf),
    Store(BufWriter),
}

impl Storage {
    /// `file` must have a name that no other writer can choose.
    pub async fn upload(&self, file: &Location) -> Result<Upload> {
        let opening = async {
            let Some(path) = self.on_disk(file)? else {
                let (store, key) = self.in_bucket(file).await?;
                return Ok(Sink::Store(BufWriter::new(store, key).with_max_concurrency(PARTS_AT_ONCE)));
            };
            let folder = path.parent().unwrap_or(&path).to_owned();
            fs::create_dir_all(&folder).await?;
            anyhow::Ok(Sink::Disk(File::create_new(&path).await?, folder))
        };
        let sink = opening.await.with_context(|| format!("cannot write {file}"))?;
        Ok(Upload { file: file.clone(), sink: Some(sink) })
    }
}

impl Upload {
    pub async fn write(&mut self, mut content: Bytes) -> Result<()> {
        const PIECE: usize = 8 << 20;
        let writing = async {
            match self.sink.as_mut().context("it is finished")? {
                Sink::Disk(file, _) => file.write_all(&content).await?,
                // The limit on parts holds only between two calls.
                Sink::Store(writer) => {
                    while !content.is_empty() {
                        writer.put(content.split_to(content.len().min(PIECE))).await.map_err(store_error)?;
                    }
                }
            }
            anyhow::Ok(())
        };
        writing.await.with_context(|| format!("cannot write {}", self.file))
    }

    /// Returns once the whole file is safely stored.
    pub async fn finish(&mut self) -> Result<()> {
        let sink = self.sink.take();
        let finishing = async {
            match sink.context("it is finished")? {
                Sink::Disk(mut file, folder) => {
                    file.flush().await?;
                    file.sync_all().await?;
                    File::open(folder).await?.sync_all().await?;
                }
                Sink::Store(mut writer) => writer.shutdown().await.map_err(|error| match error.downcast() {
                    Ok(error) => store_error(error),
                    Err(error) => error.into(),
                })?,
            }
            anyhow::Ok(())
        };
        finishing.await.with_context(|| format!("cannot write {}", self.file))
    }
}

/// The parts of an abandoned upload are in no listing, and cost money until it is aborted.
impl Drop for Upload {
    fn drop(&mut self) {
        if let (Some(Sink::Store(mut writer)), Ok(runtime)) = (self.sink.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move { writer.abort().await });
        }
    }
}
