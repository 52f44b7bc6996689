//! The manifests that make up a snapshot.

use anyhow::{Context, Result, ensure};

use super::avro::{Container, Plan, Value, Want};
use super::metadata::Snapshot;

/// The most that a manifest or a manifest list may hold, as stored.
pub const MANIFEST_LIMIT: u64 = 256 << 20;

/// A manifest, as its snapshot describes it. Format 1 may give nothing but the path.
#[derive(Clone, Debug, Default)]
pub struct ManifestRef<Path = String> {
    pub path: Path,
    pub bytes: Option<i64>,
    pub spec_id: Option<i64>,
    pub holds_deletes: bool,
    pub added_snapshot_id: Option<i64>,
    /// Added and existing files.
    pub live_files: Option<i64>,
}

impl ManifestRef<&str> {
    pub fn into_owned(self) -> ManifestRef {
        let ManifestRef { path, bytes, spec_id, holds_deletes, added_snapshot_id, live_files } = self;
        ManifestRef { path: path.to_owned(), bytes, spec_id, holds_deletes, added_snapshot_id, live_files }
    }
}

const WANTS: &[Want] = &[
    Want::value(500, &["manifest_path"], 0),
    Want::value(501, &["manifest_length"], 1),
    Want::value(502, &["partition_spec_id"], 2),
    Want::value(517, &["content"], 3),
    Want::value(503, &["added_snapshot_id"], 4),
    Want::value(504, &["added_files_count", "added_data_files_count"], 5),
    Want::value(505, &["existing_files_count", "existing_data_files_count"], 6),
    Want::value(519, &["key_metadata"], 7),
];

/// How many live files a snapshot's summary claims. Avro has no end mark, so only this shows a list cut at a block.
pub fn claimed_files(snapshot: &Snapshot) -> i64 {
    let total = |name| snapshot.summary.number(name).unwrap_or(0);
    total("total-data-files").saturating_add(total("total-delete-files"))
}

/// Visits each manifest of a list, and returns how many live files they hold if the list says.
pub fn read(list: &[u8], claimed_files: i64, mut visit: impl FnMut(ManifestRef<&str>)) -> Result<Option<i64>> {
    let container = Container::open(list)?;
    let plan = Plan::new(&container.schema, WANTS).context("it is not a manifest list")?;
    let (mut is_empty, mut total) = (true, Some(0i64));
    container.for_each(&plan, |&[path, bytes, spec_id, content, added_snapshot_id, added, existing, key]| {
        let path = text(path).context("it is not a manifest list: an entry has no valid manifest_path")?;
        ensure!(key.bytes().is_none_or(<[u8]>::is_empty), "{path} is encrypted, which is unsupported");
        let content = content.number().unwrap_or(0);
        ensure!(matches!(content, 0 | 1), "{path} has content of kind {content}, which is unsupported");
        let live_files = added.number().zip(existing.number()).map(|(added, existing)| added.saturating_add(existing));
        (is_empty, total) = (false, total.zip(live_files).map(|(total, files)| total.saturating_add(files)));
        visit(ManifestRef {
            path,
            bytes: bytes.number(),
            spec_id: spec_id.number(),
            holds_deletes: content == 1,
            added_snapshot_id: added_snapshot_id.number(),
            live_files,
        });
        Ok(())
    })?;
    ensure!(
        !is_empty || claimed_files == 0,
        "it is truncated: it is empty, but its snapshot has {claimed_files} files"
    );
    Ok(total)
}

pub(super) fn text(value: Value<'_>) -> Option<&str> {
    std::str::from_utf8(value.bytes()?).ok()
}
