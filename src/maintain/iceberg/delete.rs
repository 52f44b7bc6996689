//! The steps that expiry and orphan removal share: list, mark what is reachable, store the plan's files, and
//! delete them or move them to the trash.

use std::collections::HashSet;

use anyhow::Result;

use super::undo::Trashing;
use crate::fault::refuse_for;
use crate::gc::{FileCleanup, GcTarget, SkipReason};
use crate::iceberg::Table;
use crate::maintain::OperationContext;
use crate::record::PlanFileState;
use crate::record::plan::{FileOutcome, PlanContext, PlanFile, Proposal};
use crate::record::sample::{OrphanFacts, SnapshotFact};

/// How many files are deleted between two checks of the table and the lease.
#[cfg(not(test))]
pub const BATCH: usize = 1000;
/// Small, so that the model test's writer and its kills fall between batches.
#[cfg(test)]
pub const BATCH: usize = 4;
/// How many files are written to the plan store, or read from it, at a time.
const PAGE: usize = 5 * BATCH;

/// Lists the table's location, then reloads the table, so that the metadata is newer than the listing.
pub async fn list_files(
    op: &OperationContext<'_>,
    context: &PlanContext,
    table: &Table,
    target: GcTarget,
) -> Result<(FileCleanup, Table)> {
    refuse_for(table.no_delete_reason().or(context.no_delete_reason.clone()))?;
    let table = table.owning(&context.owned_folders)?;
    let cleanup = FileCleanup::list(op.runtime, &table, target, &context.overlapping_locations).await?;
    Ok((cleanup, reload(op, context).await?))
}

/// Adds files to a plan and to its totals. Each is a path, its size and when it was modified.
pub async fn add_files(
    op: &OperationContext<'_>,
    plan: &mut Proposal,
    files: Vec<(String, u64, i64)>,
    role: &str,
) -> Result<()> {
    for files in files.chunks(PAGE) {
        let mut page = Vec::new();
        for (path, bytes, modified_us) in files.iter().cloned() {
            (plan.files, plan.bytes) = (plan.files + 1, plan.bytes + bytes as i64);
            page.push(PlanFile { number: plan.files, path, bytes: bytes as i64, modified_us, role: role.to_owned() });
        }
        op.store.add_files(&page).await?;
    }
    Ok(())
}

/// Reloads the table, and refuses if its files may no longer be deleted.
pub async fn reload(op: &OperationContext<'_>, context: &PlanContext) -> Result<Table> {
    let table = op.reload_table(context).await?;
    refuse_for(table.no_delete_reason())?;
    table.owning(&context.owned_folders)
}

/// Reloads the table and its settings, and refuses if its files may no longer be deleted. A listing can take hours.
pub async fn reopen(op: &OperationContext<'_>) -> Result<(Table, PlanContext)> {
    let (table, context) = op.open_table().await?;
    refuse_for(table.no_delete_reason().or_else(|| context.no_delete_reason.clone()))?;
    Ok((table, context))
}

/// Marks the files that `table` reaches, and refuses if deleting the others might be unsafe.
pub async fn mark_reachable(
    cleanup: &mut FileCleanup,
    table: &Table,
    snapshots: Option<&[SnapshotFact]>,
) -> Result<OrphanFacts> {
    let mut facts = cleanup.mark(table, snapshots).await?;
    refuse_for(facts.unsafe_reason.take())?;
    Ok(facts)
}

/// Stores the deletion candidates as the plan's files.
pub async fn store_candidates(op: &OperationContext<'_>, cleanup: &mut FileCleanup, files: i64) -> Result<()> {
    for skipped in (0..files as usize).step_by(PAGE) {
        let page: Vec<_> = cleanup.page(skipped, PAGE).await?.into_iter().map(|(file, _)| file).collect();
        op.store.add_files(&page).await?;
    }
    Ok(())
}

/// Gives the cleanup the plan's files that are still to be deleted.
pub async fn add_planned_files(op: &OperationContext<'_>, cleanup: &mut FileCleanup) -> Result<()> {
    let mut after = 0;
    loop {
        let page = op.store.pending_files(after, PAGE).await?;
        cleanup.add_planned(&page).await?;
        match page.last() {
            Some(last) if page.len() == PAGE => after = last.number,
            _ => return Ok(()),
        }
    }
}

