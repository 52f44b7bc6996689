//! Reports as aligned tables, JSON or CSV.

use std::io::Write;

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets};
use console::{Style, style};
use serde_json::Value;

use super::Session;
use super::args::Format;
use crate::db::Row;
use crate::{secret, units};

/// Like `println!`, but a reader that has gone away, as `head` does, is no error.
macro_rules! say {
    () => { $crate::cli::output::line(format_args!("")) };
    ($($arg:tt)*) => { $crate::cli::output::line(format_args!($($arg)*)) };
}
pub(super) use say;

pub fn line(text: std::fmt::Arguments) {
    if let Err(error) = writeln!(std::io::stdout(), "{text}")
        && error.kind() != std::io::ErrorKind::BrokenPipe
    {
        complain("error", &format!("cannot write to standard output: {error}"));
        std::process::exit(1);
    }
}

/// An error or a warning, on standard error.
pub fn complain(level: &str, message: &str) {
    let label = style(format!("{level}:")).for_stderr().bold();
    let label = if level == "error" { label.red() } else { label.yellow() };
    let _ = writeln!(std::io::stderr(), "{label} {}", plain(&secret::scrub(message)));
}

/// Text from a catalog or a table, made safe for a terminal.
pub fn plain(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Runs a report's query. As JSON or CSV it is printed here; for a table, the rows come back for the caller to lay out.
pub async fn report(session: &Session, query: &str, args: &[Value]) -> Result<Option<Vec<Row>>> {
    let rows = session.db.rows(query, args).await?;
    match session.format {
        Format::Table => return Ok(Some(rows)),
        Format::Json => print_json(&rows)?,
        Format::Csv => print_csv(&session.db.columns(query, args).await?, &rows)?,
    }
    Ok(None)
}

pub fn print_json(rows: &[Row]) -> Result<()> {
    say!("{}", serde_json::to_string_pretty(rows)?);
    Ok(())
}

fn print_csv(columns: &[String], rows: &[Row]) -> Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns)?;
    for row in rows {
        writer.write_record(columns.iter().map(|column| match row.get(column) {
            Value::Null => String::new(),
            // A spreadsheet would run this as a formula.
            Value::String(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => format!("'{text}"),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }))?;
    }
    say!("{}", String::from_utf8(writer.into_inner()?)?.trim_end_matches('\n'));
    Ok(())
}

/// Prints aligned columns. A heading that starts with `>` is aligned right; empty headings print no header.
pub fn print_table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    let names: Vec<&str> = headings.iter().map(|heading| heading.trim_start_matches('>')).collect();
    if names.iter().any(|name| !name.is_empty()) {
        table.set_header(names.iter().map(|name| style(name).dim().to_string()));
    }
    table.add_rows(rows);
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    say!("{}", table.trim_fmt());
}

/// Prints prose after an indent, wrapped to the terminal if there is one.
pub fn print_wrapped(indent: usize, text: &str) {
    let width =
        console::Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| usize::from(columns).clamp(40, 120));
    let mut current = String::new();
    for word in plain(text).split(' ') {
        if !current.is_empty() && indent + console::measure_text_width(&current) + word.len() >= width {
            say!("{:indent$}{}", "", std::mem::take(&mut current).trim_end());
        }
        current = current + word + " ";
    }
    say!("{:indent$}{}", "", current.trim_end());
}

pub fn heading(text: &str) {
    say!("\n{}", style(text).bold());
}

/// The colour of a band or a severity.
pub fn tone(word: &str) -> Style {
    match word {
        "healthy" => Style::new().green(),
        "fair" | "warning" => Style::new().yellow(),
        "needs_attention" | "critical" => Style::new().red(),
        _ => Style::new().dim(),
    }
}

pub fn toned(word: &str) -> String {
    tone(word).apply_to(word).to_string()
}

/// What was not measured is a dash, never a zero.
pub fn or_dash(text: Option<String>) -> String {
    text.unwrap_or_else(|| style("-").dim().to_string())
}

pub fn number(row: &Row, column: &str) -> String {
    or_dash(row.int(column).map(units::number))
}

pub fn size(row: &Row, column: &str) -> String {
    or_dash(row.int(column).map(units::bytes))
}

pub fn when(row: &Row, column: &str) -> String {
    row.time(column).map_or_else(|| "never".to_owned(), units::relative)
}

/// An argument as it must be typed in a shell.
pub fn shell_word(text: &str) -> String {
    let bare = !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_.-/".contains(c));
    if bare { text.to_owned() } else { format!("'{}'", plain(text).replace('\'', r"'\''")) }
}
