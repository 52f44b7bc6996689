//! Reads and sums the current snapshot's manifests in one pass, skipping those that the manifest cache holds.

use anyhow::Result;
use futures::TryStreamExt;

use super::cache::CacheWriter;
use super::files::SummarySum;
use super::summary::ManifestSummary;
use super::{Scanner, cache, describe};
use crate::clustering;
use crate::gc::Marks;
use crate::iceberg::partition::Specs;
use crate::iceberg::{Table, columns};
use crate::record::sample::{Sample, ScanSettings};
use crate::runtime::reader::ManifestList;
use crate::runtime::session::Session;

impl Scanner<'_> {
    /// Gets the quick tier's facts. A deep scan passes `must_be_listed`, and the same pass then marks reachable files.
    pub(super) async fn measure(
        &self,
        session: &mut Session,
        table: &Table,
        settings: ScanSettings,
        current: &ManifestList,
        must_be_listed: Option<Vec<bool>>,
    ) -> Result<Sample> {
        let (paths, target) = (table.paths.clone(), settings.target_file_bytes);
        let columns = columns::current(&table.metadata);
        let specs = Specs::with_columns(&table.metadata, &columns);
        let keys = self.cache.as_ref().and_then(|_| cache::keys(table, &specs, target, &current.manifests));
        let (mut unread, mut unread_keys) = (current.manifests.clone(), keys.clone());
        let mut sum = SummarySum::new(table, settings, self.partition_rows);
        let mut writer = keys.clone().map(CacheWriter::new);
        if let (Some(cache), Some(keys), Some(writer), None) = (&self.cache, keys, &mut writer, &must_be_listed)
            && let Some(start) = writer.continue_from(cache).await?
        {
            let new = unread.into_iter().zip(keys).filter(|(_, key)| !start.known.contains(key));
            let (manifests, keys) = new.unzip();
            (unread, unread_keys) = (manifests, Some(keys));
            start.summaries.into_iter().for_each(|summary| sum.add(summary));
        }

        let mut summaries = self.runtime.reader().manifests(table, unread, move |manifest, position| {
            let mut marks = must_be_listed.as_ref().map(|listed| Marks::new(listed[position].then_some(position)));
            let summary = ManifestSummary::of(manifest, &paths, &specs, target, |file, inside| {
                marks.iter_mut().for_each(|marks| marks.add_current(file, inside));
            })?;
            let entry = unread_keys.as_ref().map(|keys| cache::entry(keys[position], &summary)).transpose()?;
            Ok((summary, marks, entry))
        });
        while let Some((summary, marks, entry)) = summaries.try_next().await? {
            sum.add(summary);
            sum.spill_if_large(session).await?;
            if let Some(marks) = marks {
                marks.store(session).await?;
            }
            if let (Some(writer), Some(entry)) = (&mut writer, entry) {
                writer.add(entry);
            }
        }

        let cache_update = writer.zip(sum.total()).map_or(Ok(None), |(writer, total)| writer.finish(total))?;
        let mut files = sum.finish(session, table, columns, self.probes.map(|probes| &probes.partitions)).await?;
        files.is_clustering_kept = self.keeps_clustering;
        if !self.keeps_clustering {
            let cluster_by = self.cluster_by.as_ref();
            let measuring =
                clustering::measure(self.runtime, table, cluster_by, &current.manifests, files.data_files, target);
            files.clustering = Box::pin(measuring).await?;
        }
        let snapshots = describe::snapshots(&table.metadata);
        Ok(Sample { cache_update, ..Sample::quick(describe(table), snapshots, files) })
    }
}
