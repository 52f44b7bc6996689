//! `icepatrol recommendations` and `icepatrol dismiss`.

use anyhow::Result;
use chrono::{DateTime, Utc};
use console::style;
use serde_json::json;

use super::Session;
use super::connect::Target;
use super::output::{self, plain, say, shell_word, toned};
use crate::db::Row;

/// How many recommendations a scan prints.
const DIGEST: usize = 10;

pub fn feed_query() -> String {
    format!("SELECT * FROM icepatrol.recommendation_feed WHERE {} ORDER BY rank", Target::FILTER)
}

pub async fn list(session: &Session, target: Option<&str>, all: bool) -> Result<()> {
    let target = Target::find(&session.db, target).await?;
    let everything =
        format!("SELECT * FROM icepatrol.recommendations WHERE {} ORDER BY recommendation_id", Target::FILTER);
    let query = if all { everything } else { feed_query() };
    let Some(rows) = output::report(session, &query, &target.args()).await? else { return Ok(()) };
    if rows.is_empty() {
        say!("No recommendation is open.");
    }
    for (index, row) in rows.iter().enumerate() {
        if index > 0 {
            say!();
        }
        print_one(row, true);
    }
    Ok(())
}

/// The most pressing advice, briefly, and where to find the rest.
pub async fn print_digest(session: &Session, target: &Target) -> Result<()> {
    let rows = session.db.rows(&feed_query(), &target.args()).await?;
    let Some(first) = rows.first() else {
        say!("No recommendation is open.");
        return Ok(());
    };
    output::heading(&match rows.len() {
        ..=DIGEST => "Recommendations".to_owned(),
        all => format!("Recommendations (the first {DIGEST} of {all})"),
    });
    rows.iter().take(DIGEST).for_each(|row| print_one(row, false));
    let name = target.name.as_deref().map_or(String::new(), |name| format!(" {}", shell_word(name)));
    say!();
    output::print_table(
        &["", ""],
        [
            vec!["Commands to run:".to_owned(), format!("icepatrol recommendations{name}")],
            vec!["One table in full:".to_owned(), format!("icepatrol show {}", shell_word(first.text("full_name")))],
        ],
    );
    Ok(())
}

pub fn print_one(row: &Row, in_full: bool) {
    let mut remarks = Vec::new();
    if row.text("confidence") != "high" {
        remarks.push(format!("{} confidence", row.text("confidence")));
    }
    if row.text("status") != "open" {
        remarks.push(row.text("status").to_owned());
    }
    let remarks = if remarks.is_empty() { String::new() } else { format!("  ({})", remarks.join(", ")) };
    let (id, kind) = (format!("#{}", row.get("recommendation_id")), style(row.text("kind")).bold());
    say!("{id:<4} {}  {kind}  {}{}", toned(row.text("severity")), plain(row.text("full_name")), style(remarks).dim());
    output::print_wrapped(5, row.text("rationale"));
    if !in_full || row.text("status") == "resolved" {
        return;
    }
    output::print_wrapped(5, row.text("estimated_impact"));
    let commands = [
        ("icepatrol", "icepatrol_command"),
        ("Spark", "spark_command"),
        ("Trino", "trino_command"),
        ("Python", "python_command"),
    ];
    for (engine, column) in commands {
        // Never wrapped, so that they can be copied.
        for (index, line) in row.text(column).lines().enumerate() {
            let label = if index == 0 { engine } else { "" };
            say!("     {} {}", style(format!("{label:<9}")).dim(), style(plain(line)).cyan());
        }
    }
}

pub async fn dismiss(session: &Session, id: i64, reason: Option<String>, until: Option<DateTime<Utc>>) -> Result<()> {
    session.db.call("icepatrol.dismiss($1, $2, $3)", &[json!(id), json!(reason), json!(until)]).await?;
    let until = until.map_or("it gets worse".to_owned(), |time| time.format("%Y-%m-%d %H:%M UTC").to_string());
    say!("Recommendation {id} is dismissed until {until}. `icepatrol reopen {id}` brings it back.");
    Ok(())
}
