//! Adds to a plan the files that it was asked to move to the current spec, or to split.

use std::collections::HashSet;

use anyhow::Result;

use super::bin_pack::{Candidate, total_bytes};
use super::candidates::by_partition;
use super::move_guard;
use super::request::Request;
use super::snapshot_files::{SnapshotFiles, planned_path};
use crate::maintain::OperationContext;
use crate::units;

/// How many files of the target size a bin that is moved may fill. Each bin writes its own file in each new partition.
const MOVED_BIN_OUTPUTS: i64 = 32;

impl Request<'_> {
    /// Adds bins for the files that are to be split or moved, as far as the limits allow. Returns sentences on them.
    pub async fn add_moves_and_splits(
        &self,
        op: &OperationContext<'_>,
        snapshot: &SnapshotFiles,
        bins: &mut Vec<Vec<Candidate>>,
    ) -> Result<Vec<String>> {
        let (details, table) = (&self.details, &self.start.table);
        let taken: HashSet<&str> = bins.iter().flatten().map(|file| file.path.as_str()).collect();
        let asked_for = snapshot.selected().filter(|file| details.moves_or_splits(file));
        let mut partitions = by_partition(asked_for.filter(|file| !taken.contains(&*planned_path(table, &file.path))));
        let (mut bytes_left, mut files_left) = (self.max_bytes - total_bytes(bins), self.max_files - taken.len());
        if let Some(spec_id) = details.new_spec_id.filter(|_| partitions.values().any(|files| details.moves(files[0])))
        {
            move_guard::check(op.runtime.reader(), self.start, table, spec_id).await?;
        }
        let left_out = self.drop_unreadable(snapshot, &mut partitions)?;
        let ([mut moved, mut split, mut left], most) = ([0; 3], MOVED_BIN_OUTPUTS.saturating_mul(details.target_bytes));
        for files in partitions.values() {
            let mut open_bytes = None;
            for file in files {
                if file.file_bytes > bytes_left || files_left == 0 {
                    left += 1;
                    continue;
                }
                (bytes_left, files_left) = (bytes_left - file.file_bytes, files_left - 1);
                *if details.moves(file) { &mut moved } else { &mut split } += 1;
                let joins = open_bytes.filter(|bytes: &i64| details.moves(file) && *bytes < most);
                open_bytes = Some(joins.unwrap_or(0) + file.file_bytes);
                match bins.last_mut().filter(|_| joins.is_some()) {
                    Some(bin) => bin.push(snapshot.candidate(self.start, file)),
                    None => bins.push(vec![snapshot.candidate(self.start, file)]),
                }
            }
        }
        let sentence = |count: i64, text: &str| (count > 0).then(|| text.replace("{}", &units::count(count, "file")));
        let sentences = [
            sentence(split, "Splits {} of over 180% of the target size."),
            sentence(moved, "Moves {} of an older partition spec to the current one."),
            sentence(left, "The plan's limits leave {} to split or move later."),
            left_out,
        ];
        Ok(sentences.into_iter().flatten().collect())
    }
}
