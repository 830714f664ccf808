//! Several handles and processes on one pool. A child process runs its parent's
//! test again, and finds its part in the environment.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{self, ChildStdout, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use nearside_pmem_cache::{Cache, Error, Label, Options};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::{KIB, MIB, Site, key, label, pass, read_through, status_of, value};

const POOL: u64 = 8 * MIB;
const READY: &str = "the child is ready";

struct Child {
    process: process::Child,
    output: BufReader<ChildStdout>,
}

impl Child {
    fn spawn(site: &Site, seed: u64) -> Child {
        let mut process = Command::new(env::current_exe().unwrap())
            .args([
                site.test_name,
                "--exact",
                "--include-ignored",
                "--nocapture",
            ])
            .env("TEST_CHILD_DIR", site.dir())
            .env("TEST_CHILD_SEED", seed.to_string())
            // So that the folder which a killed child leaves is removed with ours.
            .envs(["TMPDIR", "TEST_DAX_DIR"].map(|name| (name, site.dir())))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Child {
            output: BufReader::new(process.stdout.take().unwrap()),
            process,
        }
    }

    /// In a child, its handle and seed.
    fn part() -> Option<(Cache, u64)> {
        let options = Options::new(env::var_os("TEST_CHILD_DIR")?).with_size(POOL);
        Some((
            Cache::open(options).unwrap(),
            env::var("TEST_CHILD_SEED").unwrap().parse().unwrap(),
        ))
    }

    fn wait_until_ready(&mut self) {
        assert!(
            (&mut self.output)
                .lines()
                .any(|line| line.unwrap().contains(READY))
        );
    }

    fn kill(mut self) {
        self.process.kill().unwrap();
        assert_eq!(
            self.process.wait().unwrap().signal(),
            Some(9),
            "the child failed by itself"
        );
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn bytes_of(number: u64) -> u64 {
    1 + number * 7919 % (200 * KIB)
}

fn pinned_label() -> Label {
    Label::new("result", "rows")
}

/// The pinned value must be one whole version of those that `load` writes.
fn check_pin(cache: &Cache) {
    let parts = cache
        .get_pinned(key(u64::MAX), &pinned_label())
        .unwrap()
        .expect("the pin is there");
    assert!((0..4).any(|version| parts == value(version, 100 * KIB)));
}

fn pin(cache: &Cache, version: u64) -> Result<(), Error> {
    cache.pin(
        key(u64::MAX),
        &pinned_label(),
        value(version % 4, 100 * KIB),
    )
}

/// One lookup a step in a drifting set of keys, with pins and clears between.
/// Some values stay held for a while, and must not change.
fn load(cache: &Cache, seed: u64, steps: u64) {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut held = VecDeque::new();
    for step in 0..steps {
        let number = step / 4 + rng.random_range(0..20) * rng.random_range(1..8);
        if rng.random_bool(0.8) {
            read_through(cache, number, bytes_of(number));
        } else if let Some(parts) = cache.get(key(number), &label()) {
            held.push_back((number, parts));
        }
        if held.len() > 4 {
            let (number, parts) = held.pop_front().unwrap();
            assert!(
                parts == value(number, bytes_of(number)),
                "held value {number} changed"
            );
        }
        match rng.random_range(0..1000) {
            0 => drop(cache.clear().unwrap()),
            1..20 => pin(cache, step).unwrap(),
            20..60 => check_pin(cache),
            60..300 => cache.flush(),
            _ => {}
        }
    }
}

pub(crate) fn handles_see_each_others_changes(site: &Site) {
    let (first, second) = (site.open(POOL), site.reopen());
    pass(&first, 0..10, KIB);
    assert_eq!(pass(&second, 0..20, KIB), 0.5);
    second.clear().unwrap();
    assert!(!first.contains(key(0)));

    // More changes than the journal keeps.
    for _ in 0..3 {
        second.clear().unwrap();
        pass(&second, 0..500, KIB);
    }
    assert_eq!(pass(&first, 0..1000, KIB), 0.5);
    assert_eq!(pass(&second, 0..1000, KIB), 1.0);
}

pub(crate) fn a_pin_being_replaced_is_never_absent(site: &Site) {
    let (writer, reader) = (site.open(POOL), site.reopen());
    pin(&writer, 0).unwrap();
    thread::scope(|scope| {
        let writing = scope.spawn(|| (0..200).for_each(|version| pin(&writer, version).unwrap()));
        while !writing.is_finished() {
            check_pin(&reader);
        }
    });
}

pub(crate) fn several_processes_share_a_pool(site: &Site) {
    const STEPS: u64 = 1500;
    if let Some((cache, seed)) = Child::part() {
        pin(&cache, 0).unwrap();
        return load(&cache, seed, STEPS);
    }
    // They also race to create the pool.
    for mut child in [0, 1, 2].map(|seed| Child::spawn(site, seed)) {
        assert!(child.process.wait().unwrap().success());
    }
    let cache = site.open(POOL);
    let status = status_of(&cache, &label());
    assert_eq!(status.hits + status.misses, 3 * STEPS);
    assert!(status.hits > 0 && status.evictions > 0, "{status:?}");
    assert_eq!(cache.verify().unwrap().damaged, []);
}

pub(crate) fn a_killed_reader_holds_nothing(site: &Site) {
    if let Some((cache, _)) = Child::part() {
        let _held = cache.get(key(0), &label()).unwrap();
        println!("{READY}");
        io::stdin().read_to_end(&mut Vec::new()).unwrap();
        return;
    }
    let cache = site.open(POOL);
    pass(&cache, 0..1, 5 * MIB);
    let mut child = Child::spawn(site, 0);
    child.wait_until_ready();
    let pin_over_it = || cache.pin(key(1), &label(), value(1, 5 * MIB));
    assert!(matches!(pin_over_it(), Err(Error::NoRoom { .. })));

    child.kill();
    pin_over_it().unwrap();
}

pub(crate) fn kill_under_load_corrupts_nothing(site: &Site) {
    if let Some((cache, seed)) = Child::part() {
        load(&cache, seed, 20);
        println!("{READY}");
        return load(&cache, seed, 1_000_000);
    }
    let survivor = site.open(POOL);
    pin(&survivor, 0).unwrap();
    let mut rng = StdRng::seed_from_u64(9);
    for round in 0..12 {
        let mut children = [0, 1].map(|child| Child::spawn(site, round * 2 + child));
        children.iter_mut().for_each(Child::wait_until_ready);
        for child in children {
            thread::sleep(Duration::from_micros(rng.random_range(0..30_000)));
            child.kill();
        }
        for cache in [&survivor, &site.reopen()] {
            check_pin(cache);
            load(cache, round, 30);
            assert_eq!(cache.verify().unwrap().damaged, []);
        }
    }
    survivor.remove(|_| true).unwrap();
    survivor
        .pin(key(0), &label(), value(0, 7 * MIB + 512 * KIB))
        .expect("no space was lost");
}
