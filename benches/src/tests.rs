//! Checks the workloads themselves, so that no benchmark times a wrong result.

use super::*;

#[test]
fn every_small_workload_gives_its_expected_output() {
    for (content, bytes, shape) in Workload::all()
        .into_iter()
        .filter(|&(_, bytes, _)| bytes < 100 << 10)
    {
        let workload = Workload::new(content, bytes, shape);
        let output = parse(shape.dialect(), &tools(), workload.reads());
        assert!(
            output.matches(&workload.expected),
            "{}: {output:?}",
            workload.name
        );
    }
}

#[test]
fn the_check_notices_a_changed_argument() {
    let (_, expected) = Content::Json.generate(1 << 10);
    let (_, mut altered) = Content::Json.generate(1 << 10);
    assert!(altered.matches(&expected));
    altered.calls[0].1 = altered.calls[0].1.replace("línea", "linea");
    assert!(!altered.matches(&expected));
}
