//! Formats and parses sizes, counts and times.
//!
//! SQL has the same rules in `human_bytes`, `human_count` and `parse_quantity`. `tests/fixtures/units.json` tests both.

use std::time::Duration;

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};

const SIZE_UNITS: [&str; 6] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

/// Formats a size in the largest unit that fits, to one decimal: "1.5 KiB".
pub fn bytes(count: i64) -> String {
    let (mut size, mut unit) = (count as f64, 0);
    while size >= 1023.95 && unit + 1 < SIZE_UNITS.len() {
        size /= 1024.0;
        unit += 1;
    }
    format!("{} {}", (size * 10.0).round() / 10.0, SIZE_UNITS[unit])
}

/// Formats a number with thousands separators.
pub fn number(value: i64) -> String {
    let sign = if value < 0 { "-" } else { "" };
    format!("{sign}{}", indicatif::HumanCount(value.unsigned_abs()))
}

/// Formats an amount of money, in no particular currency: "1,234.50", or "under 0.01".
pub fn money(amount: f64) -> String {
    match (amount * 100.0).round() as i64 {
        0 if amount > 0.0 => "under 0.01".to_owned(),
        cents => format!("{}.{:02}", number(cents / 100), cents % 100),
    }
}

/// Formats a number with its noun: "1 table", "2,000 tables".
pub fn count(value: i64, noun: &str) -> String {
    format!("{} {noun}{}", number(value), if value == 1 { "" } else { "s" })
}

/// Formats a ratio as a percentage, with at most one decimal.
pub fn percent(ratio: f64) -> String {
    format!("{:.1}%", ratio * 100.0).replace(".0%", "%")
}

/// Formats a number of days in the largest unit that fits: "7 days", "1.5 hours".
pub fn days(days: f64) -> String {
    let units = [(days, "day"), (days * 24.0, "hour"), (days * 1440.0, "minute")];
    let (amount, unit) = units.into_iter().find(|(amount, _)| *amount >= 1.0).unwrap_or((days * 86_400.0, "second"));
    let amount = (amount * 10.0).round() / 10.0;
    format!("{amount} {unit}{}", if amount == 1.0 { "" } else { "s" })
}

/// Formats a time against the present: "5 minutes ago", "in 3 hours".
pub fn relative(time: DateTime<Utc>) -> String {
    let seconds = (Utc::now() - time).num_seconds();
    let span = match seconds.abs() {
        0..60 => return if seconds >= -1 { "just now" } else { "in under a minute" }.to_owned(),
        s @ 60..7200 => count(s / 60, "minute"),
        s @ 7200..172_800 => count(s / 3600, "hour"),
        s => count(s / 86_400, "day"),
    };
    if seconds > 0 { format!("{span} ago") } else { format!("in {span}") }
}

/// Formats a time to the minute: "2030-01-31 09:00 UTC".
pub fn exact(time: DateTime<Utc>) -> String {
    time.format("%Y-%m-%d %H:%M UTC").to_string()
}

/// Splits text into a number that is not negative and a unit in lower case.
fn split_quantity(text: &str) -> Option<(f64, String)> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.rfind(|c: char| c.is_ascii_digit() || c == '.')? + 1);
    let (whole, rest) = number.split_at(number.find(['.', 'e']).unwrap_or(number.len()));
    // A separator is taken only between groups of three digits: "0,5" could mean a half or five.
    let groups: Vec<&str> = whole.trim_start_matches('+').split([',', '_', ' ']).collect();
    let (first, others) = groups.split_first()?;
    let is_grouped =
        matches!(first.len(), 1..=3) && !first.starts_with('0') && others.iter().all(|group| group.len() == 3);
    let value: f64 = (groups.concat() + rest).parse().ok()?;
    ((others.is_empty() || is_grouped) && (0.0..f64::MAX).contains(&value)).then(|| (value, unit.trim().to_owned()))
}

/// Parses a size. `512MB` and `512 MiB` mean the same, as in Spark.
pub fn parse_bytes(text: &str) -> Result<u64, String> {
    let size = split_quantity(text).and_then(|(number, unit)| {
        let power = match unit.as_bytes() {
            b"" | b"b" | b"byte" | b"bytes" => 0,
            [prefix] | [prefix, b'b' | b'i'] | [prefix, b'i', b'b'] => "kmgtp".find(char::from(*prefix))? + 1,
            _ => return None,
        };
        Some((number * 1024f64.powi(power as i32)).round() as u64)
    });
    size.ok_or_else(|| "expected a size such as 512MB or 2GiB".to_owned())
}

