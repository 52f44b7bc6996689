//! `icepatrol plan`. `icepatrol apply` makes and prints its plans with the same functions.

use std::process::ExitCode;

use anyhow::Result;
use console::style;

use super::args::{LanceFlags, OutputFormat, PlanArgs, Resources};
use super::output::{self, outln, print_error, printable};
use super::{Session, work};
use crate::db::api::functions::{JobsToCancel, PlanRequest};
use crate::db::api::views::Plan;
use crate::db::{Db, migrate};
use crate::record::PlanState;
use crate::units;

/// How many of a plan's files are shown.
const SHOWN_FILES: i64 = 5;
const PLANS: &str = "SELECT * FROM icepatrol.plans WHERE plan_id = ANY ($1) ORDER BY plan_id";

pub async fn run(session: &Session, args: PlanArgs) -> Result<ExitCode> {
    migrate::require_compatible(&session.db).await?;
    let request = PlanRequest {
        target: &args.target,
        kind: args.kind.as_deref(),
        only_advised: args.kind.is_none(),
        skipped_tables: &[],
        lance_flags: &args.lance,
        rewrite: &args.rewrite.into(),
        remedy: args.remedy.as_deref(),
    };
    let (plans, _) = make(&session.db, &request, &args.resources).await?;
    if session.format == OutputFormat::Table {
        for plan in &plans {
            outln!("{}", describe(&session.db, plan).await?);
        }
        match plans.iter().filter(|plan| is_ready(plan)).collect::<Vec<_>>()[..] {
            [] if plans.is_empty() => outln!("Nothing to do: no recommendation that icepatrol can apply is open."),
            [] => {}
            [plan] => outln!("Nothing was changed. To go ahead: {}", command_for(plan)),
            _ => outln!("Nothing was changed. To go ahead with one: icepatrol apply --plan ID"),
        }
    }
    report_results(session, &ids(&plans), is_ready).await
}

/// Queues plans, makes them in this process, and returns them with their request's id.
pub async fn make(
    db: &Db,
    request: &PlanRequest<'_, LanceFlags>,
    resources: &Resources,
) -> Result<(Vec<Plan>, Option<i64>)> {
    let (request_id, plan_ids) = db.request_plans(request).await?;
    if let Some(request_id) = request_id {
        run_or_cancel(db, request_id, resources, false).await?;
    }
    Ok((read(db, &plan_ids).await?, request_id))
}

/// Runs a request's jobs, and cancels those that a pause holds back, so that they cannot run unattended later.
pub async fn run_or_cancel(db: &Db, request: i64, resources: &Resources, allow_apply: bool) -> Result<()> {
    work::run_request(db, request, resources, allow_apply).await?;
    for table in db.cancel_request(request, JobsToCancel::QueuedExceptScans).await? {
        print_error(&format!("{table} is paused: `icepatrol resume` lifts that"));
    }
    Ok(())
}

pub async fn read(db: &Db, ids: &[i64]) -> Result<Vec<Plan>> {
    db.all(PLANS, &[&ids]).await
}

pub fn ids<'a>(plans: impl IntoIterator<Item = &'a Plan>) -> Vec<i64> {
    plans.into_iter().map(|plan| plan.plan_id).collect()
}

/// Whether a plan can be applied: it is new, or it was begun and not finished.
pub fn is_ready(plan: &Plan) -> bool {
    matches!(plan.state, PlanState::Planned | PlanState::Queued | PlanState::Applying | PlanState::Partial)
}

pub fn command_for(plan: &Plan) -> String {
    format!("icepatrol apply --plan {}{}", plan.plan_id, if plan.needs_force { " --force" } else { "" })
}

pub fn title(plan: &Plan) -> String {
    let state = match plan.state {
        PlanState::Planned => String::new(),
        PlanState::Queued | PlanState::Applying => "  (unfinished)".to_owned(),
        other => format!("  ({})", other.to_string().replace('_', " ")),
    };
    let (id, kind) = (plan.plan_id, style(plan.kind).bold());
    format!("Plan {id}  {kind}  {}{}", printable(&plan.full_name), style(state).dim())
}

/// Formats a plan with its largest files. The text ends in an empty line.
pub async fn describe(db: &Db, plan: &Plan) -> Result<String> {
    let mut lines = vec![title(plan)];
    lines.extend(plan.summary.as_deref().map(printable));
    if is_ready(plan) {
        let query = "SELECT path, bytes, count(*) OVER () AS files FROM icepatrol.plan_files
                     WHERE plan_id = $1 AND state IN ('planned', 'failed') ORDER BY bytes DESC, path LIMIT $2";
        let files: Vec<(String, i64, i64)> = db.all(query, &[&plan.plan_id, &SHOWN_FILES]).await?;
        for (path, bytes, _) in &files {
            lines.push(format!("{:>10}  {}", units::bytes(*bytes), style(printable(path)).dim()));
        }
        if let Some(more @ 1..) = files.first().map(|(_, _, total)| total - SHOWN_FILES) {
            lines.push(format!("{:>10}  and {} more, in the view icepatrol.plan_files", "", units::number(more)));
        }
    }
    Ok(lines.join("\n  ") + "\n")
}

/// Prints the plans as JSON or CSV if asked to. Fails, with their errors, if any had work and did not succeed.
pub async fn report_results(session: &Session, ids: &[i64], succeeded: fn(&Plan) -> bool) -> Result<ExitCode> {
    output::export(session, PLANS, &[&ids]).await?;
    let mut code = ExitCode::SUCCESS;
    for plan in
        read(&session.db, ids).await?.iter().filter(|plan| plan.state != PlanState::NothingToDo && !succeeded(plan))
    {
        code = ExitCode::FAILURE;
        let Some(error) = &plan.error else { continue };
        let ending = match plan.state {
            PlanState::Refused => "was refused, and nothing was changed",
            PlanState::Partial => "is only partly done",
            PlanState::Failed => "failed",
            _ => "did not run",
        };
        let (id, kind, table) = (plan.plan_id, plan.kind, &plan.full_name);
        print_error(&format!("plan {id} ({kind} on {table}) {ending}: {error}"));
    }
    Ok(code)
}
