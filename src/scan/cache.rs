//! The manifest cache: summaries from earlier scans, so that a quick scan reads only new manifests.
//!
//! Summaries can be added and subtracted. This scan's total is the last one, less the manifests that have left the
//! snapshot, plus those that have joined it. A missing or unreadable entry only causes a full scan. Deep scans and
//! maintenance never load from the cache: they read every manifest.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use zstd::zstd_safe::MAGICNUMBER;

use super::summary::ManifestSummary;
use crate::iceberg::Table;
use crate::iceberg::manifest_list::ManifestRef;
use crate::iceberg::partition::Specs;
use crate::record::sample::CacheUpdate;

/// The version of the encoding. Raise it when a summary's fields or their meaning change.
const LAYOUT: u32 = 3;
/// The most encoded bytes that are cached for one table. A larger table is scanned in full each time.
const MAX_BYTES: usize = 32 << 20;
/// Entries are kept inside the total until they pass this size. So a small table's cache is one row.
const INLINE_BYTES: usize = 8 << 10;

/// An entry up to this size is not compressed, which would save little and take longer than reading its manifest.
const SMALL_BYTES: usize = 1024;

/// A hash of a manifest and of everything else that its summary depends on.
pub type Key = uuid::Uuid;

/// Loads the cached summaries of the manifests with these keys.
pub type LoadSummaries = Arc<dyn Fn(Vec<Key>) -> BoxFuture<'static, Result<Vec<String>>> + Send + Sync>;

/// One table's cached summaries.
#[derive(Clone)]
pub struct ManifestCache {
    /// The encoded [`CachedTotal`] of the last scan.
    pub total: Option<String>,
    pub load: LoadSummaries,
}

#[derive(Serialize, Deserialize)]
struct CachedTotal {
    keys: Vec<Key>,
    /// The sum of those manifests' summaries.
    summaries: Vec<ManifestSummary>,
    /// The entries that have no row of their own.
    inline: Vec<Entry>,
}

/// A manifest's key and its serialised summary.
pub type Entry = (Key, Vec<u8>);

/// The changes that one scan makes to its table's cache.
pub struct CacheWriter {
    /// The key of each current manifest.
    keys: Vec<Key>,
    /// The entries of current manifests that have no row yet.
    inline: Vec<Entry>,
    inline_bytes: usize,
    added_bytes: usize,
    update: CacheUpdate,
}

/// The part of a scan's total that the cache supplies.
pub struct CachedStart {
    pub known: HashSet<Key>,
    /// The last total, followed by the negated summary of each manifest that has left the snapshot.
    pub summaries: Vec<ManifestSummary>,
}

/// Returns each manifest's key, or `None` if one is listed twice, which a set of keys cannot express.
pub fn keys(table: &Table, specs: &Specs, target_file_bytes: i64, manifests: &[ManifestRef]) -> Option<Vec<Key>> {
    let inputs = format!("{LAYOUT} {target_file_bytes} {:?} {:?} {specs:?}", table.metadata.table_uuid, table.paths);
    let prefix = Sha256::new_with_prefix(inputs);
    let key = |manifest: &ManifestRef| {
        let digest: [u8; 32] = prefix.clone().chain_update(format!("{manifest:?}")).finalize().into();
        Key::from_bytes(std::array::from_fn(|index| digest[index]))
    };
    let keys: Vec<Key> = manifests.iter().map(key).collect();
    (keys.iter().collect::<HashSet<_>>().len() == keys.len()).then_some(keys)
}

pub fn entry(key: Key, summary: &ManifestSummary) -> Result<Entry> {
    Ok((key, serialise(summary)?))
}

impl CacheWriter {
    /// Starts an update that replaces the whole cache with the entries of these manifests.
    pub fn new(keys: Vec<Key>) -> CacheWriter {
        CacheWriter { keys, inline: Vec::new(), inline_bytes: 0, added_bytes: 0, update: CacheUpdate::default() }
    }

    /// Keeps what `cache` knows of the current manifests, and returns it. Returns `None`, and keeps nothing, if a full
    /// scan is needed or is as cheap.
    pub async fn continue_from(&mut self, cache: &ManifestCache) -> Result<Option<CachedStart>> {
        let Some(CachedTotal { keys, mut summaries, inline }) = cache.total.as_deref().and_then(decode) else {
            return Ok(None);
        };
        let current: HashSet<&Key> = self.keys.iter().collect();
        let (known, mut left): (HashSet<Key>, HashSet<Key>) = keys.into_iter().partition(|key| current.contains(key));
        if known.len() < left.len() || known.is_empty() {
            return Ok(None);
        }
        let (left_count, mut parts) = (left.len(), Vec::<ManifestSummary>::new());
        let (inline_left, inline): (Vec<_>, Vec<_>) = inline.into_iter().partition(|(key, _)| left.remove(key));
        parts.extend(inline_left.iter().filter_map(|(_, bytes)| deserialise(bytes)));
        let removed = Vec::from_iter(left);
        if !removed.is_empty() {
            parts.extend((cache.load)(removed.clone()).await?.iter().filter_map(|text| decode(text)));
        }
        if parts.len() != left_count {
            return Ok(None);
        }
        summaries.extend(parts.into_iter().map(ManifestSummary::negated));
        self.update.removed = Some(removed);
        inline.into_iter().for_each(|entry| self.add(entry));
        Ok(Some(CachedStart { known, summaries }))
    }

