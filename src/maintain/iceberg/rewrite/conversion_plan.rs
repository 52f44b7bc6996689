//! Plans `convert_equality_deletes`: selects the data files whose deletes are to become one position delete file each.
//!
//! An equality delete is dropped by the commit that covers all of its data files. So a partition is never split between
//! groups, and a table with global equality deletes is one group.

use std::sync::Arc;

use anyhow::Result;

use super::bin_pack::{BinPacker, Candidate, planned_files};
use super::candidates::by_partition;
use super::delete_index::DeleteIndex;
use super::request::{describe_filter, filter_of};
use super::snapshot_files::SnapshotReader;
use super::{Details, StartingTable};
use crate::fault::Mark;
use crate::iceberg::entry::Entry;
use crate::maintain::OperationContext;
use crate::record::plan::{PlanContext, Proposal};
use crate::rewriter::{self, Writes};
use crate::units;

/// About how many rows a bin has. Each bin reads the equality deletes again, and a larger one's join spills more.
const BIN_ROWS: i64 = 8_000_000;

pub async fn propose(op: &OperationContext<'_>, context: &PlanContext, start: &StartingTable) -> Result<Proposal> {
    let filter = filter_of(context, start)?;
    let has_equality = |file: &Entry, deletes: &DeleteIndex| deletes.has_equality(file);
    let mut snapshots = SnapshotReader::new(op.runtime.reader(), start, Arc::new(has_equality));
    snapshots.drops_dangling = true;
    let snapshot = snapshots.read(&start.table).await?;

    let (deletes, mut partitions) = (&snapshot.deletes, by_partition(snapshot.data_files()));
    let is_due =
        |file: &Arc<Entry>| deletes.has_equality(file) || !deletes.input(file).is_ok_and(|it| it.positions.len() <= 1);
    partitions.retain(|partition, files| {
        filter.as_ref().is_none_or(|filter| filter.matches(partition)) && files.iter().any(|file| is_due(file))
    });
    // A shared delete file is dropped only once none of its data files needs it.
    for files in partitions.values_mut() {
        files.retain(|file| is_due(file) || deletes.input(file).is_ok_and(|input| input.shares_deletes()));
    }
    if !partitions.is_empty() {
        rewriter::check_table(&start.table, &start.layout, Writes::DeleteFiles).permanent()?;
    }
    let left_out = snapshot.drop_unreadable(start, &mut partitions)?;

    let candidates = |files: Vec<&Arc<Entry>>| files.into_iter().map(|file| snapshot.candidate(start, file)).collect();
    let partitions: Vec<Vec<Candidate>> = partitions.into_values().map(candidates).collect();
    let packer = BinPacker::new((context.settings.target_file_bytes as i64).max(1), false, true);
    let groups = if deletes.has_global_equality() { vec![1; partitions.len()] } else { packer.groups(&partitions) };
    let bins = partitions.into_iter().zip(groups).flat_map(|(files, group)| cut(files).map(move |bin| (bin, group)));
    let (bins, groups): (Vec<_>, Vec<_>) = bins.unzip();
    let proposal = Details::new(packer.target_bytes).store_plan(op, &planned_files(&bins, groups)).await?;

    let converting = proposal.has_work.then(|| {
        format!(
            "Turns the deletes of {} into at most one {} each, in {}. No data file is rewritten.",
            units::count(proposal.files, "data file"),
            if start.layout.format_version >= 3 { "deletion vector" } else { "position delete file" },
            units::count(proposal.groups.unwrap_or(1), "commit")
        )
    });
    let work: Vec<String> = converting.into_iter().chain(snapshot.describe_dangling(filter.as_deref())).collect();
    let (has_work, none) = (!work.is_empty(), "It has no equality deletes, and no data file has several delete files.");
    let sentences = if has_work { Vec::from_iter(work.into_iter().chain(left_out)) } else { vec![none.into()] };
    let summary = Vec::from_iter(sentences.into_iter().chain(describe_filter(context))).join(" ");
    Ok(Proposal { has_work, summary, ..proposal })
}

fn cut(files: Vec<Candidate>) -> impl Iterator<Item = Vec<Candidate>> {
    let (mut bins, mut rows) = (Vec::<Vec<Candidate>>::new(), BIN_ROWS);
    for file in files {
        if rows >= BIN_ROWS {
            bins.push(Vec::new());
            rows = 0;
        }
        rows = rows.saturating_add(file.records);
        bins.last_mut().expect("a bin was just opened").push(file);
    }
    bins.into_iter()
}
