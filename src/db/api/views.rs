//! The rows of the public views, with the columns that Rust reads. `sql/views/` describes each column.

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde_json::{Map, Value};
use sqlx::postgres::PgRow;
use sqlx::types::Json;
use sqlx::{FromRow, Row};

use crate::db::{Db, Params};
use crate::record::{Format, JobKind, JobState, PlanFileState, PlanKind, PlanState, RecommendationStatus, Severity};

pub type Time = DateTime<Utc>;

/// Every column of a row by name, in the query's order. Only `--format json` and `csv` use it.
pub type JsonRow = Map<String, Value>;

impl Db {
    pub async fn json_rows(&self, sql: &str, params: Params<'_>) -> Result<Vec<JsonRow>> {
        let rows = self.all(&format!("SELECT row_to_json(q) FROM ({sql}) q"), params).await?;
        Ok(rows.into_iter().map(|(Json(row),)| row).collect())
    }

    /// Returns a query's column names without running it, as the keys of one row of NULLs.
    pub async fn column_names(&self, sql: &str, params: Params<'_>) -> Result<Vec<String>> {
        let nulls = format!("SELECT n.* FROM (SELECT) one LEFT JOIN (SELECT * FROM ({sql}) x LIMIT 0) n ON true");
        Ok(self.json_rows(&nulls, params).await?.into_iter().flatten().map(|(name, _)| name).collect())
    }
}

/// A column's value that reads as a `T`, whether or not it can be NULL. It lets one formatter take them all.
pub trait Nullable<T> {
    fn to_option(&self) -> Option<T>;
}

impl Nullable<i64> for i32 {
    fn to_option(&self) -> Option<i64> {
        Some(i64::from(*self))
    }
}

impl Nullable<i64> for i64 {
    fn to_option(&self) -> Option<i64> {
        Some(*self)
    }
}

impl Nullable<Time> for Time {
    fn to_option(&self) -> Option<Time> {
        Some(*self)
    }
}

impl<T, U: Nullable<T>> Nullable<T> for Option<U> {
    fn to_option(&self) -> Option<T> {
        self.as_ref().and_then(U::to_option)
    }
}

impl<T, U: Nullable<T>> Nullable<T> for &U {
    fn to_option(&self) -> Option<T> {
        U::to_option(self)
    }
}

#[derive(Clone, Copy, PartialEq, sqlx::Type, strum::Display)]
#[sqlx(type_name = "text", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Band {
    Healthy,
    Fair,
    NeedsAttention,
    Unknown,
}

/// The score columns that tables and rollups share.
#[derive(FromRow)]
pub struct Scores {
    pub score: Option<i32>,
    pub band: Band,
    pub fragmentation_score: Option<i32>,
    pub snapshots_score: Option<i32>,
    pub metadata_score: Option<i32>,
    pub storage_score: Option<i32>,
}

/// A row of `table_health`.
#[derive(FromRow)]
pub struct TableHealth {
    pub table_id: i64,
    pub workspace: String,
    pub catalog: String,
    pub namespace: String,
    pub table_name: String,
    pub full_name: String,
    pub format: Format,
    pub format_version: Option<i32>,
    pub location: Option<String>,
    pub owner: Option<String>,
    #[sqlx(flatten)]
    pub scores: Scores,
    pub data_files: Option<i64>,
    pub data_bytes: Option<i64>,
    pub data_records: Option<i64>,
    pub small_files: Option<i64>,
    pub mergeable_files: Option<i64>,
    pub delete_files: Option<i64>,
    pub partitions: Option<i64>,
    pub manifests: Option<i64>,
    pub snapshots: Option<i64>,
    pub expirable_snapshots: Option<i64>,
    pub oldest_snapshot_at: Option<Time>,
    pub orphan_files: Option<i64>,
    pub orphan_bytes: Option<i64>,
    pub unrecognised_files: Option<i64>,
    pub unrecognised_bytes: Option<i64>,
    pub reclaimable_bytes: Option<i64>,
    pub open_recommendations: i32,
    pub worst_severity: Option<Severity>,
    pub checked_at: Option<Time>,
    pub deep_scanned_at: Option<Time>,
    pub stale: bool,
    pub paused: bool,
    pub error: Option<String>,
    pub property_errors: Option<String>,
    pub read_only_reason: Option<String>,
    pub writer_retries: Option<i32>,
    pub problem_count: Option<i64>,
    pub problems_checked_at: Option<Time>,
}

