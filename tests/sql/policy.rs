//! Settings: how they are typed, how they resolve, and what an edit sets off.

use serde_json::{Value, json};

use crate::support::Env;
use crate::support::shapes::fragmented;

async fn in_force(env: &Env, table: &str, setting: &str) -> String {
    let sql = format!(
        "SELECT value || ' from ' || source FROM icepatrol.policies WHERE full_name = '{table}' AND setting = '{setting}'"
    );
    env.value(&sql).await.as_str().unwrap().to_owned()
}

#[tokio::test]
async fn values_are_taken_as_people_type_them() {
    let env = Env::new().await;
    for (setting, typed, stored) in [
        ("target_file_bytes", "512MB", "536870912"),
        (" Target-File-Bytes ", " 512 MiB ", "536870912"),
        ("target_file_bytes", "1.5g", "1610612736"),
        ("small_file_ratio_warn", "30 %", "0.3"),
        ("small_file_ratio_warn", ".25", "0.25"),
        ("profile", "Aggressive", "aggressive"),
        ("snapshot_retention_days", "36h", "1.5"),
        ("snapshot_retention_days", "2 weeks", "14"),
        ("snapshot_retention_days", "1 Month", "30"),
        ("snapshot_retention_days", "3mo", "90"),
        ("snapshot_retention_days", "2 years", "730"),
        ("snapshot_retention_days", "720m", "0.5"),
        ("snapshot_retention_days", "360 MIN", "0.25"),
        ("target_file_bytes", "64M", "67108864"),
        ("max_tables_per_cycle", "20,000", "20000"),
        ("growth_factor_warn", "3x", "3"),
        ("accept_notify", "Off", "false"),
        ("muted_kinds", "rewrite_manifests, cleanup_orphans", "cleanup_orphans,rewrite_manifests"),
        ("muted_kinds", "None", "none"),
        ("schedule", "0  3 * * MON-fri", "0 3 * * mon-fri"),
        ("schedule", "Hourly", "hourly"),
        ("profile", " STREAMING", "streaming"),
        ("watch_interval", "10 Seconds", "10s"),
        ("watch_interval", "0", "off"),
        ("auto_apply_interval", "1.5m", "90s"),
        ("compaction_quiet_period", "0", "0s"),
        ("compaction_quiet_period", "2 hours", "7200s"),
        (
            "auto_apply",
            "All",
            "cleanup_orphans,cluster_data,compact_small_files,convert_equality_deletes,expire_snapshots,fold_indexes,rewrite_deletes,rewrite_manifests",
        ),
    ] {
        env.exec(&format!("SELECT icepatrol.set_policy(NULL, '{setting}', '{typed}')")).await;
        assert_eq!(
            env.value("SELECT value FROM icepatrol.policy_overrides ORDER BY set_at DESC LIMIT 1").await,
            stored,
            "{typed}"
        );
    }
}

