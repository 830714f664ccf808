//! Deletion vectors.

use roaring::RoaringTreemap;
use serde_json::{Value, json};

use super::log::{check_all, commit, file, numbers, remove, with, with_stats};
use crate::lake::Lake;
use crate::query::{assert_mentions, expect, failure, open};

/// The file that the UUID of all zeros names, with the prefix `ab`.
const RELATIVE: &str = "t/ab/deletion_vector_00000000-0000-0000-0000-000000000000.bin";

fn z85(bytes: &[u8]) -> String {
    let digits =
        b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";
    let mut text = String::new();
    for chunk in bytes.chunks(4) {
        let mut padded = [0; 4];
        padded[..chunk.len()].copy_from_slice(chunk);
        let word = u32::from_be_bytes(padded);
        for place in (0..5).rev() {
            text.push(char::from(digits[(word / 85_u32.pow(place) % 85) as usize]));
        }
    }
    text
}

fn bitmap(rows: &RoaringTreemap) -> Vec<u8> {
    let mut bytes = 1_681_511_377_u32.to_le_bytes().to_vec();
    rows.serialize_into(&mut bytes).unwrap();
    bytes
}

pub(super) fn inline(rows: impl IntoIterator<Item = u64>) -> Value {
    let rows: RoaringTreemap = rows.into_iter().collect();
    let bytes = bitmap(&rows);
    json!({"storageType": "i", "pathOrInlineDv": z85(&bytes), "sizeInBytes": bytes.len(), "cardinality": rows.len()})
}

/// Appends a vector to `stored`, and describes it as a part of the file at `place`.
pub(super) fn stored(
    stored: &mut Vec<u8>,
    (storage_type, place): (&str, &str),
    rows: impl IntoIterator<Item = u64>,
) -> Value {
    let rows: RoaringTreemap = rows.into_iter().collect();
    let (bytes, offset) = (bitmap(&rows), stored.len());
    stored.extend((bytes.len() as u32).to_be_bytes());
    stored.extend(&bytes);
    stored.extend(crc32fast::hash(&bytes).to_be_bytes());
    json!({
        "storageType": storage_type,
        "pathOrInlineDv": place,
        "offset": offset,
        "sizeInBytes": bytes.len(),
        "cardinality": rows.len(),
    })
}

/// The 300 numbers from `first` on, with bounds that take no notice of deletes.
async fn three_hundred(lake: &Lake, first: i64) -> Value {
    let query = format!("SELECT value + {first} AS n FROM range(300)");
    let stats = json!({
        "numRecords": 300,
        "minValues": {"n": first},
        "maxValues": {"n": first + 299},
        "nullCount": {"n": 0},
        "tightBounds": false,
    });
    with_stats(file(lake, &format!("{first}.parquet"), &query).await, stats)
}

#[tokio::test]
async fn deleted_rows_appear_on_no_path() {
    let lake = Lake::new();
    let mut files = vec![];
    for first in [0, 1000, 2000, 3000] {
        files.push(three_hundred(&lake, first).await);
    }
    commit(
        &lake,
        0,
        &[&numbers(&["deletionVectors"])[..], &files[..]].concat(),
    );
    let (mut bytes, relative) = (vec![1], format!("ab{}", z85(&[0; 16])));
    let absolute = format!("file://{}", lake.path(RELATIVE).display());
    // These leave 298 and 299, 1150, nothing, and 3000.
    let vectors = [
        stored(&mut bytes, ("u", &relative), 0..298),
        stored(&mut bytes, ("u", &relative), (0..150).chain(151..300)),
        stored(&mut bytes, ("p", &absolute), 0..300),
        inline(1..300),
    ];
    lake.write_bytes(RELATIVE, &bytes);
    let mut actions: Vec<_> = files.iter().map(remove).collect();
    for (file, vector) in files.into_iter().zip(vectors) {
        actions.push(with(file, "deletionVector", vector));
    }
    commit(&lake, 1, &actions);
    let cases: &[(&str, &[&str])] = &[
        ("SELECT n FROM t", &["1150", "298", "299", "3000"]),
        ("SELECT count(*), count(n) FROM t", &["4|4"]),
        ("SELECT min(n), max(n) FROM t", &["298|3000"]),
        (
            "SELECT n % 2, sum(n) FROM t WHERE n > 5 GROUP BY 1",
            &["0|4448", "1|299"],
        ),
        ("SELECT sum(n) FROM (SELECT n FROM t LIMIT 4)", &["4747"]),
        ("SELECT n FROM t ORDER BY n DESC LIMIT 1", &["3000"]),
        ("SELECT n FROM t WHERE n BETWEEN 1100 AND 2999", &["1150"]),
        ("SELECT a.n FROM t a JOIN t b ON a.n = b.n + 1", &["299"]),
        ("SELECT count(*) FROM t VERSION AS OF 0", &["1200"]),
    ];
    check_all(&lake, cases).await;
}

#[tokio::test]
async fn a_later_vector_replaces_the_earlier_one() {
    let lake = Lake::new();
    let whole = three_hundred(&lake, 0).await;
    let first = with(whole.clone(), "deletionVector", inline([0]));
    let [protocol, metadata] = numbers(&["deletionVectors"]);
    commit(&lake, 0, &[protocol, metadata, first.clone()]);
    let session = open(lake.caching()).await;
    let sql = "SELECT count(*), min(n), max(n) FROM t";
    expect(&session, sql, &["299|1|299"]).await;
    let second = with(whole.clone(), "deletionVector", inline([0, 1, 299]));
    commit(&lake, 1, &[remove(&first), second.clone()]);
    expect(&session, sql, &["297|2|298"]).await;
    commit(&lake, 2, &[whole, remove(&second)]);
    expect(&session, sql, &["300|0|299"]).await;
}

#[tokio::test]
async fn a_vector_that_cannot_be_trusted_is_an_error() {
    type Damage = fn(&mut Vec<u8>, &mut Value);
    let cases: [(Damage, &str); 4] = [
        (|bytes, _| bytes[30] ^= 1, "is damaged"),
        (|bytes, _| bytes.truncate(20), "is damaged"),
        (
            |_, vector| vector["cardinality"] = json!(7),
            "deletes 7 rows",
        ),
        (
            |_, vector| vector["storageType"] = json!("x"),
            "of type 'x'",
        ),
    ];
    for (damage, message) in cases {
        let (lake, mut bytes) = (Lake::new(), vec![1]);
        let mut vector = stored(&mut bytes, ("u", &format!("ab{}", z85(&[0; 16]))), [1, 5]);
        damage(&mut bytes, &mut vector);
        lake.write_bytes(RELATIVE, &bytes);
        let file = with(three_hundred(&lake, 0).await, "deletionVector", vector);
        let [protocol, metadata] = numbers(&["deletionVectors"]);
        commit(&lake, 0, &[protocol, metadata, file]);
        let session = open(lake.uncached()).await;
        assert_mentions(failure(&session, "SELECT n FROM t").await, message);
    }
}