impl TableHealth {
    pub const OF_TABLE: &str = "SELECT * FROM icepatrol.table_health WHERE table_id = $1";
}

/// The columns of `table_health` that the dashboard's lists show. Leaving out the rest keeps a large fleet quick.
#[derive(FromRow)]
pub struct TableSummary {
    pub table_id: i64,
    pub catalog: String,
    pub namespace: String,
    pub table_name: String,
    #[sqlx(flatten)]
    pub scores: Scores,
    pub data_files: Option<i64>,
    pub data_bytes: Option<i64>,
    pub reclaimable_bytes: Option<i64>,
    pub open_recommendations: i32,
    pub stale: bool,
    pub error: Option<String>,
}

impl TableSummary {
    pub const COLUMNS: &str = "table_id, catalog, namespace, table_name, score, band, fragmentation_score,
        snapshots_score, metadata_score, storage_score, data_files, data_bytes, reclaimable_bytes,
        open_recommendations, stale, error";
}

/// A row of `rollup_history` or `namespace_health`. The names below its level are NULL.
#[derive(FromRow)]
pub struct Rollup {
    pub workspace: Option<String>,
    pub catalog: Option<String>,
    pub namespace: Option<String>,
    #[sqlx(flatten)]
    pub scores: Scores,
    pub table_count: i64,
    pub attention_count: i64,
    pub stale_count: i64,
    pub error_count: i64,
    pub data_bytes: Option<i64>,
    pub reclaimable_bytes: Option<i64>,
}

impl Rollup {
    /// Its workspace, catalog and namespace, down to its level.
    pub fn scope(&self) -> Vec<&str> {
        [&self.workspace, &self.catalog, &self.namespace].into_iter().flatten().map(String::as_str).collect()
    }
}

/// A row of `table_factors`.
#[derive(FromRow)]
pub struct TableFactor {
    pub dimension: String,
    pub weight: i32,
    pub value: Option<f64>,
    pub score: Option<i32>,
    pub explanation: Option<String>,
}

impl TableFactor {
    pub const OF_TABLE: &str =
        "SELECT * FROM icepatrol.table_factors WHERE table_id = $1 ORDER BY weight DESC, dimension";
}

/// A row of `health_history`.
#[derive(FromRow)]
pub struct HealthSample {
    pub sampled_at: Time,
    pub score: Option<i32>,
    pub data_bytes: i64,
}

/// A row of `file_sizes`.
#[derive(FromRow)]
pub struct SizeBucket {
    pub min_bytes: i64,
    pub data_files: i64,
    pub data_bytes: i64,
}

/// A row of `partition_health`.
#[derive(FromRow)]
pub struct PartitionHealth {
    pub partition: String,
    pub data_files: i64,
    pub data_bytes: i64,
    pub mergeable_files: i64,
}

/// A row of `index_health`.
#[derive(FromRow)]
pub struct IndexHealth {
    pub index_name: String,
    pub column_name: Option<String>,
    pub index_type: Option<String>,
    pub segments: Option<i64>,
    pub indexed_rows: Option<i64>,
    pub unindexed_rows: Option<i64>,
    pub fold_threshold: Option<i64>,
    pub fold_due: Option<bool>,
}

/// A row of `dropped_tables`.
#[derive(FromRow)]
pub struct DroppedTable {
    pub workspace: String,
    pub catalog: String,
    pub namespace: String,
    pub table_name: String,
    pub full_name: String,
    pub dropped_at: Time,
}

/// A row of `orphan_files`.
#[derive(FromRow)]
pub struct OrphanFile {
    pub path: String,
    pub bytes: i64,
    pub modified_at: Time,
}

