//! A path-based table is committed by creating the next `vN.metadata.json`, which only one writer can do.

use anyhow::{Context, Result};

use crate::catalog::commit::{CommitResponse, NextMetadata};
use crate::fault::{Mark, refuse_for};
use crate::iceberg::Table;
use crate::iceberg::change::Change;
use crate::iceberg::metadata::{FileName, METADATA_LIMIT};
use crate::storage::location::file_name;
use crate::storage::{Location, Scheme, Storage};

pub const VERSION_HINT: &str = "version-hint.text";

pub async fn commit(base: &Table, change: &Change) -> Result<CommitResponse> {
    let (storage, folder) = (&base.storage, base.root().join("metadata"));
    let version = version_of(base.metadata_location.key()).context("it is not a path-based table").permanent()?;
    let next = NextMetadata::new(base, change).await?;
    require_exclusive_create(base).await?;
    // A writer may use the other suffix, or may be so far ahead that it has already deleted the next version.
    if newest_version(storage, &folder).await? != Some(version) {
        return Ok(CommitResponse::Conflict);
    }
    let file = folder.join(&format!("v{}{}", version + 1, next.suffix));
    let committing = async {
        if !storage.create(&file, next.content.clone()).await? {
            // A request that was sent twice finds its own file, or is rejected while its first copy is in flight.
            let found = storage.read_if_present(&file, METADATA_LIMIT).await?;
            if found.with_context(|| format!("{file} is still being written"))? != next.content {
                return Ok(CommitResponse::Conflict);
            }
        }
        advance_hint(storage, &folder).await.map(|()| CommitResponse::Accepted)
    };
    Ok(committing.await.unwrap_or_else(CommitResponse::Unknown))
}

/// Advances the version hint, if a commit on top of `base_file` created its metadata file and then died.
pub async fn complete(storage: &Storage, table_folder: &Location, base_file: &str) -> Result<()> {
    let (folder, Some(version)) = (table_folder.join("metadata"), version_of(base_file)) else { return Ok(()) };
    let hint = storage.read_if_present(&folder.join(VERSION_HINT), 1 << 20).await?;
    let is_behind = hint.is_some_and(|hint| String::from_utf8_lossy(&hint).trim().parse() == Ok(version));
    if is_behind && newest_version(storage, &folder).await? > Some(version) {
        advance_hint(storage, &folder).await?;
    }
    Ok(())
}

/// Points the version hint at the newest version. It lists again after each write, in case of a concurrent commit.
async fn advance_hint(storage: &Storage, folder: &Location) -> Result<()> {
    if folder.scheme() == Scheme::Local {
        // Hadoop would check the new hint against the old one's checksum.
        storage.delete(folder, &[format!(".{VERSION_HINT}.crc")]).await?;
    }
    let mut written = None;
    for _ in 0..5 {
        let Some(newest) = newest_version(storage, folder).await?.filter(|newest| Some(*newest) != written) else {
            break;
        };
        storage.overwrite(&folder.join(VERSION_HINT), newest.to_string().into()).await?;
        written = Some(newest);
    }
    Ok(())
}

/// Refuses a store that ignores conditional writes, where a commit could overwrite another. The test is to create the
/// current metadata file again with its own bytes, which is harmless.
async fn require_exclusive_create(base: &Table) -> Result<()> {
    let file = &base.metadata_location;
    let overwrites = file.scheme() != Scheme::Local
        && base.storage.create(file, base.storage.read(file, METADATA_LIMIT).await?).await?;
    let reason = "its store ignores conditional writes, so a commit without a catalog could overwrite another";
    refuse_for(overwrites.then(|| reason.to_owned()))
}

async fn newest_version(storage: &Storage, folder: &Location) -> Result<Option<u64>> {
    Ok(storage.file_names(folder).await?.iter().filter_map(|name| version_of(name)).max())
}

fn version_of(file: &str) -> Option<u64> {
    match FileName::parse(file_name(file))? {
        FileName::PathBased(version) if version < u64::MAX => Some(version),
        _ => None,
    }
}
