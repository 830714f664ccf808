//! The cargo-fuzz target of the parser that the variable `PARSER` names. One program serves them
//! all, because each would link all of DataFusion.

#![no_main]

use std::sync::LazyLock;

use nearside_fuzz::{PARSERS, Parser};

static PARSER: LazyLock<Parser> = LazyLock::new(|| {
    // libFuzzer's hook aborts even at a panic of `parquet` that the scan turns into an error.
    std::panic::set_hook(Box::new(|panic| eprintln!("{panic}")));
    let name = std::env::var("PARSER").unwrap_or_default();
    let parser = PARSERS.iter().find(|(known, _)| *known == name);
    parser
        .unwrap_or_else(|| panic!("set PARSER to one of {:?}", PARSERS.map(|(name, _)| name)))
        .1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    PARSER(input);
});