/// A row of `snapshot_history`.
#[derive(FromRow)]
pub struct Snapshot {
    pub snapshot_id: i64,
    pub committed_at: Time,
    pub operation: Option<String>,
    pub is_current: bool,
    pub protected_by: Option<String>,
    pub expirable: Option<bool>,
    pub total_files: Option<i64>,
    pub total_bytes: Option<i64>,
}

/// A row of `recommendations` or `recommendation_feed`, without its commands.
#[derive(FromRow)]
pub struct Recommendation {
    pub recommendation_id: i64,
    pub table_id: i64,
    pub workspace: String,
    pub full_name: String,
    /// Text, since some kinds are not a [`PlanKind`].
    pub kind: String,
    pub status: RecommendationStatus,
    pub severity: Severity,
    pub confidence: String,
    pub rationale: String,
    pub estimated_impact: String,
    pub monthly_saving: Option<f64>,
    pub opened_at: Time,
    #[sqlx(flatten)]
    pub detail: StatusDetail,
}

impl Recommendation {
    /// The columns of an open one. The commands are long, and would slow the feed's sort.
    pub const OPEN_COLUMNS: &str = "recommendation_id, table_id, workspace, full_name, kind, status, severity,
        confidence, rationale, estimated_impact, monthly_saving, opened_at";

    /// The estimated impact and, with a price, what that saves.
    pub fn impact(&self) -> String {
        match self.monthly_saving.filter(|saving| *saving > 0.0) {
            Some(saving) => format!("{} That saves {} a month.", self.estimated_impact, crate::units::money(saving)),
            None => self.estimated_impact.clone(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.status == RecommendationStatus::Open
    }
}

/// The columns that belong to a recommendation's status. The feed holds only open ones, and lacks these columns.
pub enum StatusDetail {
    Open,
    Dismissed { by: String, at: Option<Time>, until: Option<Time>, reason: Option<String> },
    Resolved { resolution: Option<String>, at: Time },
}

impl FromRow<'_, PgRow> for StatusDetail {
    fn from_row(row: &PgRow) -> sqlx::Result<StatusDetail> {
        Ok(match row.try_get("status")? {
            RecommendationStatus::Open => StatusDetail::Open,
            RecommendationStatus::Dismissed => StatusDetail::Dismissed {
                by: row.try_get("dismissed_by")?,
                at: row.try_get("dismissed_at")?,
                until: match row.try_get("dismissed_until") {
                    // A dismissal may last until 'infinity', which chrono cannot hold.
                    Err(sqlx::Error::ColumnDecode { .. }) => None,
                    until => until?,
                },
                reason: row.try_get("dismissed_reason")?,
            },
            RecommendationStatus::Resolved => {
                StatusDetail::Resolved { resolution: row.try_get("resolution")?, at: row.try_get("resolved_at")? }
            }
        })
    }
}

#[derive(FromRow)]
pub struct RecommendationWithCommands {
    #[sqlx(flatten)]
    pub summary: Recommendation,
    pub icepatrol_command: Option<String>,
    pub spark_command: Option<String>,
    pub trino_command: Option<String>,
    pub python_command: Option<String>,
}

/// A row of `plans`.
#[derive(FromRow)]
pub struct Plan {
    pub plan_id: i64,
    pub table_id: i64,
    pub workspace: String,
    pub full_name: String,
    pub kind: PlanKind,
    pub state: PlanState,
    pub summary: Option<String>,
    pub outcome: Option<String>,
    pub error: Option<String>,
    pub needs_force: bool,
    pub forced: bool,
    pub automatic: bool,
    pub requested_by: String,
    pub applied_by: Option<String>,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    pub score_before: Option<i32>,
    pub score_after: Option<i32>,
    pub predicted_files: Option<i64>,
    pub predicted_bytes: Option<i64>,
    pub predicted_snapshots: Option<i64>,
    pub deleted_files: Option<i64>,
    pub failed_files: Option<i64>,
    pub freed_bytes: Option<i64>,
    pub removed_snapshots: Option<i64>,
    pub groups: Option<i32>,
    pub rewritten_files: Option<i64>,
    pub rewritten_bytes: Option<i64>,
    pub written_files: Option<i64>,
    pub written_bytes: Option<i64>,
    pub dropped_delete_files: Option<i64>,
    pub trash_entry: Option<String>,
    pub trashed_files: Option<i64>,
    pub trashed_bytes: Option<i64>,
    pub restored_files: Option<i64>,
    pub restored_bytes: Option<i64>,
    pub undoes_plan_id: Option<i64>,
    pub abandoned_location: Option<String>,
    pub partition_filter: Option<String>,
    pub split_large_files: bool,
    pub move_old_specs: bool,
}

impl Plan {
    /// Whether it rewrites files of an Iceberg table. Such a plan deletes none, so the table can be rolled back.
    pub fn is_rewrite(&self) -> bool {
        self.groups.is_some()
    }

