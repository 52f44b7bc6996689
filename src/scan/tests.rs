//! Scan tests that need what the command line cannot arrange: commits in the middle of a scan, and counted requests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};

use super::*;
use crate::catalog::Listing;
use crate::catalog::folder::FolderCatalog;
use crate::iceberg::change::Change;
use crate::runtime::MIN_MEMORY_BYTES;
use crate::storage::{Bucket, Buckets, Location, Storage};

const SETTINGS: ScanSettings =
    ScanSettings { target_file_bytes: 256 << 20, min_input_files: 5, orphan_min_age_days: 1.0 };

struct Lake {
    dir: tempfile::TempDir,
    runtime: Runtime,
}

impl Lake {
    async fn new() -> Lake {
        let dir = tempfile::tempdir().unwrap();
        crate::demo::write_lakehouse(&dir.path().join("lake")).await.unwrap();
        Lake { runtime: Runtime::new(MIN_MEMORY_BYTES, &dir.path().join("spill")).unwrap(), dir }
    }

    fn scanner(&self) -> Scanner<'_> {
        Scanner {
            runtime: &self.runtime,
            probes: None,
            cache: None,
            cluster_by: None,
            keeps_clustering: false,
            partition_rows: WORST_ROWS,
            become_large: None,
        }
    }

    /// Loads one version of the demo's `ledger` table, which was overwritten nine times.
    async fn ledger(&self, version: u32) -> Table {
        let file = self.dir.path().join(format!("lake/finance/ledger/metadata/v{version}.metadata.json"));
        Table::load(Storage::local(), Location::from_path(&file).unwrap()).await.unwrap()
    }

    async fn deep(&self, table: &Table, reloads: &[&Table]) -> Sample {
        let catalog = Replay(reloads.iter().rev().copied().cloned().collect::<Vec<_>>().into());
        self.scanner().deep(&catalog, &any_name(), table, SETTINGS, &[], &CancellationToken::new()).await.unwrap()
    }
}

fn any_name() -> TableRef {
    TableRef { namespace: vec![], name: "t".into(), folder: None, format: Default::default() }
}

/// A catalog that answers each load with the next of its tables.
struct Replay(Mutex<Vec<Table>>);

#[async_trait]
impl Catalog for Replay {
    async fn changed(&self, _: &[crate::catalog::WatchedTable]) -> Result<Vec<bool>> {
        unreachable!("a scan does not watch")
    }

    async fn list(&self) -> Result<Listing> {
        Ok(Listing::default())
    }

    async fn load(&self, _: &TableRef) -> Result<Option<Table>> {
        Ok(self.0.lock().unwrap().pop())
    }

    async fn commit(&self, _: &TableRef, _: &Table, _: &Change) -> Result<crate::catalog::CommitResponse> {
        unreachable!("a scan never commits")
    }
}

/// Serves every bucket from one store, and counts the requests for each path.
struct Counted(Arc<dyn ObjectStore>, Mutex<HashMap<String, u32>>);

#[async_trait]
impl Buckets for Counted {
    async fn open(&self, location: &Location) -> Result<Bucket> {
        *self.1.lock().unwrap().entry(location.path().to_owned()).or_default() += 1;
        Ok(self.0.clone().into())
    }
}

#[tokio::test]
async fn commits_and_expiry_during_a_scan_make_no_orphans() {
    let lake = Lake::new().await;
    let (before, between, after) = (lake.ledger(3).await, lake.ledger(8).await, lake.ledger(9).await);

    let sample = lake.deep(&before, &[&after]).await;
    let orphans = sample.orphans.unwrap();
    assert_eq!((sample.snapshots.len(), orphans.orphan_files, orphans.unsafe_reason), (9, 0, None));

    // A catalog that lags behind the folder sees later commits as someone else's.
    let orphans = lake.deep(&before, &[&before]).await.orphans.unwrap();
    assert_eq!(orphans.orphan_files, 0);
    assert!(orphans.unsafe_reason.unwrap().contains("v9.metadata.json is newer"));

    let file = after.metadata_location.local_path().unwrap();
    let mut json: serde_json::Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let expired = json["snapshots"].as_array_mut().unwrap().remove(7);
    std::fs::write(file, json.to_string()).unwrap();
    std::fs::remove_file(&expired["manifest-list"].as_str().unwrap()["file://".len()..]).unwrap();
    let sample = lake.deep(&between, &[&between, &lake.ledger(9).await]).await;
    assert_eq!((sample.snapshots.len(), sample.files.data_files, sample.deep_error), (8, 1, None));
    let (catalog, stop) = (Replay(vec![lake.ledger(9).await].into()), CancellationToken::new());
    assert_eq!(
        lake.scanner().quick(&catalog, &any_name(), &between, SETTINGS, &stop).await.unwrap().snapshots.len(),
        8
    );
}

