//! A writer and a reader of real rows, on the iceberg and parquet crates alone. It knows what each snapshot must hold.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use ::iceberg::arrow::schema_to_arrow_schema;
use ::iceberg::io::FileIO;
use ::iceberg::spec::{
    DataContentType as Content, DataFile, DataFileBuilder, DataFileFormat, Datum, FormatVersion, Literal, Manifest,
    ManifestFile, ManifestList, ManifestListWriter, ManifestWriterBuilder, NestedField, PartitionSpec, PrimitiveType,
    Schema, Struct, Transform, Type, UnboundPartitionField,
};
use duckdb::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use duckdb::arrow::datatypes::Int64Type;
use futures::executor::block_on;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use rand::Rng;
use rand::seq::{IndexedRandom, IteratorRandom};
use serde_json::{Value, json};

use super::writer::{DAY_MS, Writer, id_of, items};

const PATH_FIELD: i32 = 2_147_483_546;
/// The spec that puts a row in the partition `id % 2`, and the one without partitions.
const BY_PARITY: i32 = 0;
const FLAT: i32 = 1;
/// The spec that rewrites may move files to. It puts a row in the partition `id / 1000`.
pub const MOVED: i32 = 2;

/// A row's id and value.
type Row = (i64, i64);

#[derive(Default)]
pub struct Rows {
    /// The rows that each snapshot must hold, as values by id.
    expected: BTreeMap<i64, BTreeMap<i64, i64>>,
    manifests: RefCell<HashMap<String, Arc<Manifest>>>,
    /// The snapshots that were read and found right, each with its files.
    verified: RefCell<HashMap<i64, Vec<String>>>,
}

pub struct LiveEntry {
    pub file: DataFile,
    sequence: i64,
    pub manifest: ManifestFile,
}

impl LiveEntry {
    fn is_in_partition_of(&self, other: &LiveEntry) -> bool {
        self.manifest.partition_spec_id == other.manifest.partition_spec_id
            && self.file.partition() == other.file.partition()
    }
}

fn schema(fields: &[(i32, &str, PrimitiveType)]) -> Arc<Schema> {
    let fields = fields.iter().map(|(id, name, kind)| NestedField::required(*id, name, Type::Primitive(kind.clone())));
    Schema::builder().with_fields(fields.map(Arc::new)).build().unwrap().into()
}

fn table_schema() -> Arc<Schema> {
    schema(&[(1, "id", PrimitiveType::Long), (2, "value", PrimitiveType::Long), (3, "parity", PrimitiveType::Long)])
}

fn spec(id: i32) -> PartitionSpec {
    let spec = PartitionSpec::builder(table_schema()).with_spec_id(id);
    let field = |source_id, field_id, name: &str, transform| UnboundPartitionField {
        source_id,
        field_id: Some(field_id),
        name: name.into(),
        transform,
    };
    let fields = match id {
        FLAT => None,
        MOVED => Some(field(1, 1001, "thousand", Transform::Truncate(1000))),
        _ => Some(field(3, 1000, "parity", Transform::Identity)),
    };
    spec.add_unbound_fields(fields).unwrap().build().unwrap()
}

fn partition_of(spec_id: i32, id: i64) -> Struct {
    Struct::from_iter([Some(Literal::long(if spec_id == MOVED { id / 1000 * 1000 } else { id % 2 }))])
}

