//! What it costs to open a pool, fill it, and hit in it from one thread or two.
//!
//! The pools are in the temporary folder, and the largest takes 6 GiB of it.

#![expect(missing_docs, reason = "Criterion's macros define a public function")]

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use nearside_pmem_cache::{Cache, Key, Label, Options};
use tempfile::TempDir;

const PART_BYTES: u64 = 64 << 10;

/// Entries of equal size, for a pool of the default 8 GiB.
struct Contents {
    keys: Vec<Key>,
    label: Label,
    parts: Vec<Bytes>,
}

impl Contents {
    fn new(entries: u64, parts: usize) -> Contents {
        Contents {
            keys: (0..entries)
                .map(|number| Key::of(&[&number.to_le_bytes()]))
                .collect(),
            label: Label::new("lineitem", "l_quantity"),
            parts: vec![Bytes::from(vec![7; PART_BYTES as usize]); parts],
        }
    }

    fn bytes(&self) -> u64 {
        (self.keys.len() * self.parts.len()) as u64 * PART_BYTES
    }

    fn fill(&self, dir: &TempDir) {
        let cache = open(dir);
        // In bursts that the queue can take.
        for burst in self.keys.chunks(200) {
            burst
                .iter()
                .for_each(|key| cache.offer(*key, &self.label, self.parts.clone()));
            cache.flush();
        }
    }

    fn hit<'a>(&self, cache: &Cache, keys: impl IntoIterator<Item = &'a Key>) {
        for key in keys {
            black_box(cache.get(*key, &self.label).expect("a hit"));
        }
    }
}

fn open(dir: &TempDir) -> Cache {
    Cache::open(Options::new(dir.path())).expect("a pool")
}

fn temporary_folder() -> TempDir {
    TempDir::new().expect("a temporary folder")
}

/// Times `run` alone, without its preparation or the dropping of what it returns.
fn time<S, T>(iterations: u64, prepare: impl Fn() -> S, run: impl Fn(&S) -> T) -> Duration {
    let once = |_| {
        let state = prepare();
        let start = Instant::now();
        let _outcome = run(&state);
        start.elapsed()
    };
    (0..iterations).map(once).sum()
}

fn opening(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("open");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    group.bench_function("a new pool", |bencher| {
        bencher.iter_custom(|n| time(n, temporary_folder, open))
    });
    let mut filled = None;
    group.bench_function("6 GiB in 50,000 entries", |bencher| {
        let dir = filled.get_or_insert_with(|| {
            let dir = temporary_folder();
            Contents::new(50_000, 2).fill(&dir);
            dir
        });
        bencher.iter_custom(|n| time(n, || (), |()| open(dir)));
    });
}

fn streaming(criterion: &mut Criterion) {
    let contents = Contents::new(512, 8);
    let mut group = criterion.benchmark_group("256 MiB");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    group.throughput(Throughput::Bytes(contents.bytes()));
    group.bench_function("fill", |bencher| {
        bencher.iter_custom(|n| time(n, temporary_folder, |dir| contents.fill(dir)))
    });
    group.bench_function("first use", |bencher| {
        let dir = temporary_folder();
        contents.fill(&dir);
        bencher.iter_custom(|n| {
            time(
                n,
                || open(&dir),
                |cache| contents.hit(cache, &contents.keys),
            )
        });
    });
}

/// The throughput is that of all threads together.
fn hits(criterion: &mut Criterion) {
    let (contents, dir) = (Contents::new(4096, 2), temporary_folder());
    contents.fill(&dir);
    let cache = open(&dir);
    contents.hit(&cache, &contents.keys);

    let mut group = criterion.benchmark_group("hit");
    for threads in [1, 2] {
        group.throughput(Throughput::Elements(threads as u64));
        // Like the partitions of a scan, each thread has its own entries.
        let run = |hits_each: u64| {
            thread::scope(|scope| {
                for share in contents.keys.chunks(contents.keys.len() / threads) {
                    let (contents, cache) = (&contents, &cache);
                    scope.spawn(move || {
                        contents.hit(cache, share.iter().cycle().take(hits_each as usize))
                    });
                }
            });
        };
        group.bench_function(format!("{threads} threads"), |bencher| {
            bencher.iter_custom(|n| time(1, || (), |()| run(n)))
        });
    }
}

criterion_group!(benches, opening, streaming, hits);
criterion_main!(benches);
