//! Puts arguments into a statement as quoted literals.
//!
//! Statements go by Postgres's simple protocol, as one message. A prepared statement takes two round trips, which a
//! pooler in transaction mode may send to different servers; wrapping them in a transaction would let a frozen worker
//! hold its job's row lock for ever.

use anyhow::{Context, Result};
use serde_json::Value;

/// Replaces each `$N` in `sql`, which must be the program's own text. Arrays and objects become JSON.
pub fn render(sql: &str, args: &[Value]) -> Result<String> {
    let mut pieces = sql.split('$');
    let mut out = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (digits, rest) = piece.split_at(piece.find(|c: char| !c.is_ascii_digit()).unwrap_or(piece.len()));
        let arg = digits.parse::<usize>().ok().and_then(|number| args.get(number.checked_sub(1)?));
        match arg.with_context(|| format!("no argument for ${digits} in: {sql}"))? {
            Value::Null => out.push_str("NULL"),
            Value::String(text) => quote(&without_nul(text), &mut out),
            other => quote(&json_without_nul(other), &mut out),
        }
        out.push_str(rest);
    }
    Ok(out)
}

/// An `E''` literal reads the same whatever `standard_conforming_strings` says, and the connection is always UTF-8.
fn quote(text: &str, out: &mut String) {
    out.push_str("E'");
    out.push_str(&text.replace('\\', r"\\").replace('\'', "''"));
    out.push('\'');
}

/// Postgres text cannot hold NUL.
fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

fn json_without_nul(value: &Value) -> String {
    fn clean(value: &Value) -> Value {
        match value {
            Value::String(text) => without_nul(text).into(),
            Value::Array(items) => items.iter().map(clean).collect(),
            Value::Object(fields) => fields.iter().map(|(key, value)| (without_nul(key), clean(value))).collect(),
            other => other.clone(),
        }
    }
    let json = value.to_string();
    if json.contains(r"\u0000") { clean(value).to_string() } else { json }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_stays_text() {
        let sql = render("f($1, $2, $3)", &[json!("it's \\' $2 \0"), json!(null), json!({"a\0": ["\0", "\\u0000"]})]);
        assert_eq!(sql.unwrap(), r#"f(E'it''s \\'' $2 �', NULL, E'{"a�":["�","\\\\u0000"]}')"#);
    }

    #[test]
    fn a_missing_argument_is_an_error() {
        assert!(render("f($2)", &[json!(1)]).is_err());
    }
}
