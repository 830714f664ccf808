//! A pool on a devdax device, which has no file system.

use std::fs::File;

use memmap2::MmapOptions;
use nearside_pmem_cache::{Cache, Error, Medium, Options, probe};

use crate::support::{KIB, MIB, dax_device, key, label, pass, value};

#[test]
#[ignore = "needs libpmem and a blank devdax device in TEST_DAX_DEVICE, as in .ci/guest"]
fn dax_device_is_formatted_only_if_blank_and_is_shared() {
    let (device, _turn) = dax_device();
    assert_eq!(probe(&device).medium, Medium::Dax);
    let file = File::options()
        .read(true)
        .write(true)
        .open(&device)
        .unwrap();
    // SAFETY: the device is this test's, which uses the mapping only while no cache is open.
    let mut start = unsafe { MmapOptions::new().len(2 * MIB as usize).map_mut(&file) }.unwrap();
    assert!(
        start.iter().all(|byte| *byte == 0),
        "the device is not blank"
    );

    start[5000] = 1;
    assert!(matches!(
        Cache::open(Options::new(&device)),
        Err(Error::NotAPool { .. })
    ));
    assert_eq!(start.iter().map(|byte| u64::from(*byte)).sum::<u64>(), 1);
    start[5000] = 0;

    let first = Cache::open(Options::new(&device).with_size(16 * MIB)).unwrap();
    let second = Cache::open(Options::new(&device)).unwrap();
    first.pin(key(0), &label(), value(0, MIB)).unwrap();
    pass(&first, 1..2, 10 * MIB);
    let held = second.get(key(1), &label()).unwrap();
    first.clear().unwrap();
    pass(&first, 2..100, 100 * KIB);
    assert!(held == value(1, 10 * MIB));
    drop((held, first, second));

    let reopened = Cache::open(Options::new(&device).with_size(32 * MIB)).unwrap();
    let status = reopened.status().unwrap();
    assert_eq!((status.medium, status.capacity), (Medium::Dax, 16 * MIB));
    assert!(reopened.get_pinned(key(0), &label()).unwrap() == Some(value(0, MIB)));
    assert_eq!(pass(&reopened, 2..20, 100 * KIB), 1.0);
    drop(reopened);
    start.fill(0);
}
