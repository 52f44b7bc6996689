//! What a table's snapshots show of its other writers: whether one is at work, and whether icepatrol makes it retry.

use super::metadata::{Metadata, Snapshot};
use crate::storage::location::file_name;

/// The summary's `engine-name` in icepatrol's own snapshots.
pub const ENGINE_NAME: &str = "icepatrol";
pub const HOUR_MS: i64 = 3_600_000;
/// A writer that has been silent for less than this is still at work, however often it commits.
const LEAST_SILENCE_MS: i64 = 30_000;

impl Snapshot {
    fn is_icepatrols(&self) -> bool {
        self.summary.get("engine-name") == Some(ENGINE_NAME)
    }

    /// Whether it added equality deletes.
    pub fn is_upsert(&self) -> bool {
        self.summary.number("added-equality-delete-files") > Some(0)
    }

    /// Whether it may have changed rows.
    pub fn is_write(&self) -> bool {
        self.summary.get("operation") != Some("replace") && !self.is_icepatrols()
    }

    /// Returns the attempt in its manifest list's name, `snap-ID-ATTEMPT-UUID.avro`. Java counts from 1, PyIceberg from
    /// 0.
    fn attempt(&self) -> Option<u32> {
        let rest = file_name(self.manifest_list.as_deref()?).strip_prefix(&format!("snap-{}-", self.snapshot_id))?;
        let (attempt, uuid) = rest.split_once('-')?;
        attempt.parse().ok().filter(|_| uuid.len() >= 36)
    }
}

/// Whether the table is being written: its last write is more recent than three times the longest pause between the
/// last hour's writes.
pub fn is_being_written(metadata: &Metadata, now_ms: i64) -> bool {
    let writes = metadata.snapshots.iter().filter(|it| it.is_write() && it.timestamp_ms > now_ms - HOUR_MS);
    let mut times: Vec<i64> = writes.map(|snapshot| snapshot.timestamp_ms).collect();
    times.sort_unstable();
    let pause = times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(HOUR_MS);
    times.last().is_some_and(|last| now_ms - last < pause.saturating_mul(3).max(LEAST_SILENCE_MS))
}

/// Counts icepatrol's latest commits in a row after which a writer's commit took more than one attempt.
pub fn retries_in_a_row(metadata: &Metadata) -> i32 {
    let Some(head) = metadata.current_snapshot() else { return 0 };
    let ancestry: Vec<&Snapshot> = metadata.snapshots_by_id().ancestry(head.snapshot_id).collect();
    let attempts = |follows_icepatrol: bool| {
        let pairs = ancestry.windows(2).filter(move |pair| pair[1].is_icepatrols() == follows_icepatrol);
        pairs.filter(|pair| !pair[0].is_icepatrols()).map(|pair| pair[0].attempt().unwrap_or(0))
    };
    let first_attempt = attempts(false).max().map_or(1, |highest| highest.min(1));
    attempts(true).take_while(|attempt| *attempt > first_attempt).count() as i32
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A history of commits, each at a time in seconds: a writer's attempt, or `None` for one of icepatrol's.
    fn history(commits: &[(i64, Option<u32>)]) -> Metadata {
        let snapshot = |(id, (seconds, attempt)): (i64, &(i64, Option<u32>))| {
            json!({
                "snapshot-id": id, "parent-snapshot-id": id - 1, "timestamp-ms": seconds * 1000,
                "manifest-list": format!("/t/snap-{id}-{}-{}.avro", attempt.unwrap_or(1), uuid::Uuid::nil()),
                "summary": {"operation": "overwrite", "engine-name": if attempt.is_some() { "flink" } else { ENGINE_NAME }},
            })
        };
        let snapshots: Vec<_> = (1..).zip(commits).map(snapshot).collect();
        let json = json!({
            "format-version": 2, "location": "/t", "current-snapshot-id": commits.len(), "snapshots": snapshots,
        });
        Metadata::parse(json.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn only_retries_right_after_icepatrols_latest_commits_count() {
        let retries = |attempts: &[Option<u32>]| {
            retries_in_a_row(&history(&attempts.iter().map(|attempt| (0, *attempt)).collect::<Vec<_>>()))
        };
        assert_eq!(retries(&[Some(1), Some(1), None, Some(2), Some(1), None, None, Some(3), None]), 2);
        assert_eq!(retries(&[Some(1), None, Some(2), None, Some(1), Some(4)]), 0);
        assert_eq!(retries(&[Some(0), Some(0), None, Some(1)]), 1);
        assert_eq!(retries(&[Some(1), Some(1), None, Some(1)]), 0);
    }

    #[test]
    fn a_table_is_being_written_until_its_writer_has_been_silent_for_three_of_its_pauses() {
        let table = history(&[(0, Some(1)), (300, Some(1)), (301, Some(1)), (1100, None)]);
        assert!(is_being_written(&table, 1_200_000) && !is_being_written(&table, 1_202_000));
        let table = history(&[(0, Some(1)), (1, Some(1))]);
        assert!(is_being_written(&table, 30_000) && !is_being_written(&table, 32_000));
    }
}
