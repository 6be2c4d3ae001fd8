#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| toolgate_fuzz::stream(
    toolgate_core::Dialect::Anthropic,
    input
));
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    toolgate_fuzz::mutate(data, size, max_size, seed)
});
