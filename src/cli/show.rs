//! `icepatrol show`: one table, with the reasons for its score.

use anyhow::{Context, Result, bail};
use console::style;

use super::args::OutputFormat;
use super::output::{self, band_style, coloured_band, number, outln, printable, relative_time, shell_word, size};
use super::{Session, advice};
use crate::db::Params;
use crate::db::api::clustering::ClusteringHealth;
use crate::db::api::views::{HealthSample, PartitionHealth, TableFactor, TableHealth};
use crate::units;

const DROPPED: &str = "the table has just been dropped";
const HISTORY: &str = "SELECT * FROM (SELECT * FROM icepatrol.health_history WHERE table_id = $1
                       ORDER BY sampled_at DESC LIMIT 40) latest ORDER BY sampled_at";
const PARTITIONS: &str = "SELECT * FROM icepatrol.partition_health WHERE table_id = $1 AND mergeable_files > 0
                          AND partition <> '' ORDER BY rank LIMIT 5";

pub async fn run(session: &Session, table: &str) -> Result<()> {
    let (db, target) = (&session.db, session.db.find_target(Some(table)).await?);
    if target.table_id.is_none() {
        bail!(
            "{} is not a table: `icepatrol health {}` lists the tables in it",
            target.label(),
            shell_word(target.label())
        );
    }
    let (id, feed): (Params, _) = (&[&target.table_id], advice::feed_query());
    if session.format == OutputFormat::Csv {
        return output::export(session, TableHealth::OF_TABLE, id).await;
    }
    if session.format == OutputFormat::Json {
        let mut health = db.json_rows(TableHealth::OF_TABLE, id).await?.pop().context(DROPPED)?;
        for (name, query) in [("factors", TableFactor::OF_TABLE), ("history", HISTORY), ("recommendations", &feed)] {
            health.insert(name.to_owned(), db.json_rows(query, &target.params()).await?.into());
        }
        health.insert("clustering".to_owned(), db.json_rows(ClusteringHealth::OF_TABLE, id).await?.into());
        return output::print_json(&[health]);
    }

    print_summary(&db.optional(TableHealth::OF_TABLE, id).await?.context(DROPPED)?);
    output::heading("Score");
    for factor in db.all::<TableFactor>(TableFactor::OF_TABLE, id).await? {
        let (dimension, weight) = (&factor.dimension, format!("weight {}", factor.weight));
        let score = console::pad_str(&number(factor.score), 3, console::Alignment::Right, None).into_owned();
        outln!("  {dimension:<14}{} {score}  {}", bar(factor.score), style(weight).dim());
        output::print_wrapped(4, &factor.explanation.unwrap_or_default());
    }
    print_trend(&db.all(HISTORY, id).await?);
    print_partitions(&db.all(PARTITIONS, id).await?);
    print_clustering(&db.all(ClusteringHealth::OF_TABLE, id).await?);
    output::heading("Recommendations");
    let recommendations = db.all(&feed, &target.params()).await?;
    if recommendations.is_empty() {
        outln!("  None is open.{}", advice::dismissed_note(session, &target).await?);
    }
    recommendations.iter().for_each(advice::print_with_commands);
    Ok(())
}

