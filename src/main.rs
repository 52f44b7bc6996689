mod catalog;
mod fault;
mod iceberg;
mod storage;

fn main() {}
