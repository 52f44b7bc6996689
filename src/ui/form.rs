//! Posted forms, and the two ways in which one ends.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use url::form_urlencoded;

use crate::db::{Db, Unavailable, code_of};
use crate::secret;

/// Carries "Saved" across a redirect. In the URL, anyone could put words on the page with a link.
pub const NOTICE_COOKIE: &str = "icepatrol_notice";

/// The fields of a form or of a query string.
#[derive(Clone, Default)]
pub struct Fields(pub Vec<(String, String)>);

impl Fields {
    pub fn parse(encoded: &[u8]) -> Fields {
        Fields(form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub fn find(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// Empty if it is absent.
    pub fn get(&self, name: &str) -> &str {
        self.find(name).unwrap_or_default()
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.get(name) == value
    }

    /// `None` if it is absent or blank.
    pub fn filled(&self, name: &str) -> Option<&str> {
        self.find(name).filter(|value| !value.trim().is_empty())
    }
}

/// A form that has passed the guard.
#[derive(Clone)]
pub struct Form {
    pub db: Db,
    pub fields: Fields,
}

impl Form {
    /// Back to the page that the form was on.
    pub fn done(&self, notice: &str) -> Outcome {
        let notice: String = notice.chars().take(250).collect();
        let notice = utf8_percent_encode(&notice, NON_ALPHANUMERIC);
        let cookie = format!("{NOTICE_COOKIE}={notice}; Path=/; Max-Age=60; HttpOnly; SameSite=Lax");
        Ok(([(header::SET_COOKIE, cookie)], Redirect::to(local_path(self.fields.get("back")))).into_response())
    }
}

impl<S: Sync> FromRequestParts<S> for Form {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Form, StatusCode> {
        parts.extensions.remove().ok_or(StatusCode::FORBIDDEN)
    }
}

pub type Outcome = Result<Response, Refused>;

pub fn go_to(path: &str) -> Outcome {
    Ok(Redirect::to(path).into_response())
}

/// Why a form was not accepted. The guard answers with the form's page again.
#[derive(Clone)]
pub struct Refused {
    /// A field's name, or "" for the form as a whole, and a sentence.
    pub errors: Vec<(String, String)>,
    pub status: StatusCode,
}

impl Refused {
    pub fn field(name: &str, message: &str) -> Refused {
        Refused { errors: vec![(name.to_owned(), message.to_owned())], status: StatusCode::UNPROCESSABLE_ENTITY }
    }

    /// Blames the field, unless the login or the database is at fault.
    pub fn blaming(name: &str, error: &anyhow::Error) -> Refused {
        let message = secret::scrub(&format!("{}.", format!("{error:#}").trim_end_matches('.')));
        let message = if message.ends_with("?.") { &message[..message.len() - 1] } else { &message };
        let status = match code_of(error) {
            Some("42501") => StatusCode::FORBIDDEN,
            _ if error.is::<Unavailable>() => StatusCode::SERVICE_UNAVAILABLE,
            _ => return Refused::field(name, message),
        };
        Refused { status, ..Refused::field("", message) }
    }
}

impl From<anyhow::Error> for Refused {
    fn from(error: anyhow::Error) -> Refused {
        Refused::blaming("", &error)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let mut response = self.status.into_response();
        response.extensions_mut().insert(self);
        response
    }
}

pub trait Blame<T> {
    fn blame(self, field: &str) -> Result<T, Refused>;
}

impl<T> Blame<T> for anyhow::Result<T> {
    fn blame(self, field: &str) -> Result<T, Refused> {
        self.map_err(|error| Refused::blaming(field, &error))
    }
}

/// A refused form, on its way back to its page.
#[derive(Clone)]
pub struct Retry {
    pub typed: Fields,
    pub refused: Refused,
}

/// The path if it stays on this site, or else the front page.
pub fn local_path(path: &str) -> &str {
    let plain = path.bytes().all(|byte| byte.is_ascii_graphic());
    if plain && path.starts_with('/') && !path[1..].starts_with(['/', '\\']) { path } else { "/" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_form_leads_back_only_to_this_site() {
        assert_eq!(local_path("/tables?q=a%20b"), "/tables?q=a%20b");
        for elsewhere in ["", "//example.com", "/\\example.com", "/\t/example.com", "https://example.com", "é"] {
            assert_eq!(local_path(elsewhere), "/", "{elsewhere}");
        }
    }
}
