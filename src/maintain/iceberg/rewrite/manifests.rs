//! `rewrite_manifests`: the same entries, ordered by partition, in manifests of the table's target size.

use std::collections::{HashMap, HashSet};

use ::iceberg::spec::ManifestFile;
use anyhow::{Result, anyhow, ensure};
use async_trait::async_trait;
use futures::TryStreamExt;

use super::attempt::{PendingSnapshot, RewriteAttempt};
use super::bin_pack::bins_of;
use super::manifest_io::{RollingManifestWriter, kind_of};
use super::snapshot_files::{current_manifests, planned_path};
use super::summary::REPLACE;
use super::{Details, FileGroup, StartingTable, manifest_io};
use crate::fault::Mark;
use crate::iceberg::Table;
use crate::iceberg::entry::Entry;
use crate::iceberg::manifest_writer::Status;
use crate::maintain::OperationContext;
use crate::record::plan::{GroupFile, Progress, Proposal};
use crate::units;

pub async fn propose(op: &OperationContext<'_>, start: &StartingTable) -> Result<Proposal> {
    let (table, target_bytes) = (&start.table, start.table.metadata.manifest_target_bytes());
    let kinds = manifest_io::group_by_kind(current_manifests(op.runtime.reader(), table).await?);
    let (mut inputs, mut outputs) = (Vec::new(), 0);
    for ((kind, list), bin_number) in kinds.iter().zip(1..) {
        // The same formula as a scan's `packed_manifests`.
        let bytes = list.iter().map(|listed| listed.manifest_length).fold(0, i64::saturating_add);
        let packed = (bytes - 1) / target_bytes + 1;
        if packed < list.len() as i64 {
            start.layout.spec(kind.0).permanent()?;
            outputs += packed;
            for listed in list {
                let (number, path) = (inputs.len() as i64 + 1, planned_path(table, &listed.manifest_path));
                let (bytes, role) = (listed.manifest_length, "manifest".into());
                inputs.push(GroupFile { number, path, bytes, role, group_number: 1, bin_number });
            }
        }
    }
    let proposal = Details::new(target_bytes).store_plan(op, &inputs).await?;
    let summary = match proposal.has_work {
        true => format!(
            "Rewrites {} ({}) into about {}, ordered by partition. No data file is touched.",
            units::count(proposal.files, "manifest"),
            units::bytes(proposal.bytes),
            units::number(outputs)
        ),
        false => "Its manifests cannot be packed into fewer.".into(),
    };
    Ok(Proposal { summary, ..proposal })
}

pub struct ManifestRewrite<'a> {
    op: &'a OperationContext<'a>,
    group: FileGroup,
    bins: Vec<RewrittenBin>,
    written: Vec<String>,
}

struct RewrittenBin {
    planned: Vec<GroupFile>,
    read: Vec<ManifestFile>,
    outputs: Vec<ManifestFile>,
    entries: i64,
    is_conflicted: bool,
}

impl<'a> ManifestRewrite<'a> {
    pub fn new(op: &'a OperationContext<'a>, group: FileGroup) -> Self {
        ManifestRewrite { op, group, bins: Vec::new(), written: Vec::new() }
    }

    /// Sorts the entries of `list` by partition into new manifests. Returns those, and the number of entries.
    async fn cluster(&mut self, list: &[ManifestFile], snapshot_id: i64) -> Result<(Vec<ManifestFile>, i64)> {
        let FileGroup { start, details: Details { target_bytes, .. }, .. } = &self.group;
        let kind = kind_of(&list[0]);
        let (spec, mut sorter) = (start.layout.spec(kind.0).permanent()?, self.op.runtime.sorter());
        let (mut manifests, mut read) = (manifest_io::read(self.op.runtime.reader(), start, list.to_vec()), 0);
        while let Some(entries) = manifests.try_next().await? {
            for entries in entries.chunks(2048) {
                let mut pairs = Vec::new();
                for entry in entries {
                    // Within a partition, the order in which they were added.
                    let key = [entry.partition.sort_key(&spec)?, entry.sequence.to_be_bytes().into()].concat();
                    pairs.push((key, postcard::to_allocvec(entry)?));
                }
                sorter.push(pairs.iter().map(as_slices)).await?;
                read += pairs.len() as i64;
            }
        }
        let mut writer = RollingManifestWriter::new(start, kind, snapshot_id, *target_bytes, &mut self.written);
        let (mut sorted, mut written) = (sorter.finish().await?, 0);
        while let Some(chunk) = sorted.next().await? {
            for payload in chunk.payloads.iter().flatten() {
                writer.add(Status::Existing, &postcard::from_bytes::<Entry>(payload)?).await?;
                written += 1;
            }
        }
        ensure!(written == read, "{written} entries were written, and {read} were read");
        Ok((writer.finish().await?, written))
    }

