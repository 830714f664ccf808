//! Spilling to particular kinds of disk, and what is left of it.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::harness::{Home, Run, wait_until};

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

fn endless_sort(home: &Home, options: &[&str]) -> Command {
    let sql = "SELECT value * 7919 % 1000003 AS k FROM range(100000000000) ORDER BY k";
    let mut command = home.sql(&["--no-cache", "--memory-limit", "2MiB"], sql);
    command.args(options);
    command
}

#[test]
#[cfg(target_os = "linux")]
fn a_kill_leaves_no_spill_file() {
    let home = Home::new();
    let running = endless_sort(&home, &["--threads", "1", "--temp-dir", "spills"]).start();
    let is_spill = |file: std::path::PathBuf| {
        let file = file.display().to_string();
        file.contains("/spills/") && file.ends_with(" (deleted)")
    };
    wait_until(|| {
        let open = fs::read_dir(format!("/proc/{}/fd", running.child.id())).unwrap();
        (open.flatten()).any(|file| fs::read_link(file.path()).is_ok_and(is_spill))
    });
    running.stop(libc::SIGKILL);
    for folder in fs::read_dir(home.path("spills")).unwrap() {
        assert_eq!(fs::read_dir(folder.unwrap().path()).unwrap().count(), 0);
    }
}

#[test]
fn a_folder_that_takes_no_file_is_a_clear_error() {
    let home = Home::new();
    home.write("file", "");
    for folder in ["missing/spills", "file"] {
        let outcome = endless_sort(&home, &["--temp-dir", folder]).run();
        outcome.fails_with(&["cannot spill to", folder, "--temp-dir"]);
    }
    let outcome = endless_sort(&home, &[]).env("TMPDIR", "missing").run();
    outcome.fails_with(&["must spill", "--temp-dir"]);
}

#[test]
fn a_write_that_the_disk_refuses_is_a_clear_error() {
    let home = Home::new();
    let mut command = endless_sort(&home, &[]);
    let limit = libc::rlimit {
        rlim_cur: 4096,
        rlim_max: 4096,
    };
    // SAFETY: the hook makes two system calls.
    unsafe {
        command.pre_exec(move || {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::setrlimit(libc::RLIMIT_FSIZE, &limit);
            Ok(())
        })
    };
    (command.run()).fails_with(&["spill to is full", "--temp-dir"]);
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
