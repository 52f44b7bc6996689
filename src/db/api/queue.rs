//! The functions of `sql/private/queue/`, `schedule/` and `housekeeping/` that a worker calls.

use std::time::Duration;

use anyhow::Result;
use backon::{ConstantBuilder, Retryable};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use sqlx::types::Json;

use crate::db::{Db, Params, Scalar, Unavailable};
use crate::record::{CatalogConfig, JobKind, required};

/// Long enough to wait out a policy edit over a large fleet.
const CALL_LIMIT: Duration = Duration::from_secs(300);

/// A worker's connections to the queue.
#[derive(Clone)]
pub struct Queue {
    pub db: Db,
    /// Heartbeats have their own connections, so that slow writes cannot cost a lease.
    pub heartbeat_db: Db,
    /// So do claims, so that Scan-now does not queue behind the calls of running jobs.
    claim_db: Db,
    pub lease: Duration,
}

/// The jobs that a worker takes.
#[derive(Clone, Debug)]
pub struct JobFilter {
    pub kinds: Vec<JobKind>,
    /// Only the jobs of this request.
    pub request: Option<i64>,
}

/// What a worker has room for in one claim.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub jobs: i32,
    /// How many jobs, if they are background work.
    pub background_jobs: i32,
    /// Whether one may be a file group of a rewrite.
    pub takes_groups: bool,
}

/// The jobs that one claim took: one job of any kind, or several scans. All are of one catalog.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Claim {
    pub catalog: CatalogConfig,
    /// That of the first job.
    pub position: QueuePosition,
    pub jobs: Vec<Job>,
}

/// A claimed job.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    pub job_id: i64,
    pub attempt: i32,
    pub kind: JobKind,
    #[serde(deserialize_with = "required")]
    pub group_number: Option<i64>,
    /// `None` for a discover job.
    #[serde(deserialize_with = "required")]
    pub table: Option<JobTable>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobTable {
    pub full_name: String,
    /// The JSON of the table's `TableRef`.
    pub reference: String,
}

/// A job's place in the order of claims.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QueuePosition {
    priority: i32,
    run_at: DateTime<Utc>,
}

/// A worker's row in the view `workers`.
pub struct WorkerReport<'a> {
    pub name: &'a str,
    pub concurrency: i32,
    pub fires_schedule: bool,
    pub allows_apply: bool,
    /// How long the row stands without another report. Zero removes it.
    pub alive_for: Duration,
}

/// The schedule's cron fields, expanded into their values.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    pub minutes: Vec<u8>,
    pub hours: Vec<u8>,
    pub days: Vec<u8>,
    pub months: Vec<u8>,
    pub weekdays: Vec<u8>,
    /// Both day fields are restricted, so a day that matches either one counts.
    pub either_day: bool,
    /// Every tick up to this time has been handled.
    pub ticked_at: DateTime<Utc>,
    /// The database's clock, so that the workers' clocks do not matter.
    pub now: DateTime<Utc>,
}

impl QueuePosition {
    pub fn is_background(self) -> bool {
        self.priority >= 2
    }
}

impl JobFilter {
    fn kinds(&self) -> Vec<&'static str> {
        self.kinds.iter().map(Into::into).collect()
    }
}

impl Queue {
    /// Uses `db`'s own connections, on which Postgres may already have compiled the functions, but for heartbeats and
    /// claims.
    pub fn new(db: &Db, lease: Duration) -> Queue {
        let heartbeat_db = db.separate(2, (lease / 3).max(Duration::from_secs(2)));
        Queue { db: db.with_time_limit(CALL_LIMIT), heartbeat_db, claim_db: db.separate(1, CALL_LIMIT), lease }
    }

    /// Claims the next jobs that are due, at or after `from`.
    pub async fn claim_jobs(
        &self,
        worker: &str,
        filter: &JobFilter,
        Room { jobs, background_jobs, takes_groups }: Room,
        from: Option<QueuePosition>,
    ) -> Result<Option<Claim>> {
        let (priority, run_at) = from.map(|position| (position.priority, position.run_at)).unzip();
        let (lease, kinds, request) = (interval(self.lease), filter.kinds(), filter.request);
        let params: Params =
            &[&worker, &lease, &kinds, &request, &priority, &run_at, &takes_groups, &jobs, &background_jobs];
        call(&self.claim_db, "claim_jobs", params).await.map(from_json)
    }

    pub async fn has_work_left(&self, filter: &JobFilter) -> Result<bool> {
        call(&self.db, "has_work_left", &[&filter.kinds(), &filter.request]).await
    }

