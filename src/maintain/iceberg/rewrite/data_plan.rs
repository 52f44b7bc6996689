//! Plans a compaction or a rewrite of deletes: selects the candidates, packs them into bins and groups, and picks the engine.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::Result;

use super::bin_pack::{BinPacker, Candidate, planned_files, total_bytes};
use super::candidates::{Partitions, by_partition};
use super::delete_index::DeleteIndex;
use super::request::{MAX_INPUTS, Request, describe_filter};
use super::snapshot_files::{Activity, FileFilter, SnapshotFiles};
use super::{Details, Engine, Rewrite, StartingTable, tiers};
use crate::iceberg::Table;
use crate::iceberg::entry::Entry;
use crate::iceberg::partition::default_spec_id;
use crate::maintain::OperationContext;
use crate::record::plan::{PlanContext, Proposal};
use crate::record::sample::ScanSettings;
use crate::scan::{self, is_candidate};
use crate::units;

/// How many files a bin of a z-ordered table fills. Neighbours in one column are not so in the others, so it takes many.
const ZORDER_BIN_OUTPUTS: i64 = 16;

pub async fn propose(
    op: &OperationContext<'_>,
    context: &PlanContext,
    start: &StartingTable,
    kind: Rewrite,
    automatic: bool,
) -> Result<Proposal> {
    let (table, request, clears_deletes) =
        (&start.table, Request::new(context, start, automatic)?, kind == Rewrite::Deletes);
    let merges = !clears_deletes || context.merges_small_files;
    let packer = BinPacker::new(request.details.target_bytes, merges, clears_deletes);
    let is_mergeable =
        if merges { mergeable_files_filter(op, table, context).await? } else { Arc::new(|_: &_, _: &_| false) };
    let is_small = is_mergeable.clone();
    let wanted = move |file: &Entry, deletes: &DeleteIndex| {
        is_small(file, deletes) || clears_deletes && deletes.has_equality(file)
    };
    let snapshot = request.read(op, Arc::new(wanted), clears_deletes).await?;

    let (mut partitions, waiting) = choose_files(&snapshot, &request, packer, &is_mergeable);
    let within_limits = |bins| packer.choose(bins, request.max_bytes, request.max_files);
    let cut = |partitions: &Partitions, of_old_specs: bool| -> Vec<Vec<Candidate>> {
        let is_old = |spec_id: i32| i64::from(spec_id) != default_spec_id(&table.metadata);
        let chosen = partitions.iter().filter(|(partition, _)| is_old(partition.spec_id) == of_old_specs);
        chosen.flat_map(|(_, files)| pack(&snapshot, &request, packer, files.clone())).collect()
    };
    // Trino writes only the default spec, so it is given no file of another. It knows nothing of `cluster_by`.
    let for_trino = |min_bytes: i64| total_bytes(&within_limits(cut(&partitions, false))) >= min_bytes.max(1);
    let Details { cluster_by, splits_large_files, new_spec_id, .. } = &request.details;
    let is_plain = cluster_by.is_none() && !splits_large_files && new_spec_id.is_none();
    let is_large = is_plain && op.catalog.trino().is_some_and(|trino| for_trino(trino.min_bytes));
    let left_out = if is_large { None } else { request.drop_unreadable(&snapshot, &mut partitions)? };
    let (mut bins, mut old_spec_bins) = (cut(&partitions, false), cut(&partitions, true));
    if !is_large {
        bins.splice(0..0, old_spec_bins.drain(..));
    }
    let due: usize = bins.iter().map(Vec::len).sum();
    let mut bins = within_limits(bins);
    let limit = request.describe_limit(bins.iter().map(Vec::len).sum(), due);
    let asked_for = request.add_moves_and_splits(op, &snapshot, &mut bins).await?;

    let engine = if is_large { Engine::Trino } else { Engine::Icepatrol };
    let inputs = planned_files(&bins, if is_large { vec![1; bins.len()] } else { packer.groups(&bins) });
    let details = Details { engine, merges_small_files: merges && clears_deletes, ..request.details.clone() };
    let proposal = details.store_plan(op, &inputs).await?;

    let mut sentences = Vec::new();
    if proposal.has_work {
        let (files, bytes) = (units::count(proposal.files, "data file"), units::bytes(proposal.bytes));
        let outputs = request.describe_outputs(&bins, if is_large { "about" } else { "at most" });
        let commits = units::count(proposal.groups.unwrap_or(1), "commit");
        sentences.push(match engine {
            Engine::Trino => format!("Has Trino rewrite {files} ({bytes}) into {outputs}."),
            Engine::Icepatrol => format!("Rewrites {files} ({bytes}) into {outputs}, in {commits}."),
        });
        sentences.push("Their deletes are applied, and the old files stay until their snapshots expire.".into());
        sentences.extend(details.merges_small_files.then(|| "The small files are merged in the same pass.".into()));
    }
    sentences.extend(clears_deletes.then(|| snapshot.describe_dangling(request.filter.as_deref())).flatten());
    let has_work = !sentences.is_empty();
    sentences.extend(asked_for.into_iter().chain(limit));
    if !old_spec_bins.is_empty() {
        let files = units::count(old_spec_bins.iter().map(|bin| bin.len() as i64).sum(), "file");
        sentences
            .push(format!("Leaves {files} of an older partition spec, which Trino would not keep, for the next plan."));
    }
    sentences.extend(left_out);
    sentences.extend(waiting.into_iter().map(|(activity, partitions)| request.describe_waiting(activity, partitions)));
    if sentences.is_empty() {
        sentences.push(
            if clears_deletes { "It has no deletes." } else { "No partition has enough small files to merge." }.into(),
        );
    }
    sentences.extend(describe_filter(context));
    Ok(Proposal { has_work, summary: sentences.join(" "), ..proposal })
}

