//! Maintenance in three steps: plan, confirm, result.

use askama::Template;
use axum::extract::Path;
use serde_json::json;

use super::form::{Form, Outcome, Refused, go_to};
use super::frame::{Frame, IN_SCOPE};
use super::listing::Listing;
use super::page::{Page, Problem, render};
use super::show::Show;
use crate::db::Row;

#[derive(Template)]
#[template(path = "plans.html")]
struct Plans {
    frame: Frame,
    listing: Listing,
}

#[derive(Template)]
#[template(path = "plan.html")]
struct Plan {
    frame: Frame,
    plan: Row,
    table: Row,
    files: Listing,
}

impl Plan {
    /// 1 while it is planned, 2 while it waits for a yes, 3 from then on.
    fn step(&self) -> u8 {
        match self.plan.text("state") {
            _ if self.plan.has("applied_by") => 3,
            "planned" | "expired" => 2,
            "queued" | "applying" | "applied" | "partial" => 3,
            _ => 1,
        }
    }

    fn is_under_way(&self) -> bool {
        matches!(self.plan.text("state"), "planning" | "queued" | "applying")
    }

    /// Under way, and not stuck behind a pause or the lack of a worker.
    fn is_moving(&self) -> bool {
        let worker = if self.plan.is("state", "planning") { "can_work" } else { "can_apply" };
        self.is_under_way() && self.frame.situation.flag(worker) && !self.table.flag("paused")
    }

    /// The page keeps looking until the scan that follows an apply has given the new score.
    fn is_live(&self) -> bool {
        self.is_under_way() || self.table.flag("is_scanning") && self.step() == 3 && !self.plan.has("score_after")
    }

    fn can_be_replanned(&self) -> bool {
        matches!(self.plan.text("state"), "expired" | "refused" | "failed" | "partial" | "cancelled")
    }
}

pub async fn list(frame: Frame) -> Page {
    let source = format!("icepatrol.plans WHERE {IN_SCOPE}");
    let listing = Listing::fetch(&frame, "*", &source, "plan_id DESC", &frame.args(&[]), 25).await?;
    render(&Plans { frame, listing })
}

pub async fn page(Path(id): Path<i64>, frame: Frame) -> Page {
    let id = [json!(id)];
    let plan = frame.db.row("SELECT * FROM icepatrol.plans WHERE plan_id = $1", &id).await?;
    let plan = plan.ok_or_else(|| Problem::not_found("There is no such plan. Plans are kept for history_days."))?;
    let table = "SELECT EXISTS (SELECT FROM icepatrol.table_health WHERE table_id = $1 AND paused) AS paused,
        (SELECT location FROM icepatrol.table_health WHERE table_id = $1),
        EXISTS (SELECT FROM icepatrol.jobs WHERE table_id = $1 AND kind = 'scan' AND finished_at IS NULL) AS is_scanning";
    let table = frame.db.row(table, &[plan.get("table_id").clone()]).await?.unwrap_or_default();
    let source = "icepatrol.plan_files WHERE plan_id = $1";
    let files = Listing::fetch(&frame, "*", source, "error IS NULL, bytes DESC NULLS LAST, path", &id, 20).await?;
    render(&Plan { frame, plan, table, files })
}

pub async fn create(form: Form) -> Outcome {
    let args = [json!(form.fields.get("target")), json!(form.fields.filled("kind"))];
    let plans: Vec<i64> = form.db.value("ARRAY(SELECT icepatrol.plan_maintenance($1, $2))", &args).await?;
    match plans[..] {
        [] => {
            Err(Refused::field("", "There is nothing to plan: no open recommendation is one that icepatrol applies."))
        }
        [only] => go_to(&format!("/plans/{only}")),
        _ => go_to("/plans"),
    }
}

pub async fn apply(Path(id): Path<i64>, form: Form) -> Outcome {
    form.db.call("icepatrol.apply_plan($1, $2)", &[json!(id), json!(form.fields.filled("force").is_some())]).await?;
    go_to(&format!("/plans/{id}"))
}

pub async fn cancel(Path(id): Path<i64>, form: Form) -> Outcome {
    form.db.call("icepatrol.cancel(job_id) FROM icepatrol.plans WHERE plan_id = $1", &[json!(id)]).await?;
    go_to(&format!("/plans/{id}"))
}
