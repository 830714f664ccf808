//! Spilling to particular kinds of disk.

use std::process::Command;

use crate::harness::{Home, Run};

const SORT: &str = "SELECT count(*) AS n FROM (SELECT k, lag(k) OVER (ORDER BY k) AS last \
    FROM (SELECT value * 7919 % 1000000 AS k FROM range(1000000))) WHERE last = k - 1";

fn sort(home: &Home, folder: &str) -> Command {
    home.sql(
        &[
            "--no-cache",
            "--threads",
            "1",
            "--memory-limit",
            "8MiB",
            "--temp-dir",
            folder,
        ],
        SORT,
    )
}

#[test]
#[ignore = "needs a DAX mount, which .ci/guest has"]
fn dax_takes_the_spill() {
    let folder = tempfile::tempdir_in(std::env::var("TEST_DAX_DIR").unwrap()).unwrap();
    assert_eq!(
        sort(&Home::new(), folder.path().to_str().unwrap())
            .run()
            .output(),
        "n\n999999\n"
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn root_a_full_disk_is_a_clear_error() {
    let home = Home::new();
    home.write("small/empty", "");
    let succeeds = |command: &mut Command| {
        assert!(command.arg(home.path("small")).status().unwrap().success())
    };
    succeeds(Command::new("mount").args(["-t", "tmpfs", "-o", "size=1m", "tmpfs"]));
    let outcome = sort(&home, "small").run();
    succeeds(&mut Command::new("umount"));
    outcome.fails_with(&["spill to is full", "--temp-dir"]);
}

#[test]
fn a_join_needs_next_to_no_memory() {
    let options = ["--no-cache", "--memory-limit", "64KiB"];
    let join =
        "SELECT count(*) AS n FROM range(9000) a JOIN range(9000) b ON a.value = b.value * 3";
    assert_eq!(Home::new().sql(&options, join).run().output(), "n\n3000\n");
}
