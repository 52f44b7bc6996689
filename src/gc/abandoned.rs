//! Examines a folder that no catalog names: what it holds, and whether anything in it may still be in use.

use anyhow::Result;
use futures::TryStreamExt;

use super::listing::OTHER_FORMATS;
use super::trash::ListedTrash;
use crate::fault::is_permanent;
use crate::iceberg::Table;
use crate::iceberg::metadata::FileName;
use crate::iceberg::trash::is_below_a_trash;
use crate::record::PlanKind;
use crate::record::abandoned::AbandonedLocation;
use crate::storage::location::{below, file_name};
use crate::storage::{Object, ObjectKind};

/// Lists the location of `folder`, which is a [`Table::without_snapshots`].
pub async fn examine(folder: &Table) -> Result<AbandonedLocation> {
    let mut found = AbandonedLocation { location: folder.root().key().to_owned(), ..AbandonedLocation::default() };
    let (mut trash, mut metadata) = (ListedTrash::default(), Vec::new());
    let mut batches = folder.storage.list(folder.root()).await?;
    while let Some(objects) = batches.try_next().await? {
        for object in objects.into_iter().filter(|object| !trash.add(object) && !is_in_any_trash(object)) {
            found.kept_reason = found.kept_reason.take().or_else(|| kept_reason(&object));
            if object.kind == ObjectKind::File {
                (found.files, found.bytes) = (found.files + 1, found.bytes + object.bytes as i64);
                found.last_write_at = found.last_write_at.max(object.modified_at);
                metadata.extend(own_metadata_file(&object.path).map(|name| (name.number(), object)));
            }
        }
    }
    let entries = trash.facts(folder).await?;
    if entries.iter().any(|entry| entry.kind == PlanKind::RemoveLocation.to_string()) {
        found.trash = entries;
    }

    read_metadata(folder, metadata, &mut found).await?;
    Ok(found)
}

/// Finds the current metadata file of the last table that used the folder. Several, or a view, may have used it in turn.
async fn read_metadata(
    folder: &Table,
    mut files: Vec<(Option<u64>, Object)>,
    found: &mut AbandonedLocation,
) -> Result<()> {
    files.sort_by_key(|(number, file)| (*number, file.modified_at));
    let (Some(newest), Some(highest)) = (files.iter().max_by_key(|(_, file)| file.modified_at), files.last()) else {
        return Ok(());
    };
    // Each of them began with the number 0 or 1. A file's own time proves little, since a restore renews it.
    let firsts = files.iter().filter(|(number, _)| number.is_some_and(|number| number <= 1));
    let mut last: Option<Table> = None;
    for (position, (_, file)) in [newest, highest].into_iter().chain(firsts).enumerate() {
        match load(folder, file, found).await? {
            // Only a table has columns. A catalog does not list its views as tables, so this one may be live.
            Some(view) if view.metadata.last_column_id.is_none() && position == 0 => return Ok(()),
            Some(view) if view.metadata.last_column_id.is_none() => {
                found.kept_reason.get_or_insert_with(|| format!("{} is the metadata of a view", file.path));
            }
            table => last = last.into_iter().chain(table).max_by_key(|table| table.metadata.last_updated_ms),
        }
    }
    found.metadata_file = Some(folder.root().join(&newest.1.path).key().to_owned());
    let Some(mut last) = last else { return Ok(()) };
    let known = files.iter().position(|(_, file)| file_name(&file.path) == last.metadata_location.name());
    for (_, file) in files[known.map_or(0, |known| known + 1)..].iter().rev() {
        if let Some(later) =
            load(folder, file, found).await?.filter(|it| it.metadata.table_uuid == last.metadata.table_uuid)
        {
            last = later;
            break;
        }
    }
    let reason = last.no_delete_reason().or(last.mirror.as_ref().and(last.read_only_reason()));
    found.kept_reason = found.kept_reason.take().or(reason);
    found.metadata_file = Some(last.metadata_location.key().to_owned());
    found.table_uuid = last.metadata.table_uuid.as_deref().map(str::to_ascii_lowercase);
    Ok(())
}

/// Loads a metadata file. One that is damaged gives `None`, and keeps the folder from being removed.
async fn load(folder: &Table, file: &Object, found: &mut AbandonedLocation) -> Result<Option<Table>> {
    let root = folder.root();
    match Table::load_from_folder(folder.storage.clone(), root.join(&file.path), root.clone()).await {
        Err(error) if is_permanent(&error) => {
            found.kept_reason.get_or_insert_with(|| format!("{error:#}"));
            Ok(None)
        }
        loaded => loaded.map(Some),
    }
}

/// Whether a file lies in the folder's trash, or in that of a table which was nested in it.
pub fn is_in_any_trash(object: &Object) -> bool {
    is_below_a_trash(&object.path)
}

/// Parses the name of a file that is `metadata/*.metadata.json`.
pub fn own_metadata_file(path: &str) -> Option<FileName> {
    FileName::parse(below("metadata", path).filter(|name| !name.contains('/'))?)
}

/// Returns why a folder that holds this object may not be removed, if there is a reason.
pub fn kept_reason(Object { path, modified_at, kind, .. }: &Object) -> Option<String> {
    let is_nested_metadata = FileName::parse(file_name(path)).is_some() && own_metadata_file(path).is_none();
    if is_nested_metadata || path.split('/').any(|name| OTHER_FORMATS.contains(&name)) {
        return Some(format!("another table lies in it, which has the file {path}"));
    }
    match kind {
        ObjectKind::Link => Some(format!("it holds the symbolic link {path}")),
        ObjectKind::File if modified_at.is_none() => Some(format!("the age of {path} is unknown")),
        _ => None,
    }
}
