//! JSON repair, on arguments that carry a file.

use std::hint::black_box;

use criterion::Throughput;
use serde_json::{Value, json};
use toolgate_benches::{size_name, source_code};
use toolgate_core::internals;

use crate::Criterion;

pub(crate) fn bench(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("repair");
    for bytes in [1 << 10, 100 << 10] {
        for (fault, written, content) in cases(bytes) {
            let expected = json!({"file_path": "a.rs", "content": content});
            group.throughput(Throughput::Bytes(written.len() as u64));
            group.bench_function(format!("{fault}/{}", size_name(bytes)), |bencher| {
                let repaired = internals::repair(&written).expect("the arguments can be repaired");
                assert_eq!(
                    serde_json::from_str::<Value>(&repaired).ok().as_ref(),
                    Some(&expected)
                );
                bencher.iter(|| internals::repair(black_box(&written)));
            });
        }
    }
}

/// The fault, the arguments as the model wrote them, and the content that it meant.
fn cases(bytes: usize) -> [(&'static str, String, String); 5] {
    let arguments = |content: &str| format!(r#"{{"file_path": "a.rs", "content": "{content}"}}"#);
    let lines = |line: &str| line.repeat(bytes / line.len());
    let source = source_code(bytes);
    let quoted = Value::from(source.as_str());
    let plain = lines("let total = prices.iter().sum(); // línea\n");
    let regex = lines(r"grep -E '^\d+\.\w+$' línea.log; ");
    let shell = lines(r#"echo "línea $n" >> out.txt; "#);
    [
        (
            "none",
            format!(r#"{{"file_path": "a.rs", "content": {quoted}}}"#),
            source.clone(),
        ),
        (
            "loose-syntax",
            format!("{{file_path: 'a.rs', content: {quoted},}}"),
            source,
        ),
        ("raw-newlines", arguments(&plain), plain),
        ("invalid-escapes", arguments(&regex), regex),
        ("inner-quotes", arguments(&shell), shell),
    ]
}
