//! Compares Nearside with PostgreSQL on generated queries.

use std::collections::BTreeSet;
use std::process::ExitCode;

use clap::Parser;
use nearside_conformance::generator::{self, Options};
use parking_lot::Mutex;

static PANICS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

fn main() -> ExitCode {
    let options = Options::parse();
    // This also sees a panic that no query's result tells of. Shrinking repeats each many times.
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string);
        if PANICS.lock().insert(place.unwrap_or_default()) {
            eprintln!("{panic}");
        }
    }));
    match generator::run(&options, &|finding| println!("{finding}")) {
        Ok(counts) => {
            let places = PANICS.lock().len();
            println!("{counts}{places:7} places in the code panicked");
            ExitCode::from(u8::from(counts.wrong() + places > 0))
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::from(2)
        }
    }
}
