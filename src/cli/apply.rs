//! `icepatrol apply`: plans, shows, asks, applies and rescans, all in this process.

use std::process::ExitCode;

use anyhow::{Context, Result};

use super::Session;
use super::args::{ApplyArgs, LanceFlags, Resources};
use super::output::{can_ask, confirm, narrate, print_error, printable};
use super::plan;
use crate::db::api::functions::PlanRequest;
use crate::db::api::views::Plan;
use crate::db::migrate;
use crate::record::plan::RewriteOptions;
use crate::record::{PlanKind, PlanState};
use crate::units;

/// The most passes over the kinds of plan. Applying one kind can open another kind's recommendation.
const MAX_PASSES: usize = 3;

/// The state of one `icepatrol apply`.
struct Run<'a> {
    session: &'a Session,
    yes: bool,
    force: bool,
    resources: &'a Resources,
    /// Every plan that it has made or resumed.
    plans: Vec<i64>,
    /// The user said no, or could not be asked.
    is_declined: bool,
}

pub async fn run(session: &Session, args: ApplyArgs) -> Result<ExitCode> {
    let db = &session.db;
    migrate::require_compatible(db).await?;
    let mut run = Run {
        session,
        yes: args.yes,
        force: args.force,
        resources: &args.resources,
        plans: Vec::new(),
        is_declined: false,
    };
    let rewrite = &args.rewrite.into();
    match (args.plan, args.target.as_deref().unwrap_or_default(), args.kind.as_deref()) {
        (Some(id), ..) => {
            let plan = plan::read(db, &[id]).await?.pop();
            let plan = plan.with_context(|| format!("there is no plan {id}: the view icepatrol.plans lists them"))?;
            if !plan::is_ready(&plan) {
                // This fails, with the reason why the plan can no longer be applied.
                db.apply_plan(id, false).await?;
            }
            run.confirm_and_apply(vec![plan], None).await?;
        }
        (None, target, None) if args.remedy.is_none() && (args.yes || can_ask()) => {
            run.follow_advice(target, &args.lance, rewrite).await?
        }
        (None, target, kind) => {
            let request = PlanRequest {
                target,
                kind,
                only_advised: kind.is_none(),
                skipped_tables: &[],
                lance_flags: &args.lance,
                rewrite,
                remedy: args.remedy.as_deref(),
            };
            let (plans, planned_by) = plan::make(db, &request, &args.resources).await?;
            run.confirm_and_apply(plans, planned_by).await?;
        }
    }
    if run.plans.is_empty() {
        run.print("Nothing to do: no recommendation that icepatrol can apply is open.");
    }
    plan::report_results(session, &run.plans, |plan| plan.state == PlanState::Applied).await
}

/// Shows a plan that the request `planned_by` has just made, and applies it once the user agrees.
pub async fn run_made(
    session: &Session,
    id: i64,
    planned_by: Option<i64>,
    yes: bool,
    force: bool,
    resources: &Resources,
) -> Result<ExitCode> {
    let mut run = Run { session, yes, force, resources, plans: Vec::new(), is_declined: false };
    run.confirm_and_apply(plan::read(&session.db, &[id]).await?, planned_by).await?;
    plan::report_results(session, &[id], |plan| plan.state == PlanState::Applied).await
}

