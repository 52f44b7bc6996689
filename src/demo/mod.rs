//! A sample lakehouse: small, real tables, some well kept and some decayed in the ways that real ones decay.

#[cfg(feature = "lance")]
mod dataset;
mod rows;
mod writer;

use std::path::Path;

use anyhow::{Context, Result};

use writer::{Layout, TableWriter};

/// Writes a path-based warehouse under `root`. It never overwrites a table that is already there.
pub async fn write_lakehouse(root: &Path) -> Result<()> {
    let writing = async {
        std::fs::create_dir_all(root)?;
        let root = root.canonicalize()?;
        let (half, rest) = (tokio::spawn(sales_and_web(root.clone())), finance_and_ops(&root).await);
        #[cfg(feature = "lance")]
        let rest = rest.and(Box::pin(dataset::write(&root)).await);
        half.await?.and(rest)
    };
    writing.await.with_context(|| format!("cannot write the sample lakehouse in {}", root.display()))
}

async fn sales_and_web(root: std::path::PathBuf) -> Result<()> {
    // Healthy: a few daily loads.
    let mut orders = TableWriter::create(&root, "sales/orders", "sales-eng", Layout::ByRegion)?;
    for days_ago in [3.0, 2.0, 1.0] {
        orders.append(days_ago, 12_000).await?;
    }

    // Healthy: written once, long ago.
    TableWriter::create(&root, "sales/customers", "sales-eng", Layout::Flat)?.append(200.0, 20_000).await?;

    // Rows deleted by merge-on-read and never rewritten.
    let mut returns = TableWriter::create(&root, "sales/returns", "sales-eng", Layout::ByRegion)?;
    returns.append(4.0, 12_000).await?;
    returns.delete_every(2.0, 5).await?;

    // A streaming job: tiny files, and a manifest for every commit.
    let mut clicks = TableWriter::create(&root, "web/clicks", "growth", Layout::ByRegion)?;
    for hours_ago in (1..=16).rev() {
        clicks.append(f64::from(hours_ago) / 24.0, 400).await?;
    }

    // Several times the size that it was a month ago.
    let mut sessions = TableWriter::create(&root, "web/sessions", "growth", Layout::Flat)?;
    for (days_ago, rows) in [(45.0, 25_000), (6.0, 25_000), (2.0, 35_000)] {
        sessions.append(days_ago, rows).await?;
    }
    Ok(())
}

async fn finance_and_ops(root: &Path) -> Result<()> {
    // Replaced every few days, with every old version kept.
    let mut ledger = TableWriter::create(root, "finance/ledger", "finance-data", Layout::Flat)?;
    for load in (0..9).rev() {
        ledger.overwrite(f64::from(load) * 2.0 + 0.5, 4_000).await?;
    }

    // Jobs that died before their commit.
    let mut invoices = TableWriter::create(root, "finance/invoices", "finance-data", Layout::ByRegion)?;
    invoices.append(5.0, 16_000).await?;
    invoices.abandon(12.0, 3_000)?;

    // Files of a good size, but one manifest for each.
    let mut readings = TableWriter::create(root, "ops/sensor_readings", "platform", Layout::Flat)?;
    readings.set("write.target-file-size-bytes", "32768");
    for hours_ago in (1..=12).rev() {
        readings.append(f64::from(hours_ago) / 24.0, 1_200).await?;
    }

    // Never maintained at all.
    let mut audit = TableWriter::create(root, "ops/audit_log", "platform", Layout::ByRegion)?;
    for load in (0..12).rev() {
        audit.append(f64::from(load) * 5.0 + 2.0, 400).await?;
    }
    audit.abandon(40.0, 4_000)
}
