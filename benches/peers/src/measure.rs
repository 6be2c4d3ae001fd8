//! Runs the pipelines in turn, many times, so that load on the machine affects them all alike.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use toolgate_benches::Workload;

use crate::pipelines::{PIPELINES, Pipeline};

const PASSES: usize = 10;
/// A pipeline repeats for this long in each pass.
const SLICE: Duration = Duration::from_millis(20);
/// A single run is stopped after this long: a quadratic parser would need hours for 1 MiB.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const FRAMES_BETWEEN_CLOCK_READS: usize = 2048;

/// Nanoseconds per frame, and how the run went.
#[derive(Clone, Copy)]
pub enum Cost {
    Right(f64),
    Wrong(f64),
    Stopped(f64),
    Unsupported,
}

impl Cost {
    pub fn if_right(&self) -> Option<f64> {
        if let Self::Right(nanos) = *self {
            Some(nanos)
        } else {
            None
        }
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Right(nanos) => write!(f, "{nanos:.0}"),
            Self::Wrong(nanos) => write!(f, "({nanos:.0})"),
            Self::Stopped(nanos) => write!(f, "> {nanos:.0}"),
            Self::Unsupported => f.write_str("–"),
        }
    }
}

/// The best cost of each of [`PIPELINES`].
pub fn measure(workload: &'static Workload) -> Vec<Cost> {
    let pipelines = PIPELINES.map(|(_, prepare)| prepare(workload));
    let first_run = |pipeline: &Option<Pipeline>| {
        pipeline
            .as_ref()
            .map_or(Cost::Unsupported, |p| run(p, workload))
    };
    let mut best: Vec<Cost> = pipelines.iter().map(first_run).collect();
    for _ in 0..PASSES {
        for (pipeline, best) in pipelines.iter().zip(&mut best) {
            let (Some(pipeline), Cost::Right(best) | Cost::Wrong(best)) = (pipeline, best) else {
                continue;
            };
            let start = ThreadTime::now();
            while start.elapsed() < SLICE {
                if let Cost::Right(nanos) | Cost::Wrong(nanos) = run(pipeline, workload) {
                    *best = best.min(nanos);
                }
            }
        }
    }
    best
}

fn run(pipeline: &Pipeline, workload: &'static Workload) -> Cost {
    let stopped_at = Arc::new(OnceLock::new());
    let stop = Arc::clone(&stopped_at);
    let start = ThreadTime::now();
    let deadline = Instant::now() + TIME_LIMIT;
    let reads = workload.reads().zip(1..).map_while(move |(read, frame)| {
        if frame % FRAMES_BETWEEN_CLOCK_READS == 0 && Instant::now() > deadline {
            stop.get_or_init(|| frame);
            return None;
        }
        Some(read)
    });
    let output = pipeline(Box::new(reads));
    let nanos = start.elapsed().as_nanos() as f64;
    match stopped_at.get() {
        Some(&frames) => Cost::Stopped(nanos / frames as f64),
        None if output.matches(&workload.expected) => Cost::Right(nanos / workload.frames() as f64),
        None => Cost::Wrong(nanos / workload.frames() as f64),
    }
}
