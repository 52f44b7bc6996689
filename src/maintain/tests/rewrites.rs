//! The histories with real rows, in which rewrites alternate with expiry and orphan removal.

use ::iceberg::spec::DataContentType as Content;
use rand::Rng;
use rand::seq::IndexedRandom;

use super::rows::{MOVED, Rows};
use super::simulation::{EventCounts, Simulation, State, run_histories};
use crate::record::PlanKind;
use crate::record::clustering::ClusterBy;
use crate::record::plan::{RewriteOptions, UndonePlan};
use crate::runtime::Runtime;

const KINDS: [PlanKind; 7] = [
    PlanKind::ClusterData,
    PlanKind::CompactSmallFiles,
    PlanKind::RewriteDeletes,
    PlanKind::ConvertEqualityDeletes,
    PlanKind::RewriteManifests,
    PlanKind::ExpireSnapshots,
    PlanKind::CleanupOrphans,
];

#[tokio::test]
#[ignore = "slow"]
async fn no_rewrite_loses_doubles_or_brings_back_a_row() {
    run_histories(
        history,
        36,
        &[
            "kills",
            "rewritten",
            "passed over",
            "delete files dropped",
            "converted",
            "carried over",
            "rolled back",
            "sorted",
            "moved",
        ],
    )
    .await
}

async fn history(seed: u64, runtime: &Runtime, counts: &mut EventCounts) {
    let simulation = Simulation::new(seed, true).await;
    for step in 0..4 {
        let kinds = if step == 0 { &KINDS[..if seed % 4 == 1 { 1 } else { 4 }] } else { &KINDS };
        let kind = *kinds.choose(&mut simulation.state().writer.rng).unwrap();
        choose_options(&mut simulation.state(), kind);
        let head = simulation.state().writer.current().1["current-snapshot-id"].clone();
        run(&simulation, runtime, kind, counts).await;
        let snapshots = simulation.state().committed.clone();
        if (seed / 3 + step).is_multiple_of(2) && simulation.state().writes == 0.0 && !snapshots.is_empty() {
            simulation.state().undoes = Some(UndonePlan { plan_id: 1, trash_entry: None, snapshots });
            run(&simulation, runtime, PlanKind::RollbackRewrite, counts).await;
            assert_eq!(simulation.state().writer.current().1["current-snapshot-id"], head);
            *counts.entry("rolled back").or_default() += 1;
        }
        let state = &mut *simulation.state();
        (0..state.writer.rng.random_range(0..4)).for_each(|_| state.act(false));
    }
}

/// Gives the table a key, at times, and has some rewrites move and split files.
fn choose_options(state: &mut State, kind: PlanKind) {
    let (columns, rng) = (["id", "value"].map(str::to_owned), &mut state.writer.rng);
    let key = ClusterBy {
        is_zorder: rng.random(),
        columns: columns[rng.random_range(0..2)..].into(),
        ..ClusterBy::default()
    };
    state.cluster_by = (kind == PlanKind::ClusterData || rng.random_bool(0.3)).then_some(key);
    let rewrites_data = KINDS[..3].contains(&kind);
    let [move_old_specs, split_large_files] = [0.3; 2].map(|chance| rewrites_data && rng.random_bool(chance));
    state.rewrite = RewriteOptions { partition_filter: None, move_old_specs, split_large_files };
    if kind == PlanKind::ClusterData {
        state.settings.target_file_bytes = *[500.0, 1500.0].choose(rng).unwrap();
    }
}

async fn run(simulation: &Simulation, runtime: &Runtime, kind: PlanKind, counts: &mut EventCounts) {
    let stored = simulation.state().writer.files();
    let proposal = simulation.plan(runtime, kind).await;
    for group in 1..=proposal.groups.unwrap_or(1) {
        simulation.state().group_number = proposal.groups.map(|_| group);
        simulation.apply_until_done(runtime, kind, &proposal, counts).await;
    }

    let state = &mut *simulation.state();
    state.assert_intact();
    if proposal.groups.is_none() {
        return;
    }
    let left = state.writer.files();
    assert!(stored.keys().all(|name| left.contains_key(name)), "a rewrite deleted a file");
    let passed_over = state.inputs.len();
    *counts.entry("rewritten").or_default() += proposal.files as usize - passed_over;
    if kind == PlanKind::ClusterData && !state.rewrite.move_old_specs && !state.rewrite.split_large_files {
        *counts.entry("sorted").or_default() += proposal.files as usize - passed_over;
    }
    let moved = left.keys().filter(|name| name.starts_with("data/thousand=") && !stored.contains_key(*name));
    *counts.entry("moved").or_default() += moved.count();
    *counts.entry("passed over").or_default() += passed_over;
    *counts.entry("delete files dropped").or_default() += std::mem::take(&mut state.dropped_delete_files);
    let new_deletes = left.keys().filter(|name| name.ends_with("-deletes.parquet") && !stored.contains_key(*name));
    let event = if kind == PlanKind::ConvertEqualityDeletes { "converted" } else { "carried over" };
    *counts.entry(event).or_default() += new_deletes.count();
    if state.writes == 0.0 {
        assert_eq!(passed_over, 0, "with no writer about, a planned file was not counted as rewritten");
        let metadata = state.writer.current().1;
        let live = state.rows.as_ref().unwrap().live(Rows::head(&metadata).unwrap());
        let count = |content| live.iter().filter(|it| it.file.content_type() == content).count();
        let [data, positions, equality] =
            [Content::Data, Content::PositionDeletes, Content::EqualityDeletes].map(count);
        let mut data_files = live.iter().filter(|it| it.file.content_type() == Content::Data);
        assert!(
            !state.rewrite.move_old_specs || data_files.all(|it| it.manifest.partition_spec_id == MOVED),
            "a file was not moved"
        );
        assert!(kind != PlanKind::RewriteDeletes || positions + equality == 0, "a delete file is left");
        assert!(
            kind != PlanKind::ConvertEqualityDeletes || equality == 0 && positions <= data,
            "a delete was not converted"
        );
    }
}
