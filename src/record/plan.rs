//! A plan, as maintenance and Postgres exchange it.
//!
//! What Postgres sends as JSON must have exactly these keys. `required` makes serde insist on an optional one too.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::clustering::ClusterBy;
use super::{PlanFileState, PlanKind, required};

/// The settings and guards in force for a plan.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlanContext {
    /// The UUID and location of the table that the plan was made for.
    #[serde(deserialize_with = "required")]
    pub uuid: Option<String>,
    pub location: String,
    /// The database's clock, which advice also goes by.
    pub now: DateTime<Utc>,
    pub settings: Settings,
    /// The plan runs under `auto_apply`, and nobody confirmed it.
    pub automatic: bool,
    /// The folders of other tables that equal, contain or lie inside this table's location.
    pub overlapping_locations: Vec<String>,
    /// The folders outside its location in which its files may be deleted.
    pub owned_folders: Vec<String>,
    /// A recent deep scan found nothing in the location that an expiry must look out for.
    pub is_location_plain: bool,
    /// A rewrite of deletes is also to merge the small files.
    pub merges_small_files: bool,
    #[serde(deserialize_with = "required")]
    pub cluster_by: Option<ClusterBy>,
    pub rewrite: RewriteOptions,
    /// `None` for an Iceberg table.
    #[serde(deserialize_with = "required")]
    #[cfg_attr(not(feature = "lance"), expect(dead_code))]
    pub lance: Option<LanceSettings>,
    /// Why no file may be deleted, apart from reasons in the table's own metadata.
    #[serde(deserialize_with = "required")]
    pub no_delete_reason: Option<String>,
    /// For a rewrite, the Spark command that would do it.
    #[serde(deserialize_with = "required")]
    pub spark_command: Option<String>,
    /// Sent only for a repair, so that earlier workers can read the rest.
    #[serde(default)]
    pub repair: super::check::RepairRequest,
    /// Where the files that the plan removes go. `None` if they are deleted outright.
    #[serde(deserialize_with = "required")]
    pub trash: Option<TrashEntry>,
    /// For a restore or a rollback, the plan that it takes back.
    #[serde(deserialize_with = "required")]
    pub undoes: Option<UndonePlan>,
}

/// What was asked of one plan that rewrites an Iceberg table's data.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RewriteOptions {
    pub partition_filter: Option<String>,
    pub split_large_files: bool,
    pub move_old_specs: bool,
}

/// The entry of the trash that a plan fills.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrashEntry {
    pub name: String,
    pub plan_id: i64,
    /// The most that `trash_days` has been since the plan was made.
    pub days: f64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UndonePlan {
    pub plan_id: i64,
    /// For a restore, the entry that has its files.
    #[serde(deserialize_with = "required")]
    pub trash_entry: Option<String>,
    /// For a rollback, the snapshots that it committed.
    pub snapshots: Vec<i64>,
}

/// The settings that operations use, under their public names. Postgres sends every setting.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Settings {
    pub orphan_min_age_days: f64,
    pub trash_days: f64,
    pub snapshot_retention_days: f64,
    pub snapshot_min_keep: f64,
    pub stream_idle_days: f64,
    pub keep_flink_checkpoints: bool,
    pub auto_apply_max_files: f64,
    pub target_file_bytes: f64,
    pub min_input_files: f64,
    pub rewrite_max_bytes: f64,
    /// In seconds.
    pub compaction_quiet_period: f64,
}

/// The settings that a Lance dataset's operations use, overridden by the plan's command-line flags.
#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(not(feature = "lance"), expect(dead_code))]
pub struct LanceSettings {
    pub compaction_fragment_cap: u64,
    pub cleanup_older_than_seconds: u64,
    pub cleanup_interval: u64,
    pub scalar_fold_row_threshold: u64,
    pub index_fold_row_threshold: u64,
    pub target_file_bytes: u64,
    pub deleted_ratio_warn: f32,
    pub last_cleanup_version: u64,
}

/// What an operation would do, which is stored as the plan.
#[derive(Debug, Default)]
pub struct Proposal {
    pub has_work: bool,
    pub summary: String,
    /// The operation's own data. Postgres never looks inside, and returns it as [`Plan::details`].
    pub details: Value,
    pub files: i64,
    pub bytes: i64,
    pub snapshots: i64,
    pub needs_force: bool,
    /// For a rewrite, the number of file groups. Each is applied by a job of its own.
    pub groups: Option<i64>,
    /// The rewrite runs on the catalog's Trino cluster.
    pub on_trino: bool,
    /// For a Lance cleanup, the dataset's version when it was planned.
    pub dataset_version: Option<i64>,
}

/// A stored plan that is about to be applied.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub kind: PlanKind,
    pub details: Value,
    /// The commit that an earlier run recorded before sending it.
    #[serde(deserialize_with = "required")]
    pub intent: Option<Value>,
    pub forced: bool,
    /// The plan has expired or is no longer allowed. It may finish what an earlier run committed, and commit nothing
    /// new.
    pub has_lapsed: bool,
    /// The file group of a rewrite that this job applies.
    #[serde(deserialize_with = "required")]
    pub group_number: Option<i64>,
}

/// How an apply ended, apart from the outcome of each file.
#[derive(Debug, Default)]
pub struct Outcome {
    /// What it did besides deleting files, in a sentence.
    pub done: Option<String>,
    /// Why it stopped for good after changing the table.
    pub error: Option<String>,
    /// An error that a person must look at before anything else is done. It pauses the table.
    pub pause_reason: Option<String>,
    /// After an orphan removal, the `orphan_min_age_days` that it used and what is left. It saves a deep scan.
    pub orphans_left: Option<(f64, super::sample::OrphanFacts)>,
}

/// A file that a plan deletes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlanFile {
    /// Its position in the plan, from 1.
    pub number: i64,
    /// Relative to the table's location, as the listing spelled it.
    pub path: String,
    pub bytes: i64,
    pub modified_us: i64,
    pub role: String,
}

/// A file that a plan rewrites.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GroupFile {
    pub number: i64,
    /// Relative to the table's location. For a file that lies elsewhere, a slash and then the whole path.
    pub path: String,
    pub bytes: i64,
    pub role: String,
    /// A group is committed together, and a bin within it is rewritten together.
    pub group_number: i64,
    pub bin_number: i64,
}

/// What became of a file that a plan deletes.
#[derive(Clone, Debug)]
pub struct FileOutcome {
    pub number: i64,
    pub state: PlanFileState,
    pub error: Option<String>,
}

impl FileOutcome {
    pub fn of(number: i64, result: anyhow::Result<PlanFileState>) -> FileOutcome {
        match result {
            Ok(state) => FileOutcome { number, state, error: None },
            Err(error) => FileOutcome { number, state: PlanFileState::Failed, error: Some(format!("{error:#}")) },
        }
    }
}

/// The answer to a group that asks for its plan's commit lock.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommitLock {
    pub is_acquired: bool,
    /// A commit that an earlier holder sent without recording its outcome.
    #[serde(deserialize_with = "required")]
    pub intent: Option<Value>,
}

/// What one commit of a rewrite adds to its plan's counts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The numbers of the files that it replaces.
    pub inputs: Vec<i64>,
    pub written_files: i64,
    pub written_bytes: i64,
    pub dropped_delete_files: i64,
    /// The ids of the snapshots that it adds.
    #[serde(default)]
    pub snapshots: Vec<i64>,
}
