//! A local Delta table, with its log in view.

use nearside::Nearside;
use serde_json::{Value, json};

use crate::lake::{Lake, without_cache};
use crate::query::{assert_mentions, expect, failure, open, rows};

/// In statements, `@` stands for its location.
pub(super) struct Table {
    pub(super) lake: Lake,
    pub(super) session: Nearside,
}

impl Table {
    /// An empty folder.
    pub(super) async fn absent() -> Self {
        let (lake, session) = (Lake::new(), open(without_cache()).await);
        Self { lake, session }
    }

    pub(super) async fn of(partitioning: &str, query: &str) -> Self {
        let table = Self::absent().await;
        table.run(&create(partitioning, query)).await;
        table
    }

    /// One without rows, as another writer would have made it.
    pub(super) async fn declared(protocol: Value, columns: &[Value], more: Value) -> Self {
        let table = Self::absent().await;
        let mut metadata = json!({
            "id": "t",
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json!({"type": "struct", "fields": columns}).to_string(),
            "partitionColumns": [],
            "configuration": {},
        });
        for (key, value) in more.as_object().unwrap() {
            metadata[key] = value.clone();
        }
        let actions = [
            json!({"commitInfo": {"inCommitTimestamp": FIRST_TIME}}),
            json!({"protocol": protocol}),
            json!({"metaData": metadata}),
        ];
        let entry = actions.map(|action| action.to_string()).join("\n");
        table.lake.write_bytes(&entry_name(0), entry.as_bytes());
        table
    }

    pub(super) fn sql(&self, sql: &str) -> String {
        sql.replace('@', &format!("'{}/t'", self.lake.root()))
    }

    pub(super) async fn run(&self, sql: &str) -> Vec<String> {
        rows(&self.session, &self.sql(sql)).await
    }

    pub(super) async fn expect(&self, sql: &str, expected: &[&str]) {
        expect(&self.session, &self.sql(sql), expected).await;
    }

    /// Asserts that it fails for that `cause`, and leaves no file.
    pub(super) async fn refuses(&self, sql: &str, cause: &str) {
        let before = self.lake.files();
        assert_mentions(failure(&self.session, &self.sql(sql)).await, cause);
        assert_eq!(self.lake.files(), before, "{sql}");
    }

    /// Those of one `kind` in a version.
    pub(super) fn actions(&self, version: u64, kind: &str) -> Vec<Value> {
        let entry = std::fs::read_to_string(self.lake.path(&entry_name(version))).unwrap();
        let action = |line: &str| {
            serde_json::from_str::<Value>(line)
                .unwrap()
                .get(kind)
                .cloned()
        };
        entry.lines().filter_map(action).collect()
    }

    /// Those of the first file in a version.
    pub(super) fn statistics(&self, version: u64) -> Value {
        serde_json::from_str(self.actions(version, "add")[0]["stats"].as_str().unwrap()).unwrap()
    }
}

/// In the year 2100, so that the clock is behind it.
pub(super) const FIRST_TIME: i64 = 4_102_444_800_000;

fn entry_name(version: u64) -> String {
    format!("t/_delta_log/{version:020}.json")
}

pub(super) fn create(partitioning: &str, query: &str) -> String {
    format!("CREATE TABLE t USING DELTA {partitioning} LOCATION @ AS {query}")
}

pub(super) fn column(name: &str, data_type: impl Into<Value>, metadata: Value) -> Value {
    let data_type: Value = data_type.into();
    json!({"name": name, "type": data_type, "nullable": true, "metadata": metadata})
}

pub(super) fn legacy(reader: u32, writer: u32) -> Value {
    json!({"minReaderVersion": reader, "minWriterVersion": writer})
}
