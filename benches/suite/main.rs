//! The criterion suite. Each benchmark checks its output before it is timed.

mod clock;
mod framing;
mod history;
mod parser;
mod repair;

use std::time::Duration;

use clock::ThreadCpu;

type Criterion = criterion::Criterion<ThreadCpu>;

fn main() {
    let mut criterion = criterion::Criterion::default()
        .with_measurement(ThreadCpu)
        .sample_size(20)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    framing::bench(&mut criterion);
    parser::bench_frames(&mut criterion);
    parser::bench_tokens(&mut criterion);
    repair::bench(&mut criterion);
    history::bench(&mut criterion);
    criterion.final_summary();
}
