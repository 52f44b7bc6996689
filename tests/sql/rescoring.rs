//! An unchanged table is scored again only when that may give another result.

use serde_json::json;

use crate::support::Env;
use crate::support::shapes::{aged, fragmented};

const SCORED: &str = "SELECT scored_at FROM icepatrol_private.table_scores WHERE table_id = 1";
const AGE: &str = "SELECT value FROM icepatrol.table_factors WHERE dimension = 'snapshots'";

#[tokio::test]
async fn a_check_keeps_the_scores_while_the_age_moves_on() {
    let env = Env::new().await;
    env.scan(json!({"t": aged(&[2.0; 6])})).await;
    let (scored, age) = (env.value(SCORED).await, env.value(AGE).await.as_f64());
    env.exec("UPDATE icepatrol_private.samples SET sampled_at = sampled_at - interval '1 day'").await;
    env.ok(&["scan"]).await;
    assert_eq!(env.value(SCORED).await, scored);
    assert!(env.value(AGE).await.as_f64() > age);
    assert_eq!(env.column("SELECT score FROM icepatrol.health_history").await, [100, 100]);

    // Another release's rules may give another result.
    env.exec("UPDATE icepatrol_private.table_scores SET revision = revision - 1").await;
    env.ok(&["scan"]).await;
    assert_ne!(env.value(SCORED).await, scored);
}

#[tokio::test]
async fn a_check_notices_that_another_table_has_come_to_share_the_location() {
    let env = Env::new().await;
    env.scan(json!({"t": {"commits": [{"files": 1}], "strays": [1]}})).await;
    let command = async || env.advice("lake.default.t", "cleanup_orphans").await.unwrap()["spark_command"].is_string();
    assert!(command().await);
    env.ok(&["scan", &env.path("lake/t"), "--name", "twin"]).await;
    env.ok(&["scan", "lake"]).await;
    assert_eq!(env.value("SELECT note FROM icepatrol.jobs ORDER BY job_id DESC LIMIT 1").await, "unchanged");
    assert!(!command().await);
}

/// Walks each table's clock from one `rescore_at` to the next. Just before each, scoring must change nothing.
#[tokio::test]
async fn nothing_changes_before_the_time_that_scoring_foresaw() {
    let env = Env::new().await;
    let mut branched = aged(&[9.0, 8.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0, 0.5]);
    branched["refs"] = json!({"dev": {"at": 7, "type": "branch", "max-snapshot-age-ms": 11 * 86_400_000}});
    let mut streamed = aged(&[29.9, 29.8, 29.5, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0]);
    streamed["commits"][2]["summary"] = json!({"flink.job-id": "a1", "flink.max-committed-checkpoint-id": "3"});
    let grown =
        |born: f64| json!({"commits": [{"files": 1, "mib": 300, "days": born}, {"files": 9, "mib": 300, "days": 25}]});
    env.scan(json!({
        "young": aged(&[6.9, 6.0, 5.5, 3.0, 2.0, 1.0, 0.5, 0.1]), "old": aged(&[20.8; 6]), "future": aged(&[-1.0; 6]),
        "branched": branched, "streamed": streamed, "grown": grown(29.0), "growing": grown(31.0), "quiet": fragmented(),
    }))
    .await;
    env.exec(
        "SET LOCAL search_path = icepatrol_private, public;
         CREATE TABLE public.steps (name text, is_early boolean, has_changed boolean);
         CREATE VIEW public.results AS
         SELECT table_id, (score, snapshots_score, expirable_snapshots, expirable_bytes, ARRAY(
             SELECT (kind, severity, amount, spark_command IS NULL, trino_command IS NULL) FROM recommendations r
             WHERE r.table_id = s.table_id AND status = 'open' ORDER BY kind))::text AS result, scored_at, rescore_at
         FROM table_scores s;
         DO $$ DECLARE t tables; old record; shift interval; BEGIN
             FOR t IN TABLE tables LOOP FOR step IN 1 .. 400 LOOP
                 SELECT * INTO old FROM results WHERE table_id = t.table_id;
                 EXIT WHEN old.rescore_at > now() + interval '1 year';
                 FOREACH shift IN ARRAY CASE WHEN old.rescore_at < old.scored_at THEN '{1 day}' ELSE '{0, 1 second}'::interval[] END LOOP
                     UPDATE tables SET checked_at = old.rescore_at + shift WHERE table_id = t.table_id;
                     CALL rescore(ARRAY[t.table_id]);
                     INSERT INTO steps SELECT t.table_name, shift = '0', result <> old.result FROM results WHERE table_id = t.table_id;
                 END LOOP;
             END LOOP; END LOOP;
         END $$",
    )
    .await;
    let changed = |when: &str| format!("SELECT DISTINCT name FROM steps WHERE has_changed AND {when} ORDER BY 1");
    assert_eq!(env.column(&changed("is_early")).await, [""; 0]);
    let expected = ["branched", "future", "growing", "grown", "old", "streamed", "young"];
    assert_eq!(env.column(&changed("NOT is_early")).await, expected);
    assert_eq!(env.value("SELECT count(*) FROM steps WHERE name = 'quiet'").await, 2);
}