impl Run<'_> {
    /// Applies every open recommendation. Each kind is planned after the one before it has been applied and rescanned.
    async fn follow_advice(&mut self, target: &str, lance_flags: &LanceFlags, rewrite: &RewriteOptions) -> Result<()> {
        let kinds = self.session.db.apply_order().await?;
        // A table is left alone after a failure, and after a refusal or an empty plan that kind is not tried again.
        let (mut failed, mut exhausted) = (Vec::new(), vec![Vec::new(); kinds.len()]);
        for _ in 0..MAX_PASSES {
            let mut progressed = false;
            for (kind, exhausted) in kinds.iter().zip(&mut exhausted) {
                let request = PlanRequest {
                    target,
                    kind: Some(kind.into()),
                    only_advised: true,
                    remedy: None,
                    skipped_tables: &[&failed[..], &exhausted[..]].concat(),
                    lance_flags,
                    rewrite,
                };
                let (plans, planned_by) = plan::make(&self.session.db, &request, self.resources).await?;
                for plan in self.confirm_and_apply(plans, planned_by).await? {
                    match plan.state {
                        PlanState::Applied => progressed = true,
                        PlanState::Refused | PlanState::NothingToDo | PlanState::Planned => {
                            exhausted.push(plan.table_id)
                        }
                        // A sort can fail for want of disk space, which must not keep the rest from being done.
                        PlanState::Failed | PlanState::Partial if plan.kind == PlanKind::ClusterData => {
                            exhausted.push(plan.table_id)
                        }
                        _ => failed.push(plan.table_id),
                    }
                }
                if self.is_declined {
                    return Ok(());
                }
            }
            if !progressed {
                break;
            }
        }
        Ok(())
    }

    /// Shows the plans, applies those that are ready once the user agrees, and returns them all in their new states.
    async fn confirm_and_apply(&mut self, plans: Vec<Plan>, planned_by: Option<i64>) -> Result<Vec<Plan>> {
        let db = &self.session.db;
        self.plans.extend(plan::ids(&plans));
        for plan in plans.iter().filter(|plan| plan.summary.is_some()) {
            self.print(&plan::describe(db, plan).await?);
        }
        let lacks_force = |plan: &&Plan| plan.needs_force && !plan.forced && !self.force;
        let (unforced, ready): (Vec<&Plan>, Vec<&Plan>) =
            plans.iter().filter(|plan| plan::is_ready(plan)).partition(lacks_force);
        for plan in unforced {
            let (table, command) = (&plan.full_name, plan::command_for(plan));
            let cause = match plan.kind {
                PlanKind::RemoveLocation => format!("readers may use {table} by its path: make sure that none does"),
                PlanKind::RepairTable => {
                    format!("repairing {table} may lose rows or snapshots, or bring deleted rows back: read the plan")
                }
                _ => format!("over half of the bytes under {table} would be removed: check the plan's files"),
            };
            print_error(&format!("{cause}, then run `{command}`"));
        }
        if ready.is_empty() {
            return Ok(plans);
        }
        if !self.yes && !ask(&ready).await? {
            self.is_declined = true;
            return Ok(plans);
        }

        let ready = plan::ids(ready);
        // While a person makes up their mind, anything may change: the catalogs are then listed again.
        let request = db.request_applies(&ready, self.force, planned_by.filter(|_| self.yes)).await?;
        plan::run_or_cancel(db, request, self.resources, true).await?;
        for plan in plan::read(db, &ready).await? {
            let Some(outcome) = &plan.outcome else { continue };
            let scores = plan.score_before.zip(plan.score_after);
            let scores = scores.map(|(before, after)| format!(" Score: {before} before, {after} after."));
            self.print(&format!("{}\n  {}{}\n", plan::title(&plan), printable(outcome), scores.unwrap_or_default()));
        }
        plan::read(db, &plan::ids(&plans)).await
    }

    fn print(&self, text: &str) {
        narrate(self.session.format, text);
    }
}

async fn ask(plans: &[&Plan]) -> Result<bool> {
    let (what, command) = match plans {
        [plan] => ("this plan".to_owned(), format!("run `{} --yes`", plan::command_for(plan))),
        _ => (format!("these {}", units::count(plans.len() as i64, "plan")), "add --yes".to_owned()),
    };
    if !can_ask() {
        print_error(&format!("nothing was changed, since there is no terminal to ask on: to go ahead, {command}"));
        return Ok(false);
    }
    let warning = if plans.iter().any(|plan| plan.is_irreversible()) { " It cannot be undone." } else { "" };
    confirm(&format!("Apply {what}?{warning}")).await
}
