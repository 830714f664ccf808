//! The spool, in an ordinary folder, on a DAX file system and on a devdax device.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, iter, thread};

use bytes::Bytes;
use memmap2::MmapOptions;
use nearside_pmem_cache::{Cache, Error, Medium, Options, Spool};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::disk::Tmpfs;
use crate::support::{KIB, MIB, Site, dax_device, pass, small_dax_turn, value};

struct Place<'a> {
    path: &'a Path,
    medium: Medium,
    is_device: bool,
    test_name: &'static str,
}

impl Place<'_> {
    fn folder(site: &Site) -> Place<'_> {
        Place {
            path: site.dir(),
            medium: site.medium,
            is_device: false,
            test_name: site.test_name,
        }
    }

    fn open(&self, size: u64) -> Spool {
        let spool = Spool::open(self.path, size).unwrap();
        assert_eq!(
            (spool.medium(), spool.is_device(), spool.capacity()),
            (self.medium, self.is_device, size)
        );
        spool
    }
}

macro_rules! conformance {
    ($($test:ident),* $(,)?) => {
        mod file_conformance {
            use super::*;
            $(#[test]
            fn $test() {
                let name = concat!("spool::file_conformance::", stringify!($test));
                super::$test(&Place::folder(&Site::on_file(name)));
            })*
        }

        mod dax_conformance {
            use super::*;
            $(#[test]
            #[ignore = "needs libpmem and a DAX file system in TEST_DAX_DIR, as in .ci/guest"]
            fn $test() {
                let name = concat!("spool::dax_conformance::", stringify!($test));
                super::$test(&Place::folder(&Site::on_dax("TEST_DAX_DIR", name)));
            })*
        }

        mod dax_device_conformance {
            use super::*;
            $(#[test]
            #[ignore = "needs libpmem and a blank devdax device in TEST_DAX_DEVICE, as in .ci/guest"]
            fn $test() {
                let (device, _turn) = dax_device();
                super::$test(&Place {
                    path: &device,
                    medium: Medium::Dax,
                    is_device: true,
                    test_name: concat!("spool::dax_device_conformance::", stringify!($test)),
                });
            })*
        }
    };
}

conformance![
    bodies_come_back_aligned_and_outlive_the_handle,
    a_full_spool_refuses_until_the_last_slice_is_dropped,
    churn_from_several_threads_damages_nothing,
    a_killed_process_leaves_nothing,
];

fn body(number: u64, bytes: u64) -> Vec<u8> {
    value(number, bytes).concat()
}

fn fill(spool: &Spool, body: &[u8]) -> Vec<Bytes> {
    iter::from_fn(|| spool.put(body)).collect()
}

fn bodies_come_back_aligned_and_outlive_the_handle(place: &Place) {
    let spool = place.open(4 * MIB);
    let sizes = [0, 1, 63, 64, 65, 4097, MIB + 1];
    let stored = sizes.map(|bytes| spool.put(&body(bytes, bytes)).unwrap());
    drop(spool);
    for (bytes, stored) in iter::zip(sizes, stored) {
        assert!(stored == body(bytes, bytes));
        assert_eq!(stored.as_ptr().addr() % 64, 0);
    }
}

fn a_full_spool_refuses_until_the_last_slice_is_dropped(place: &Place) {
    let spool = place.open(MIB);
    assert_eq!(spool.put(&body(0, MIB + 1)), None);
    let quarter = body(1, MIB / 4);
    let mut held = fill(&spool, &quarter);
    assert_eq!((held.len(), spool.used_bytes()), (4, MIB));

    let slice = held.remove(1).slice(10..20);
    assert_eq!(spool.put(b"x"), None);
    drop(slice);
    assert!(spool.put(&quarter).is_some());
    drop(held);
    assert_eq!(spool.used_bytes(), 0);
    assert!(spool.put(&body(2, MIB)).is_some());
}

fn churn_from_several_threads_damages_nothing(place: &Place) {
    let spool = place.open(20 * MIB);
    let source = body(0, 2 * MIB);
    let churn = |seed| {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut held = Vec::new();
        for _ in 0..200 {
            let body = &source[rng.random_range(..MIB as usize)..];
            let body = &body[..rng.random_range(..MIB as usize)];
            held.extend(spool.put(body).map(|stored| (stored, body)));
            let keep = if rng.random_ratio(1, 40) { 0 } else { 16 };
            while held.len() > keep {
                let (stored, body) = held.swap_remove(rng.random_range(..held.len()));
                assert!(stored == body, "seed {seed}");
            }
        }
    };
    thread::scope(|scope| {
        for seed in 0..3 {
            scope.spawn(move || churn(seed));
        }
    });
    assert_eq!(spool.used_bytes(), 0);
    assert!(spool.put(&vec![1; 20 * MIB as usize]).is_some());
}

fn a_killed_process_leaves_nothing(place: &Place) {
    fill_in_a_child_and_kill_it(place, 4 * MIB);
    if !place.is_device {
        assert_eq!(fs::read_dir(place.path).unwrap().count(), 0);
    }
    assert_eq!(fill(&place.open(4 * MIB), &body(0, MIB)).len(), 4);
}

