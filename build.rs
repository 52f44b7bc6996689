//! Embeds `sql/`, and lets a binary that links a prebuilt DuckDB find it.

use std::fmt::Write;
use std::path::PathBuf;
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
fn embed_definitions() {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR").unwrap());
    let mut list = String::from("&[\n");
    for folder in ["sql/private", "sql/views", "sql/functions"] {
        let entries = fs::read_dir(root.join(folder)).into_iter().flatten();
        let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        for name in names.iter().filter(|name| name.ends_with(".sql")) {
            let path = format!("{folder}/{name}");
            writeln!(list, "({path:?}, include_str!({:?})),", root.join(&path)).unwrap();
        }
    }
    fs::write(PathBuf::from(env::var("OUT_DIR").unwrap()).join("definitions.rs"), list + "]").unwrap();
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
