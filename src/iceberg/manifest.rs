//! Reads the live files of a manifest, with only the fields that scans need. [`super::entry`] reads whole entries.

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::avro::{Container, ReadPlan, Type, WantedField};
use super::counts::{ManifestCounts, SnapshotTotals};
use super::manifest_list::ManifestRef;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    Data,
    /// A position delete file, or a deletion vector.
    PositionDeletes,
    EqualityDeletes,
}

impl Content {
    pub(super) fn of(code: Option<i64>, path: &str) -> Result<Content> {
        Ok(match code.unwrap_or(0) {
            0 => Content::Data,
            1 => Content::PositionDeletes,
            2 => Content::EqualityDeletes,
            other => bail!("{path} has content of kind {other}, which is unsupported"),
        })
    }
}

impl SnapshotTotals {
    pub fn of_file(content: Content, records: i64, bytes: i64) -> SnapshotTotals {
        let empty = SnapshotTotals { bytes, ..SnapshotTotals::default() };
        match content {
            Content::Data => SnapshotTotals { data_files: 1, records, ..empty },
            Content::PositionDeletes => SnapshotTotals { delete_files: 1, position_deletes: records, ..empty },
            Content::EqualityDeletes => SnapshotTotals { delete_files: 1, equality_deletes: records, ..empty },
        }
    }
}

#[derive(Debug)]
pub struct LiveFile<'a> {
    pub content: Content,
    pub path: &'a str,
    /// The partition tuple, still Avro-encoded as [`Manifest::partition_type`].
    pub partition: &'a [u8],
    pub records: i64,
    /// The file's size. For a deletion vector, its own share of the Puffin file.
    pub bytes: i64,
    /// The size of the whole file.
    pub file_bytes: i64,
    /// Where a deletion vector starts in its Puffin file.
    pub blob_offset: Option<i64>,
    pub format: &'a [u8],
    pub is_encrypted: bool,
}

/// The status of an entry whose file its snapshot removed.
pub(super) const DELETED: i64 = 2;
const PARTITION: WantedField = WantedField::encoded(102, &["partition"], 3);
const FILE_FIELDS: &[WantedField] = &[
    WantedField::value(134, &["content"], 1),
    WantedField::value(100, &["file_path"], 2),
    PARTITION,
    WantedField::value(103, &["record_count"], 4),
    WantedField::value(104, &["file_size_in_bytes"], 5),
    WantedField::value(145, &["content_size_in_bytes"], 6),
    WantedField::value(144, &["content_offset"], 7),
    WantedField::value(101, &["file_format"], 8),
    WantedField::value(131, &["key_metadata"], 9),
];
const DATA_FILE: WantedField = WantedField::record(2, &["data_file"], FILE_FIELDS);
const WANTED: &[WantedField] = &[WantedField::value(0, &["status"], 0), DATA_FILE];

pub struct Manifest<'a> {
    pub listed: &'a ManifestRef,
    pub bytes: i64,
    pub(super) container: Container<'a>,
}

impl<'a> Manifest<'a> {
    pub fn open(listed: &'a ManifestRef, file: &'a [u8]) -> Result<Manifest<'a>> {
        Ok(Manifest { listed, bytes: file.len() as i64, container: Container::open(file)? })
    }

    pub fn spec_id(&self) -> i64 {
        self.listed.spec_id.or(self.container.spec_id).unwrap_or(0)
    }

    pub fn partition_type(&self) -> &Type {
        let data_file = self.container.schema.fields().and_then(|fields| DATA_FILE.find(fields));
        let partition = data_file.and_then(|field| PARTITION.find(field.kind.fields()?));
        partition.map_or(&Type::Null, |field| &field.kind)
    }

    /// Visits each live file. Fails afterwards if the manifest may be truncated.
    pub fn for_each_live(&self, visit: impl FnMut(&LiveFile)) -> Result<()> {
        self.listed.check_complete(&self.count(visit)?)
    }

    /// Visits each live file, and counts the entries.
    pub fn count(&self, mut visit: impl FnMut(&LiveFile)) -> Result<ManifestCounts> {
        let plan = ReadPlan::shared(&self.container.schema, WANTED).context("it is not a manifest")?;
        let mut counts = ManifestCounts { length: self.bytes, ..ManifestCounts::default() };
        self.container.for_each(&plan, |row| {
            let &[status, content, path, partition, records, file_bytes, blob_bytes, blob_offset, format, key] = row;
            let status = status.number().context("it is not a manifest: an entry has no status")?;
            let Some((files, rows)) = counts.by_status.get_mut(status as usize) else {
                bail!("an entry has status {status}, which is unsupported")
            };
            // Imported Avro files have a count of -1.
            let records = records.number().unwrap_or(0).max(0);
            (*files, *rows) = (*files + 1, rows.saturating_add(records));
            if status == DELETED {
                return Ok(());
            }
            let path = path.text().context("an entry has no valid file_path")?;
            let content = Content::of(content.number(), path)?;
            let bytes = blob_bytes.number().filter(|_| content == Content::PositionDeletes).or(file_bytes.number());
            let bytes = bytes.filter(|bytes| *bytes >= 0).with_context(|| format!("{path} has no valid size"))?;
            counts.live = counts.live.plus(SnapshotTotals::of_file(content, records, bytes));
            visit(&LiveFile {
                content,
                path,
                partition: partition.bytes().unwrap_or_default(),
                records,
                bytes,
                file_bytes: file_bytes.number().unwrap_or(bytes),
                blob_offset: blob_offset.number(),
                format: format.bytes().unwrap_or_default(),
                is_encrypted: key.bytes().is_some_and(|key| !key.is_empty()),
            });
            Ok(())
        })?;
        Ok(counts)
    }
}
