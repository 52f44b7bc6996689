//! Opens the database for a command. Also `icepatrol migrate` and `icepatrol db`.

use anyhow::{Result, bail};

use super::output::{outln, print_warning};
use crate::db::Db;
use crate::db::embedded::Server;
use crate::db::migrate::{self, Outcome};

const CONNECTIONS: u32 = 4;

/// Opens the given database, or else the private one, which is created and migrated as needed.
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
        Outcome::Migrated => outln!("The database was migrated."),
        Outcome::AlreadyCurrent => outln!("The database is up to date."),
        Outcome::Newer => outln!("A newer release has migrated the database. This one can use it as it is."),
    }
    Ok(())
}

/// Migrates the database, and prints the statements for any roles that this login may not create.
pub async fn migrate_and_warn(db: &Db) -> Result<Outcome> {
    let report = migrate::migrate(db).await?;
    if !report.missing_roles.is_empty() {
        print_warning(
            "this login may not create roles, so only it can use icepatrol for now. Have an administrator run these \
             statements, then run `icepatrol migrate` again:",
        );
        report.missing_roles.iter().for_each(|statement| outln!("{statement}"));
    }
    Ok(report.outcome)
}

pub async fn print_url(url: Option<&str>) -> Result<()> {
    match url {
        Some(url) => outln!("{url}"),
        None => {
            let url = Server::locate()?.start().await?;
            open_private(&url).await?;
            outln!("{url}");
        }
    }
    Ok(())
}

pub fn stop() -> Result<()> {
    if Server::locate()?.stop()? {
        outln!("The private Postgres is stopped. The next command starts it again.");
    } else {
        outln!("The private Postgres is not running.");
    }
    Ok(())
}
