//! Recommendations: when they fire, what they say, and their life cycle.

use serde_json::{Value, json};

use crate::support::Env;
use crate::support::process::{as_login, sql};
use crate::support::shapes::{aged, fragmented};

const T: &str = "lake.default.t";
const STATUSES: &str = "SELECT status FROM icepatrol.recommendations ORDER BY recommendation_id";

fn small_among_large(small: u32) -> Value {
    json!({"t": {"commits": [{"files": small}, {"files": 20, "mib": 256}]}})
}

#[tokio::test]
async fn one_that_clears_resolves_and_a_recurrence_is_a_new_row() {
    let env = Env::new().await;
    env.scan(json!({"t": fragmented()})).await;
    env.ok(&["dismiss", "1"]).await;
    env.scan(json!({"t": {}})).await;
    assert_eq!(env.column(STATUSES).await, ["resolved"]);
    assert!(env.refused(&["dismiss", "1"]).await.contains("already resolved"));
    env.scan(json!({"t": fragmented()})).await;
    assert_eq!(env.column(STATUSES).await, ["resolved", "open"]);

    env.ok(&["policy", "set", "muted_kinds", "Compact-Small-Files"]).await;
    assert_eq!(env.column(STATUSES).await, ["resolved", "resolved"]);
}

#[tokio::test]
async fn a_dismissed_one_reopens_when_it_grows_by_a_quarter_or_turns_critical() {
    let env = Env::new().await;
    env.scan(small_among_large(20)).await;
    env.ok(&["dismiss", "#1", "--reason", "it's a backfill"]).await;
    let row = env.row("TABLE icepatrol.recommendations").await;
    assert_eq!((&row["dismissed_by"], &row["dismissed_reason"]), (&json!("rig"), &json!("it's a backfill")));
    assert_eq!(env.health(T).await["open_recommendations"], 0);

    env.scan(small_among_large(24)).await;
    assert_eq!(env.column(STATUSES).await, ["dismissed"]);
    env.scan(small_among_large(25)).await;
    assert_eq!(env.column(STATUSES).await, ["open"]);

    env.ok(&["dismiss", "1"]).await;
    env.ok(&["policy", "set", "small_file_ratio_bad", "50%"]).await;
    assert_eq!(env.advice(T, "compact_small_files").await.unwrap()["severity"], "critical");
}

#[tokio::test]
async fn one_dismissed_until_a_time_stays_quiet_till_then() {
    let env = Env::new().await;
    env.scan(small_among_large(20)).await;
    env.ok(&["dismiss", "1", "--until", "30d"]).await;
    env.scan(small_among_large(200)).await;
    assert_eq!(env.column(STATUSES).await, ["dismissed"]);

    env.exec("SELECT icepatrol.dismiss(1, until => now() + interval '100 milliseconds')").await;
    env.until("SELECT count(*) FROM icepatrol.recommendation_feed", 1).await;
    assert_eq!(env.health(T).await["open_recommendations"], 1);
    assert!(env.refused(&["dismiss", "1", "--until", "2001-01-01"]).await.contains("in the past"));
}

#[tokio::test]
async fn the_feed_ranks_by_severity_and_then_by_gain() {
    let env = Env::new().await;
    let warning = json!({"commits": [{"files": 500}, {"files": 500, "mib": 256}]});
    env.scan(json!({"few": fragmented(), "many": {"commits": [{"files": 90}]}, "warning": warning})).await;
    let order = env.column("SELECT rank || ' ' || full_name FROM icepatrol.recommendation_feed ORDER BY rank").await;
    assert_eq!(order, ["1 lake.default.many", "2 lake.default.few", "3 lake.default.warning"]);
}

#[tokio::test]
async fn commands_quote_names_and_carry_the_thresholds() {
    let env = Env::new().await;
    let mut table = aged(&[30.0, 0.1, 0.1, 0.1, 0.1, 0.1]);
    table["strays"] = json!([5]);
    env.write(json!({"a/b.c/it's \"x\" `y`": table})).await;
    env.ok(&["scan", &env.path("lake"), "-o", "spark_catalog=sp", "-o", "trino_catalog=tr"]).await;
    env.ok(&["policy", "set", "snapshot_retention_days", "36h"]).await;

    let name = "lake.a.\"b.c\".\"it's \"\"x\"\" `y`\"";
    let expiry = env.advice(name, "expire_snapshots").await.unwrap();
    assert_eq!(
        expiry["trino_command"],
        "SET SESSION \"tr\".expire_snapshots_min_retention = '129600s';\n\
         ALTER TABLE \"tr\".\"a.b.c\".\"it's \"\"x\"\" `y`\" EXECUTE expire_snapshots(retention_threshold => '129600s');"
    );
    let spark = expiry["spark_command"].as_str().unwrap();
    assert!(spark.starts_with("CALL `sp`.system.expire_snapshots(table => '`sp`.`a`.`b.c`.`it\\'s \"x\" ``y```', older_than => TIMESTAMP '"), "{spark}");
    assert!(spark.ends_with("+00:00', retain_last => 5)"), "{spark}");

    let command = env.advice(name, "cleanup_orphans").await.unwrap()["icepatrol_command"].clone();
    let script = format!("icepatrol() {{ printf '%s\\n' \"$@\"; }}; {}", command.as_str().unwrap());
    let words = tokio::process::Command::new("sh").args(["-c", &script]).output().await.unwrap().stdout;
    assert_eq!(String::from_utf8(words).unwrap(), format!("apply\n{name}\ncleanup_orphans\n"));
}

