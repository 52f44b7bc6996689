//! The feed of recommendations, with dismiss and reopen.

use askama::Template;
use axum::extract::Path;
use chrono::NaiveDate;
use serde_json::json;

use super::form::{Blame, Form, Outcome, Refused};
use super::frame::{Frame, IN_SCOPE};
use super::listing::Listing;
use super::page::{Page, render};
use super::show::Show;
use crate::db::Row;

pub const COLUMNS: &str = "recommendation_id, table_id, full_name, kind, status, severity, confidence, rationale,
    estimated_impact, opened_at";

#[derive(Template)]
#[template(path = "feed.html")]
struct Feed {
    frame: Frame,
    status: &'static str,
    kinds: Vec<Row>,
    listing: Listing,
}

impl Feed {
    fn is_filtered(&self) -> bool {
        ["severity", "kind", "q"].iter().any(|name| self.frame.query.filled(name).is_some())
    }
}

pub async fn page(frame: Frame) -> Page {
    let (status, view, columns, order) = match frame.query.get("status") {
        "dismissed" => ("dismissed", "recommendations", "*", "dismissed_at DESC, recommendation_id"),
        "resolved" => ("resolved", "recommendations", "*", "resolved_at DESC, recommendation_id"),
        _ => ("open", "recommendation_feed", COLUMNS, "rank"),
    };
    let source = format!(
        "icepatrol.{view} WHERE status = '{status}' AND {IN_SCOPE} AND ($4::text IS NULL OR severity = $4)
         AND ($5::text IS NULL OR kind = $5)
         AND ($6::text IS NULL OR strpos(lower(full_name), lower($6)) > 0 OR lower(owner) = lower($6))"
    );
    let kinds = format!(
        "SELECT DISTINCT kind FROM icepatrol.recommendations WHERE {IN_SCOPE}
         UNION SELECT $5::text WHERE $5::text IS NOT NULL ORDER BY 1"
    );
    let args = frame.args(&["severity", "kind", "q"]);
    let (listing, kinds) =
        tokio::try_join!(Listing::fetch(&frame, columns, &source, order, &args, 25), frame.db.rows(&kinds, &args))?;
    render(&Feed { frame, status, kinds, listing })
}

pub async fn dismiss(Path(id): Path<i64>, form: Form) -> Outcome {
    let until = form.fields.filled("until").map(|day| day.trim().parse::<NaiveDate>()).transpose();
    let until = until.map_err(|_| Refused::field("until", "Write a date such as 2030-01-31, or leave it empty."))?;
    let is_past = until.is_some_and(|day| day <= chrono::Utc::now().date_naive());
    let args = [json!(id), json!(form.fields.filled("reason")), json!(until.map(|day| format!("{day} 00:00Z")))];
    form.db.call("icepatrol.dismiss($1, $2, $3)", &args).await.blame(if is_past { "until" } else { "reason" })?;
    form.done(&match until {
        Some(day) => format!("Dismissed until {day}."),
        None => "Dismissed. It comes back if it gets worse.".to_owned(),
    })
}

pub async fn reopen(Path(id): Path<i64>, form: Form) -> Outcome {
    form.db.call("icepatrol.reopen($1)", &[json!(id)]).await?;
    form.done("Reopened. It is back in the feed.")
}
