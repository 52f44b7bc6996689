//! The SQL functions that the command line and the dashboard call. A `target` of `None` means everything.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::FromRow;

use crate::db::{Db, Param, jsonb};
use crate::record::plan::RewriteOptions;
use crate::record::{CatalogConfig, PlanKind, Tier};
use crate::units;

/// The public functions whose controls the dashboard hides from a login that may not call them.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Function {
    AddCatalog,
    ApplyPlan,
    Cancel,
    CheckTables,
    DiscardPlan,
    Dismiss,
    EditCatalog,
    FindTarget,
    GrantGroup,
    Pause,
    PlanMaintenance,
    PlanRemoval,
    PlanRepair,
    PlanRestore,
    PlanRewrite,
    PlanRollback,
    RemoveCatalog,
    Reopen,
    ResetPolicy,
    Resume,
    ScanNow,
    SetPolicy,
}

/// A catalog, a namespace, a table or everything, as the database resolved it.
#[derive(FromRow)]
pub struct Target {
    /// `None` for everything.
    pub name: Option<String>,
    pub table_id: Option<i64>,
    prefix: Option<String>,
}

impl Target {
    /// A condition that keeps the target's rows of any view of tables. It takes [`Target::params`].
    pub const FILTER: &str = "(table_id = $1 OR starts_with(full_name, $2))";

    pub fn params(&self) -> [&dyn Param; 2] {
        [&self.table_id, &self.prefix]
    }

    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or("everything")
    }

    /// Quotes one part of a target's name, so that dots and quotes in it are taken literally.
    pub fn quote(part: &str) -> String {
        format!("\"{}\"", part.replace('"', "\"\""))
    }
}

/// A setting's value on a target, and where that value comes from.
#[derive(FromRow)]
pub struct PolicyValue {
    /// The target; `None` for the deployment.
    pub full_name: Option<String>,
    pub setting: String,
    pub display: String,
    pub source: String,
}

impl PolicyValue {
    /// The query for every setting on the target `$1`.
    pub const QUERY: &str = "SELECT * FROM icepatrol.policy_for($1)";
}

/// A setting's row of the view `settings`, with its value on a target.
#[derive(FromRow)]
pub struct EditableSetting {
    pub setting: String,
    pub level: String,
    pub description: String,
    pub conservative: String,
    pub balanced: String,
    pub aggressive: String,
    pub streaming: String,
    pub display: String,
    pub source: String,
    /// The value that is set on the target itself; `None` if it is inherited.
    pub own: Option<String>,
}

/// A pause on, under or over the target of a resume.
#[derive(FromRow)]
pub struct RelatedPause {
    /// `None` for everything.
    pub name: Option<String>,
    pub paused_by: String,
    pub for_safety: bool,
    pub lifted: bool,
}

/// The plans that the command line asks for.
pub struct PlanRequest<'a, F> {
    pub target: &'a str,
    /// The kind as it was typed; `None` for every kind.
    pub kind: Option<&'a str>,
    /// Plan a kind only for tables on which its recommendation is open.
    pub only_advised: bool,
    pub skipped_tables: &'a [i64],
    /// Lance settings for these plans alone.
    pub lance_flags: &'a F,
    pub rewrite: &'a RewriteOptions,
    /// A repair's remedy, as it was typed.
    pub remedy: Option<&'a str>,
}

/// Which of a request's jobs to cancel.
#[derive(Clone, Copy)]
pub enum JobsToCancel {
    Queued,
    QueuedExceptScans,
}

/// Makes optional text a parameter: sqlx binds an `Option` through [`Param`] only if it owns its value.
fn owned(text: Option<&str>) -> Option<String> {
    text.map(str::to_owned)
}

impl Db {
    pub async fn find_target(&self, target: Option<&str>) -> Result<Target> {
        self.one("SELECT * FROM icepatrol.find_target($1)", &[&owned(target)]).await
    }

