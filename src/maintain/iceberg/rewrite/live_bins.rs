//! Finds a group's planned files in a snapshot, and tells whether a bin is still as it was read.
//!
//! That compares two states and not the history between them, so rollbacks and expired snapshots need no rule of their
//! own.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::snapshot_files::{SnapshotFiles, planned_path};
use super::{FileGroup, Rewrite};
use crate::iceberg::entry::{Entry, EntryId};
use crate::iceberg::layout::Layout;
use crate::record::plan::GroupFile;
use crate::rewriter::{Bin, Input};

/// A group's files in one snapshot.
pub struct LiveBins<'a> {
    group: &'a FileGroup,
    snapshot: &'a SnapshotFiles,
    /// The live entries for each planned path.
    entries: HashMap<String, Vec<&'a Arc<Entry>>>,
}

impl<'a> LiveBins<'a> {
    pub fn new(group: &'a FileGroup, snapshot: &'a SnapshotFiles) -> LiveBins<'a> {
        let mut entries: HashMap<_, Vec<_>> = HashMap::new();
        for file in snapshot.selected() {
            entries.entry(planned_path(&group.start.table, &file.path)).or_default().push(file);
        }
        LiveBins { group, snapshot, entries }
    }

    /// Returns the planned files that are still live and worth rewriting, and the same as a bin with its deletes.
    pub fn bin(&self, files: &[GroupFile]) -> Result<Option<(Vec<GroupFile>, Bin)>> {
        let (FileGroup { kind, details, .. }, deletes) = (self.group, &self.snapshot.deletes);
        let merges = matches!(kind, Rewrite::SmallFiles | Rewrite::Cluster) || details.merges_small_files;
        // A file is due if it is worth rewriting even alone.
        let (mut kept, mut inputs, mut any_is_due) = (Vec::new(), Vec::<Input>::new(), false);
        for planned in files {
            let Some(entries) = self.entries.get(&planned.path) else { continue };
            ensure!(entries.len() == 1, "{} is in the table twice", entries[0].path);
            let input = deletes.input(entries[0])?;
            let has_deletes = !input.positions.is_empty() || deletes.has_equality(&input.file);
            let is_same_partition = inputs.first().is_none_or(|first| first.file.partition == input.file.partition);
            let is_due = details.moves_or_splits(&input.file)
                || match kind {
                    Rewrite::SmallFiles => false,
                    Rewrite::Cluster => details.is_large(&input.file),
                    _ => has_deletes,
                };
            if is_same_partition && (is_due || merges) {
                any_is_due |= is_due;
                kept.push(planned.clone());
                inputs.push(input);
            }
        }
        let Some(first) = inputs.first() else { return Ok(None) };
        let (arrangement, enough) =
            (self.group.arrangement(&first.file, files[0].bin_number)?, if any_is_due { 1 } else { 2 });
        let equality = deletes.equality_of(&Vec::from_iter(inputs.iter().map(|input| &*input.file)));
        let bin =
            Bin { inputs, equality, sequence: self.snapshot.sequence, target_bytes: details.target_bytes, arrangement };
        // The outputs take the snapshot's sequence number, so the wrong deletes would apply to them.
        for entry in bin.inputs.iter().map(|input| &input.file).chain(&bin.equality) {
            ensure!(entry.sequence <= bin.sequence, "{} has a higher sequence number than its snapshot", entry.path);
        }
        Ok((kept.len() >= enough).then_some((kept, bin)))
    }

    /// Whether the partition of one of these files has had an equality delete of its own since a bin was read. If the
    /// bin's rows are moved, that would apply to them on one side of the move only.
    pub fn has_later_partition_delete(&self, read: &Bin, files: &[Entry]) -> bool {
        let has_one = |file: &Entry| !self.snapshot.deletes.equality(&file.partition, read.sequence)[0].is_empty();
        read.arrangement.new_spec.is_some() && files.iter().any(has_one)
    }
}

/// Whether `now` has the same files and equality deletes as `read`, but for later ones that apply to the outputs as
/// well.
pub fn is_unchanged(read: &Bin, now: &Bin, layout: &Layout) -> bool {
    let files = |bin: &Bin| Vec::from_iter(bin.inputs.iter().map(|input| (input.file.id(), input.file.first_row_id)));
    let (later, earlier): (Vec<_>, Vec<_>) = now.equality.iter().partition(|it| it.sequence > read.sequence);
    let applied: BTreeSet<EntryId> = read.equality.iter().map(|delete| delete.id()).collect();
    // A later delete cannot match on a dropped column, because the outputs lack it.
    let mut later_fields = later.iter().flat_map(|delete| delete.equality_ids.iter().flatten());
    files(read) == files(now)
        && earlier.iter().map(|delete| delete.id()).collect::<BTreeSet<_>>() == applied
        && later_fields.all(|id| layout.has_field(*id))
}
