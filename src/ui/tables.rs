//! The list of tables, with search, filters, sorting and paging.

use askama::Template;

use super::frame::{Frame, IN_SCOPE};
use super::listing::Listing;
use super::page::{Page, render};
use super::show::{DIMENSIONS, Show};

pub const COLUMNS: &str = "table_id, catalog, namespace, table_name, full_name, score, band, fragmentation_score,
    snapshots_score, metadata_score, storage_score, data_files, data_bytes, reclaimable_bytes, open_recommendations,
    stale, error";

/// The parameter `show`, its label and its condition. The first is the default.
const FILTERS: [(&str, &str, &str); 7] = [
    ("", "All tables", "true"),
    ("needs_attention", "Needs attention", "band = 'needs_attention'"),
    ("fair", "Fair", "band = 'fair'"),
    ("healthy", "Healthy", "band = 'healthy'"),
    ("unknown", "Not scored", "band = 'unknown'"),
    ("error", "Scan failed", "error IS NOT NULL"),
    ("stale", "Stale", "stale"),
];

/// The columns that the parameter `sort` may name, after a minus for descending. The first is the default.
const SORTS: [&str; 9] = [
    "score",
    "full_name",
    "fragmentation_score",
    "snapshots_score",
    "metadata_score",
    "storage_score",
    "data_bytes",
    "data_files",
    "reclaimable_bytes",
];

#[derive(Template)]
#[template(path = "tables.html")]
struct Tables {
    frame: Frame,
    listing: Listing,
    sort: &'static str,
    descending: bool,
}

impl Tables {
    /// A heading's link: the column in its usual direction, or reversed if the list is sorted by it already.
    fn sort_link(&self, column: &str) -> String {
        let largest_first = !column.ends_with("score") && column != "full_name";
        let descending = if column == self.sort { !self.descending } else { largest_first };
        self.frame.with("sort", &format!("{}{column}", if descending { "-" } else { "" }))
    }

    fn aria_sort(&self, column: &str) -> &'static str {
        match (column == self.sort, self.descending) {
            (false, _) => "none",
            (true, false) => "ascending",
            (true, true) => "descending",
        }
    }
}

pub async fn page(frame: Frame) -> Page {
    let (show, asked) = (frame.query.get("show"), frame.query.get("sort"));
    let (_, _, filter) = FILTERS.into_iter().find(|(name, ..)| *name == show).unwrap_or(FILTERS[0]);
    let sort = SORTS.into_iter().find(|column| *column == asked.trim_start_matches('-')).unwrap_or(SORTS[0]);
    let descending = asked.starts_with('-');

    let source = format!(
        "icepatrol.table_health WHERE {IN_SCOPE} AND {filter} AND ($4::text IS NULL
         OR strpos(lower(catalog || '.' || namespace || '.' || table_name), lower($4)) > 0
         OR full_name = $4 OR lower(owner) = lower($4))"
    );
    let direction = if descending { "DESC" } else { "ASC" };
    let order = format!("{sort} {direction} NULLS LAST, data_bytes DESC NULLS LAST, table_id");
    let listing = Listing::fetch(&frame, COLUMNS, &source, &order, &frame.args(&["q"]), 50).await?;
    render(&Tables { frame, listing, sort, descending })
}
