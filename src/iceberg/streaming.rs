//! Finds the snapshots that streaming sinks need, since they keep their offsets in snapshot summaries.
//!
//! On a restart, a sink walks the parents from its branch's head until it meets its own last commit. A missing snapshot
//! ends that walk, and the sink then writes rows twice or skips them.

use std::collections::{HashMap, HashSet};
use std::fmt;

use super::metadata::Snapshot;

const KAFKA_PREFIXES: [&str; 2] = ["kafka.connect.offsets.", "kafka.connect.control.offsets."];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sink<'a> {
    Flink {
        job: &'a str,
        operator: Option<&'a str>,
    },
    /// Named by its control topic and consumer group.
    KafkaConnect(&'a str),
    Spark {
        query: &'a str,
    },
}

impl<'a> Sink<'a> {
    /// Returns the sinks whose offsets this snapshot carries.
    fn all_of(snapshot: &'a Snapshot) -> impl Iterator<Item = Sink<'a>> {
        let summary = &snapshot.summary;
        let groups = summary.names().filter_map(|name| KAFKA_PREFIXES.iter().find_map(|it| name.strip_prefix(it)));
        let spark = summary.get("spark.sql.streaming.queryId").map(|query| Sink::Spark { query });
        groups.map(Sink::KafkaConnect).chain(spark).chain(Sink::flink(snapshot))
    }

    fn flink(snapshot: &'a Snapshot) -> Option<Sink<'a>> {
        let summary = &snapshot.summary;
        summary.get("flink.max-committed-checkpoint-id")?;
        let job = summary.get("flink.job-id").unwrap_or_default();
        Some(Sink::Flink { job, operator: summary.get("flink.operator-id") })
    }
}

impl fmt::Display for Sink<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Sink::Flink { job, .. } => write!(out, "Flink job {job:.200}"),
            Sink::KafkaConnect(group) => write!(out, "Kafka Connect sink {group:.200}"),
            Sink::Spark { query } => write!(out, "Spark streaming query {query:.200}"),
        }
    }
}

/// Returns the sink that committed this snapshot.
pub fn sink_of(snapshot: &Snapshot) -> Option<Sink<'_>> {
    Sink::all_of(snapshot).next()
}

/// A sink, and when it last committed to a branch.
#[derive(Clone, Copy)]
pub struct LastCommit<'a> {
    pub sink: Sink<'a>,
    pub timestamp_ms: i64,
}

/// Returns, for each snapshot of a branch from its head back, the most recently active sink that needs it.
pub fn sinks_needing<'a>(ancestry: &[&'a Snapshot]) -> Vec<Option<LastCommit<'a>>> {
    // Each sink's commits, as distances from the head, nearest first.
    let mut commits: HashMap<Sink, Vec<usize>> = HashMap::new();
    for (distance, snapshot) in ancestry.iter().enumerate() {
        Sink::all_of(snapshot).for_each(|sink| commits.entry(sink).or_default().push(distance));
    }
    let mut sinks: Vec<(Sink, Vec<usize>)> = commits.into_iter().collect();
    sinks.sort_by_cached_key(|(sink, distances)| (distances[0], sink.to_string()));

    let mut needs: Vec<Option<LastCommit>> = vec![None; ancestry.len()];
    // For each Flink operator, the commits of the job that committed last.
    let mut latest_job: HashMap<&str, &[usize]> = HashMap::new();
    for (sink, distances) in &sinks {
        let mut oldest_needed = distances[0];
        if let Sink::Flink { operator: Some(operator), .. } = sink {
            // The job that committed next supersedes this one, unless it was already committing before this one
            // stopped. The snapshot that shows that overlap is kept too, so that the next expiry decides the same.
            let next_job = latest_job.insert(operator, distances).unwrap_or(distances);
            let Some(overlap) = next_job.iter().find(|distance| **distance >= distances[0]) else { continue };
            oldest_needed = *overlap;
        }
        let commit = LastCommit { sink: *sink, timestamp_ms: ancestry[distances[0]].timestamp_ms };
        needs[oldest_needed] = later(needs[oldest_needed], Some(commit));
    }
    for distance in (1..needs.len()).rev() {
        needs[distance - 1] = later(needs[distance], needs[distance - 1]);
    }
    needs
}

fn later<'a>(a: Option<LastCommit<'a>>, b: Option<LastCommit<'a>>) -> Option<LastCommit<'a>> {
    a.into_iter().chain(b).max_by_key(|commit| commit.timestamp_ms)
}

/// Returns the ids of the snapshots that carry each Flink job's last checkpoint.
pub fn last_flink_checkpoints<'a>(newest_first: impl Iterator<Item = &'a Snapshot>) -> HashSet<i64> {
    let mut jobs = HashSet::new();
    let is_last = |snapshot: &&'a Snapshot| Sink::flink(snapshot).is_some_and(|job| jobs.insert(job));
    newest_first.filter(is_last).map(|snapshot| snapshot.snapshot_id).collect()
}
