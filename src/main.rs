/// The binary's allocator. glibc's gets slower as a worker's heap ages, by a tenth of a cycle over 100,000 tables.
///
/// Work moves from thread to thread, so each further arena or larger thread cache would keep memory that no other thread
/// can use.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod allocator {
    #[global_allocator]
    static JEMALLOC: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

    /// jemalloc's options, as a C string. The background thread returns free pages while the worker is idle.
    #[unsafe(export_name = "_rjem_malloc_conf")]
    static OPTIONS: &u8 = &b"narenas:2,tcache_max:2048,dirty_decay_ms:1000,background_thread:true\0"[0];

    /// The options of DuckDB's own copy of jemalloc. It overwrites the usual variable as it loads, and reads this one last.
    #[unsafe(export_name = "duckdb_je_malloc_conf_2_conf_harder")]
    #[used]
    static DUCKDB_OPTIONS: &u8 = &b"narenas:1\0"[0];
}

fn main() -> std::process::ExitCode {
    icepatrol::command_line()
}
