//! Prints a table of CPU time per frame for toolgate and each peer, on the same streams.
//!
//! Arguments keep only the rows whose name holds one of them: `prose`, `json/1KiB`.

mod frames;
mod measure;
mod pipelines;

use toolgate_benches::{Content, Workload};

use measure::{Cost, measure};
use pipelines::PIPELINES;

fn main() {
    let filters: Vec<String> = std::env::args().skip(1).collect();
    let names = PIPELINES.map(|(name, _)| name);
    println!(
        "| stream | {} | fastest peer ÷ toolgate |",
        names.join(" | ")
    );
    println!("| --- |{}", " ---: |".repeat(names.len() + 1));
    for (content, bytes, shape) in Workload::all() {
        let name = Workload::name(content, bytes, shape);
        let wanted = filters.is_empty() || filters.iter().any(|filter| name.contains(filter));
        // No peer reads snapshots.
        if wanted && content != Content::Snapshots {
            // One peer takes only streams that are `'static`.
            let workload = Box::leak(Box::new(Workload::new(content, bytes, shape)));
            print_row(&name, &measure(workload));
        }
    }
    println!(
        "\nNanoseconds of thread CPU per frame, best run. (n): the output was not the expected one."
    );
    println!("> n: stopped part-way, at this average. –: the peer has no parser for this stream.");
}

fn print_row(name: &str, costs: &[Cost]) {
    let (ours, peers) = costs.split_first().expect("toolgate is the first pipeline");
    let Cost::Right(ours) = ours else {
        panic!("toolgate gave the wrong output for {name}")
    };
    let fastest = peers
        .iter()
        .filter_map(Cost::if_right)
        .min_by(f64::total_cmp);
    let ratio = fastest.map_or("–".into(), |peer| format!("{:.1}", peer / ours));
    let cells: Vec<String> = costs.iter().map(Cost::to_string).collect();
    println!("| {name} | {} | {ratio} |", cells.join(" | "));
}
