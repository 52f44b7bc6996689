//! Reads a snapshot's manifest list, and checks the list and its manifests for truncation.

use ::iceberg::spec::{FieldSummary, ManifestContentType, ManifestFile};
use anyhow::{Context, Result, ensure};

use super::avro::{Array, Container, ReadPlan, Value, WantedField};
use super::counts::{ManifestCounts, SnapshotTotals};
use super::metadata::Snapshot;

/// The largest manifest or manifest list, as stored.
pub const MANIFEST_LIMIT: u64 = 256 << 20;

/// A manifest's entry in a manifest list. Format 1 may give only the path, and writers may get any number wrong.
#[derive(Clone, Debug, Default)]
pub struct ManifestRef {
    pub path: String,
    pub bytes: Option<i64>,
    pub spec_id: Option<i64>,
    pub holds_deletes: bool,
    pub added_snapshot_id: Option<i64>,
    /// Added and existing files.
    pub live_files: Option<i64>,
    pub live_rows: Option<i64>,
    pub deleted_files: Option<i64>,
}

impl ManifestRef {
    /// Refers to a manifest of which only the path is known.
    pub fn at(path: String) -> ManifestRef {
        ManifestRef { path, ..ManifestRef::default() }
    }

    /// Fails if the manifest, in which `found` was counted, may be truncated. Avro cut between blocks is still valid.
    ///
    /// A matching length proves it complete. Tools that move a table often rewrite its manifests and leave the old
    /// lengths, and the listed counts must then prove it.
    pub fn check_complete(&self, found: &ManifestCounts) -> Result<()> {
        let [existing, added, deleted] = found.by_status;
        let (live, entries) = (existing.0 + added.0, existing.0 + added.0 + deleted.0);
        match self.bytes {
            Some(length) if length == found.length => {}
            // The counts must match exactly: a listed count that is too low is wrong, and so proves nothing.
            Some(length) if length > found.length => {
                let listed_entries = self.live_files.map(|live| live.saturating_add(self.deleted_files.unwrap_or(0)));
                let has_files = entries > 0 && (self.live_files == Some(live) || listed_entries == Some(entries));
                let rows = existing.1.saturating_add(added.1).saturating_add(deleted.1);
                let is_whole = has_files && self.live_rows.is_none_or(|listed| listed <= rows);
                ensure!(is_whole, "it is truncated: {} of {length} bytes are there", found.length);
            }
            _ => {
                let files = self.live_files.unwrap_or(0);
                ensure!(entries >= files, "it may be truncated: {entries} of {files} files are there");
            }
        }
        Ok(())
    }
}

impl From<&ManifestFile> for ManifestRef {
    fn from(listed: &ManifestFile) -> ManifestRef {
        let rows = listed.added_rows_count.zip(listed.existing_rows_count);
        ManifestRef {
            path: listed.manifest_path.clone(),
            bytes: Some(listed.manifest_length),
            spec_id: Some(listed.partition_spec_id.into()),
            holds_deletes: listed.content == ManifestContentType::Deletes,
            added_snapshot_id: Some(listed.added_snapshot_id),
            live_files: live_files(listed),
            live_rows: rows.and_then(|(added, existing)| added.saturating_add(existing).try_into().ok()),
            deleted_files: listed.deleted_files_count.map(i64::from),
        }
    }
}

const WANTED: &[WantedField] = &[
    WantedField::value(500, &["manifest_path"], 0),
    WantedField::value(501, &["manifest_length"], 1),
    WantedField::value(502, &["partition_spec_id"], 2),
    WantedField::value(517, &["content"], 3),
    WantedField::value(503, &["added_snapshot_id"], 4),
    WantedField::value(504, &["added_files_count", "added_data_files_count"], 5),
    WantedField::value(505, &["existing_files_count", "existing_data_files_count"], 6),
    WantedField::value(519, &["key_metadata"], 7),
    WantedField::value(506, &["deleted_files_count", "deleted_data_files_count"], 8),
    WantedField::value(512, &["added_rows_count"], 9),
    WantedField::value(513, &["existing_rows_count"], 10),
];

