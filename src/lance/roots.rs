//! The folders in which a dataset keeps files. A shallow clone's include its source, which is how the source's cleanup
//! comes to know of it.

use std::collections::BTreeSet;

use anyhow::Result;
use lance_table::format::Manifest;
use lance_table::io::manifest::read_manifest;

use super::error::{Translate, parsing};
use super::history::version_at;
use super::store;
use crate::fault;
use crate::storage::{Location, Storage};

pub fn of(storage: &Storage, root: &Location, manifest: &Manifest) -> Vec<String> {
    let bases = manifest.base_paths.values().flat_map(|base| candidates(root, &base.path));
    let outside = bases.map(|base| storage.real(&base)).filter(|base| !root.covers(base));
    let unplaced = manifest.base_paths.values().filter_map(|base| relative(&base.path));
    let outside: BTreeSet<String> = outside.map(|base| base.key().to_owned()).chain(unplaced).collect();
    std::iter::once(root.key().to_owned()).chain(outside).collect()
}

/// The same for a dataset that was never scanned, even one too new to open. One with no readable manifest names none.
pub async fn roots_at(storage: &Storage, folder: &Location) -> Result<Vec<String>> {
    let root = storage.real(folder);
    let files = storage.children(&root.join("_versions")).await?.files.into_iter();
    let latest = files.filter_map(|file| Some((version_at(&format!("_versions/{}", file.path))?, file.path))).max();
    let (store, base, _) = store::builder(storage, &root).build_object_store().await.translate()?;
    let key = base.join("_versions").join(latest.unwrap_or_default().1);
    match parsing(read_manifest(&store, &key, None)).await.translate() {
        Ok(manifest) => Ok(of(storage, &root, &manifest)),
        Err(error) if fault::is_lasting(&error) => Ok(vec![root.key().to_owned()]),
        Err(error) => Err(error),
    }
}

/// A relative path could start anywhere, so it stands, as `./a/b`, for every folder whose path ends so.
fn relative(recorded: &str) -> Option<String> {
    let after_last_climb = recorded.rsplit("../").next().unwrap_or_default();
    let parts: Vec<&str> = after_last_climb.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    (store::location(recorded).is_none() && !parts.is_empty()).then(|| format!("./{}", parts.join("/")))
}

/// What a recorded path may mean. Lance records it as its user typed it.
fn candidates(root: &Location, recorded: &str) -> Vec<Location> {
    match (store::location(recorded), root.local_path()) {
        (Some(folder), _) => {
            // `az://container` leaves out the account, which is then this dataset's.
            let account = root.bucket().split_once('@').filter(|_| recorded.starts_with("az://"));
            let full = account.map(|(_, host)| format!("abfss://{}@{host}/{}", folder.bucket(), folder.path()));
            vec![full.and_then(|full| Location::parse(&full).ok()).unwrap_or(folder)]
        }
        // It is relative to wherever its writer ran, which is most likely a folder above this one.
        (None, Some(here)) => {
            let found = here.ancestors().skip(1).map(|above| above.join(recorded)).filter(|guess| guess.is_dir());
            found.filter_map(|guess| Location::from_path(&guess).ok()).collect()
        }
        (None, None) => Vec::new(),
    }
}
