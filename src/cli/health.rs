//! `icepatrol health`.

use anyhow::Result;
use console::style;

use super::Session;
use super::connect::Target;
use super::output::{self, number, plain, say, size, tone, toned};
use crate::db::Row;
use crate::units;

pub async fn print(session: &Session, target: &Target) -> Result<()> {
    let query =
        format!("SELECT * FROM icepatrol.table_health WHERE {} ORDER BY score NULLS FIRST, full_name", Target::FILTER);
    let Some(tables) = output::report(session, &query, &target.args()).await? else { return Ok(()) };
    if tables.is_empty() {
        match &target.name {
            Some(name) => {
                say!("No table is known in {} yet. Run `icepatrol scan {}`.", plain(name), output::shell_word(name))
            }
            None => say!("No table is known yet. Run `icepatrol scan FOLDER`, or try `icepatrol demo`."),
        }
        return Ok(());
    }

    let headings =
        ["TABLE", ">SCORE", "BAND", ">FILES", ">SIZE", ">MERGEABLE", ">MANIFESTS", ">SNAPSHOTS", ">ORPHANED", "NOTES"];
    output::print_table(&headings, tables.iter().map(cells));
    say!("\n{}", summary(&tables));

    let failed: Vec<&Row> = tables.iter().filter(|table| table.maybe_text("error").is_some()).collect();
    if !failed.is_empty() {
        output::heading("Errors");
        for table in failed {
            say!("  {}", plain(table.text("full_name")));
            output::print_wrapped(4, table.text("error"));
        }
    }
    Ok(())
}

fn cells(table: &Row) -> Vec<String> {
    let advice = table.int("open_recommendations").filter(|open| *open > 0);
    let notes = [
        advice.map(|open| tone(table.text("worst_severity")).apply_to(format!("{open} to do")).to_string()),
        table.maybe_text("error").map(|_| style("error").red().to_string()),
        table.flag("stale").then(|| "stale".to_owned()),
        table.flag("paused").then(|| "paused".to_owned()),
    ];
    vec![
        plain(table.text("full_name")),
        tone(table.text("band")).bold().apply_to(number(table, "score")).to_string(),
        toned(table.text("band")),
        number(table, "data_files"),
        size(table, "data_bytes"),
        number(table, "mergeable_files"),
        number(table, "manifests"),
        number(table, "snapshots"),
        size(table, "orphan_bytes"),
        notes.into_iter().flatten().collect::<Vec<_>>().join(", "),
    ]
}

fn summary(tables: &[Row]) -> String {
    let bands =
        [("healthy", "healthy"), ("fair", "fair"), ("needs_attention", "needing attention"), ("unknown", "unknown")];
    let counts = bands.iter().filter_map(|(band, words)| {
        let count = tables.iter().filter(|table| table.text("band") == *band).count() as i64;
        (count > 0).then(|| tone(band).apply_to(format!("{} {words}", units::number(count))).to_string())
    });
    let total = |column| tables.iter().filter_map(|table| table.int(column)).fold(0, i64::saturating_add);
    let mut text = format!(
        "{}, {}: {}.",
        units::count(tables.len() as i64, "table"),
        units::bytes(total("data_bytes")),
        counts.collect::<Vec<_>>().join(", ")
    );
    if total("reclaimable_bytes") > 0 {
        text += &format!(" {} could be freed.", units::bytes(total("reclaimable_bytes")));
    }
    text
}
