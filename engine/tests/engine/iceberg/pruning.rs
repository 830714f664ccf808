//! Files and manifests that cannot match are not read. Each test empties those.

use iceberg::spec::{Datum, Literal};
use serde_json::json;

use super::table::{File, Table, check_once, column, plain_columns};
use crate::lake::Lake;

/// A file's one value as text and its partition value. A file without a value must be pruned.
type Partition = (Option<&'static str>, Option<Literal>);

fn read(value: &'static str, partition: Literal) -> Partition {
    (Some(value), Some(partition))
}

fn pruned(partition: Literal) -> Partition {
    (None, Some(partition))
}

/// Every file with a value matches `filter`. They are in one manifest, and then each in its own.
async fn check_pruning(of: &str, transform: &str, filter: &str, partitions: &[Partition]) {
    let stored = match of {
        "date" => "Date32",
        "timestamp" => "Timestamp(Microsecond, None)",
        "timestamp_ns" => "Timestamp(Nanosecond, None)",
        "int" => "Int32",
        "long" => "Int64",
        "double" => "Float64",
        "decimal(9, 2)" => "Decimal128(9, 2)",
        _ => "Utf8",
    };
    let lake = Lake::new();
    let mut table = Table::new(&lake, &[column(1, "id", "long"), column(2, "c", of)]);
    table.partition_by(transform, 2);
    let (mut files, mut expected) = (vec![], vec![]);
    for (id, (value, partition)) in partitions.iter().enumerate() {
        let query = format!(
            "SELECT {id}, arrow_cast({}, '{stored}')",
            value.unwrap_or("NULL")
        );
        let file = File::data(&lake, &id.to_string(), &[1, 2], &query).await;
        files.push(file.in_partition(partition.clone()));
        match value {
            Some(_) => expected.push(id.to_string()),
            None => lake.write_bytes(&format!("t/data/{id}"), b""),
        }
    }
    table.commit(&files).await;
    table.manifests.clear();
    for (position, (value, partition)) in partitions.iter().enumerate() {
        table.commit(&files[position..=position]).await;
        // A summary without bounds rules nothing out.
        if value.is_none() && partition.is_some() {
            lake.write_bytes(&format!("t/metadata/{}-data.avro", position + 2), b"");
        }
    }
    let by_files = format!("SELECT id FROM t VERSION AS OF 101 WHERE {filter}");
    let by_manifests = format!("SELECT id FROM t WHERE {filter}");
    let expected = expected.join(" ");
    let cases = [&by_files, &by_manifests].map(|sql| (sql.as_str(), expected.as_str()));
    check_once(&lake, &cases).await;
}

#[tokio::test]
async fn years_and_months_prune_to_their_last_instant() {
    let years = [
        pruned(Literal::int(52)),
        read("'2023-12-31'", Literal::int(53)),
        read("'2024-01-01'", Literal::int(54)),
        pruned(Literal::int(55)),
        (None, None),
    ];
    check_pruning(
        "date",
        "year",
        "c BETWEEN '2023-12-31' AND '2024-12-31'",
        &years,
    )
    .await;
    let months = [
        pruned(Literal::int(648)),
        read("'2024-02-29T23:59:59.999999999'", Literal::int(649)),
    ];
    check_pruning(
        "timestamp_ns",
        "month",
        "c > '2024-02-29 23:59:59.999999'",
        &months,
    )
    .await;
}

#[tokio::test]
async fn days_and_hours_prune_before_1970_too() {
    let days = [
        pruned(Literal::date(-2)),
        read("'1969-12-31T12:00:00'", Literal::date(-1)),
        // Where old versions of Java put it.
        read("'1969-12-31T13:00:00'", Literal::date(0)),
        pruned(Literal::date(1)),
    ];
    check_pruning(
        "timestamp",
        "day",
        "c >= '1969-12-31' AND c < '1970-01-01'",
        &days,
    )
    .await;
    let hours = [
        pruned(Literal::int(24)),
        read("'1970-01-02T01:00:00'", Literal::int(25)),
        pruned(Literal::int(26)),
    ];
    check_pruning("timestamp", "hour", "c = '1970-01-02 01:00:00'", &hours).await;
}

#[tokio::test]
async fn truncated_values_prune() {
    let numbers = [
        pruned(Literal::int(-20)),
        read("-1", Literal::int(-10)),
        read("9", Literal::int(0)),
        pruned(Literal::int(10)),
        // Truncating it wraps around.
        read("-2147483648", Literal::int(2_147_483_646)),
    ];
    let filter = "c BETWEEN -1 AND 9 OR c < -2000000000";
    check_pruning("int", "truncate[10]", filter, &numbers).await;
    let texts = [
        pruned(Literal::string("aa")),
        read("'iceberg'", Literal::string("ic")),
        pruned(Literal::string("i")),
        pruned(Literal::string("j")),
    ];
    check_pruning("string", "truncate[2]", "c > 'ice' AND c < 'id'", &texts).await;
}

#[tokio::test]
async fn buckets_prune_for_equality() {
    // The hashes are those in the specification's appendix.
    for (of, value, filter, bucket) in [
        ("long", "34", "c IN (34, 34, 34, 34, 34)", 3),
        ("string", "'iceberg'", "'iceberg' = c", 9),
        ("decimal(9, 2)", "'14.20'", "c = 14.20", 3),
        ("date", "'2017-11-16'", "c = '2017-11-16'", 10),
    ] {
        let buckets = [
            read(value, Literal::int(bucket)),
            pruned(Literal::int(bucket + 1)),
        ];
        check_pruning(of, "bucket[16]", filter, &buckets).await;
    }
}

#[tokio::test]
async fn buckets_keep_what_another_condition_may_match() {
    let both = [read("34", Literal::int(3)), read("1", Literal::int(4))];
    check_pruning("long", "bucket[16]", "c = 34 OR id = 1", &both).await;
    check_pruning("long", "bucket[16]", "c NOT IN (2, 3, 4, 5, 6)", &both).await;
    let nulls = [(Some("NULL"), None), pruned(Literal::int(3))];
    check_pruning("long", "bucket[16]", "c IS NULL", &nulls).await;
}

#[tokio::test]
async fn nan_and_void_partitions_are_kept() {
    let nan = [
        read("'NaN'", Literal::double(f64::NAN)),
        read("7", Literal::double(7.0)),
    ];
    check_pruning("double", "identity", "c > 5", &nan).await;
    check_pruning("long", "void", "c = 1", &[(Some("1"), None)]).await;
}

#[tokio::test]
async fn bounds_prune_after_a_promotion_and_when_they_are_cut_short() {
    let lake = Lake::new();
    let mut table = Table::new(
        &lake,
        &[column(1, "id", "int"), column(2, "name", "string")],
    );
    let a = File::values(&lake, "a", "(1::INT, 'iceberg')").await;
    let b = File::values(&lake, "b", "(-5::INT, 'other')").await;
    let c = File::values(&lake, "c", "(1::INT, 'zebra')").await;
    let files = [
        a.with_bounds(2, Datum::string("ic"), Datum::string("id")),
        b.with_bounds(1, Datum::int(-5), Datum::int(-5)),
        c.with_bounds(2, Datum::string("ze"), Datum::string("zf")),
    ];
    table.commit(&files).await;
    table.set_columns(&plain_columns());
    table.save();
    lake.write_bytes("t/data/b", b"");
    lake.write_bytes("t/data/c", b"");
    let sql = "SELECT id FROM t WHERE id > 0 AND name = 'iceberg'";
    check_once(&lake, &[(sql, "1")]).await;
}

#[tokio::test]
async fn each_file_is_pruned_by_its_own_spec() {
    let lake = Lake::new();
    let mut table = Table::new(&lake, &plain_columns());
    table
        .commit(&[File::values(&lake, "a", "(34, 'none')").await])
        .await;
    for (transform, name, kept, other) in [
        ("bucket[16]", "bucket", Literal::int(3), Literal::int(4)),
        (
            "truncate[10]",
            "truncate",
            Literal::long(30),
            Literal::long(40),
        ),
        ("identity", "future", Literal::long(0), Literal::long(1)),
    ] {
        table.partition_by(transform, 1);
        let file = File::values(&lake, name, &format!("(34, '{name}')")).await;
        let empty = File::values(&lake, &format!("{name}-2"), "(0, 'other')").await;
        table
            .commit(&[file.in_partition(kept), empty.in_partition(other)])
            .await;
    }
    table.metadata["partition-specs"][3]["fields"][0]["transform"] = json!("zorder[2]");
    table.save();
    lake.write_bytes("t/data/bucket-2", b"");
    lake.write_bytes("t/data/truncate-2", b"");
    let sql = "SELECT name FROM t WHERE id = 34";
    check_once(&lake, &[(sql, "bucket future none truncate")]).await;
}
