//! A simulated catalog and plan store. At each call, a concurrent writer may act or the run may be killed.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use futures::FutureExt;
use rand::Rng;
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::rows::Rows;
use super::writer::Writer;
use super::{checker, trash};
use crate::catalog::folder::FolderCatalog;
use crate::catalog::{Catalog, CommitResponse, Listing, TableRef, WatchedTable};
use crate::fault::is_permanent;
use crate::iceberg::Table;
use crate::iceberg::change::Change;
use crate::maintain::{self, OperationContext, PlanStore};
use crate::record::PlanKind;
use crate::record::clustering::ClusterBy;
use crate::record::plan::{
    CommitLock, FileOutcome, GroupFile, Plan, PlanContext, PlanFile, Progress, Proposal, RewriteOptions, Settings,
    TrashEntry, UndonePlan,
};
use crate::record::sample::Description;
use crate::runtime::Runtime;
use crate::storage::{Location, Storage};

/// How often each kind of event happened, over all histories.
pub type EventCounts = BTreeMap<&'static str, usize>;

/// Runs one history for each seed, and asserts that each of `events` happened in at least one.
pub async fn run_histories(history: impl AsyncFn(u64, &Runtime, &mut EventCounts), usual: u64, events: &[&str]) {
    let number = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let (first, histories) = (number("ICEPATROL_MODEL_SEED", 0), number("ICEPATROL_MODEL_HISTORIES", usual));
    let (runtime, mut counts) = (Runtime::new(256 << 20, &std::env::temp_dir()).unwrap(), EventCounts::new());
    for seed in first..first + histories {
        let ended = AssertUnwindSafe(Box::pin(history(seed, &runtime, &mut counts))).catch_unwind().await;
        assert!(ended.is_ok(), "run it again with ICEPATROL_MODEL_SEED={seed} ICEPATROL_MODEL_HISTORIES=1");
    }
    println!("{histories} histories: {counts:?}");
    for event in events {
        assert!(histories < usual || counts.get(event) > Some(&0), "no history had any {event}");
    }
}

pub struct Simulation {
    catalog: FolderCatalog,
    name: TableRef,
    state: Mutex<State>,
    killed: Notify,
    stop: CancellationToken,
    /// The chance of a fault with which each apply begins.
    initial_faults: f64,
    seed: u64,
    _folder: TempDir,
}

pub struct State {
    pub writer: Writer,
    /// If set, the writer writes real rows.
    pub rows: Option<Rows>,
    pub settings: Settings,
    pub cluster_by: Option<ClusterBy>,
    pub rewrite: RewriteOptions,
    /// The chance at each call that the writer acts, and that the run is killed or a commit's answer is lost.
    pub writes: f64,
    pub faults: f64,
    pub files: BTreeMap<i64, (PlanFile, &'static str)>,
    /// A rewrite's files that are not yet recorded as rewritten.
    pub inputs: Vec<GroupFile>,
    pub group_number: Option<i64>,
    pub dropped_delete_files: usize,
    pub intent: Option<Value>,
    pub is_planning: bool,
    pub trash: Option<TrashEntry>,
    pub undoes: Option<UndonePlan>,
    /// The snapshots that the plan has recorded as its own.
    pub committed: Vec<i64>,
    /// The files that must at all times be in their places or in the trash.
    pub recoverable: trash::Contents,
}

impl State {
    /// Has the writer take one random action.
    pub fn act(&mut self, may_import: bool) {
        match &mut self.rows {
            Some(rows) => rows.act(&mut self.writer),
            None => self.writer.act(may_import),
        }
    }

