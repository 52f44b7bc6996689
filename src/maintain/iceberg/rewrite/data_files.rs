//! Rewrites a group's data files, or converts their deletes, and builds the snapshot for each commit that is tried.
//!
//! A bin that fails or conflicts is left out, and the others are committed.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use ::iceberg::spec::ManifestFile;
use anyhow::{Context, Error, Result};
use async_trait::async_trait;
use futures::{StreamExt, stream};

use super::attempt::{PendingSnapshot, RewriteAttempt};
use super::bin_pack::bins_of;
use super::live_bins::{LiveBins, is_unchanged};
use super::manifest_io::ManifestEdit;
use super::snapshot_files::{SnapshotFiles, SnapshotReader, planned_path};
use super::{FileGroup, Rewrite, StartingTable, move_guard, summary};
use crate::fault::{Mark, Stopped, is_permanent, refuse_for};
use crate::iceberg::Table;
use crate::iceberg::entry::{Entry, EntryId};
use crate::iceberg::manifest::Content;
use crate::iceberg::manifest_list::live_files;
use crate::maintain::OperationContext;
use crate::record::plan::{GroupFile, Progress};
use crate::rewriter::{self, Bin, Input, Replacement, Rewritten};

pub struct DataFileRewrite<'a> {
    op: &'a OperationContext<'a>,
    group: FileGroup,
    snapshots: SnapshotReader,
    bins: Vec<RewrittenBin>,
    failures: Vec<Error>,
    written: Vec<String>,
    /// The last commit's edit and the manifests that it wrote, which a retry with the same edit reuses.
    edited: Option<(ManifestEdit, Vec<ManifestFile>)>,
}

struct RewrittenBin {
    planned: Vec<GroupFile>,
    rewritten: Arc<Rewritten>,
    replacement: Replacement,
    /// Each input's position deletes when the replacement was built.
    built_for: Vec<BTreeSet<EntryId>>,
    is_conflicted: bool,
}

impl<'a> DataFileRewrite<'a> {
    pub fn new(op: &'a OperationContext<'a>, group: FileGroup, drops_dangling: bool) -> Self {
        let paths: HashSet<_> = group.inputs.iter().map(|file| file.path.clone()).collect();
        let table = group.start.table.clone();
        let selected = Arc::new(move |file: &Entry, _: &_| paths.contains(&planned_path(&table, &file.path)));
        let mut snapshots = SnapshotReader::new(op.runtime.reader(), &group.start, selected);
        snapshots.drops_dangling = drops_dangling;
        DataFileRewrite { op, group, snapshots, bins: vec![], failures: vec![], written: vec![], edited: None }
    }

    /// Finds the bins that conflict with `snapshot`, and brings the others up to its position deletes.
    async fn rebase(&mut self, snapshot: &SnapshotFiles) -> Result<()> {
        let (live, StartingTable { table, layout }) = (LiveBins::new(&self.group, snapshot), &self.group.start);
        for bin in &mut self.bins {
            let read = &bin.rewritten.read;
            let uses_old_spec = live.has_later_partition_delete(read, std::slice::from_ref(&read.inputs[0].file));
            refuse_for(uses_old_spec.then(|| move_guard::refusal(None)))?;
            // An error comes up again, and is reported, when the bin is rewritten anew.
            let Ok(Some((_, now))) = live.bin(&bin.planned) else { continue };
            if !is_unchanged(read, &now, layout) || live.has_later_partition_delete(read, &bin.replacement.added) {
                continue;
            }
            let position_ids: Vec<_> = now.inputs.iter().map(Input::position_ids).collect();
            if position_ids != bin.built_for {
                bin.replacement =
                    match rewriter::carry_over(table, bin.rewritten.clone(), now.inputs, self.op.stop).await {
                        Ok(Some(replacement)) => replacement,
                        Err(error) if !is_permanent(&error) => return Err(error),
                        _ => continue,
                    };
                bin.built_for = position_ids;
                self.written.extend(bin.replacement.added.iter().map(|file| file.path.clone()));
            }
            bin.is_conflicted = false;
        }
        Ok(())
    }
}

