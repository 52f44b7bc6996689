//! The part of a table's page that shows its clustering.

use crate::db::api::clustering::{ClusteringHealth, FileRange};
use crate::db::{Db, Params};
use crate::units;

const RANGES: &str = "SELECT * FROM icepatrol.file_ranges WHERE table_id = $1 ORDER BY key_position, stage, number";
/// The least width of a bar, in percent, so that a file with one value still shows.
const LEAST_WIDTH: f64 = 0.6;

pub struct Clustering {
    pub columns: Vec<ClusteringHealth>,
    ranges: Vec<FileRange>,
}

/// The ranges of some files in one column, one below another.
pub struct RangeChart {
    pub title: String,
    pub bars: Vec<RangeBar>,
}

/// One file's range, in percent of its chart.
pub struct RangeBar {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
    pub label: String,
    /// The file is to be rewritten, or has been.
    pub is_replaced: bool,
}

impl Clustering {
    pub async fn of_table(db: &Db, id: Params<'_>) -> anyhow::Result<Clustering> {
        let (columns, ranges) = tokio::try_join!(db.all(ClusteringHealth::OF_TABLE, id), db.all(RANGES, id))?;
        Ok(Clustering { columns, ranges })
    }

    pub fn share(&self, share: &Option<f64>) -> String {
        share.map_or("Unknown".to_owned(), units::percent)
    }

    /// Returns a column's charts: before and now, or now and as predicted.
    pub fn charts(&self, column: &ClusteringHealth) -> Vec<RangeChart> {
        let stages = self.ranges.chunk_by(|a, b| (a.key_position, &a.stage) == (b.key_position, &b.stage));
        let chart = |files: &[FileRange]| {
            let FileRange { stage, partition, .. } = &files[0];
            let when = match stage.as_str() {
                "before" => "before clustering",
                "predicted" => "after clustering, as predicted",
                _ => "now",
            };
            let place = if partition.is_empty() { String::new() } else { format!(" in {partition}") };
            let pitch = 100.0 / files.len().max(8) as f64;
            let bar = |(row, file): (usize, &FileRange)| {
                let (share, round) =
                    (file.upper_rank - file.lower_rank, |percent: f64| (percent * 100.0).round() / 100.0);
                let width = (share * 100.0).max(LEAST_WIDTH);
                RangeBar {
                    x: round((file.lower_rank * 100.0).min(100.0 - width)),
                    y: round(row as f64 * pitch),
                    width: round(width),
                    height: round(pitch * 0.7),
                    label: format!("{}, opened by {} of lookups", units::bytes(file.bytes), units::percent(share)),
                    is_replaced: file.is_rewritten && stage != "predicted",
                }
            };
            RangeChart {
                title: format!("{}{place}, {when}", column.column_name),
                bars: files.iter().enumerate().map(bar).collect(),
            }
        };
        stages.filter(|files| files[0].key_position == column.key_position).map(chart).collect()
    }
}
