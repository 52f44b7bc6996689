//! `compact_small_files`, `cluster_data`, `rewrite_deletes`, `convert_equality_deletes` and `rewrite_manifests`: the same
//! rows in better files.
//!
//! A plan packs its input files into bins, each rewritten as a unit, and its bins into groups. A group is one job and,
//! without conflicts, one snapshot. Nothing here deletes a file that the table has ever referenced.

mod attempt;
mod bin_pack;
mod candidates;
mod cluster_plan;
mod conversion_plan;
mod data_files;
mod data_plan;
mod delete_index;
mod details;
mod live_bins;
pub mod manifest_io;
mod manifests;
mod move_guard;
mod moves_and_splits;
pub mod new_snapshot;
mod request;
mod snapshot_files;
pub mod summary;
mod tiers;
mod trino;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use self::attempt::RewriteAttempt;
use self::details::{Details, Engine};
pub use self::snapshot_files::planned_path;
use crate::fault::{Mark, Permanent, Refused, is_caused_by, is_permanent, refuse_for};
use crate::iceberg::Table;
use crate::iceberg::cluster_key::ClusterKey;
use crate::iceberg::entry::Entry;
use crate::iceberg::layout::Layout;
use crate::maintain::{Operation, OperationContext};
use crate::record::plan::{GroupFile, Outcome, Plan, PlanContext, Proposal};
use crate::rewriter::{Arrangement, Writes};
use crate::storage;

/// How often files are rewritten again because a writer changed them meanwhile.
const MAX_REWRITE_RETRIES: usize = 3;
/// How many of a group's failed bins its error names.
const FAILURES_SHOWN: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Rewrite {
    SmallFiles,
    Cluster,
    Deletes,
    Conversion,
    Manifests,
}

/// The version of a table that a rewrite reads its inputs from, with its schemas and partition specs.
#[derive(Clone)]
pub struct StartingTable {
    pub table: Table,
    layout: Arc<Layout>,
}

impl StartingTable {
    pub fn of(table: &Table) -> Result<StartingTable> {
        Ok(StartingTable { layout: Layout::of(&table.metadata).permanent()?.into(), table: table.clone() })
    }

    /// Whether `table` still has the same format version, schema, partition specs and name mapping.
    fn is_compatible_with(&self, table: &Table) -> bool {
        let versions = |table: &Table| {
            let metadata = &table.metadata;
            let specs: Vec<i64> = metadata.partition_specs.iter().map(|spec| spec.spec_id).collect();
            let name_mapping = metadata.properties.get("schema.name-mapping.default").map(str::to_owned);
            (metadata.format_version, metadata.current_schema_id, specs, name_mapping)
        };
        versions(&self.table) == versions(table)
    }
}

/// The planned files that one attempt rewrites, and the table version that it reads them from.
struct FileGroup {
    start: StartingTable,
    inputs: Vec<GroupFile>,
    kind: Rewrite,
    details: Details,
}

impl FileGroup {
    /// Returns how the rows of a bin that begins with `first` are to be written.
    fn arrangement(&self, first: &Entry, bin_number: i64) -> Result<Arrangement> {
        let (layout, Details { cluster_by, new_spec_id, .. }) = (&self.start.layout, &self.details);
        let key = match self.kind {
            Rewrite::Cluster => Some(cluster_plan::required_key(layout, cluster_by.as_ref())?),
            Rewrite::SmallFiles | Rewrite::Deletes => ClusterKey::kept_by_rewrites(layout, cluster_by.as_ref())?,
            Rewrite::Conversion | Rewrite::Manifests => None,
        };
        let new_spec = new_spec_id.filter(|_| self.details.moves(first)).map(|id| layout.spec(id)).transpose()?;
        let has_even_files =
            new_spec.is_none() && (self.kind == Rewrite::Cluster || self.details.moves_or_splits(first));
        let is_second_run = self.details.second_runs.contains(&bin_number);
        Ok(Arrangement { key: key.map(Arc::new), new_spec, has_even_files, is_second_run })
    }
}

