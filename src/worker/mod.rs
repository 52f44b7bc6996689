//! The worker: it claims jobs, runs them and records their results. It keeps nothing that matters between jobs, and
//! reaches Postgres only through `db`.

mod attempt;
mod catalogs;
mod claims;
mod housekeeping;
mod http;
mod jobs;
mod metrics;
mod notifications;
mod schedule;
mod slots;
mod watches;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context as _, Result};
use tokio::sync::{Mutex, Notify};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::catalogs::Catalogs;
use self::jobs::ScanBatches;
use self::metrics::Metrics;
use self::slots::Slots;
use crate::db::api::queue::{JobFilter, Queue};
use crate::db::listener::Listener;
use crate::db::{Db, migrate};
use crate::record::JobKind;
use crate::runtime::Runtime;
use crate::runtime::batch::Batches;

/// How long running jobs may go on after a signal, before they are put back in the queue.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Options {
    pub concurrency: usize,
    pub memory_limit: u64,
    pub spill_dir: PathBuf,
    pub lease: Duration,
    pub poll: Duration,
    pub allow_apply: bool,
    pub mode: Mode,
}

#[derive(Clone, Debug)]
pub enum Mode {
    /// Runs the jobs of one request, inside the command that made it.
    Request(i64),
    Service(Service),
}

#[derive(Clone, Debug)]
pub struct Service {
    /// Exit when nothing is due.
    pub drain: bool,
    pub fires_schedule: bool,
    pub http: Option<SocketAddr>,
    pub notify: NotifySource,
}

#[derive(Clone, Debug)]
pub enum NotifySource {
    Database,
    Direct(String),
    Off,
}

/// What a worker's jobs and housekeeping share.
struct Worker {
    name: String,
    options: Options,
    filter: JobFilter,
    queue: Queue,
    catalogs: Catalogs,
    runtime: Runtime,
    batches: Batches,
    scans: ScanBatches,
    loading_others: Mutex<()>,
    metrics: Metrics,
    slots: Arc<Slots>,
    wake: Notify,
    /// Set when a job may have been queued ahead of the last claim.
    rewind: AtomicBool,
    /// Cancelled when the worker is to claim no more jobs.
    shutdown: CancellationToken,
    /// Cancelled when the running jobs are to stop too.
    stop_jobs: CancellationToken,
}

/// Works until `shutdown`, or until there is nothing left for a draining worker.
pub async fn run(db: &Db, options: Options, shutdown: CancellationToken) -> Result<()> {
    migrate::require_compatible(db).await?;
    let worker = Arc::new(Worker::new(db, options, shutdown)?);

    let mut background = JoinSet::new();
    if let Mode::Service(service) = &worker.options.mode {
        worker.start_services(service, &mut background).await?;
        tracing::info!(worker = worker.name, concurrency = worker.options.concurrency, "worker started");
    }
    background.spawn(housekeeping::repeat(worker.clone()));
    background.spawn(housekeeping::report_alive(worker.clone()));

    let mut running = JoinSet::new();
    let result = tokio::select! {
        result = claims::repeat(&worker, &mut running) => result,
        Some(ended) = background.join_next() => ended.unwrap_or_else(|panic| Err(panic.into())),
    };
    worker.shutdown.cancel();
    if tokio::time::timeout(GRACE, async { while running.join_next().await.is_some() {} }).await.is_err() {
        worker.stop_jobs.cancel();
        while running.join_next().await.is_some() {}
    }
    background.shutdown().await;
    housekeeping::report_stopped(&worker).await;
    result
}

impl Worker {
    fn new(db: &Db, options: Options, shutdown: CancellationToken) -> Result<Worker> {
        let host = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/etc/hostname"));
        let host = host.unwrap_or_else(|_| "worker".to_owned());
        let request = match options.mode {
            Mode::Request(request) => Some(request),
            Mode::Service(_) => None,
        };
        let mut kinds = vec![JobKind::Discover, JobKind::Scan, JobKind::Plan, JobKind::Check, JobKind::Search];
        kinds.extend(options.allow_apply.then_some(JobKind::Apply));
        let queue = Queue::new(db, options.lease);
        let runtime = Runtime::new(options.memory_limit, &options.spill_dir)?;
        let slots = Slots::new(options.concurrency, runtime.large_jobs, runtime.rewrite_slots);
        let batches = Batches::new(slots.batch_size());
        Ok(Worker {
            name: format!("{}-{}-{:04x}", host.trim(), std::process::id(), rand::random::<u16>()),
            filter: JobFilter { kinds, request },
            scans: ScanBatches::new(&batches, &runtime, &queue),
            queue,
            catalogs: Catalogs::default(),
            runtime,
            batches,
            loading_others: Mutex::new(()),
            metrics: Metrics::new(),
            slots,
            wake: Notify::new(),
            rewind: AtomicBool::new(false),
            shutdown: shutdown.child_token(),
            stop_jobs: CancellationToken::new(),
            options,
        })
    }

    async fn start_services(self: &Arc<Self>, service: &Service, background: &mut JoinSet<Result<()>>) -> Result<()> {
        self.runtime.start_duckdb().await?;
        if let Some(address) = service.http {
            let socket =
                tokio::net::TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
            tracing::info!("serving /healthz, /readyz and /metrics on http://{}", socket.local_addr()?);
            background.spawn(http::serve(socket, self.clone()));
        }
        let direct_url = match &service.notify {
            NotifySource::Database => Some(None),
            NotifySource::Direct(url) => Some(Some(url.as_str())),
            NotifySource::Off => None,
        };
        if let Some(direct_url) = direct_url {
            let listener = Listener::new(&self.queue.heartbeat_db, direct_url, self.options.lease / 3)?;
            background.spawn(notifications::follow(listener, self.clone()));
        }
        if self.options.allow_apply && !service.drain {
            background.spawn(housekeeping::repeat_auto_apply(self.clone()));
        }
        match service.drain {
            true => watches::poll_once(self).await,
            false => _ = background.spawn(watches::repeat(self.clone())),
        }
        if service.fires_schedule {
            // Before the first claim, so that a draining worker does not leave with a cycle due.
            schedule::fire_if_due(&self.queue).await?;
        }
        Ok(())
    }

    /// Whether the worker exits once no job is due.
    fn drains(&self) -> bool {
        !matches!(self.options.mode, Mode::Service(Service { drain: false, .. }))
    }

    fn wake_up(&self) {
        self.rewind.store(true, Ordering::SeqCst);
        self.wake.notify_one();
    }
}
