//! Every end-to-end test, in one binary because linking is slow. `make test` starts the services that they need.

mod orphan_detection;
mod reading;
mod sample_lakehouse;
mod support;
