//! Reads and sums the current snapshot's manifests in one pass, skipping those that the manifest cache holds.

use anyhow::Result;
use futures::TryStreamExt;

use super::cache::CachedTotal;
use super::files::SummarySum;
use super::summary::ManifestSummary;
use super::{Scanner, cache, describe};
use crate::clustering;
use crate::gc::Marks;
use crate::iceberg::Table;
use crate::iceberg::partition::Specs;
use crate::record::sample::{CacheUpdate, Sample, ScanSettings};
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
        let (paths, specs, target) = (table.paths.clone(), Specs::of(&table.metadata), settings.target_file_bytes);
        let keys = self.cache.as_ref().and_then(|_| cache::keys(table, &specs, target, &current.manifests));
        let (mut unread, mut unread_keys) = (current.manifests.clone(), keys.clone());
        let mut sum = SummarySum::new(table, settings, self.partition_rows);
        let mut update = keys.as_ref().map(|_| CacheUpdate::default());
        if let (Some(cache), Some(keys), Some(update), None) = (&self.cache, &keys, &mut update, &must_be_listed)
            && let Some(start) = cache.start_for(keys).await?
        {
            let new = unread.into_iter().zip(keys.clone()).filter(|(_, key)| !start.known.contains(key));
            let (manifests, keys) = new.unzip();
            (unread, unread_keys, update.removed) = (manifests, Some(keys), Some(start.removed));
            start.summaries.into_iter().for_each(|summary| sum.add(summary));
        }

        let mut summaries = self.runtime.reader().manifests(table, unread, move |manifest, position| {
            let mut marks = must_be_listed.as_ref().map(|listed| Marks::new(listed[position].then_some(position)));
            let summary = ManifestSummary::of(manifest, &paths, &specs, target, |file, inside| {
                marks.iter_mut().for_each(|marks| marks.add_current(file, inside));
            })?;
            let key = unread_keys.as_ref().map(|keys| keys[position]);
            let entry = key.map(|key| cache::encode(&summary).map(|text| (key, text))).transpose()?;
            Ok((summary, marks, entry))
        });
        let mut cached_bytes = 0;
        while let Some((summary, marks, entry)) = summaries.try_next().await? {
            sum.add(summary);
            sum.spill_if_large(session).await?;
            if let Some(marks) = marks {
                marks.store(session).await?;
            }
            cached_bytes += entry.as_ref().map_or(0, |(_, text)| text.len());
            update = update.filter(|_| cached_bytes <= cache::MAX_BYTES);
            if let Some(update) = &mut update {
                update.added.extend(entry);
            }
        }

        let cache_update = update.zip(keys).zip(sum.total()).map(|((update, keys), summaries)| {
            cache::encode(&CachedTotal { keys, summaries }).map(|total| CacheUpdate { total, ..update })
        });
        let cache_update = cache_update.transpose()?;
        let mut files = sum.finish(session, table, self.probes.map(|probes| &probes.partitions)).await?;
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
