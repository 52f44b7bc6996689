//! icepatrol scores lakehouse tables, says what maintenance they need, and does it when asked.
//! docs/architecture.md is the map.
//!
//! As a library, with the feature `lance`, it offers the maintenance pass for Lance datasets: start at
//! `MaintenancePass`.

mod catalog;
mod check;
mod cli;
mod clustering;
mod config;
mod db;
mod demo;
mod fault;
mod gc;
mod home;
mod http;
mod iceberg;
#[cfg(feature = "lance")]
mod lance;
mod maintain;
mod options;
mod record;
mod rewriter;
mod runtime;
mod scan;
mod secret;
mod storage;
mod trino;
mod ui;
mod units;
mod worker;

/// The command line, for `src/main.rs`. It is no part of the library's interface.
#[doc(hidden)]
pub use cli::main as command_line;

#[cfg(feature = "lance")]
pub use crate::lance::{MaintenancePass, MaintenancePolicy, PassError, PassReport, StepOutcome};
