//! Disks that are full, read-only or limited.

use std::os::unix::fs::chown;
use std::process::Command;
use std::{env, fs};

use nearside_pmem_cache::{Cache, Error, Options, probe};

use crate::support::{KIB, MIB, Site, key, label, pass, small_dax_turn, value, warnings};

pub(crate) struct Tmpfs(pub(crate) Site);

impl Tmpfs {
    pub(crate) fn mount(options: &str) -> Tmpfs {
        let site = Site::on_file("");
        let mount = Command::new("mount")
            .args(["-t", "tmpfs", "-o", options, "tmpfs"])
            .arg(site.dir())
            .status();
        assert!(mount.unwrap().success(), "mounting needs root");
        Tmpfs(site)
    }
}

impl Drop for Tmpfs {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg(self.0.dir()).status();
    }
}

#[test]
#[ignore = "mounts a tmpfs, which needs root"]
fn root_a_disk_that_fills_up_warns_once() {
    fill_up(&Tmpfs::mount("size=32m").0);
}

#[test]
#[ignore = "needs libpmem and a 32 MiB DAX file system in TEST_SMALL_DAX_DIR, as in .ci/guest"]
fn dax_memory_that_fills_up_warns_once() {
    let _turn = small_dax_turn();
    fill_up(&Site::on_dax("TEST_SMALL_DAX_DIR", ""));
}

fn fill_up(site: &Site) {
    let cache = site.open(1024 * MIB);
    pass(&cache, 0..500, 100 * KIB);
    let hits = pass(&cache, 0..500, 100 * KIB);
    assert!(hits > 0.2 && hits < 0.6, "{hits}");
    let warned = warnings(site.dir());
    assert!(
        warned.len() == 1 && warned[0].contains("No space left"),
        "{warned:?}"
    );
    assert!(!cache.would_admit(key(499), 100 * KIB));
    assert!(matches!(
        cache.pin(key(499), &label(), value(499, 3 * MIB)),
        Err(Error::Io { .. })
    ));
    drop(cache);

    let cache = site.reopen();
    assert_eq!(pass(&cache, 0..500, 100 * KIB), hits);
    assert_eq!(cache.verify().unwrap().damaged, []);
    cache.clear().unwrap();
    cache.pin(key(499), &label(), value(499, 3 * MIB)).unwrap();
}

#[test]
#[ignore = "mounts a tmpfs, which needs root"]
fn root_a_disk_with_little_room_never_crashes() {
    let mut outcomes = Vec::new();
    for mebibytes in 1..=12 {
        let Tmpfs(site) = &Tmpfs::mount(&format!("size={mebibytes}m"));
        let outcome = Cache::open(Options::new(site.dir())).map(|cache| {
            pass(&cache, 0..40, 100 * KIB);
            cache.status().unwrap().entries
        });
        assert!(
            outcome
                .as_ref()
                .err()
                .is_none_or(|error| error.to_string().contains("No space left"))
        );
        assert!(
            fs::read_dir(site.dir())
                .unwrap()
                .all(|file| file.unwrap().path() == site.pool())
        );
        outcomes.push(outcome.ok());
    }
    assert!(
        outcomes[0].is_none() && outcomes[11] > Some(0),
        "{outcomes:?}"
    );
}

#[test]
#[ignore = "mounts a tmpfs, which needs root"]
fn root_a_read_only_folder_is_an_error() {
    let Tmpfs(site) = &Tmpfs::mount("ro");
    let refusal = Cache::open(Options::new(site.dir()))
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("Read-only file system"), "{refusal}");
    assert!(probe(site.dir()).reason.contains("Read-only file system"));
}

#[test]
#[ignore = "gives a file away, which needs root"]
fn root_another_users_pool_is_refused() {
    let site = Site::on_file("");
    drop(site.open(MIB));
    chown(site.pool(), Some(65534), None).unwrap();
    assert!(matches!(
        Cache::open(Options::new(site.dir())),
        Err(Error::NotOwner { .. })
    ));
}

#[test]
fn a_limit_on_file_size_is_an_error_and_not_a_signal() {
    if let Some(dir) = env::var_os("TEST_CHILD_DIR") {
        let refusal = Cache::open(Options::new(dir)).unwrap_err().to_string();
        return assert!(refusal.contains("File too large"), "{refusal}");
    }
    let (empty, with_pool) = (Site::on_file(""), Site::on_file(""));
    drop(with_pool.open(4 * MIB));
    for site in [empty, with_pool] {
        let child = Command::new("sh")
            .args(["-c", "ulimit -f 1000 && exec \"$0\" a_limit_on_file_size"])
            .arg(env::current_exe().unwrap())
            .env("TEST_CHILD_DIR", site.dir())
            .output();
        let report = String::from_utf8(child.unwrap().stdout).unwrap();
        assert!(report.contains("ok. 1 passed"), "{report}");
    }
}
