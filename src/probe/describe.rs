//! The facts that a table's metadata file holds by itself.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};

use super::sample::{Description, SnapshotFact};
use crate::iceberg::Table;
use crate::iceberg::metadata::{Metadata, Snapshot};

const KEPT_PROPERTIES: [&str; 4] = [
    "owner",
    "write.target-file-size-bytes",
    "history.expire.max-snapshot-age-ms",
    "history.expire.min-snapshots-to-keep",
];

pub fn describe(table: &Table) -> Description {
    let metadata = &table.metadata;
    let mut roots = vec![table.root().key().to_owned()];
    for folder in table.write_folders().iter().filter(|folder| !table.root().covers(folder)) {
        roots.push(folder.key().to_owned());
    }
    roots.dedup();
    let property = |name: &str| Some((name.to_owned(), metadata.properties.get(name)?.to_owned()));
    let times = (metadata.snapshots.iter().map(|snapshot| snapshot.timestamp_ms))
        .chain(metadata.snapshot_log.iter().map(|entry| entry.timestamp_ms))
        .chain(metadata.metadata_log.iter().filter_map(|entry| entry.timestamp_ms))
        .chain(metadata.last_updated_ms);
    let branches = metadata.refs.values().filter(|reference| reference.is_branch());
    let read_only_reason = table.read_only_reason();
    Description {
        uuid: metadata.table_uuid.clone(),
        format_version: metadata.format_version,
        location: table.root().key().to_owned(),
        roots,
        metadata_location: table.metadata_location.key().to_owned(),
        // A version hint that catches up ends a guess, though the metadata stays the same.
        version: format!("{}{}", table.fingerprint, if read_only_reason.is_some() { "-read-only" } else { "" }),
        properties: KEPT_PROPERTIES.into_iter().filter_map(property).collect(),
        existed_at: times.filter(|ms| *ms > 0).min().map(time),
        read_only_reason,
        no_delete_reason: table.no_delete_reason(),
        branch_min_keep: branches.clone().filter_map(|branch| branch.min_snapshots_to_keep).min(),
        branch_max_age_ms: branches.filter_map(|branch| branch.max_snapshot_age_ms).min(),
    }
}

/// Every retained snapshot, oldest first.
pub fn snapshots(metadata: &Metadata) -> Vec<SnapshotFact> {
    let by_id: HashMap<i64, &Snapshot> = metadata.snapshots.iter().map(|one| (one.snapshot_id, one)).collect();
    let mut facts: HashMap<i64, SnapshotFact> = by_id.iter().map(|(id, snapshot)| (*id, fact(snapshot))).collect();
    // Flink looks for its checkpoint along its own branch, which need not hold the job's newest snapshot.
    let mut by_time: Vec<&Snapshot> = metadata.snapshots.iter().collect();
    by_time.sort_by_key(|snapshot| snapshot.timestamp_ms);
    let mut checkpoints = last_checkpoints(by_time.iter().rev().copied());

    for (name, reference) in &metadata.refs {
        let (kind, levels) = if reference.is_branch() { ("branch", by_id.len()) } else { ("tag", 1) };
        let parent = |snapshot: &&Snapshot| by_id.get(&snapshot.parent_snapshot_id?).copied();
        // An earlier expiry may have left a gap, where the ancestry ends. The limit ends a cycle.
        let ancestry = std::iter::successors(by_id.get(&reference.snapshot_id).copied(), parent).take(levels);
        checkpoints.extend(last_checkpoints(ancestry.clone()));
        for (depth, snapshot) in (1..).zip(ancestry) {
            let Some(fact) = facts.get_mut(&snapshot.snapshot_id) else { continue };
            if depth <= reference.min_snapshots_to_keep.unwrap_or(1).max(1) {
                fact.pinned_by.get_or_insert_with(|| format!("{kind} {name}"));
            }
            if reference.is_branch() {
                fact.depth = Some(fact.depth.unwrap_or(depth).min(depth));
                fact.branch_retention_ms = fact.branch_retention_ms.max(reference.max_snapshot_age_ms);
            }
            fact.is_current |= name == "main" && depth == 1;
            fact.in_current_lineage |= name == "main";
        }
    }
    let ordered = by_time.iter().filter_map(|snapshot| facts.remove(&snapshot.snapshot_id));
    ordered.map(|fact| SnapshotFact { last_checkpoint: checkpoints.contains(&fact.snapshot_id), ..fact }).collect()
}

fn last_checkpoints<'a>(newest_first: impl Iterator<Item = &'a Snapshot>) -> HashSet<i64> {
    let mut writers = HashSet::new();
    let is_last = |snapshot: &&'a Snapshot| {
        let summary = &snapshot.summary;
        summary.get("flink.max-committed-checkpoint-id").is_some()
            && writers.insert((summary.get("flink.job-id"), summary.get("flink.operator-id")))
    };
    newest_first.filter(is_last).map(|snapshot| snapshot.snapshot_id).collect()
}

fn fact(snapshot: &Snapshot) -> SnapshotFact {
    SnapshotFact {
        snapshot_id: snapshot.snapshot_id,
        parent_id: snapshot.parent_snapshot_id.filter(|id| *id != -1),
        committed_at: time(snapshot.timestamp_ms),
        operation: snapshot.summary.get("operation").map(str::to_owned),
        is_current: false,
        in_current_lineage: false,
        depth: None,
        pinned_by: None,
        last_checkpoint: false,
        branch_retention_ms: None,
        total_bytes: snapshot.summary.number("total-files-size"),
        total_files: snapshot.summary.number("total-data-files"),
        total_records: snapshot.summary.number("total-records"),
        removed_bytes: snapshot.summary.number("removed-files-size"),
    }
}

/// Held to the years 1970 to 9999, which everything downstream can store.
fn time(ms: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(ms.clamp(0, 253_402_214_400_000)).unwrap_or_default()
}
