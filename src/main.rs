mod catalog;
mod fault;
mod iceberg;
mod probe;
mod storage;

fn main() {}
