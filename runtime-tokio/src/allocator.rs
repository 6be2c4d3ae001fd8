//! The binaries' allocator on Linux. The libraries leave that choice to their host.
//!
//! glibc keeps what a burst of turns has freed, since the ledger's small entries lie between the
//! buffers. jemalloc keeps sizes apart, so whole pages come free.

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Free pages go back at once: any delay doubles the peak of a buffer that grows. Each arena and each
/// cached object pins pages of its own, so there is one arena, and threads cache only small objects.
#[expect(unsafe_code, reason = "jemalloc reads this symbol, a pointer to a C string, before `main`")]
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &[u8; 42] = b"dirty_decay_ms:0,narenas:1,tcache_max:256\0";
