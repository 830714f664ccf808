//! Generated queries against PostgreSQL.

use clap::Parser;
use nearside_conformance::generator::{self, Options, Outcome};

const QUERIES: usize = 1000;

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_agrees() {
    let options = Options::parse_from(["generate", "--seed=1", &format!("--count={QUERIES}")]);
    let counts = generator::run(&options, &|finding| println!("{finding}")).unwrap();
    assert_eq!(counts.wrong(), 0, "{counts}");
    // Errors, empty results and paths that were left would pass with nothing compared.
    assert!(counts.of(Outcome::Agree) > QUERIES * 9 / 10, "{counts}");
    assert!(counts.with_rows > QUERIES * 3 / 4, "{counts}");
    assert_eq!(counts.paths.len(), 4);
    for (ran, took) in counts.paths.values() {
        assert!(took * 2 > *ran, "{counts}");
    }
}
