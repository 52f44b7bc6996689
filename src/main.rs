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
mod options;
mod probe;
mod secret;
mod storage;
mod units;
mod worker;

fn main() -> std::process::ExitCode {
    cli::main()
}
