//! The whole parser, from its creation to the round's end. Throughput is in bytes of input.

use std::cell::LazyCell;
use std::hint::black_box;

use criterion::{SamplingMode, Throughput};
use toolgate_benches::{Content, Workload, parse, parse_tokens, size_name, tokens, tools};

use crate::Criterion;

pub(crate) fn bench_frames(criterion: &mut Criterion) {
    let tools = tools();
    let mut group = criterion.benchmark_group("parser");
    group.sampling_mode(SamplingMode::Flat);
    for (content, bytes, shape) in Workload::all() {
        let workload = Workload::new(content, bytes, shape);
        let run = || parse(shape.dialect(), &tools, black_box(&workload).reads());
        let is_right = LazyCell::new(|| run().matches(&workload.expected));
        group.throughput(Throughput::ElementsAndBytes {
            elements: workload.frames() as u64,
            bytes: workload.body.len() as u64,
        });
        group.bench_function(&workload.name, |bencher| {
            assert!(*is_right, "{} gave the wrong output", workload.name);
            bencher.iter(run);
        });
    }
}

/// The entry that an inference engine uses: tokens, with no frames around them.
pub(crate) fn bench_tokens(criterion: &mut Criterion) {
    let tools = tools();
    let mut group = criterion.benchmark_group("tokens");
    group.sampling_mode(SamplingMode::Flat);
    for content in [Content::Prose, Content::Json, Content::Xml] {
        for bytes in [1 << 10, 1 << 20] {
            let (generated, expected) = content.generate(bytes);
            let tokens = tokens(&generated, 4);
            let run = || parse_tokens(&tools, black_box(&tokens));
            let is_right = LazyCell::new(|| run().matches(&expected));
            let name = format!("{}/{}", content.name(), size_name(bytes));
            group.throughput(Throughput::ElementsAndBytes {
                elements: tokens.len() as u64,
                bytes: generated.len() as u64,
            });
            group.bench_function(&name, |bencher| {
                assert!(*is_right, "{name} gave the wrong output");
                bencher.iter(run);
            });
        }
    }
}
