//! The options that allow and bound WebAssembly programs.

use crate::harness::{Home, Run};

fn home_with_module(body: &str) -> Home {
    let module = format!(
        r#"(module (import "nearside/1" "emit" (func $emit (param i32 i32 i32)))
             (memory (export "memory") 1)
             (func (export "nearside/1 task main() -> (n int)") (param i32) {body}))"#
    );
    let home = Home::with_table();
    home.write("data/_task.wasm", wat::parse_str(module).unwrap());
    home
}

#[test]
fn a_node_runs_programs_only_when_allowed_and_within_its_own_limits() {
    let home = home_with_module("(loop $again (br $again))");
    for (options, cause) in [
        (&[][..], "--allow-programs"),
        (
            &["--allow-programs", "--program-timeout", "0.3"],
            "more than 0.3 s",
        ),
        (
            &["--allow-programs", "--program-memory", "1KiB"],
            "--program-memory",
        ),
    ] {
        let mut node = home.command(&["storage", "--root", "data", "--listen", "127.0.0.1:0"]);
        let mut node = node.args(options).start();
        let sql = format!(
            "SELECT * FROM run_program('ndp://{}/', 'data/_task.wasm')",
            node.address()
        );
        home.sql(&[], &sql).run().fails_with(&[cause]);
    }
}

#[test]
fn the_process_that_compiles_says_what_is_wrong_with_a_module() {
    let home = home_with_module("(i32.add)");
    let sql = "SELECT * FROM run_program('data', 'data/_task.wasm')";
    let outcome = home.sql(&[], sql).run();
    outcome.fails_with(&["not valid WebAssembly", "type mismatch"]);
}

#[test]
fn a_server_loads_modules_for_its_administrators() {
    let home = home_with_module("(call $emit (i32.const 0) (i32.const 1) (i32.const 0))");
    let mut hashing = home.command(&["hash-password"]).start();
    hashing.send("sesame\n");
    let password = format!("password = \"{}\"", hashing.finish().output().trim());
    home.write(
        "users.toml",
        format!("[loader]\n{password}\nadmin = true\n[writer]\n{password}\nwrite = true\n"),
    );
    let options = [
        "--data",
        "data",
        "--users",
        "users.toml",
        "--listen",
        "127.0.0.1:0",
    ];
    let mut server = home.command(&["serve"]).args(options).start();
    let address = server.address();
    let run_as = |user: &str| {
        let sql = "SELECT * FROM run_program('data', 'data/_task.wasm')";
        let mut command = home.sql(&["--connect", &format!("grpc://{user}@{address}")], sql);
        command.env("NEARSIDE_PASSWORD", "sesame").run()
    };
    assert_eq!(run_as("loader").output(), "n\n0\n");
    run_as("writer").fails_with(&["administrator"]);
}
