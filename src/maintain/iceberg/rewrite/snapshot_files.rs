//! Reads what a rewrite needs from the current snapshot: the selected data files, and all delete files.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use ::iceberg::spec::{ManifestContentType, ManifestFile};
use anyhow::{Context, Result, anyhow};
use futures::TryStreamExt;

use super::StartingTable;
use super::delete_index::{DeleteIndex, NeededFrom};
use crate::fault::Mark;
use crate::iceberg::entry::{Entry, EntryId, Statistics};
use crate::iceberg::manifest_list::ManifestRef;
use crate::iceberg::tuple::Partition;
use crate::iceberg::{Table, entry, manifest_list};
use crate::rewriter;
use crate::runtime::{ManifestReader, overlapped};

/// Selects data files, given the deletes of the first snapshot that was read.
pub type FileFilter = Arc<dyn Fn(&Entry, &DeleteIndex) -> bool + Send + Sync>;

/// What a recent commit means for an automatic rewrite of its partitions.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Activity {
    /// More files are coming, so only files of like size are merged.
    Growing,
    /// It is within `compaction_quiet_period`, and is left alone.
    Busy,
}

/// Reads a table's current snapshot, once for each commit that is tried. Manifests are cached between reads.
pub struct SnapshotReader {
    reader: ManifestReader,
    start: StartingTable,
    selected: FileFilter,
    /// Whether to read every position delete file whose data files are unknown, and not only in selected partitions.
    pub drops_dangling: bool,
    /// The snapshots whose partitions [`SnapshotFiles::activity`] reports.
    pub recent: Arc<HashMap<i64, Activity>>,
    /// The fields whose ranges each data file gets, besides those on which equality deletes match.
    pub range_ids: Vec<i32>,
    /// The deletes of the first snapshot read. Only those may be dropped: the cache keeps only the entries they affect.
    first: Option<(Arc<DeleteIndex>, Arc<HashSet<EntryId>>)>,
    manifest_cache: HashMap<ManifestFile, Arc<ManifestEntries>>,
    targets: HashMap<String, BTreeSet<String>>,
}

/// The entries that are kept in memory from one manifest.
#[derive(Default)]
pub struct ManifestEntries {
    pub selected: Vec<Arc<Entry>>,
    /// A delete manifest's entries, or the unselected data files that a position delete may reference.
    others: Vec<Arc<Entry>>,
    /// The equality deletes that the data files not kept here need.
    needed_from: NeededFrom,
    recent: HashSet<(Arc<Partition>, Activity)>,
}

pub struct SnapshotFiles {
    pub sequence: i64,
    /// The snapshot's manifests, in the manifest list's order.
    pub manifests: Vec<(ManifestFile, Arc<ManifestEntries>)>,
    pub deletes: DeleteIndex,
    droppable: Arc<HashSet<EntryId>>,
}

/// Returns the current snapshot's manifests with their true lengths and counts, or none for an empty table.
pub async fn current_manifests(reader: &ManifestReader, table: &Table) -> Result<Vec<ManifestFile>> {
    let Some(snapshot) = table.metadata.current_snapshot() else { return Ok(Vec::new()) };
    let path = snapshot.manifest_list.as_ref().context("its current snapshot has no manifest list").permanent()?;
    if snapshot.key_id.is_some() {
        return Err(anyhow!("{path} is encrypted, which icepatrol cannot rewrite")).permanent();
    }
    let mut list = reader.read(table, path, None, manifest_list::read_whole).await?;
    let listed: Vec<ManifestRef> = list.iter().map(ManifestRef::from).collect();
    let counts = reader.count_snapshot(table, snapshot, &listed).await?.with_context(|| {
        let claimed = manifest_list::claimed_files(snapshot);
        format!("{path} may be truncated: it holds fewer files than the {claimed} that its snapshot claims")
    });
    list.iter_mut().zip(counts.permanent()?).for_each(|(listed, found)| found.write_into(listed));
    Ok(list)
}

impl SnapshotReader {
    pub fn new(reader: &ManifestReader, start: &StartingTable, selected: FileFilter) -> SnapshotReader {
        SnapshotReader {
            reader: reader.clone(),
            start: start.clone(),
            selected,
            drops_dangling: false,
            recent: Arc::default(),
            range_ids: Vec::new(),
            first: None,
            manifest_cache: HashMap::new(),
            targets: HashMap::new(),
        }
    }

