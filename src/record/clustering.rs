//! The setting `cluster_by`, and what a scan measures of a table's clustering.

use serde::{Deserialize, Serialize};

/// The setting, as the SQL function `cluster_by_of` has parsed it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClusterBy {
    pub setting: String,
    pub is_zorder: bool,
    pub columns: Vec<String>,
    /// The fields that the columns stood for at the last scan with this setting.
    pub field_ids: Option<Vec<i32>>,
}

/// The column `findings.clustering`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ClusteringFacts {
    /// The value of `cluster_by` that was used: `none` for the table's sort order.
    pub setting: String,
    pub field_ids: Option<Vec<i32>>,
    /// The key, with its columns' current names.
    pub key: String,
    pub is_zorder: bool,
    pub columns: Vec<KeyColumnFacts>,
    /// What `cluster_data` would rewrite, with no limit on its bytes. `None` if that is unknown.
    pub rewrite_files: Option<i64>,
    pub rewrite_bytes: Option<i64>,
    /// Some files of the partition that would gain most, or else of the largest.
    pub ranges: Option<PartitionRanges>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct KeyColumnFacts {
    pub field_id: Option<i32>,
    pub column_name: String,
    /// The names of the structs around the column, and then its own.
    pub path: Vec<String>,
    pub column_type: Option<String>,
    /// The share of its partition's bytes that a lookup of one value reads: now, and after `cluster_data`.
    pub read_share: Option<f64>,
    pub read_share_after: Option<f64>,
    pub unknown_reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PartitionRanges {
    pub partition: String,
    pub now: Vec<FileRange>,
    /// Empty if nothing would be rewritten.
    pub predicted: Vec<FileRange>,
}

/// A file's bounds, each as the share of the partition's rows that have a lower value.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FileRange {
    /// The column's position in the key, from 1.
    pub key_position: usize,
    pub lower_rank: f32,
    pub upper_rank: f32,
    pub bytes: i64,
    /// `cluster_data` would rewrite the file or, in a prediction, write it.
    pub is_rewritten: bool,
}