    pub fn assert_intact(&mut self) {
        checker::assert_intact(&self.writer, self.rows.as_mut());
        trash::assert_recoverable(self);
    }
}

impl Simulation {
    /// Writes a random table. A third of the seeds then run undisturbed, a third with faults, and a third with a
    /// concurrent writer as well.
    pub async fn new(seed: u64, has_rows: bool) -> Simulation {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("t");
        let mut writer = Writer::create(&root, seed);
        let mut state = State {
            rows: has_rows.then(|| Rows::begin(&mut writer)),
            writer,
            settings: Settings {
                orphan_min_age_days: 3.0,
                trash_days: 0.0,
                snapshot_retention_days: 0.0,
                snapshot_min_keep: 0.0,
                stream_idle_days: 30.0,
                keep_flink_checkpoints: false,
                auto_apply_max_files: 1.0,
                target_file_bytes: if seed.is_multiple_of(2) { 3e3 } else { 1e6 },
                min_input_files: 2.0,
                rewrite_max_bytes: 1e9,
                compaction_quiet_period: 0.0,
            },
            cluster_by: None,
            rewrite: RewriteOptions::default(),
            writes: if seed % 3 == 2 { 0.3 } else { 0.0 },
            faults: 0.0,
            files: BTreeMap::new(),
            inputs: Vec::new(),
            group_number: None,
            dropped_delete_files: 0,
            intent: None,
            is_planning: true,
            trash: None,
            undoes: None,
            committed: Vec::new(),
            recoverable: BTreeMap::new(),
        };
        let steps = state.writer.rng.random_range(6..28);
        for step in 0..steps {
            // From 40 days ago until today, and never close to a limit.
            state.writer.days_ago = f64::from(40 * (steps - 1 - step) / steps) + 0.5;
            state.act(true);
        }
        state.settings.snapshot_retention_days = [1.0, 7.0, 18.0][state.writer.rng.random_range(0..3)];
        state.settings.snapshot_min_keep = state.writer.rng.random_range(1..3).into();
        let catalog = FolderCatalog::new(Storage::local(), Location::from_path(&root).unwrap());
        let name = catalog.list().await.unwrap().tables.remove(0);
        let (killed, stop) = Default::default();
        let initial_faults = if seed.is_multiple_of(3) { 0.0 } else { 0.05 };
        Simulation { catalog, name, state: state.into(), killed, stop, initial_faults, seed, _folder: folder }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn context<'a>(&'a self, runtime: &'a Runtime) -> OperationContext<'a> {
        OperationContext { catalog: self, name: &self.name, runtime, store: self, stop: &self.stop }
    }

    pub async fn plan(&self, runtime: &Runtime, kind: PlanKind) -> Proposal {
        {
            let state = &mut *self.state();
            (state.is_planning, state.faults, state.intent) = (true, 0.0, None);
            state.committed.clear();
        }
        maintain::plan(&self.context(runtime), kind, false).await.unwrap()
    }

    /// Applies a plan, and runs it again after each kill, as the queue would.
    pub async fn apply_until_done(
        &self,
        runtime: &Runtime,
        kind: PlanKind,
        proposal: &Proposal,
        counts: &mut EventCounts,
    ) {
        let op = &self.context(runtime);
        self.state().is_planning = false;
        self.state().faults = self.initial_faults;
        let mut has_work = proposal.has_work;
        while has_work {
            let (intent, details) = (self.state().intent.clone(), proposal.details.clone());
            let group_number = self.state().group_number;
            let plan = Plan { kind, details, intent, forced: true, has_lapsed: false, group_number };
            let ended = tokio::select! {
                ended = maintain::apply(op, plan) => Some(ended),
                () = self.killed.notified() => None,
            };
            self.state().assert_intact();
            match ended {
                Some(Ok(outcome)) => {
                    assert_eq!((outcome.error, outcome.pause_reason), (None, None));
                    has_work = false;
                }
                Some(Err(error)) if error.to_string().contains("would miss moved rows") => {
                    assert!(self.state().writes > 0.0 && self.state().rewrite.move_old_specs, "{error:#}");
                    has_work = false;
                }
                Some(Err(error)) => {
                    assert!(!is_permanent(&error) && error.to_string().contains("gave up"), "{error:#}")
                }
                None => *counts.entry("kills").or_default() += 1,
            }
            self.state().faults *= 0.6;
        }
    }

    fn draws_fault(&self, weight: f64) -> bool {
        let mut state = self.state();
        let chance = state.faults * weight;
        state.writer.rng.random_bool(chance)
    }

    /// Kills the run. This never returns, so none of the run's error handling runs.
    async fn die(&self) {
        self.killed.notify_one();
        std::future::pending().await
    }

    /// Maybe lets the writer act, and maybe kills the run. An import is not allowed between the last reload and a
    /// delete, where no tool can protect the file.
    async fn interfere(&self, may_import: bool) {
        {
            let state = &mut *self.state();
            if state.writer.rng.random_bool(state.writes) {
                state.act(may_import);
            }
        }
        if self.draws_fault(1.0) {
            self.die().await;
        }
    }
}

#[async_trait]
impl Catalog for Simulation {
    async fn list(&self) -> Result<Listing> {
        self.catalog.list().await
    }

    async fn load(&self, table: &TableRef) -> Result<Option<Table>> {
        self.interfere(true).await;
        let loaded = self.catalog.load(table).await;
        self.interfere(false).await;
        loaded
    }

    async fn changed(&self, tables: &[WatchedTable]) -> Result<Vec<bool>> {
        self.catalog.changed(tables).await
    }

