//! Runs a worker: as a service, or inside another command behind a progress bar.

use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::args::{Resources, WorkerArgs};
use super::connect;
use super::output::printable;
use crate::db::Db;
use crate::db::api::functions::JobsToCancel;
use crate::worker::{self, Mode, NotifySource, Options, Service};

pub async fn serve(url: Option<&str>, args: WorkerArgs) -> Result<()> {
    let db = connect::open_existing(url).await?;
    if args.migrate {
        connect::migrate_and_warn(&db).await?;
    }
    let notify = match args.notify_url.as_deref().map(str::trim) {
        None | Some("") => NotifySource::Database,
        Some(off) if off.eq_ignore_ascii_case("off") => NotifySource::Off,
        Some(url) => NotifySource::Direct(url.to_owned()),
    };
    let service = Service { drain: args.drain, fires_schedule: args.scanner_enabled, http: args.listen, notify };
    let mut options = options(&args.resources, Mode::Service(service), args.allow_apply);
    options.lease = args.lease.unwrap_or(options.lease);
    options.poll = args.poll.unwrap_or(options.poll);
    let signals = Signals::watch()?;
    worker::run(&db, options, signals.shutdown.clone()).await?;
    tracing::info!("worker stopped");
    Ok(())
}

/// Runs one request's jobs in this process. Workers elsewhere may take some; they are waited for.
pub async fn run_request(db: &Db, request: i64, resources: &Resources, allow_apply: bool) -> Result<()> {
    let signals = Signals::watch()?;
    let bar = ProgressBar::new(0);
    let result = tokio::select! {
        result = worker::run(db, options(resources, Mode::Request(request), allow_apply), signals.shutdown.clone()) => result,
        result = show_progress(db, request, &bar), if !bar.is_hidden() => result,
    };
    bar.finish_and_clear();
    if signals.shutdown.is_cancelled() {
        db.cancel_request(request, JobsToCancel::Queued).await?;
        bail!("interrupted; what had finished is kept");
    }
    result
}

pub fn options(resources: &Resources, mode: Mode, allow_apply: bool) -> Options {
    Options {
        concurrency: resources.concurrency.map_or(128, usize::from),
        memory_limit: resources.memory_limit.unwrap_or(512 << 20),
        spill_dir: resources.spill_dir.clone().unwrap_or_else(std::env::temp_dir),
        lease: Duration::from_secs(30),
        poll: Duration::from_secs(1),
        allow_apply,
        mode,
    }
}

async fn show_progress(db: &Db, request: i64, bar: &ProgressBar) -> Result<()> {
    let query = "SELECT count(*) FILTER (WHERE kind NOT IN ('discover', 'search')) AS total,
                     count(finished_at) FILTER (WHERE kind NOT IN ('discover', 'search')) AS done,
                     min(kind || ' ' || full_name) FILTER (WHERE state = 'running') AS current
                 FROM icepatrol.jobs WHERE request_id = $1";
    bar.set_style(ProgressStyle::with_template(
        "{spinner:.cyan} {bar:30.cyan/dim} {human_pos}/{human_len}  {elapsed}  {wide_msg:.dim}",
    )?);
    bar.enable_steady_tick(Duration::from_millis(100));
    loop {
        let asked = std::time::Instant::now();
        if let Ok((total, done, current)) = db.one::<(i64, i64, Option<String>)>(query, &[&request]).await {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
            bar.set_message(printable(&current.unwrap_or_default()));
        }
        tokio::time::sleep(Duration::from_millis(150) + asked.elapsed() * 10).await;
    }
}

/// Handles SIGINT and SIGTERM. The first cancels `shutdown`; a second, or one after this is dropped, ends the process.
pub struct Signals {
    pub shutdown: CancellationToken,
}

/// The token of the latest [`Signals`]. Handlers cannot be uninstalled, so one task serves them all.
static CURRENT_SHUTDOWN: std::sync::Mutex<Option<CancellationToken>> = std::sync::Mutex::new(None);

impl Signals {
    pub fn watch() -> Result<Signals> {
        let current = || CURRENT_SHUTDOWN.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let shutdown = CancellationToken::new();
        if current().replace(shutdown.clone()).is_none() {
            let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
            tokio::spawn(async move {
                loop {
                    tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
                    match current().as_ref() {
                        Some(shutdown) if !shutdown.is_cancelled() => shutdown.cancel(),
                        _ => std::process::exit(1),
                    }
                }
            });
        }
        Ok(Signals { shutdown })
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.shutdown.cancel();
    }
}
