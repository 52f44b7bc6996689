//! `icepatrol plan`, and how plans are made and shown for `icepatrol apply` too.

use std::process::ExitCode;

use anyhow::Result;
use console::style;
use serde_json::json;

use super::args::{Format, LanceFlags, PlanArgs, Resources};
use super::output::{self, complain, plain, say};
use super::{Session, work};
use crate::db::queue::array;
use crate::db::{Db, Row, migrate};
use crate::units;

/// How many of a plan's files are shown.
const SHOWN_FILES: i64 = 5;
const PLANS: &str = "SELECT * FROM icepatrol.plans WHERE plan_id = ANY ($1::bigint[]) ORDER BY plan_id";

pub async fn run(session: &Session, args: PlanArgs) -> Result<ExitCode> {
    migrate::require_compatible(&session.db).await?;
    let wanted = Wanted {
        target: &args.target,
        kind: args.kind.as_deref(),
        only_advised: args.kind.is_none(),
        lance: &args.lance,
    };
    let plans = make(&session.db, wanted, &[], &args.resources).await?;
    if session.format == Format::Table {
        for plan in &plans {
            say!("{}", describe(&session.db, plan).await?);
        }
        match plans.iter().filter(|plan| is_ready(plan)).collect::<Vec<_>>()[..] {
            [] if plans.is_empty() => say!("Nothing to do: no recommendation that icepatrol can apply is open."),
            [] => {}
            [plan] => say!("Nothing was changed. To go ahead: {}", command_for(plan)),
            _ => say!("Nothing was changed. To go ahead with one: icepatrol apply --plan ID"),
        }
    }
    conclude(session, &ids(&plans), &["planned", "nothing_to_do", "queued", "applying", "partial"]).await
}

#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub target: &'a str,
    pub kind: Option<&'a str>,
    /// Only where that kind's recommendation is open.
    pub only_advised: bool,
    pub lance: &'a LanceFlags,
}

/// Makes plans in this process, for every table of the target but those `passed_over`.
pub async fn make(db: &Db, wanted: Wanted<'_>, passed_over: &[i64], resources: &Resources) -> Result<Vec<Row>> {
    let args =
        [json!(wanted.target), json!(wanted.kind), json!(wanted.only_advised), array(passed_over), json!(wanted.lance)];
    let queued =
        db.rows("SELECT * FROM icepatrol_private.request_plans($1, $2, $3, $4, jsonb_strip_nulls($5))", &args).await?;
    if let Some(request) = queued.first().and_then(|row| row.int("request_id")) {
        work_off(db, request, resources, false).await?;
    }
    read(db, &ids(&queued)).await
}

/// What a pause holds back is cancelled: nobody would be there to see it run once the pause is lifted.
pub async fn work_off(db: &Db, request: i64, resources: &Resources, allow_apply: bool) -> Result<()> {
    work::work_off(db, request, resources, allow_apply).await?;
    let held = "SELECT full_name, icepatrol.cancel(job_id) FROM icepatrol.jobs
                WHERE request_id = $1 AND state = 'queued' AND kind <> 'scan'";
    for job in db.rows(held, &[json!(request)]).await? {
        complain("error", &format!("{} is paused: `icepatrol resume` lifts that", job.text("full_name")));
    }
    Ok(())
}

pub async fn read(db: &Db, ids: &[i64]) -> Result<Vec<Row>> {
    db.rows(PLANS, &[array(ids)]).await
}

pub fn ids<'a>(plans: impl IntoIterator<Item = &'a Row>) -> Vec<i64> {
    plans.into_iter().filter_map(|plan| plan.int("plan_id")).collect()
}

/// Whether it can be applied: it is new, or it was begun and not finished.
pub fn is_ready(plan: &Row) -> bool {
    matches!(plan.text("state"), "planned" | "queued" | "applying" | "partial")
}

pub fn command_for(plan: &Row) -> String {
    format!("icepatrol apply --plan {}{}", plan.get("plan_id"), if plan.flag("needs_force") { " --force" } else { "" })
}

pub fn title(plan: &Row) -> String {
    let state = match plan.text("state") {
        "planned" => String::new(),
        "queued" | "applying" => "  (unfinished)".to_owned(),
        other => format!("  ({})", other.replace('_', " ")),
    };
    let (id, kind) = (plan.get("plan_id"), style(plan.text("kind")).bold());
    format!("Plan {id}  {kind}  {}{}", plain(plan.text("full_name")), style(state).dim())
}

/// A plan with its largest files, ending in an empty line.
pub async fn describe(db: &Db, plan: &Row) -> Result<String> {
    let mut lines = vec![title(plan)];
    lines.extend(plan.maybe_text("summary").map(plain));
    if is_ready(plan) {
        let query = "SELECT path, bytes, count(*) OVER () AS files FROM icepatrol.plan_files
                     WHERE plan_id = $1 AND state IN ('planned', 'failed') ORDER BY bytes DESC, path LIMIT $2";
        let files = db.rows(query, &[plan.get("plan_id").clone(), json!(SHOWN_FILES)]).await?;
        let line =
            |file: &Row| format!("{:>10}  {}", output::size(file, "bytes"), style(plain(file.text("path"))).dim());
        lines.extend(files.iter().map(line));
        if let Some(more @ 1..) = files.first().and_then(|file| file.int("files")).map(|all| all - SHOWN_FILES) {
            lines.push(format!("{:>10}  and {} more, in the view icepatrol.plan_files", "", units::number(more)));
        }
    }
    Ok(lines.join("\n  ") + "\n")
}

/// Prints the plans as JSON or CSV if that was asked for, and the error of each whose state is not one of `good`.
pub async fn conclude(session: &Session, ids: &[i64], good: &[&str]) -> Result<ExitCode> {
    output::report(session, PLANS, &[array(ids)]).await?;
    let mut code = ExitCode::SUCCESS;
    for plan in read(&session.db, ids).await?.iter().filter(|plan| !good.contains(&plan.text("state"))) {
        code = ExitCode::FAILURE;
        let Some(error) = plan.maybe_text("error") else { continue };
        let ending = match plan.text("state") {
            "refused" => "was refused, and nothing was changed",
            "partial" => "is only partly done",
            "failed" => "failed",
            _ => "did not run",
        };
        let (id, kind, table) = (plan.get("plan_id"), plan.text("kind"), plan.text("full_name"));
        complain("error", &format!("plan {id} ({kind} on {table}) {ending}: {error}"));
    }
    Ok(code)
}