#[tokio::test]
async fn a_deep_scan_of_a_bucket_fetches_each_manifest_once() {
    let lake = Lake::new().await;
    let store = Arc::new(LocalFileSystem::new_with_prefix(lake.dir.path()).unwrap());
    let counted = Arc::new(Counted(store, Mutex::default()));
    let catalog = FolderCatalog::new(Storage::remote(counted.clone()), Location::parse("s3://b/lake").unwrap());
    let tables = catalog.list().await.unwrap().tables;
    assert!(counted.1.lock().unwrap().keys().all(|path| !path.contains("/data")));

    let name = tables.iter().find(|table| table.name == "audit_log").unwrap();
    let table = catalog.load(name).await.unwrap().unwrap();
    assert_eq!(lake.deep(&table, &[&table]).await.orphans.unwrap().orphan_files, 4);
    let requests = counted.1.lock().unwrap().clone();
    let fetches: Vec<u32> = requests.into_iter().filter(|(path, _)| path.ends_with(".avro")).map(|(_, n)| n).collect();
    assert_eq!(fetches, [1; 24]);

    let stop = CancellationToken::new();
    stop.cancel();
    assert!(lake.scanner().quick(&catalog, name, &table, SETTINGS, &stop).await.unwrap_err().is::<Stopped>());
}

#[tokio::test]
async fn the_root_of_a_bucket_or_warehouse_is_not_searched_and_local_files_are_not_read() {
    let dir = tempfile::tempdir().unwrap();
    let lake = Lake { runtime: Runtime::new(MIN_MEMORY_BYTES, dir.path()).unwrap(), dir };
    let store = Arc::new(InMemory::new());
    store.put(&"warehouse/report.csv".into(), "a,b".into()).await.unwrap();
    let storage = Storage::remote(Arc::new(Counted(store, Mutex::default())));
    for (location, root_of) in [("s3://b", "a bucket"), ("s3://b/warehouse/", "a warehouse")] {
        let json = serde_json::json!({"format-version": 2, "location": location}).to_string();
        let file = Location::parse(location).unwrap().join("metadata/v1.metadata.json");
        let table = Table::from_json(storage.clone(), file, json.into()).unwrap();
        let sample = lake.deep(&table.in_warehouse(&Location::parse("s3a://b/warehouse").unwrap()), &[]).await;
        assert!(sample.orphans.is_none() && sample.deep_error.unwrap().contains(root_of));
        assert!(sample.description.no_delete_reason.unwrap().contains(root_of));
    }
    let own_file = lake.dir.path().join("file");
    std::fs::write(&own_file, "private").unwrap();
    let refusal = storage.read(&Location::from_path(&own_file).unwrap(), 100).await.unwrap_err();
    assert!(format!("{refusal:#}").contains("may not use local files"));
}

#[tokio::test]
async fn a_deep_scan_asks_for_room_before_it_starts_and_a_small_quick_scan_does_not() {
    let lake = Lake::new().await;
    let (table, catalog, stop) = (lake.ledger(9).await, Replay(Vec::new().into()), CancellationToken::new());
    let refuse = || -> BoxFuture<Result<()>> { Box::pin(async { anyhow::bail!("no room") }) };
    let scanner = Scanner { become_large: Some(Box::new(refuse)), ..lake.scanner() };
    assert_eq!(scanner.quick(&catalog, &any_name(), &table, SETTINGS, &stop).await.unwrap().files.data_files, 1);
    let refusal = scanner.deep(&catalog, &any_name(), &table, SETTINGS, &[], &stop).await.unwrap_err();
    assert_eq!(refusal.to_string(), "no room");
}
