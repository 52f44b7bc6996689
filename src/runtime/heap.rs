//! Keeps resident memory near what is in use. DuckDB and the other C libraries allocate from glibc, and so does Rust
//! where `main.rs` does not give it jemalloc.

/// Limits glibc to one arena for each core. By default it makes up to eight, and one cannot reuse what another freed.
/// Blocking work moves from thread to thread, so each arena would grow to the size of the largest job.
///
/// Also lets an arena keep some free memory. By default it gives a Parquet page's buffer back to the kernel, and has it
/// supplied and zeroed again for the next page.
///
/// Call it before any thread starts.
pub fn configure() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        let cores = crate::runtime::cores();
        // SAFETY: these only set parameters of the allocator, and no other thread has started.
        unsafe {
            libc::mallopt(libc::M_ARENA_MAX, cores.min(64) as i32);
            libc::mallopt(libc::M_MMAP_THRESHOLD, 16 << 20);
            libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
        }
    }
}

/// Returns freed pages to the system now. On its own glibc does so only at the end of a heap, and jemalloc after a second.
pub fn trim() {
    // SAFETY: this command is thread-safe and takes no arguments. 4096 stands for every arena.
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    unsafe {
        let none = std::ptr::null_mut();
        tikv_jemalloc_sys::mallctl(c"arena.4096.purge".as_ptr(), none, none.cast(), none, 0);
    }
    // SAFETY: it is thread-safe, and touches no memory that is in use.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}
