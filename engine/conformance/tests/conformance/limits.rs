//! Generated queries under tiny memory limits, with cancels.

use std::env;
use std::ops::Range;

use nearside_conformance::generator::limits;

const QUICK: Range<u64> = 0..limits::SHAPES;
const THOROUGH: Range<u64> = 0..6 * limits::SHAPES;

fn seeds() -> Range<u64> {
    match env::var("NEARSIDE_TEST_SEEDS") {
        Ok(text) => {
            let (first, end) = text.split_once("..").expect("seeds such as 100..200");
            first.parse().unwrap()..end.parse().unwrap()
        }
        Err(_) if env::var_os("NEARSIDE_TEST_THOROUGH").is_some() => THOROUGH,
        Err(_) => QUICK,
    }
}

#[test]
fn queries_finish_in_tiny_limits_and_leave_nothing_behind() {
    let tally = limits::run(seeds()).unwrap();
    assert!(tally.failures.is_empty(), "{}", tally.failures.join("\n\n"));
    println!("{tally:?}");
    // Queries that all fit, or that all end before their cancel, would pass with nothing tried.
    if tally.seeds >= limits::SHAPES {
        assert!(tally.spilled * 2 >= tally.seeds, "{tally:?}");
        assert!(tally.cancelled * 3 >= tally.seeds, "{tally:?}");
        assert!(tally.with_rows * 4 >= tally.seeds * 3, "{tally:?}");
    }
}