#[tokio::test]
async fn a_wrong_setting_is_refused_by_name_and_changes_nothing() {
    let env = Env::new().await;
    env.scan(json!({"t": {}})).await;
    for (args, message) in [
        (vec!["target_file_size", "1MB"], "did you mean target_file_bytes"),
        (vec!["orphan_min_age_days", "12h"], "orphan_min_age_days cannot be '12h'"),
        (vec!["snapshot_retention_days", "3M"], "3 months or 3 minutes"),
        (vec!["cleanup_older_than", "90", "M "], "M is ambiguous"),
        (vec!["small_file_ratio_warn", "30"], "from 0% to 100%"),
        (vec!["small_file_ratio_warn", "0,3"], "a ratio such as 0.3"),
        (vec!["small_file_ratio_warn", "90%"], "small_file_ratio_warn (90%) must be below small_file_ratio_bad (80%)"),
        (vec!["min_input_files", "2.5"], "a whole number"),
        (vec!["min_input_files", "-3"], "a whole number"),
        (vec!["target_file_bytes", "NaN"], "a size such as 512MB"),
        (vec!["profile", "wild"], "conservative, balanced, aggressive or streaming"),
        (vec!["watch_interval", "10"], "off, or a time with its unit"),
        (vec!["auto_apply_interval", "0"], "from 1 second to 365 days"),
        (vec!["compaction_quiet_period", "5M"], "M is ambiguous"),
        (vec!["auto_apply", "all,everything"], "all, none, or any of"),
        (vec!["auto_apply", "investigate_growth"], "any of"),
        (vec!["schedule", "0 0 30 2 *"], "names a real time"),
        (vec!["schedule", "0 0 * * * *"], "five fields"),
        (vec!["schedule", "off", "--target", "lake"], "for the whole deployment"),
        (vec!["max_concurrent_jobs", "2", "--target", "lake.default"], "on a catalog"),
    ] {
        let error = env.refused(&[&["policy", "set"], &args[..]].concat()).await;
        assert!(error.contains(message) && error.lines().count() == 1, "{args:?}: {error}");
    }
    assert_eq!(env.value("SELECT count(*) FROM icepatrol.policy_overrides").await, 0);
}

#[tokio::test]
async fn each_setting_resolves_on_its_own() {
    let env = Env::new().await;
    let properties = json!({"write.target-file-size-bytes": "1000", "history.expire.max-snapshot-age-ms": "864000000",
        "history.expire.min-snapshots-to-keep": "soon"});
    env.scan(json!({"a/b/t": {"properties": properties}, "ab/u": {}})).await;
    let (t, u) = ("lake.a.b.t", "lake.ab.u");
    let set = async |target: &str, setting: &str, value: &str| {
        env.ok(&["policy", "set", setting, value, "--target", target]).await
    };

    assert_eq!(in_force(&env, t, "snapshot_min_keep").await, "5 from profile balanced");
    env.ok(&["policy", "set", "min_manifests", "11"]).await;
    set("lake.a", "min_manifests", "13").await;
    assert_eq!(in_force(&env, u, "min_manifests").await, "11 from deployment");
    set("lake", "min_manifests", "12").await;
    set(t, "profile", "aggressive").await;
    assert_eq!(in_force(&env, t, "min_manifests").await, "13 from target lake.a");
    assert_eq!(in_force(&env, u, "min_manifests").await, "12 from target lake");
    assert_eq!(in_force(&env, t, "min_input_files").await, "2 from profile aggressive");

    set("lake.a", "target_file_bytes", "2000").await;
    assert_eq!(in_force(&env, t, "target_file_bytes").await, "1000 from table property");
    set(t, "target_file_bytes", "3000").await;
    assert_eq!(in_force(&env, t, "target_file_bytes").await, "3000 from table");
    env.ok(&["policy", "reset", "target_file_bytes", "--target", t]).await;
    assert_eq!(in_force(&env, t, "target_file_bytes").await, "1000 from table property");

    assert!(set(t, "snapshot_retention_days", "2").await.contains("keeps more"));
    assert_eq!(in_force(&env, t, "snapshot_retention_days").await, "10 from table property");
    env.ok(&["policy", "reset", "snapshot_retention_days", "--target", t]).await;
    set("lake", "snapshot_retention_days", "20").await;
    assert_eq!(in_force(&env, t, "snapshot_retention_days").await, "20 from target lake");
}

#[tokio::test]
async fn a_threshold_acts_at_once_and_a_probe_setting_queues_a_rescan() {
    let env = Env::new().await;
    env.scan(json!({"t": {"commits": [{"files": 9}, {"files": 11, "mib": 256}]}, "other": fragmented()})).await;
    let (t, queued) = ("lake.default.t", "SELECT full_name FROM icepatrol.jobs WHERE state = 'queued'");
    assert_eq!(env.health(t).await["fragmentation_score"], 50);
    env.ok(&["policy", "set", "small_file_ratio_bad", "45%"]).await;
    assert_eq!(env.health(t).await["fragmentation_score"], 0);
    assert!(env.column(queued).await.is_empty());

    env.ok(&["policy", "set", "min_input_files", "10", "--target", t]).await;
    assert_eq!(env.column(queued).await, [t]);
    assert_eq!(env.health(t).await["mergeable_files"], 9);
    env.ok(&["worker", "--drain"]).await;
    assert_eq!(env.health(t).await["mergeable_files"], 0);
}

