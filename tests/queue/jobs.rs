//! The queue's SQL, driven as a worker drives it. Races are written as two connections in a set order.

use serde_json::{Value, json};
use sqlx::Executor;

use crate::support::Env;

const CLAIM: &str =
    "SELECT icepatrol_private.claim_jobs('w', '1 hour', '{discover,scan}', NULL, NULL, NULL, false, 1, 1)";
const EXPIRE_LEASES: &str =
    "UPDATE icepatrol_private.jobs SET lease_until = now() - interval '1 second' WHERE state = 'running';
                     SELECT icepatrol_private.run_housekeeping()";
const SKIP_BACKOFF: &str =
    "UPDATE icepatrol_private.jobs SET run_at = now() - interval '1 hour' WHERE state = 'queued' AND attempt > 0";

/// Three scanned tables, each with a new scan queued.
async fn three_queued() -> Env {
    let env = Env::new().await;
    env.scan(json!({"a": {}, "b": {}, "c": {}})).await;
    env.exec("DELETE FROM icepatrol_private.jobs").await;
    for table in ["a", "b", "c"] {
        env.exec(&format!("SELECT icepatrol.scan_now('lake.default.{table}')")).await;
    }
    env
}

async fn claim(env: &Env) -> Option<String> {
    Some(
        env.value(CLAIM).await["jobs"][0]["table"]["full_name"]
            .as_str()?
            .trim_start_matches("lake.default.")
            .to_owned(),
    )
}

async fn states(env: &Env, table: &str) -> Vec<Value> {
    env.column(&format!("SELECT state FROM icepatrol.jobs WHERE full_name = 'lake.default.{table}' ORDER BY job_id"))
        .await
}

#[tokio::test]
async fn a_claim_takes_exactly_one_row_under_any_plan() {
    let env = three_queued().await;
    for (done, off) in ["indexscan", "hashjoin", "material"].iter().enumerate() {
        env.exec(&format!("SET LOCAL enable_{off} = off; {CLAIM}")).await;
        assert_eq!(env.value("SELECT running_jobs FROM icepatrol.scan_status").await, done + 1);
    }
    assert_eq!(claim(&env).await, None);
}

#[tokio::test]
async fn a_locked_job_is_passed_over() {
    let env = three_queued().await;
    let mut other = env.pool.begin().await.unwrap();
    other.execute("SELECT FROM icepatrol_private.jobs ORDER BY job_id LIMIT 1 FOR UPDATE").await.unwrap();
    assert_eq!(claim(&env).await.unwrap(), "b");
    other.rollback().await.unwrap();
    assert_eq!(claim(&env).await.unwrap(), "a");
}

#[tokio::test]
async fn the_cap_on_a_catalog_holds_when_two_claim_at_once() {
    let env = three_queued().await;
    env.ok(&["policy", "set", "max_concurrent_jobs", "1", "--target", "lake"]).await;
    let mut first = env.pool.begin().await.unwrap();
    first.execute(CLAIM).await.unwrap();
    let commit_once_the_other_waits = async {
        env.until(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'",
            1,
        )
        .await;
        first.commit().await.unwrap();
    };
    assert_eq!(tokio::join!(claim(&env), commit_once_the_other_waits).0, None);
    assert_eq!(env.value("SELECT running_jobs FROM icepatrol.scan_status").await, 1);
}

#[tokio::test]
async fn a_listing_that_is_being_stored_keeps_its_lease_without_waiting() {
    let env = three_queued().await;
    env.exec("SELECT icepatrol.scan_now('lake')").await;
    let claim = "SELECT icepatrol_private.claim_jobs('w', '1 hour', '{discover}', NULL, NULL, NULL, false, 1, 1)";
    let job = env.value(claim).await["jobs"][0]["job_id"].clone();
    let renew =
        format!("SELECT icepatrol_private.renew_lease({job}, 1, '1 hour') FROM set_config('lock_timeout', '5s', true)");
    let mut storing = env.pool.begin().await.unwrap();
    let finish = format!("SELECT icepatrol_private.finish_discovery({job}, 1, '[]', '{{}}', NULL)");
    storing.execute(sqlx::AssertSqlSafe(finish)).await.unwrap();
    assert_eq!(env.value(&renew).await, true);
    storing.commit().await.unwrap();
    assert_eq!(env.value(&renew).await, false);
}

