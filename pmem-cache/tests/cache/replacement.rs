//! What a full pool keeps. An 8 MiB pool takes about 245 of these values.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::{KIB, MIB, Site, key, label, pass, read_through, status_of, value};

const POOL: u64 = 8 * MIB;
const VALUE: u64 = 32 * KIB;

pub(crate) fn a_scan_leaves_the_hot_set(site: &Site) {
    let cache = site.open(POOL);
    pass(&cache, 0..200, VALUE);
    assert_eq!(pass(&cache, 0..200, VALUE), 1.0);
    pass(&cache, 1000..6000, VALUE);
    assert_eq!(pass(&cache, 0..200, VALUE), 1.0);
}

pub(crate) fn a_loop_over_more_than_the_pool_mostly_hits(site: &Site) {
    let cache = site.open(POOL);
    let values = POOL / VALUE * 5 / 4;
    pass(&cache, 0..values, VALUE);
    // Long enough for demand to be halved twice.
    for lap in 0..15 {
        let hits = pass(&cache, 0..values, VALUE);
        assert!(hits > 0.75, "lap {lap} hit {hits}");
    }
}

pub(crate) fn a_new_hot_set_displaces_the_old(site: &Site) {
    let cache = site.open(POOL);
    for _ in 0..30 {
        pass(&cache, 0..240, VALUE);
    }
    let laps = (1..=20).find(|_| pass(&cache, 1000..1200, VALUE) == 1.0);
    assert!(laps.is_some_and(|laps| laps > 3), "it took {laps:?} laps");
    assert!(status_of(&cache, &label()).evictions >= 190);
}

pub(crate) fn would_admit_agrees_with_offer(site: &Site) {
    let cache = site.open(POOL);
    assert!(cache.would_admit(key(0), VALUE));
    assert!(!cache.would_admit(key(0), POOL));
    pass(&cache, 0..300, VALUE);

    let other = site.reopen();
    let outcomes = [(); 3].map(|()| {
        assert_eq!(other.get(key(1000), &label()), None);
        let guess = other.would_admit(key(1000), VALUE);
        other.offer(key(1000), &label(), value(1000, VALUE));
        other.flush();
        (guess, other.contains(key(1000)))
    });
    assert_eq!(outcomes, [(false, false), (false, false), (true, true)]);
}

/// The policy's own test does this with entries of up to 64 MiB, and no I/O.
pub(crate) fn churn_keeps_the_pool_full(site: &Site) {
    let cache = site.open(32 * MIB);
    let mut rng = StdRng::seed_from_u64(3);
    let mut shares = Vec::new();
    for number in 0..4000 {
        for _ in 0..rng.random_range(0..40) {
            cache.get(key(number), &label());
        }
        read_through(
            &cache,
            number,
            rng.random_range(10.0..=18.0f64).exp2() as u64,
        );
        cache.flush();
        if number > 1500 && number % 20 == 0 {
            shares.push(cache.status().unwrap().used as f64 / (32 * MIB) as f64);
        }
    }
    // The writer's timing varies, and in so small a pool a few evictions are a whole percent.
    let mean = shares.iter().sum::<f64>() / shares.len() as f64;
    assert!(
        mean >= 0.95 && shares.iter().all(|share| *share >= 0.9),
        "{shares:.3?}"
    );
    assert!(status_of(&cache, &label()).evictions > 1000);
    assert_eq!(cache.verify().unwrap().damaged, []);
}

pub(crate) fn eviction_skips_what_another_handle_holds(site: &Site) {
    let (reader, writer) = (site.open(POOL), site.reopen());
    pass(&writer, 0..300, VALUE);
    let held = reader.get(key(0), &label()).unwrap();

    for _ in 0..8 {
        pass(&writer, 1000..1300, VALUE);
    }
    assert!(writer.contains(key(0)));
    // A few others share its counter of holds.
    assert!(
        (0..300)
            .filter(|number| writer.contains(key(*number)))
            .count()
            < 5
    );
    assert!(held == value(0, VALUE));
}
