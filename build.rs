//! Embeds `sql/`, and lets a binary that links a prebuilt DuckDB find it.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() {
    println!("cargo:rerun-if-changed=migrations");
    println!("cargo:rerun-if-changed=sql");
    embed_definitions();
    if env::var_os("CARGO_FEATURE_BUNDLED").is_none() {
        add_library_paths();
    }
}

/// Writes a list of (path, text) for every Postgres view and function, so that a new file cannot be forgotten.
/// Its paths are relative, since another clone that shares the target folder uses the same list.
fn embed_definitions() {
    let mut list = String::from("&[\n");
    for folder in ["sql/private", "sql/views", "sql/functions"] {
        for file in sql_files(Path::new(folder)) {
            writeln!(list, r#"({file:?}, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {file:?}))),"#).unwrap();
        }
    }
    fs::write(PathBuf::from(env::var("OUT_DIR").unwrap()).join("definitions.rs"), list + "]").unwrap();
}

/// The `.sql` files at or below a path, in the order of their paths.
fn sql_files(path: &Path) -> BTreeSet<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sql_files(&entry.unwrap().path())).collect(),
        Err(_) => path.extension().filter(|it| *it == "sql").map(|_| path.to_owned()).into_iter().collect(),
    }
}

/// The library is looked for where `make install` puts it, then where it was at build time.
fn add_library_paths() {
    println!("cargo:rerun-if-env-changed=DUCKDB_LIB_DIR");
    let macos = env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "macos");
    let origin = if macos { "@loader_path" } else { "$ORIGIN" };
    println!("cargo:rustc-link-arg=-Wl,-rpath,{origin}/../lib/icepatrol");
    if let Ok(folder) = env::var("DUCKDB_LIB_DIR") {
        println!("cargo:rustc-link-arg=-Wl,-rpath,{folder}");
    }
}
