mod catalog;
mod demo;
mod fault;
mod http;
mod iceberg;
mod options;
mod probe;
mod secret;
mod storage;

fn main() {}
