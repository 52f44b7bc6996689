//! icepatrol scores lakehouse tables, says what maintenance they need, and does it when asked.
//! docs/architecture.md is the map.

mod catalog;
mod cli;
mod db;
mod demo;
mod fault;
mod home;
mod http;
mod iceberg;
mod maintain;
mod options;
mod probe;
mod secret;
mod storage;
mod ui;
mod units;
mod worker;

/// The command line, for `src/main.rs`. It is no part of the library's interface.
#[doc(hidden)]
pub use cli::main as command_line;
