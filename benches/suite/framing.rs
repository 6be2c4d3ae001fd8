//! Bytes to SSE frames, with nothing read from them.

use std::hint::black_box;

use criterion::Throughput;
use toolgate_benches::{Content, Shape, Workload};
use toolgate_core::internals;

use crate::Criterion;

pub(crate) fn bench(criterion: &mut Criterion) {
    let workload = Workload::new(Content::Prose, 16 << 10, Shape::OpenAi);
    let crlf = String::from_utf8_lossy(&workload.body).replace('\n', "\r\n");
    let data_bytes = workload.body.len() - workload.frames() * "data: \n\n".len();
    let cases: [(&str, Vec<&[u8]>); 4] = [
        ("frame-reads", workload.reads().collect()),
        ("16KiB-reads", workload.body.chunks(16 << 10).collect()),
        ("64B-reads", workload.body.chunks(64).collect()),
        ("crlf", crlf.as_bytes().chunks(16 << 10).collect()),
    ];
    let mut group = criterion.benchmark_group("framing");
    group.throughput(Throughput::Elements(workload.frames() as u64));
    for (name, reads) in cases {
        group.bench_function(name, |bencher| {
            assert_eq!(count(&reads), (workload.frames(), data_bytes));
            bencher.iter(|| count(black_box(&reads)));
        });
    }
}

/// The frames, and the bytes of their data.
fn count(reads: &[&[u8]]) -> (usize, usize) {
    let mut frames = 0;
    let mut bytes = 0;
    internals::frames(reads.iter().copied(), |data| {
        frames += 1;
        bytes += data.len();
    });
    (frames, bytes)
}