#[tokio::test]
async fn a_command_that_would_remove_something_protected_is_withheld() {
    let env = Env::new().await;
    let old = || aged(&[40.0, 39.0, 1.0, 1.0, 1.0, 1.0, 1.0]);
    let (mut no_gc, mut branch) = (old(), old());
    let mut flink = aged(&[40.0, 25.0, 1.0, 1.0, 1.0, 1.0, 1.0]);
    no_gc["properties"] = json!({"gc.enabled": "false"});
    flink["commits"][1]["summary"] = json!({"flink.job-id": "a", "flink.max-committed-checkpoint-id": "7"});
    branch["refs"] = json!({"short": {"at": 6, "type": "branch", "min-snapshots-to-keep": 1}});
    env.scan(json!({"plain": old(), "idle": aged(&[40.0; 7]), "no_gc": no_gc, "flink": flink, "branch": branch})).await;

    for (table, given, reason) in [
        ("plain", [true, true, true], "2 of 7 snapshots"),
        ("idle", [true, true, false], "would not keep the newest 5"),
        ("flink", [true, false, false], "Flink"),
        ("branch", [true, false, false], "branch's own shorter retention"),
        ("no_gc", [false, false, false], "gc.enabled"),
    ] {
        let advice = env.advice(&format!("lake.default.{table}"), "expire_snapshots").await.unwrap();
        assert_eq!(
            ["icepatrol_command", "spark_command", "trino_command"].map(|c| advice[c].is_string()),
            given,
            "{advice}"
        );
        assert!(advice["rationale"].as_str().unwrap().contains(reason), "{advice}");
    }
}

#[tokio::test]
async fn growth_is_judged_from_the_first_scan_but_not_for_a_young_table() {
    let env = Env::new().await;
    let grown = |born: u32, mib: u32| json!({"commits": [{"files": 4, "mib": mib, "days": born}, {"files": 6, "mib": mib, "part": 1}]});
    env.scan(json!({"t": grown(40, 300), "young": grown(20, 300), "tiny": grown(40, 1)})).await;
    let fired = env.rows("SELECT * FROM icepatrol.recommendation_feed WHERE kind = 'investigate_growth'").await;
    assert_eq!(fired.len(), 1);
    assert_eq!([&fired[0]["full_name"], &fired[0]["severity"], &fired[0]["confidence"]], [T, "warning", "medium"]);

    // Once a sample reaches back to the window's start, it is the baseline.
    env.exec("UPDATE icepatrol_private.samples SET sampled_at = sampled_at - interval '31 days'").await;
    env.ok(&["scan", T]).await;
    assert!(env.advice(T, "investigate_growth").await.is_none());
}

#[tokio::test]
async fn the_feed_ranks_what_each_login_sees_without_gaps() {
    let env = Env::new().await;
    let shape =
        |n: u32| json!({"commits": [{"files": 5 + n % 4}, {"files": n % 3 * 3 + 1, "mib": 300}], "strays": [n * 40]});
    env.write((0..12).map(|n| (format!("w{}/t{n}", n % 2), shape(n))).collect()).await;
    for name in ["w0", "w1"] {
        env.ok(&["catalog", "add", name, &env.path(&format!("lake/{name}")), "--workspace", name]).await;
    }
    env.ok(&["scan", "--deep"]).await;
    std::fs::remove_dir_all(env.path("lake/w0/t2")).unwrap();
    env.ok(&["scan"]).await;
    let login = format!("login_{}", uuid::Uuid::new_v4().simple());
    env.exec(&format!(
        "SELECT icepatrol.dismiss(recommendation_id) FROM icepatrol.recommendations WHERE recommendation_id % 3 = 0;
         UPDATE icepatrol_private.recommendations SET dismissed_until = now() WHERE recommendation_id % 6 = 0;
         CREATE ROLE {login} LOGIN PASSWORD 'test' IN ROLE icepatrol_reader; SELECT icepatrol.grant_workspace('{login}', 'w0')"
    ))
    .await;

    let ranked = "SELECT count(*) || ' ' || count(DISTINCT severity) || ' ' || bool_and(rank = expected) FROM (
        SELECT *, row_number() OVER (ORDER BY severity = 'critical' DESC,
            coalesce(reclaimable_bytes, 0) + 4194304 * coalesce(files_saved, 0) DESC, recommendation_id) AS expected
        FROM icepatrol.recommendation_feed) feed";
    let mut counts = Vec::new();
    for url in [env.url.clone(), as_login(&env.url, &login)] {
        let answer = sql(&url, ranked).await.unwrap().unwrap();
        counts.push(answer.strip_suffix(" 2 true").expect(&answer).parse::<u32>().unwrap());
    }
    assert!(counts[0] > counts[1] && counts[1] > 3, "{counts:?}");
    let last =
        env.row("SELECT full_name, kind, rank FROM icepatrol.recommendation_feed ORDER BY rank DESC LIMIT 1").await;
    let alone = env.advice(last["full_name"].as_str().unwrap(), last["kind"].as_str().unwrap()).await.unwrap();
    assert_eq!(alone["rank"], counts[0]);
}
