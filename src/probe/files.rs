//! The quick tier: from the summaries of the current snapshot's manifests to the table's figures.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use duckdb::arrow::array::{ArrayRef, Int64Array, StringArray};
use duckdb::{Connection, Row};

use super::duck::Session;
use super::sample::{FileFacts, PartitionFact, ProbeSettings, SizeBucket, WORST_ROWS};
use super::summary::{BUCKETS, ManifestSummary, Totals, bucket_min_bytes};
use crate::iceberg::Table;

/// Iceberg's default for `commit.manifest.target-size-bytes`.
const MANIFEST_TARGET_BYTES: i64 = 8 << 20;

/// The columns of `manifest_partitions`, after the spec and the label.
const COLUMNS: [fn(&Totals) -> i64; 10] = [
    |totals| totals.data_files,
    |totals| totals.data_bytes,
    |totals| totals.data_records,
    |totals| totals.small_files,
    |totals| totals.candidate_files,
    |totals| totals.candidate_bytes,
    |totals| totals.delete_files,
    |totals| totals.delete_bytes,
    |totals| totals.delete_records,
    |totals| totals.equality_delete_files,
];

#[derive(Default)]
pub struct Tally {
    has_files: bool,
    outside_files: i64,
    buckets: [(i64, i64); BUCKETS],
    /// Manifests and their bytes, by spec and content: a rewrite merges only within these groups.
    manifests: HashMap<(i64, bool), (i64, i64)>,
}

impl Tally {
    pub async fn add(&mut self, session: &mut Session, summary: ManifestSummary) -> Result<()> {
        self.has_files |= !summary.partitions.is_empty();
        self.outside_files += summary.outside_files;
        for (total, (files, bytes)) in self.buckets.iter_mut().zip(summary.buckets) {
            *total = (total.0 + files, total.1.saturating_add(bytes));
        }
        let group = self.manifests.entry((summary.spec_id, summary.holds_deletes)).or_default();
        *group = (group.0 + 1, group.1 + summary.bytes);

        let rows = &summary.partitions;
        let mut columns: Vec<ArrayRef> = vec![
            Arc::new(Int64Array::from_value(summary.spec_id, rows.len())),
            Arc::new(StringArray::from_iter_values(rows.iter().map(|(label, _)| label))),
        ];
        for column in COLUMNS {
            columns.push(Arc::new(Int64Array::from_iter_values(rows.iter().map(|(_, totals)| column(totals)))));
        }
        session.append("manifest_partitions", columns).await
    }

    pub async fn finish(self, session: &mut Session, table: &Table, settings: ProbeSettings) -> Result<FileFacts> {
        let by_partition = match self.has_files {
            true => session.query(move |connection| analyse(connection, settings)).await?,
            false => FileFacts::default(),
        };
        let target = table.metadata.properties.number("commit.manifest.target-size-bytes");
        let target = target.unwrap_or(MANIFEST_TARGET_BYTES).max(1);
        let groups = self.manifests.values();
        let buckets = self.buckets.into_iter().enumerate().filter(|(_, (files, _))| *files > 0);
        Ok(FileFacts {
            manifests: groups.clone().map(|(count, _)| count).sum(),
            manifest_bytes: groups.clone().map(|(_, bytes)| bytes).sum(),
            packed_manifests: groups.map(|(count, bytes)| ((bytes - 1) / target + 1).min(*count)).sum(),
            outside_files: self.outside_files,
            size_buckets: buckets
                .map(|(bucket, (files, bytes))| SizeBucket { min_bytes: bucket_min_bytes(bucket), files, bytes })
                .collect(),
            ..by_partition
        })
    }
}

fn analyse(connection: &Connection, settings: ProbeSettings) -> duckdb::Result<FileFacts> {
    // DuckDB plans a query with parameters anew on each run, which for a small table takes longer than running it.
    let sql = include_str!("../../sql/probes/partitions.sql")
        .replace("$target_file_bytes", &settings.target_file_bytes.max(1).to_string())
        .replace("$min_input_files", &settings.min_input_files.to_string())
        .replace("$worst_rows", &WORST_ROWS.to_string());
    let mut statement = connection.prepare_cached(&sql)?;
    let mut rows = statement.query([])?;
    let mut facts = FileFacts::default();
    while let Some(row) = rows.next()? {
        if facts.worst_partitions.is_empty() {
            facts = totals(row)?;
        }
        facts.worst_partitions.push(PartitionFact {
            spec_id: row.get("spec_id")?,
            partition: row.get("label")?,
            data_files: row.get("data_files")?,
            data_bytes: row.get("data_bytes")?,
            small_files: row.get("small_files")?,
            mergeable_files: row.get("mergeable_files")?,
            delete_files: row.get("delete_files")?,
        });
    }
    Ok(facts)
}

fn totals(row: &Row) -> duckdb::Result<FileFacts> {
    Ok(FileFacts {
        data_files: row.get("all_data_files")?,
        data_bytes: row.get("all_data_bytes")?,
        data_records: row.get("all_data_records")?,
        small_files: row.get("all_small_files")?,
        mergeable_files: row.get("all_mergeable_files")?,
        mergeable_bytes: row.get("all_mergeable_bytes")?,
        packed_files: row.get("all_packed_files")?,
        delete_files: row.get("all_delete_files")?,
        delete_bytes: row.get("all_delete_bytes")?,
        delete_records: row.get("all_delete_records")?,
        equality_delete_files: row.get("all_equality_delete_files")?,
        partitions: row.get("all_partitions")?,
        ..FileFacts::default()
    })
}
