//! Which database a command uses, and the commands about the database itself.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::output::{complain, say};
use crate::db::Db;
use crate::db::embedded::Server;
use crate::db::migrate::{self, Outcome};

const CONNECTIONS: u32 = 4;

/// The given database, or else the private one, created and migrated as needed.
pub async fn open(url: Option<&str>) -> Result<Db> {
    let Some(url) = url else { return open_private(&Server::locate()?.start().await?).await };
    let db = Db::connect(url, CONNECTIONS).await?;
    migrate::require_installed(&db).await?;
    Ok(db)
}

async fn open_private(url: &str) -> Result<Db> {
    let db = Db::connect(url, CONNECTIONS).await?;
    migrate::migrate(&db).await?;
    Ok(db)
}

/// Like [`open`], but never creates the private database: a pod that lacks its URL must fail, not work alone.
pub async fn open_existing(url: Option<&str>) -> Result<Db> {
    if let Some(url) = url {
        return Db::connect(url, CONNECTIONS).await;
    }
    let server = Server::locate()?;
    if !server.exists() {
        bail!(
            "no database is given: set ICEPATROL_DATABASE_URL or --database-url. To use a private one on this machine, \
             create it first with `icepatrol db url`"
        );
    }
    open_private(&server.start().await?).await
}

pub async fn migrate(url: Option<&str>) -> Result<()> {
    match migrate_and_warn(&open_existing(url).await?).await? {
        Outcome::Migrated => say!("The database was migrated."),
        Outcome::AlreadyCurrent => say!("The database is up to date."),
        Outcome::Newer => say!("A newer release has migrated the database. This one can use it as it is."),
    }
    Ok(())
}

pub async fn migrate_and_warn(db: &Db) -> Result<Outcome> {
    let report = migrate::migrate(db).await?;
    if !report.missing_roles.is_empty() {
        complain(
            "warning",
            "this login may not create roles, so only it can use icepatrol for now. Have an administrator run these \
             statements, then run `icepatrol migrate` again:",
        );
        report.missing_roles.iter().for_each(|statement| say!("{statement}"));
    }
    Ok(report.outcome)
}

pub async fn print_url(url: Option<&str>) -> Result<()> {
    match url {
        Some(url) => say!("{url}"),
        None => {
            let url = Server::locate()?.start().await?;
            open_private(&url).await?;
            say!("{url}");
        }
    }
    Ok(())
}

pub fn stop() -> Result<()> {
    if Server::locate()?.stop()? {
        say!("The private Postgres is stopped. The next command starts it again.");
    } else {
        say!("The private Postgres is not running.");
    }
    Ok(())
}

/// A target as the database understood it.
pub struct Target {
    /// `None` for everything.
    pub name: Option<String>,
    pub table_id: Option<i64>,
    prefix: Option<String>,
}

impl Target {
    /// A condition on any view of tables, to go with [`Target::args`].
    pub const FILTER: &str = "(table_id = $1 OR starts_with(full_name, $2))";

    pub async fn find(db: &Db, typed: Option<&str>) -> Result<Target> {
        let row = db.row("SELECT * FROM icepatrol.find_target($1)", &[json!(typed)]).await?.unwrap_or_default();
        let text = |column| row.maybe_text(column).map(str::to_owned);
        Ok(Target { name: text("name"), table_id: row.int("table_id"), prefix: text("prefix") })
    }

    pub fn args(&self) -> [Value; 2] {
        [json!(self.table_id), json!(self.prefix)]
    }

    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or("everything")
    }
}
