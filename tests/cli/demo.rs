//! The tables that `icepatrol demo` writes are real, and show every kind of advice.

use serde_json::{Value, json};

use crate::support::{Env, python};

#[tokio::test]
async fn the_sample_lakehouse_shows_every_kind_and_pyiceberg_reads_it() {
    let env = Env::new().await;
    env.ok(&["demo"]).await;
    let advice = "SELECT jsonb_object_agg(table_name, kinds) FROM icepatrol.table_health h,
        LATERAL (SELECT string_agg(kind, ' ' ORDER BY kind) AS kinds FROM icepatrol.recommendation_feed r
                 WHERE r.table_id = h.table_id AND confidence <> 'low') k";
    let mut expected = json!({
        "orders": null,
        "customers": null,
        "returns": "rewrite_deletes",
        "clicks": "compact_small_files rewrite_manifests",
        "sessions": "investigate_growth",
        "ledger": "expire_snapshots",
        "invoices": "cleanup_orphans",
        "payments": "cluster_data",
        "sensor_readings": "rewrite_manifests",
        "audit_log": "cleanup_orphans compact_small_files expire_snapshots rewrite_manifests",
    });
    if cfg!(feature = "lance") {
        expected["tickets"] = json!("compact_small_files fold_indexes rewrite_deletes");
    }
    assert_eq!(env.value(advice).await, expected);

    let rows = "SELECT jsonb_object_agg(namespace || '.' || table_name, data_records - delete_records)
        FROM icepatrol.table_health WHERE format = 'iceberg'";
    let read: Value = serde_json::from_str(&python("read_warehouse.py", &[&env.path("")]).await).unwrap();
    assert_eq!(read, env.value(rows).await);
    assert_eq!(read["sales.returns"], 9_600);
}

#[tokio::test]
#[ignore = "slow"]
async fn one_apply_leaves_no_advice_but_growth_and_the_same_rows_and_a_second_does_nothing() {
    let env = Env::new().await;
    env.ok(&["demo"]).await;
    let digests = async || -> Value { python("read_warehouse.py", &[&env.path(""), "digest"]).await.parse().unwrap() };
    let before = digests().await;
    env.ok(&["apply", "demo", "--yes"]).await;
    assert_eq!(env.column("SELECT DISTINCT kind FROM icepatrol.recommendation_feed").await, ["investigate_growth"]);
    assert_eq!(digests().await, before);
    assert_eq!(env.ok(&["apply", "demo", "--yes", "--format", "json"]).await.trim(), "[]");
}
