//! Plays `.slt` files on each path, and prints every record that fails.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use nearside_conformance::{Path, Result, slt};

/// Plays .slt files on each path, and prints every record that fails
#[derive(Parser)]
struct Arguments {
    /// Only this path; may be repeated
    #[arg(long)]
    path: Vec<Path>,
    /// Files, or folders of them
    #[arg(default_value = slt::FOLDER)]
    places: Vec<PathBuf>,
}

fn main() -> ExitCode {
    match play(Arguments::parse()) {
        Ok(0) => ExitCode::SUCCESS,
        Ok(_) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::from(2)
        }
    }
}

/// Returns how many records failed.
fn play(arguments: Arguments) -> Result<usize> {
    let paths = match arguments.path.as_slice() {
        [] => Path::value_variants(),
        chosen => chosen,
    };
    let mut files = vec![];
    for place in &arguments.places {
        files.extend(slt::files(place).map_err(|error| format!("{}: {error}", place.display()))?);
    }
    let (mut records, mut failed) = (0, 0);
    for file in &files {
        // A record that fails alike on several paths is printed once.
        let mut failures: Vec<(String, Vec<String>)> = vec![];
        for &path in paths {
            let report = slt::play(file, path)?;
            records += report.records;
            failed += report.failures.len();
            for failure in report.failures {
                match failures.iter_mut().find(|(text, _)| *text == failure) {
                    Some((_, paths)) => paths.push(path.to_string()),
                    None => failures.push((failure, vec![path.to_string()])),
                }
            }
        }
        for (failure, paths) in failures {
            println!("[{}] {failure}", paths.join(", "));
        }
    }
    println!("{} files, {records} records, {failed} failed", files.len());
    Ok(failed)
}