/// Refuses a time in `M`, which is months to some people and minutes to others.
fn refuse_ambiguous_time(text: &str) -> Result<(), String> {
    let number = text.trim().strip_suffix('M').map(str::trim);
    match number.filter(|number| number.ends_with(|c: char| c.is_ascii_digit() || c == '.')) {
        Some(number) => Err(format!("M is ambiguous: write {number}mo for months or {number}m for minutes")),
        None => Ok(()),
    }
}

/// Parses a span of time. A month is 30 days and a year 365.
///
/// Settings differ in two ways. There a bare number is days, not seconds, and `ms` is refused, since a slip for `mos`
/// would cut a retention to nothing.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const DAY: f64 = 86_400.0;
    refuse_ambiguous_time(text)?;
    let duration = split_quantity(text).and_then(|(number, unit)| {
        let seconds = match unit.as_str() {
            "ms" => 0.001,
            "" | "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
            "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
            "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
            "d" | "day" | "days" => DAY,
            "w" | "week" | "weeks" => 7.0 * DAY,
            "mo" | "mos" | "mon" | "mons" | "month" | "months" => 30.0 * DAY,
            "y" | "yr" | "yrs" | "year" | "years" => 365.0 * DAY,
            _ => return None,
        };
        Duration::try_from_secs_f64(number * seconds).ok()
    });
    let usable = duration.filter(|duration| !duration.is_zero() && duration.as_secs() < 100 * 366 * 86_400);
    usable.ok_or_else(|| "expected a time such as 500ms, 30s, 36h, 7d or 3mo".to_owned())
}

/// Parses a date, a time (in UTC unless it has an offset), or a span from now.
pub fn parse_time(text: &str) -> Result<DateTime<Utc>, String> {
    parse_time_or_span(text, |span| Utc::now() + span)
}

/// Like [`parse_time`], but a span is counted back from now.
pub fn parse_past_time(text: &str) -> Result<DateTime<Utc>, String> {
    parse_time_or_span(text, |span| Utc::now() - span)
}

fn parse_time_or_span(text: &str, from_now: fn(Duration) -> DateTime<Utc>) -> Result<DateTime<Utc>, String> {
    let text = text.trim();
    refuse_ambiguous_time(text)?;
    let iso = text.replacen(' ', "T", 1);
    let in_utc =
        ["%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M"].iter().find_map(|form| NaiveDateTime::parse_from_str(&iso, form).ok());
    let midnight = text.parse::<NaiveDate>().ok().map(NaiveDateTime::from);
    let has_unit = text.ends_with(char::is_alphabetic);
    let from_now = parse_duration(text).ok().filter(|_| has_unit).map(from_now);
    let time = text.parse().ok().or(in_utc.or(midnight).map(|time| time.and_utc())).or(from_now);
    time.ok_or_else(|| {
        "expected a date such as 2030-01-31, a time such as '2030-01-31 09:00', or a span such as 30d".to_owned()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn rust_gives_the_answers_that_sql_gives() {
        let cases: Vec<(String, Value, Value)> =
            serde_json::from_str(include_str!("../tests/fixtures/units.json")).unwrap();
        assert!(!cases.is_empty());
        for (rule, input, expected) in cases {
            let (number, text) = (|| input.as_i64().unwrap(), || input.as_str().unwrap());
            let answer = match rule.as_str() {
                "format_bytes" => json!(bytes(number())),
                "format_count" => json!(count(number(), "file")),
                "parse_bytes" => json!(parse_bytes(text()).ok()),
                "parse_seconds" => json!(parse_duration(text()).ok().map(|span| span.as_secs())),
                "is_ambiguous" => json!(parse_duration(text()).is_err_and(|error| error.contains("M is ambiguous"))),
                other => panic!("unknown rule {other}"),
            };
            assert_eq!(answer, expected, "{rule} {input}");
        }
    }

    #[test]
    fn a_flag_takes_milliseconds_and_bare_seconds_but_not_zero() {
        assert_eq!(["500ms", "30"].map(parse_duration), [500, 30_000].map(Duration::from_millis).map(Ok));
        assert!(parse_duration("0s").is_err() && parse_duration("-1s").is_err() && parse_bytes("-1").is_err());
    }
}
