//! Reads the key's ranges in every live data file from the manifests.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use ::iceberg::spec::{PrimitiveType, Transform};
use anyhow::{Result, anyhow};
use futures::TryStreamExt;

use super::axis::{Axis, ValueRange};
use super::{Clustering, File, MAX_FILES, PartitionFiles, file_id};
use crate::fault::Mark;
use crate::iceberg::Table;
use crate::iceberg::cluster_key::{ClusterKey, KeyField};
use crate::iceberg::key_range::Bound;
use crate::iceberg::layout::{Layout, Spec};
use crate::iceberg::manifest::Manifest;
use crate::iceberg::manifest_bounds::ColumnBounds;
use crate::iceberg::manifest_list::ManifestRef;
use crate::runtime::ManifestReader;
use crate::{rewriter, units};

pub(super) struct FileRanges {
    pub file: File,
    pub records: i64,
    pub ranges: Box<[ValueRange]>,
}

pub(super) fn check_size(files: i64) -> Result<()> {
    let too_many = || anyhow!("clustering is measured for at most {}", units::count(MAX_FILES, "data file"));
    (files <= MAX_FILES).then_some(()).ok_or_else(too_many).permanent()
}

pub async fn read(
    reader: &ManifestReader,
    table: &Table,
    layout: &Arc<Layout>,
    key: &ClusterKey,
    manifests: &[ManifestRef],
    target_bytes: i64,
) -> Result<Clustering> {
    let (ids, runs, own_layout) = (key.field_ids(), key.sorted_runs(target_bytes), layout.clone());
    let cut_at = |field: &KeyField| rewriter::truncated_lengths(&table.metadata.properties, &field.column.name());
    let columns = Vec::from_iter(key.fields.iter().map(|field| (field.kind.clone(), cut_at(field))));
    let decode = move |manifest: &Manifest, _| {
        let mut partitions: HashMap<Vec<u8>, Vec<FileRanges>> = HashMap::new();
        manifest.for_each_bounds(&ids, |entry| {
            let file = File { id: file_id(entry.path), bytes: entry.bytes, run: runs.run_of(entry.path) };
            let ranges = entry.columns.iter().zip(&columns).map(|(bounds, (kind, cuts))| range(bounds, kind, cuts));
            let ranges = FileRanges { file, records: entry.records, ranges: ranges.collect() };
            partitions.entry(entry.partition.to_vec()).or_default().push(ranges);
            Ok(())
        })?;
        let labeller = own_layout.labels.labeller(manifest.spec_id(), manifest.partition_type())?;
        let labelled = |(tuple, files): (Vec<u8>, _)| Ok(((manifest.spec_id(), labeller.label(&tuple)?), files));
        partitions.into_iter().map(labelled).collect::<Result<Vec<_>>>()
    };
    let of_data = manifests.iter().filter(|listed| !listed.holds_deletes).cloned().collect();
    let (mut read, mut count) = (reader.manifests(table, of_data, decode), 0);
    let mut partitions: BTreeMap<(i64, String), Vec<FileRanges>> = BTreeMap::new();
    while let Some(of_manifest) = read.try_next().await? {
        for (partition, files) in of_manifest {
            count += files.len() as i64;
            partitions.entry(partition).or_default().extend(files);
        }
        check_size(count)?;
    }
    let (key, layout) = (key.clone(), layout.clone());
    let build = move |((spec_id, label), files): ((i64, String), _)| {
        let spec = layout.spec(spec_id as i32).ok();
        PartitionFiles::new(label, spec.as_deref(), &key, files, target_bytes)
    };
    let building = tokio::task::spawn_blocking(|| partitions.into_iter().map(build).collect());
    Ok(Clustering { partitions: building.await? })
}

impl PartitionFiles {
    pub(super) fn new(
        label: String,
        spec: Option<&Spec>,
        key: &ClusterKey,
        mut files: Vec<FileRanges>,
        target_bytes: i64,
    ) -> PartitionFiles {
        // Manifests arrive in any order, and the result must not depend on it.
        files.sort_by_key(|ranges| ranges.file.id);
        let axis = |(column, field): (usize, &KeyField)| {
            let on_source = spec.iter().flat_map(|spec| &spec.fields).filter(|it| it.source_id == field.column.id);
            let transforms = Vec::from_iter(on_source.map(|it| it.transform));
            // An imported file need not hold its partition's column, and then has no bounds for it.
            let one_value = transforms.contains(&Transform::Identity);
            let one_value = one_value.then_some(ValueRange::Between(Bound::Number(0), Bound::Number(0)));
            let ranges = files.iter().map(|it| {
                (one_value.as_ref().unwrap_or(&it.ranges[column]), it.records.max(1) as f64, it.file.bytes as f64)
            });
            let is_fixed = one_value.is_some() || transforms.contains(&field.sort.transform);
            Axis::new(field, is_fixed, &Vec::from_iter(ranges))
        };
        PartitionFiles {
            axes: key.fields.iter().enumerate().map(axis).collect(),
            files: files.iter().map(|ranges| ranges.file).collect(),
            label,
            is_zorder: key.is_zorder,
            target_bytes: target_bytes.max(1) as f64,
        }
    }
}

fn range(bounds: &ColumnBounds, kind: &PrimitiveType, truncated_lengths: &[usize]) -> ValueRange {
    let [lower, upper] = match bounds {
        ColumnBounds::Recorded(bounds) => bounds.map(|bytes| Bound::decode(kind, bytes)),
        ColumnBounds::NoValues => return ValueRange::NoValues,
        ColumnBounds::Missing => return ValueRange::Unknown("a data file has no bounds for it"),
    };
    match lower.zip(upper).filter(|(lower, upper)| lower <= upper) {
        Some((Bound::Bytes(lower), Bound::Bytes(upper))) if is_only_a_prefix(&lower, &upper, truncated_lengths) => {
            ValueRange::Unknown("a data file's bounds are truncated to a prefix that all of its values have")
        }
        Some((lower, upper)) => ValueRange::Between(lower, upper),
        None => ValueRange::Unknown("a data file's bounds cannot be ordered"),
    }
}

/// Whether both bounds come from one prefix: a writer truncates an upper bound, and then raises its last character.
fn is_only_a_prefix(lower: &[u8], upper: &[u8], truncated_lengths: &[usize]) -> bool {
    let Some(((last, rest), (raised, others))) = lower.split_last().zip(upper.split_last()) else { return false };
    let lengths = || [lower.len(), String::from_utf8_lossy(lower).chars().count()];
    rest == others && last.checked_add(1) == Some(*raised) && lengths().iter().any(|it| truncated_lengths.contains(it))
}
