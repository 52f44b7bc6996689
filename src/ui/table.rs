//! One table: its score, the reasons for it, its history and its advice.

use askama::Template;
use axum::extract::Path;
use serde_json::json;

use super::chart::{self, Bar, Line, Unit};
use super::frame::Frame;
use super::listing::Listing;
use super::page::{Page, Problem, render};
use super::show::Show;
use crate::db::Row;

const HEALTH: &str = "SELECT * FROM icepatrol.table_health WHERE table_id = $1";
const FACTORS: &str = "SELECT * FROM icepatrol.table_factors WHERE table_id = $1 ORDER BY weight DESC, dimension";
const ADVICE: &str = "SELECT * FROM icepatrol.recommendations WHERE table_id = $1 AND status <> 'resolved'
    ORDER BY status DESC, severity, reclaimable_bytes DESC NULLS LAST, recommendation_id";
/// Before the first scan, the snapshots' own totals tell how the table grew.
const HISTORY: &str = "WITH samples AS (
        SELECT sampled_at AS at, score, data_bytes FROM icepatrol.health_history WHERE table_id = $1
        ORDER BY sampled_at DESC LIMIT 5000)
    SELECT * FROM samples
    UNION ALL (
        SELECT DISTINCT ON (date_trunc('hour', committed_at)) committed_at, NULL, total_bytes
        FROM icepatrol.snapshot_history
        WHERE table_id = $1 AND total_bytes IS NOT NULL AND committed_at < (SELECT min(at) FROM samples)
        ORDER BY date_trunc('hour', committed_at) DESC, committed_at DESC LIMIT 2500)
    ORDER BY at";
const SIZES: &str = "SELECT * FROM icepatrol.file_sizes WHERE table_id = $1 ORDER BY min_bytes";
const PARTITIONS: &str =
    "SELECT * FROM icepatrol.partition_health WHERE table_id = $1 AND partition <> '' ORDER BY rank LIMIT 8";
const ORPHANS: &str = "SELECT * FROM icepatrol.orphan_files WHERE table_id = $1 ORDER BY rank LIMIT 8";
const PLANS: &str = "SELECT * FROM icepatrol.plans WHERE table_id = $1 ORDER BY plan_id DESC LIMIT 5";

#[derive(Template)]
#[template(path = "table.html")]
struct Table {
    frame: Frame,
    health: Row,
    factors: Vec<Row>,
    advice: Vec<Row>,
    scores: Line,
    growth: Line,
    sizes: Vec<Bar>,
    partitions: Vec<Row>,
    orphans: Vec<Row>,
    plans: Vec<Row>,
    snapshots: Listing,
}

impl Table {
    fn policy_link(&self) -> String {
        self.frame.link("/admin/policy", "target", &self.health.table_target())
    }
}

pub async fn page(Path(id): Path<i64>, frame: Frame) -> Page {
    let (db, id) = (&frame.db, &[json!(id)]);
    let gone = "There is no such table. It may have been dropped, or lie in a workspace that this login does not see.";
    let health = db.row(HEALTH, id).await?.ok_or_else(|| Problem::not_found(gone))?;
    let snapshots = "icepatrol.snapshot_history WHERE table_id = $1";
    let (factors, advice, history, sizes, partitions, orphans, plans, snapshots) = tokio::try_join!(
        db.rows(FACTORS, id),
        db.rows(ADVICE, id),
        db.rows(HISTORY, id),
        db.rows(SIZES, id),
        db.rows(PARTITIONS, id),
        db.rows(ORPHANS, id),
        db.rows(PLANS, id),
        Listing::fetch(&frame, "*", snapshots, "committed_at DESC, snapshot_id", id, 10),
    )?;
    let (scores, growth) = (Line::new(&history, "score", Unit::Score), Line::new(&history, "data_bytes", Unit::Bytes));
    let sizes = chart::size_bars(&sizes);
    render(&Table { frame, health, factors, advice, scores, growth, sizes, partitions, orphans, plans, snapshots })
}
