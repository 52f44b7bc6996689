//! A seeded run of faults against a fleet of workers. `make faults` runs it at full size.

use std::process::Stdio;
use std::time::Duration;

use rand::{Rng, SeedableRng};
use rustix::process::Signal;
use serde_json::json;

use crate::support::process::{Home, signal, sql};
use crate::support::relay::Relay;
use crate::support::{python, test_var};

fn size(variable: &str, small: u64) -> u64 {
    std::env::var(variable).map_or(small, |text| text.parse().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs S3"]
async fn every_table_gets_its_one_right_sample_whatever_goes_wrong() {
    let (tables, fleet, seed) =
        (size("ICEPATROL_FAULT_TABLES", 60), size("ICEPATROL_FAULT_WORKERS", 3), size("ICEPATROL_FAULT_SEED", 1));
    let home = Home::new();
    let url = home.ok(&["db", "url"]).await;
    let (database, storage) = (Relay::to(&url).await, Relay::to(&test_var("RIG_MINIO_ENDPOINT")).await);

    // Table N has N % 17 + 1 files.
    let shapes: serde_json::Value =
        (0..tables).map(|n| (format!("n{}/t{n}", n % 10), json!({"commits": [{"files": n % 17 + 1}]}))).collect();
    let (bucket, folder) =
        (format!("s3://{}/{}", test_var("RIG_S3_BUCKET"), uuid::Uuid::new_v4()), home.path().display().to_string());
    std::fs::write(format!("{folder}/shapes.json"), shapes.to_string()).unwrap();
    python("shapes.py", &[&format!("{folder}/lake"), &format!("{folder}/shapes.json"), &bucket]).await;
    home.ok(&["catalog", "add", "lake", &bucket, "-o", &format!("s3.endpoint={}", storage.url)]).await;
    sql(&url, "SELECT icepatrol.scan_now()").await.unwrap();

    let start_worker = || {
        let flags = [
            "worker",
            "--lease",
            "4s",
            "--concurrency",
            "6",
            "--scanner-enabled",
            "false",
            "--database-url",
            &database.url,
        ];
        home.command(&flags).stderr(Stdio::null()).spawn().unwrap()
    };
    let mut workers: Vec<_> = (0..fleet).map(|_| start_worker()).collect();
    let count = async |query: &str| sql(&url, query).await.unwrap().unwrap().parse::<u64>().unwrap();
    let mut rng = rand::rngs::StdRng::seed_from_u64(seed);
    let (mut faults, mut frozen) = (0, Vec::new());
    let step = (tables / 60).max(6);
    storage.refuse_every(7);

    // Faults are paced by progress, so that each kind happens mid-run on a machine of any speed.
    let mut last_progress = (0, std::time::Instant::now());
    while count("SELECT count(*) FROM icepatrol.jobs WHERE finished_at IS NULL").await > 0 {
        let done = count("SELECT count(*) FROM icepatrol.jobs WHERE finished_at IS NOT NULL").await;
        if done > last_progress.0 {
            last_progress = (done, std::time::Instant::now());
        }
        assert!(last_progress.1.elapsed() < Duration::from_secs(180), "the queue is stuck");
        if done >= (faults + 1) * step {
            let victim = rng.random_range(0..workers.len());
            match (faults + seed) % 5 {
                0 => workers[victim] = start_worker(), // Dropping the old one kills it.
                1 => {
                    frozen.drain(..).for_each(|thawed| {
                        signal(&thawed, Signal::CONT);
                        workers.push(thawed);
                    });
                    signal(&workers[victim], Signal::STOP);
                    frozen.push(workers.remove(victim));
                }
                2 => database.cut(),
                3 => storage.cut(),
                _ => {
                    home.ok(&["db", "stop"]).await;
                    assert_eq!(home.ok(&["db", "url"]).await, url);
                }
            }
            faults += 1;
        }
        // As Kubernetes would: one that starts while Postgres is down exits.
        for worker in &mut workers {
            if worker.try_wait().unwrap().is_some() {
                *worker = start_worker();
            }
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    for mut late in frozen {
        signal(&late, Signal::CONT);
        signal(&late, Signal::TERM);
        late.wait().await.unwrap();
    }

    let retried = count("SELECT count(*) FROM icepatrol.jobs WHERE attempt > 1").await;
    println!(
        "{tables} tables, {fleet} workers, {faults} faults, {} 503s, {retried} jobs retried",
        storage.requests() / 7
    );
    assert!(faults >= 5, "only {faults} faults were injected");
    let right = "SELECT count(*) FROM icepatrol.table_health
                 WHERE error IS NULL AND data_files = substr(table_name, 2)::int % 17 + 1 AND data_bytes = data_files * 1048576";
    assert_eq!(count(right).await, tables);
    assert_eq!(count("SELECT count(*) FROM icepatrol.jobs WHERE state = 'succeeded'").await, tables + 1);
    assert_eq!(count("SELECT count(*) FROM icepatrol.jobs").await, tables + 1);
    assert_eq!(count("SELECT count(*) FROM icepatrol.health_history").await, tables);
}
