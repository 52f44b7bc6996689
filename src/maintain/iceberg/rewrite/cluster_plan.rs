//! Plans `cluster_data`: takes the bins that `clustering` finds worth sorting, as far as the plan's limits allow.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::StartingTable;
use super::bin_pack::{BinPacker, Candidate, planned_files};
use super::candidates::by_partition;
use super::request::{Request, describe_filter};
use super::snapshot_files::Activity;
use crate::clustering::{self, Clustering, SortBin, file_id};
use crate::fault::Mark;
use crate::iceberg::cluster_key::ClusterKey;
use crate::iceberg::entry::Entry;
use crate::iceberg::layout::Layout;
use crate::maintain::OperationContext;
use crate::record::clustering::ClusterBy;
use crate::record::plan::{PlanContext, Proposal};
use crate::units;

/// Bins, each with the index of its partition.
type Bins = Vec<(usize, SortBin)>;

pub fn required_key(layout: &Layout, cluster_by: Option<&ClusterBy>) -> Result<ClusterKey> {
    let key = ClusterKey::of(layout, cluster_by);
    key.and_then(|key| key.context("it has no sort order, and cluster_by is not set for it")).permanent()
}

pub async fn propose(
    op: &OperationContext<'_>,
    context: &PlanContext,
    start: &StartingTable,
    automatic: bool,
) -> Result<Proposal> {
    let (mut request, key) =
        (Request::new(context, start, automatic)?, required_key(&start.layout, context.cluster_by.as_ref())?);
    let (reader, target_bytes) = (op.runtime.reader(), request.details.target_bytes);
    let manifests = reader.current_manifests(&start.table).await?.manifests;
    let clustering = clustering::read(reader, &start.table, &start.layout, &key, &manifests, target_bytes).await?;
    let choosing = tokio::task::spawn_blocking(move || (clustering.bins(), clustering));
    let (mut worthwhile, clustering) = choosing.await?;
    // Files with no useful bounds are sorted only if a person asks, since nobody can say what that gains.
    worthwhile.retain(|(partition, _)| !automatic || !clustering.partitions[*partition].is_unknown());
    let ids: HashSet<u64> = worthwhile.iter().flat_map(|bin| ids_of(&clustering, bin)).collect();
    let is_chosen = Arc::new(move |file: &Entry, _: &_| ids.contains(&file_id(&file.path)));
    let snapshot = request.read(op, is_chosen.clone(), false).await?;

    let chosen = snapshot.selected().filter(|file| request.leaves_to_kind(file) && is_chosen(file, &snapshot.deletes));
    let (mut partitions, activity) = (by_partition(chosen), snapshot.activity());
    let busy = partitions.extract_if(.., |partition, _| activity.get(partition) == Some(&Activity::Busy)).count();
    let left_out = request.drop_unreadable(&snapshot, &mut partitions)?;
    let entries: HashMap<u64, &Arc<Entry>> = partitions.values().flatten().map(|it| (file_id(&it.path), *it)).collect();
    let due = narrowed(&clustering, &worthwhile, |file| entries.contains_key(&file.id));
    let (mut bytes_left, mut files_left) = (request.max_bytes, request.max_files);
    let mut sorted = Bins::new();
    for bin in due.chunks(1) {
        let (mut bytes, mut files) = (bytes_left, files_left);
        let fits = |file: &clustering::File| {
            let fits = file.bytes <= bytes && files > 0;
            (bytes, files) = if fits { (bytes - file.bytes, files - 1) } else { (bytes, 0) };
            fits
        };
        for (partition, bin) in narrowed(&clustering, bin, fits) {
            (bytes_left, files_left) = (bytes_left - bin.bytes as i64, files_left - bin.files.len());
            sorted.push((partition, bin));
        }
    }

    let candidates = |bin: &(usize, SortBin)| -> Vec<Candidate> {
        // Rows with equal keys stay in the order in which they were added.
        let mut files = Vec::from_iter(ids_of(&clustering, bin).map(|id| entries[&id]));
        files.sort_by_key(|file| (file.sequence, &file.path));
        files.into_iter().map(|file| snapshot.candidate(start, file)).collect()
    };
    let mut bins = Vec::from_iter(sorted.iter().map(candidates));
    let asked_for = request.add_moves_and_splits(op, &snapshot, &mut bins).await?;
    let groups = BinPacker::new(target_bytes, true, false).groups(&bins);
    let second_runs = (1..).zip(&sorted).filter(|(_, (_, bin))| bin.is_second_run);
    request.details.second_runs = second_runs.map(|(number, _)| number).collect();
    let proposal = request.details.store_plan(op, &planned_files(&bins, groups)).await?;

    let mut sentences = Vec::new();
    if proposal.has_work {
        let (files, bytes) = (units::count(proposal.files, "data file"), units::bytes(proposal.bytes));
        let (outputs, commits) =
            (request.describe_outputs(&bins, "about"), units::count(proposal.groups.unwrap_or(1), "commit"));
        sentences.push(format!("Sorts {files} ({bytes}) by {} into {outputs}, in {commits}.", key.describe()));
        sentences.extend(describe_gain(&clustering, &key, &sorted));
        sentences.push("Their deletes are applied, and the old files stay until their snapshots expire.".into());
    }
    let count = |bins: &Bins| bins.iter().map(|(_, bin)| bin.files.len()).sum();
    sentences.extend(asked_for.into_iter().chain(request.describe_limit(count(&sorted), count(&due))).chain(left_out));
    sentences.extend((busy > 0).then(|| request.describe_waiting(Activity::Busy, busy as i64)));
    if sentences.is_empty() {
        sentences.push(format!("No files overlap enough in {} to be worth sorting.", key.describe()));
    }
    sentences.extend(describe_filter(context));
    Ok(Proposal { summary: sentences.join(" "), ..proposal })
}

fn ids_of<'a>(clustering: &'a Clustering, (partition, bin): &'a (usize, SortBin)) -> impl Iterator<Item = u64> + 'a {
    bin.files.iter().map(|file| clustering.partitions[*partition].files[*file].id)
}

fn narrowed(
    clustering: &Clustering,
    bins: &[(usize, SortBin)],
    mut is_taken: impl FnMut(&clustering::File) -> bool,
) -> Bins {
    let mut left = Bins::new();
    for (index, bin) in bins {
        let partition = &clustering.partitions[*index];
        left.extend(
            partition.narrowed(bin, |file| is_taken(&partition.files[file])).into_iter().map(|bin| (*index, bin)),
        );
    }
    left
}

/// Returns a sentence for each key column whose lookups change, or cannot be predicted.
fn describe_gain(clustering: &Clustering, key: &ClusterKey, bins: &Bins) -> Vec<String> {
    let describe = |(column, field): (usize, String)| match clustering.read_share(column, bins) {
        Ok(share) => {
            let (now, after) = (units::percent(share.now), units::percent(share.after));
            (now != after).then(|| format!("A filter on {field} reads {now} of the table, and would read {after}."))
        }
        Err(reason) => Some(format!("The gain for {field} is unknown: {reason}.")),
    };
    key.fields.iter().map(|field| field.column.name()).enumerate().filter_map(describe).collect()
}
