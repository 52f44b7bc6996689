//! Every end-to-end test, in one binary because linking is slow. `make test` starts the services that they need.

mod catalog_kinds;
mod object_stores;
mod orphan_detection;
mod orphans_on_s3;
mod reading;
mod rest_catalog;
mod sample_lakehouse;
mod secrets;
mod support;
mod trino;
