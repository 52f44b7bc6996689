//! A plan's record in Postgres, as one attempt at one job sees it.

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Worker;
use super::job::{Ending, error_text, storable};
use crate::catalog::{CatalogConfig, TableRef};
use crate::db::queue::Attempt;
use crate::fault::{self, Lasting, Stopped};
use crate::maintain::{Fate, GroupFile, Ledger, PlanFile, Terms, Turn};
use crate::probe::{self, sample::Description};
use crate::storage::location::below;

/// How many unscanned tables are loaded to see where they lie. `plan_terms` sends one more, if there is one.
const MAX_UNSCANNED: usize = 1000;

pub struct JobLedger<'a> {
    pub worker: &'a Worker,
    pub attempt: Attempt,
}

#[derive(Deserialize)]
struct Answer {
    #[serde(flatten)]
    terms: Terms,
    unlisted_catalog: Option<String>,
    unscanned: Vec<Unscanned>,
}

#[derive(Deserialize)]
struct Unscanned {
    full_name: String,
    reference: String,
    /// Its scans have failed so far.
    has_failed: bool,
    catalog: CatalogConfig,
}

impl JobLedger<'_> {
    /// Ends the job with `function` and the operation's result, or with its refusal.
    pub async fn finish(&self, function: &str, result: Result<Value>) -> Result<Ending> {
        let (function, argument) = match result {
            Ok(result) => (function, result),
            Err(error) if fault::is_lasting(&error) => ("refuse_plan", json!(error_text(&error))),
            Err(error) => return Err(error),
        };
        self.worker.queue.fenced(function, self.attempt, vec![argument]).await.map(Ending::of_write)
    }

    async fn ask<T: DeserializeOwned>(&self, function: &str, args: Vec<Value>) -> Result<T> {
        let answer: Option<T> = self.worker.queue.fenced(function, self.attempt, args).await?;
        answer.ok_or_else(|| Stopped.into())
    }

    async fn write(&self, function: &str, args: Vec<Value>) -> Result<()> {
        if self.ask(function, args).await? { Ok(()) } else { Err(Stopped.into()) }
    }

    async fn roots_of(&self, table: Unscanned) -> Result<Vec<String>> {
        let loading = async {
            let catalog = self.worker.catalogs.get(&table.catalog).await?;
            let name: TableRef = serde_json::from_str(&table.reference)?;
            #[cfg(feature = "lance")]
            if name.format == crate::catalog::Format::Lance {
                let Some((storage, folder)) = catalog.locate(&name).await? else { return Ok(Vec::new()) };
                return Box::pin(crate::lance::roots_at(&storage, &folder)).await;
            }
            anyhow::Ok(catalog.load(&name).await?.map(|table| probe::describe(&table).roots).unwrap_or_default())
        };
        let name = &table.full_name;
        match loading.await {
            // A table that has never been readable must not hold up every other for good.
            Err(error) if table.has_failed && fault::is_lasting(&error) => Ok(Vec::new()),
            loaded => loaded.with_context(|| format!("{name} may share its location: scan that table first")),
        }
    }
}

#[async_trait]
impl Ledger for JobLedger<'_> {
    async fn terms(&self, table: &Description) -> Result<Terms> {
        let Answer { mut terms, unlisted_catalog, unscanned } = self.ask("plan_terms", vec![json!(table)]).await?;
        if let Some(name) = unlisted_catalog {
            return Err(anyhow!(
                "the catalog {name} could not be listed, and may have a table here: scan it, or remove it"
            ))
            .lasting();
        }
        if unscanned.len() > MAX_UNSCANNED {
            return Err(anyhow!(
                "over {MAX_UNSCANNED} tables were never scanned, and one may lie here: scan them first"
            ))
            .lasting();
        }
        let loads: Vec<_> = unscanned.into_iter().map(|table| self.roots_of(table)).collect();
        let roots: Vec<String> = stream::iter(loads).buffer_unordered(16).try_concat().await?;
        let here = &terms.location;
        let overlaps = |root: &String| {
            root == here
                || root.strip_prefix('.').is_some_and(|end| here.ends_with(end))
                || below(root, here).is_some()
                || below(here, root).is_some()
        };
        terms.neighbours.extend(roots.into_iter().filter(overlaps));
        Ok(terms)
    }

    async fn add_files(&self, files: &[PlanFile]) -> Result<()> {
        self.write("add_plan_files", vec![json!(files)]).await
    }

    async fn pending_files(&self, after_number: i64, at_most: usize) -> Result<Vec<PlanFile>> {
        self.ask("pending_files", vec![json!(after_number), json!(at_most)]).await
    }

    async fn confirm(&self) -> Result<()> {
        if self.worker.queue.renew(self.attempt).await? { Ok(()) } else { Err(Stopped.into()) }
    }

    async fn record_intent(&self, intent: Option<&Value>, removed_snapshots: usize) -> Result<()> {
        self.write("record_intent", vec![json!(intent), json!(removed_snapshots)]).await
    }

    async fn record_files(&self, fates: &[Fate]) -> Result<()> {
        let scrubbed = |fate: &Fate| Fate { error: fate.error.as_deref().map(storable), ..*fate };
        self.write("record_files", vec![json!(fates.iter().map(scrubbed).collect::<Vec<_>>())]).await
    }

    async fn add_inputs(&self, files: &[GroupFile]) -> Result<()> {
        self.write("add_plan_files", vec![json!(files)]).await
    }

    async fn group_inputs(&self) -> Result<Vec<GroupFile>> {
        self.ask("group_inputs", vec![]).await
    }

    async fn take_turn(&self) -> Result<Turn> {
        self.ask("take_turn", vec![]).await
    }

    async fn settle(&self, has_landed: bool) -> Result<()> {
        self.write("settle_commit", vec![json!(has_landed)]).await
    }

    async fn end_turn(&self) -> Result<()> {
        self.write("end_turn", vec![]).await
    }
}