#[async_trait]
impl RewriteAttempt for DataFileRewrite<'_> {
    async fn prepare(&mut self, _: i64) -> Result<()> {
        let (op, StartingTable { table, layout }) = (self.op, self.group.start.clone());
        let snapshot = op.interruptible(self.snapshots.read(&table)).await?;
        let (live, writes) = (LiveBins::new(&self.group, &snapshot), self.group.kind.writes());
        let bins: Vec<_> = bins_of(&self.group.inputs).filter_map(|planned| live.bin(planned).transpose()).collect();
        if !bins.is_empty() {
            rewriter::check_table(&table, &layout, writes).permanent()?;
        }

        let rewrite = async |found: Result<(Vec<GroupFile>, Bin)>| {
            let (planned, read) = found.permanent()?;
            let built_for = read.inputs.iter().map(Input::position_ids).collect();
            let label = read.inputs[0].file.partition.label.clone();
            let rewritten = match rewriter::rewrite(op.runtime, &table, &layout, read, writes, op.stop).await {
                result if label.is_empty() => result?,
                result => result.with_context(|| format!("partition {label}"))?,
            };
            let replacement = rewritten.replacement();
            Ok(RewrittenBin { planned, rewritten: rewritten.into(), replacement, built_for, is_conflicted: false })
        };
        let rewrites: Vec<_> = bins.into_iter().map(rewrite).collect();
        let mut rewrites = stream::iter(rewrites).buffer_unordered(op.runtime.rewrite_slots);
        while let Some(rewritten) = rewrites.next().await {
            match rewritten {
                Ok(bin) => {
                    self.written.extend(bin.replacement.added.iter().map(|file| file.path.clone()));
                    self.bins.push(bin);
                }
                Err(error) => self.failures.push(error),
            }
        }
        if op.stop.is_cancelled() { Err(Stopped.into()) } else { Ok(()) }
    }

    async fn build_snapshot(&mut self, base: &Table, snapshot_id: i64) -> Result<Option<PendingSnapshot>> {
        self.bins.iter_mut().for_each(|bin| bin.is_conflicted = true);
        if !self.group.start.is_compatible_with(base) {
            return Ok(None);
        }
        if let Some(spec) = self.bins.iter().find_map(|bin| bin.rewritten.read.arrangement.new_spec.as_ref()) {
            move_guard::check(self.op.runtime.reader(), &self.group.start, base, spec.id).await?;
        }
        let snapshot = self.snapshots.read(base).await?;
        self.rebase(&snapshot).await?;

        let valid = || self.bins.iter().filter(|bin| !bin.is_conflicted);
        if valid().next().is_none() && !self.snapshots.drops_dangling {
            return Ok(None);
        }
        let added: Vec<&Entry> = valid().flat_map(|bin| &bin.replacement.added).collect();
        let inputs = || valid().flat_map(|bin| &bin.rewritten.read.inputs).map(|input| &input.file);
        let released = valid().flat_map(|bin| bin.rewritten.released()).map(|file| file.id()).collect();
        let dangling = snapshot.dangling(&inputs().map(|file| file.id()).collect(), &released);
        let is_conversion = self.group.kind == Rewrite::Conversion;
        let carried_over = valid().flat_map(|bin| &bin.replacement.carried_over);
        let removed = inputs().filter(|_| !is_conversion).chain(&dangling).chain(carried_over);
        let mut ids = BTreeSet::new();
        let removed: Vec<&Entry> = removed.map(|file| &**file).filter(|file| ids.insert(file.id())).collect();
        if added.is_empty() && removed.is_empty() {
            return Ok(None);
        }

        let (mut touched, mut manifests) = (Vec::new(), Vec::new());
        // Leave out manifests with no live entries: they only record what an earlier snapshot deleted.
        for (listed, manifest) in snapshot.manifests.iter().filter(|(listed, _)| live_files(listed) != Some(0)) {
            let is_touched = manifest.entries().any(|entry| ids.contains(&entry.id()));
            if is_touched { &mut touched } else { &mut manifests }.push(listed.clone());
        }
        let edit = ManifestEdit { replaced: touched, removed: ids, added: added.iter().map(|it| it.id()).collect() };
        let (reader, start) = (self.op.runtime.reader(), &self.group.start);
        let edited = match self.edited.take() {
            Some((earlier, edited)) if earlier == edit => edited,
            _ => edit.write(reader, start, snapshot_id, &added, &mut self.written).await?,
        };
        manifests.splice(0..0, edited.iter().cloned());
        self.edited = Some((edit, edited));
        let converts = is_conversion && !added.is_empty() && valid().any(|bin| !bin.rewritten.read.equality.is_empty());
        let outputs = || added.iter().filter(|file| is_conversion || file.content == Content::Data);
        Ok(Some(PendingSnapshot {
            manifests,
            new_files: added.iter().map(|file| file.path.clone()).collect(),
            operation: if converts { summary::conversion_operation(&base.metadata) } else { summary::REPLACE },
            counts: summary::counts(&added, &removed),
            progress: Progress {
                inputs: valid().flat_map(|bin| &bin.planned).map(|file| file.number).collect(),
                written_files: outputs().count() as i64,
                written_bytes: outputs().map(|file| file.bytes()).sum(),
                dropped_delete_files: removed.iter().filter(|file| file.content != Content::Data).count() as i64,
                ..Progress::default()
            },
        }))
    }

    /// An equality delete is dropped by a commit that covers all of its data files, so a conversion is redone whole.
    fn conflicted(&self) -> Vec<GroupFile> {
        let redoes_all = self.group.kind == Rewrite::Conversion && self.bins.iter().any(|bin| bin.is_conflicted);
        self.bins.iter().filter(|bin| redoes_all || bin.is_conflicted).flat_map(|bin| bin.planned.clone()).collect()
    }

    fn take_failures(&mut self) -> Vec<Error> {
        std::mem::take(&mut self.failures)
    }

    fn written(&self) -> Vec<String> {
        self.written.clone()
    }
}
