use serde_json::Value;

use crate::harness::{ANSWER, Home, QUERY, Run};

const ONE: [&str; 2] = ["-c", "SELECT 1 AS x"];
const DEFAULT_CONFIG: &str = if cfg!(target_os = "macos") {
    "Library/Application Support/nearside/config.toml"
} else {
    ".config/nearside/config.toml"
};

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let home = Home::new();
    home.write(
        DEFAULT_CONFIG,
        "format = 'csv'\nthreads = 1\nlisten = '127.0.0.1:0'",
    );
    let mut command = home.command(&ONE);
    assert_eq!(command.run().output(), "x\n1\n");
    assert_eq!(
        command.env("NEARSIDE_FORMAT", "ndjson").run().output(),
        "{\"x\":1}\n"
    );
    assert_eq!(
        command.args(["--format", "json"]).run().output(),
        "[\n{\"x\":1}\n]\n"
    );
}

#[test]
fn lists_and_switches_come_from_every_source() {
    let home = Home::with_table();
    home.write("my.toml", "data = ['a=data', 'b=data']\nno_cache = true");
    let both = "SELECT count(*) AS n FROM a.t JOIN b.t USING (id)";
    assert_eq!(
        home.sql(&["--config", "my.toml"], both).run().output(),
        "n\n50000\n"
    );
    assert!(!home.path("cache").exists());

    let mut command = home.sql(&[], both);
    command
        .env("NEARSIDE_DATA", "a=data,b=data")
        .env("NEARSIDE_NO_CACHE", "1");
    assert_eq!(command.run().output(), "n\n50000\n");
    assert!(!home.path("cache").exists());

    let mut command = home.sql(&["--no-cache=false", "--data", "data"], QUERY);
    assert_eq!(
        command.env("NEARSIDE_CONFIG", "my.toml").run().output(),
        ANSWER
    );
    assert!(home.path("cache").exists());
}

#[test]
fn a_wrong_setting_is_blamed_on_its_source() {
    let home = Home::new();
    let with_config = |text| {
        home.write("my.toml", text);
        home.command(&ONE).args(["--config", "my.toml"]).run()
    };
    with_config("colour = 1").fails_with(&["unknown key", "colour", "my.toml"]);
    with_config("token = 'x'").fails_with(&["unknown key", "token"]);
    with_config("memory-limit = 'lots'").fails_with(&["memory-limit in my.toml", "8GiB"]);
    with_config("threads = [1]").fails_with(&["threads in my.toml"]);
    with_config("\nthreads =").fails_with(&["my.toml, line 2"]);
    home.command(&ONE)
        .args(["--config", "none.toml"])
        .run()
        .fails_with(&["none.toml"]);
    home.command(&ONE)
        .env("NEARSIDE_THREADS", "0")
        .run()
        .fails_with(&["NEARSIDE_THREADS"]);
    home.command(&ONE)
        .args(["--tls-cert", "c.pem"])
        .run()
        .fails_with(&["--tls-key"]);
    assert_eq!(
        home.command(&["--pushdown", "sometimes"]).run().code,
        Some(2)
    );
}

#[test]
fn a_subcommand_reads_the_file_too_and_doctor_is_truthful() {
    let home = Home::new();
    home.write("my.toml", "format = 'json'\ndata = ['unused']");
    let report = home
        .command(&["doctor", "--config", "my.toml"])
        .run()
        .output();
    let findings: Vec<Value> = serde_json::from_str(&report).unwrap();
    let choices: Vec<_> = findings
        .iter()
        .map(|finding| finding["choice"].as_str().unwrap().to_lowercase())
        .collect();
    for expected in ["file", "software", "tcp"] {
        assert!(
            choices.iter().any(|choice| choice.contains(expected)),
            "{report}"
        );
    }
    assert!(findings.iter().all(|finding| finding["reason"] != ""));
}

#[test]
fn shells_get_completions_and_help_has_examples() {
    let home = Home::new();
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            home.command(&["completions", shell])
                .run()
                .output()
                .contains("memory-limit")
        );
    }
    assert!(
        home.command(&["--help"])
            .run()
            .output()
            .contains("Examples:")
    );
}
