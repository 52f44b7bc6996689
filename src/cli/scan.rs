//! `icepatrol scan`: registers a source if it is new, works its jobs here, and prints the result.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Result, bail};
use serde_json::json;

use super::args::{Format, Resources, ScanArgs};
use super::catalog::{self as catalogs, parse_options, target_of};
use super::connect::Target;
use super::output::complain;
use super::{Session, advice, health, work};
use crate::db::{Db, Row, migrate};
use crate::{catalog, units};

/// The catalog that a source is, or has just become.
struct Registered {
    name: String,
    source: String,
    is_new: bool,
}

pub async fn run(session: &Session, args: ScanArgs) -> Result<ExitCode> {
    let db = &session.db;
    migrate::require_compatible(db).await?;
    let known = db.rows("SELECT * FROM icepatrol.catalogs ORDER BY added_at", &[]).await?;
    let registered = match args.subject.as_deref() {
        Some(subject) if is_source(subject, &args, &known) => Some(register(db, subject, &args, &known).await?),
        None if known.is_empty() => {
            bail!("no catalog is registered: run `icepatrol scan FOLDER`, or try `icepatrol demo`")
        }
        _ => None,
    };
    let typed = registered.as_ref().map(|catalog| target_of(&catalog.name)).or(args.subject.clone());
    let target = Target::find(db, typed.as_deref()).await?;
    let tier = if args.deep {
        "deep"
    } else if args.quick {
        "quick"
    } else {
        "auto"
    };
    let request = scan_here(db, typed.as_deref(), tier, &args.resources).await?;

    let listings = "SELECT * FROM icepatrol.jobs WHERE request_id = $1 AND kind = 'discover' ORDER BY job_id";
    let listings = db.rows(listings, &[json!(request)]).await?;
    if let Some(catalog) = &registered {
        refuse_if_empty(db, catalog, listings.first()).await?;
    }
    let was_held = warn_of_pauses(db, request).await?;
    health::print(session, &target).await?;
    if session.format == Format::Table {
        advice::print_digest(session, &target).await?;
    }

    for listing in listings.iter().filter(|listing| listing.maybe_text("error").is_some()) {
        let level = if listing.text("state") == "failed" { "error" } else { "warning" };
        complain(level, &format!("catalog {}: {}", listing.text("catalog"), listing.text("error")));
    }
    if was_held || listings.iter().any(|listing| listing.text("state") == "failed") {
        return Ok(ExitCode::FAILURE);
    }
    match args.fail_under {
        Some(floor) => enforce(db, &target, floor).await,
        None => Ok(ExitCode::SUCCESS),
    }
}

/// Queues a scan, works it off in this process, and returns its request's id.
pub async fn scan_here(db: &Db, target: Option<&str>, tier: &str, resources: &Resources) -> Result<i64> {
    let request = db.value("icepatrol_private.request_scan($1, $2)", &[json!(target), json!(tier)]).await?;
    work::work_off(db, request, resources, false).await?;
    Ok(request)
}

/// A catalog's name wins over a folder that happens to share it.
fn is_source(subject: &str, args: &ScanArgs, known: &[Row]) -> bool {
    let names_a_catalog = known.iter().any(|catalog| catalog.text("name") == subject.trim());
    args.name.is_some()
        || !args.options.is_empty() && !names_a_catalog
        || !names_a_catalog && catalog::is_source(subject)
}

async fn register(db: &Db, source: &str, args: &ScanArgs, known: &[Row]) -> Result<Registered> {
    let wanted = args.name.as_deref().map_or_else(|| catalog::default_name(source), |name| name.trim().to_owned());
    let mut config = catalog::normalise(&wanted, source, parse_options(&args.options)?)?;
    let options_of =
        |row: &Row| serde_json::from_str::<BTreeMap<String, String>>(row.text("options")).unwrap_or_default();
    // One server can hold several warehouses, and each is a catalog of its own.
    let existing = known.iter().filter(|row| row.text("source") == config.source).find(|row| match &args.name {
        Some(_) => row.text("name") == config.name,
        None => {
            config.options.get("warehouse").is_none_or(|warehouse| options_of(row).get("warehouse") == Some(warehouse))
        }
    });

    match existing {
        Some(row) => {
            config.name = row.text("name").to_owned();
            if !config.options.is_empty() {
                config.options = options_of(row).into_iter().chain(config.options).collect();
                catalogs::add(db, &config, row.text("workspace")).await?;
            }
        }
        None => {
            let mut suffix = 1;
            while args.name.is_none() && known.iter().any(|row| row.text("name") == config.name) {
                suffix += 1;
                config.name = format!("{wanted}_{suffix}");
            }
            catalogs::add(db, &config, "default").await?;
        }
    }
    Ok(Registered { name: config.name, source: config.source, is_new: existing.is_none() })
}

/// A source that gives no table is a mistake, and a new one is not left registered.
async fn refuse_if_empty(db: &Db, catalog: &Registered, listing: Option<&Row>) -> Result<()> {
    let tables: i64 =
        db.value("(SELECT table_count FROM icepatrol.catalogs WHERE name = $1)", &[json!(catalog.name)]).await?;
    let Some(listing) = listing.filter(|listing| tables == 0 && !listing.flag("paused")) else { return Ok(()) };
    if catalog.is_new {
        catalogs::remove(db, &catalog.name).await?;
    }
    match listing.maybe_text("error") {
        Some(error) => bail!("{error}"),
        None => bail!(
            "{} holds no tables. In a folder, a table is a subfolder with metadata/*.metadata.json; check the source and \
             any include or exclude option",
            catalog.source
        ),
    }
}

/// Returns true if a pause held back the whole request.
async fn warn_of_pauses(db: &Db, request: i64) -> Result<bool> {
    let query = "SELECT count(*) FILTER (WHERE paused) AS held, bool_and(paused) AS all_held FROM icepatrol.jobs WHERE request_id = $1";
    let row = db.row(query, &[json!(request)]).await?.unwrap_or_default();
    if let Some(held @ 1..) = row.int("held") {
        let level = if row.flag("all_held") { "error" } else { "warning" };
        complain(level, &format!("a pause holds back {}: `icepatrol resume` lifts it", units::count(held, "job")));
    }
    Ok(row.flag("all_held"))
}

async fn enforce(db: &Db, target: &Target, floor: u8) -> Result<ExitCode> {
    let query = format!(
        "SELECT count(*) FILTER (WHERE score < $3) AS under, count(error) AS unreadable FROM icepatrol.table_health WHERE {}",
        Target::FILTER
    );
    let row = db.row(&query, &[&target.args()[..], &[json!(floor)]].concat()).await?.unwrap_or_default();
    let (under, unreadable) = (row.int("under").unwrap_or(0), row.int("unreadable").unwrap_or(0));
    if under + unreadable == 0 {
        return Ok(ExitCode::SUCCESS);
    }
    complain(
        "error",
        &format!("{} scored under {floor}, and {unreadable} could not be read", units::count(under, "table")),
    );
    Ok(ExitCode::from(3))
}
