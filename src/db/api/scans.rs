//! The functions that discover and scan jobs call.

use std::sync::Arc;

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sqlx::types::Json;

use super::queue::{Attempt, Queue, call};
use crate::db::jsonb;
use crate::record::clustering::ClusterBy;
use crate::record::sample::{Description, ExternalReferences, Sample, ScanSettings};
use crate::record::{ForeignTables, Format, required};

/// A table that a listing found for the first time.
#[derive(Serialize)]
pub struct NewTable<'a> {
    pub namespace: &'a [String],
    pub name: &'a str,
    pub format: Format,
    /// The JSON of its `TableRef`.
    pub reference: String,
}

/// What an attempt has loaded, for [`Queue::begin_scans`].
#[derive(Clone)]
pub struct LoadedScan {
    job_id: i64,
    attempt: i32,
    description: Option<Arc<RawValue>>,
}

/// What an attempt has measured, for [`Queue::finish_scans`].
#[derive(Clone)]
pub struct FinishedScan {
    job_id: i64,
    attempt: i32,
    settings: ScanSettings,
    sample: Arc<RawValue>,
    cache_update: Option<Arc<RawValue>>,
}

impl FinishedScan {
    pub fn bytes(&self) -> usize {
        self.sample.get().len() + self.cache_update.as_ref().map_or(0, |update| update.get().len())
    }
}

/// How a table is to be scanned.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScanInstructions {
    pub deep: bool,
    pub settings: ScanSettings,
    #[cfg_attr(not(feature = "lance"), expect(dead_code))]
    pub compaction_fragment_cap: u64,
    /// For a deep scan, the folders of other tables that overlap this table's location.
    pub overlapping_locations: Vec<String>,
    /// The folders of `owned_locations`, which count as part of the location.
    pub owned_folders: Vec<String>,
    #[serde(deserialize_with = "required")]
    pub cluster_by: Option<ClusterBy>,
    /// The table's clustering was measured so recently that this scan is to leave it out.
    pub keeps_clustering: bool,
    /// For a quick scan, the total that the last scan cached.
    #[serde(deserialize_with = "required")]
    pub cached_total: Option<String>,
}

/// What a job has read of the files that a table uses outside its location.
#[derive(Default, Serialize)]
pub struct ReferenceCheck {
    /// `None` for the job's own table.
    pub table_id: Option<i64>,
    pub report: ExternalReferences,
    /// The revision of the stored check that this one builds on.
    pub revision: Option<i64>,
    pub loaded_at: Option<DateTime<Utc>>,
}

impl Attempt {
    /// Returns the id and reference of each table that is known in the job's catalog.
    pub async fn known_tables(&self) -> Result<Vec<(i64, String)>> {
        self.queue.db.all("SELECT table_id, reference FROM icepatrol_private.known_tables($1)", &[&self.job_id]).await
    }

    /// Returns the database and name of each stored table of another format.
    pub async fn known_foreign_tables(&self) -> Result<Vec<(String, String)>> {
        self.queue
            .db
            .all("SELECT database, name FROM icepatrol_private.known_foreign_tables($1)", &[&self.job_id])
            .await
    }

    pub async fn finish_discovery(
        &self,
        added: &[NewTable<'_>],
        gone: &[i64],
        errors: Option<&str>,
        foreign: &ForeignTables,
    ) -> Result<bool> {
        self.call("finish_discovery", &[&jsonb(added)?, &gone, &errors.map(str::to_owned), &jsonb(foreign)?]).await
    }

    /// `table` is `None` if the table is gone.
    pub fn loaded(&self, table: Option<&Description>) -> Result<LoadedScan> {
        Ok(LoadedScan { job_id: self.job_id, attempt: self.number, description: table.map(shared).transpose()? })
    }

    pub fn finished(
        &self,
        settings: ScanSettings,
        sample: &Sample<impl Serialize, impl Serialize>,
    ) -> Result<FinishedScan> {
        let cache_update = sample.cache_update.as_ref().map(shared).transpose()?;
        Ok(FinishedScan { job_id: self.job_id, attempt: self.number, settings, sample: shared(sample)?, cache_update })
    }

    pub async fn load_manifest_summaries(&self, keys: &[uuid::Uuid]) -> Result<Vec<String>> {
        call(&self.queue.db, "load_manifest_summaries", &[&self.job_id, &keys]).await
    }

    pub async fn record_references(&self, checks: &[ReferenceCheck]) -> Result<bool> {
        self.call("record_references", &[&jsonb(checks)?]).await
    }
}

impl Queue {
    /// Returns how to scan each table, or `None` if its job has ended because it is gone or unchanged.
    pub async fn begin_scans(&self, scans: &[LoadedScan]) -> Result<Vec<Option<ScanInstructions>>> {
        let (jobs, attempts): (Vec<_>, Vec<_>) = scans.iter().map(|scan| (scan.job_id, scan.attempt)).unzip();
        let descriptions: Vec<_> = scans.iter().map(|scan| scan.description.clone().map(Json)).collect();
        self.call_fenced("begin_scans", &[&jobs, &attempts, &descriptions]).await.map(|Json(answers)| answers)
    }

    /// Stores the samples. Returns, for each, false if its attempt had lost its lease.
    pub async fn finish_scans(&self, scans: &[FinishedScan]) -> Result<Vec<bool>> {
        let (jobs, attempts): (Vec<_>, Vec<_>) = scans.iter().map(|scan| (scan.job_id, scan.attempt)).unzip();
        let settings: Vec<_> = scans.iter().map(|scan| Json(scan.settings)).collect();
        let samples: Vec<_> = scans.iter().map(|scan| Json(scan.sample.clone())).collect();
        let cache_updates: Vec<_> = scans.iter().map(|scan| scan.cache_update.clone().map(Json)).collect();
        self.call_fenced("finish_scans", &[&jobs, &attempts, &settings, &samples, &cache_updates]).await
    }
}

fn shared(value: &impl Serialize) -> Result<Arc<RawValue>> {
    Ok(jsonb(value)?.0.into())
}
