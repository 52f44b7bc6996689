//! What any plan of a data rewrite honours besides its kind: the table's key, a filter on partitions, and the requests to
//! split large files and to move those of old specs.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;

use super::bin_pack::{Candidate, bytes_of};
use super::candidates::Partitions;
use super::snapshot_files::{Activity, FileFilter, SnapshotFiles, SnapshotReader};
use super::{Details, StartingTable};
use crate::fault::Mark;
use crate::iceberg::cluster_key::ClusterKey;
use crate::iceberg::entry::Entry;
use crate::iceberg::partition::default_spec_id;
use crate::iceberg::partition_filter::PartitionFilter;
use crate::iceberg::writers::{self, HOUR_MS};
use crate::maintain::OperationContext;
use crate::record::clustering::ClusterBy;
use crate::record::plan::PlanContext;
use crate::rewriter::{self, Writes};
use crate::units;

/// The most inputs that one plan has. The next plan takes the rest.
pub const MAX_INPUTS: usize = 200_000;

pub struct Request<'a> {
    pub start: &'a StartingTable,
    pub context: &'a PlanContext,
    pub details: Details,
    pub key: Option<ClusterKey>,
    pub max_bytes: i64,
    pub max_files: usize,
    is_automatic: bool,
    pub filter: Option<Arc<PartitionFilter>>,
}

/// Parses a plan's filter, if it has one.
pub fn filter_of(context: &PlanContext, start: &StartingTable) -> Result<Option<Arc<PartitionFilter>>> {
    let parse = |text: &String| PartitionFilter::parse(text, &start.layout).map(Arc::new);
    context.rewrite.partition_filter.as_ref().map(parse).transpose().permanent()
}

/// Returns a plan's sentence on its filter, if it has one.
pub fn describe_filter(context: &PlanContext) -> Option<String> {
    context
        .rewrite
        .partition_filter
        .as_ref()
        .map(|text| format!("It is limited to the partitions that may have rows where {text}."))
}

impl<'a> Request<'a> {
    pub fn new(context: &'a PlanContext, start: &'a StartingTable, is_automatic: bool) -> Result<Request<'a>> {
        let (settings, options) = (context.settings, &context.rewrite);
        // Trino may still take a table whose sort order icepatrol cannot follow.
        let key = ClusterKey::kept_by_rewrites(&start.layout, context.cluster_by.as_ref()).ok().flatten();
        let field_ids = key.as_ref().filter(|key| key.sort_order_id.is_none()).map(ClusterKey::field_ids);
        let with_ids = |(setting, ids): (ClusterBy, _)| ClusterBy { field_ids: Some(ids), ..setting };
        let details = Details {
            cluster_by: context.cluster_by.clone().zip(field_ids).map(with_ids),
            splits_large_files: options.split_large_files,
            new_spec_id: options.move_old_specs.then(|| default_spec_id(&start.table.metadata) as i32),
            ..Details::new((settings.target_file_bytes as i64).max(1))
        };
        let max_files = if is_automatic { MAX_INPUTS.min(settings.auto_apply_max_files as usize) } else { MAX_INPUTS };
        let (max_bytes, filter) = (settings.rewrite_max_bytes as i64, filter_of(context, start)?);
        Ok(Request { start, context, details, key, max_bytes, max_files, is_automatic, filter })
    }

    /// Whether a file is one that the plan's own kind may take.
    pub fn leaves_to_kind(&self, file: &Entry) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.matches(&file.partition)) && !self.details.moves(file)
    }

    /// Reads the current snapshot, and selects the files that are `wanted` or that are to be split or moved.
    pub async fn read(
        &self,
        op: &OperationContext<'_>,
        wanted: FileFilter,
        drops_dangling: bool,
    ) -> Result<SnapshotFiles> {
        let (seen, filter, details) = (AtomicUsize::new(0), self.filter.clone(), self.details.clone());
        let selected = move |file: &Entry, deletes: &_| {
            (details.moves_or_splits(file) || wanted(file, deletes))
                && filter.as_ref().is_none_or(|filter| filter.matches(&file.partition))
                && seen.fetch_add(1, Ordering::Relaxed) < MAX_INPUTS
        };
        let mut snapshots = SnapshotReader::new(op.runtime.reader(), self.start, Arc::new(selected));
        snapshots.drops_dangling = drops_dangling;
        snapshots.range_ids = self.key.iter().flat_map(ClusterKey::field_ids).collect();
        if self.is_automatic {
            snapshots.recent = self.recent_commits().into();
        }
        snapshots.read(&self.start.table).await
    }

    /// Takes out the partitions that icepatrol cannot rewrite, and returns a sentence on them.
    pub fn drop_unreadable(&self, snapshot: &SnapshotFiles, partitions: &mut Partitions) -> Result<Option<String>> {
        if !partitions.is_empty() {
            rewriter::check_table(&self.start.table, &self.start.layout, Writes::DataFiles).permanent()?;
        }
        snapshot.drop_unreadable(self.start, partitions)
    }

    /// Describes what a plan's bins are rewritten into. A move gives a file for each partition that its rows lie in.
    pub fn describe_outputs(&self, bins: &[Vec<Candidate>], bound: &str) -> String {
        let Details { target_bytes, second_runs, .. } = &self.details;
        let outputs = |(number, bin): (i64, &Vec<Candidate>)| {
            rewriter::output_files(bytes_of(bin) as usize, *target_bytes as usize, second_runs.contains(&number)) as i64
        };
        let files = units::count((1..).zip(bins).map(outputs).sum(), "file");
        if self.details.new_spec_id.is_some() { format!("{files} or more") } else { format!("{bound} {files}") }
    }

    /// Returns the sentence on files that the plan's limits leave for later, given how many it has.
    pub fn describe_limit(&self, taken: usize, due: usize) -> Option<String> {
        let limit = if taken + 1 < self.max_files { "rewrite_max_bytes" } else { "The limit on one plan's files" };
        (due > taken).then(|| format!("{limit} leaves {} for later.", units::count((due - taken) as i64, "file")))
    }

    pub fn describe_waiting(&self, activity: Activity, partitions: i64) -> String {
        let why = match activity {
            Activity::Growing => "still being written, with too few files of like size",
            Activity::Busy if self.quiet_period_ms() == HOUR_MS => "written in the last hour",
            Activity::Busy => "written within compaction_quiet_period",
        };
        format!("Leaves for later {} {why}.", units::count(partitions, "partition"))
    }

    fn quiet_period_ms(&self) -> i64 {
        (self.context.settings.compaction_quiet_period * 1000.0) as i64
    }

    /// Returns the snapshots that hold an automatic rewrite back. While a table is being written, a partition is growing
    /// until it has had no commit for an hour. With a quiet period that long, it is never taken while it grows.
    fn recent_commits(&self) -> HashMap<i64, Activity> {
        let (metadata, now_ms) = (&self.start.table.metadata, self.context.now.timestamp_millis());
        let is_growing = self.quiet_period_ms() < HOUR_MS && writers::is_being_written(metadata, now_ms);
        let recent = metadata.snapshots.iter().filter_map(|snapshot| {
            let age_ms = now_ms.saturating_sub(snapshot.timestamp_ms).max(0);
            let busy = (snapshot.is_write() && age_ms < self.quiet_period_ms()).then_some(Activity::Busy);
            Some((snapshot.snapshot_id, busy.or((is_growing && age_ms < HOUR_MS).then_some(Activity::Growing))?))
        });
        recent.collect()
    }
}
