//! The dashboard. It may use only the public views and functions, so it can do only what its login can, and a
//! person who has signed in only what their groups can.
//!
//! A GET handler takes a [`context::PageContext`] and renders a file of `templates/`. A POST handler takes a
//! [`form::Form`], which only [`guard`] creates. It ends in a redirect, or in the same page with its errors.

mod abandoned;
mod access;
mod audit;
mod catalogs;
mod chart;
mod clustering;
mod config;
mod context;
mod dimensions;
mod dismissals;
mod feed;
mod filters;
mod form;
mod guard;
mod notice;
mod overview;
mod page;
mod paging;
mod plans;
mod policy;
mod problems;
mod recent;
mod scanning;
mod scope;
mod search;
mod sign_in;
mod storage;
mod table;
mod tables;
mod undo;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::http::header;
use axum::routing::{get, post};
use axum::{Router, middleware};
pub use guard::AllowedHosts;
pub use sign_in::{OidcOptions, Provider, SignIn};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::db::Db;

const CONNECTIONS: u32 = 8;
const QUERY_TIME_LIMIT: Duration = Duration::from_secs(300);

/// The static files: path, media type and content.
const ASSETS: [(&str, &str, &str); 3] = [
    (
        "/assets/style.css",
        "text/css; charset=utf-8",
        concat!(include_str!("../../templates/assets/base.css"), include_str!("../../templates/assets/parts.css")),
    ),
    ("/assets/app.js", "text/javascript; charset=utf-8", include_str!("../../templates/assets/app.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("../../templates/assets/icon.svg")),
];

#[derive(Clone)]
struct App {
    db: Db,
    hosts: Arc<AllowedHosts>,
    sign_in: Arc<SignIn>,
    /// This process also runs a worker. Pages then say to restart it with --allow-apply, not to start another.
    runs_worker: bool,
}

pub async fn serve(
    socket: TcpListener,
    db: &Db,
    hosts: AllowedHosts,
    sign_in: SignIn,
    runs_worker: bool,
    shutdown: CancellationToken,
) -> Result<()> {
    let app = App {
        db: db.separate(CONNECTIONS, QUERY_TIME_LIMIT),
        hosts: Arc::new(hosts),
        sign_in: Arc::new(sign_in),
        runs_worker,
    };
    // The guard sits outside the routing, so that it can answer a rejected POST with another route's page.
    let guarded = Router::new()
        .fallback_service(routes().with_state(app.clone()))
        .layer(middleware::from_fn_with_state(app, guard::check));
    Ok(axum::serve(socket, guarded).with_graceful_shutdown(shutdown.cancelled_owned()).await?)
}

fn routes() -> Router<App> {
    let pages = Router::new()
        .route("/", get(overview::page))
        .route("/namespaces", get(overview::namespaces))
        .route("/tables", get(tables::page))
        .route("/tables/{id}", get(table::page))
        .route("/tables/{id}/check", post(problems::check))
        .route("/repairs", post(problems::plan_repair))
        .route("/rewrites", post(plans::create_rewrite))
        .route("/recommendations", get(feed::page))
        .route("/recommendations/{id}/dismiss", post(feed::dismiss))
        .route("/recommendations/{id}/reopen", post(feed::reopen))
        .route("/plans", get(plans::list).post(plans::create))
        .route("/plans/{id}", get(plans::page))
        .route("/plans/{id}/apply", post(plans::apply))
        .route("/plans/{id}/cancel", post(plans::cancel))
        .route("/plans/{id}/discard", post(plans::discard))
        .route("/plans/{id}/rollback", post(undo::rollback))
        .route("/trash/restore", post(undo::restore))
        .route("/storage", get(storage::page))
        .route("/abandoned", get(abandoned::page).post(abandoned::plan_removal))
        .route("/scans", post(scanning::scan_now))
        .route("/scans/{id}", get(scanning::progress))
        .route("/scans/{id}/cancel", post(scanning::cancel))
        .route("/admin", get(scanning::page))
        .route("/admin/schedule", post(scanning::set_schedule))
        .route("/admin/pause", post(scanning::pause))
        .route("/admin/resume", post(scanning::resume))
        .route("/admin/policy", get(policy::page).post(policy::save))
        .route("/admin/overrides", post(policy::add_override))
        .route("/admin/overrides/remove", post(policy::remove_override))
        .route("/admin/catalogs", get(catalogs::page).post(catalogs::add))
        .route("/admin/catalogs/edit", get(catalogs::edit_page).post(catalogs::edit))
        .route("/admin/catalogs/remove", post(catalogs::remove))
        .route("/admin/config.toml", get(config::download))
        .route("/admin/access", get(access::page).post(access::grant))
        .route("/admin/access/revoke", post(access::revoke))
        .route("/admin/audit", get(audit::page))
        .route("/healthz", get("ok\n"));
    ASSETS.into_iter().fold(pages, |routes, (path, media_type, content)| {
        let headers = [(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "max-age=300")];
        routes.route(path, get((headers, content)))
    })
}
