//! Scans are claimed, probed and stored in batches, and each table still has its own result.

use serde_json::{Value, json};
use sqlx::Executor;

use crate::support::Env;
use crate::support::shapes::fragmented;

const STATES: &str = "SELECT state FROM icepatrol.jobs WHERE kind = 'scan' ORDER BY full_name";

/// Scanned tables `t0`, `t1` and so on, with no job left.
async fn scanned(count: usize) -> Env {
    let env = Env::new().await;
    env.scan((0..count).map(|n| (format!("t{n}"), fragmented())).collect()).await;
    env.exec("DELETE FROM icepatrol_private.jobs").await;
    env
}

async fn queue(env: &Env, priority: u8) {
    let jobs = "INSERT INTO icepatrol_private.jobs (kind, catalog_id, table_id, tier, priority)";
    env.exec(&format!(
        "{jobs} SELECT 'scan', catalog_id, table_id, 'deep', {priority} FROM icepatrol_private.tables ORDER BY table_id"
    ))
    .await;
}

async fn claim(env: &Env, at_most: usize) -> Vec<Value> {
    let call = format!("claim_jobs('w', '1 hour', '{{scan}}', NULL, NULL, NULL, false, {at_most}, {at_most})");
    env.value(&format!("SELECT icepatrol_private.{call}")).await["jobs"].as_array().cloned().unwrap_or_default()
}

#[tokio::test]
async fn a_claim_takes_one_job_of_each_table_and_leaves_room_for_scan_now() {
    let env = scanned(20).await;
    env.ok(&["policy", "set", "max_concurrent_jobs", "16"]).await;
    queue(&env, 2).await;
    assert_eq!([claim(&env, 4).await.len(), claim(&env, 99).await.len(), claim(&env, 99).await.len()], [4, 11, 0]);
    env.exec("SELECT icepatrol.scan_now('lake.default.t8'), icepatrol.scan_now('lake.default.t9')").await;
    assert_eq!(claim(&env, 99).await.len(), 1);
    assert_eq!(env.value("SELECT running_jobs FROM icepatrol.scan_status").await, 16);

    env.exec("DELETE FROM icepatrol_private.jobs; SELECT icepatrol.set_policy(NULL, 'max_concurrent_jobs', '999')")
        .await;
    queue(&env, 0).await;
    queue(&env, 0).await;
    assert_eq!([claim(&env, 99).await.len(), claim(&env, 99).await.len()], [20, 0]);
}

#[tokio::test]
async fn a_claim_leaves_other_workers_their_share() {
    let env = scanned(5).await;
    env.exec("SELECT icepatrol_private.report_worker(name, '0', 32, false, false, '1 hour') FROM unnest('{w,x}'::text[]) name")
        .await;
    queue(&env, 2).await;
    assert_eq!([claim(&env, 9).await.len(), claim(&env, 9).await.len(), claim(&env, 9).await.len()], [3, 1, 1]);
}

#[tokio::test]
async fn a_lost_lease_takes_only_its_own_job_out_of_a_batch() {
    let env = scanned(2).await;
    queue(&env, 0).await;
    let jobs: Vec<String> = claim(&env, 2).await.iter().map(|job| job["job_id"].to_string()).collect();
    // A table without a description is gone.
    env.exec(&format!("SELECT icepatrol_private.begin_scans('{{{}}}', '{{0,1}}', '{{NULL,NULL}}')", jobs.join(",")))
        .await;
    assert_eq!(env.column(STATES).await, ["running", "skipped"]);
    assert_eq!(env.column("SELECT table_name FROM icepatrol.table_health").await, ["t0"]);
}

