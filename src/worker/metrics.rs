//! Prometheus metrics: this worker's own counts, and the deployment's state as the views give it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::db::Db;

/// The views are read at most this often, however often the endpoint is scraped.
const REFRESH: Duration = Duration::from_secs(5);

/// A query, the columns that become labels, and a (metric, column, help) for each gauge that it feeds.
type Gauges = (&'static str, &'static [&'static str], &'static [(&'static str, &'static str, &'static str)]);

const GAUGES: [Gauges; 3] = [
    (
        "SELECT *, date_part('epoch', last_scan_at) AS last_scan, date_part('epoch', next_cycle_at) AS next_cycle
         FROM icepatrol.scan_status",
        &[],
        &[
            ("queue_depth", "queued_jobs", "Jobs that wait for a worker."),
            ("queue_age_seconds", "queue_age_seconds", "How long the oldest due job has waited."),
            ("live_workers", "live_workers", "Workers with a recent heartbeat."),
            ("last_scan_timestamp_seconds", "last_scan", "The latest successful check of any table."),
            ("next_cycle_timestamp_seconds", "next_cycle", "When the next scheduled cycle is due."),
        ],
    ),
    (
        "SELECT * FROM icepatrol.catalog_health",
        &["workspace", "catalog"],
        &[
            ("catalog_score", "score", "The catalog's health, from 0 to 100."),
            ("tables", "table_count", "Tables in the catalog."),
            ("tables_needing_attention", "attention_count", "Tables that score under 70."),
            ("tables_stale", "stale_count", "Tables whose evidence is stale."),
            ("tables_with_errors", "error_count", "Tables whose last scan failed."),
            ("reclaimable_bytes", "reclaimable_bytes", "Storage that the advice would free."),
        ],
    ),
    (
        "SELECT workspace, catalog, kind, severity, count(*) FROM icepatrol.recommendations WHERE status = 'open'
         GROUP BY 1, 2, 3, 4",
        &["workspace", "catalog", "kind", "severity"],
        &[("open_recommendations", "count", "Open recommendations.")],
    ),
];

/// Count and seconds, by kind and outcome.
type Totals = BTreeMap<(String, &'static str), (u64, f64)>;

#[derive(Default)]
pub struct Metrics {
    running: AtomicI64,
    ended: Mutex<Totals>,
    deployment: tokio::sync::Mutex<Option<(Instant, String)>>,
}

impl Metrics {
    pub fn job_started(&self) -> Instant {
        self.running.fetch_add(1, Ordering::Relaxed);
        Instant::now()
    }

    pub fn job_ended(&self, kind: &str, outcome: &'static str, started: Instant) {
        self.running.fetch_sub(1, Ordering::Relaxed);
        let mut ended = self.ended.lock().unwrap_or_else(PoisonError::into_inner);
        let (count, seconds) = ended.entry((kind.to_owned(), outcome)).or_default();
        *count += 1;
        *seconds += started.elapsed().as_secs_f64();
    }

    pub async fn render(&self, db: &Db) -> String {
        let mut out = String::new();
        let running = self.running.load(Ordering::Relaxed) as f64;
        family(&mut out, "jobs_running", "gauge", "Jobs that this worker is running.", [(String::new(), running)]);
        let ended = self.ended.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let series = || {
            ended.iter().map(|((kind, outcome), totals)| (labels([("kind", &**kind), ("outcome", *outcome)]), totals))
        };
        family(
            &mut out,
            "jobs_total",
            "counter",
            "Attempts that this worker has ended.",
            series().map(|(l, t)| (l, t.0 as f64)),
        );
        family(&mut out, "job_seconds_total", "counter", "The time that they took.", series().map(|(l, t)| (l, t.1)));

        let mut cached = self.deployment.lock().await;
        if cached.as_ref().is_none_or(|(at, _)| at.elapsed() > REFRESH) {
            let read = tokio::time::timeout(Duration::from_secs(8), deployment(db)).await;
            *cached = read.ok().and_then(Result::ok).map(|text| (Instant::now(), text));
        }
        let up = f64::from(cached.is_some());
        family(&mut out, "database_up", "gauge", "Whether the views could be read.", [(String::new(), up)]);
        out + cached.as_ref().map_or("", |(_, text)| text)
    }
}

async fn deployment(db: &Db) -> Result<String> {
    let mut out = String::new();
    for (query, label_columns, gauges) in GAUGES {
        let rows = db.rows(query, &[]).await?;
        for (name, column, help) in gauges {
            let series = rows.iter().filter_map(|row| {
                Some((labels(label_columns.iter().map(|label| (*label, row.text(label)))), row.float(column)?))
            });
            family(&mut out, name, "gauge", help, series);
        }
    }
    Ok(out)
}

fn family(out: &mut String, name: &str, kind: &str, help: &str, series: impl IntoIterator<Item = (String, f64)>) {
    let _ = writeln!(out, "# HELP icepatrol_{name} {help}\n# TYPE icepatrol_{name} {kind}");
    for (labels, value) in series {
        let _ = writeln!(out, "icepatrol_{name}{labels} {value}");
    }
}

fn labels<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let escape = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let pairs: Vec<String> = pairs.into_iter().map(|(name, value)| format!("{name}=\"{}\"", escape(value))).collect();
    if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) }
}