    pub fn add(&mut self, entry: Entry) {
        if self.added_bytes > MAX_BYTES {
            return;
        }
        self.inline_bytes += size_of::<Key>() + entry.1.len();
        self.inline.push(entry);
        if self.inline_bytes > INLINE_BYTES {
            self.inline_bytes = 0;
            for (key, bytes) in self.inline.drain(..) {
                let text = BASE64_STANDARD.encode(bytes);
                self.added_bytes += text.len();
                self.update.added.push((key, text));
            }
        }
    }

    /// Returns the update, or `None` if the table is too large to cache. `summaries` is the scan's total.
    pub fn finish(self, summaries: Vec<ManifestSummary>) -> Result<Option<CacheUpdate>> {
        let CacheWriter { keys, inline, added_bytes, update, .. } = self;
        if added_bytes > MAX_BYTES {
            return Ok(None);
        }
        let total = BASE64_STANDARD.encode(serialise(&CachedTotal { keys, summaries, inline })?);
        Ok(Some(CacheUpdate { total, ..update }))
    }
}

fn serialise(value: &impl Serialize) -> Result<Vec<u8>> {
    let bytes = postcard::to_allocvec(&(LAYOUT, value))?;
    Ok(if bytes.len() > SMALL_BYTES { zstd::bulk::compress(&bytes, 1)? } else { bytes })
}

fn deserialise<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let is_compressed = bytes.starts_with(&MAGICNUMBER.to_le_bytes());
    let bytes = if is_compressed { &zstd::decode_all(bytes).ok()? } else { bytes };
    let (layout, rest) = postcard::take_from_bytes::<u32>(bytes).ok()?;
    if layout == LAYOUT { postcard::from_bytes(rest).ok() } else { None }
}

fn decode<T: DeserializeOwned>(text: &str) -> Option<T> {
    deserialise(&BASE64_STANDARD.decode(text).ok()?)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use futures::FutureExt;

    use super::*;

    /// What Postgres holds for a table. Manifest `n` has the key `n` and `n` bytes.
    #[derive(Default)]
    struct Stored {
        total: Option<String>,
        rows: BTreeMap<Key, String>,
    }

    impl Stored {
        /// Scans these manifests, checks their total, and returns how many were read.
        async fn scan(&mut self, manifests: std::ops::Range<i64>) -> usize {
            let (key, rows) = (|n: i64| Key::from_u128(n as u128), self.rows.clone());
            let load = move |keys: Vec<Key>| {
                std::future::ready(Ok(keys.iter().filter_map(|key| rows.get(key).cloned()).collect())).boxed()
            };
            let cache = ManifestCache { total: self.total.clone(), load: Arc::new(load) };
            let mut writer = CacheWriter::new(manifests.clone().map(key).collect());
            let start = writer.continue_from(&cache).await.unwrap();
            let (known, summaries) = start.map(|start| (start.known, start.summaries)).unwrap_or_default();
            let unread = Vec::from_iter(manifests.clone().filter(|n| !known.contains(&key(*n))));
            for &bytes in &unread {
                writer.add(entry(key(bytes), &ManifestSummary { bytes, ..Default::default() }).unwrap());
            }
            let bytes = summaries.iter().map(|summary| summary.bytes).chain(unread.clone()).sum();
            assert_eq!(bytes, manifests.sum::<i64>());
            let update = writer.finish(vec![ManifestSummary { bytes, ..Default::default() }]).unwrap().unwrap();
            self.rows.retain(|key, _| update.removed.as_ref().is_some_and(|removed| !removed.contains(key)));
            self.rows.extend(update.added);
            self.total = Some(update.total);
            unread.len()
        }
    }

    #[tokio::test]
    async fn a_few_summaries_take_no_rows_and_are_still_subtracted() {
        let mut stored = Stored::default();
        assert_eq!((stored.scan(0..10).await, stored.scan(3..12).await, stored.rows.len()), (10, 2, 0));
    }

    #[tokio::test]
    async fn summaries_move_to_rows_as_a_table_grows_and_leave_with_their_manifests() {
        let mut stored = Stored::default();
        stored.scan(0..100).await;
        for step in 1..40 {
            assert_eq!(stored.scan(20 * step..100 + 50 * step).await, 50);
            assert!(stored.rows.keys().all(|key| key.as_u128() >= 20 * step as u128));
        }
        assert!(stored.rows.len() > 1000);
        stored.rows.clear();
        assert_eq!(stored.scan(800..2000).await, 1200);
    }
}