    /// Returns a target's workspace; `None` for everything.
    pub async fn workspace_of(&self, target: &Target) -> Result<Option<String>> {
        let sql = r#"SELECT min(workspace) FROM icepatrol.catalogs WHERE starts_with($1 || '.',
            CASE WHEN name ~ '[."]' THEN '"' || replace(name, '"', '""') || '"' ELSE name END || '.')"#;
        self.scalar(sql, &[&target.name]).await
    }

    /// Registers a catalog, or replaces the options of one with the same name, source and workspace.
    pub async fn add_catalog(&self, config: &CatalogConfig, workspace: &str) -> Result<()> {
        let CatalogConfig { name, source, options } = config;
        self.run("SELECT icepatrol.add_catalog($1, $2, $3, $4)", &[name, source, &workspace, &jsonb(options)?]).await
    }

    /// Gives the catalog of this name these values. Returns the request of the scan that a new source queues.
    pub async fn edit_catalog(&self, config: &CatalogConfig, workspace: &str) -> Result<Option<i64>> {
        let CatalogConfig { name, source, options } = config;
        self.scalar("SELECT icepatrol.edit_catalog($1, $2, $3, $4)", &[name, source, &workspace, &jsonb(options)?])
            .await
    }

    /// Fails as adding or editing this catalog would, and changes nothing.
    pub async fn validate_catalog(&self, config: &CatalogConfig, workspace: &str, is_new: bool) -> Result<()> {
        let CatalogConfig { name, source, options } = config;
        let sql = "SELECT icepatrol.validate_catalog($1, $2, $3, $4, $5)";
        self.run(sql, &[name, source, &workspace, &jsonb(options)?, &is_new]).await
    }

    pub async fn remove_catalog(&self, name: &str) -> Result<()> {
        self.run("SELECT icepatrol.remove_catalog($1)", &[&name]).await
    }

    /// Queues a scan, and returns its request's id.
    pub async fn scan_now(&self, target: Option<&str>, deep: bool) -> Result<i64> {
        self.scalar("SELECT icepatrol.scan_now($1, $2)", &[&owned(target), &deep]).await
    }

    /// Like [`Db::scan_now`], for every catalog of a workspace.
    pub async fn scan_workspace(&self, workspace: &str, deep: bool) -> Result<i64> {
        self.scalar("SELECT icepatrol.scan_workspace($1, $2)", &[&workspace, &deep]).await
    }

    /// Like [`Db::scan_now`], at any tier.
    pub async fn request_scan(&self, target: Option<&str>, tier: Tier) -> Result<i64> {
        self.scalar("SELECT icepatrol_private.request_scan($1, $2)", &[&owned(target), &tier]).await
    }

    /// Cancels jobs of a request, and returns the name of each job's table or catalog.
    pub async fn cancel_request(&self, request_id: i64, jobs: JobsToCancel) -> Result<Vec<String>> {
        let condition = match jobs {
            JobsToCancel::Queued => "state = 'queued'",
            JobsToCancel::QueuedExceptScans => "state = 'queued' AND kind <> 'scan'",
        };
        let sql = format!(
            "SELECT full_name, icepatrol.cancel(job_id) FROM icepatrol.jobs WHERE request_id = $1 AND {condition}"
        );
        Ok(self.all(&sql, &[&request_id]).await?.into_iter().map(|(name,)| name).collect())
    }

    /// Cancels every unfinished job of a request, and returns how many there were.
    pub async fn cancel_whole_request(&self, request_id: i64) -> Result<i64> {
        self.scalar("SELECT icepatrol.cancel_request($1)", &[&request_id]).await
    }

    pub async fn discard_plan(&self, plan_id: i64) -> Result<()> {
        self.run("SELECT icepatrol.discard_plan($1)", &[&plan_id]).await
    }

    pub async fn cancel_plan(&self, plan_id: i64) -> Result<()> {
        self.run("SELECT icepatrol.cancel(job_id) FROM icepatrol.plans WHERE plan_id = $1", &[&plan_id]).await
    }

    pub async fn dismiss(&self, id: i64, reason: Option<&str>, until: Option<DateTime<Utc>>) -> Result<()> {
        self.run("SELECT icepatrol.dismiss($1, $2, $3)", &[&id, &owned(reason), &until]).await
    }

    pub async fn reopen(&self, id: i64) -> Result<()> {
        self.run("SELECT icepatrol.reopen($1)", &[&id]).await
    }

    pub async fn pause(&self, target: Option<&str>) -> Result<()> {
        self.run("SELECT icepatrol.pause($1)", &[&owned(target)]).await
    }

    /// Lifts the target's own pause and, unless `only_target`, those under it.
    pub async fn resume_pauses(&self, target: Option<&str>, only_target: bool) -> Result<Vec<RelatedPause>> {
        self.all("SELECT * FROM icepatrol.resume_pauses($1, $2)", &[&owned(target), &only_target]).await
    }

    /// Sets a value, and returns it as the database understood it.
    pub async fn set_policy(&self, target: Option<&str>, setting: &str, value: &str) -> Result<String> {
        self.scalar("SELECT icepatrol.set_policy($1, $2, $3)", &[&owned(target), &setting, &value]).await
    }

    /// Whether a value is a size with no unit, and so small that megabytes were probably meant.
    pub async fn lacks_size_unit(&self, setting: &str, value: &str) -> Result<bool> {
        let is_small = units::parse_bytes(value).is_ok_and(|bytes| (1..100_000).contains(&bytes));
        let is_size = "SELECT EXISTS (SELECT FROM icepatrol.settings WHERE setting = $1 AND unit = 'bytes')";
        Ok(is_small && !value.contains(char::is_alphabetic) && self.scalar(is_size, &[&setting]).await?)
    }

    pub async fn reset_policy(&self, target: Option<&str>, setting: &str) -> Result<()> {
        self.run("SELECT icepatrol.reset_policy($1, $2)", &[&owned(target), &setting]).await
    }

    /// Returns one setting's value on a target. The name may be in any case, with hyphens or spaces.
    pub async fn policy_value(&self, target: Option<&str>, setting: &str) -> Result<PolicyValue> {
        let sql =
            format!(r"{} WHERE setting = regexp_replace(lower(btrim($2)), '[-\s]+', '_', 'g')", PolicyValue::QUERY);
        self.one(&sql, &[&owned(target), &setting]).await
    }

    /// Returns each setting that can be set on a target. Thresholds sort as good, warn, bad.
    pub async fn editable_settings(&self, target: Option<&str>) -> Result<Vec<EditableSetting>> {
        let sql = "SELECT s.*, p.display, p.source, o.display AS own
            FROM icepatrol.settings s JOIN icepatrol.policy_for($1) p USING (setting)
            CROSS JOIN icepatrol.find_target($1) t
            LEFT JOIN icepatrol.policy_overrides o ON o.setting = s.setting
                AND o.target IS NOT DISTINCT FROM t.name AND o.table_id IS NOT DISTINCT FROM t.table_id
            WHERE t.name IS NULL OR s.level = 'table'
                OR s.level = 'catalog' AND t.name IN (SELECT name FROM icepatrol.catalogs)
            ORDER BY replace(s.setting, '_bad', '_worst')";
        self.all(sql, &[&owned(target)]).await
    }

    /// Queues plans of one kind, or of each open recommendation, and returns their ids.
    pub async fn plan_maintenance(&self, target: &str, kind: Option<&str>) -> Result<Vec<i64>> {
        self.scalar("SELECT ARRAY(SELECT icepatrol.plan_maintenance($1, $2))", &[&target, &owned(kind)]).await
    }

    pub async fn plan_rewrite(&self, target: &str, kind: &str, options: &RewriteOptions) -> Result<Vec<i64>> {
        let RewriteOptions { partition_filter, split_large_files, move_old_specs } = options;
        let sql = "SELECT ARRAY(SELECT icepatrol.plan_rewrite($1, $2, $3, $4, $5))";
        self.scalar(sql, &[&target, &kind, partition_filter, split_large_files, move_old_specs]).await
    }

    /// Queues plans, and returns the request's id and theirs. There is no request if nothing needs a plan.
    pub async fn request_plans(&self, request: &PlanRequest<'_, impl Serialize>) -> Result<(Option<i64>, Vec<i64>)> {
        if let Some(remedy) = request.remedy {
            return self.request_repairs(request.target, request.kind, remedy).await;
        }
        let sql = "SELECT min(request_id), coalesce(array_agg(plan_id), '{}')
            FROM icepatrol_private.request_plans($1, $2, $3, $4, jsonb_strip_nulls($5), false, $6)";
        let (kind, flags, options) = (owned(request.kind), jsonb(request.lance_flags)?, jsonb(request.rewrite)?);
        self.one(sql, &[&request.target, &kind, &request.only_advised, &request.skipped_tables, &flags, &options]).await
    }

    pub async fn apply_plan(&self, plan_id: i64, force: bool) -> Result<()> {
        self.run("SELECT icepatrol.apply_plan($1, $2)", &[&plan_id, &force]).await
    }

    /// Queues the applies of several plans, and returns their one request's id. They join the request `planned_by`.
    pub async fn request_applies(&self, plan_ids: &[i64], force: bool, planned_by: Option<i64>) -> Result<i64> {
        self.scalar("SELECT icepatrol_private.request_applies($1, $2, $3)", &[&plan_ids, &force, &planned_by]).await
    }

    /// Returns the kinds of plan in the order in which it is safe to apply them.
    pub async fn apply_order(&self) -> Result<Vec<PlanKind>> {
        let rows = self.all("SELECT unnest(icepatrol_private.apply_order())", &[]).await?;
        Ok(rows.into_iter().map(|(kind,)| kind).collect())
    }
}