    /// Reads the current snapshot of `table`, which must be compatible with the starting table.
    pub async fn read(&mut self, table: &Table) -> Result<SnapshotFiles> {
        let list = current_manifests(&self.reader, table).await?;
        let (data, of_deletes): (Vec<_>, Vec<_>) = list.iter().partition(|it| it.content == ManifestContentType::Data);
        self.read_manifests(table, &of_deletes, None).await?;
        let entries: Vec<_> =
            of_deletes.iter().flat_map(|listed| self.manifest_cache[*listed].others.clone()).collect();
        let mut deletes = DeleteIndex::of(entries.iter().cloned(), &self.start.layout).permanent()?;
        let first = || (Arc::new(deletes.clone()), Arc::new(entries.iter().map(|entry| entry.id()).collect()));
        let (first, droppable) = self.first.get_or_insert_with(first).clone();
        self.read_manifests(table, &data, Some(first)).await?;

        let selected = data.iter().flat_map(|listed| &self.manifest_cache[*listed].selected);
        let partitions: HashSet<&Arc<Partition>> = selected.map(|file| &file.partition).collect();
        let unread = deletes.unresolved().filter(|delete| {
            (self.drops_dangling || partitions.contains(&delete.partition))
                && !self.targets.contains_key(&delete.path)
                && rewriter::check_readable(delete).is_ok()
        });
        let unread: Vec<_> = unread.map(|delete| (table.clone(), delete.clone())).collect();
        let read = |(table, delete): (Table, Arc<Entry>)| async move {
            Ok((delete.path.clone(), rewriter::referenced_files(&table, &delete).await?))
        };
        self.targets.extend(overlapped(unread.into_iter().map(read)).try_collect::<Vec<_>>().await?);
        deletes.resolve(&self.targets);

        let sequence = table.metadata.current_snapshot().and_then(|snapshot| snapshot.sequence_number).unwrap_or(0);
        let manifests = list.iter().map(|listed| (listed.clone(), self.manifest_cache[listed].clone())).collect();
        Ok(SnapshotFiles { sequence, manifests, deletes, droppable })
    }

    /// Reads the manifests that are not cached yet. `deletes` is given for data manifests, and only for those.
    async fn read_manifests(
        &mut self,
        table: &Table,
        list: &[&ManifestFile],
        deletes: Option<Arc<DeleteIndex>>,
    ) -> Result<()> {
        let mut reads = Vec::new();
        let key_ids =
            [deletes.as_ref().map(|deletes| deletes.key_ids()).unwrap_or_default(), self.range_ids.clone()].concat();
        for listed in list.iter().filter(|listed| !self.manifest_cache.contains_key(**listed)) {
            let (reader, table, listed) = (self.reader.clone(), table.clone(), (*listed).clone());
            let (layout, selected, recent) = (self.start.layout.clone(), self.selected.clone(), self.recent.clone());
            let (key, deletes, key_ids) = (listed.clone(), deletes.clone(), key_ids.clone());
            let decode = move |file: &[u8]| {
                let mut manifest = ManifestEntries::default();
                entry::read(file, &listed, &layout, Statistics::KeyRanges(&key_ids), |entry| {
                    if let Some(activity) = recent.get(&entry.snapshot_id) {
                        manifest.recent.insert((entry.partition.clone(), *activity));
                    }
                    match &deletes {
                        Some(deletes) if selected(&entry, deletes) => manifest.selected.push(entry.into()),
                        Some(deletes) if !deletes.may_reference(&entry) => {
                            deletes.note_needed(&entry, &mut manifest.needed_from)
                        }
                        _ => manifest.others.push(entry.into()),
                    }
                    Ok(())
                })?;
                Ok(Arc::new(manifest))
            };
            reads.push(async move {
                let manifest = reader.read(&table, &key.manifest_path, Some(key.manifest_length), decode).await?;
                Ok((key, manifest))
            });
        }
        self.manifest_cache.extend(overlapped(reads.into_iter()).try_collect::<Vec<_>>().await?);
        Ok(())
    }
}

impl ManifestEntries {
    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.selected.iter().chain(&self.others)
    }
}

impl SnapshotFiles {
    pub fn selected(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.manifests.iter().flat_map(|(_, manifest)| &manifest.selected)
    }

    /// Returns the selected data files, and those that a position delete may reference.
    pub fn data_files(&self) -> impl Iterator<Item = &Arc<Entry>> {
        let data = self.manifests.iter().filter(|(listed, _)| listed.content == ManifestContentType::Data);
        data.flat_map(|(_, manifest)| manifest.entries())
    }

    /// Returns the activity of each partition that has a file from one of the reader's recent snapshots.
    pub fn activity(&self) -> HashMap<&Arc<Partition>, Activity> {
        let mut recent: Vec<_> = self.manifests.iter().flat_map(|(_, manifest)| &manifest.recent).collect();
        recent.sort_by_key(|(_, activity)| *activity);
        recent.into_iter().map(|(partition, activity)| (partition, *activity)).collect()
    }

    /// Returns the deletes of the first snapshot that no data file needs, once the files `applied` need no equality
    /// delete and the files `released` no position delete. A new data file is too new to need either.
    pub fn dangling(&self, applied: &BTreeSet<EntryId>, released: &BTreeSet<EntryId>) -> Vec<Arc<Entry>> {
        let mut needed_from = NeededFrom::new();
        for (scope, sequence) in self.manifests.iter().flat_map(|(_, manifest)| &manifest.needed_from) {
            needed_from.entry(scope.clone()).and_modify(|first| *first = *sequence.min(first)).or_insert(*sequence);
        }
        let others = self.data_files().filter(|file| !applied.contains(&file.id()));
        others.for_each(|file| self.deletes.note_needed(file, &mut needed_from));
        let files = self.data_files().map(|file| &**file).filter(|file| !released.contains(&file.id()));
        let mut dangling = self.deletes.dangling(files, &needed_from);
        dangling.retain(|delete| self.droppable.contains(&delete.id()));
        dangling
    }
}

/// Converts a path from the table's metadata to the form that `GroupFile::path` stores.
pub fn planned_path(table: &Table, recorded: &str) -> String {
    table.paths.inside(recorded).map_or_else(|| format!("/{recorded}"), Into::into)
}
