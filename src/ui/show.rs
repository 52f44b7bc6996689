//! A row's columns as the templates print them. Unknown is a dash, never a zero.

use crate::db::Row;
use crate::units;

const UNKNOWN: &str = "–";

/// Name, label, and what a low score means.
pub const DIMENSIONS: [(&str, &str, &str); 4] = [
    ("fragmentation", "Fragmentation", "Lowered by mergeable small files"),
    ("snapshots", "Snapshots", "Lowered by overdue snapshots"),
    ("metadata", "Metadata", "Lowered by inefficient metadata"),
    ("storage", "Storage", "Lowered by orphaned files"),
];

/// A name such as `compact_small_files`, as a label.
pub fn words(name: &str) -> String {
    let mut letters = name.chars().map(|letter| if letter == '_' { ' ' } else { letter });
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// One part of a target, quoted so that any name is taken as it is.
pub fn target_part(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A table as a target. Where a namespace has the same name, a quoted last part means the table.
fn as_table(full_name: &str) -> String {
    match full_name.rsplit_once('.') {
        Some((path, name)) if !name.ends_with('"') => format!("{path}.{}", target_part(name)),
        _ => full_name.to_owned(),
    }
}

pub trait Show {
    fn row(&self) -> &Row;

    fn has(&self, column: &str) -> bool {
        !self.row().get(column).is_null()
    }

    fn is(&self, column: &str, value: &str) -> bool {
        self.row().text(column) == value
    }

    /// Known, and more than nothing.
    fn any(&self, column: &str) -> bool {
        self.row().int(column).is_some_and(|value| value > 0)
    }

    fn id(&self, column: &str) -> i64 {
        self.row().int(column).unwrap_or_default()
    }

    fn number(&self, column: &str) -> String {
        self.row().int(column).map_or(UNKNOWN.to_owned(), units::number)
    }

    fn counted(&self, column: &str, noun: &str) -> String {
        self.row().int(column).map_or_else(|| format!("{UNKNOWN} {noun}s"), |value| units::count(value, noun))
    }

    fn size(&self, column: &str) -> String {
        self.row().int(column).map_or(UNKNOWN.to_owned(), units::bytes)
    }

    fn label(&self, column: &str) -> String {
        words(self.row().text(column))
    }

    fn relative(&self, column: &str) -> String {
        self.row().time(column).map_or("never".to_owned(), units::relative)
    }

    fn exact(&self, column: &str) -> String {
        self.row().time(column).map(|time| time.format("%Y-%m-%d %H:%M UTC").to_string()).unwrap_or_default()
    }

    /// The colour of a sub-score's bar. Sub-scores have no band of their own, so this borrows the bands' limits.
    fn tone(&self, column: &str) -> &'static str {
        match self.row().int(column) {
            None => "unknown",
            Some(..70) => "needs_attention",
            Some(70..90) => "fair",
            Some(_) => "healthy",
        }
    }

    fn table_target(&self) -> String {
        as_table(self.row().text("full_name"))
    }

    /// The `target` of a pause or an override, spelt so that it cannot be ambiguous; empty for everything.
    fn exact_target(&self) -> String {
        match self.row().maybe_text("target") {
            None => String::new(),
            Some(name) if self.has("table_id") => as_table(name),
            Some(name) => format!("{name}."),
        }
    }

    /// The column `path`, without the table's location in front.
    fn path_under(&self, location: &str) -> &str {
        let path = self.row().text("path");
        path.strip_prefix(location.trim_end_matches('/')).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path)
    }

    /// What lowers the score most, for a row that has the four sub-scores.
    fn weakest(&self) -> String {
        let scores = DIMENSIONS.map(|(name, label, _)| Some((self.row().int(&format!("{name}_score"))?, label)));
        match scores.into_iter().flatten().min_by_key(|(score, _)| *score) {
            None => "Not measured".to_owned(),
            Some((100, _)) => "No weak spot".to_owned(),
            Some((score, label)) => format!("{label} scores {score}"),
        }
    }

    /// A factor's value with its unit.
    fn factor_value(&self) -> String {
        match self.row().float("value") {
            None => "Unmeasured".to_owned(),
            Some(days) if self.is("dimension", "snapshots") => format!("{days:.1} days").replace(".0 ", " "),
            Some(ratio) => format!("{:.1}%", ratio * 100.0).replace(".0%", "%"),
        }
    }

    /// The engine and the text of every `*_command` column that is filled.
    fn commands(&self) -> Vec<(String, &str)> {
        let filled =
            self.row().0.iter().filter_map(|(name, text)| Some((name.strip_suffix("_command")?, text.as_str()?)));
        filled
            .map(|(engine, text)| (if engine == "icepatrol" { engine.to_owned() } else { words(engine) }, text))
            .collect()
    }
}

impl Show for Row {
    fn row(&self) -> &Row {
        self
    }
}
