//! Gives each row group the same worker in every query, so that the workers' caches add up.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// A worker takes no more row groups once it has this many times an even share of a table's rows.
const MAX_LOAD: f64 = 1.005;

/// For each of a table's row groups, given as its key and its rows, the position of its worker.
///
/// Each goes to the worker that ranks highest for it by rendezvous hashing and
/// still has room. So a worker that comes or goes moves little more than its share.
pub(super) fn owners(groups: &[(u64, usize)], workers: &[String]) -> Vec<usize> {
    let seeds: Vec<u64> = workers
        .iter()
        .map(|name| xxh3_64(name.as_bytes()))
        .collect();
    let rows: usize = groups.iter().map(|(_, rows)| rows).sum();
    let room = rows as f64 / workers.len() as f64 * MAX_LOAD;
    // By key, so that those that find their worker full are not all at the table's end.
    let mut order: Vec<usize> = (0..groups.len()).collect();
    order.sort_by_key(|&group| groups[group].0);

    let (mut loads, mut owners) = (vec![0; workers.len()], vec![0; groups.len()]);
    for group in order {
        let (key, rows) = groups[group];
        let open = (0..workers.len()).filter(|&worker| (loads[worker] as f64) < room);
        let rank = |&worker: &usize| xxh3_64_with_seed(&key.to_le_bytes(), seeds[worker]);
        owners[group] = open.max_by_key(rank).unwrap_or(0);
        loads[owners[group]] += rows;
    }
    owners
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placed(groups: &[(u64, usize)], workers: &[&str]) -> Vec<String> {
        let workers: Vec<String> = workers.iter().map(|&name| name.to_owned()).collect();
        owners(groups, &workers)
            .into_iter()
            .map(|owner| workers[owner].clone())
            .collect()
    }

    fn table(seed: u64, count: u64) -> Vec<(u64, usize)> {
        let key = |index: u64| xxh3_64_with_seed(&index.to_le_bytes(), seed);
        (0..count)
            .map(|index| (key(index), 500 + key(index) as usize % 1000))
            .collect()
    }

    #[test]
    fn no_worker_has_much_more_than_its_share() {
        for (seed, count) in [(1, 1), (2, 3), (3, 50), (4, 2000)] {
            let (groups, workers) = (table(seed, count), ["a", "b", "c"]);
            let owners = placed(&groups, &workers);
            let share = groups.iter().map(|group| group.1).sum::<usize>() as f64 / 3.0;
            for worker in workers {
                let own = groups
                    .iter()
                    .zip(&owners)
                    .filter(|(_, owner)| *owner == worker);
                let rows: usize = own.map(|(group, _)| group.1).sum();
                assert!(
                    rows as f64 <= share * MAX_LOAD + 1500.0,
                    "{rows} of {share}"
                );
            }
        }
    }

    #[test]
    fn the_order_of_the_workers_does_not_matter() {
        let groups = table(5, 300);
        assert_eq!(
            placed(&groups, &["a", "b", "c"]),
            placed(&groups, &["c", "a", "b"])
        );
    }

    #[test]
    fn a_fourth_worker_moves_little_more_than_a_quarter() {
        for seed in 0..20 {
            let groups = table(seed, 600);
            let (before, after) = (
                placed(&groups, &["a", "b", "c"]),
                placed(&groups, &["a", "b", "c", "d"]),
            );
            let moved = before.iter().zip(&after).filter(|(a, b)| a != b).count();
            assert!((120..=210).contains(&moved), "{moved}");
        }
    }
}
