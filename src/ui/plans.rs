//! The list of plans, and a plan's page with its three steps: plan, confirm, result.

use askama::Template;
use axum::extract::Path;

use super::context::{IN_SCOPE, PageContext};
use super::filters;
use super::form::{Form, FormError, FormResult, redirect};
use super::page::{ErrorPage, Page, render};
use super::paging::Paged;
use super::search::matching;
use crate::db::api::functions::Function;
use crate::db::api::views::{Plan, PlanFile};
use crate::record::PlanState;
use crate::record::plan::RewriteOptions;

/// A plan and how its table stands, in one query, so that the two agree.
const PLAN: &str = "SELECT
        coalesce((SELECT location FROM icepatrol.table_health WHERE table_id = p.table_id), p.abandoned_location) AS location,
        EXISTS (SELECT FROM icepatrol.table_health WHERE table_id = p.table_id AND paused) AS paused,
        EXISTS (SELECT FROM icepatrol.dropped_tables WHERE table_id = p.table_id) AS is_dropped,
        EXISTS (SELECT FROM icepatrol.jobs WHERE table_id = p.table_id AND kind = 'scan' AND finished_at IS NULL) AS is_scanning,
        EXISTS (SELECT FROM icepatrol.trash WHERE table_id = p.table_id AND entry = p.trash_entry) AS has_trash,
        (SELECT error FROM icepatrol.jobs WHERE job_id = p.job_id AND finished_at IS NULL) AS attempt_error, p.*
    FROM icepatrol.plans p WHERE plan_id = $1";

#[derive(Template)]
#[template(path = "plans.html")]
struct Plans {
    context: PageContext,
    list: Paged<Plan>,
}

#[derive(Template)]
#[template(path = "plan.html")]
struct PlanPage {
    context: PageContext,
    plan: Plan,
    table: PlannedTable,
    files: Paged<PlanFile>,
}

#[derive(sqlx::FromRow)]
struct PlanWithTable {
    #[sqlx(flatten)]
    plan: Plan,
    #[sqlx(flatten)]
    table: PlannedTable,
}

#[derive(sqlx::FromRow)]
struct PlannedTable {
    location: Option<String>,
    paused: bool,
    is_dropped: bool,
    is_scanning: bool,
    /// The plan's entry of the trash has files to restore.
    has_trash: bool,
    /// Why the last attempt of the plan's job failed, while it is being tried again.
    attempt_error: Option<String>,
}

impl Plan {
    /// Whether it waits for a job.
    fn is_under_way(&self) -> bool {
        matches!(self.state, PlanState::Planning | PlanState::Queued | PlanState::Applying)
    }
}

impl Plans {
    fn refreshes(&self) -> bool {
        self.list.rows.iter().any(Plan::is_under_way)
    }
}

impl PlanPage {
    /// The page of the plan's table, or else that of the abandoned locations.
    fn subject_link(&self) -> String {
        match self.plan.abandoned_location {
            Some(_) => self.context.scoped("/abandoned"),
            None => self.context.table_link(&self.plan.table_id),
        }
    }

    /// The current step: 1 for planning, 2 for confirming, 3 for the result.
    fn step(&self) -> u8 {
        match self.plan.state {
            _ if self.plan.applied_by.is_some() => 3,
            PlanState::Planned | PlanState::Expired => 2,
            PlanState::Queued | PlanState::Applying | PlanState::Applied | PlanState::Partial => 3,
            _ => 1,
        }
    }

    /// Whether it is under way, with a worker that can take it and no pause.
    fn is_progressing(&self) -> bool {
        let has_worker = match self.plan.state {
            PlanState::Planning => self.context.deployment.has_live_worker,
            _ => self.context.deployment.has_applying_worker,
        };
        self.plan.is_under_way() && has_worker && !self.table.paused
    }

    /// Whether the page refreshes itself. It does until the scan that follows an apply has given the new score.
    fn refreshes(&self) -> bool {
        self.plan.is_under_way() || self.table.is_scanning && self.step() == 3 && self.plan.score_after.is_none()
    }

