//! One version of an Iceberg table, and the reasons why it may not be changed or have its files deleted.

use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::metadata::{self, METADATA_LIMIT, Metadata};
use super::mirror::Mirror;
use super::paths::{DATA_PATHS, METADATA_PATH, Paths};
use crate::fault::Mark;
use crate::storage::{Location, Storage, blocking};

/// The properties in which Nessie gives the head of the table's branch. A commit to any table moves it.
const NESSIE_HEAD: [&str; 2] = ["nessie.commit.id", "nessie.commit.ref"];

/// A table as of one metadata file. It is cheap to clone.
#[derive(Clone)]
pub struct Table {
    pub storage: Storage,
    pub metadata_location: Location,
    pub metadata: Arc<Metadata>,
    /// The size of the metadata's JSON.
    pub metadata_bytes: usize,
    pub paths: Arc<Paths>,
    /// Changes whenever the metadata does.
    pub fingerprint: String,
    /// Set if another format owns the table. Until [`Table::find_mirror`] has run, only the metadata is checked.
    pub mirror: Option<Mirror>,
    guessed: bool,
    in_read_only_catalog: bool,
    holds_warehouse: bool,
}

impl Table {
    /// Loads the table whose current metadata file a catalog names.
    pub async fn load(storage: Storage, metadata_location: Location) -> Result<Table> {
        Table::read(storage, metadata_location, None).await
    }

    /// Loads a table that was found in `folder`, which may not be the location that it records.
    pub async fn load_from_folder(storage: Storage, metadata_location: Location, folder: Location) -> Result<Table> {
        Table::read(storage, metadata_location, Some(folder)).await
    }

    /// Returns a stand-in for a folder that no catalog names, so that the guards and the trash of a table apply to it.
    pub fn without_snapshots(storage: Storage, folder: &Location) -> Result<Table> {
        let json = serde_json::json!({"format-version": 2, "location": folder.key()}).to_string();
        Table::parse(storage, folder.join("metadata/none.metadata.json"), json.into(), None)
    }

    /// Parses a table whose metadata the catalog has already sent.
    pub fn from_json(storage: Storage, metadata_location: Location, json: Bytes) -> Result<Table> {
        let mut table = Table::parse(storage, metadata_location, json.clone(), None)?;
        // A server may order its keys differently in each answer, so the bytes cannot be hashed in order.
        let sum_of = |bytes: &[u8]| bytes.iter().map(|byte| u64::from(*byte)).sum::<u64>();
        let head = NESSIE_HEAD.iter().filter_map(|name| table.metadata.properties.get(name));
        let sum = head.fold(sum_of(&json), |sum, value| sum.wrapping_sub(sum_of(value.as_bytes())));
        let current = table.metadata.current_snapshot().map(|snapshot| snapshot.snapshot_id);
        let state = format!("{:?}", (&table.metadata.table_uuid, table.metadata.last_updated_ms, current, sum));
        table.fingerprint = fingerprint(&table.metadata_location, state.as_bytes());
        Ok(table)
    }

    async fn read(storage: Storage, file: Location, folder: Option<Location>) -> Result<Table> {
        let content = storage.read(&file, METADATA_LIMIT).await?;
        let parsing = blocking::run(move || {
            let fingerprint = fingerprint(&file, &content);
            Ok(Table { fingerprint, ..Table::parse(storage, file, content, folder)? })
        });
        parsing.await?
    }

    fn parse(storage: Storage, file: Location, content: Bytes, folder: Option<Location>) -> Result<Table> {
        let parsed = metadata::inflate(content).and_then(|json| {
            let metadata = Metadata::parse(&json)?;
            let paths = match &folder {
                Some(folder) => Paths::found_in(&storage, &metadata, folder),
                None => Paths::in_place(&storage, &metadata)?,
            };
            Ok((metadata, json.len(), paths))
        });
        let (metadata, metadata_bytes, paths) = parsed.with_context(|| format!("cannot read {file}")).permanent()?;
        Ok(Table {
            storage,
            metadata_location: file,
            mirror: Mirror::in_metadata(&metadata),
            metadata: metadata.into(),
            metadata_bytes,
            paths: paths.into(),
            fingerprint: String::new(),
            guessed: false,
            in_read_only_catalog: false,
            holds_warehouse: false,
        })
    }

    /// Records that this metadata file is only a guess at the current one, which makes the table read-only.
    pub fn guessed(self) -> Table {
        Table { guessed: true, ..self }
    }

    /// Records that the table's catalog takes no commits, which makes the table read-only.
    pub fn in_read_only_catalog(self) -> Table {
        Table { in_read_only_catalog: true, ..self }
    }

