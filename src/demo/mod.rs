//! Writes the sample lakehouse of `icepatrol demo`: small, real tables, some healthy and some in need of maintenance.
//! It only writes new local files, and may not touch Postgres or a catalog.

#[cfg(feature = "lance")]
mod lance_dataset;
mod rows;
mod writer;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use parquet::basic::Compression;

use writer::{Partitioning, TableWriter};

/// Writes a path-based warehouse under `root`. It never overwrites a table that is already there.
pub async fn write_lakehouse(root: &Path) -> Result<()> {
    let writing = async {
        std::fs::create_dir_all(root)?;
        let root = root.canonicalize()?;
        let (task, rest) = (tokio::spawn(sales_and_web(root.clone())), finance_and_ops(&root).await);
        #[cfg(feature = "lance")]
        let rest = rest.and(Box::pin(lance_dataset::write(&root)).await);
        task.await?.and(rest)
    };
    writing.await.with_context(|| format!("cannot write the sample lakehouse in {}", root.display()))
}

async fn sales_and_web(root: PathBuf) -> Result<()> {
    // Healthy: a few daily loads.
    let mut orders = TableWriter::create(&root, "sales/orders", "sales-eng", Partitioning::ByRegion)?;
    for days_ago in [3.0, 2.0, 1.0] {
        orders.append(days_ago, 12_000).await?;
    }

    // Healthy: written once, long ago.
    TableWriter::create(&root, "sales/customers", "sales-eng", Partitioning::None)?.append(200.0, 20_000).await?;

    // Rows deleted by merge-on-read and never rewritten.
    let mut returns = TableWriter::create(&root, "sales/returns", "sales-eng", Partitioning::ByRegion)?;
    returns.append(4.0, 12_000).await?;
    returns.delete_every(2.0, 5).await?;

    // A streaming job: tiny files, and a manifest for every commit.
    let mut clicks = TableWriter::create(&root, "web/clicks", "growth", Partitioning::ByRegion)?;
    for hours_ago in (1..=16).rev() {
        clicks.append(f64::from(hours_ago) / 24.0, 400).await?;
    }

    // Several times the size that it was a month ago.
    let mut sessions = TableWriter::create(&root, "web/sessions", "growth", Partitioning::None)?;
    for (days_ago, rows) in [(45.0, 25_000), (6.0, 25_000), (2.0, 35_000)] {
        sessions.append(days_ago, rows).await?;
    }
    Ok(())
}

async fn finance_and_ops(root: &Path) -> Result<()> {
    // Replaced every few days, with every old version kept.
    let mut ledger = TableWriter::create(root, "finance/ledger", "finance-data", Partitioning::None)?;
    for load in (0..9).rev() {
        ledger.overwrite(f64::from(load) * 2.0 + 0.5, 4_000).await?;
    }

    // Jobs that died before their commit.
    let mut invoices = TableWriter::create(root, "finance/invoices", "finance-data", Partitioning::ByRegion)?;
    invoices.append(5.0, 16_000).await?;
    invoices.write_orphans(12.0, 3_000)?;

    // Files of a good size, but one manifest for each.
    let mut readings = TableWriter::create(root, "ops/sensor_readings", "platform", Partitioning::None)?;
    readings.set_property("write.target-file-size-bytes", "32768");
    for hours_ago in (1..=12).rev() {
        readings.append(f64::from(hours_ago) / 24.0, 1_200).await?;
    }

    // Sorted by account in name only: each load has every account, so a lookup of one opens every file.
    let mut payments = TableWriter::create(root, "finance/payments", "finance-data", Partitioning::None)?;
    payments.set_property("write.target-file-size-bytes", "32768");
    payments.codec = Compression::ZSTD(Default::default());
    payments.sort_by_account();
    for days_ago in [3.0, 2.0, 1.0] {
        payments.append_files(days_ago, 6, 2_400).await?;
    }

    // Never maintained at all.
    let mut audit = TableWriter::create(root, "ops/audit_log", "platform", Partitioning::ByRegion)?;
    for load in (0..12).rev() {
        audit.append(f64::from(load) * 5.0 + 2.0, 400).await?;
    }
    audit.write_orphans(40.0, 4_000)
}
