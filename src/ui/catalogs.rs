//! Admin: the catalogs.

use askama::Template;
use serde_json::{Map, Value, json};

use super::form::{Form, Outcome, Refused, go_to};
use super::frame::Frame;
use super::page::{Page, render};
use super::show::{Show, target_part};
use crate::db::Row;

#[derive(Template)]
#[template(path = "catalogs.html")]
struct Catalogs {
    frame: Frame,
    catalogs: Vec<Row>,
}

pub async fn page(frame: Frame) -> Page {
    let catalogs = frame.db.rows("SELECT * FROM icepatrol.catalogs ORDER BY workspace, name", &[]).await?;
    render(&Catalogs { frame, catalogs })
}

/// Registers it and scans it: only a worker can tell whether it can be reached.
pub async fn add(form: Form) -> Outcome {
    let (fields, name) = (&form.fields, form.fields.get("name").trim());
    let options = parse_options(fields.get("options"))?;
    let args = [json!(name), json!(fields.get("source")), json!(fields.get("workspace")), options];
    // add_catalog would replace an existing catalog's options, which nobody expects of "Add".
    if form.db.value("EXISTS (SELECT FROM icepatrol.catalogs WHERE name = $1)", &args).await? {
        return Err(Refused::field("name", "A catalog of this name exists. Choose another name."));
    }
    if let Err(error) = form.db.call("icepatrol.add_catalog($1, $2, $3, $4)", &args).await {
        let message = error.to_string();
        let field = match message.split(' ').collect::<Vec<_>>()[..] {
            ["option" | "options", ..] => "options",
            [_, "source", ..] => "source",
            _ => "name",
        };
        return Err(Refused::blaming(field, &error));
    }
    let request: i64 = form.db.value("icepatrol.scan_now($1)", &[json!(target_part(name))]).await?;
    go_to(&format!("/scans/{request}"))
}

pub async fn remove(form: Form) -> Outcome {
    let name = form.fields.get("name");
    form.db.call("icepatrol.remove_catalog($1)", &[json!(name)]).await?;
    form.done(&format!("Removed {name}. No file was touched."))
}

fn parse_options(text: &str) -> Result<Value, Refused> {
    let mut options = Map::new();
    for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        let Some((key, value)) = line.split_once('=').filter(|(key, _)| !key.trim().is_empty()) else {
            return Err(Refused::field("options", &format!("Line {} is not KEY=VALUE.", index + 1)));
        };
        options.insert(key.trim().to_owned(), json!(value.trim()));
    }
    Ok(options.into())
}