    /// Makes the files in these folders count as inside the table's location.
    pub fn owning(&self, folders: &[String]) -> Result<Table> {
        let folders = folders.iter().map(|folder| Location::parse(folder)).collect::<Result<_>>().permanent()?;
        Ok(Table { paths: self.paths.owning(folders).into(), ..self.clone() })
    }

    /// Looks in the table's location for another format's log.
    pub async fn find_mirror(&mut self) -> Result<()> {
        if self.mirror.is_none() {
            let found = Mirror::in_folder(&self.storage, self.root()).await;
            self.mirror = found.context("cannot tell whether another format shares its location")?;
        }
        Ok(())
    }

    /// Records whether the table's location contains `warehouse`: a catalog's warehouse, or a namespace's location.
    pub fn in_warehouse(self, warehouse: &Location) -> Table {
        let holds_warehouse = self.holds_warehouse || self.root().covers(&self.storage.real(warehouse));
        Table { holds_warehouse, ..self }
    }

    /// Returns the table's location. For a moved copy, that is where it was found.
    pub fn root(&self) -> &Location {
        self.paths.root()
    }

    /// Returns the folders that the table's properties send files to, inside [`root`](Self::root) or not.
    pub fn write_folders(&self) -> Vec<Location> {
        let folders = DATA_PATHS.iter().chain([&METADATA_PATH]).filter_map(|name| self.metadata.properties.get(name));
        let reachable = folders.filter(|folder| !self.paths.is_moved() || self.paths.inside(folder).is_some());
        reachable.filter_map(|folder| self.paths.locate(folder).ok()).map(|folder| self.storage.real(&folder)).collect()
    }

    /// Returns the folder for new manifests and metadata files, spelled as the table records it.
    pub fn metadata_folder(&self) -> Result<Location> {
        self.folder(&[METADATA_PATH], "metadata")
    }

    /// Returns the folder for new data files, spelled as the table records it.
    pub fn data_folder(&self) -> Result<Location> {
        self.folder(&DATA_PATHS, "data")
    }

    fn folder(&self, properties: &[&str], default: &str) -> Result<Location> {
        match properties.iter().find_map(|name| Some((name, self.metadata.properties.get(name)?))) {
            Some((name, folder)) => Location::parse(folder).with_context(|| format!("{name} is not valid")).permanent(),
            None => Ok(Location::parse(&self.metadata.location)?.join(default)),
        }
    }

    /// Returns why the table must never be changed, if there is a reason.
    pub fn read_only_reason(&self) -> Option<String> {
        if let Some(Mirror { format, evidence }) = &self.mirror {
            return Some(format!(
                "it is a mirror of a table in another format ({evidence}): maintain it with {format}"
            ));
        }
        // The recorded location is left out, since it may be that of a table in another workspace.
        if self.paths.is_moved() {
            return Some("it is a moved copy: its metadata records another location than where it was found".into());
        }
        // Such a catalog may only mirror another, and lag behind it, so its orphans are not to be trusted either.
        if self.in_read_only_catalog {
            return Some("its catalog is read-only: it lists no endpoint for commits".into());
        }
        let file = self.metadata_location.name();
        self.guessed.then(|| format!("its current metadata file, {file}, is a guess: a catalog may know better"))
    }

    /// Returns why the location may hold other people's files: it is the root of a bucket, warehouse or namespace.
    pub fn shared_root_reason(&self) -> Option<String> {
        let what = match (self.root().path().is_empty(), self.holds_warehouse) {
            (true, _) => "a bucket",
            (_, true) => "a warehouse or namespace",
            _ => return None,
        };
        Some(format!("its location, {}, is the root of {what}", self.root()))
    }

    /// Returns why none of the table's files may be deleted, if there is a reason.
    pub fn no_delete_reason(&self) -> Option<String> {
        let properties = &self.metadata.properties;
        if properties.get("nessie.commit.id").is_some() {
            return Some("it is a Nessie table, whose files other branches may use".into());
        }
        if properties.flag("gc.enabled") == Some(false) {
            return Some("it has gc.enabled=false, so other tables may use its files".into());
        }
        self.shared_root_reason().or_else(|| self.registered_copy_reason())
    }

    /// Detects a table registered from a copied metadata file. The original may still be writing to the location.
    fn registered_copy_reason(&self) -> Option<String> {
        let file = &self.metadata_location;
        let is_own = self.paths.inside(file.key()).is_some() || {
            let real = self.storage.real(file);
            self.root().covers(&real) || self.write_folders().iter().any(|folder| folder.covers(&real))
        };
        (!is_own).then(|| format!("its metadata file, {file}, lies outside its location, which another table may own"))
    }
}

fn fingerprint(file: &Location, content: &[u8]) -> String {
    format!("{:x}", Sha256::new().chain_update(file.key()).chain_update(content).finalize())
}