    async fn commit(&self, table: &TableRef, base: &Table, change: &Change) -> Result<CommitResponse> {
        self.interfere(true).await;
        if self.draws_fault(2.0) {
            return Ok(CommitResponse::Unknown(anyhow!("the request was lost")));
        }
        let (version, before) = self.state().writer.current();
        let response = self.catalog.commit(table, base, change).await?;
        let is_committed = {
            let state = &mut *self.state();
            let (new_version, after) = state.writer.current();
            let (snapshots, refs) = checker::expirable(&before, state.settings, state.writer.now_ms);
            assert!((&checker::refs(&before) - &checker::refs(&after)).is_subset(&refs), "a ref is lost");
            let held = checker::snapshots(&after);
            state.writer.expected_snapshots.retain(|id| held.contains(id) || !snapshots.contains(id));
            state.writer.expected_snapshots.extend(&held - &checker::snapshots(&before));
            state.assert_intact();
            new_version > version
        };
        if is_committed && self.draws_fault(4.0) {
            self.state().writer.set_hint(version);
            if self.draws_fault(8.0) {
                self.die().await;
            }
            return Ok(CommitResponse::Unknown(anyhow!("the answer was lost")));
        }
        self.interfere(true).await;
        Ok(if self.draws_fault(4.0) { CommitResponse::Conflict } else { response })
    }

    async fn complete_commit(&self, table: &TableRef, base_file: &str) -> Result<()> {
        self.catalog.complete_commit(table, base_file).await
    }
}

#[async_trait]
impl PlanStore for Simulation {
    async fn plan_context(&self, table: &Description) -> Result<PlanContext> {
        self.interfere(true).await;
        let mut state = self.state();
        if state.is_planning {
            state.files.clear();
            state.inputs.clear();
        }
        let now = chrono::DateTime::from_timestamp_millis(state.writer.now_ms).unwrap();
        Ok(PlanContext {
            uuid: table.uuid.clone(),
            location: table.location.clone(),
            now,
            settings: state.settings,
            automatic: false,
            overlapping_locations: vec![],
            owned_folders: vec![],
            is_location_plain: !self.seed.is_multiple_of(4),
            merges_small_files: self.seed.is_multiple_of(5),
            cluster_by: state.cluster_by.clone(),
            rewrite: state.rewrite.clone(),
            lance: None,
            no_delete_reason: None,
            spark_command: None,
            trash: state.trash.clone(),
            undoes: state.undoes.clone(),
            repair: Default::default(),
        })
    }

    async fn add_files(&self, files: &[PlanFile]) -> Result<()> {
        self.state().files.extend(files.iter().map(|file| (file.number, (file.clone(), "planned"))));
        Ok(())
    }

    async fn pending_files(&self, after_number: i64, at_most: usize) -> Result<Vec<PlanFile>> {
        self.interfere(true).await;
        let state = self.state();
        let pending = state.files.range(after_number + 1..).filter(|(_, (_, outcome))| *outcome == "planned");
        Ok(pending.take(at_most).map(|(_, (file, _))| file.clone()).collect())
    }

    async fn confirm(&self) -> Result<()> {
        self.interfere(false).await;
        Ok(())
    }

    async fn record_intent(&self, intent: Option<&Value>, _: usize, _: bool) -> Result<()> {
        self.interfere(true).await;
        self.state().intent = intent.cloned();
        Ok(())
    }

    async fn record_files(&self, outcomes: &[FileOutcome]) -> Result<()> {
        self.state().assert_intact();
        self.interfere(true).await;
        for outcome in outcomes {
            self.state().files.get_mut(&outcome.number).unwrap().1 = outcome.state.into();
        }
        Ok(())
    }

    async fn add_inputs(&self, files: &[GroupFile]) -> Result<()> {
        self.state().inputs.extend_from_slice(files);
        Ok(())
    }

    async fn group_inputs(&self) -> Result<Vec<GroupFile>> {
        let state = self.state();
        Ok(state.inputs.iter().filter(|file| Some(file.group_number) == state.group_number).cloned().collect())
    }

    async fn acquire_commit_lock(&self) -> Result<CommitLock> {
        self.interfere(true).await;
        Ok(CommitLock { is_acquired: true, intent: self.state().intent.clone() })
    }

    async fn resolve_commit(&self, committed: Option<&Progress>) -> Result<()> {
        self.interfere(true).await;
        let mut state = self.state();
        if let (Some(_), Some(progress)) = (state.intent.take(), committed) {
            state.inputs.retain(|file| !progress.inputs.contains(&file.number));
            state.dropped_delete_files += progress.dropped_delete_files as usize;
            state.committed.extend(&progress.snapshots);
        }
        Ok(())
    }

    async fn release_commit_lock(&self) -> Result<()> {
        Ok(())
    }
}