/// Returns the files to rewrite, and how many partitions must wait for each reason.
fn choose_files<'a>(
    snapshot: &'a SnapshotFiles,
    request: &Request,
    packer: BinPacker,
    is_mergeable: &FileFilter,
) -> (Partitions<'a>, BTreeMap<Activity, i64>) {
    let is_due = |file: &Arc<Entry>| packer.clears_deletes && snapshot.candidate(request.start, file).deletes > 0;
    let is_taken =
        |file: &&Arc<Entry>| request.leaves_to_kind(file) && (is_due(file) || is_mergeable(file, &snapshot.deletes));
    let mut partitions = match packer.clears_deletes {
        true => by_partition(snapshot.data_files().filter(is_taken)),
        false => by_partition(snapshot.selected().filter(is_taken)),
    };
    let (activity, mut waiting) = (snapshot.activity(), BTreeMap::new());
    partitions.retain(|partition, files| {
        let Some(activity) = activity.get(partition) else { return true };
        let sizes = files.iter().map(|file| file.file_bytes).collect();
        let largest = tiers::largest_to_merge(sizes, packer.target_bytes);
        files.retain(|file| *activity == Activity::Growing && (is_due(file) || Some(file.file_bytes) <= largest));
        if files.is_empty() {
            *waiting.entry(*activity).or_default() += 1;
        }
        !files.is_empty()
    });
    (partitions, waiting)
}

/// Packs one partition's files into bins. If the table has a key, files are packed with their neighbours in it, and one
/// that will not come out small is rewritten alone, so that its range cannot grow.
fn pack(
    snapshot: &SnapshotFiles,
    request: &Request,
    packer: BinPacker,
    mut files: Vec<&Arc<Entry>>,
) -> Vec<Vec<Candidate>> {
    let mut packer = packer.after_deleting(snapshot.deleted_share(&files));
    let mut alone = Vec::new();
    if let Some(key) = &request.key {
        let lower = |file: &Entry, id| Some(file.key_ranges.iter().find(|range| range.field_id == id)?.lower.clone());
        files.sort_by_cached_key(|file| Vec::from_iter(key.fields.iter().map(|field| lower(file, field.column.id))));
        alone.extend(files.extract_if(.., |file| !is_candidate(file.file_bytes, packer.target_bytes)));
        packer.bin_outputs = if key.is_zorder { ZORDER_BIN_OUTPUTS } else { packer.bin_outputs };
    }
    let candidate = |file: &Arc<Entry>| snapshot.candidate(request.start, file);
    let packed = packer.cut(files.into_iter().map(candidate).collect());
    alone.into_iter().map(|file| vec![candidate(file)]).chain(packed).collect()
}

/// Returns a filter for exactly the files that a scan counts as mergeable.
async fn mergeable_files_filter(op: &OperationContext<'_>, table: &Table, context: &PlanContext) -> Result<FileFilter> {
    let (settings, has_filter) = (context.settings, context.rewrite.partition_filter.is_some());
    let settings = ScanSettings {
        target_file_bytes: settings.target_file_bytes as i64,
        min_input_files: settings.min_input_files as i64,
        orphan_min_age_days: settings.orphan_min_age_days,
    };
    let (mut labels, mut files) = (BTreeMap::<i64, HashSet<String>>::new(), 0);
    for partition in scan::mergeable_partitions(op.runtime, table, settings, MAX_INPUTS / 2).await? {
        if files < MAX_INPUTS || has_filter {
            files += partition.mergeable_files as usize;
            labels.entry(partition.spec_id).or_default().insert(partition.partition);
        }
    }
    Ok(Arc::new(move |file, _| {
        is_candidate(file.file_bytes, settings.target_file_bytes)
            && labels.get(&file.partition.spec_id.into()).is_some_and(|labels| labels.contains(&file.partition.label))
    }))
}