fn longs(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

fn batches(path: &str) -> impl Iterator<Item = RecordBatch> {
    let file = std::fs::File::open(path).unwrap_or_else(|_| panic!("the live file {path} is lost"));
    ParquetRecordBatchReader::try_new(file, 1024).unwrap().map(Result::unwrap)
}

fn column(path: &str, index: usize) -> Vec<i64> {
    batches(path).flat_map(|batch| batch.column(index).as_primitive::<Int64Type>().values().to_vec()).collect()
}

impl Rows {
    pub fn begin(writer: &mut Writer) -> Rows {
        let (version, mut metadata) = writer.current();
        metadata["schemas"] = json!([table_schema()]);
        metadata["partition-specs"] = json!([spec(BY_PARITY), spec(FLAT), spec(MOVED)]);
        metadata["default-spec-id"] = MOVED.into();
        (metadata["current-schema-id"], metadata["last-sequence-number"]) = (0.into(), 0.into());
        if writer.rng.random_bool(0.5) {
            let field =
                json!({"source-id": 2, "transform": "identity", "direction": "desc", "null-order": "nulls-last"});
            metadata["sort-orders"] = json!([{"order-id": 1, "fields": [field]}]);
            metadata["default-sort-order-id"] = 1.into();
        }
        writer.publish(version, metadata);
        Rows::default()
    }

    /// Asserts that each snapshot has its expected rows. One that icepatrol made must have its parent's.
    pub fn assert_intact(&mut self, metadata: &Value) {
        for snapshot in items(&metadata["snapshots"]) {
            let id = id_of(snapshot);
            if !self.expected.contains_key(&id) {
                self.expected.insert(id, self.expected[&snapshot["parent-snapshot-id"].as_i64().unwrap()].clone());
            }
            let mut verified = self.verified.borrow_mut();
            let files = verified.entry(id).or_insert_with(|| {
                let live = self.live(snapshot);
                let mut found: Vec<Row> =
                    data(&live).flat_map(|file| live_rows(file, &live)).map(|(_, row)| row).collect();
                found.sort();
                assert_eq!(found, Vec::from_iter(self.expected[&id].clone()), "snapshot {id} has other rows");
                let paths = live.iter().flat_map(|it| [it.file.file_path(), &it.manifest.manifest_path]);
                paths.chain(snapshot["manifest-list"].as_str()).map(str::to_owned).collect()
            });
            files.iter().for_each(|path| assert!(std::fs::exists(path).unwrap(), "the live file {path} is lost"));
        }
    }

    pub fn head(metadata: &Value) -> Option<&Value> {
        items(&metadata["snapshots"]).find(|snapshot| snapshot["snapshot-id"] == metadata["current-snapshot-id"])
    }

    pub fn live(&self, snapshot: &Value) -> Vec<LiveEntry> {
        let mut live = Vec::new();
        for listed in list(Some(snapshot)) {
            let read = || Arc::new(Manifest::parse_avro(&std::fs::read(&listed.manifest_path).unwrap()).unwrap());
            let manifest = self.manifests.borrow_mut().entry(listed.manifest_path.clone()).or_insert_with(read).clone();
            for entry in manifest.entries().iter().filter(|entry| entry.is_alive()) {
                let sequence = entry.sequence_number().unwrap_or(listed.sequence_number);
                assert!(sequence >= listed.min_sequence_number, "readers would skip {}", listed.manifest_path);
                live.push(LiveEntry { file: entry.data_file().clone(), sequence, manifest: listed.clone() });
            }
        }
        live
    }

    /// One random commit: an append, a delete of any kind, an upsert, a dropped file or a rollback.
    pub fn act(&mut self, writer: &mut Writer) {
        let (version, mut metadata) = writer.current();
        self.assert_intact(&metadata);
        let head = Rows::head(&metadata).cloned();
        let live = head.as_ref().map_or(Vec::new(), |head| self.live(head));
        let mut rows = head.as_ref().map_or(BTreeMap::new(), |head| self.expected[&id_of(head)].clone());
        let parity = writer.rng.random_range(0..2);
        let chosen = data(&live).choose(&mut writer.rng);
        let files = Vec::from_iter(data(&live).filter(|it| chosen.is_some_and(|chosen| it.is_in_partition_of(chosen))));
        writer.serial += 1;
        let (id, sequence) = (writer.serial, metadata["last-sequence-number"].as_i64().unwrap() + 1);
        let mut commit = Commit { id, sequence, manifests: list(head.as_ref()), writer };

        match commit.writer.rng.random_range(0..12) {
            0 if head.is_some() => {
                let any = items(&metadata["snapshots"]).map(id_of).choose(&mut writer.rng);
                metadata["refs"]["main"]["snapshot-id"] = any.into();
                return writer.publish(version, metadata);
            }
            1 if !files.is_empty() => {
                let dropped = *files.choose(&mut commit.writer.rng).unwrap();
                live_rows(dropped, &live).into_iter().for_each(|(_, (id, _))| _ = rows.remove(&id));
                commit.manifests.retain(|listed| *listed != dropped.manifest);
                let others = live.iter().filter(|it| it.manifest == dropped.manifest && it.file != dropped.file);
                commit.manifest(
                    dropped.manifest.partition_spec_id,
                    others.map(|it| (it.file.clone(), Some(it.sequence))).collect(),
                );
            }
            2..=4 if !files.is_empty() => {
                let count = commit.writer.rng.random_range(1..3);
                let mut deleted = Vec::new();
                for file in files.choose_multiple(&mut commit.writer.rng, count) {
                    let row = live_rows(file, &live).into_iter().choose(&mut commit.writer.rng);
                    deleted.push((file.file.file_path(), row.map_or(0, |(position, _)| position)));
                    row.map(|(_, (id, _))| rows.remove(&id));
                }
                deleted.sort();
                let shape = schema(&[
                    (PATH_FIELD, "file_path", PrimitiveType::String),
                    (PATH_FIELD - 1, "pos", PrimitiveType::Long),
                ]);
                let paths = Arc::new(StringArray::from_iter_values(deleted.iter().map(|(path, _)| path)));
                let mut file =
                    commit.parquet(&shape, vec![paths, longs(deleted.iter().map(|(_, position)| *position))]);
                let bound = |(path, _): &(&str, i64)| HashMap::from([(PATH_FIELD, Datum::string(path))]);
                file.lower_bounds(bound(&deleted[0])).upper_bounds(bound(&deleted[deleted.len() - 1]));
                file.content(Content::PositionDeletes).partition(files[0].file.partition().clone());
                commit.add(files[0].manifest.partition_spec_id, &mut file);
            }
            action @ 5..=7 if !rows.is_empty() => {
                let ids = rows.keys().copied().filter(|id| id % 2 == parity).choose_multiple(&mut commit.writer.rng, 2);
                let mut file = commit.parquet(&schema(&[(1, "id", PrimitiveType::Long)]), vec![longs(ids.clone())]);
                with_id_bounds(&mut file, &ids).content(Content::EqualityDeletes).equality_ids(Some(vec![1]));
                // A delete in a partition removes only the rows that lie in it, under its own spec.
                let spec_id =
                    if action == 5 { FLAT } else { *[BY_PARITY, MOVED].choose(&mut commit.writer.rng).unwrap() };
                let partition = if spec_id == FLAT {
                    Struct::empty()
                } else {
                    partition_of(spec_id, ids.first().copied().unwrap_or(0))
                };
                let in_scope = |it: &&LiveEntry| {
                    spec_id == FLAT || (it.manifest.partition_spec_id, it.file.partition()) == (spec_id, &partition)
                };
                let reached = data(&live).filter(in_scope).flat_map(|file| live_rows(file, &live));
                let gone = Vec::from_iter(reached.map(|(_, (id, _))| id).filter(|id| ids.contains(id)));
                commit.add(spec_id, file.partition(partition));
                gone.iter().for_each(|id| _ = rows.remove(id));
                if action == 7 && !gone.is_empty() {
                    rows.extend(commit.append(gone, parity));
                }
            }
            _ => {
                let count = commit.writer.rng.random_range(1..9);
                rows.extend(commit.append((0..count).map(|n| id * 100 + n * 2 + parity).collect(), parity));
            }
        }

        let parent = head.as_ref().map(id_of);
        let snapshot = json!({
            "snapshot-id": id, "parent-snapshot-id": parent, "sequence-number": sequence,
            "manifest-list": commit.list(parent),
            "timestamp-ms": writer.now_ms - (writer.days_ago * DAY_MS as f64) as i64,
        });
        metadata["snapshots"].as_array_mut().unwrap().push(snapshot);
        metadata["refs"]["main"] = json!({"snapshot-id": id, "type": "branch"});
        metadata["last-sequence-number"] = sequence.into();
        self.expected.insert(id, rows);
        writer.expected_snapshots.insert(id);
        writer.publish(version, metadata);
    }
}

fn with_id_bounds<'a>(file: &'a mut DataFileBuilder, ids: &[i64]) -> &'a mut DataFileBuilder {
    let bound = |id: Option<&i64>| id.map(|id| (1, Datum::long(*id))).into_iter().collect();
    file.lower_bounds(bound(ids.iter().min())).upper_bounds(bound(ids.iter().max())).null_value_counts([(1, 0)].into())
}