#[tokio::test]
async fn a_batch_finds_in_each_table_what_a_scan_of_it_alone_does() {
    let (together, alone) = (Env::new().await, Env::new().await);
    let shape = |n: usize| {
        let commits: Value =
            (0..n % 5).map(|c| json!({"files": n + c, "part": c % 3, "mib": 1 + 9 * c, "days": 30 - c})).collect();
        let properties = json!({"write.target-file-size-bytes": ((n % 3 + 1) << 24).to_string()});
        json!({"commits": commits, "properties": properties, "strays": vec![n; n % 4]})
    };
    let nested = [("t3/inner".to_owned(), fragmented())];
    together.write((1..=24).map(|n| (format!("t{n}"), shape(n))).chain(nested).collect()).await;
    // One table loses a live file. Its path and its name become orphans of the next.
    let live = std::fs::read_dir(together.path("lake/t1/data/part=0")).unwrap().next().unwrap().unwrap();
    std::fs::rename(live.path(), together.dir().join("lake/t2/data/part=0").join(live.file_name())).unwrap();
    // Another has an orphan where t3 has a nested table.
    std::fs::create_dir_all(together.path("lake/t7/inner")).unwrap();
    std::fs::rename(together.path("lake/t7/data/stray-0.parquet"), together.path("lake/t7/inner/stray.parquet"))
        .unwrap();

    // The quick scan records every location, so that what a deep one knows does not depend on the order.
    for tier in ["--quick", "--deep"] {
        together.ok(&["scan", &together.path("lake"), tier]).await;
        alone.ok(&["scan", &together.path("lake"), tier, "--concurrency", "1"]).await;
    }
    let largest_batch = "SELECT max(n) FROM (SELECT count(*) AS n FROM icepatrol.table_health GROUP BY checked_at) b";
    assert!(together.value(largest_batch).await.as_i64() > Some(1));
    assert_eq!(alone.value(largest_batch).await, 1);
    for query in [
        "SELECT to_jsonb(f) - '{table_id,deep_scanned_at}'::text[] FROM icepatrol_private.findings f ORDER BY metadata_location",
        "SELECT full_name, score, error FROM icepatrol.table_health ORDER BY full_name",
        "SELECT * FROM icepatrol.partition_health ORDER BY full_name, rank",
        "SELECT * FROM icepatrol.orphan_files ORDER BY path",
        "SELECT full_name, kind, severity, amount FROM icepatrol.recommendations ORDER BY 1, 2",
    ] {
        let expected = alone.rows(query).await;
        assert!(expected.len() >= 20, "{query}");
        assert_eq!(together.rows(query).await, expected, "{query}");
    }
    assert_eq!(together.health("lake.default.t2").await["orphan_files"], 3);
}

#[tokio::test]
async fn a_worker_holds_few_large_tables_at_a_time() {
    let env = Env::new().await;
    let large = json!({"commits": [{"files": 1}], "properties": {"comment": "x".repeat(130 << 10)}});
    env.write((0..70).map(|n| (format!("t{n}"), large.clone())).collect()).await;
    env.ok(&["scan", &env.path("lake"), "--quick"]).await;
    let most_at_a_time = "SELECT max((SELECT count(*) FROM icepatrol.jobs other
        WHERE other.kind = 'scan' AND j.started_at BETWEEN other.started_at AND other.finished_at)) FROM icepatrol.jobs j";
    // Half of these have loaded their tables, and the others wait to.
    assert_eq!(env.value(most_at_a_time).await, 64);
    assert_eq!(env.column(STATES).await, ["succeeded"; 70]);
}

#[tokio::test]
async fn a_sample_that_postgres_rejects_fails_only_its_own_job() {
    let env = scanned(4).await;
    env.exec("ALTER TABLE icepatrol_private.snapshots ADD CHECK (1 / (table_id - 2) IS NOT NULL) NOT VALID").await;
    queue(&env, 2).await;
    env.ok(&["worker", "--drain"]).await;
    assert_eq!(env.column(STATES).await, ["succeeded", "failed", "succeeded", "succeeded"]);
    assert_eq!(env.value("SELECT max(attempt) FROM icepatrol.jobs").await, 1);
    assert_eq!(env.health("lake.default.t1").await["error"], "division by zero");
}

#[tokio::test]
async fn a_table_that_someone_has_locked_holds_up_no_other() {
    let env = scanned(4).await;
    let mut user = env.pool.begin().await.unwrap();
    user.execute("SELECT icepatrol.dismiss(recommendation_id) FROM icepatrol.recommendations WHERE table_id = 2")
        .await
        .unwrap();
    queue(&env, 2).await;
    let _worker = env.worker(&[]);
    env.until(&format!("SELECT ARRAY({STATES})"), json!(["succeeded", "running", "succeeded", "succeeded"])).await;
    user.commit().await.unwrap();
    env.until("SELECT count(*) FROM icepatrol.jobs WHERE state = 'succeeded' AND attempt = 1", 4).await;
}
