//! The facts that a scan measures. `finish_scans` stores each field in the column of the same name.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The settings that a scan itself uses. Every other setting is applied in SQL.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScanSettings {
    pub target_file_bytes: i64,
    pub min_input_files: i64,
    pub orphan_min_age_days: f64,
}

/// The facts about a table that its metadata file gives, without reading a manifest.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Description {
    pub uuid: Option<String>,
    pub format_version: i64,
    /// The table's location, normalised, with no trailing slash. For a moved copy, where it was found.
    pub location: String,
    /// `location` and every other folder that the table writes to (`write.data.path`, ...), normalised alike.
    pub roots: Vec<String>,
    pub metadata_location: String,
    /// Changes whenever the metadata does, even if the file keeps its name.
    pub version: String,
    /// Only `owner` and the properties that policy reads: others may hold secrets.
    pub properties: BTreeMap<String, String>,
    /// Describes the properties whose values cannot be parsed as their types.
    pub property_errors: Option<String>,
    /// Why the table's retention is unknown, which blocks expiry.
    pub retention_error: Option<String>,
    /// When an engine's expiry would first remove a ref that icepatrol keeps.
    pub engine_ref_expiry_at: Option<DateTime<Utc>>,
    /// The earliest time that the metadata mentions: the table is at least this old.
    pub existed_at: Option<DateTime<Utc>>,
    /// Why the table must never be changed: it is a mirror or a moved copy, or its metadata file is a guess.
    pub read_only_reason: Option<String>,
    /// Why none of its files may be deleted: `gc.enabled=false`, a Nessie table, a location that is a root.
    pub no_delete_reason: Option<String>,
    /// The smallest `min-snapshots-to-keep` that a branch sets for itself.
    pub branch_min_keep: Option<i64>,
    /// The smallest `max-snapshot-age-ms` that a branch sets for itself.
    pub branch_max_age_ms: Option<i64>,
    /// How many of icepatrol's latest commits in a row made a writer retry.
    pub writer_retries: i32,
}

/// One retained snapshot, with what SQL needs to tell whether it is protected under any policy.
#[derive(Clone, Debug, Default, Serialize)]
pub struct SnapshotFact {
    pub snapshot_id: i64,
    pub parent_id: Option<i64>,
    pub committed_at: DateTime<Utc>,
    pub operation: Option<String>,
    pub is_current: bool,
    /// The current snapshot or one of its ancestors.
    pub in_current_lineage: bool,
    /// Its smallest position in any branch, 1 being the head. `None` if no branch descends from it.
    pub depth: Option<i64>,
    /// What keeps it under every policy: a ref that points at it, or a branch's own `min-snapshots-to-keep`.
    pub pinned_by: Option<String>,
    /// Whether it is the last snapshot to carry some Flink job's checkpoint.
    pub last_checkpoint: bool,
    /// The most recently active streaming sink that needs this snapshot on a restart, and that sink's last commit.
    pub stream_sink: Option<String>,
    pub stream_committed_at: Option<DateTime<Utc>>,
    /// The longest `max-snapshot-age-ms` among the branches that hold it and set their own.
    pub branch_retention_ms: Option<i64>,
    /// The writer's own totals, from the snapshot summary.
    pub total_bytes: Option<i64>,
    pub total_files: Option<i64>,
    pub total_records: Option<i64>,
    /// The size of the files that it removed, from the same summary.
    pub removed_bytes: Option<i64>,
}

/// The quick tier's facts: totals over the live files of the current snapshot.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct FileFacts {
    pub data_files: i64,
    pub data_bytes: i64,
    pub data_records: i64,
    pub small_files: i64,
    pub mergeable_files: i64,
    pub mergeable_bytes: i64,
    /// How many files the mergeable ones would become.
    pub packed_files: i64,
    pub delete_files: i64,
    pub delete_bytes: i64,
    pub delete_records: i64,
    pub equality_delete_files: i64,
    pub manifests: i64,
    pub manifest_bytes: i64,
    /// How many manifests a rewrite would leave: one per spec and content kind, or more past the manifest size.
    pub packed_manifests: i64,
    pub partitions: i64,
    /// Live data files that are not under the table's location.
    pub outside_files: i64,
    /// Data files by size; empty buckets are left out.
    pub size_buckets: Vec<SizeBucket>,
    /// At most [`WORST_ROWS`], those with the most mergeable files first.
    pub worst_partitions: Vec<PartitionFact>,
    /// The type of each column outside lists and maps, by its name, against which `cluster_by` is checked.
    pub column_types: BTreeMap<String, String>,
    /// `None` for a table with no sort order and no `cluster_by`.
    pub clustering: Option<super::clustering::ClusteringFacts>,
    /// The scan left clustering out, and its last facts stand.
    pub is_clustering_kept: bool,
    #[serde(flatten)]
    pub rewrites: RewriteFacts,
}

/// How many partitions and orphans a sample keeps for drill-down.
pub const WORST_ROWS: usize = 100;

/// Data files of at least `min_bytes` and under four times that. The first bucket is 0 to 64 KiB.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SizeBucket {
    pub min_bytes: i64,
    pub files: i64,
    pub bytes: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PartitionFact {
    pub spec_id: i64,
    /// As people write it, such as `day=2024-01-31/region=eu`; empty when unpartitioned.
    pub partition: String,
    pub data_files: i64,
    pub data_bytes: i64,
    pub small_files: i64,
    pub mergeable_files: i64,
    pub delete_files: i64,
}

