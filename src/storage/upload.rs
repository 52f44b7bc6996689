//! Streams a new file to disk, or to an object store as a multipart upload.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

use super::cloud::Access;
use super::{Bucket, Location, Storage, blocking};

/// How many parts of 10 MiB are uploaded at a time.
const CONCURRENT_PARTS: usize = 3;
const FLUSH_BYTES: usize = 1 << 20;

/// A file being written. It is absent or incomplete until [`Upload::finish`] returns, so commit it only after that.
pub struct Upload {
    file: Location,
    sink: Option<Sink>,
    /// The bytes written to a local file since it was last flushed.
    unflushed_bytes: usize,
}

enum Sink {
    Disk(Arc<File>, PathBuf),
    Store(Box<BufWriter>, Bucket),
}

impl Storage {
    /// Starts writing `file`, which must have a name that no other writer can choose.
    pub async fn upload(&self, file: &Location) -> Result<Upload> {
        let opening = async {
            let Some(path) = self.resolve_local(file)? else {
                let (bucket, key) = self.resolve_remote(file).await?;
                let writer = BufWriter::new(bucket.store.clone(), key).with_max_concurrency(CONCURRENT_PARTS);
                return Ok(Sink::Store(writer.into(), bucket));
            };
            let folder = path.parent().unwrap_or(&path).to_owned();
            let creating = blocking::run(move || {
                std::fs::create_dir_all(&folder)?;
                anyhow::Ok(Sink::Disk(File::create_new(&path)?.into(), folder))
            });
            creating.await?
        };
        let sink = opening.await.with_context(|| format!("cannot write {file}"))?;
        Ok(Upload { file: file.clone(), sink: Some(sink), unflushed_bytes: 0 })
    }
}

impl Upload {
    pub async fn write(&mut self, content: Bytes) -> Result<()> {
        const PIECE: usize = 8 << 20;
        let writing = async {
            match self.sink.as_mut().context("it is finished")? {
                Sink::Disk(file, _) => {
                    self.unflushed_bytes += content.len();
                    let (file, flushes) = (file.clone(), self.unflushed_bytes >= FLUSH_BYTES);
                    if flushes {
                        self.unflushed_bytes = 0;
                    }
                    blocking::run(move || append(&file, &content, flushes)).await??
                }
                // The writer checks its concurrency limit only once per call, so large content goes in pieces. They are
                // copies, since a slice that waits for its part to fill would keep a whole row group in memory.
                Sink::Store(writer, bucket) => {
                    for piece in content.chunks(PIECE).map(Bytes::copy_from_slice) {
                        writer.put(piece).await.map_err(|error| bucket.error(&error, Access::Write))?;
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
                Sink::Disk(file, folder) => {
                    blocking::run(move || file.sync_all().and_then(|()| File::open(folder)?.sync_all())).await??
                }
                Sink::Store(mut writer, bucket) => writer.shutdown().await.map_err(|error| match error.downcast() {
                    Ok(error) => bucket.error(&error, Access::Write),
                    Err(error) => error.into(),
                })?,
            }
            anyhow::Ok(())
        };
        finishing.await.with_context(|| format!("cannot write {}", self.file))
    }
}

/// Appends to a local file. If it `flushes`, on Linux the file starts on its way to the disk, and leaves the page cache as it gets
/// there. So little is left for the final sync to wait for, and a rewrite does not push other files out of the cache.
fn append(mut file: &File, content: &[u8], flushes: bool) -> io::Result<()> {
    file.write_all(content)?;
    if flushes {
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
    }
    Ok(())
}

/// Aborts an unfinished multipart upload, whose parts appear in no listing but are still billed.
impl Drop for Upload {
    fn drop(&mut self) {
        if let (Some(Sink::Store(mut writer, _)), Ok(runtime)) =
            (self.sink.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move { writer.abort().await });
        }
    }
}
