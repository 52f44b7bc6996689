//! A table's page: its score, the reasons for it, its history and its advice.

use askama::Template;
use axum::extract::Path;

use super::chart::{self, Bar, Line, Unit};
use super::clustering::Clustering;
use super::context::PageContext;
use super::dismissals::History;
use super::filters;
use super::page::{ErrorPage, Page, render};
use super::paging::Paged;
use super::recent::RecentHours;
use super::storage::StorageChart;
use crate::db::Params;
use crate::db::api::checks::TableProblem;
use crate::db::api::functions::Function;
use crate::db::api::undo::TrashEntry;
use crate::db::api::views::{
    Band, DroppedTable, IndexHealth, Job, OrphanFile, PartitionHealth, Plan, RecommendationWithCommands, Snapshot,
    StatusDetail, TableFactor, TableHealth, Time,
};
use crate::record::{Format, JobState, PlanState, Severity};
use crate::units;

const ADVICE: &str = "SELECT * FROM icepatrol.recommendations WHERE table_id = $1 AND status <> 'resolved'
    ORDER BY status DESC, severity, reclaimable_bytes DESC NULLS LAST, recommendation_id";
/// The table's score and size over time. For the time before its first scan, the size is from snapshot summaries.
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
const PROBLEMS: &str = "SELECT * FROM icepatrol.table_problems WHERE table_id = $1 ORDER BY rank LIMIT 20";
const INDEXES: &str = "SELECT * FROM icepatrol.index_health WHERE table_id = $1 ORDER BY index_name";
const NEXT_JOB: &str = "SELECT * FROM icepatrol.jobs WHERE table_id = $1 AND finished_at IS NULL
    ORDER BY error IS NULL, state <> 'running', job_id LIMIT 1";
const TRASH: &str = "SELECT * FROM icepatrol.trash WHERE table_id = $1 ORDER BY entry DESC LIMIT 10";
const PLANS: &str = "SELECT * FROM icepatrol.plans WHERE table_id = $1 ORDER BY plan_id DESC LIMIT 5";

#[derive(Template)]
#[template(path = "table.html")]
struct Table {
    context: PageContext,
    health: TableHealth,
    factors: Vec<TableFactor>,
    advice: Vec<RecommendationWithCommands>,
    dismissals: History,
    /// A job that is queued or running for it.
    job: Option<Job>,
    indexes: Vec<IndexHealth>,
    clustering: Clustering,
    trend: Line,
    growth: Line,
    recent: Option<RecentHours>,
    sizes: Vec<Bar>,
    partitions: Vec<PartitionHealth>,
    orphans: Vec<OrphanFile>,
    problems: Vec<TableProblem>,
    plans: Vec<Plan>,
    trash: Vec<TrashEntry>,
    storage: StorageChart,
    snapshots: Paged<Snapshot>,
}

#[derive(Template)]
#[template(path = "dropped_table.html")]
struct Dropped {
    context: PageContext,
    table: DroppedTable,
    /// The table that now has its name.
    successor: Option<(i64,)>,
    plans: Vec<Plan>,
}

impl Table {
    fn is_lance(&self) -> bool {
        self.health.format == Format::Lance
    }

    /// Says why the band is lower than the score's own, if it is.
    fn band_reason(&self) -> Option<&'static str> {
        match (self.health.scores.band, self.health.scores.score?) {
            (Band::NeedsAttention, 70..) => Some("A critical problem outweighs its score."),
            (Band::Fair, 90..) if self.advice.iter().any(|it| it.summary.severity == Severity::Critical) => {
                Some("A critical recommendation holds it at fair.")
            }
            (Band::Fair, 90..) => Some("A failed scan or a broken snapshot holds it at fair."),
            _ => None,
        }
    }

    /// Formats a factor's value: days for snapshots, or else a percentage.
    fn measurement(&self, factor: &TableFactor) -> Option<String> {
        factor.value.map(|value| match factor.dimension.as_str() {
            "snapshots" => format!("{value:.1} days").replace(".0 ", " "),
            _ => units::percent(value),
        })
    }

    /// Returns each engine that has a command for a recommendation, and that command.
    fn commands<'a>(&self, row: &'a RecommendationWithCommands) -> Vec<(&'static str, &'a str)> {
        let all = [
            ("Spark", &row.spark_command),
            ("Trino", &row.trino_command),
            ("Python", &row.python_command),
            ("icepatrol", &row.icepatrol_command),
        ];
        all.into_iter().filter_map(|(engine, command)| Some((engine, command.as_deref()?))).collect()
    }
}

pub async fn page(Path(id): Path<i64>, context: PageContext) -> Page {
    let (db, id): (_, Params) = (&context.db, &[&id]);
    let job = db.optional(NEXT_JOB, id).await?;
    let Some(health) = db.optional(TableHealth::OF_TABLE, id).await? else { return dropped(context, id).await };
    let snapshots = "icepatrol.snapshot_history WHERE table_id = $1";
    let (factors, advice, indexes, history, sizes, partitions, orphans, plans, snapshots, recent) = tokio::try_join!(
        db.all(TableFactor::OF_TABLE, id),
        db.all::<RecommendationWithCommands>(ADVICE, id),
        db.all(INDEXES, id),
        db.all::<(Time, Option<i32>, Option<i64>)>(HISTORY, id),
        db.all(SIZES, id),
        db.all(PARTITIONS, id),
        db.all(ORPHANS, id),
        db.all(PLANS, id),
        Paged::fetch(&context, "*", snapshots, "committed_at DESC, snapshot_id", id, 10),
        RecentHours::fetch(db, id),
    )?;
    let dismissals = History::fetch(db, advice.iter().map(|row| row.summary.recommendation_id).collect()).await?;
    let problems = db.all(PROBLEMS, id).await?;
    let trend = Line::new(history.iter().map(|&(at, score, _)| (at, score.map(i64::from))), Unit::Score);
    let growth = Line::new(history.iter().map(|&(at, _, bytes)| (at, bytes)), Unit::Bytes);
    let sizes = chart::size_bars(&sizes);
    let (trash, storage, clustering) =
        tokio::try_join!(db.all(TRASH, id), StorageChart::of_table(db, id), Clustering::of_table(db, id))?;
    render(&Table {
        context,
        health,
        factors,
        advice,
        dismissals,
        job,
        indexes,
        clustering,
        trend,
        growth,
        recent,
        sizes,
        partitions,
        orphans,
        problems,
        plans,
        trash,
        storage,
        snapshots,
    })
}

async fn dropped(context: PageContext, id: Params<'_>) -> Page {
    let db = &context.db;
    let table = db.optional::<DroppedTable>("SELECT * FROM icepatrol.dropped_tables WHERE table_id = $1", id).await?;
    let table = table.ok_or_else(|| {
        let advice = "There is no such table. It may have been renamed or dropped long ago, or lie in a workspace that \
                      this login does not see.";
        ErrorPage::not_found(advice).leading_to("Search the tables", context.scoped("/tables"))
    })?;
    let successor = "SELECT table_id FROM icepatrol.table_health WHERE full_name = $1";
    let successor = db.optional(successor, &[&table.full_name]).await?;
    let plans = db.all(PLANS, id).await?;
    render(&Dropped { context, table, successor, plans })
}