#[tokio::test]
async fn an_attempt_that_lost_its_lease_writes_nothing() {
    let env = three_queued().await;
    let job = env.value(CLAIM).await["jobs"][0]["job_id"].clone();
    env.exec(EXPIRE_LEASES).await;
    env.exec(SKIP_BACKOFF).await;
    assert_eq!(env.value(CLAIM).await["jobs"][0]["attempt"], 2);
    for call in ["renew_lease(?, '1 hour')", "fail_job(?, 'late', true)", "release_job(?)"] {
        assert_eq!(
            env.value(&format!("SELECT icepatrol_private.{}", call.replace('?', &format!("{job}, 1")))).await,
            false
        );
    }
    let finish = format!("SELECT icepatrol_private.finish_scans('{{{job}}}', '{{1}}', '{{1}}', '{{1}}', '{{NULL}}')");
    assert_eq!(env.value(&finish).await, json!([false]));
    let begin = format!("SELECT icepatrol_private.begin_scans('{{{job}}}', '{{1}}', '{{NULL}}')");
    assert_eq!(env.value(&begin).await, json!([null]));
    assert_eq!(states(&env, "a").await, ["running"]);
    assert_eq!(env.health("lake.default.a").await["error"], Value::Null);
}

#[tokio::test]
async fn scan_now_during_a_scan_adds_exactly_one_more() {
    let env = three_queued().await;
    assert_eq!(claim(&env).await.unwrap(), "a");
    let again = "SELECT icepatrol.scan_now('lake.default.a')";
    assert_eq!(env.value(again).await, env.value(again).await);
    assert_eq!(states(&env, "a").await, ["running", "queued"]);
    assert_eq!([claim(&env).await, claim(&env).await, claim(&env).await], [Some("b".into()), Some("c".into()), None]);
}

#[tokio::test]
async fn a_job_that_kills_every_worker_fails_and_wastes_no_slot() {
    let env = three_queued().await;
    for _ in 0..5 {
        assert_eq!(claim(&env).await.unwrap(), "a");
        env.exec(EXPIRE_LEASES).await;
        env.exec(SKIP_BACKOFF).await;
    }
    assert_eq!(states(&env, "a").await, ["failed"]);
    assert!(
        env.health("lake.default.a").await["error"].as_str().unwrap().contains("stopped answering during attempt 5")
    );
    assert_eq!(claim(&env).await.unwrap(), "b");
}

#[tokio::test]
async fn jobs_that_died_twice_together_then_run_apart() {
    let env = three_queued().await;
    let batch = CLAIM.replace("1, 1)", "9, 9)");
    let claimed = async |sql: &str| env.value(sql).await["jobs"].as_array().map_or(0, Vec::len);
    for _ in 0..2 {
        assert_eq!(claimed(&batch).await, 3);
        env.exec(EXPIRE_LEASES).await;
        env.exec(SKIP_BACKOFF).await;
    }
    let other_worker = batch.replace("'w'", "'x'");
    assert_eq!([claimed(&batch).await, claimed(&batch).await, claimed(&other_worker).await], [1, 0, 1]);
}

#[tokio::test]
async fn a_retry_backs_off_and_scan_now_goes_first() {
    let env = three_queued().await;
    env.exec("UPDATE icepatrol_private.jobs SET priority = 2, request_id = NULL").await;
    let job = env.value(CLAIM).await["jobs"][0]["job_id"].clone();
    env.exec(&format!("SELECT icepatrol_private.fail_job({job}, 1, 'busy', false)")).await;
    env.exec("SELECT icepatrol.scan_now('lake.default.c')").await;
    assert_eq!([claim(&env).await, claim(&env).await], [Some("c".into()), Some("b".into())]);
    let wait = format!("SELECT run_at > started_at + interval '7 seconds' FROM icepatrol.jobs WHERE job_id = {job}");
    assert_eq!(env.value(&wait).await, true);
    assert_eq!(states(&env, "c").await, ["running"]);
}

