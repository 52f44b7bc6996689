//! Writes one path-based Iceberg table of format version 2, with commits dated in the past.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ::iceberg::io::FileIO;
use ::iceberg::spec::{
    DataContentType, DataFile, DataFileBuilder, DataFileFormat, Datum, Literal, ManifestFile, ManifestListWriter,
    ManifestWriterBuilder, PartitionSpec, Schema, Struct, Transform,
};
use anyhow::{Context, Result, ensure};
use parquet::basic::Compression;
use serde_json::{Value, json};
use uuid::Uuid;

use super::rows::{self, ACCOUNT_FIELD, DELETED_PATH_FIELD, ID_FIELD, REGIONS};

#[derive(Clone, Copy, PartialEq)]
pub enum Partitioning {
    None,
    ByRegion,
}

pub struct TableWriter {
    folder: PathBuf,
    location: String,
    schema: Arc<Schema>,
    spec: PartitionSpec,
    metadata: Value,
    pub codec: Compression,
    /// The last sequence number, which is also the metadata file's version.
    sequence: i64,
    next_id: i64,
    manifests: Vec<ManifestFile>,
    live: Vec<DataFile>,
}

impl TableWriter {
    pub fn create(root: &Path, name: &str, owner: &str, partitioning: Partitioning) -> Result<TableWriter> {
        let folder = root.join(name);
        ensure!(!folder.exists(), "{} already exists: remove it, or choose another folder", folder.display());
        let location = format!("file://{}", folder.to_str().context("the folder's name is not valid UTF-8")?);
        let schema = Arc::new(rows::schema()?);
        let mut spec = PartitionSpec::builder(schema.clone());
        if partitioning == Partitioning::ByRegion {
            spec = spec.add_partition_field("region", "region", Transform::Identity)?;
        }
        let spec = spec.build()?;
        let metadata = json!({
            "format-version": 2, "table-uuid": Uuid::new_v4(), "location": location,
            "last-column-id": schema.highest_field_id(), "current-schema-id": 0, "schemas": [schema],
            "last-partition-id": 999 + spec.fields().len(), "default-spec-id": 0, "partition-specs": [spec],
            "default-sort-order-id": 0, "sort-orders": [{"order-id": 0, "fields": []}],
            "properties": {"owner": owner}, "snapshots": [], "snapshot-log": [], "metadata-log": [],
        });
        let (manifests, live, codec) = (Vec::new(), Vec::new(), Compression::UNCOMPRESSED);
        Ok(TableWriter { folder, location, schema, spec, metadata, codec, sequence: 0, next_id: 0, manifests, live })
    }

    pub fn set_property(&mut self, property: &str, value: &str) {
        self.metadata["properties"][property] = value.into();
    }

    /// Gives the table a sort order, which appends do not follow.
    pub fn sort_by_account(&mut self) {
        let field = json!({"source-id": ACCOUNT_FIELD, "transform": "identity", "direction": "asc", "null-order": "nulls-first"});
        self.push("sort-orders", json!({"order-id": 1, "fields": [field]}));
        self.metadata["default-sort-order-id"] = 1.into();
    }

    /// Adds one file to each partition.
    pub async fn append(&mut self, days_ago: f64, rows: i64) -> Result<()> {
        self.append_files(days_ago, 1, rows).await
    }

    /// Does the work of `count` appends in one commit.
    pub async fn append_files(&mut self, days_ago: f64, count: usize, rows: i64) -> Result<()> {
        let files = (0..count).map(|_| self.write_rows(days_ago, rows)).collect::<Result<Vec<_>>>()?;
        self.commit(days_ago, "append", files.concat()).await
    }

    pub async fn overwrite(&mut self, days_ago: f64, rows: i64) -> Result<()> {
        let files = self.write_rows(days_ago, rows)?;
        (self.manifests, self.live) = (vec![], vec![]);
        self.commit(days_ago, "overwrite", files).await
    }

    /// Writes files and never commits them.
    pub fn write_orphans(&mut self, days_ago: f64, rows: i64) -> Result<()> {
        self.write_rows(days_ago, rows).map(drop)
    }

    /// Deletes every `step`th row of each data file, by position.
    pub async fn delete_every(&mut self, days_ago: f64, step: usize) -> Result<()> {
        let mut files = Vec::new();
        for target in &self.live {
            let positions: Vec<i64> = (0..target.record_count() as i64).step_by(step).collect();
            let content = rows::position_deletes(target.file_path(), &positions)?;
            let name = target.file_path()[self.location.len() + 1..].replace(".parquet", "-deletes.parquet");
            let bounds = HashMap::from([(DELETED_PATH_FIELD, Datum::string(target.file_path()))]);
            let mut file = self.put_parquet(&name, &content, days_ago)?;
            file.content(DataContentType::PositionDeletes).partition(target.partition().clone());
            file.record_count(positions.len() as u64).lower_bounds(bounds.clone()).upper_bounds(bounds);
            files.push(file.build()?);
        }
        self.commit(days_ago, "delete", files).await
    }

