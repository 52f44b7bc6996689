//! Installs or upgrades the schema: `migrations/` through refinery, then `sql/`, in one locked transaction. Both run
//! with `search_path = icepatrol_private`. Nothing here touches a catalog or storage.

mod definitions;
mod driver;
mod roles;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use sqlx::{AssertSqlSafe, PgConnection, Row};

use super::{Db, Unavailable, classify, code_of};

refinery::embed_migrations!("migrations");

/// The schema's revision: the number of lines in `sql/revisions.txt`, to which every change adds one.
const REVISION: i32 = definitions::revision();
/// The oldest revision whose workers can still run against this schema. Raise it only when they cannot.
const COMPATIBLE_FROM: i32 = 5;
/// How long to keep trying while readers hold the views that must be replaced.
const MAX_WAIT: Duration = Duration::from_secs(600);

pub enum Outcome {
    Migrated,
    AlreadyCurrent,
    /// A later release has migrated the database. Nothing was changed.
    Newer,
}

pub struct Report {
    pub outcome: Outcome,
    /// What an administrator must run, when this login may not create the roles.
    pub missing_roles: Vec<String>,
}

pub async fn migrate(db: &Db) -> Result<Report> {
    let missing_roles = roles::create(db).await?;
    let hash = definitions::hash(&missing_roles);
    let began = Instant::now();
    loop {
        match try_migrate(db, &hash).await {
            Ok(outcome) => return Ok(Report { outcome, missing_roles }),
            Err(error) if code_of(&error) == Some("55P03") || error.is::<Unavailable>() => {
                if began.elapsed() > MAX_WAIT {
                    return Err(error.context("the migration gave up waiting; nothing was changed"));
                }
                tracing::warn!("the migration is waiting for other sessions, and will try again: {error:#}");
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
            Err(error) => return Err(error.context("the migration failed; nothing was changed")),
        }
    }
}

async fn try_migrate(db: &Db, hash: &str) -> Result<Outcome> {
    let mut transaction = db.pool.begin().await.map_err(classify)?;
    let connection = &mut *transaction;
    // The lock timeout is short because readers queue behind a view that waits to be replaced.
    execute(
        connection,
        "SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0; SET LOCAL client_min_messages = warning;
         SELECT pg_advisory_xact_lock(hashtext('icepatrol migrate'), 0); SET LOCAL lock_timeout = '1s'",
    )
    .await?;
    let installed = "SELECT 1 FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
                     WHERE nspname = 'icepatrol_private' AND proname = 'installed_revision'";
    if !execute(connection, installed).await?.is_empty() {
        let rows = execute(connection, "SELECT * FROM icepatrol_private.installed_revision()").await?;
        let row = rows.first().context("icepatrol_private.deployment is empty")?;
        let (revision, compatible_from): (i32, i32) = (row.try_get(0)?, row.try_get(1)?);
        if revision > REVISION {
            return check_revision(revision, compatible_from).map(|()| Outcome::Newer);
        } else if revision == REVISION && row.try_get::<&str, _>(2)? == hash {
            return Ok(Outcome::AlreadyCurrent);
        }
        // Recreated objects must keep the schema's owner, even when a superuser migrates.
        let as_owner = "SELECT set_config('role', pg_get_userbyid(relowner), true) FROM pg_class
                        WHERE oid = 'icepatrol_private.deployment'::regclass AND pg_get_userbyid(relowner) <> current_user";
        execute(connection, as_owner).await?;
        let views = definitions::public_views().collect::<Vec<_>>().join(",");
        execute(connection, &format!("SET LOCAL icepatrol.public_views = '{{{views}}}'")).await?;
        execute(connection, include_str!("drop_private.sql")).await?;
    } else {
        let schemas = "CREATE SCHEMA IF NOT EXISTS icepatrol_private; CREATE SCHEMA IF NOT EXISTS icepatrol;
                       COMMENT ON SCHEMA icepatrol IS 'Lakehouse health: the public views and functions.'";
        execute(connection, schemas).await?;
    }

    execute(connection, "SET LOCAL search_path = icepatrol_private, pg_temp; SET LOCAL check_function_bodies = off")
        .await?;
    driver::run(migrations::runner(), connection).await?;
    for (path, sql) in definitions::in_order() {
        execute(connection, sql).await.with_context(|| format!("in {path}"))?;
    }
    let finish = format!(
        "REVOKE ALL ON ALL ROUTINES IN SCHEMA icepatrol, icepatrol_private FROM PUBLIC;
         UPDATE deployment SET revision = {REVISION}, compatible_from = {COMPATIBLE_FROM}, definitions_hash = '{hash}'"
    );
    execute(connection, &finish).await?;
    transaction.commit().await.map_err(classify)?;
    Ok(Outcome::Migrated)
}

async fn execute(connection: &mut PgConnection, sql: &str) -> Result<Vec<sqlx::postgres::PgRow>> {
    sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(connection).await.map_err(classify)
}

/// Fails unless a worker of this release can run against the database as it is.
pub async fn require_compatible(db: &Db) -> Result<()> {
    require_installed(db).await?;
    match db.one("SELECT revision, compatible_from FROM icepatrol_private.installed_revision()", &[]).await {
        Ok((revision, compatible_from)) => check_revision(revision, compatible_from),
        Err(error) if code_of(&error) == Some("42501") => {
            bail!("this login cannot run jobs: an administrator can GRANT icepatrol_worker to it")
        }
        Err(error) => Err(error),
    }
}

/// Fails if the database has no icepatrol schema. Any login can ask.
pub async fn require_installed(db: &Db) -> Result<()> {
    if !db.scalar::<bool>("SELECT to_regnamespace('icepatrol_private') IS NOT NULL", &[]).await? {
        bail!("icepatrol is not installed in this database: run `icepatrol migrate`");
    }
    Ok(())
}

fn check_revision(revision: i32, compatible_from: i32) -> Result<()> {
    if revision < REVISION {
        bail!(
            "the database's schema (revision {revision}) is older than this release's ({REVISION}): run `icepatrol migrate`"
        );
    } else if compatible_from > REVISION {
        bail!(
            "the database's schema (revision {revision}) is too new for this release ({REVISION}): upgrade icepatrol"
        );
    }
    Ok(())
}
