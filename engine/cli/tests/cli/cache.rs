use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, PermissionsExt};

use serde_json::Value;

use crate::harness::{ANSWER, Home, Outcome, QUERY, Run};

fn query(home: &Home, options: &[&str]) -> Outcome {
    home.sql(&["--data", "data"], QUERY).args(options).run()
}

fn warm_home() -> Home {
    let home = Home::with_table();
    for _ in 0..2 {
        assert_eq!(query(&home, &[]).output(), ANSWER);
    }
    home
}

fn status(home: &Home) -> Value {
    let text = home
        .command(&["cache", "status", "--format", "json"])
        .run()
        .output();
    serde_json::from_str(&text).unwrap()
}

#[test]
fn a_new_process_is_warm_until_the_cache_is_cleared() {
    let home = warm_home();
    assert_eq!(query(&home, &[]).output(), ANSWER);
    assert_eq!(home.last_statistic("storage_bytes"), 0);
    assert!(home.last_statistic("cache_bytes") > 0);

    let filled = status(&home);
    assert_eq!(filled["capacity"], 32 << 20);
    assert!(filled["used"].as_u64().unwrap() > 0 && filled["entries"].as_u64().unwrap() > 0);
    assert!(
        filled["columns"]
            .as_array()
            .unwrap()
            .iter()
            .any(|column| column["column"] == "digit")
    );
    assert!(
        home.command(&["cache", "status"])
            .run()
            .output()
            .contains("| digit ")
    );
    assert!(
        home.command(&["cache", "verify"])
            .run()
            .output()
            .contains(" 0 damaged")
    );

    assert!(
        home.command(&["cache", "clear"])
            .run()
            .output()
            .starts_with("removed ")
    );
    assert_eq!(status(&home)["entries"], 0);
    assert_eq!(query(&home, &[]).output(), ANSWER);
    assert!(home.last_statistic("storage_bytes") > 0);
}

#[test]
fn fills_are_finished_after_a_failure_too() {
    let home = Home::with_table();
    for _ in 0..2 {
        query(&home, &["-c", "SELEC"]).fails_with(&["syntax error"]);
    }
    assert_eq!(query(&home, &[]).output(), ANSWER);
    assert_eq!(home.last_statistic("storage_bytes"), 0);
}

#[test]
fn damage_fails_verification_and_is_never_served() {
    let home = warm_home();
    let path = home.path(status(&home)["path"].as_str().unwrap());
    // The ids are cached as consecutive integers, of 16 or 32 bits.
    let pool = fs::read(&path).unwrap();
    let is_counting = |window: &[u8], width: usize| {
        (0..16).all(|step| usize::from(window[step * width]) == 100 + step)
    };
    let position = pool
        .windows(64)
        .position(|window| is_counting(window, 2) || is_counting(window, 4));
    let file = File::options().write(true).open(path).unwrap();
    file.write_all_at(&[0xff; 64], position.unwrap() as u64)
        .unwrap();

    home.command(&["cache", "verify"])
        .run()
        .fails_with(&["damaged"]);
    assert_eq!(query(&home, &[]).output_despite_warnings(), ANSWER);
}

/// A running shell gives right answers before and after `disturb`.
fn beside_a_shell(disturb: impl Fn(&Home)) {
    let home = warm_home();
    let mut shell = home.command(&["--data", "data", "--format", "csv"]).start();
    for round in 0..4 {
        if round == 1 {
            disturb(&home);
        }
        shell.send(&format!("{QUERY};\n"));
        assert_eq!(shell.read_lines(2), ANSWER);
    }
    assert_eq!(shell.finish().output_despite_warnings(), "");
    assert_eq!(query(&home, &[]).output_despite_warnings(), ANSWER);
}

#[test]
fn a_shell_survives_cache_clear() {
    beside_a_shell(|home| {
        drop(
            home.command(&["cache", "clear"])
                .run()
                .output_despite_warnings(),
        )
    });
}

#[test]
fn a_shell_survives_a_deleted_pool() {
    beside_a_shell(|home| fs::remove_dir_all(home.path("cache")).unwrap());
}

#[test]
fn a_shell_survives_another_size_however_tiny() {
    for size in ["64MiB", "8MiB", "1KiB"] {
        beside_a_shell(|home| {
            assert_eq!(
                query(home, &["--cache-size", size]).output_despite_warnings(),
                ANSWER
            )
        });
    }
}

#[test]
fn a_tiny_pool_gives_right_answers() {
    for size in ["0", "1KiB", "64KiB", "1MiB"] {
        let home = Home::with_table();
        for _ in 0..3 {
            assert_eq!(
                query(&home, &["--cache-size", size]).output_despite_warnings(),
                ANSWER
            );
        }
    }
}

#[test]
fn a_read_only_folder_gives_right_answers() {
    beside_a_shell(|home| {
        let set_mode =
            |mode| fs::set_permissions(home.path("cache"), Permissions::from_mode(mode)).unwrap();
        set_mode(0o500);
        let outcomes = [query(home, &[]), query(home, &["--cache-dir", "cache/new"])];
        set_mode(0o700);
        for outcome in outcomes {
            assert_eq!(outcome.output_despite_warnings(), ANSWER);
        }
    });
}

#[test]
fn a_folder_that_cannot_be_made_gives_a_warning() {
    let outcome = query(
        &Home::with_table(),
        &["--cache-dir", "data/t.parquet/cache"],
    );
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome:?}");
    assert_eq!(outcome.output_despite_warnings(), ANSWER);
}
