//! Appends to Iceberg tables. Iceberg's own library reads what they write.

use std::collections::HashMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::join_all;
use iceberg::TableUpdate;
use iceberg::spec::{
    DataFile, Datum, FormatVersion, Literal, Manifest, ManifestFile, ManifestList, SortOrder,
    TableMetadata, TableMetadataBuilder, UnboundPartitionSpec,
};
use nearside::Nearside;
use parking_lot::Mutex;
use serde_json::{Value, from_value, json};

use super::mock::MockCatalog;
use super::server::{Reply, Request};
use crate::lake::{Lake, without_cache};
use crate::query::{assert_mentions, expect, failure, open, rows};

const TABLE: &str = "/v1/main/namespaces/sales/tables/t";
const IDS: &str = "SELECT id FROM lake.sales.t ORDER BY id";

/// A session with a catalog, whose table is `lake.sales.t`.
struct Warehouse {
    lake: Lake,
    catalog: MockCatalog,
    session: Nearside,
}

impl Warehouse {
    async fn new() -> Self {
        let lake = Lake::new();
        let catalog = MockCatalog::start(&lake.root());
        let session = open(without_cache()).await;
        rows(&session, &catalog.attach("")).await;
        Self {
            lake,
            catalog,
            session,
        }
    }

    /// `definition` follows the table's name.
    async fn with(definition: &str) -> Self {
        let warehouse = Self::new().await;
        rows(&warehouse.session, &create(definition)).await;
        warehouse
    }

    async fn with_one_id() -> Self {
        Self::with("AS SELECT CAST(1 AS BIGINT) AS id").await
    }

    async fn insert(&self, query: &str) {
        rows(&self.session, &insert(query)).await;
    }

    fn change(&self, updates: Value) {
        change(&self.catalog.server.url, updates);
    }

    fn set(&self, properties: Value) {
        self.change(json!([{"action": "set-properties", "updates": properties}]));
    }

    /// Has `hook` answer the next commit.
    fn on_next_commit(&self, hook: impl Fn(&dyn Fn() -> Reply) -> Reply + Send + Sync + 'static) {
        let is_next = AtomicBool::new(true);
        self.catalog.intercept(move |request, carry_out| {
            match is_commit(request) && is_next.swap(false, Ordering::SeqCst) {
                true => hook(carry_out),
                false => carry_out(),
            }
        });
    }

    /// The first file of the last append.
    fn newest_file(&self) -> DataFile {
        let manifest = manifests(&self.catalog.metadata("t")).remove(0);
        let manifest = Manifest::parse_avro(&fs::read(manifest.manifest_path).unwrap()).unwrap();
        manifest.entries()[0].data_file().clone()
    }
}

fn create(definition: &str) -> String {
    format!("CREATE TABLE lake.sales.t {definition}")
}

fn insert(query: &str) -> String {
    format!("INSERT INTO lake.sales.t {query}")
}

fn is_commit(request: &Request) -> bool {
    request.method == "POST" && request.path == TABLE
}

/// Another writer's commit.
fn change(url: &str, updates: Value) {
    let body = json!({"requirements": [], "updates": updates}).to_string();
    let mut socket = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    let length = body.len();
    let request = format!("POST {TABLE} HTTP/1.1\r\ncontent-length: {length}\r\n\r\n{body}");
    socket.write_all(request.as_bytes()).unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).unwrap();
    assert_mentions(answer, "HTTP/1.1 200");
}

/// Gives the table of [`Warehouse::with_one_id`] a second column.
fn adding(column: Value) -> Value {
    let id = json!({"id": 1, "name": "id", "type": "long", "required": false});
    let schema = json!({"type": "struct", "schema-id": 1, "fields": [id, column]});
    json!([
        {"action": "add-schema", "schema": schema},
        {"action": "set-current-schema", "schema-id": -1},
    ])
}

