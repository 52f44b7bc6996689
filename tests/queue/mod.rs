//! The job queue, the schedule and the workers.

mod batches;
mod faults;
mod jobs;
mod pods;
mod schedule;
mod workers;