fn list(snapshot: Option<&Value>) -> Vec<ManifestFile> {
    let Some(snapshot) = snapshot else { return Vec::new() };
    let file = std::fs::read(snapshot["manifest-list"].as_str().unwrap()).unwrap();
    ManifestList::parse_with_version(&file, FormatVersion::V2).unwrap().entries().to_vec()
}

fn data(live: &[LiveEntry]) -> impl Iterator<Item = &LiveEntry> {
    live.iter().filter(|it| it.file.content_type() == Content::Data)
}

/// A data file's rows that no delete removes, each with its position.
fn live_rows(data: &LiveEntry, live: &[LiveEntry]) -> Vec<(i64, Row)> {
    let path = data.file.file_path();
    let mut rows: Vec<(i64, Row)> = (0..).zip(column(path, 0).into_iter().zip(column(path, 1))).collect();
    assert_eq!(rows.len() as u64, data.file.record_count());
    let partition = |(_, (id, _)): &(i64, Row)| partition_of(data.manifest.partition_spec_id, *id);
    assert!(rows.iter().all(|row| partition(row) == *data.file.partition()), "{path} has a row of another partition");
    for entry @ LiveEntry { file: delete, sequence, manifest } in live {
        let is_same_partition = entry.is_in_partition_of(data);
        match delete.content_type() {
            Content::PositionDeletes if is_same_partition && *sequence >= data.sequence => {
                for batch in batches(delete.file_path()) {
                    let pairs =
                        batch.column(0).as_string::<i32>().iter().zip(batch.column(1).as_primitive::<Int64Type>());
                    pairs.for_each(|pair| rows.retain(|(position, _)| pair != (Some(path), Some(*position))));
                }
            }
            Content::EqualityDeletes
                if (is_same_partition || manifest.partition_spec_id == FLAT) && *sequence > data.sequence =>
            {
                let ids = column(delete.file_path(), 0);
                rows.retain(|(_, (id, _))| !ids.contains(id));
            }
            _ => {}
        }
    }
    rows
}