fn manifests(table: &TableMetadata) -> Vec<ManifestFile> {
    let list = fs::read(table.current_snapshot().unwrap().manifest_list()).unwrap();
    let list = ManifestList::parse_with_version(&list, table.format_version()).unwrap();
    list.entries().to_vec()
}

#[tokio::test]
async fn appends_follow_a_table_through_every_format_version() {
    let warehouse = Warehouse::with_one_id().await;
    let staged = warehouse.catalog.metadata("t");
    let table = TableMetadataBuilder::new(
        staged.current_schema().as_ref().clone(),
        UnboundPartitionSpec::default(),
        SortOrder::unsorted_order(),
        format!("{}/old", warehouse.lake.root()),
        FormatVersion::V1,
        HashMap::new(),
    );
    let table = Arc::new(Mutex::new(table.unwrap().build().unwrap().metadata));
    let apply = |table: &mut TableMetadata, updates: Vec<TableUpdate>| {
        let mut builder = table.clone().into_builder(None);
        for update in updates {
            builder = update.apply(builder).unwrap();
        }
        *table = builder.build().unwrap().metadata;
    };
    let served = table.clone();
    // The mock makes no table of version 1, and the library gives one no branches.
    warehouse.catalog.intercept(move |request, carry_out| {
        if request.path != TABLE {
            return carry_out();
        }
        let mut table = served.lock();
        if is_commit(request) {
            let body: Value = serde_json::from_slice(&request.body).unwrap();
            let retention = json!(table.current_snapshot_id().map(|_| 7));
            assert_eq!(body["updates"][1]["min-snapshots-to-keep"], retention);
            apply(&mut table, from_value(body["updates"].clone()).unwrap());
        }
        let mut metadata = serde_json::to_value(&*table).unwrap();
        if let Some(id) = table.current_snapshot_id() {
            let main = json!({"type": "branch", "snapshot-id": id, "min-snapshots-to-keep": 7});
            metadata["refs"] = json!({"main": main});
        }
        Reply::json(json!({"metadata": metadata}))
    });
    let upgrade = |format_version| {
        let update = TableUpdate::UpgradeFormatVersion { format_version };
        apply(&mut table.lock(), vec![update]);
    };

    warehouse.insert("VALUES (1), (2)").await;
    warehouse.insert("VALUES (3)").await;
    upgrade(FormatVersion::V2);
    warehouse.insert("VALUES (4)").await;
    upgrade(FormatVersion::V3);
    warehouse.insert("VALUES (5)").await;
    warehouse.insert("VALUES (6), (7)").await;

    let ids = ["1", "2", "3", "4", "5", "6", "7"];
    expect(&warehouse.session, IDS, &ids).await;
    let table = table.lock().clone();
    let mut found = vec![];
    for manifest in manifests(&table) {
        let entries = Manifest::parse_avro(&fs::read(&manifest.manifest_path).unwrap()).unwrap();
        let rows = entries.entries()[0].record_count();
        found.push((manifest.sequence_number, manifest.first_row_id, rows));
    }
    let expected = [(3, 5, 2), (2, 0, 1), (1, 1, 1), (0, 2, 1), (0, 3, 2)];
    assert_eq!(found, expected.map(|it| (it.0, Some(it.1), it.2)));
    let newest = table.current_snapshot().unwrap();
    assert_eq!(newest.row_range(), Some((5, 2)));
    let summary = &newest.summary().additional_properties;
    let totals = ["added-records", "total-records", "total-data-files"];
    assert_eq!(totals.map(|name| summary[name].as_str()), ["2", "7", "5"]);
}

