//! Lakehouse Health for everything, a workspace, a catalog or a namespace; and the list of namespaces.

use askama::Template;
use serde_json::json;

use super::chart::{Line, Unit};
use super::frame::{Frame, IN_SCOPE};
use super::listing::Listing;
use super::page::{Page, Problem, render};
use super::show::{DIMENSIONS, Show};
use super::{feed, tables};
use crate::db::Row;

const WORST_FIRST: &str = "score NULLS LAST, data_bytes DESC NULLS LAST, workspace, catalog, namespace";

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    frame: Frame,
    health: Row,
    trend: Line,
    workspaces: Vec<Row>,
    namespaces: Vec<Row>,
    tables: Vec<Row>,
    advice: Vec<Row>,
    failing_catalogs: Vec<Row>,
}

#[derive(Template)]
#[template(path = "welcome.html")]
struct Welcome {
    frame: Frame,
}

#[derive(Template)]
#[template(path = "namespaces.html")]
struct Namespaces {
    frame: Frame,
    listing: Listing,
}

pub async fn page(frame: Frame) -> Page {
    if frame.workspaces().is_empty() {
        return render(&Welcome { frame });
    }
    // Today's rollups read every table, so they are asked for once, together with the history.
    let rollups = format!(
        "WITH rollups AS MATERIALIZED (
            SELECT day AS at, * FROM icepatrol.rollup_history WHERE {IN_SCOPE}
            AND (level = $4 OR day = date_trunc('day', now(), 'UTC')))
        (SELECT * FROM rollups WHERE level = $4 ORDER BY day)
        UNION ALL (SELECT * FROM rollups WHERE level = 'workspace' AND level <> $4 ORDER BY {WORST_FIRST})
        UNION ALL (SELECT * FROM rollups WHERE level = 'namespace' AND level <> $4 ORDER BY {WORST_FIRST} LIMIT 6)"
    );
    let tables = format!(
        "SELECT {} FROM icepatrol.table_health WHERE {IN_SCOPE} AND (band <> 'healthy' OR error IS NOT NULL)
         ORDER BY score NULLS LAST, data_bytes DESC NULLS LAST, table_id LIMIT 6",
        tables::COLUMNS
    );
    let advice =
        format!("SELECT {} FROM icepatrol.recommendation_feed WHERE {IN_SCOPE} ORDER BY rank LIMIT 5", feed::COLUMNS);
    let failing = "SELECT name, error FROM icepatrol.catalogs WHERE error IS NOT NULL
        AND ($1::text IS NULL OR workspace = $1) AND ($2::text IS NULL OR catalog = $2) ORDER BY name LIMIT 3";
    let (db, args) = (&frame.db, [frame.args(&[]), vec![json!(frame.level())]].concat());
    let (rollups, tables, advice, failing_catalogs) = tokio::try_join!(
        db.rows(&rollups, &args),
        db.rows(&tables, &args),
        db.rows(&advice, &args),
        db.rows(failing, &args)
    )?;

    let (history, parts): (Vec<_>, Vec<_>) = rollups.into_iter().partition(|row| row.is("level", frame.level()));
    let (workspaces, namespaces) = parts.into_iter().partition(|row| row.is("level", "workspace"));
    let Some(health) = history.last().cloned() else {
        return Err(Problem::not_found(format!("This login sees no {} of that name.", frame.level())));
    };
    let trend = Line::new(&history, "score", Unit::Score);
    render(&Overview { frame, health, trend, workspaces, namespaces, tables, advice, failing_catalogs })
}

pub async fn namespaces(frame: Frame) -> Page {
    let source = format!(
        "icepatrol.namespace_health WHERE {IN_SCOPE}
         AND ($4::text IS NULL OR strpos(lower(catalog || '.' || namespace), lower($4)) > 0)"
    );
    let listing = Listing::fetch(&frame, "*", &source, WORST_FIRST, &frame.args(&["q"]), 50).await?;
    render(&Namespaces { frame, listing })
}