/// The files of one commit.
struct Commit<'a> {
    writer: &'a mut Writer,
    id: i64,
    sequence: i64,
    manifests: Vec<ManifestFile>,
}

impl Commit<'_> {
    fn put(&mut self, folder: &str, ending: &str, content: &[u8]) -> String {
        self.writer.serial += 1;
        let name = format!("{folder}/{}.{ending}", self.writer.serial);
        self.writer.put(&name, content);
        self.writer.root.join(name).to_str().unwrap().to_owned()
    }

    fn parquet(&mut self, schema: &Schema, columns: Vec<ArrayRef>) -> DataFileBuilder {
        let batch = RecordBatch::try_new(schema_to_arrow_schema(schema).unwrap().into(), columns).unwrap();
        let mut parquet = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        parquet.write(&batch).unwrap();
        let (content, mut file) = (parquet.into_inner().unwrap(), DataFileBuilder::default());
        file.file_path(self.put("data", "parquet", &content)).file_format(DataFileFormat::Parquet);
        file.file_size_in_bytes(content.len() as u64).record_count(batch.num_rows() as u64);
        file
    }

    fn append(&mut self, ids: Vec<i64>, parity: i64) -> Vec<Row> {
        let rows: Vec<Row> = ids.iter().map(|id| (*id, self.writer.rng.random_range(0..1000))).collect();
        let columns = vec![longs(ids.clone()), longs(rows.iter().map(|row| row.1)), longs(ids.iter().map(|_| parity))];
        let mut file = self.parquet(&table_schema(), columns);
        with_id_bounds(&mut file, &ids);
        self.add(BY_PARITY, file.content(Content::Data).partition(Struct::from_iter([Some(Literal::long(parity))])));
        rows
    }

    fn add(&mut self, spec_id: i32, file: &mut DataFileBuilder) {
        self.manifest(spec_id, vec![(file.partition_spec_id(spec_id).build().unwrap(), None)]);
    }

    /// Writes a manifest. A file with a sequence number gets the status EXISTING, and any other ADDED.
    fn manifest(&mut self, spec_id: i32, files: Vec<(DataFile, Option<i64>)>) {
        let Some((first, _)) = files.first() else { return };
        let memory = FileIO::new_with_memory();
        let manifest =
            ManifestWriterBuilder::new(memory.new_output("m").unwrap(), Some(self.id), table_schema(), spec(spec_id));
        let is_data = first.content_type() == Content::Data;
        let mut manifest = if is_data { manifest.build_v2_data() } else { manifest.build_v2_deletes() };
        for (file, sequence) in files {
            match sequence {
                Some(sequence) => manifest.add_existing_file(file, self.id, sequence, Some(sequence)).unwrap(),
                None => manifest.add_file(file, self.sequence).unwrap(),
            }
        }
        let mut listed = block_on(manifest.write_manifest_file()).unwrap();
        listed.manifest_path = self.put("metadata", "avro", &block_on(memory.new_input("m").unwrap().read()).unwrap());
        self.manifests.push(listed);
    }

    fn list(mut self, parent: Option<i64>) -> String {
        let memory = FileIO::new_with_memory();
        let output = block_on(memory.new_output("l").unwrap().writer()).unwrap();
        let mut list = ManifestListWriter::v2(output, self.id, parent, self.sequence);
        list.add_manifests(self.manifests.drain(..)).unwrap();
        block_on(list.close()).unwrap();
        self.put("metadata", "avro", &block_on(memory.new_input("l").unwrap().read()).unwrap())
    }
}
