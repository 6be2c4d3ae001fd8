/// Makes jemalloc the allocator of a binary that depends on `tikv-jemallocator`.
///
/// glibc keeps what a burst of turns has freed, since the ledger's small entries lie between the
/// buffers. jemalloc keeps sizes apart, so whole pages come free. Each arena and each cached object
/// pins pages of its own, so there is one arena, and threads cache only small objects.
#[doc(hidden)]
#[macro_export]
macro_rules! use_jemalloc {
    () => {
        #[global_allocator]
        static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

        #[allow(
            unsafe_code,
            reason = "jemalloc reads this symbol, a pointer to a C string, before `main`"
        )]
        #[unsafe(export_name = "_rjem_malloc_conf")]
        static OPTIONS: &[u8; 68] =
            b"background_thread:true,dirty_decay_ms:1000,narenas:1,tcache_max:256\0";
    };
}