/// Decodes a manifest list, with only the fields that scans need.
pub fn read(list: &[u8]) -> Result<Vec<ManifestRef>> {
    let container = Container::open(list)?;
    let plan = ReadPlan::shared(&container.schema, WANTED).context("it is not a manifest list")?;
    let sum = |added: Value, existing: Value| Some(added.number()?.saturating_add(existing.number()?));
    let mut manifests = Vec::new();
    container.for_each(&plan, |row| {
        let &[path, bytes, spec_id, content, snapshot_id, added, existing, key, deleted, new_rows, old_rows] = row;
        let path = path.text().context("it is not a manifest list: an entry has no valid manifest_path")?;
        ensure!(key.bytes().is_none_or(<[u8]>::is_empty), "{path} is encrypted, which is unsupported");
        let content = content.number().unwrap_or(0);
        ensure!(matches!(content, 0 | 1), "{path} has content of kind {content}, which is unsupported");
        manifests.push(ManifestRef {
            path: path.to_owned(),
            bytes: bytes.number(),
            spec_id: spec_id.number(),
            holds_deletes: content == 1,
            added_snapshot_id: snapshot_id.number(),
            live_files: sum(added, existing),
            live_rows: sum(new_rows, old_rows),
            deleted_files: deleted.number(),
        });
        Ok(())
    })?;
    Ok(manifests)
}

/// Returns how many live files a snapshot's summary claims.
pub fn claimed_files(snapshot: &Snapshot) -> i64 {
    sum_of(snapshot, ["total-data-files", "total-delete-files"]).unwrap_or(0)
}

/// Returns the sum of two numbers in a snapshot's summary, if it has either.
fn sum_of(snapshot: &Snapshot, keys: [&str; 2]) -> Option<i64> {
    keys.iter().filter_map(|key| snapshot.summary.number(key)).reduce(i64::saturating_add)
}

/// Whether a list's own counts agree with its snapshot's summary. If not, only the manifests can say which is right.
pub fn agrees_with_summary(snapshot: &Snapshot, manifests: &[ManifestRef]) -> bool {
    let sum = |count: fn(&ManifestRef) -> Option<i64>| {
        manifests.iter().try_fold(0i64, |sum, manifest| Some(sum.saturating_add(count(manifest)?)))
    };
    let data_rows = sum(|manifest| if manifest.holds_deletes { Some(0) } else { manifest.live_rows });
    // DuckDB counts delete files as data files, and their rows as records.
    let has_rows = |claimed| data_rows.is_none_or(|rows| rows == claimed) || sum(|it| it.live_rows) == Some(claimed);
    let files = sum_of(snapshot, ["total-data-files", "total-delete-files"]);
    files.is_none_or(|files| sum(|it| it.live_files) == Some(files))
        && snapshot.summary.number("total-records").is_none_or(has_rows)
}

/// Whether a snapshot's summary matches what was `found` in its manifests, so that nothing can have been cut off.
///
/// One matching total outweighs others that differ: a lost entry would lower the files, the bytes and the rows.
/// Zero confirms nothing, since writers put zero for what they do not count.
pub fn summary_confirms(snapshot: &Snapshot, found: &SnapshotTotals) -> bool {
    let total = |key| snapshot.summary.number(key);
    let matches = |claimed: Option<i64>, found: i64| found > 0 && claimed == Some(found);
    let has_files = matches(Some(claimed_files(snapshot)), found.files())
        && total("total-records").is_none_or(|rows| rows <= found.records.saturating_add(found.delete_records()));
    let has_deletes = total("total-delete-files").is_some_and(|files| files <= found.delete_files)
        || matches(sum_of(snapshot, ["total-position-deletes", "total-equality-deletes"]), found.delete_records());
    has_files
        || matches(total("total-files-size"), found.bytes)
        || matches(total("total-records"), found.records) && has_deletes
}

/// A snapshot with its listed manifests, and the counts found in each.
#[derive(Clone, Copy)]
pub struct CountedSnapshot<'a> {
    pub snapshot: &'a Snapshot,
    pub manifests: &'a [ManifestRef],
    pub counts: &'a [ManifestCounts],
}

