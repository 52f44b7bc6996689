//! Clustering: its predictions against PyIceberg's file planning, its setting, and Spark.

use crate::support::Env;

#[tokio::test]
async fn a_sort_order_is_predicted_applied_once_and_kept() {
    Env::case("clustering", &["sort order"]).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_skewed_key_is_predicted_applied_once_and_kept() {
    Env::case("clustering", &["skewed"]).await;
}

#[tokio::test]
async fn a_zorder_of_a_skewed_column_and_of_strings_with_a_prefix_is_predicted_applied_once_and_kept() {
    Env::case("clustering", &["zorder(skewed, url)"]).await;
}

#[tokio::test]
async fn cluster_by_is_checked_when_set_follows_a_rename_and_says_what_is_unknown() {
    Env::case("cluster_by", &[]).await;
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn sparks_command_resolves_the_advice_and_spark_reads_what_was_sorted_and_moved() {
    Env::case("spark_clustering", &[]).await;
}
