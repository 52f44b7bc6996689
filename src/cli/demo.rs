//! `icepatrol demo`.

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::args::{Format, Resources};
use super::connect::Target;
use super::output::{self, say};
use super::{Session, advice, catalog as catalogs, health, scan};
use crate::{catalog, demo, home};

const CATALOG: &str = "demo";
/// Marks the folder as the demo's own, and so as one that the next run may replace.
const MARKER: &str = ".icepatrol-demo";

pub async fn run(session: &Session) -> Result<()> {
    let (db, root) = (&session.db, home::folder()?.join("demo"));
    if root.read_dir().is_ok_and(|mut entries| entries.next().is_some()) && !root.join(MARKER).exists() {
        bail!("{} holds files that the demo did not write: move them, or set ICEPATROL_HOME", root.display());
    }
    std::fs::create_dir_all(&root).with_context(|| format!("cannot create {}", root.display()))?;
    let config = catalog::normalise(CATALOG, &root.to_string_lossy(), Default::default())?;
    match db.row("SELECT source FROM icepatrol.catalogs WHERE name = $1", &[json!(CATALOG)]).await? {
        Some(existing) if existing.text("source") != config.source => {
            bail!("a catalog of yours is named {CATALOG}: remove it, or run the demo against another database")
        }
        Some(_) => catalogs::remove(db, CATALOG).await?,
        None => {}
    }

    eprintln!("Writing a sample lakehouse to {}.", root.display());
    std::fs::remove_dir_all(&root)?;
    std::fs::create_dir_all(&root)?;
    std::fs::write(root.join(MARKER), "`icepatrol demo` replaces this folder each time it runs.\n")?;
    demo::write_lakehouse(&root).await?;
    catalogs::add(db, &config, "default").await?;
    // The sample tables are tiny; by default growth counts from a gigabyte.
    db.call("icepatrol.set_policy($1, 'growth_min_bytes', '1MB')", &[json!(CATALOG)]).await?;
    scan::scan_here(db, Some(CATALOG), "deep", &Resources::default()).await?;

    let target = Target::find(db, Some(CATALOG)).await?;
    health::print(session, &target).await?;
    if session.format == Format::Table {
        advice::print_digest(session, &target).await?;
        print_next_steps();
    }
    Ok(())
}

fn print_next_steps() {
    // Straight from a build, the program is not on the PATH yet.
    let program = output::shell_word(&std::env::args().next().unwrap_or_else(|| "icepatrol".to_owned()));
    output::heading("Next");
    let steps = [
        ("Open the dashboard:", format!("{program} ui")),
        ("Query it in SQL:", format!("psql \"$({program} db url)\" -c 'TABLE icepatrol.namespace_health'")),
        ("Scan your own:", format!("{program} scan /path/to/warehouse")),
    ];
    steps.iter().for_each(|(what, command)| say!("  {what:<21}{command}"));
}
