//! `icepatrol catalog`.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use console::style;
use serde_json::json;

use super::Session;
use super::args::CatalogCommand;
use super::output::{self, number, plain, say, shell_word, when};
use crate::catalog::{self, CatalogConfig};
use crate::db::Db;
use crate::secret;

pub async fn run(session: &Session, command: CatalogCommand) -> Result<()> {
    match command {
        CatalogCommand::Add { name, source, workspace, options, no_check } => {
            let config = catalog::normalise(name.trim(), &source, parse_options(&options)?)?;
            if !no_check {
                let report =
                    |step: &str, found: &str| say!("{} {step}: {}", style("ok").green(), plain(&secret::scrub(found)));
                catalog::check(&config, report).await.with_context(|| format!("{} was not added", config.name))?;
            }
            add(&session.db, &config, &workspace).await?;
            say!(
                "Added {}. Scan it with `icepatrol scan {}`.",
                plain(&config.name),
                shell_word(&target_of(&config.name))
            );
        }
        CatalogCommand::List => list(session).await?,
        CatalogCommand::Remove { name } => {
            remove(&session.db, &name).await?;
            say!("Removed {}. Its files were not touched.", plain(&name));
        }
    }
    Ok(())
}

pub async fn add(db: &Db, config: &CatalogConfig, workspace: &str) -> Result<()> {
    let args = [json!(config.name), json!(config.source), json!(workspace), json!(config.options)];
    db.call("icepatrol.add_catalog($1, $2, $3, $4)", &args).await
}

pub async fn remove(db: &Db, name: &str) -> Result<()> {
    db.call("icepatrol.remove_catalog($1)", &[json!(name)]).await
}

/// A catalog's name as a target.
pub fn target_of(name: &str) -> String {
    if name.contains(['.', '"']) { format!("\"{}\"", name.replace('"', "\"\"")) } else { name.to_owned() }
}

/// Not left to clap, whose error would echo a value that may be a secret.
pub fn parse_options(options: &[String]) -> Result<BTreeMap<String, String>> {
    let pairs = options.iter().enumerate().map(|(index, option)| {
        let pair = option.split_once('=').filter(|(key, _)| !key.trim().is_empty());
        let (key, value) = pair.with_context(|| format!("option {} is not written as -o KEY=VALUE", index + 1))?;
        Ok((key.trim().to_owned(), value.trim().to_owned()))
    });
    pairs.collect()
}

async fn list(session: &Session) -> Result<()> {
    let Some(catalogs) = output::report(session, "SELECT * FROM icepatrol.catalogs ORDER BY name", &[]).await? else {
        return Ok(());
    };
    if catalogs.is_empty() {
        say!("No catalog is registered. Add one with `icepatrol catalog add NAME SOURCE`.");
        return Ok(());
    }
    let rows = catalogs.iter().map(|row| {
        let listed = when(row, "discovered_at") + if row.flag("paused") { " (paused)" } else { "" };
        vec![
            plain(row.text("name")),
            plain(row.text("workspace")),
            number(row, "table_count"),
            listed,
            plain(row.text("source")),
        ]
    });
    output::print_table(&["NAME", "WORKSPACE", ">TABLES", "LISTED", "SOURCE"], rows);
    for row in catalogs.iter().filter(|row| row.maybe_text("error").is_some()) {
        say!("\n{} {}", style("Error in").red(), plain(row.text("name")));
        output::print_wrapped(2, row.text("error"));
    }
    Ok(())
}