/// The child runs its parent's test again, and never returns from here.
fn fill_in_a_child_and_kill_it(place: &Place, size: u64) {
    const FULL: &str = "the spool is full";
    if let Some(path) = env::var_os("TEST_CHILD_DIR") {
        let _held = fill(&Spool::open(path.as_ref(), size).unwrap(), &body(0, MIB));
        println!("{FULL}");
        io::stdin().read_to_end(&mut Vec::new()).unwrap();
        panic!("the child was not killed");
    }
    let folders = ["TMPDIR", "TEST_DAX_DIR", "TEST_SMALL_DAX_DIR"];
    // So that the folder which the child leaves is removed with ours.
    let scratch = Site::on_file("");
    let mut child = Command::new(env::current_exe().unwrap())
        .args([place.test_name, "--exact"])
        .args(["--include-ignored", "--nocapture"])
        .env("TEST_CHILD_DIR", place.path)
        .envs(folders.map(|name| (name, scratch.dir())))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
    let is_full = output.any(|line| line.unwrap().contains(FULL));
    let is_shared = Spool::open(place.path, size).is_ok();
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(is_full);
    assert_eq!(is_shared, !place.is_device);
}

/// The disk space of the nameless files that this process has open in `dir`.
fn disk_bytes(dir: &Path) -> u64 {
    let dir = dir.canonicalize().unwrap();
    fs::read_dir("/proc/self/fd")
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .find(|link| fs::read_link(link).is_ok_and(|file| file.parent() == Some(&dir)))
        .map_or(0, |link| fs::metadata(link).unwrap().blocks() * 512)
}

fn blocks_follow_use(site: &Site) {
    let spool = Place::folder(site).open(1024 * MIB);
    assert!(disk_bytes(site.dir()) < MIB);
    let body = body(0, MIB);
    for _ in 0..2 {
        let held: Vec<_> = (0..41).map(|_| spool.put(&body).unwrap()).collect();
        assert!(disk_bytes(site.dir()) >= 41 * MIB);
        assert!(held.into_iter().all(|stored| stored == body));
        assert_eq!(disk_bytes(site.dir()) / MIB, 16);
    }
    drop(spool);
    assert_eq!(disk_bytes(site.dir()), 0);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux punches holes")]
fn an_empty_spool_keeps_only_its_first_blocks() {
    blocks_follow_use(&Site::on_file(""));
}

#[test]
#[ignore = "needs libpmem and a DAX file system in TEST_DAX_DIR, as in .ci/guest"]
fn dax_an_empty_spool_keeps_only_its_first_blocks() {
    blocks_follow_use(&Site::on_dax("TEST_DAX_DIR", ""));
}

#[test]
fn a_missing_folder_is_made_and_a_bad_place_or_size_is_an_error() {
    let site = Site::on_file("");
    assert!(Spool::open(&site.dir().join("a/b"), MIB).is_ok());
    fs::write(site.pool(), "a file").unwrap();
    assert!(refusal(&site.pool(), MIB).contains("cannot open the spool at"));
    for size in [0, u64::MAX] {
        assert!(refusal(site.dir(), size).contains("from 4 KiB to 64 TiB"));
    }
}

fn refusal(path: &Path, size: u64) -> String {
    Spool::open(path, size).unwrap_err().to_string()
}

/// The disk has 32 MiB, and was full once already when a process was killed.
fn fill_the_disk(site: &Site) {
    let place = Place::folder(site);
    fill_in_a_child_and_kill_it(&place, 1024 * MIB);
    let spool = place.open(1024 * MIB);
    let body = body(0, MIB);
    for _ in 0..2 {
        let held = fill(&spool, &body);
        assert!((16..=32).contains(&held.len()), "{}", held.len());
        assert_eq!(spool.used_bytes(), held.len() as u64 * MIB);
        assert!(held.iter().all(|stored| *stored == body));
    }
}

#[test]
#[ignore = "mounts a tmpfs, which needs root"]
fn root_a_full_disk_is_no_room() {
    let mut disk = env::var_os("TEST_CHILD_DIR")
        .is_none()
        .then(|| Tmpfs::mount("size=32m"));
    let mut unmounted = Site::on_file("");
    let site = disk.as_mut().map_or(&mut unmounted, |disk| &mut disk.0);
    site.test_name = "spool::root_a_full_disk_is_no_room";
    fill_the_disk(site);
}

#[test]
#[ignore = "needs libpmem and a 32 MiB DAX file system in TEST_SMALL_DAX_DIR, as in .ci/guest"]
fn dax_a_full_disk_is_no_room() {
    let _turn = small_dax_turn();
    let name = "spool::dax_a_full_disk_is_no_room";
    fill_the_disk(&Site::on_dax("TEST_SMALL_DAX_DIR", name));
}

#[test]
#[ignore = "needs libpmem and a blank devdax device in TEST_DAX_DEVICE, as in .ci/guest"]
fn dax_a_device_serves_one_spool_or_one_cache() {
    let (device, _turn) = dax_device();
    let spool = Spool::open(&device, 1 << 40).unwrap();
    assert!((100 * MIB..128 * MIB).contains(&spool.capacity()));
    let whole = spool.put(&vec![7; spool.capacity() as usize]).unwrap();
    drop(spool);
    assert!(refusal(&device, MIB).contains("another spool"));
    assert!(matches!(
        Cache::open(Options::new(&device)),
        Err(Error::DeviceHasSpool { .. })
    ));
    drop(whole);

    let cache = Cache::open(Options::new(&device).with_size(16 * MIB)).unwrap();
    assert_eq!(pass(&cache, 0..4, 100 * KIB), 0.0);
    assert_eq!(pass(&cache, 0..4, 100 * KIB), 1.0);
    drop(cache);
    assert!(refusal(&device, MIB).contains("holds a cache pool"));

    let file = File::options().read(true).write(true).open(&device);
    let mut options = MmapOptions::new();
    // SAFETY: the device is this test's, and no cache or spool has it open.
    let mut start = unsafe { options.len(2 * MIB as usize).map_mut(&file.unwrap()) }.unwrap();
    start.fill(1);
    assert!(refusal(&device, MIB).contains("not blank"));
    start.fill(0);
}
