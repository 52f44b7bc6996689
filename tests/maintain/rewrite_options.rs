//! What can be asked of one rewrite: a filter on partitions, splitting large files, and moving those of old specs.

use crate::support::Env;

#[tokio::test]
async fn a_filter_selects_exactly_its_partitions_or_is_refused_with_the_cause() {
    Env::case("partition_filters", &[]).await;
}

#[tokio::test]
async fn files_are_split_and_moved_only_when_asked_and_each_row_lands_in_its_partition() {
    Env::case("split_and_move", &[]).await;
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn files_are_not_moved_while_a_sink_upserts_with_their_spec() {
    Env::case("move_beside_upserts", &[]).await;
}