    /// Whether it awaits confirmation, or stopped halfway and can be finished.
    fn can_be_applied(&self) -> bool {
        let is_in_time = self.plan.expires_at.is_some_and(|end| end > chrono::Utc::now());
        !self.table.is_dropped
            && (self.plan.state == PlanState::Planned || self.plan.state == PlanState::Partial && is_in_time)
    }

    fn can_be_restored(&self) -> bool {
        let is_new_plan_due = !self.plan.is_restore() || self.can_be_replanned() && !self.can_be_applied();
        self.table.has_trash && !self.plan.is_under_way() && is_new_plan_due
    }

    fn can_be_rolled_back(&self) -> bool {
        let has_ended = matches!(self.plan.state, PlanState::Applied | PlanState::Partial);
        self.plan.is_rewrite() && has_ended && !self.table.is_dropped
    }

    fn can_be_replanned(&self) -> bool {
        use PlanState::{Cancelled, Expired, Failed, Partial, Refused};
        !self.table.is_dropped && matches!(self.plan.state, Expired | Refused | Failed | Partial | Cancelled)
    }
}

pub async fn list(context: PageContext) -> Page {
    // The view has no owner, and a dropped table's plans are still found by its name.
    let source = format!(
        "icepatrol.plans WHERE {IN_SCOPE} AND ({} OR table_id IN (SELECT table_id FROM icepatrol.table_health WHERE {}))",
        matching(&["full_name"]),
        matching(&["owner"])
    );
    let search = context.search();
    let list = Paged::fetch(&context, "*", &source, "plan_id DESC", &context.scope_params(&[&search]), 25).await?;
    render(&Plans { context, list })
}

pub async fn page(Path(id): Path<i64>, context: PageContext) -> Page {
    let PlanWithTable { plan, table } = context.db.optional(PLAN, &[&id]).await?.ok_or_else(|| {
        ErrorPage::not_found("There is no such plan. Plans are kept for history_days.")
            .leading_to("See the plans", context.scoped("/plans"))
    })?;
    let source = "icepatrol.plan_files WHERE plan_id = $1";
    let files = Paged::fetch(&context, "*", source, "error IS NULL, bytes DESC NULLS LAST, path", &[&id], 20).await?;
    render(&PlanPage { context, plan, table, files })
}

pub async fn create(form: Form) -> FormResult {
    show(&form, &form.db.plan_maintenance(form.fields.get("target"), form.fields.filled("kind")).await?)
}

pub async fn create_rewrite(form: Form) -> FormResult {
    let fields = &form.fields;
    let options = RewriteOptions {
        partition_filter: fields.filled("partition_filter").map(str::to_owned),
        split_large_files: fields.filled("split_large_files").is_some(),
        move_old_specs: fields.filled("move_old_specs").is_some(),
    };
    show(&form, &form.db.plan_rewrite(fields.get("target"), fields.get("kind"), &options).await?)
}

fn show(form: &Form, plans: &[i64]) -> FormResult {
    match plans {
        [] => {
            Err(FormError::field("", "There is nothing to plan: no open recommendation is one that icepatrol applies."))
        }
        [only] => redirect(&form.scoped(&format!("/plans/{only}"))),
        _ => redirect(&form.scoped("/plans")),
    }
}

pub async fn apply(Path(id): Path<i64>, form: Form) -> FormResult {
    form.db.apply_plan(id, form.fields.filled("force").is_some()).await?;
    redirect(&form.scoped(&format!("/plans/{id}")))
}

pub async fn cancel(Path(id): Path<i64>, form: Form) -> FormResult {
    form.db.cancel_plan(id).await?;
    redirect(&form.scoped(&format!("/plans/{id}")))
}

pub async fn discard(Path(id): Path<i64>, form: Form) -> FormResult {
    form.db.discard_plan(id).await?;
    form.done("Discarded. Nothing was changed.")
}
