//! `remove_location`: moves every file of an abandoned location to its trash.
//!
//! The operation's table is a stand-in without snapshots, so every guard against another table's use of the folder applies.

use std::collections::HashSet;

use anyhow::Result;
use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::delete::{self, BATCH};
use super::undo::{self, Trashing};
use crate::fault::{Refused, refuse_for};
use crate::gc::abandoned;
use crate::iceberg::Table;
use crate::iceberg::metadata::FileName;
use crate::maintain::{Operation, OperationContext};
use crate::record::PlanFileState;
use crate::record::abandoned::AbandonedLocation;
use crate::record::plan::{FileOutcome, Outcome, Plan, PlanContext, PlanFile, Proposal};
use crate::storage::{Location, Object, ObjectKind};
use crate::units;

/// The role of the metadata files. They go last, so that a search still finds a folder that is partly removed.
const METADATA: &str = "metadata";

pub struct RemoveLocation;

#[derive(Serialize, Deserialize)]
struct Details {
    metadata_file: String,
    table_uuid: Option<String>,
}

#[async_trait]
impl Operation for RemoveLocation {
    async fn plan(&self, op: &OperationContext<'_>, _: bool) -> Result<Proposal> {
        let (folder, context) = delete::reopen(op).await?;
        let AbandonedLocation { metadata_file, table_uuid, last_write_at, .. } =
            require_unused(&folder, &context).await?;
        let metadata_file = metadata_file.ok_or_else(|| Refused("it no longer holds a table's metadata".into()))?;
        let (mut proposal, mut metadata) = (Proposal::default(), Vec::new());
        let mut batches = folder.storage.list(folder.root()).await?;
        while let Some(mut objects) = batches.try_next().await? {
            objects.retain(|object| object.kind == ObjectKind::File && !abandoned::is_in_any_trash(object));
            refuse_for(
                objects.iter().find_map(|it| abandoned::kept_reason(it).or(too_young(it.modified_at, &context))),
            )?;
            metadata.extend(objects.extract_if(.., |object| abandoned::own_metadata_file(&object.path).is_some()));
            add_files(op, &mut proposal, &objects, "abandoned").await?;
        }
        metadata.sort_by_key(|object| object.modified_at);
        add_files(op, &mut proposal, &metadata, METADATA).await?;

        proposal.summary = format!(
            "Moves to the trash all {} ({}) in {}, which no table of a known catalog uses. The last was written at {}.",
            units::count(proposal.files, "file"),
            units::bytes(proposal.bytes),
            folder.root(),
            last_write_at.map(units::exact).unwrap_or_default()
        );
        proposal.summary.extend(undo::summary_note(&context));
        let is_path_based =
            |it: &Object| matches!(abandoned::own_metadata_file(&it.path), Some(FileName::PathBased(_)));
        let needs_force = metadata.iter().any(is_path_based);
        if needs_force {
            proposal.summary +=
                " It is a path-based table, which readers can use with no catalog, so it must be forced.";
        }
        let details = serde_json::to_value(Details { metadata_file, table_uuid })?;
        Ok(Proposal { has_work: true, needs_force, details, ..proposal })
    }

    async fn apply(&self, op: &OperationContext<'_>, plan: &mut Plan) -> Result<Outcome> {
        let Details { metadata_file, table_uuid } = serde_json::from_value(plan.details.clone())?;
        let (folder, context) = op.interruptible(delete::reopen(op)).await?;
        op.interruptible(require_unused(&folder, &context)).await?;
        let mut trashing = Trashing::new(plan.kind, Some(Location::parse(&metadata_file)?));
        let (mut after, mut has_failed) = (0, false);
        loop {
            let files = op.store.pending_files(after, BATCH).await?;
            let Some(last) = files.last() else {
                return folder.storage.remove_empty_folders(folder.root()).await.map(|()| Outcome::default());
            };
            after = last.number;
            for files in files.chunk_by(|one, next| one.role == next.role) {
                if has_failed && files[0].role == METADATA {
                    return Ok(Outcome::default());
                }
                let outcomes = move_batch(op, &mut trashing, &table_uuid, files).await?;
                has_failed |= outcomes.iter().any(|file| file.state == PlanFileState::Failed);
                op.store.record_files(&outcomes).await?;
            }
        }
    }
}

/// Lists the folder, and refuses if anything in it may be in use.
async fn require_unused(folder: &Table, context: &PlanContext) -> Result<AbandonedLocation> {
    let mut found = abandoned::examine(folder).await?;
    refuse_for(found.kept_reason.take().or(too_young(found.last_write_at, context)))?;
    Ok(found)
}

/// Returns a refusal for a time within `orphan_min_age_days`, by this clock or by the database's.
fn too_young(written_at: Option<DateTime<Utc>>, context: &PlanContext) -> Option<String> {
    let days = context.settings.orphan_min_age_days;
    let cutoff = crate::gc::cutoff(days) - (Utc::now() - context.now).max(TimeDelta::zero());
    let written_at = units::exact(written_at.filter(|at| *at >= cutoff)?);
    let days = units::days(days);
    Some(format!(
        "it was written to at {written_at}, in the last {days}: a catalog that icepatrol does not know may use it"
    ))
}

async fn add_files(op: &OperationContext<'_>, plan: &mut Proposal, objects: &[Object], role: &str) -> Result<()> {
    let file = |it: &Object| (it.path.clone(), it.bytes, it.modified_at.unwrap_or_default().timestamp_micros());
    delete::add_files(op, plan, objects.iter().map(file).collect(), role).await
}

/// Moves some files, unless a table has come to use the folder or anyone has committed there.
async fn move_batch(
    op: &OperationContext<'_>,
    trashing: &mut Trashing,
    table_uuid: &Option<String>,
    files: &[PlanFile],
) -> Result<Vec<FileOutcome>> {
    let (folder, context) = delete::reopen(op).await?;
    // The entry's record names the table, so that it can be restored if a catalog turns out to have it.
    let context = PlanContext { uuid: table_uuid.clone(), ..context };
    let entry = context.trash.as_ref().ok_or_else(|| Refused("it has no entry in the trash".into()))?;
    op.confirm().await?;
    op.interruptible(trashing.begin(&folder, &context, entry, files)).await?;

    let modified = delete::find_modified(&folder, files.to_vec()).await?;
    let changed = files.iter().find(|file| modified.contains(&file.number));
    refuse_for(changed.map(|file| format!("{} has changed since the plan was made", file.path)))?;
    let is_metadata = |name: &str| FileName::parse(name).is_some();
    let commits = folder.storage.children_named(&folder.root().join("metadata"), is_metadata).await?.files;
    refuse_for(commits.iter().find_map(|file| too_young(file.modified_at, &context)))?;
    op.confirm().await?;
    let numbers: Vec<i64> = files.iter().map(|file| file.number).collect();
    let states = trashing.finish(&folder, &numbers).await?;

    let mut outcomes: Vec<_> =
        numbers.into_iter().zip(states).map(|(number, state)| FileOutcome::of(number, state)).collect();
    let missing: HashSet<i64> =
        outcomes.extract_if(.., |it| it.state == PlanFileState::Missing).map(|it| it.number).collect();
    let missing = files.iter().filter(|file| missing.contains(&file.number)).cloned().collect();
    outcomes.extend(delete::account_for_missing(&folder, &context, missing).await?);
    Ok(outcomes)
}