    pub async fn report_worker(&self, report: WorkerReport<'_>) -> Result<()> {
        let WorkerReport { name, concurrency, fires_schedule, allows_apply, alive_for } = report;
        let version = env!("CARGO_PKG_VERSION");
        let params: Params = &[&name, &version, &concurrency, &fires_schedule, &allows_apply, &interval(alive_for)];
        call(&self.heartbeat_db, "report_worker", params).await
    }

    pub async fn accept_notification(&self, payload: &str) -> Result<Option<i64>> {
        call(&self.db, "accept_notification", &[&payload]).await
    }

    /// Returns the number of plans that `auto_apply` has just asked for.
    pub async fn queue_automatic(&self) -> Result<i64> {
        call(&self.db, "queue_automatic", &[]).await
    }

    /// Returns `None` while the schedule is off.
    pub async fn read_schedule(&self) -> Result<Option<Schedule>> {
        call(&self.db, "read_schedule", &[]).await.map(from_json)
    }

    /// Returns false if another worker has already moved the schedule on from `since`.
    pub async fn start_cycle(&self, since: DateTime<Utc>, tick: DateTime<Utc>, missed_ticks: i64) -> Result<bool> {
        call(&self.db, "start_cycle", &[&since, &tick, &missed_ticks]).await
    }

    pub async fn run_housekeeping(&self) -> Result<()> {
        call(&self.db, "run_housekeeping", &[]).await
    }

    /// Prunes old rows, unless a worker has done so within `every`. Returns true while there is more to prune.
    pub async fn prune(&self, every: Duration) -> Result<bool> {
        call(&self.db, "prune", &[&interval(every)]).await
    }

    pub fn attempt(&self, job: &Job) -> Attempt {
        Attempt { queue: self.clone(), job_id: job.job_id, number: job.attempt }
    }

    /// Calls a function that names the attempts for which it writes. Fencing makes a repeat safe, so an outage is
    /// waited out for as long as a lease could last.
    pub(super) async fn call_fenced<T: Scalar>(&self, function: &str, params: Params<'_>) -> Result<T> {
        const DELAY: Duration = Duration::from_millis(200);
        let mut first_failure = None;
        let may_pass = |error: &anyhow::Error| {
            error.is::<Unavailable>()
                && first_failure.get_or_insert_with(std::time::Instant::now).elapsed() < self.lease
        };
        let delays = ConstantBuilder::new().with_delay(DELAY).with_jitter().without_max_times();
        (|| call(&self.db, function, params)).retry(delays).when(may_pass).await
    }
}

/// One attempt at one job. Every call names it as a fencing token: once the job has passed to another attempt, a call
/// changes nothing and returns false or `None`.
#[derive(Clone)]
pub struct Attempt {
    pub(super) queue: Queue,
    pub(super) job_id: i64,
    pub(super) number: i32,
}

impl Attempt {
    /// Returns false when the job must stop: it was cancelled, paused or given to another worker.
    pub async fn renew_lease(&self) -> Result<bool> {
        call(&self.queue.heartbeat_db, "renew_lease", &[&self.job_id, &self.number, &interval(self.queue.lease)]).await
    }

    /// Puts the job back in the queue without counting this attempt.
    pub async fn release_job(&self) -> Result<bool> {
        self.call("release_job", &[]).await
    }

    pub async fn fail_job(&self, message: &str, is_permanent: bool) -> Result<bool> {
        self.call("fail_job", &[&message, &is_permanent]).await
    }

    /// Calls `function(job, attempt, params...)`.
    pub(super) async fn call<T: Scalar>(&self, function: &str, params: Params<'_>) -> Result<T> {
        self.queue.call_fenced(function, &[&[&self.job_id as _, &self.number as _], params].concat()).await
    }
}

/// Calls a private function, and returns its result.
pub(super) async fn call<T: Scalar>(db: &Db, function: &str, params: Params<'_>) -> Result<T> {
    let places: Vec<String> = (1..=params.len()).map(|number| format!("${number}")).collect();
    db.scalar(&format!("SELECT icepatrol_private.{function}({})", places.join(", ")), params).await
}

pub(super) fn from_json<T: DeserializeOwned>(answer: Option<Json<T>>) -> Option<T> {
    answer.map(|json| json.0)
}

/// Rounds down to whole milliseconds, since an interval cannot hold nanoseconds.
fn interval(duration: Duration) -> Duration {
    Duration::from_millis(duration.as_millis() as u64)
}
