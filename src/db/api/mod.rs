//! The typed interface to the schema: one method for each SQL function that Rust calls, and one row type for each view
//! that it reads. No other folder names a SQL function.

pub mod abandoned;
pub mod access;
pub mod checks;
pub mod clustering;
pub mod config;
pub mod functions;
pub mod plans;
pub mod queue;
pub mod scans;
pub mod storage;
pub mod undo;
pub mod views;
pub mod watches;
