//! The binaries' allocator on Linux. The libraries leave that choice to their host.
//!
//! glibc keeps what a burst of turns has freed, since the ledger's small entries lie between the
//! buffers. jemalloc keeps sizes apart, so whole pages come free.

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Free pages go back after a moment, in which a busy gateway uses them again. Each arena and each
/// cached object pins pages of its own, so there is one arena, and threads cache only small objects.
#[expect(unsafe_code, reason = "jemalloc reads this symbol, a pointer to a C string, before `main`")]
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &[u8; 67] = b"background_thread:true,dirty_decay_ms:100,narenas:1,tcache_max:256\0";
