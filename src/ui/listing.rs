//! One page of a long list. Postgres does the paging, so that a page costs the same however many rows there are.

use anyhow::Result;
use serde_json::Value;

use super::frame::Frame;
use crate::db::Row;
use crate::units::number;

pub struct Listing {
    pub rows: Vec<Row>,
    pub total: i64,
    page: i64,
    size: i64,
}

impl Listing {
    /// The rows of `SELECT columns FROM source ORDER BY order` that the parameter `page` asks for, or the last ones.
    pub async fn fetch(
        frame: &Frame,
        columns: &str,
        source: &str,
        order: &str,
        args: &[Value],
        size: i64,
    ) -> Result<Listing> {
        let query = |page: i64| {
            format!("SELECT {columns} FROM {source} ORDER BY {order} LIMIT {size} OFFSET {}", (page - 1) * size)
        };
        let asked = i64::from(frame.query.get("page").trim().parse::<u32>().unwrap_or(1).max(1));
        let (count, wanted) = (format!("(SELECT count(*) FROM {source})"), query(asked));
        let (total, mut rows) = tokio::try_join!(frame.db.value::<i64>(&count, args), frame.db.rows(&wanted, args))?;
        let page = asked.min((total - 1).max(0) / size + 1);
        if page != asked {
            rows = frame.db.rows(&query(page), args).await?;
        }
        Ok(Listing { rows, total, page, size })
    }

    pub fn count(&self) -> String {
        number(self.total)
    }

    /// "51–100 of 2,000".
    pub fn range(&self) -> String {
        let last = (self.page * self.size).min(self.total);
        format!("{}–{} of {}", number((self.page - 1) * self.size + 1), number(last), number(self.total))
    }

    pub fn has_pages(&self) -> bool {
        self.total > self.size
    }

    pub fn previous(&self) -> Option<String> {
        (self.page > 1).then(|| (self.page - 1).to_string())
    }

    pub fn next(&self) -> Option<String> {
        (self.page * self.size < self.total).then(|| (self.page + 1).to_string())
    }
}