/// A unit test in `src/units.rs` holds Rust to the same cases.
#[tokio::test]
async fn sql_formats_and_parses_units_as_rust_does() {
    let env = Env::new().await;
    let cases = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/units.json"));
    let cases: Vec<(String, Value, Value)> = serde_json::from_str(cases).unwrap();
    assert!(!cases.is_empty());
    for (rule, input, expected) in cases {
        let text = input.as_str().unwrap_or_default();
        let parsed = |unit| format!("icepatrol_private.parse_quantity('{unit}', lower(btrim('{text}')))");
        let answer = match rule.as_str() {
            "format_bytes" => env.value(&format!("SELECT icepatrol_private.human_bytes({input})")).await,
            "format_count" => env.value(&format!("SELECT icepatrol_private.human_count({input}, 'file')")).await,
            "parse_bytes" => env.value(&format!("SELECT {}", parsed("bytes"))).await,
            "parse_seconds" => env.value(&format!("SELECT round({} * 86400)", parsed("days"))).await,
            "is_ambiguous" => {
                let output = env.run(&["policy", "set", "snapshot_retention_days", text]).await;
                json!(output.stderr.contains("M is ambiguous"))
            }
            other => panic!("unknown rule {other}"),
        };
        assert_eq!(answer, expected, "{rule} {input}");
    }
}

#[tokio::test]
async fn no_change_of_policy_puts_thresholds_out_of_order_on_any_target() {
    let env = Env::new().await;
    env.scan(json!({"db/t": {}})).await;
    let policy = async |words: &str| env.run(&[vec!["policy"], words.split(' ').collect()].concat()).await;
    for (words, refusal) in [
        ("set small_file_ratio_bad 95%", ""),
        ("set small_file_ratio_warn 90% --target lake.db", ""),
        ("reset small_file_ratio_bad", "(90%) must be below small_file_ratio_bad (80%) on lake.db:"),
        ("set small_file_ratio_bad 85%", "(90%) must be below small_file_ratio_bad (85%) on lake.db:"),
        ("set small_file_ratio_bad 99% --target lake", ""),
        ("reset small_file_ratio_bad", ""),
        ("set small_file_ratio_good 50% --target lake.db", ""),
        ("reset small_file_ratio_warn --target lake.db", "(50%) must be below small_file_ratio_warn (30%):"),
        ("set orphan_ratio_warn 25% --target lake.db.t", ""),
        ("set profile aggressive", "(25%) must be below orphan_ratio_bad (20%) on lake.db.t:"),
        ("set profile balanced --target lake.db.t", ""),
        ("set profile aggressive", ""),
        ("reset profile --target lake.db.t", "(25%) must be below orphan_ratio_bad (20%):"),
    ] {
        let output = policy(words).await;
        assert!(output.stderr.contains(refusal) && (output.code == 0) == refusal.is_empty(), "{words}: {output:?}");
    }
}

#[tokio::test]
async fn a_small_size_with_no_unit_is_taken_as_bytes_with_a_warning() {
    let env = Env::new().await;
    assert_eq!(env.value("SELECT icepatrol.set_policy(NULL, 'target_file_bytes', '512')").await, "512 B");
    for (setting, value, warns) in [
        ("target_file_bytes", "512", true),
        ("target_file_bytes", "512b", false),
        ("target_file_bytes", "268435456", false),
        ("min_manifests", "512", false),
    ] {
        let output = env.run(&["policy", "set", setting, value]).await;
        assert_eq!((output.code, output.stderr.contains("Did you mean")), (0, warns), "{setting} {value}");
    }
}
