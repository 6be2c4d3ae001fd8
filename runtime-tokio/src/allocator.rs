//! The binaries' allocator on Linux. The libraries leave that choice to their host.
//!
//! glibc keeps what a burst of turns has freed, since the ledger's small entries lie between the
//! buffers. jemalloc keeps sizes apart, and gives free pages back even while the process is idle.

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Free pages go back within a second or so. Each arena and each cached object pins pages of its
/// own, so there is one arena, and a thread caches only the small objects that are made most often.
#[expect(unsafe_code, reason = "jemalloc reads this symbol, a pointer to a C string, before `main`")]
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &[u8; 68] = b"background_thread:true,dirty_decay_ms:1000,narenas:1,tcache_max:256\0";