/// The deep tier's facts: the files in the table's location that its metadata does not reach.
#[derive(Clone, Debug, Default, Serialize)]
pub struct OrphanFacts {
    pub orphan_files: i64,
    pub orphan_bytes: i64,
    /// Unreachable files of any age that no Iceberg writer would have left. `None` for a Lance dataset.
    pub unrecognised_files: Option<i64>,
    pub unrecognised_bytes: Option<i64>,
    /// The folders of `owned_locations`, which count as part of the location.
    pub owned_folders: Vec<String>,
    /// Everything under the location that is not another table's.
    pub stored_files: i64,
    pub stored_bytes: i64,
    /// Why deleting is unsafe, beyond the reasons in [`Description`]: a shared location, or missing live files.
    pub unsafe_reason: Option<String>,
    /// A live file is missing, or a manifest list may be truncated.
    #[serde(skip)]
    pub shows_damage: bool,
    /// What Spark's `remove_orphan_files` would wrongly delete here, such as a nested table.
    pub spark_hazard: Option<String>,
    /// What Trino's `remove_orphan_files` would wrongly delete here.
    pub trino_hazard: Option<String>,
    /// The table's external references. `None` if marking may have missed some.
    #[serde(skip)]
    pub references: Option<ExternalReferences>,
    /// How the listed files divide. `None` if that was not asked for.
    pub parts: Option<Vec<super::breakdown::StoredPart>>,
    /// At most [`WORST_ROWS`], the largest first.
    pub largest: Vec<OrphanFact>,
    /// The entries of its trash, which the counts above leave out. `None` unless a deep scan read them.
    pub trash: Option<Vec<TrashFact>>,
}

/// An entry of a table's trash, with the files that it can put back.
#[derive(Clone, Debug, Serialize)]
pub struct TrashFact {
    pub entry: String,
    pub plan_id: i64,
    pub kind: String,
    pub trashed_at: DateTime<Utc>,
    pub trash_days: f64,
    pub files: i64,
    pub bytes: i64,
}

#[derive(Clone, Debug, Serialize)]
pub struct OrphanFact {
    pub path: String,
    pub bytes: i64,
    pub modified_at: DateTime<Utc>,
}

/// One scan's result. If the deep tier fails, the quick tier's facts are still valid.
///
/// A Lance dataset has its own kinds of facts about files and orphans.
#[derive(Clone, Debug, Serialize)]
pub struct Sample<Files = FileFacts, Orphans = OrphanFacts> {
    pub description: Description,
    pub snapshots: Vec<SnapshotFact>,
    pub files: Files,
    /// `None` after a quick scan, or when `deep_error` says why not.
    pub orphans: Option<Orphans>,
    /// What stopped the deep tier, with the file's name.
    pub deep_error: Option<String>,
    /// `None` empties the table's manifest cache. It is sent apart from the rest, since it may be large.
    #[serde(skip)]
    pub cache_update: Option<CacheUpdate>,
    /// The format that owns the table, if its Iceberg metadata is only a mirror.
    pub mirror_of: Option<&'static str>,
    /// `None` after a quick scan.
    pub references: Option<ExternalReferences>,
}

impl<Files, Orphans> Sample<Files, Orphans> {
    /// A sample that holds only the quick tier's facts.
    pub fn quick(description: Description, snapshots: Vec<SnapshotFact>, files: Files) -> Self {
        let (orphans, deep_error, cache_update, mirror_of, references) = Default::default();
        Sample { description, snapshots, files, orphans, deep_error, cache_update, mirror_of, references }
    }
}

/// A scan's changes to the table's manifest cache.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CacheUpdate {
    /// The encoded sum of every current manifest's summary, with the summaries that have no row.
    pub total: String,
    /// The key and the encoded summary of each manifest that gets a row.
    pub added: Vec<(Uuid, String)>,
    /// The keys to delete. `None` deletes all but those added.
    pub removed: Option<Vec<Uuid>>,
}

/// The folders outside its location in which a table uses files.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ExternalReferences {
    /// The table's fingerprint, if all of its manifests could be read.
    pub version: Option<String>,
    /// A hash of each snapshot, if all could be read. `None` keeps the stored hashes.
    pub snapshots: Option<Vec<i64>>,
    /// The normalised folders, each with whether it includes its subfolders.
    pub folders: BTreeMap<String, bool>,
    /// The table's location and write paths.
    pub roots: Vec<String>,
    /// Whether `folders` covers every snapshot, and so replaces what is stored.
    pub is_complete: bool,
    /// The first error met while reading.
    pub error: Option<String>,
    /// Whether a file was missing, as happens when an expiry has just removed it.
    #[serde(skip)]
    pub met_missing_file: bool,
}

/// What a Spark or Trino rewrite would touch. An old spec is any but the table's default one.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct RewriteFacts {
    /// Data files that a delete may apply to, going by their partitions.
    pub files_with_deletes: i64,
    pub partitions_with_deletes: i64,
    pub partitions_with_deletes_or_small_files: i64,
    /// Delete files in partitions that hold no data. Others may be dangling too.
    pub dangling_delete_files: i64,
    pub old_spec_data_files: i64,
    pub old_spec_small_files: i64,
    pub old_spec_files_with_deletes: i64,
    pub old_spec_delete_files: i64,
    /// Delete files added since a snapshot last removed a data file. An older one may have lost its data files.
    pub recent_delete_files: i64,
    /// Position delete files, but not deletion vectors, that the retained ancestry added and did not remove.
    pub net_position_delete_files: i64,
    /// The old spec whose manifests gain most from a rewrite, if that is more than the default spec's gain.
    pub manifest_spec_id: Option<i64>,
    pub partition_fields: Vec<FieldDescription>,
}

/// A partition field, with what it takes to write a SQL predicate for one of its values.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldDescription {
    pub name: String,
    pub transform: String,
    /// The source column's name and type; `None` unless it is a top-level column of the current schema.
    pub column: Option<String>,
    pub column_type: Option<String>,
}
