//! Measures a table's clustering for a scan.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;

use super::read::{check_size, read};
use super::{Clustering, PartitionFiles, SortBin};
use crate::fault::{Mark, is_permanent};
use crate::iceberg::Table;
use crate::iceberg::cluster_key::{ClusterKey, KeyField, may_have_key};
use crate::iceberg::layout::Layout;
use crate::iceberg::manifest_list::ManifestRef;
use crate::record::clustering::{ClusterBy, ClusteringFacts, FileRange, KeyColumnFacts, PartitionRanges};
use crate::runtime::Runtime;
use crate::storage;

/// A worker measures one table with more data files at a time.
const MANY_FILES: i64 = 10_000;
/// How many files and key columns a sample keeps the ranges of.
const RANGE_FILES: usize = 40;
const RANGE_COLUMNS: usize = 3;

/// Returns `None` for a table with no key. What cannot be measured gets a reason, and does not fail the scan.
pub async fn measure(
    runtime: &Runtime,
    table: &Table,
    cluster_by: Option<&ClusterBy>,
    manifests: &[ManifestRef],
    data_files: i64,
    target_bytes: i64,
) -> Result<Option<ClusteringFacts>> {
    if !may_have_key(&table.metadata, cluster_by) {
        return Ok(None);
    }
    let mut facts = named_only(cluster_by);
    let measuring = async {
        let layout = Arc::new(Layout::of(&table.metadata).permanent()?);
        let Some(key) = ClusterKey::of(&layout, cluster_by).permanent()? else { return Ok(None) };
        (facts.key, facts.field_ids) = (key.describe(), Some(key.field_ids()));
        facts.columns = key.fields.iter().map(unmeasured).collect();
        check_size(data_files)?;
        let _turn = if data_files > MANY_FILES { Some(runtime.large_table.acquire().await?) } else { None };
        let (clustering, facts) =
            (read(runtime.reader(), table, &layout, &key, manifests, target_bytes).await?, facts.clone());
        anyhow::Ok(Some(tokio::task::spawn_blocking(move || clustering.fill_in(facts)).await?))
    };
    match measuring.await {
        Err(error) if is_permanent(&error) && !storage::is_missing(&error) => {
            facts.columns.iter_mut().for_each(|column| column.unknown_reason = Some(format!("{error:#}")));
            Ok(Some(facts))
        }
        result => result,
    }
}

/// Returns the facts of a key whose columns have not been found.
fn named_only(cluster_by: Option<&ClusterBy>) -> ClusteringFacts {
    let column = |name: &str| KeyColumnFacts { column_name: name.to_owned(), ..KeyColumnFacts::default() };
    match cluster_by {
        Some(ClusterBy { setting, is_zorder, columns, field_ids }) => ClusteringFacts {
            setting: setting.clone(),
            key: setting.clone(),
            is_zorder: *is_zorder,
            field_ids: field_ids.clone(),
            columns: columns.iter().map(|name| column(name)).collect(),
            ..ClusteringFacts::default()
        },
        None => ClusteringFacts { setting: "none".into(), columns: vec![column("")], ..ClusteringFacts::default() },
    }
}

fn unmeasured(field: &KeyField) -> KeyColumnFacts {
    KeyColumnFacts {
        field_id: Some(field.column.id),
        column_name: field.column.name(),
        path: field.column.path.clone(),
        column_type: Some(field.column.kind.clone()),
        ..KeyColumnFacts::default()
    }
}

impl Clustering {
    fn fill_in(&self, mut facts: ClusteringFacts) -> ClusteringFacts {
        let is_known = !self.partitions.iter().any(PartitionFiles::is_unknown);
        let bins = if is_known { self.bins() } else { Vec::new() };
        for (position, column) in facts.columns.iter_mut().enumerate() {
            match self.read_share(position, &bins) {
                Ok(_) if self.partitions.is_empty() => column.unknown_reason = Some("it has no data files".into()),
                Ok(share) => {
                    (column.read_share, column.read_share_after) = (Some(share.now), is_known.then_some(share.after));
                    column.unknown_reason = (!is_known).then(|| "another column of the key is unknown".into());
                }
                Err(reason) => column.unknown_reason = Some(reason.into()),
            }
        }
        facts.rewrite_files = is_known.then(|| bins.iter().map(|(_, bin)| bin.files.len() as i64).sum());
        facts.rewrite_bytes = is_known.then(|| bins.iter().map(|(_, bin)| bin.bytes).sum::<f64>() as i64);

        let size = |index: &usize| self.partitions[*index].bytes(&self.partitions[*index].all()) as i64;
        let best = bins.iter().max_by(|(_, a), (_, b)| a.gain.total_cmp(&b.gain)).map(|(index, _)| *index);
        facts.ranges = best.or_else(|| (0..self.partitions.len()).max_by_key(size)).map(|shown| {
            let own = bins.iter().filter(|(index, _)| *index == shown).map(|(_, bin)| bin);
            self.partitions[shown].ranges(&Vec::from_iter(own))
        });
        facts
    }
}

impl PartitionFiles {
    fn ranges(&self, bins: &[&SortBin]) -> PartitionRanges {
        let taken: HashSet<usize> = bins.iter().flat_map(|bin| &bin.files).copied().collect();
        let mut ranges = PartitionRanges { partition: self.label.clone(), now: Vec::new(), predicted: Vec::new() };
        let axes = self.axes.iter().enumerate().filter(|(_, it)| !it.is_constant() && it.unknown_reason.is_none());
        for (column, axis) in axes.take(RANGE_COLUMNS) {
            let range = |ranks: Range<f64>, bytes: i64, is_rewritten: bool| {
                let [lower_rank, upper_rank] = [ranks.start, ranks.end].map(|rank| (rank * 1e4).round() as f32 / 1e4);
                FileRange { key_position: column + 1, lower_rank, upper_rank, bytes, is_rewritten }
            };
            let with_values = || self.all().into_iter().filter(|file| axis.steps_of(*file).is_some());
            let present = |file: usize| range(axis.ranks_of(file), self.files[file].bytes, taken.contains(&file));
            ranges.now.extend(thinned(with_values().map(present).collect()));
            if bins.is_empty() {
                continue;
            }
            let mut predicted = Vec::from_iter(with_values().filter(|file| !taken.contains(file)).map(present));
            for bin in bins {
                let (outputs, hull) = (self.outputs(bin), axis.hull(&bin.files));
                let places = (1.0 / self.output_width(column, bin)).round() as usize;
                let rank = |place: usize| hull.start + (hull.end - hull.start) * place as f64 / places as f64;
                let places = (0..outputs).map(|output| output * places / outputs);
                let bytes = bin.bytes as i64 / outputs as i64;
                predicted.extend(places.map(|place| range(rank(place)..rank(place + 1), bytes, true)));
            }
            ranges.predicted.extend(thinned(predicted));
        }
        ranges
    }
}

/// Sorts ranges, and keeps an evenly spaced choice of them.
fn thinned(mut ranges: Vec<FileRange>) -> Vec<FileRange> {
    ranges.sort_by(|a, b| a.lower_rank.total_cmp(&b.lower_rank).then(a.upper_rank.total_cmp(&b.upper_rank)));
    let kept = ranges.len().min(RANGE_FILES);
    (0..kept).map(|index| ranges[index * ranges.len() / kept].clone()).collect()
}
