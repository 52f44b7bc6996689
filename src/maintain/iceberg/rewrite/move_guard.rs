//! Refuses to move files to another partition spec while a writer may still delete their rows by the old one.
//!
//! An equality delete applies only within its own partition and spec, so it would miss the moved rows.

use std::collections::HashMap;

use ::iceberg::spec::{ManifestContentType, ManifestFile};
use anyhow::Result;

use super::StartingTable;
use crate::fault::refuse_for;
use crate::iceberg::partition::default_spec_id;
use crate::iceberg::streaming::Sink;
use crate::iceberg::writers::HOUR_MS;
use crate::iceberg::{Table, manifest_list, streaming};
use crate::runtime::ManifestReader;

/// How many of the latest upserts are checked that name no sink, and so may each be of another writer.
const UNNAMED_UPSERTS: usize = 16;

/// Checks `table` as it is now. A sink keeps the spec that it started with, so its latest upsert shows which that is.
pub async fn check(reader: &ManifestReader, start: &StartingTable, table: &Table, new_spec_id: i32) -> Result<()> {
    let metadata = &table.metadata;
    let is_current = i64::from(new_spec_id) == default_spec_id(metadata);
    refuse_for((!is_current).then(|| "its partition spec has changed since the plan was made".to_owned()))?;
    let since = chrono::Utc::now().timestamp_millis() - HOUR_MS;
    let mut recent = Vec::from_iter(metadata.snapshots.iter().filter(|it| it.timestamp_ms > since && it.is_upsert()));
    recent.sort_by_key(|snapshot| -snapshot.timestamp_ms);
    let mut checked = HashMap::new();
    for snapshot in recent {
        let sink = streaming::sink_of(snapshot);
        let upserts = *checked.entry(sink).and_modify(|upserts| *upserts += 1).or_insert(1);
        let is_checked = upserts <= if sink.is_some() { 1 } else { UNNAMED_UPSERTS };
        let Some(path) = snapshot.manifest_list.as_ref().filter(|_| is_checked) else { continue };
        let has_old_deletes = |listed: &ManifestFile| {
            let is_added = listed.added_snapshot_id == snapshot.snapshot_id && listed.has_added_files();
            // The deletes of a spec with no partitions apply everywhere.
            let is_global = start.layout.spec(listed.partition_spec_id).is_ok_and(|spec| spec.is_unpartitioned());
            listed.content == ManifestContentType::Deletes
                && is_added
                && listed.partition_spec_id != new_spec_id
                && !is_global
        };
        let manifests = reader.read(table, path, None, manifest_list::read_whole).await?;
        refuse_for(manifests.iter().any(has_old_deletes).then(|| refusal(sink)))?;
    }
    Ok(())
}

pub fn refusal(sink: Option<Sink>) -> String {
    let writer = sink.map_or("a writer".to_owned(), |sink| format!("the {sink}"));
    format!(
        "{writer} still writes equality deletes with an older partition spec, and those would miss moved rows: restart it, \
         so that it takes the current spec, and wait an hour"
    )
}
