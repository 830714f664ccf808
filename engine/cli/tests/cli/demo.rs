use std::fs;

use crate::harness::{Home, Run};

#[test]
fn the_demo_shows_three_ways_and_leaves_nothing_behind() {
    let home = Home::new();
    let outcome = home.command(&["demo", "--scale", "0.005"]).run();
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    for way in ["plain", "pushed", "cached"] {
        let rows = outcome
            .stdout
            .lines()
            .filter(|line| line.contains(&format!("| {way} ")));
        let from_cache: Vec<_> = rows.map(|row| !row.ends_with(" 0 B |")).collect();
        assert_eq!(from_cache, [way == "cached"; 4], "{}", outcome.stdout);
    }
    assert_eq!(fs::read_dir(home.path("")).unwrap().count(), 0);
}

#[test]
fn the_demo_refuses_an_impossible_scale() {
    let outcome = Home::new().command(&["demo", "--scale", "0"]).run();
    assert_eq!(outcome.code, Some(1));
    assert!(
        outcome.stderr.lines().last().unwrap().contains("scale"),
        "{outcome:?}"
    );
}
