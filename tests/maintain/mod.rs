//! Plans and applies: compaction, snapshot expiry and orphan removal.

mod abandoned;
mod beside_trino;
mod catalog_commits;
mod clustering;
mod compaction;
mod compaction_commits;
mod compaction_copies;
mod compaction_engines;
mod compaction_values;
mod engine_commands;
mod foreign_files;
mod interrupted_applies;
#[cfg(feature = "lance")]
mod lance_cleanup;
#[cfg(feature = "lance")]
mod lance_pass;
mod listings;
mod orphan_removal;
mod plans;
mod rest_commits;
mod rewrite_options;
mod snapshot_expiry;
mod streaming_sinks;
mod streaming_tables;
mod undo;
