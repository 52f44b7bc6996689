//! `icepatrol policy`.

use anyhow::Result;
use console::style;
use serde_json::json;

use super::Session;
use super::args::PolicyCommand;
use super::output::{self, plain, say};
use crate::db::Row;

pub async fn run(session: &Session, command: PolicyCommand) -> Result<()> {
    let db = &session.db;
    match command {
        PolicyCommand::Show(on) => {
            let rows = output::report(session, "SELECT * FROM icepatrol.policy_for($1)", &[json!(on.target)]).await?;
            if let Some(rows) = rows {
                output::print_table(&["SETTING", "VALUE", "SOURCE"], rows.iter().map(cells));
            }
        }
        PolicyCommand::Set { setting, value, on } => {
            let args = [json!(on.target), json!(setting), json!(value.join(" "))];
            let understood: String = db.value("icepatrol.set_policy($1, $2, $3)", &args).await?;
            let now = in_force(session, on.target.as_deref(), &setting).await?;
            say!("Set {} to {understood} on {}.", now.text("setting"), place(&now));
            if now.text("source") == "table property" {
                say!("The table's own property keeps more, so {} stays in force.", now.text("display"));
            }
        }
        PolicyCommand::Reset { setting, on } => {
            db.call("icepatrol.reset_policy($1, $2)", &[json!(on.target), json!(setting)]).await?;
            let now = in_force(session, on.target.as_deref(), &setting).await?;
            say!(
                "{} on {} is now {} ({}).",
                now.text("setting"),
                place(&now),
                now.text("display"),
                plain(now.text("source"))
            );
        }
    }
    Ok(())
}

async fn in_force(session: &Session, target: Option<&str>, typed: &str) -> Result<Row> {
    let query =
        r"SELECT * FROM icepatrol.policy_for($1) WHERE setting = regexp_replace(lower(btrim($2)), '[-\s]+', '_', 'g')";
    Ok(session.db.row(query, &[json!(target), json!(typed)]).await?.unwrap_or_default())
}

fn place(row: &Row) -> String {
    plain(row.maybe_text("full_name").unwrap_or("the deployment"))
}

fn cells(row: &Row) -> Vec<String> {
    let source = plain(row.text("source"));
    let inherited = source == "default" || source.starts_with("profile");
    let source = if inherited { style(source).dim() } else { style(source).cyan() };
    vec![row.text("setting").to_owned(), row.text("display").to_owned(), source.to_string()]
}
