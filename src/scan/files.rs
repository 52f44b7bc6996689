//! Adds up the summaries of the current snapshot's manifests into the table's file facts.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use duckdb::Connection;
use duckdb::arrow::array::{ArrayRef, Int64Array, StringArray};

use super::summary::{BUCKETS, ManifestSummary, PartitionTotals, bucket_min_bytes};
use crate::iceberg::Table;
use crate::iceberg::columns::Column;
use crate::iceberg::metadata::{Metadata, Snapshot};
use crate::iceberg::partition::{default_spec_id, describe_default_spec};
use crate::record::sample::{FileFacts, PartitionFact, RewriteFacts, ScanSettings, SizeBucket};
use crate::runtime::probe::{BatchedProbe, BySession, Probe};
use crate::runtime::session::Session;

/// The most partitions that are summed in memory. Past that, the sums move to DuckDB, which can spill them.
const PARTITIONS_IN_MEMORY: usize = 50_000;

/// Sums each session's partitions into its table's totals and worst partitions.
pub const PARTITIONS: Probe<FileFacts> = Probe { tables: &["manifest_partitions"], query: query_partitions };

/// A running sum of manifest summaries.
pub struct SummarySum {
    /// The leading columns of `manifest_partitions`, which are the same in every row.
    parameters: [i64; 4],
    /// The sums by spec id and whether they hold deletes. A manifest rewrite merges only within such a group.
    groups: BTreeMap<(i64, bool), Group>,
    has_files: bool,
    /// Whether some sums have moved to DuckDB, or one has overflowed.
    partial: bool,
}

#[derive(Default)]
struct Group {
    /// The group's totals. Its own `partitions` stays empty.
    sum: ManifestSummary,
    partitions: HashMap<String, PartitionTotals>,
}

impl SummarySum {
    /// Starts a sum whose facts will list `worst_rows` partitions.
    pub fn new(table: &Table, settings: ScanSettings, worst_rows: usize) -> SummarySum {
        let (target, spec_id) = (settings.target_file_bytes.max(1), default_spec_id(&table.metadata));
        let parameters = [target, settings.min_input_files, spec_id, worst_rows as i64];
        SummarySum { parameters, groups: BTreeMap::new(), has_files: false, partial: false }
    }

    pub fn add(&mut self, summary: ManifestSummary) {
        let Group { sum, partitions } = self.groups.entry((summary.spec_id, summary.holds_deletes)).or_default();
        let mut add = |total: &mut i64, more: i64| {
            *total = total.saturating_add(more);
            self.partial |= *total == i64::MAX;
        };
        (sum.spec_id, sum.holds_deletes) = (summary.spec_id, summary.holds_deletes);
        add(&mut sum.manifests, summary.manifests);
        add(&mut sum.bytes, summary.bytes);
        add(&mut sum.outside_files, summary.outside_files);
        for (total, (files, bytes)) in sum.buckets.iter_mut().zip(summary.buckets) {
            add(&mut total.0, files);
            add(&mut total.1, bytes);
        }
        for (label, mut totals) in summary.partitions {
            let columns = partitions.entry(label).or_default().columns();
            columns.into_iter().zip(totals.columns()).for_each(|(total, more)| add(total, *more));
        }
    }

    pub async fn spill_if_large(&mut self, session: &mut Session) -> Result<()> {
        if self.groups.values().map(|group| group.partitions.len()).sum::<usize>() > PARTITIONS_IN_MEMORY {
            self.partial = true;
            self.flush_partitions(session).await?;
        }
        Ok(())
    }

    /// Returns one summary for each group, or `None` if the sums are partial.
    pub fn total(&self) -> Option<Vec<ManifestSummary>> {
        let whole = |group: &Group| {
            let partitions = group.live().map(|(label, totals)| (label.clone(), *totals)).collect();
            ManifestSummary { partitions, ..group.sum }
        };
        (!self.partial).then(|| self.groups.values().filter(|group| group.sum.manifests > 0).map(whole).collect())
    }

    async fn flush_partitions(&mut self, session: &mut Session) -> Result<()> {
        for group in self.groups.values_mut() {
            let (labels, mut rows): (Vec<&String>, Vec<PartitionTotals>) =
                group.live().map(|(label, row)| (label, *row)).unzip();
            let constants = self.parameters.into_iter().chain([group.sum.spec_id]);
            let mut columns: Vec<ArrayRef> =
                constants.map(|value| Arc::new(Int64Array::from_value(value, rows.len())) as ArrayRef).collect();
            columns.push(Arc::new(StringArray::from_iter_values(labels)));
            for index in 0..PartitionTotals::default().columns().len() {
                columns.push(Arc::new(Int64Array::from_iter_values(rows.iter_mut().map(|row| *row.columns()[index]))));
            }
            self.has_files |= !rows.is_empty();
            group.partitions.clear();
            session.append_for_probe("manifest_partitions", columns).await?;
        }
        Ok(())
    }