    /// Whether nothing that it takes away can be had back.
    pub fn is_irreversible(&self) -> bool {
        !self.is_rewrite() && self.trash_entry.is_none() && self.undoes_plan_id.is_none()
    }

    pub fn is_restore(&self) -> bool {
        self.kind == PlanKind::RestoreFiles
    }

    pub fn is_repair(&self) -> bool {
        self.kind == PlanKind::RepairTable
    }

    pub fn is_removal(&self) -> bool {
        self.kind == PlanKind::RemoveLocation
    }

    pub fn is_conversion(&self) -> bool {
        self.kind == PlanKind::ConvertEqualityDeletes
    }
}

/// A row of `plan_files`.
#[derive(FromRow)]
pub struct PlanFile {
    pub path: String,
    pub bytes: i64,
    pub role: String,
    pub state: PlanFileState,
    pub error: Option<String>,
}

/// A row of `catalogs`.
#[derive(FromRow)]
pub struct Catalog {
    pub name: String,
    pub workspace: String,
    pub source: String,
    /// A JSON object.
    pub options: String,
    pub table_count: i64,
    pub discovered_at: Option<Time>,
    pub error: Option<String>,
    pub paused: bool,
}

impl Catalog {
    pub const NAMED: &str = "SELECT * FROM icepatrol.catalogs WHERE name = $1";

    pub fn option_map(&self) -> BTreeMap<String, String> {
        serde_json::from_str(&self.options).unwrap_or_default()
    }
}

/// A row of `jobs`.
#[derive(FromRow)]
pub struct Job {
    pub kind: JobKind,
    pub state: JobState,
    pub table_id: Option<i64>,
    pub catalog: Option<String>,
    pub full_name: Option<String>,
    pub run_at: Time,
    pub finished_at: Option<Time>,
    pub note: Option<String>,
    pub error: Option<String>,
    pub paused: bool,
}

/// The row of `scan_status`.
#[derive(FromRow)]
pub struct ScanStatus {
    pub schedule: String,
    pub last_cycle_at: Option<Time>,
    pub next_cycle_at: Option<Time>,
    pub last_scan_at: Option<Time>,
    pub oldest_queued_at: Option<Time>,
    pub queued_jobs: i64,
    pub running_jobs: i64,
    pub held_jobs: i64,
    pub failed_jobs: i64,
}

/// A row of `workers`.
#[derive(FromRow)]
pub struct Worker {
    pub worker: String,
    pub version: String,
    pub concurrency: i32,
    pub running_jobs: i64,
    pub fires_schedule: bool,
    pub allows_apply: bool,
    pub started_at: Time,
}

/// A row of `pauses`.
#[derive(FromRow)]
pub struct Pause {
    pub target: Option<String>,
    pub table_id: Option<i64>,
    pub paused_by: String,
    pub paused_at: Time,
    pub for_safety: bool,
    pub workspace: Option<String>,
}

/// A row of `policy_overrides`.
#[derive(FromRow)]
pub struct PolicyOverride {
    pub target: Option<String>,
    pub table_id: Option<i64>,
    pub setting: String,
    pub display: String,
    pub set_by: String,
    pub set_at: Time,
    pub workspace: Option<String>,
}
