//! `purge_trash`: deletes the entries of the trash that are past their time. It deletes nothing outside the trash.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use futures::TryStreamExt;

use super::TRASHED_FILE;
use crate::fault::refuse_for;
use crate::gc::{GcTarget, UnlistedNames, abandoned};
use crate::iceberg::Table;
use crate::iceberg::trash::{RECORD, TRASH_FOLDER, TrashRecord, split_entry};
use crate::maintain::iceberg::delete::{self, BATCH};
use crate::maintain::{Operation, OperationContext};
use crate::record::PlanFileState;
use crate::record::plan::{FileOutcome, Outcome, Plan, PlanContext, PlanFile, Proposal};
use crate::units;

/// The role of an entry's record. It goes last, so that an entry that is partly purged is still found.
const TRASH_RECORD: &str = "trash_record";

pub struct PurgeTrash;

#[async_trait]
impl Operation for PurgeTrash {
    async fn plan(&self, op: &OperationContext<'_>, _: bool) -> Result<Proposal> {
        let (table, context) = delete::reopen(op).await?;
        let table = table.owning(&context.owned_folders)?;
        let (mut due, mut disowned) = (Vec::new(), BTreeSet::new());
        for entry in table.trash().entries().await? {
            if let Some(record) = table.trash().record(&entry).await?.filter(|record| is_due(record, &context)) {
                disowned.extend(record.owned_folders.into_iter().filter(|it| !context.owned_folders.contains(it)));
                due.push(entry);
            }
        }
        if due.is_empty() {
            return Ok(Proposal { summary: "Nothing in the trash is past its time.".into(), ..Proposal::default() });
        }

        let needed = find_needed(op, &table, &context).await?;
        let (mut proposal, mut kept) = (Proposal::default(), 0);
        for entry in &due {
            let (kept_before, mut records) = (kept, Vec::new());
            for (trash, prefix) in table.trashes() {
                let mut batches = trash.list(entry).await?;
                while let Some(objects) = batches.try_next().await? {
                    let mut page = Vec::new();
                    for object in objects {
                        let file = (format!("{prefix}{TRASH_FOLDER}/{entry}/{}", object.path), object.bytes, 0);
                        match object.path.as_str() {
                            RECORD => records.push(file),
                            path if needed.has(path) => kept += 1,
                            _ => page.push(file),
                        }
                    }
                    delete::add_files(op, &mut proposal, page, TRASHED_FILE).await?;
                }
            }
            if kept == kept_before {
                delete::add_files(op, &mut proposal, records, TRASH_RECORD).await?;
            }
        }
        proposal.has_work = proposal.files > 0;
        proposal.summary = format!(
            "Deletes {} ({}) from the trash for good: what {} left there, which is past its time.",
            units::count(proposal.files, "file"),
            units::bytes(proposal.bytes),
            units::count(due.len() as i64, "plan")
        );
        if kept > 0 {
            let kept = units::count(kept, "file");
            proposal.summary += &format!(" Keeps {kept} that the table may need: run `icepatrol check`.");
        }
        for folder in disowned {
            proposal.summary += &format!(" It leaves the trash of {folder}, which owned_locations no longer has.");
        }
        Ok(proposal)
    }

    async fn apply(&self, op: &OperationContext<'_>, _: &mut Plan) -> Result<Outcome> {
        let (table, context) = op.open_table().await?;
        let needed = op.interruptible(find_needed(op, &table, &context)).await?;
        let mut after = 0;
        loop {
            let files = op.store.pending_files(after, BATCH).await?;
            let Some(last) = files.last() else { return Ok(Outcome::default()) };
            after = last.number;
            let (table, context) = delete::reopen(op).await?;
            let table = table.owning(&context.owned_folders)?;
            // A record is deleted after the files of its entry, and the location's after the other folders'.
            for files in files.chunk_by(|one, next| one.role == TRASHED_FILE && next.role == TRASHED_FILE) {
                op.store.record_files(&purge(op, &table, &context, &needed, files).await?).await?;
            }
        }
    }
}

fn is_due(record: &TrashRecord, context: &PlanContext) -> bool {
    record.is_due(context.settings.trash_days, context.now)
}

/// Returns the names of the files that the table reaches and its location lacks, for which the trash may have the last
/// copy. Refuses wherever an orphan removal would, as when a file of the current snapshot is missing.
async fn find_needed(op: &OperationContext<'_>, table: &Table, context: &PlanContext) -> Result<UnlistedNames> {
    if op.name.abandoned_folder().is_some() {
        // A removal or a restore stopped halfway, perhaps because the table turned out to be in use.
        let metadata_file = abandoned::examine(table).await?.metadata_file;
        refuse_for(
            metadata_file.map(|file| format!("{file} is still in its place: remove the location, or restore it")),
        )?;
        return Ok(UnlistedNames::default());
    }
    let target = GcTarget::Orphans { min_age_days: context.settings.orphan_min_age_days };
    let (mut cleanup, table) = delete::list_files(op, context, table, target).await?;
    delete::mark_reachable(&mut cleanup, &table, None).await?;
    cleanup.unlisted_names().await
}

/// Deletes those of the files whose entry is still due.
async fn purge(
    op: &OperationContext<'_>,
    table: &Table,
    context: &PlanContext,
    needed: &UnlistedNames,
    files: &[PlanFile],
) -> Result<Vec<FileOutcome>> {
    let entry_of = |path: &str| split_entry(table.paths.split(path).1).map(|(entry, _)| entry.to_owned());
    let entries: BTreeSet<String> = files.iter().filter_map(|file| entry_of(&file.path)).collect();
    let mut due = BTreeMap::new();
    for entry in entries {
        let record = table.trash().record(&entry).await?;
        due.insert(entry, record.map(|record| is_due(&record, context)));
    }
    let (mut outcomes, mut doomed) = (Vec::new(), Vec::new());
    for file in files {
        let state = match entry_of(&file.path).map(|entry| (due[&entry], entry)) {
            Some((Some(true), entry)) if file.role == TRASH_RECORD && holds_more(table, &entry, &file.path).await? => {
                Err(anyhow!("its entry still holds other files"))
            }
            Some((Some(true), _)) if !needed.has(&file.path) => {
                doomed.push(file);
                continue;
            }
            Some((None, _)) if table.stat_files(std::slice::from_ref(&file.path)).await?[0].is_none() => {
                Ok(PlanFileState::Missing)
            }
            _ => Ok(PlanFileState::Kept),
        };
        outcomes.push(FileOutcome::of(file.number, state));
    }

    let paths: Vec<String> = doomed.iter().map(|file| file.path.clone()).collect();
    op.confirm().await?;
    for (file, deleted) in doomed.into_iter().zip(table.delete_files(&paths).await?) {
        if file.role == TRASH_RECORD {
            table.storage.remove_empty_folders(&table.paths.file(&file.path).join("..")).await?;
        }
        outcomes.push(FileOutcome::of(file.number, deleted.map(|()| PlanFileState::Deleted)));
    }
    Ok(outcomes)
}

/// Whether an entry holds anything besides its records. The location's record answers for every folder's trash.
async fn holds_more(table: &Table, entry: &str, record: &str) -> Result<bool> {
    let own = table.trash_for(record).0.root;
    for (trash, _) in table.trashes() {
        if own != table.root() && own != trash.root {
            continue;
        }
        let mut batches = trash.list(entry).await?;
        while let Some(objects) = batches.try_next().await? {
            if objects.iter().any(|object| object.path != RECORD || trash.root != own) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
