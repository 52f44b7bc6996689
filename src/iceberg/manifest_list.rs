//! The manifests that make up a snapshot.

use ::iceberg::spec::{FieldSummary, ManifestContentType, ManifestFile};
use anyhow::{Context, Result, ensure};

use super::avro::{Array, Container, Plan, Value, Want};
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

const PARTITIONS: Want = Want::encoded(507, &["partitions"], 13);
const EVERY_FIELD: &[Want] = &[
    Want::value(500, &["manifest_path"], 0),
    Want::value(501, &["manifest_length"], 1),
    Want::value(502, &["partition_spec_id"], 2),
    Want::value(517, &["content"], 3),
    Want::value(515, &["sequence_number"], 4),
    Want::value(516, &["min_sequence_number"], 5),
    Want::value(503, &["added_snapshot_id"], 6),
    Want::value(504, &["added_files_count", "added_data_files_count"], 7),
    Want::value(505, &["existing_files_count", "existing_data_files_count"], 8),
    Want::value(506, &["deleted_files_count", "deleted_data_files_count"], 9),
    Want::value(512, &["added_rows_count"], 10),
    Want::value(513, &["existing_rows_count"], 11),
    Want::value(514, &["deleted_rows_count"], 12),
    PARTITIONS,
    Want::value(520, &["first_row_id"], 14),
];
const SUMMARY: &[Want] = &[
    Want::value(509, &["contains_null"], 0),
    Want::value(518, &["contains_nan"], 1),
    Want::value(510, &["lower_bound"], 2),
    Want::value(511, &["upper_bound"], 3),
];

/// Each manifest with all that the next snapshot's list must repeat. A list that may be cut short is an error.
pub fn read_whole(list: &[u8], claimed_files: i64) -> Result<Vec<ManifestFile>> {
    let files = read(list, claimed_files, |_| ())?.unwrap_or(claimed_files);
    ensure!(files >= claimed_files, "it may be truncated: it has {files} of its snapshot's {claimed_files} files");
    let container = Container::open(list)?;
    let summaries = Array::of(container.schema.fields().and_then(|fields| PARTITIONS.find(fields)))?;
    let (plan, summary) = (Plan::new(&container.schema, EVERY_FIELD)?, Plan::new(summaries.item(), SUMMARY)?);
    let mut manifests = Vec::new();
    container.for_each(&plan, |row: &[Value; 15]| {
        let required = |slot: usize, name: &str| row[slot].number().with_context(|| format!("an entry has no {name}"));
        let rows = |slot: usize| row[slot].number().and_then(|count| u64::try_from(count).ok());
        let files = |slot: usize| row[slot].number().and_then(|count| u32::try_from(count).ok());
        let partitions = summaries.items(row[13]).map(|items| Array::decode(items, &summary)).transpose()?;
        let partitions = partitions.map(|fields| {
            let summary = |[null, nan, lower, upper]: [Value; 4]| FieldSummary {
                contains_null: null != Value::Boolean(false),
                contains_nan: (nan != Value::Null).then_some(nan != Value::Boolean(false)),
                lower_bound: lower.bytes().map(|bytes| bytes.to_vec().into()),
                upper_bound: upper.bytes().map(|bytes| bytes.to_vec().into()),
            };
            fields.into_iter().map(summary).collect()
        });
        manifests.push(ManifestFile {
            manifest_path: text(row[0]).context("an entry has no manifest_path")?.to_owned(),
            manifest_length: required(1, "manifest_length")?,
            partition_spec_id: required(2, "partition_spec_id")?.try_into()?,
            content: if row[3].number() == Some(1) { ManifestContentType::Deletes } else { ManifestContentType::Data },
            sequence_number: row[4].number().unwrap_or(0),
            min_sequence_number: row[5].number().unwrap_or(0),
            added_snapshot_id: required(6, "added_snapshot_id")?,
            added_files_count: files(7),
            existing_files_count: files(8),
            deleted_files_count: files(9),
            added_rows_count: rows(10),
            existing_rows_count: rows(11),
            deleted_rows_count: rows(12),
            partitions,
            key_metadata: None,
            first_row_id: rows(14),
        });
        Ok(())
    })?;
    Ok(manifests)
}

/// How many added and existing files a manifest holds, if its list says.
pub fn live_files(manifest: &ManifestFile) -> Option<i64> {
    Some(i64::from(manifest.added_files_count?) + i64::from(manifest.existing_files_count?))
}

pub(super) fn text(value: Value<'_>) -> Option<&str> {
    std::str::from_utf8(value.bytes()?).ok()
}
