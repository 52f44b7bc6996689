/// The binary's allocator. glibc's gets slower as a worker's heap ages, by a tenth of a cycle over 100,000 tables.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod allocator {
    #[global_allocator]
    static JEMALLOC: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

    /// jemalloc's options. Work moves from thread to thread, so more arenas or larger thread caches would each keep
    /// memory that no other thread can use. The background thread returns free pages while the worker is idle.
    #[unsafe(export_name = "_rjem_malloc_conf")]
    static OPTIONS: &u8 =
        &c"narenas:2,tcache_max:2048,dirty_decay_ms:1000,background_thread:true".to_bytes_with_nul()[0];
}

fn main() -> std::process::ExitCode {
    icepatrol::command_line()
}
