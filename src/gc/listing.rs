//! Lists a table's location into the DuckDB table `listed_files`, and notes the other tables and links found there.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use chrono::{DateTime, Utc};
use duckdb::arrow::array::{ArrayRef, Int64Array, StringArray, UInt64Array};
use futures::TryStreamExt;

use super::flink;
use super::marks::hash;
use super::recognise::WriterFolders;
use super::trash::ListedTrash;
use crate::iceberg::Table;
use crate::iceberg::metadata::FileName;
use crate::iceberg::trash::is_below_a_trash;
use crate::runtime::session::Session;
use crate::storage::location::file_name;
use crate::storage::{Location, Object, ObjectKind, blocking};

/// The folders that identify Lance, Delta Lake and Hudi tables.
pub const OTHER_FORMATS: [&str; 3] = ["_versions", "_delta_log", ".hoodie"];

/// A batch of more objects than this comes from a large table.
const MANY_OBJECTS: usize = 1000;

/// The class of a file that no Iceberg writer would have left.
pub const UNRECOGNISED: &str = "unrecognised";

/// What a listing of a table's location found. Paths are relative to that location.
#[derive(Default)]
pub struct LocationListing {
    pub files: i64,
    pub bytes: i64,
    pub metadata_files: Vec<Object>,
    pub flink_manifests: Vec<Object>,
    /// The folders of other tables, in any format.
    pub nested: BTreeSet<String>,
    /// The identifying folder of another format's table that has this same location.
    pub other_format: Option<&'static str>,
    pub links: Vec<String>,
    /// The other fields leave the trash out.
    pub trash: ListedTrash,
}

/// How much of a table's location is listed.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Everything,
    MetadataFolders,
}

impl Extent {
    /// Returns the folders to list, each with the prefix that `Paths::inside` gives its files. None lies in another.
    fn folders(self, table: &Table) -> Result<Vec<(Location, String)>> {
        if self == Extent::Everything {
            return Ok(table.paths.folders().map(|(folder, prefix)| (folder.clone(), prefix)).collect());
        }
        let folders =
            [table.root().join("metadata/"), table.metadata_folder()?.join(""), table.metadata_location.join("..")];
        let prefix =
            |folder: &Location| Some(table.paths.inside(folder.join("x").key())?.strip_suffix('x')?.to_owned());
        let all: BTreeSet<String> = folders.iter().filter_map(prefix).collect();
        let outermost = all.iter().filter(|prefix| !all.iter().any(|it| it != *prefix && prefix.starts_with(it)));
        Ok(outermost.map(|prefix| (table.paths.file(prefix), prefix.clone())).collect())
    }
}

impl LocationListing {
    /// Lists the location and the owned folders. Only files modified before `cutoff` can be orphans.
    pub async fn list(
        session: &mut Session,
        table: &Table,
        cutoff: DateTime<Utc>,
        extent: Extent,
    ) -> Result<LocationListing> {
        let mut listing = LocationListing::default();
        let rules = Arc::new((WriterFolders::of(table), flink::Jobs::of(table)));
        for (folder, prefix) in extent.folders(table)? {
            let mut batches = table.storage.list(&folder).await?;
            while let Some(objects) = batches.try_next().await? {
                let (rules, prefix, is_large) = (rules.clone(), prefix.clone(), objects.len() > MANY_OBJECTS);
                let add = move || (listing.add(objects, &prefix, &rules, cutoff), listing);
                let columns;
                (columns, listing) = if is_large { blocking::run_low_priority(add).await? } else { add() };
                session.append_for_probe("listed_files", columns).await?;
            }
        }
        // The table's own metadata may be in a folder such as `custom/metadata`, which is not a nested table.
        if let Some(own) = table.paths.inside(table.metadata_location.key()) {
            listing.nested.retain(|folder| iceberg_folder(&own) != Some(folder));
        }
        Ok(listing)
    }

    /// Notes a batch of objects, whose paths lack `prefix`, and returns them as the columns of `listed_files`.
    fn add(
        &mut self,
        mut objects: Vec<Object>,
        prefix: &str,
        (writers, jobs): &(WriterFolders, flink::Jobs),
        cutoff: DateTime<Utc>,
    ) -> Vec<ArrayRef> {
        objects.retain(|object| !object.path.ends_with("_$folder$") && !self.trash.add(object));
        let mut path_class = Vec::with_capacity(objects.len());
        for object in &mut objects {
            object.path.insert_str(0, prefix);
            self.note(object);
            path_class.push(if jobs.may_need(&object.path) {
                self.flink_manifests.push(object.clone());
                Some("flink")
            } else {
                (!writers.recognise(&object.path)).then_some(UNRECOGNISED)
            });
        }
        columns(&objects, path_class, cutoff)
    }

    fn note(&mut self, object: &Object) {
        let path = object.path.as_str();
        self.files += 1;
        self.bytes += object.bytes as i64;
        if object.kind == ObjectKind::Link {
            self.links.push(path.to_owned());
        }
        // The trash of a table that is or was nested here holds no table either.
        if is_below_a_trash(path) {
            return;
        }
        if FileName::parse(file_name(path)).is_some() {
            self.nested.extend(iceberg_folder(path).map(str::to_owned));
            self.metadata_files.push(object.clone());
        }
        let Some((folders, _)) = path.rsplit_once('/') else { return };
        let mut start = 0;
        for folder in folders.split('/') {
            match OTHER_FORMATS.into_iter().find(|name| *name == folder) {
                Some(name) if start == 0 => self.other_format = Some(name),
                Some(_) => _ = self.nested.insert(path[..start - 1].to_owned()),
                None => {}
            }
            start += folder.len() + 1;
        }
    }
}

fn iceberg_folder(metadata_file: &str) -> Option<&str> {
    metadata_file.rsplit_once('/')?.0.strip_suffix("/metadata")
}

/// Builds the columns of `listed_files`.
pub fn columns(objects: &[Object], path_class: Vec<Option<&str>>, cutoff: DateTime<Utc>) -> Vec<ArrayRef> {
    let old_since = |(object, path_class): (&Object, &Option<&str>)| {
        let is_hint = matches!(file_name(&object.path), "version-hint.text" | "version-hint.txt");
        // An unrecognised file is reported at any age, since Spark or Trino would delete it once it is old.
        let counts = |time: &DateTime<Utc>| *time < cutoff || *path_class == Some(UNRECOGNISED);
        let old = object.modified_at.filter(|time| counts(time) && object.kind == ObjectKind::File && !is_hint);
        old.map(|time| time.timestamp_micros())
    };
    let paths = || objects.iter().map(|object| object.path.as_str());
    vec![
        Arc::new(StringArray::from_iter_values(paths())),
        Arc::new(UInt64Array::from_iter_values(paths().map(hash))),
        Arc::new(UInt64Array::from_iter_values(paths().map(file_name).map(hash))),
        Arc::new(Int64Array::from_iter_values(objects.iter().map(|object| object.bytes as i64))),
        Arc::new(Int64Array::from_iter(objects.iter().zip(&path_class).map(old_since))),
        Arc::new(StringArray::from(path_class)),
    ]
}
