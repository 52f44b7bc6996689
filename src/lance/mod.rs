//! Lance datasets: reading them, and the three steps that maintain them.
//!
//! The `lance` crate decides what to merge and what is garbage, and it writes and commits. It never deletes: see
//! [`store`] and [`cleanup`].

pub mod cleanup;
pub mod compact;
mod dataset;
mod error;
pub mod fold;
pub mod history;
mod pass;
mod policy;
mod roots;
mod store;
#[cfg(test)]
mod tests;

pub use dataset::{Dataset, Fragment, Inventory};
pub use pass::{MaintenancePass, PassError, PassReport, StepOutcome};
pub use policy::MaintenancePolicy;
pub use roots::roots_at;