fn print_summary(health: &TableHealth) {
    let band = health.scores.band;
    outln!(
        "{}  {} {}",
        style(printable(&health.full_name)).bold(),
        band_style(band).bold().apply_to(number(health.scores.score)),
        coloured_band(band)
    );
    let text = |value: &Option<String>| value.as_deref().map(printable);
    let when_measured = |line: String| health.data_files.map(|_| line);
    let (files, small, deletes) = (number(health.data_files), number(health.small_files), number(health.delete_files));
    let stale = if health.stale { " (stale)" } else { "" };
    let facts = [
        ("location", text(&health.location)),
        ("format", health.format_version.map(|version| format!("{} {version}", health.format))),
        ("owner", text(&health.owner)),
        (
            "data",
            when_measured(format!(
                "{} (files: {files}, small: {small}, delete files: {deletes})",
                size(health.data_bytes)
            )),
        ),
        (
            "snapshots",
            health.oldest_snapshot_at.map(|oldest| {
                let (all, expirable) = (number(health.snapshots), number(health.expirable_snapshots));
                format!("{all} (expirable: {expirable}, oldest: {})", units::relative(oldest))
            }),
        ),
        (
            "kept",
            health.unrecognised_files.filter(|files| *files > 0).map(|files| {
                let (files, bytes) = (units::count(files, "unrecognised file"), size(health.unrecognised_bytes));
                format!("{files} ({bytes}) that no Iceberg writer would have left there")
            }),
        ),
        (
            "damage",
            health.problem_count.filter(|problems| *problems > 0).map(|problems| {
                let (problems, at) = (units::count(problems, "problem"), relative_time(health.problems_checked_at));
                format!("{problems}, found {at}: see `icepatrol check {}`", shell_word(&health.full_name))
            }),
        ),
        (
            "checked",
            Some(format!(
                "{}{stale}; deep scan: {}",
                relative_time(health.checked_at),
                relative_time(health.deep_scanned_at)
            )),
        ),
        ("paused", health.paused.then(|| "yes".to_owned())),
        ("read-only", text(&health.read_only_reason)),
        ("properties", text(&health.property_errors).map(|errors| style(errors).yellow().to_string())),
        ("error", text(&health.error).map(|error| style(error).red().to_string())),
    ];
    for (label, value) in facts {
        if let Some(value) = value {
            outln!("  {} {value}", style(format!("{label:<10}")).dim());
        }
    }
}

fn bar(score: Option<i32>) -> String {
    let filled = (score.unwrap_or(0).clamp(0, 100) as usize).div_ceil(5);
    format!("{}{}", "█".repeat(filled), style("░".repeat(20 - filled)).dim())
}

fn print_trend(history: &[HealthSample]) {
    output::heading("Trend");
    let [first, .., last] = history else {
        outln!("  A trend shows once the table has changed, or has been checked on another day.");
        return;
    };
    let scores: Vec<_> = history.iter().map(|sample| sample.score.map(i64::from)).collect();
    let sizes: Vec<_> = history.iter().map(|sample| Some(sample.data_bytes)).collect();
    let largest = history.iter().map(|sample| sample.data_bytes).max().unwrap_or(0);
    outln!("  score  {}  {} → {}", sparkline(&scores, 100), number(first.score), number(last.score));
    outln!("  size   {}  {} → {}", sparkline(&sizes, largest), size(first.data_bytes), size(last.data_bytes));
    outln!(
        "  {}",
        style(format!("{} samples; the first was taken {}", history.len(), relative_time(first.sampled_at))).dim()
    );
}

fn sparkline(values: &[Option<i64>], top: i64) -> String {
    const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let level = |value: i64| LEVELS[((value as f64 / top.max(1) as f64 * 7.0).round() as usize).min(7)];
    values.iter().map(|value| value.map_or(' ', level)).collect()
}

fn print_partitions(partitions: &[PartitionHealth]) {
    if partitions.is_empty() {
        return;
    }
    output::heading("Worst partitions");
    let cells = |row: &PartitionHealth| {
        let name = format!("  {}", printable(&row.partition));
        vec![name, number(row.data_files), number(row.mergeable_files), size(row.data_bytes)]
    };
    output::print_table(&["  PARTITION", ">FILES", ">MERGEABLE", ">SIZE"], partitions.iter().map(cells));
}

fn print_clustering(columns: &[ClusteringHealth]) {
    let Some(first) = columns.first() else { return };
    output::heading("Clustering");
    outln!("  by {} {}", printable(&first.cluster_key), style(format!("(from {})", first.key_source)).dim());
    for column in columns {
        let now = column.read_share.map_or("an unknown share".to_owned(), units::percent);
        let rest = match (column.read_share_after, column.rewrite_bytes, &column.unknown_reason) {
            (Some(after), Some(bytes @ 1..), _) => {
                format!("; {} after rewriting {}", units::percent(after), units::bytes(bytes))
            }
            (.., Some(reason)) => format!(": {reason}"),
            _ => String::new(),
        };
        outln!("  {}", printable(&format!("A lookup in {} reads {now}{rest}", column.column_name)));
    }
}
