//! The rows of the views on clustering.

use sqlx::FromRow;

/// A row of `clustering_health`.
#[derive(FromRow)]
pub struct ClusteringHealth {
    pub cluster_key: String,
    pub key_source: String,
    pub key_position: i32,
    pub column_name: String,
    pub read_share: Option<f64>,
    pub read_share_after: Option<f64>,
    pub unknown_reason: Option<String>,
    pub rewrite_files: Option<i64>,
    pub rewrite_bytes: Option<i64>,
}

impl ClusteringHealth {
    pub const OF_TABLE: &str = "SELECT * FROM icepatrol.clustering_health WHERE table_id = $1 ORDER BY key_position";
}

/// A row of `file_ranges`.
#[derive(FromRow)]
pub struct FileRange {
    pub stage: String,
    pub partition: String,
    pub key_position: i32,
    pub lower_rank: f64,
    pub upper_rank: f64,
    pub bytes: i64,
    pub is_rewritten: bool,
}
