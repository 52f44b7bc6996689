//! What the commands print, how they exit, and the private database behind them.

use serde_json::{Value, json};

use crate::support::Env;
use crate::support::process::{Home, free_port, sql};
use crate::support::shapes::fragmented;

#[tokio::test]
async fn the_demo_runs_on_a_machine_with_no_database() {
    let home = Home::new();
    for command in ["worker", "migrate"] {
        let output = home.run(&[command]).await;
        assert!(output.code == 1 && output.stderr.contains("ICEPATROL_DATABASE_URL"), "{output:?}");
    }
    assert!(!home.path().exists());

    let (demo, url) = tokio::join!(home.ok(&["demo"]), home.ok(&["db", "url"]));
    assert!(demo.contains("needs_attention") && demo.contains("healthy") && !demo.contains('\x1b'), "{demo}");
    assert_eq!(
        sql(&url, "SELECT count(DISTINCT kind) FROM icepatrol.recommendation_feed").await.unwrap().unwrap(),
        if cfg!(feature = "lance") { "8" } else { "7" }
    );
    assert!(sql(&crate::support::process::as_login(&url, "icepatrol"), "SELECT 1").await.is_err());

    assert!(home.ok(&["db", "stop"]).await.contains("stopped"));
    assert!(sql(&url, "SELECT 1").await.is_err());
    assert!(home.ok(&["health"]).await.contains("demo.sales.orders"));
    assert_eq!(home.ok(&["demo"]).await.lines().next(), demo.lines().next());
    home.ok(&["worker", "--drain"]).await;
}

#[tokio::test]
async fn reports_come_as_tables_json_and_csv() {
    let env = Env::new().await;
    assert_eq!(env.ok(&["health", "--format", "json"]).await.trim(), "[]");
    assert!(env.ok(&["recommendations", "--format", "CSV"]).await.starts_with("rank,recommendation_id,"));
    env.write(json!({"t": {"commits": [{"files": 10}], "properties": {"owner": "=1+1,\"x\"\u{1b}[2J"}}})).await;

    let scanned: Value =
        serde_json::from_str(&env.ok(&["scan", &env.path("lake/"), "--format", "json"]).await).unwrap();
    let keys = |row: &Value| row.as_object().unwrap().keys().cloned().collect::<std::collections::BTreeSet<_>>();
    assert_eq!((keys(&scanned[0]), &scanned[0]["score"]), (keys(&env.health("lake.default.t").await), &json!(65)));
    assert!(env.ok(&["health", "--format", "csv"]).await.contains(",\"'=1+1,\"\"x\"\""));

    env.scan(json!({"t": {"commits": [{"files": 20}], "properties": {"owner": "\u{1b}[2J"}}})).await;
    let shown = env.ok(&["show", "lake.default.t"]).await;
    for expected in ["65 needs_attention", "20 of 20 data files", "10 MiB → 20 MiB", "part=0", "rewrite_data_files"] {
        assert!(shown.contains(expected) && !shown.contains('\x1b'), "{expected}: {shown}");
    }
    for report in
        [&["status"][..], &["catalog", "list"], &["policy", "show"], &["recommendations"], &["show", "lake.default.t"]]
    {
        let rows: Vec<Value> = serde_json::from_str(&env.ok(&[report, &["--format", "json"]].concat()).await).unwrap();
        assert_eq!(
            csv::Reader::from_reader(env.ok(&[report, &["--format", "csv"]].concat()).await.as_bytes())
                .records()
                .count(),
            rows.len()
        );
        assert!(!rows.is_empty() && !env.ok(report).await.is_empty());
    }
    assert!(env.ok(&["completions", "zsh"]).await.contains("--fail-under"));
}

#[tokio::test]
async fn the_exit_code_tells_a_low_score_from_a_failure() {
    let env = Env::new().await;
    env.scan(json!({"bad": fragmented(), "good": {}})).await;
    let code = async |args: &[&str]| env.run(args).await.code;
    assert_eq!(code(&["scan", "--fail-under", "65"]).await, 0);
    assert_eq!(code(&["scan", "--fail-under", "66"]).await, 3);
    assert_eq!(code(&["scan", "lake.default.good", "--fail-under", "100"]).await, 0);
    assert_eq!(code(&["scan", "--deep", "--quick"]).await, 2);

    std::fs::write(env.path("lake/good/metadata/v1.metadata.json"), "{").unwrap();
    assert!(env.ok(&["scan"]).await.contains("v1.metadata.json"));
    assert_eq!(code(&["scan", "--fail-under", "0"]).await, 3);
}

