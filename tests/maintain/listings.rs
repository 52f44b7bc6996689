//! When maintenance lists a catalog or a table's location again, and when it uses a listing that it has.

use serde_json::json;

use crate::support::Env;

const LISTINGS: &str = "SELECT count(*) FROM icepatrol.jobs WHERE kind = 'discover' AND attempt > 0";
const PLAN_EACH: &str = "SELECT icepatrol.plan_maintenance(full_name, 'cleanup_orphans') FROM icepatrol.table_health";
const CLAIM: &str = "SELECT icepatrol_private.claim_jobs('w', '1 hour', '{discover}', NULL, NULL, NULL, false, 1, 1)";
const ORPHANS: &str = "SELECT sum(orphan_files) FROM icepatrol.table_health";

/// Five scanned tables with three orphans each, and no job left.
async fn with_orphans() -> Env {
    let env = Env::new().await;
    let shape = json!({"commits": [{"files": 4, "mib": 300}], "strays": [30, 40, 50]});
    env.scan((0..5).map(|n| (format!("t{n}"), shape.clone())).collect()).await;
    env.exec("DELETE FROM icepatrol_private.jobs").await;
    env
}

#[tokio::test]
async fn one_command_lists_the_catalog_once_and_a_later_apply_lists_it_again() {
    let env = with_orphans().await;
    env.ok(&["plan", "lake.default.t0", "cleanup_orphans"]).await;
    env.ok(&["apply", "--plan", "1", "--yes"]).await;
    assert_eq!([env.value(LISTINGS).await, env.value(ORPHANS).await], [2, 12]);
    env.ok(&["apply", "lake", "cleanup_orphans", "--yes"]).await;
    assert_eq!([env.value(LISTINGS).await, env.value(ORPHANS).await], [3, 0]);
}

#[tokio::test]
async fn a_listing_serves_the_requests_made_before_it_began_and_no_later_one() {
    let env = with_orphans().await;
    env.exec(PLAN_EACH).await;
    env.ok(&["worker", "--drain"]).await;
    assert_eq!(env.value(LISTINGS).await, 1);

    let apply = "SELECT icepatrol.apply_plan(plan_id) FROM icepatrol.plans WHERE plan_id";
    env.exec(&format!("{apply} <= 2")).await;
    let job = env.value(CLAIM).await["jobs"][0]["job_id"].clone();
    env.exec(&format!("{apply} > 2")).await;
    env.exec(&format!("SELECT icepatrol_private.finish_discovery({job}, 1, '[]', '{{}}', NULL)")).await;
    let states =
        format!("SELECT state FROM icepatrol.jobs WHERE kind = 'discover' AND job_id >= {job} ORDER BY job_id");
    assert_eq!(env.column(&states).await, ["succeeded", "skipped", "queued", "queued", "queued"]);
    env.ok(&["worker", "--drain", "--allow-apply"]).await;
    assert_eq!([env.value(LISTINGS).await, env.value(ORPHANS).await], [3, 0]);
}

#[tokio::test]
async fn a_listing_that_failed_in_part_serves_no_other_request() {
    let env = with_orphans().await;
    env.exec(PLAN_EACH).await;
    let job = env.value(CLAIM).await["jobs"][0]["job_id"].clone();
    env.exec(&format!("SELECT icepatrol_private.finish_discovery({job}, 1, '[]', '{{}}', 'db: 403')")).await;
    assert_eq!(env.value("SELECT count(*) FROM icepatrol.jobs WHERE kind = 'discover' AND state = 'queued'").await, 4);
}

#[tokio::test]
async fn an_orphan_removal_leaves_the_figures_that_a_deep_scan_would_find() {
    let env = with_orphans().await;
    env.exec(PLAN_EACH).await;
    env.ok(&["worker", "--drain"]).await;
    // One table gains an orphan that its plan lacks. In another, a planned file is gone before the apply.
    std::fs::hard_link(env.path("lake/t0/data/stray-0.parquet"), env.path("lake/t0/data/later.parquet")).unwrap();
    std::fs::remove_file(env.path("lake/t1/data/stray-0.parquet")).unwrap();
    env.exec("SELECT icepatrol.apply_plan(plan_id) FROM icepatrol.plans").await;
    // What another job has recorded of a table must outlast that table's apply.
    env.exec("INSERT INTO icepatrol_private.external_references VALUES (3, 'file:///imported/', false)").await;
    env.exec("UPDATE icepatrol_private.reference_checks SET checked_at = now()").await;
    env.ok(&["worker", "--drain", "--allow-apply"]).await;
    assert_eq!(env.column("SELECT folder FROM icepatrol_private.external_references").await, ["file:///imported/"]);
    let scans = "SELECT note FROM icepatrol.jobs WHERE kind = 'scan' ORDER BY full_name";
    assert_eq!(env.column(scans).await, ["unchanged", "deep", "unchanged", "unchanged", "unchanged"]);

    let figures = "SELECT score, orphan_files, orphan_bytes, stored_bytes, open_recommendations,
            ARRAY(SELECT path FROM icepatrol.orphan_files o WHERE o.table_id = t.table_id) AS orphans,
            (SELECT orphan_files FROM icepatrol.health_history h WHERE h.table_id = t.table_id ORDER BY sampled_at DESC LIMIT 1) AS sampled
        FROM icepatrol.table_health t ORDER BY full_name";
    let after_apply = env.rows(figures).await;
    assert_eq!(after_apply[0]["orphan_files"], 1);
    assert_eq!(env.value("SELECT bool_and(score_after > score_before) FROM icepatrol.plans").await, true);
    env.ok(&["scan", "--deep"]).await;
    assert_eq!(env.rows(figures).await, after_apply);
}