    fn write_rows(&mut self, days_ago: f64, rows: i64) -> Result<Vec<DataFile>> {
        let regions = if self.spec.is_unpartitioned() { vec![None] } else { REGIONS.map(Some).to_vec() };
        let (each, mut files) = (rows / regions.len() as i64, Vec::new());
        for region in regions {
            let ids = self.next_id..self.next_id + each;
            self.next_id = ids.end;
            let folder = region.map_or("data".into(), |region| format!("data/region={region}"));
            let name = format!("{folder}/{}.parquet", Uuid::new_v4());
            let bounds = |id, account: Option<i64>| {
                HashMap::from([(ID_FIELD, Datum::long(id)), (ACCOUNT_FIELD, Datum::long(account.unwrap_or(0)))])
            };
            let accounts = ids.clone().map(rows::account);
            let mut file = self.put_parquet(&name, &rows::data_file(ids.clone(), region, self.codec)?, days_ago)?;
            let partition = Struct::from_iter(region.map(|name| Some(Literal::string(name))));
            file.content(DataContentType::Data).partition(partition).record_count(each as u64);
            file.lower_bounds(bounds(ids.start, accounts.clone().min()));
            files.push(file.upper_bounds(bounds(ids.end - 1, accounts.max())).build()?);
        }
        Ok(files)
    }

    async fn commit(&mut self, days_ago: f64, operation: &str, files: Vec<DataFile>) -> Result<()> {
        let (id, parent) = (rand::random_range(1..i64::MAX), self.metadata["current-snapshot-id"].as_i64());
        self.sequence += 1;
        let memory = FileIO::new_with_memory();
        let manifest_name = format!("metadata/{}-m0.avro", Uuid::new_v4());
        let list_name = format!("metadata/snap-{id}-1-{}.avro", Uuid::new_v4());

        let output = memory.new_output(&manifest_name)?;
        let manifest = ManifestWriterBuilder::new(output, Some(id), self.schema.clone(), self.spec.clone());
        let mut manifest = if operation == "delete" { manifest.build_v2_deletes() } else { manifest.build_v2_data() };
        files.iter().try_for_each(|file| manifest.add_file(file.clone(), self.sequence))?;
        let mut listed = manifest.write_manifest_file().await?;
        (listed.manifest_path, listed.sequence_number) = (self.url(&manifest_name), self.sequence);
        self.manifests.insert(0, listed);
        self.live.extend(files);

        let mut list =
            ManifestListWriter::v2(memory.new_output(&list_name)?.writer().await?, id, parent, self.sequence);
        list.add_manifests(self.manifests.iter().cloned())?;
        list.close().await?;
        for name in [&manifest_name, &list_name] {
            self.put(name, &memory.new_input(name)?.read().await?, days_ago)?;
        }

        let mut snapshot = json!({
            "snapshot-id": id, "sequence-number": self.sequence, "schema-id": 0,
            "timestamp-ms": time_ago(days_ago).duration_since(UNIX_EPOCH)?.as_millis() as i64,
            "manifest-list": self.url(&list_name), "summary": self.summary(operation),
        });
        if let Some(parent) = parent {
            snapshot["parent-snapshot-id"] = parent.into();
        }
        self.write_metadata(snapshot, days_ago)
    }

    fn summary(&self, operation: &str) -> Value {
        let (data, deletes): (Vec<_>, Vec<_>) =
            self.live.iter().partition(|file| file.content_type() == DataContentType::Data);
        let records = |files: &[&DataFile]| files.iter().map(|file| file.record_count()).sum::<u64>().to_string();
        json!({
            "operation": operation,
            "total-data-files": data.len().to_string(), "total-records": records(&data),
            "total-delete-files": deletes.len().to_string(), "total-position-deletes": records(&deletes),
            "total-equality-deletes": "0",
            "total-files-size": self.live.iter().map(DataFile::file_size_in_bytes).sum::<u64>().to_string(),
        })
    }

    /// Writes the next metadata file and the version hint.
    fn write_metadata(&mut self, snapshot: Value, days_ago: f64) -> Result<()> {
        let (id, at) = (snapshot["snapshot-id"].clone(), snapshot["timestamp-ms"].clone());
        let name = |version| format!("metadata/v{version}.metadata.json");
        if self.sequence > 1 {
            let previous = self.url(&name(self.sequence - 1));
            let entry = json!({"metadata-file": previous, "timestamp-ms": self.metadata["last-updated-ms"]});
            self.push("metadata-log", entry);
        }
        self.push("snapshots", snapshot);
        self.push("snapshot-log", json!({"snapshot-id": id, "timestamp-ms": at}));
        self.metadata["refs"] = json!({"main": {"snapshot-id": id, "type": "branch"}});
        self.metadata["current-snapshot-id"] = id;
        self.metadata["last-sequence-number"] = self.sequence.into();
        self.metadata["last-updated-ms"] = at;
        self.put(&name(self.sequence), self.metadata.to_string().as_bytes(), days_ago)?;
        self.put("metadata/version-hint.text", self.sequence.to_string().as_bytes(), days_ago)
    }

    fn push(&mut self, list: &str, item: Value) {
        if let Value::Array(items) = &mut self.metadata[list] {
            items.push(item);
        }
    }

    fn put_parquet(&self, name: &str, content: &[u8], days_ago: f64) -> Result<DataFileBuilder> {
        self.put(name, content, days_ago)?;
        let mut file = DataFileBuilder::default();
        file.file_path(self.url(name)).file_format(DataFileFormat::Parquet).file_size_in_bytes(content.len() as u64);
        Ok(file)
    }

    fn put(&self, name: &str, content: &[u8], days_ago: f64) -> Result<()> {
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.folder))?;
        fs::write(&path, content)?;
        Ok(File::options().write(true).open(&path)?.set_modified(time_ago(days_ago))?)
    }

    fn url(&self, name: &str) -> String {
        format!("{}/{name}", self.location)
    }
}

fn time_ago(days_ago: f64) -> SystemTime {
    SystemTime::now() - Duration::from_secs_f64(days_ago * 86_400.0)
}