    pub async fn finish(
        mut self,
        session: &mut Session,
        table: &Table,
        columns: Vec<Column>,
        batch: Option<&BatchedProbe<FileFacts>>,
    ) -> Result<FileFacts> {
        self.flush_partitions(session).await?;
        let by_partition = if self.has_files { session.probe(PARTITIONS, batch).await? } else { FileFacts::default() };
        let target = table.metadata.manifest_target_bytes();
        let total = |of: &dyn Fn(&ManifestSummary) -> i64| {
            self.groups.values().map(|group| of(&group.sum)).fold(0, i64::saturating_add)
        };
        let buckets = (0..BUCKETS).map(|bucket| SizeBucket {
            min_bytes: bucket_min_bytes(bucket),
            files: total(&|sum| sum.buckets[bucket].0),
            bytes: total(&|sum| sum.buckets[bucket].1),
        });
        let rewrites = RewriteFacts {
            partition_fields: describe_default_spec(&table.metadata, &columns),
            ..by_partition.rewrites
        };
        Ok(FileFacts {
            column_types: columns.into_iter().map(|column| (column.name(), column.kind)).collect(),
            manifests: total(&|sum| sum.manifests),
            manifest_bytes: total(&|sum| sum.bytes),
            packed_manifests: total(&|sum| sum.packed_manifests(target)),
            outside_files: total(&|sum| sum.outside_files),
            size_buckets: buckets.filter(|bucket| bucket.files > 0).collect(),
            rewrites: rewrites.with_metadata(&table.metadata, self.groups.values().map(|it| &it.sum)),
            ..by_partition
        })
    }
}

impl Group {
    /// Returns the partitions that still have files after the removed manifests are subtracted.
    fn live(&self) -> impl Iterator<Item = (&String, &PartitionTotals)> {
        self.partitions.iter().filter(|(_, totals)| **totals != PartitionTotals::default())
    }
}

fn query_partitions(db: &Connection) -> duckdb::Result<BySession<FileFacts>> {
    let mut statement = db.prepare_cached(include_str!("../../sql/probes/scan/partitions.sql"))?;
    statement.execute([])?;
    // Looking a column up by name in each row would cost more than the query.
    let positions: HashMap<String, usize> = statement.column_names().into_iter().zip(0..).collect();
    let (mut rows, mut results) = (statement.raw_query(), BySession::new());
    while let Some(row) = rows.next()? {
        let number = |name: &str| row.get::<_, i64>(positions[name]);
        let facts = match results.entry(row.get(positions["session"])?) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(totals(number)?),
        };
        facts.worst_partitions.push(PartitionFact {
            spec_id: number("spec_id")?,
            partition: row.get(positions["label"])?,
            data_files: number("data_files")?,
            data_bytes: number("data_bytes")?,
            small_files: number("small_files")?,
            mergeable_files: number("mergeable_files")?,
            delete_files: number("delete_files")?,
        });
    }
    Ok(results)
}

fn totals(number: impl Fn(&str) -> duckdb::Result<i64>) -> duckdb::Result<FileFacts> {
    Ok(FileFacts {
        data_files: number("all_data_files")?,
        data_bytes: number("all_data_bytes")?,
        data_records: number("all_data_records")?,
        small_files: number("all_small_files")?,
        mergeable_files: number("all_mergeable_files")?,
        mergeable_bytes: number("all_mergeable_bytes")?,
        packed_files: number("all_packed_files")?,
        delete_files: number("all_delete_files")?,
        delete_bytes: number("all_delete_bytes")?,
        delete_records: number("all_delete_records")?,
        equality_delete_files: number("all_equality_delete_files")?,
        partitions: number("all_partitions")?,
        rewrites: RewriteFacts {
            files_with_deletes: number("files_with_deletes")?,
            partitions_with_deletes: number("partitions_with_deletes")?,
            partitions_with_deletes_or_small_files: number("partitions_with_deletes_or_small_files")?,
            dangling_delete_files: number("dangling_delete_files")?,
            old_spec_data_files: number("old_spec_data_files")?,
            old_spec_small_files: number("old_spec_small_files")?,
            old_spec_files_with_deletes: number("old_spec_files_with_deletes")?,
            old_spec_delete_files: number("old_spec_delete_files")?,
            ..RewriteFacts::default()
        },
        ..FileFacts::default()
    })
}

impl RewriteFacts {
    /// Adds the facts that come from snapshot summaries and specs. `sums` has one summary for each spec and content.
    fn with_metadata<'a>(self, metadata: &Metadata, sums: impl Iterator<Item = &'a ManifestSummary>) -> Self {
        let (by_id, head) = (metadata.snapshots_by_id(), metadata.current_snapshot());
        let ancestry: Vec<&Snapshot> = head.iter().flat_map(|head| by_id.ancestry(head.snapshot_id)).collect();
        let count = |snapshot: &Snapshot, key| snapshot.summary.number(key).unwrap_or(0);
        let recent = ancestry.iter().take_while(|snapshot| count(snapshot, "deleted-data-files") == 0);
        let net =
            |it: &&Snapshot| count(it, "added-position-delete-files") - count(it, "removed-position-delete-files");

        let (default_spec, target) = (default_spec_id(metadata), metadata.manifest_target_bytes());
        let gain = |sum: &ManifestSummary| sum.manifests - sum.packed_manifests(target);
        let best = sums.filter(|sum| gain(sum) > 0).max_by_key(|sum| (gain(sum), sum.spec_id == default_spec));
        RewriteFacts {
            recent_delete_files: recent.map(|it| count(it, "added-delete-files")).fold(0, i64::saturating_add),
            net_position_delete_files: ancestry.iter().map(net).fold(0, i64::saturating_add),
            manifest_spec_id: best.map(|sum| sum.spec_id).filter(|id| *id != default_spec),
            ..self
        }
    }
}