#[tokio::test]
async fn a_pause_holds_its_target_and_nothing_else() {
    let env = three_queued().await;
    env.ok(&["pause", "lake.default.a"]).await;
    assert_eq!(claim(&env).await.unwrap(), "b");
    env.ok(&["pause", "lake"]).await;
    assert_eq!(claim(&env).await, None);
    assert!(env.refused(&["scan", "lake"]).await.contains("a pause holds back 1 job"));
    assert!(env.refused(&["resume", "lake.default.a"]).await.contains("the pause on lake"));
    env.ok(&["resume", "lake"]).await;
    assert_eq!(claim(&env).await.unwrap(), "a");
}

#[tokio::test]
async fn claims_do_not_walk_over_finished_jobs_while_an_old_snapshot_is_open() {
    let env = three_queued().await;
    let mut report = env.pool.begin().await.unwrap();
    report
        .execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM icepatrol.jobs")
        .await
        .unwrap();
    env.exec(
        "INSERT INTO icepatrol_private.jobs (kind, catalog_id, priority, run_at)
         SELECT 'scan', 1, 0, '2000-01-01' FROM generate_series(1, 20000);
         UPDATE icepatrol_private.jobs SET state = 'skipped', finished_at = now() WHERE run_at = '2000-01-01'",
    )
    .await;
    let mut worker = env.pool.begin().await.unwrap();
    let read = "SELECT pg_stat_get_xact_tuples_returned('icepatrol_private.jobs_to_claim'::regclass)";
    let mut entries_read = async |claim: &'static str| {
        let before: i64 = sqlx::query_scalar(read).fetch_one(&mut *worker).await.unwrap();
        worker.execute(claim).await.unwrap();
        sqlx::query_scalar::<_, i64>(read).fetch_one(&mut *worker).await.unwrap() - before
    };
    assert!(entries_read(CLAIM).await > 20_000);
    let onward = "SELECT icepatrol_private.claim_jobs('w', '1 hour', '{scan}', NULL, 0, '2000-01-02', false, 1, 1)";
    assert!(entries_read(onward).await < 10);
}

#[tokio::test]
async fn the_first_cycle_does_not_read_the_queue_for_each_table_that_it_queues() {
    let env = Env::new().await;
    env.exec(
        "SELECT icepatrol.add_catalog('lake', '/nowhere');
         SELECT icepatrol_private.start_cycle(ticked_at, now(), 0) FROM icepatrol_private.deployment",
    )
    .await;
    env.exec(CLAIM).await;
    let mut worker = env.pool.begin().await.unwrap();
    let listed = "SELECT icepatrol_private.finish_discovery(1, 1, jsonb_agg(jsonb_build_object(
        'namespace', ARRAY['db'], 'name', 't' || n, 'format', 'iceberg', 'reference', n::text)), '{}', NULL)
        FROM generate_series(1, 1000) n";
    worker.execute(listed).await.unwrap();
    let read = "SELECT sum(pg_stat_get_xact_tuples_returned(oid))::bigint FROM pg_class
        WHERE relnamespace = 'icepatrol_private'::regnamespace";
    let entries: i64 = sqlx::query_scalar(read).fetch_one(&mut *worker).await.unwrap();
    worker.commit().await.unwrap();
    assert_eq!(env.value("SELECT queued_jobs FROM icepatrol.scan_status").await, 1000);
    assert!(entries < 50_000, "{entries}");
}

#[tokio::test]
async fn old_jobs_and_samples_are_pruned_but_not_the_latest_sample() {
    let env = Env::new().await;
    env.scan(json!({"t": {}})).await;
    env.ok(&["scan", "--deep"]).await;
    env.exec(
        "UPDATE icepatrol_private.samples SET sampled_at = sampled_at - interval '91 days';
         UPDATE icepatrol_private.jobs SET finished_at = finished_at - interval '8 days' WHERE job_id <= 2",
    )
    .await;
    env.ok(&["worker", "--drain"]).await;
    assert_eq!(env.column("SELECT job_id FROM icepatrol.jobs ORDER BY 1").await, [3, 4]);
    assert_eq!(env.column("SELECT job_id FROM icepatrol.health_history").await, [4]);
}