/// The values are those of the spec's appendix on hashes.
#[tokio::test]
async fn buckets_are_those_of_the_spec() {
    let hashes = [
        ("CAST(34 AS INT)", 2017239379),
        ("CAST(34 AS BIGINT)", 2017239379),
        ("CAST(14.20 AS DECIMAL(9, 2))", -500754589),
        ("DATE '2017-11-16'", -653330422),
        ("TIME '22:31:08'", -662762989),
        ("TIMESTAMP '2017-11-16 22:31:08'", -2047944441),
        ("TIMESTAMPTZ '2017-11-16 14:31:08-08:00'", -2047944441),
        ("'iceberg'", 1210000089),
        ("X'00010203'", -188683207),
    ];
    let (mut terms, mut columns) = (vec![], vec![]);
    for (n, (value, _)) in hashes.iter().enumerate() {
        terms.push(format!("bucket({}, c{n})", i32::MAX));
        columns.push(format!("{value} AS c{n}"));
    }
    let (terms, columns) = (terms.join(", "), columns.join(", "));
    let warehouse = Warehouse::with(&format!("PARTITIONED BY ({terms}) AS SELECT {columns}")).await;
    let expected = hashes.map(|(_, hash): (_, i32)| Some(Literal::int(hash & i32::MAX)));
    assert_eq!(warehouse.newest_file().partition().fields(), expected);
}

#[tokio::test]
async fn times_and_numbers_round_down_and_text_is_cut_by_letter() {
    let warehouse = Warehouse::with(
        "PARTITIONED BY (years(a), month(b), days(c), hour(d), truncate(10, I), truncate(m, 50), \
         truncate(2, s), n) AS SELECT x AS a, CAST(x AS DATE) AS b, x AS c, x AS d, \
         CAST(-1 AS INT) AS i, CAST(-0.05 AS DECIMAL(9, 2)) AS m, 'é/x' AS s, \
         CAST(NULL AS INT) AS n FROM (SELECT TIMESTAMP '1969-12-31 23:59:59.999999' AS x)",
    )
    .await;
    let file = warehouse.newest_file();
    let expected = [
        Some(Literal::int(-1)),
        Some(Literal::int(-1)),
        Some(Literal::date(-1)),
        Some(Literal::int(-1)),
        Some(Literal::int(-10)),
        Some(Literal::decimal(-50)),
        Some(Literal::string("é/")),
        None,
    ];
    assert_eq!(file.partition().fields(), expected);
    assert_mentions(
        file.file_path(),
        "/data/a_year=1969/b_month=1969-12/c_day=1969-12-31/d_hour=1969-12-31-23/i_trunc=-10/\
         m_trunc=-0.50/s_trunc=%C3%A9%2F/n=null/",
    );
    let found = "SELECT s FROM lake.sales.t WHERE i = -1 AND d < '1970-01-01' AND s > 'é'";
    expect(&warehouse.session, found, &["é/x"]).await;
    let least = insert("(i) VALUES (-2147483648)");
    assert_mentions(failure(&warehouse.session, &least).await, "i_trunc");
}

#[tokio::test]
async fn a_partition_field_may_have_any_name_and_lie_in_a_struct() {
    let warehouse = Warehouse::with(
        "PARTITIONED BY (s.k, \"1 a\", b) AS SELECT value AS id, \
         CASE WHEN value > 0 THEN named_struct('k', value) END AS s, \
         CAST(value - 1 AS DECIMAL(5, 1)) AS \"1 a\", CAST(value AS DECIMAL(5, 1)) AS b \
         FROM range(3)",
    )
    .await;
    for (filter, id) in [
        ("s['k'] = 2", "2"),
        ("s IS NULL", "0"),
        ("\"1 a\" < 0", "0"),
    ] {
        let sql = format!("SELECT id FROM lake.sales.t WHERE {filter}");
        expect(&warehouse.session, &sql, &[id]).await;
    }
    assert_mentions(warehouse.lake.files().join(" "), "s.k=null/1%20a=-1.0/");
}