#[tokio::test]
async fn a_bad_source_or_database_gets_one_clear_message() {
    let env = Env::new().await;
    std::fs::create_dir(env.path("empty")).unwrap();
    let closed = format!("postgres://me:hunter2@127.0.0.1:{}/x", free_port());
    for (args, message) in [
        (vec!["scan"], "no catalog is registered"),
        (vec!["scan", &env.path("nowhere")], "does not exist"),
        (vec!["scan", &env.path("empty")], "holds no tables"),
        (vec!["scan", &env.path("empty"), "-o", "hunter2"], "KEY=VALUE"),
        (vec!["health", "--database-url", &closed], "cannot connect to the database at 127.0.0.1"),
        (vec!["health", "--database-url", "mysql://me:hunter2@db"], "postgres://USER"),
        (vec!["catalog", "remove", "nothing"], "no catalog is named"),
        (vec!["dismiss", "9"], "no recommendation 9"),
    ] {
        let error = env.refused(&args).await;
        assert!(
            error.contains(message) && error.lines().count() == 1 && !error.contains("hunter2"),
            "{args:?}: {error}"
        );
    }
    assert_eq!(env.value("SELECT count(*) FROM icepatrol.catalogs").await, 0);
    assert!(Env::unmigrated().await.refused(&["health"]).await.contains("icepatrol migrate"));
}

#[tokio::test]
async fn scan_registers_a_source_once_and_works_only_its_own_jobs() {
    let env = Env::new().await;
    env.write(json!({"one/w/t": {}, "two/w/t": {}})).await;
    env.ok(&["scan", &env.path("lake/one/w")]).await;
    env.exec("SELECT icepatrol.scan_now('w.default.t')").await;
    env.ok(&["scan", &env.path("lake/two/w")]).await;
    env.ok(&["scan", &format!("file://{}/", env.path("lake/two/w"))]).await;
    assert_eq!(env.column("SELECT name FROM icepatrol.catalogs ORDER BY 1").await, ["w", "w_2"]);
    assert_eq!(env.column("SELECT full_name FROM icepatrol.jobs WHERE state = 'queued'").await, ["w.default.t"]);
    assert!(env.refused(&["scan", &env.path("lake/two/w"), "--name", "w"]).await.contains("already exists"));

    env.ok(&["catalog", "remove", "w"]).await;
    assert_eq!(env.column("SELECT full_name FROM icepatrol.table_health").await, ["w_2.default.t"]);
}

#[tokio::test]
async fn a_time_in_capital_m_is_refused_in_flags_and_options() {
    let env = Env::new().await;
    let catalog = format!("http://127.0.0.1:{}", free_port());
    for args in [
        &["dismiss", "1", "--until", "3M"][..],
        &["worker", "--drain", "--lease", "3M"],
        &["catalog", "add", "lake", &catalog, "-o", "request-timeout=3M"],
    ] {
        let output = env.run(args).await;
        assert!(output.code != 0 && output.stderr.contains("M is ambiguous"), "{args:?}: {output:?}");
    }
}

#[tokio::test]
async fn the_private_postgres_never_trusts_a_stale_pid_file() {
    let (home, other) = (Home::new(), Home::new());
    let pid_file = |home: &Home| home.path().join("postgres/data/postmaster.pid");
    let (_, other_url) = tokio::join!(home.ok(&["db", "url"]), other.ok(&["db", "url"]));
    let written = std::fs::read_to_string(pid_file(&home)).unwrap();
    let rest = written.split_once('\n').unwrap().1;
    // Postgres takes only a process of its own user for a live one.
    let owner = std::os::unix::fs::MetadataExt::uid(&pid_file(&home).metadata().unwrap());
    let mut bystander = tokio::process::Command::new("sleep").arg("300").uid(owner).kill_on_drop(true).spawn().unwrap();
    let other_pid = std::fs::read_to_string(pid_file(&other)).unwrap().lines().next().unwrap().to_owned();

    let reused = [format!("{}\n{rest}", bystander.id().unwrap()), format!("{other_pid}\n{rest}")];
    for stale in [reused[0].as_bytes(), reused[1].as_bytes(), b"", b"\0\0\xff\n"] {
        assert!(home.ok(&["db", "stop"]).await.contains("stopped"));
        std::fs::write(pid_file(&home), stale).unwrap();
        assert!(home.ok(&["db", "stop"]).await.contains("not running"));
        sql(&home.ok(&["db", "url"]).await, "SELECT 1").await.unwrap();
    }
    assert!(bystander.try_wait().unwrap().is_none());
    sql(&other_url, "SELECT 1").await.unwrap();
}