/// Whether a snapshot's manifest list can be taken as complete. `ManifestReader::manifest_list` checks every list this way.
///
/// Avro has no end marker, so a list cut between two blocks looks like a summary that claims too many files. Such a
/// list is complete only if another total, or the parent snapshot, shows that the summary is wrong.
pub fn is_whole(counted: CountedSnapshot, parent: Option<CountedSnapshot>) -> bool {
    let (snapshot, found) = (counted.snapshot, SnapshotTotals::of(counted.counts));
    let missing = claimed_files(snapshot) - found.files();
    let missing_rows = |of: CountedSnapshot| {
        let found = SnapshotTotals::of(of.counts);
        let claimed = of.snapshot.summary.number("total-records").unwrap_or(0);
        claimed.saturating_sub(found.records.saturating_add(found.delete_records())).max(0)
    };
    let has_all_files = missing == 0 && snapshot.summary.number("total-data-files").is_some();
    if has_all_files || missing <= 0 && missing_rows(counted) == 0 || summary_confirms(snapshot, &found) {
        return true;
    }
    // The parent shares manifests with this snapshot, so it proves nothing if one of them may be truncated.
    if counted.manifests.iter().zip(counted.counts).any(|(listed, found)| listed.bytes > Some(found.length)) {
        return false;
    }
    let added = sum_of(snapshot, ["added-data-files", "added-delete-files"]);
    let removed = sum_of(snapshot, ["deleted-data-files", "removed-delete-files"]);
    let change = added.or(removed).map(|_| added.unwrap_or(0) - removed.unwrap_or(0));
    let Some(parent) = parent else {
        // Some expiries clear the parent's id, so that alone does not make this the table's first snapshot.
        let is_first = snapshot.parent_snapshot_id.is_none() && snapshot.sequence_number == Some(1);
        return is_first && change == Some(found.files());
    };
    let before = SnapshotTotals::of(parent.counts).files();
    let adds_up = change == Some(found.files() - before);
    // Writers add to the parent's totals, so an error passes down unchanged.
    let is_inherited = before > 0
        && claimed_files(parent.snapshot) - before == missing
        && missing_rows(counted) <= missing_rows(parent);
    // Most writers list an append's manifests ahead of the parent's, and truncation removes the last ones.
    let paths = |of: CountedSnapshot| of.manifests.iter().map(|listed| listed.path.clone()).collect::<Vec<_>>();
    let ends_as_parent = snapshot.summary.get("operation") == Some("append")
        && (1..counted.manifests.len()).contains(&parent.manifests.len())
        && paths(counted).ends_with(&paths(parent));
    adds_up || is_inherited || ends_as_parent
}

const PARTITIONS: WantedField = WantedField::encoded(507, &["partitions"], 13);
/// The fields that only [`read_whole`] needs. Their slots follow those of [`WANTED`].
const OTHER_FIELDS: &[WantedField] = &[
    WantedField::value(515, &["sequence_number"], 11),
    WantedField::value(516, &["min_sequence_number"], 12),
    PARTITIONS,
    WantedField::value(514, &["deleted_rows_count"], 14),
    WantedField::value(520, &["first_row_id"], 15),
];
const SUMMARY: &[WantedField] = &[
    WantedField::value(509, &["contains_null"], 0),
    WantedField::value(518, &["contains_nan"], 1),
    WantedField::value(510, &["lower_bound"], 2),
    WantedField::value(511, &["upper_bound"], 3),
];

/// Decodes a manifest list, with every field that the next snapshot's list must repeat.
pub fn read_whole(list: &[u8]) -> Result<Vec<ManifestFile>> {
    read(list)?;
    let container = Container::open(list)?;
    let summaries = Array::of(container.schema.fields().and_then(|fields| PARTITIONS.find(fields)))?;
    let plan = ReadPlan::new(&container.schema, &[WANTED, OTHER_FIELDS].concat())?;
    let summary = ReadPlan::new(summaries.item(), SUMMARY)?;
    let mut manifests = Vec::new();
    container.for_each(&plan, |row: &[Value; 16]| {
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
            manifest_path: row[0].text().context("an entry has no manifest_path")?.to_owned(),
            manifest_length: required(1, "manifest_length")?,
            partition_spec_id: required(2, "partition_spec_id")?.try_into()?,
            content: if row[3].number() == Some(1) { ManifestContentType::Deletes } else { ManifestContentType::Data },
            sequence_number: row[11].number().unwrap_or(0),
            min_sequence_number: row[12].number().unwrap_or(0),
            added_snapshot_id: required(4, "added_snapshot_id")?,
            added_files_count: files(5),
            existing_files_count: files(6),
            deleted_files_count: files(8),
            added_rows_count: rows(9),
            existing_rows_count: rows(10),
            deleted_rows_count: rows(14),
            partitions,
            key_metadata: None,
            first_row_id: rows(15),
        });
        Ok(())
    })?;
    Ok(manifests)
}

/// Returns how many added and existing files a manifest holds, if its list says.
pub fn live_files(manifest: &ManifestFile) -> Option<i64> {
    Some(i64::from(manifest.added_files_count?) + i64::from(manifest.existing_files_count?))
}