#[tokio::test]
async fn statistics_follow_the_properties_and_cut_bounds_stay_bounds() {
    let query = "SELECT t AS cut, t AS whole, t AS counted, f, named_struct('d', d) AS s FROM \
                 (VALUES ('abcdefghijklmnopq', CAST('NaN' AS DOUBLE), CAST(-1.5 AS DECIMAL(9, 1))), \
                 ('zzzzzzzzzzzzzzé\u{10ffff}z', CAST(2 AS DOUBLE), CAST(300 AS DECIMAL(9, 1))), \
                 (NULL, NULL, NULL)) AS v(t, f, d)";
    let warehouse = Warehouse::with(&format!("AS {query} LIMIT 0")).await;
    assert!(warehouse.catalog.metadata("t").current_snapshot().is_none());
    let root = warehouse.lake.root();
    warehouse.set(json!({
        "write.metadata.metrics.column.whole": "full",
        "write.metadata.metrics.column.counted": "counts",
        "write.data.path": format!("file:{root}/rows/"),
        "write.metadata.path": format!("{root}/log"),
    }));
    warehouse.insert(query).await;

    let file = warehouse.newest_file();
    assert_mentions(file.file_path(), &format!("file:{root}/rows/"));
    let mut files = warehouse.lake.files();
    files.retain(|file| file.starts_with("log/"));
    assert_eq!(files.len(), 2);
    let (lows, highs) = (file.lower_bounds(), file.upper_bounds());
    assert_eq!(lows[&1], Datum::string("abcdefghijklmnop"));
    assert_eq!(highs[&1], Datum::string("zzzzzzzzzzzzzzê"));
    assert_eq!(lows[&2], Datum::string("abcdefghijklmnopq"));
    assert_eq!((lows.get(&3), highs.get(&3)), (None, None));
    assert_eq!([&lows[&4], &highs[&4]], [&Datum::double(2); 2]);
    let nested = [&lows[&6], &highs[&6]].map(|it| Literal::from(it.clone()));
    assert_eq!(nested, [-15, 3000].map(Literal::decimal));
    assert_eq!(file.nan_value_counts(), &HashMap::from([(4, 1)]));
    for id in [1, 2, 3, 4, 6] {
        let counts = (file.value_counts()[&id], file.null_value_counts()[&id]);
        assert_eq!(counts, (3, 1), "{id}");
    }
    assert_eq!(file.split_offsets(), Some(&[4][..]));
}

#[tokio::test]
async fn a_new_table_keeps_every_value() {
    let warehouse = Warehouse::with(
        "AS SELECT CAST(-128 AS TINYINT) AS a, arrow_cast('18446744073709551615', 'UInt64') AS b, \
         arrow_cast('x', 'Dictionary(Int32, Utf8)') AS c, \
         arrow_cast('2020-01-02T03:04:05', 'Timestamp(Second, None)') AS d, \
         [named_struct('n', 1), NULL] AS e, map(['k'], [2]) AS f",
    )
    .await;
    let row = "-128|18446744073709551615|x|2020-01-02T03:04:05|[{n: 1}, NULL]|{k: 2}";
    expect(&warehouse.session, "SELECT * FROM lake.sales.t", &[row]).await;
}

#[tokio::test]
async fn a_failed_create_leaves_no_table_and_no_file() {
    let warehouse = Warehouse::new().await;
    let nanos = "AS SELECT arrow_cast(1, 'Timestamp(Nanosecond, None)') AS exact";
    for (definition, cause) in [
        ("AS SELECT INTERVAL '1 day' AS pause", "column pause"),
        ("AS SELECT 1 AS a, 2 AS \"A\"", "twice"),
        (nanos, "column exact"),
        ("PARTITIONED BY (b) AS SELECT 1 AS a", "no such column"),
        ("PARTITIONED BY (day(a)) AS SELECT 1 AS a", "day(a)"),
        (
            "PARTITIONED BY (bucket(0, a)) AS SELECT 1 AS a",
            "1 or more",
        ),
    ] {
        let error = failure(&warehouse.session, &create(definition)).await;
        assert_mentions(error, cause);
    }
    warehouse.on_next_commit(|_| Reply::error(403, "Not for you"));
    let error = failure(&warehouse.session, &create("AS SELECT 1 AS id")).await;
    assert_mentions(error, "Not for you");
    assert_eq!(warehouse.lake.files(), [""; 0]);

    // The name is still free, and an answer may get lost here too.
    warehouse.on_next_commit(|carry_out| {
        carry_out();
        Reply::error(504, "Timeout")
    });
    rows(&warehouse.session, &create("AS SELECT 2 AS id")).await;
    expect(&warehouse.session, IDS, &["2"]).await;
}

