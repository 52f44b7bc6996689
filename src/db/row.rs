//! One row of a view, by column name.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Row(pub Map<String, Value>);

impl Row {
    pub fn get(&self, column: &str) -> &Value {
        debug_assert!(self.0.contains_key(column), "no column {column}");
        self.0.get(column).unwrap_or(&Value::Null)
    }

    pub fn maybe_text(&self, column: &str) -> Option<&str> {
        self.get(column).as_str()
    }

    /// Empty for NULL.
    pub fn text(&self, column: &str) -> &str {
        self.maybe_text(column).unwrap_or_default()
    }

    pub fn int(&self, column: &str) -> Option<i64> {
        self.get(column).as_i64()
    }

    pub fn float(&self, column: &str) -> Option<f64> {
        self.get(column).as_f64()
    }

    /// False for NULL.
    pub fn flag(&self, column: &str) -> bool {
        self.get(column).as_bool().unwrap_or(false)
    }

    pub fn time(&self, column: &str) -> Option<DateTime<Utc>> {
        self.maybe_text(column)?.parse().ok()
    }
}
