//! HTML responses, and the page that stands in when one cannot be given.

use askama::Template;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};

use super::form::NOTICE_COOKIE;
use crate::db::{Unavailable, code_of};
use crate::secret;

pub type Page = Result<Response, Problem>;

pub fn render(template: &impl Template) -> Page {
    let html = template.render().map_err(anyhow::Error::from)?;
    let notice_shown = [(header::SET_COOKIE, format!("{NOTICE_COOKIE}=; Path=/; Max-Age=0"))];
    Ok((notice_shown, Html(html)).into_response())
}

pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let pairs =
        headers.get_all(header::COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs
        .filter_map(|pair| str::from_utf8(pair).ok())
        .find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}

#[derive(Template)]
#[template(path = "problem.html")]
pub struct Problem {
    status: StatusCode,
    title: &'static str,
    advice: String,
    cause: String,
}

impl Problem {
    pub fn new(status: StatusCode, title: &'static str, advice: impl Into<String>) -> Problem {
        Problem { status, title, advice: advice.into(), cause: String::new() }
    }

    pub fn not_found(advice: impl Into<String>) -> Problem {
        Problem::new(StatusCode::NOT_FOUND, "Not found", advice)
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Problem {
        let problem = match code_of(&error) {
            Some("42501") => Problem::new(
                StatusCode::FORBIDDEN,
                "This login may not read icepatrol",
                "Grant it icepatrol_reader, icepatrol_operator or icepatrol_admin.",
            ),
            Some("P0002" | "42P08" | "22023") => Problem::not_found("Check the name, and try again."),
            _ if error.is::<Unavailable>() => Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "The database did not answer",
                "Check that Postgres is running, then reload this page.",
            ),
            _ => Problem::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                "This page could not be built",
                "If icepatrol has just been upgraded, run `icepatrol migrate`.",
            ),
        };
        if problem.status.is_server_error() {
            tracing::warn!("a page failed: {error:#}");
        }
        Problem { cause: secret::scrub(&format!("{error:#}")), ..problem }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Html(self.render().unwrap_or_default())).into_response()
    }
}