/// Deletes the checked files in batches, or moves them to the trash. Before each batch the table is reloaded, and the
/// files that it reaches are kept. Returns whether every file was deleted.
pub async fn delete_planned_files(
    op: &OperationContext<'_>,
    context: &PlanContext,
    cleanup: &mut FileCleanup,
    mut trashing: Trashing,
) -> Result<bool> {
    let (mut skipped, mut checked_version, mut deleted_all) = (0, None, true);
    loop {
        let next = cleanup.page(skipped, BATCH).await?.into_iter().filter(|(_, skip_reason)| skip_reason.is_none());
        let next: Vec<PlanFile> = next.map(|(file, _)| file).collect();
        let (earlier, now) = reopen(op).await?;
        let is_stricter = now.settings.orphan_min_age_days > context.settings.orphan_min_age_days;
        refuse_for(is_stricter.then(|| "orphan_min_age_days was raised meanwhile: plan again".to_owned()))?;
        let owns_others = now.owned_folders != context.owned_folders;
        refuse_for(owns_others.then(|| "owned_locations was changed meanwhile: plan again".to_owned()))?;
        let earlier = earlier.owning(&context.owned_folders)?;
        // Copying is slow, so it comes before the last checks.
        if let Some(entry) = &now.trash {
            op.confirm().await?;
            op.interruptible(trashing.begin(&earlier, &now, entry, &next)).await?;
        }
        let modified = find_modified(&earlier, next).await?;
        // Reloaded last, to leave as little time as possible between this check and the delete.
        let table = reload(op, context).await?;
        if checked_version.as_ref() != Some(&table.fingerprint) {
            cleanup.keep_reachable(&table).await?;
            checked_version = Some(table.fingerprint.clone());
        }
        let page = cleanup.page(skipped, BATCH).await?;
        let (mut outcomes, mut missing, mut numbers, mut paths) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let is_last = page.len() < BATCH;
        for (file, skip_reason) in page {
            match skip_reason.or(modified.contains(&file.number).then_some(SkipReason::Kept)) {
                Some(SkipReason::Kept) => outcomes.push(FileOutcome::of(file.number, Ok(PlanFileState::Kept))),
                Some(SkipReason::Missing) => missing.push(file),
                None => {
                    numbers.push(file.number);
                    paths.push(file.path);
                }
            }
        }
        op.confirm().await?;
        let states = match now.trash {
            Some(_) => trashing.finish(&table, &numbers).await?,
            None => {
                table.delete_files(&paths).await?.into_iter().map(|it| it.map(|()| PlanFileState::Deleted)).collect()
            }
        };
        outcomes.extend(numbers.into_iter().zip(states).map(|(number, state)| FileOutcome::of(number, state)));
        deleted_all &= missing.is_empty() && outcomes.iter().all(|file| file.state == PlanFileState::Deleted);
        outcomes.extend(account_for_missing(&table, &now, missing).await?);
        op.store.record_files(&outcomes).await?;
        if is_last {
            return Ok(deleted_all);
        }
        skipped += BATCH;
    }
}

/// Returns the outcomes of planned files that are gone. A run that was killed may have moved them to the trash.
pub async fn account_for_missing(
    table: &Table,
    context: &PlanContext,
    files: Vec<PlanFile>,
) -> Result<Vec<FileOutcome>> {
    let paths: Vec<String> = files.iter().map(|file| file.path.clone()).collect();
    let in_trash = match &context.trash {
        Some(entry) => table.sizes_in_trash(&entry.name, &paths).await?,
        None => vec![None; files.len()],
    };
    let state = |size: Option<u64>| if size.is_some() { PlanFileState::Trashed } else { PlanFileState::Missing };
    Ok(files.iter().zip(in_trash).map(|(file, size)| FileOutcome::of(file.number, Ok(state(size)))).collect())
}

/// Returns the numbers of the files that were overwritten since they were planned, as happens before an import.
pub async fn find_modified(table: &Table, files: Vec<PlanFile>) -> Result<HashSet<i64>> {
    // An object store gives a single file's time in whole seconds.
    const SLACK_US: i64 = 1_000_000;
    let paths: Vec<String> = files.iter().map(|file| file.path.clone()).collect();
    let now = table.stat_files(&paths).await?;
    let changed = files.iter().zip(now).filter(|(file, now)| {
        now.is_some_and(|(bytes, at)| bytes as i64 != file.bytes || at.timestamp_micros() > file.modified_us + SLACK_US)
    });
    Ok(changed.map(|(file, _)| file.number).collect())
}