    async fn cluster_all(&mut self, snapshot_id: i64) -> Result<()> {
        let mut live: HashMap<String, ManifestFile> = HashMap::new();
        for listed in current_manifests(self.op.runtime.reader(), &self.group.start.table).await? {
            let twin = live.insert(planned_path(&self.group.start.table, &listed.manifest_path), listed);
            twin.map_or(Ok(()), |twin| Err(anyhow!("{} is listed twice", twin.manifest_path))).permanent()?;
        }
        for planned in bins_of(&std::mem::take(&mut self.group.inputs)) {
            let found = planned.iter().filter_map(|file| Some((file.clone(), live.remove(&file.path)?)));
            let (planned, read): (Vec<_>, Vec<_>) = found.unzip();
            if read.len() > 1 {
                let (outputs, entries) = self.cluster(&read, snapshot_id).await?;
                if outputs.len() < read.len() {
                    self.bins.push(RewrittenBin { planned, read, outputs, entries, is_conflicted: false });
                }
            }
        }
        Ok(())
    }
}

#[async_trait]
impl RewriteAttempt for ManifestRewrite<'_> {
    async fn prepare(&mut self, snapshot_id: i64) -> Result<()> {
        self.op.interruptible(self.cluster_all(snapshot_id)).await
    }

    async fn build_snapshot(&mut self, base: &Table, _: i64) -> Result<Option<PendingSnapshot>> {
        let mut list = current_manifests(self.op.runtime.reader(), base).await?;
        // Entries inherit from the list, so an input must be listed exactly as it was, and once.
        let mut listings: HashMap<&str, Vec<&ManifestFile>> = HashMap::new();
        list.iter().for_each(|listed| listings.entry(&listed.manifest_path).or_default().push(listed));
        for bin in &mut self.bins {
            let is_unchanged =
                |read: &ManifestFile| listings.get(&*read.manifest_path).is_some_and(|now| now == &[read]);
            bin.is_conflicted = !self.group.start.is_compatible_with(base) || !bin.read.iter().all(is_unchanged);
        }
        let valid: Vec<&RewrittenBin> = self.bins.iter().filter(|bin| !bin.is_conflicted).collect();
        let replaced: HashSet<&ManifestFile> = valid.iter().flat_map(|bin| &bin.read).collect();
        list.retain(|listed| !replaced.contains(listed));
        let outputs: Vec<ManifestFile> = valid.iter().flat_map(|bin| bin.outputs.clone()).collect();
        let counts = [
            ("manifests-created", outputs.len() as i64),
            ("manifests-replaced", replaced.len() as i64),
            ("manifests-kept", list.len() as i64),
            ("entries-processed", valid.iter().map(|bin| bin.entries).sum()),
        ];
        let progress = Progress {
            inputs: valid.iter().flat_map(|bin| &bin.planned).map(|file| file.number).collect(),
            written_files: outputs.len() as i64,
            written_bytes: outputs.iter().map(|listed| listed.manifest_length).sum(),
            ..Progress::default()
        };
        let (manifests, counts) = ([outputs, list].concat(), counts.map(|(name, n)| (name.to_owned(), n)).into());
        Ok((!valid.is_empty()).then_some(PendingSnapshot {
            manifests,
            new_files: Vec::new(),
            operation: REPLACE,
            counts,
            progress,
        }))
    }

    fn conflicted(&self) -> Vec<GroupFile> {
        self.bins.iter().filter(|bin| bin.is_conflicted).flat_map(|bin| bin.planned.clone()).collect()
    }

    fn written(&self) -> Vec<String> {
        self.written.clone()
    }
}

fn as_slices((key, payload): &(Vec<u8>, Vec<u8>)) -> (&[u8], &[u8]) {
    (key, payload)
}
