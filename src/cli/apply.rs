//! `icepatrol apply`: plans, shows, asks, applies and rescans, all in this process.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde_json::json;

use super::Session;
use super::args::{ApplyArgs, Format};
use super::output::{complain, plain, say};
use super::plan::{self, Wanted};
use crate::db::queue::array;
use crate::db::{Row, migrate};
use crate::units;

/// One step can open another's recommendation, so the steps are gone through again, this often at most.
const ROUNDS: usize = 3;

struct Run<'a> {
    session: &'a Session,
    args: &'a ApplyArgs,
    /// Every plan that it has made or taken up.
    plans: Vec<i64>,
    /// It was not told to go ahead.
    is_declined: bool,
}

pub async fn run(session: &Session, args: ApplyArgs) -> Result<ExitCode> {
    let db = &session.db;
    migrate::require_compatible(db).await?;
    let mut run = Run { session, args: &args, plans: Vec::new(), is_declined: false };
    match (args.plan, args.target.as_deref().unwrap_or_default(), args.kind.as_deref()) {
        (Some(id), ..) => {
            let plan = plan::read(db, &[id]).await?.pop();
            let plan = plan.with_context(|| format!("there is no plan {id}: the view icepatrol.plans lists them"))?;
            if !plan::is_ready(&plan) {
                // The database has the words for why a plan can no longer be applied.
                db.call("icepatrol.apply_plan($1)", &[json!(id)]).await?;
            }
            run.carry_out(vec![plan]).await?;
        }
        (None, target, None) if args.yes || can_ask() => run.follow_advice(target).await?,
        (None, target, kind) => {
            let wanted = Wanted { target, kind, only_advised: kind.is_none(), lance: &args.lance };
            run.carry_out(plan::make(db, wanted, &[], &args.resources).await?).await?;
        }
    }
    if run.plans.is_empty() {
        run.tell("Nothing to do: no recommendation that icepatrol can apply is open.");
    }
    plan::conclude(session, &run.plans, &["applied", "nothing_to_do"]).await
}

impl Run<'_> {
    /// Each step is planned after the one before it has been applied and its tables scanned again.
    async fn follow_advice(&mut self, target: &str) -> Result<()> {
        let kinds: Vec<String> = self.session.db.value("icepatrol_private.apply_order()", &[]).await?;
        // A table is left alone after a failure, and after a refusal or an empty plan that kind is not tried again.
        let (mut failed, mut exhausted) = (Vec::new(), vec![Vec::new(); kinds.len()]);
        for _ in 0..ROUNDS {
            let mut progressed = false;
            for (kind, exhausted) in kinds.iter().zip(&mut exhausted) {
                let wanted = Wanted { target, kind: Some(kind), only_advised: true, lance: &self.args.lance };
                let passed_over = [&failed[..], &exhausted[..]].concat();
                let plans = plan::make(&self.session.db, wanted, &passed_over, &self.args.resources).await?;
                for plan in self.carry_out(plans).await? {
                    match plan.text("state") {
                        "applied" => progressed = true,
                        "refused" | "nothing_to_do" | "planned" => exhausted.extend(plan.int("table_id")),
                        _ => failed.extend(plan.int("table_id")),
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

    /// Shows the plans, applies those that may be, and returns them all as they then are.
    async fn carry_out(&mut self, plans: Vec<Row>) -> Result<Vec<Row>> {
        let db = &self.session.db;
        self.plans.extend(plan::ids(&plans));
        for plan in plans.iter().filter(|plan| plan.maybe_text("summary").is_some()) {
            self.tell(&plan::describe(db, plan).await?);
        }
        let lacks_force = |plan: &&Row| plan.flag("needs_force") && !plan.flag("forced") && !self.args.force;
        let (unforced, ready): (Vec<&Row>, Vec<&Row>) =
            plans.iter().filter(|plan| plan::is_ready(plan)).partition(lacks_force);
        for plan in unforced {
            let (table, command) = (plan.text("full_name"), plan::command_for(plan));
            let advice = format!("check the plan's files, then run `{command}`");
            complain("error", &format!("over half of the bytes under {table} would be removed: {advice}"));
        }
        if ready.is_empty() {
            return Ok(plans);
        }
        if !self.args.yes && !ask(&ready).await? {
            self.is_declined = true;
            return Ok(plans);
        }

        let ready = plan::ids(ready);
        let args = [array(&ready), json!(self.args.force)];
        let request = db.value("icepatrol_private.request_applies($1, $2)", &args).await?;
        plan::work_off(db, request, &self.args.resources, true).await?;
        for plan in plan::read(db, &ready).await? {
            let Some(outcome) = plan.maybe_text("outcome") else { continue };
            let scores = plan.int("score_before").zip(plan.int("score_after"));
            let scores = scores.map(|(before, after)| format!(" Score: {before} before, {after} after."));
            self.tell(&format!("{}\n  {}{}\n", plan::title(&plan), plain(outcome), scores.unwrap_or_default()));
        }
        plan::read(db, &plan::ids(&plans)).await
    }

    /// Standard output is kept for the rows when those were asked for.
    fn tell(&self, text: &str) {
        match self.session.format {
            Format::Table => say!("{text}"),
            _ => _ = writeln!(std::io::stderr(), "{text}"),
        }
    }
}

fn can_ask() -> bool {
    std::io::stdin().is_terminal()
}

async fn ask(plans: &[&Row]) -> Result<bool> {
    let (what, command) = match plans {
        [plan] => ("this plan".to_owned(), format!("run `{} --yes`", plan::command_for(plan))),
        _ => (format!("these {}", units::count(plans.len() as i64, "plan")), "add --yes".to_owned()),
    };
    if !can_ask() {
        complain(
            "error",
            &format!("nothing was changed, since there is no terminal to ask on: to go ahead, {command}"),
        );
        return Ok(false);
    }
    // A rewrite deletes nothing, and its table can be rolled back.
    let warning = if plans.iter().all(|plan| plan.int("groups").is_some()) { "" } else { " It cannot be undone." };
    write!(std::io::stderr(), "Apply {what}?{warning} [y/N] ")?;
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await?.transpose()?;
    let agreed = matches!(answer.unwrap_or_default().trim().to_lowercase().as_str(), "y" | "yes");
    if !agreed {
        writeln!(std::io::stderr(), "Not applied.")?;
    }
    Ok(agreed)
}
