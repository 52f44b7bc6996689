mod catalog;
mod fault;
mod http;
mod iceberg;
mod options;
mod probe;
mod secret;
mod storage;

fn main() {}
