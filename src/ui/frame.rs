//! What every page has around its own content: the address, what the login may do, and how the last form ended.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::form_urlencoded::Serializer;

use super::App;
use super::form::{Fields, NOTICE_COOKIE, Retry};
use super::page::{Problem, cookie};
use crate::db::{Db, Row};

/// The parameters that narrow a page to a part of the lakehouse, widest first. They are the views' column names too.
const SCOPE: [&str; 3] = ["workspace", "catalog", "namespace"];
/// A condition on any view with those columns, to go with [`Frame::args`].
pub const IN_SCOPE: &str = "($1::text IS NULL OR workspace = $1) AND ($2::text IS NULL OR catalog = $2) \
                            AND ($3::text IS NULL OR namespace = $3)";

const SITUATION: &str = "SELECT session_user AS login,
    ARRAY(SELECT proname FROM pg_proc WHERE pronamespace = 'icepatrol'::regnamespace
          AND has_function_privilege(oid, 'EXECUTE') AND current_setting('transaction_read_only') = 'off') AS functions,
    EXISTS (SELECT FROM icepatrol.workspace_grants WHERE login = session_user) AS limited,
    ARRAY(SELECT DISTINCT workspace FROM icepatrol.catalogs ORDER BY 1) AS workspaces,
    EXISTS (SELECT FROM icepatrol.pauses WHERE target IS NULL) AS paused,
    EXISTS (SELECT FROM icepatrol.workers) AS can_work,
    EXISTS (SELECT FROM icepatrol.workers WHERE allows_apply) AS can_apply";

pub struct Frame {
    pub db: Db,
    pub path: String,
    pub query: Fields,
    /// The row of [`SITUATION`].
    pub situation: Row,
    pub notice: String,
    pub csrf: String,
    pub has_token: bool,
    pub has_worker: bool,
    retry: Option<Retry>,
}

impl FromRequestParts<App> for Frame {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Frame, Problem> {
        let notice = cookie(&parts.headers, NOTICE_COOKIE).unwrap_or_default();
        Ok(Frame {
            db: app.db.clone(),
            path: parts.uri.path().to_owned(),
            query: Fields::parse(parts.uri.query().unwrap_or_default().as_bytes()),
            notice: percent_decode_str(notice).decode_utf8_lossy().into_owned(),
            situation: app.db.row(SITUATION, &[]).await?.unwrap_or_default(),
            csrf: app.guard.csrf(),
            has_token: app.guard.has_token(),
            has_worker: app.has_worker,
            retry: parts.extensions.remove(),
        })
    }
}

impl Frame {
    /// Whether the login may call this function of the schema `icepatrol`.
    pub fn may(&self, function: &str) -> bool {
        self.list("functions").contains(&function)
    }

    /// The same, for a call on the whole deployment, which a login that is limited to some workspaces cannot make.
    pub fn may_everywhere(&self, function: &str) -> bool {
        self.may(function) && !self.situation.flag("limited")
    }

    pub fn workspaces(&self) -> Vec<&str> {
        self.list("workspaces")
    }

    fn list(&self, column: &str) -> Vec<&str> {
        self.situation.get(column).as_array().into_iter().flatten().filter_map(Value::as_str).collect()
    }

    /// `$1` to `$3` of [`IN_SCOPE`], and then these parameters of the address; NULL where blank.
    pub fn args(&self, more: &[&str]) -> Vec<Value> {
        let scope = SCOPE.iter().map(|name| json!(self.query.filled(name)));
        scope.chain(more.iter().map(|name| json!(self.query.filled(name).map(str::trim)))).collect()
    }

    /// The parts of the scope that are set, as parameters.
    pub fn scope(&self) -> Vec<(&str, &str)> {
        SCOPE.into_iter().filter_map(|name| Some((name, self.query.filled(name)?))).collect()
    }

    /// The scope as a level of `rollup_history`.
    pub fn level(&self) -> &str {
        self.scope().last().map_or("deployment", |(level, _)| level)
    }

    /// A name and a link for each part of the scope.
    pub fn trail(&self) -> Vec<(&str, String)> {
        let scope = self.scope();
        (0..scope.len()).map(|last| (scope[last].1, link(&self.path, &scope[..=last]))).collect()
    }

    /// Whether this page lies under a link of the navigation.
    pub fn is_under(&self, path: &str) -> bool {
        match self.path.split('/').nth(1).unwrap_or_default() {
            "namespaces" => path == "/",
            "scans" => path == "/admin",
            section => path.strip_prefix('/') == Some(section),
        }
    }

    pub fn is_at(&self, path: &str) -> bool {
        self.path == path
    }

    pub fn here(&self) -> String {
        self.changed(&[], &[])
    }

    /// Another page, in the same scope.
    pub fn scoped(&self, path: &str) -> String {
        link(path, &self.scope())
    }

    /// Another page, in the same scope and with one more parameter.
    pub fn scoped_with(&self, path: &str, name: &str, value: &str) -> String {
        link(path, &[self.scope(), vec![(name, value)]].concat())
    }

    /// This page with one parameter changed, from its first row on.
    pub fn with(&self, name: &str, value: &str) -> String {
        self.changed(&[name, "page"], &[(name, value)])
    }

    fn changed(&self, without: &[&str], added: &[(&str, &str)]) -> String {
        let pairs = self.query.0.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let pairs: Vec<_> = pairs.filter(|(name, _)| !without.contains(name)).chain(added.iter().copied()).collect();
        link(&self.path, &pairs)
    }

    pub fn link(&self, path: &str, name: &str, value: &str) -> String {
        link(path, &[(name, value)])
    }

    /// The overview of a row's own workspace, catalog or namespace.
    pub fn overview_of(&self, row: &Row, level: &str) -> String {
        let depth = SCOPE.iter().position(|name| *name == level).unwrap_or(0);
        let first = usize::from(depth > 0 && self.workspaces().len() < 2);
        link("/", &SCOPE[first..=depth].iter().map(|name| (*name, row.text(name))).collect::<Vec<_>>())
    }

    fn retry_of(&self, form: &str) -> Option<&Retry> {
        self.retry.as_ref().filter(|retry| retry.typed.get("form") == form)
    }

    pub fn was_refused(&self, form: &str) -> bool {
        self.retry_of(form).is_some()
    }

    /// What was typed in a field of a form that was refused; otherwise `stored`.
    pub fn typed(&self, form: &str, field: &str, stored: &str) -> String {
        self.retry_of(form).map_or(stored, |retry| retry.typed.get(field)).to_owned()
    }

    /// Whether a radio button or an option is the chosen one.
    pub fn chose(&self, form: &str, field: &str, stored: &str, choice: &str) -> bool {
        self.typed(form, field, stored) == choice
    }

    /// Empty if the field has no error.
    pub fn error(&self, form: &str, field: &str) -> &str {
        let errors = self.retry_of(form).into_iter().flat_map(|retry| &retry.refused.errors);
        errors.filter(|(name, _)| name == field).map(|(_, message)| message.as_str()).next().unwrap_or_default()
    }

    /// Every error, for the top of the page: its form may be gone by now.
    pub fn errors(&self) -> Vec<&str> {
        self.retry.iter().flat_map(|retry| &retry.refused.errors).map(|(_, message)| message.as_str()).collect()
    }
}

fn link(path: &str, pairs: &[(&str, &str)]) -> String {
    let query =
        Serializer::new(String::new()).extend_pairs(pairs.iter().filter(|(_, value)| !value.is_empty())).finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}
