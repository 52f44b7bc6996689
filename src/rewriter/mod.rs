//! Rewrites Parquet data files into new ones with the same rows, less the deleted ones, or converts their deletes into
//! position deletes. Nothing here commits, or deletes a file that it did not write.

mod audit;
mod bin;
mod chunk_copy;
mod copy;
mod delete_writer;
mod deletion_vector;
mod encodings;
mod equality;
mod io;
mod keys;
mod leaves;
mod metrics;
mod metrics_modes;
mod nesting;
mod new_partitions;
mod parquet_schema;
mod positions;
mod projection;
mod reader;
mod rewritten;
mod rolling_writer;
mod row_map;
mod settings;
mod sort;
#[cfg(test)]
mod tests;
mod value_range;
mod values;
mod writer;
mod zorder;

use std::sync::Arc;

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

pub use self::bin::{Arrangement, Bin, Input, output_files};
use self::io::Io;
pub use self::metrics_modes::truncated_lengths;
pub use self::positions::referenced_files;
pub use self::reader::check_readable;
use self::rewritten::Output;
pub use self::rewritten::{Replacement, Rewritten};
use self::settings::WriteSettings;
use crate::fault::Stopped;
use crate::iceberg::Table;
use crate::iceberg::layout::Layout;
use crate::runtime::Runtime;
use crate::storage::Location;

/// What is written for a bin.
#[derive(Clone, Copy, PartialEq)]
pub enum Writes {
    /// Its rows, less the deleted ones.
    DataFiles,
    /// The positions of its deleted rows.
    DeleteFiles,
}

/// Fails if the table's rows cannot be written exactly. Delete files need less of it.
pub fn check_table(table: &Table, layout: &Layout, writes: Writes) -> Result<()> {
    let properties = &table.metadata.properties;
    ensure!(properties.get("encryption.key-id").is_none(), "it is encrypted, which icepatrol cannot rewrite");
    if writes == Writes::DataFiles {
        WriteSettings::of(properties, &copy::written_schema(layout)?, layout.sort_order()?.as_ref(), usize::MAX)?;
    }
    layout.name_mapping().map(drop)
}

/// Applies a bin's deletes, and writes its new files.
pub async fn rewrite(
    runtime: &Runtime,
    table: &Table,
    layout: &Arc<Layout>,
    bin: Bin,
    writes: Writes,
    stop: &CancellationToken,
) -> Result<Rewritten> {
    let slot = stop.run_until_cancelled(runtime.rewrite_slot()).await.ok_or(Stopped)??;
    let (runtime, layout) = (runtime.clone(), layout.clone());
    on_own_thread(table, stop, async move |io, stop| {
        let (_slot, by_position) = (slot, positions::load(io, &bin.inputs).await?);
        let mut deleted = by_position.clone();
        equality::apply(&runtime, io, &layout, &bin, &mut deleted).await?;
        let mut result = Rewritten { read: bin, by_position, deleted, output: Output::DeleteFiles(Vec::new()) };
        result.output = match writes {
            Writes::DataFiles => {
                Output::DataFiles(copy::copy(&runtime, io, &layout, &result.read, &result.deleted, stop).await?)
            }
            Writes::DeleteFiles => {
                result.check_row_counts(io).await?;
                Output::DeleteFiles(result.write_deletes(io, &result.deleted).await?)
            }
        };
        Ok(result)
    })
    .await
}

/// Carries over the position deletes that a bin's inputs have gained. Returns `None` if they have lost one.
pub async fn carry_over(
    table: &Table,
    rewritten: Arc<Rewritten>,
    now: Vec<Input>,
    stop: &CancellationToken,
) -> Result<Option<Replacement>> {
    on_own_thread(table, stop, async move |io, _| rewritten.rebase(io, &now).await).await
}

/// Runs `work` until it ends, is stopped or its caller is dropped. After an error it tries to delete what was written.
///
/// Decoding and encoding would hold up the runtime's own threads, and with them the lease's renewal.
async fn on_own_thread<T: Send + 'static>(
    table: &Table,
    stop: &CancellationToken,
    work: impl AsyncFnOnce(&Io, &CancellationToken) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (io, stop, runtime) = (Io::new(table), stop.child_token(), tokio::runtime::Handle::current());
    let _ends_with_its_caller = stop.clone().drop_guard();
    let working = move || {
        runtime.block_on(async {
            let ended = stop.run_until_cancelled(Box::pin(work(&io, &stop))).await;
            let result = io.restore_error(ended.unwrap_or_else(|| Err(Stopped.into())));
            if result.is_err() {
                discard(&io.table, &io.created()).await;
            }
            result
        })
    };
    tokio::task::spawn_blocking(working).await?
}

/// Deletes files that this run wrote and that no commit has named. What is left over becomes an orphan.
pub async fn discard(table: &Table, paths: &[String]) {
    for (folder, name) in paths.iter().filter_map(|path| path.rsplit_once('/')) {
        if let Ok(folder) = Location::parse(folder) {
            _ = table.storage.delete(&table.storage.real(&folder), &[name.to_owned()]).await;
        }
    }
}