#[tokio::test]
async fn racing_writers_all_get_through_once() {
    let warehouse = Warehouse::with_one_id().await;
    let queries = [2, 3, 4, 5, 6].map(|id| format!("VALUES ({id})"));
    join_all(queries.iter().map(|query| warehouse.insert(query))).await;
    expect(&warehouse.session, IDS, &["1", "2", "3", "4", "5", "6"]).await;
    // A data file, a manifest and a manifest list each.
    assert_eq!(warehouse.lake.files().len(), 6 * 3);
}

#[tokio::test]
async fn a_lost_answer_neither_loses_nor_doubles_rows() {
    let warehouse = Warehouse::with_one_id().await;
    for (id, arrives, status) in [
        (2, true, 0),
        (3, false, 503),
        (4, true, 409),
        (5, false, 409),
    ] {
        warehouse.on_next_commit(move |carry_out| {
            if arrives {
                carry_out();
            }
            Reply::error(status, "Trouble")
        });
        warehouse.insert(&format!("VALUES ({id})")).await;
    }
    expect(&warehouse.session, IDS, &["1", "2", "3", "4", "5"]).await;
    assert_eq!(warehouse.lake.files().len(), 5 * 3);
}

#[tokio::test]
async fn files_stay_while_the_outcome_is_unknown() {
    let warehouse = Warehouse::with_one_id().await;
    let late = Arc::new(Mutex::new(None));
    let held = late.clone();
    warehouse.catalog.intercept(move |request, carry_out| {
        if !is_commit(request) {
            return carry_out();
        }
        held.lock().get_or_insert_with(|| request.body.clone());
        Reply::error(504, "Timeout")
    });
    let error = failure(&warehouse.session, &insert("VALUES (2)")).await;
    assert_mentions(error, "unknown whether");

    warehouse.catalog.intercept(|_, carry_out| carry_out());
    let first: Vec<u8> = late.lock().take().unwrap();
    let first: Value = serde_json::from_slice(&first).unwrap();
    warehouse.change(first["updates"].clone());
    expect(&warehouse.session, IDS, &["1", "2"]).await;
}

#[tokio::test]
async fn a_new_column_stops_an_append_only_if_it_is_required() {
    for is_required in [false, true] {
        let warehouse = Warehouse::with_one_id().await;
        let url = warehouse.catalog.server.url.clone();
        warehouse.on_next_commit(move |carry_out| {
            let column = json!({"id": 2, "name": "tax", "type": "int", "required": is_required});
            change(&url, adding(column));
            carry_out()
        });
        if is_required {
            let error = failure(&warehouse.session, &insert("VALUES (2)")).await;
            assert_mentions(error, "tax was added as required");
            assert_eq!(warehouse.lake.files().len(), 3);
        } else {
            warehouse.insert("VALUES (2)").await;
            expect(&warehouse.session, IDS, &["1", "2"]).await;
        }
    }
}

#[tokio::test]
async fn what_cannot_be_honoured_is_refused_by_name() {
    let warehouse = Warehouse::with_one_id().await;
    warehouse.change(json!([{"action": "upgrade-format-version", "format-version": 3}]));
    warehouse.change(adding(
        json!({"id": 2, "name": "tax", "type": "int", "required": false, "write-default": 7}),
    ));
    let error = failure(&warehouse.session, &insert("(id) VALUES (2)")).await;
    assert_mentions(error, "write-default");
    warehouse.insert("VALUES (2, 19)").await;

    warehouse.set(json!({"encryption.key-id": "k"}));
    let error = failure(&warehouse.session, &insert("VALUES (3, 19)")).await;
    assert_mentions(error, "encrypted");
}