#[async_trait]
impl Operation for Rewrite {
    async fn plan(&self, op: &OperationContext<'_>, automatic: bool) -> Result<Proposal> {
        let (table, context) = op.open_table().await?;
        let warning = context.check_rewrite(&table.metadata)?;
        let planning = async {
            match self {
                Rewrite::Manifests => manifests::propose(op, &StartingTable::of(&table)?).await,
                Rewrite::Conversion => conversion_plan::propose(op, &context, &StartingTable::of(&table)?).await,
                Rewrite::Cluster => cluster_plan::propose(op, &context, &StartingTable::of(&table)?, automatic).await,
                _ => data_plan::propose(op, &context, &StartingTable::of(&table)?, *self, automatic).await,
            }
        };
        let mut proposal = Box::pin(planning).await.map_err(|error| with_spark_command(error, &context))?;
        proposal.summary.extend(warning.filter(|_| proposal.has_work));
        Ok(proposal)
    }

    async fn apply(&self, op: &OperationContext<'_>, plan: &mut Plan) -> Result<Outcome> {
        let details: Details = serde_json::from_value(plan.details.clone())?;
        let (table, context) = attempt::acquire_commit_lock(op).await?;
        op.store.release_commit_lock().await?;
        refuse_for(plan.has_lapsed.then(|| "the plan has expired, or auto_apply no longer allows it".to_owned()))?;
        context.check_rewrite(&table.metadata)?;
        let inputs = op.store.group_inputs().await?;
        let applying = async {
            if details.engine == Engine::Icepatrol {
                // The first group also drops the delete files that were dangling before the rewrite.
                let drops_dangling =
                    matches!(self, Rewrite::Deletes | Rewrite::Conversion) && plan.group_number == Some(1);
                return self.run(op, table, inputs, &details, drops_dangling).await.map(|()| Outcome::default());
            }
            let done = trino::run(op, &inputs, details.target_bytes).await?;
            // Told which files to rewrite, Trino leaves their deletes in the table.
            self.run(op, op.reload_table(&context).await?, Vec::new(), &details, true).await?;
            Ok(Outcome { done, ..Outcome::default() })
        };
        Box::pin(applying).await.map_err(|error| with_spark_command(error, &context))
    }
}

impl Rewrite {
    fn writes(self) -> Writes {
        if self == Rewrite::Conversion { Writes::DeleteFiles } else { Writes::DataFiles }
    }

    async fn run(
        self,
        op: &OperationContext<'_>,
        mut table: Table,
        mut inputs: Vec<GroupFile>,
        details: &Details,
        drops_dangling: bool,
    ) -> Result<()> {
        let mut failures = Vec::new();
        for _ in 0..=MAX_REWRITE_RETRIES {
            let group = FileGroup { start: StartingTable::of(&table)?, inputs, kind: self, details: details.clone() };
            let mut rewrite: Box<dyn RewriteAttempt> = match self {
                Rewrite::Manifests => Box::new(manifests::ManifestRewrite::new(op, group)),
                _ => Box::new(data_files::DataFileRewrite::new(op, group, drops_dangling)),
            };
            table = attempt::run(op, &table, &mut *rewrite).await?;
            failures.extend(rewrite.take_failures());
            inputs = rewrite.conflicted();
            if inputs.is_empty() {
                break;
            }
        }
        combined(failures).map_or(Ok(()), Err)
    }
}

/// Makes one error of those of several bins. If one of them is worth a retry, so is the result.
fn combined(mut failures: Vec<anyhow::Error>) -> Option<anyhow::Error> {
    failures.sort_by_key(|error| (!is_permanent(error), storage::is_missing(error)));
    let last = failures.pop()?;
    let mut others: Vec<String> = failures.iter().take(FAILURES_SHOWN - 1).map(|error| format!("{error:#}")).collect();
    if failures.len() > others.len() {
        others.push(format!("{} more bins failed", failures.len() - others.len()));
    }
    Some(if others.is_empty() { last } else { last.context(format!("{}; also", others.join("; "))) })
}

/// Appends the equivalent Spark command to a permanent error. The causes become text, since the command comes last.
fn with_spark_command(error: anyhow::Error, context: &PlanContext) -> anyhow::Error {
    match &context.spark_command {
        Some(command) if is_permanent(&error) && !storage::is_missing(&error) => {
            let message = format!("{error:#}. To have Spark do it: {command}");
            if is_caused_by::<Refused>(&error) { Refused(message).into() } else { Permanent::new(message).into() }
        }
        _ => error,
    }
}
