//! Admin: the profile, every setting with its source, and overrides by target.

use askama::Template;
use serde_json::json;

use super::form::{Blame, Form, Outcome, Refused};
use super::frame::Frame;
use super::listing::Listing;
use super::page::{Page, render};
use super::show::{Show, words};
use crate::db::Row;
use crate::units;

const PROFILES: [(&str, &str); 3] = [
    ("conservative", "Keeps more history, and advises late."),
    ("balanced", "Suits most lakehouses."),
    ("aggressive", "Keeps tables lean, and advises early."),
];

/// Each setting that the target can have, with `own` for the value that is set on the target itself.
const SETTINGS: &str = "SELECT s.*, t.name AS target, t.table_id, p.display, p.source, o.display AS own
    FROM icepatrol.settings s JOIN icepatrol.policy_for($1) p USING (setting) CROSS JOIN icepatrol.find_target($1) t
    LEFT JOIN icepatrol.policy_overrides o ON o.setting = s.setting
        AND o.target IS NOT DISTINCT FROM t.name AND o.table_id IS NOT DISTINCT FROM t.table_id
    WHERE t.name IS NULL OR s.level = 'table'
        OR s.level = 'catalog' AND t.name IN (SELECT name FROM icepatrol.catalogs)
    ORDER BY replace(s.setting, '_bad', '_worst')";

#[derive(Template)]
#[template(path = "policy.html")]
struct Policy {
    frame: Frame,
    settings: Vec<Row>,
    profile: Row,
    overrides: Listing,
}

impl Policy {
    /// Empty for the whole deployment.
    fn target(&self) -> &str {
        self.frame.query.filled("target").unwrap_or_default()
    }

    fn may_edit(&self) -> bool {
        if self.target().is_empty() { self.frame.may_everywhere("set_policy") } else { self.frame.may("set_policy") }
    }

    /// A setting's value in a profile.
    fn preset(&self, profile: &str, setting: &str) -> &str {
        self.settings.iter().find(|row| row.is("setting", setting)).map_or("", |row| row.text(profile))
    }
}

pub async fn page(frame: Frame) -> Page {
    let target = [json!(frame.query.filled("target"))];
    let source = "icepatrol.policy_overrides WHERE target IS NOT NULL";
    let (mut settings, overrides) = tokio::try_join!(
        frame.db.rows(SETTINGS, &target),
        Listing::fetch(&frame, "*", source, "target, table_id, setting", &[], 25),
    )?;
    let profile = settings.extract_if(.., |row| row.is("setting", "profile")).next().unwrap_or_default();
    render(&Policy { frame, settings, profile, overrides })
}

/// Saves each field `NAME` that differs from its hidden `was.NAME`. A blank one is inherited again.
pub async fn save(form: Form) -> Outcome {
    let (fields, target) = (&form.fields, json!(form.fields.filled("target")));
    let shown = fields.0.iter().filter_map(|(name, was)| Some((name.strip_prefix("was.")?, was.trim())));
    let mut waiting: Vec<&str> =
        shown.filter(|(name, was)| fields.get(name).trim() != *was).map(|(name, _)| name).collect();
    let changes = waiting.len();

    // Thresholds must stay in order, so one may be accepted only after another: go round while any gets through.
    loop {
        let mut failures = Vec::new();
        for &name in &waiting {
            let args = [target.clone(), json!(name), json!(fields.get(name))];
            let call = match fields.filled(name) {
                Some(_) => "icepatrol.set_policy($1, $2, $3)",
                None => "icepatrol.reset_policy($1, $2)",
            };
            if let Err(refused) = form.db.call(call, &args).await.blame(name) {
                failures.push((name, refused));
            }
        }
        if failures.is_empty() {
            break;
        } else if failures.len() == waiting.len() {
            let status = failures[0].1.status;
            let mut errors: Vec<_> = failures.into_iter().flat_map(|(_, refused)| refused.errors).collect();
            errors.dedup();
            if changes > waiting.len() {
                errors.push((String::new(), "The other changes were saved.".to_owned()));
            }
            return Err(Refused { errors, status });
        }
        waiting = failures.into_iter().map(|(name, _)| name).collect();
    }
    form.done(&match changes {
        0 => "Nothing had changed.".to_owned(),
        _ => format!("Saved {}. Scores and advice follow at once.", units::count(changes as i64, "setting")),
    })
}

pub async fn add_override(form: Form) -> Outcome {
    let args = ["target", "setting", "value"].map(|name| json!(form.fields.get(name)));
    if form.fields.filled("target").is_none() {
        return Err(Refused::field("target", "Name a catalog, a namespace or a table, such as prod.sales."));
    }
    let target: String = form.db.value("(SELECT name FROM icepatrol.find_target($1))", &args).await.blame("target")?;
    let value: String = form.db.value("icepatrol.set_policy($1, $2, $3)", &args).await.blame("value")?;
    form.done(&format!("{} is now {value} on {target}.", form.fields.get("setting")))
}

pub async fn remove_override(form: Form) -> Outcome {
    let args = ["target", "setting"].map(|name| json!(form.fields.get(name)));
    form.db.call("icepatrol.reset_policy($1, $2)", &args).await?;
    form.done(&format!("{} is inherited again.", form.fields.get("setting")))
}
