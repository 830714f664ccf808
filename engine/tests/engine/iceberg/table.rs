//! Builds the Iceberg table `t` in a lake, with the library's writers of manifests.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use datafusion::arrow::datatypes::{Field, Fields};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use iceberg::io::FileIO;
use iceberg::spec::{
    DataContentType, DataFileBuilder, DataFileFormat, Datum, Literal, ManifestFile,
    ManifestListWriter, ManifestWriterBuilder, PartitionSpec, Schema,
};
use roaring::RoaringTreemap;
use serde_json::{Value, json};

use crate::lake::{Lake, groups_of, parquet, stock_rows};
use crate::paths::Paths;
use crate::query::{failure, open, rows, sorted_lines};

const FILE_PATH_ID: i32 = 2_147_483_546;
const POSITION_ID: i32 = 2_147_483_545;

pub(super) fn column(id: i32, name: &str, of: impl Into<Value>) -> Value {
    let of: Value = of.into();
    json!({"id": id, "name": name, "type": of, "required": false})
}

pub(super) fn record(fields: &[Value]) -> Value {
    json!({"type": "struct", "fields": fields})
}

/// `id` and `name`.
pub(super) fn plain_columns() -> [Value; 2] {
    [column(1, "id", "long"), column(2, "name", "string")]
}

/// The path of the data or delete file `name`, as the table has it.
pub(super) fn path(lake: &Lake, name: &str) -> String {
    format!("{}/t/data/{name}", lake.root())
}

/// A manifest's entry.
#[derive(Clone)]
pub(super) struct File {
    pub(super) entry: DataFileBuilder,
    /// The data sequence number of a file that an earlier commit added.
    earlier: Option<i64>,
    is_removed: bool,
}

impl File {
    fn stored(lake: &Lake, name: &str, bytes: &[u8], rows: usize) -> Self {
        lake.write_bytes(&format!("t/data/{name}"), bytes);
        let mut entry = DataFileBuilder::default();
        entry.content(DataContentType::Data);
        entry.file_path(path(lake, name));
        entry.file_format(DataFileFormat::Parquet);
        entry.record_count(rows as u64);
        entry.file_size_in_bytes(bytes.len() as u64);
        Self {
            entry,
            earlier: None,
            is_removed: false,
        }
    }

    /// The rows of `query`, two to a row group. `ids` are those of its columns, each followed by
    /// those of its fields. Without any, the file has no ids.
    pub(super) async fn data(lake: &Lake, name: &str, ids: &[i32], query: &str) -> Self {
        let rows = StructArray::from(stock_rows(query).await);
        let rows = RecordBatch::from(with_ids(&rows, &mut ids.iter()));
        Self::stored(lake, name, &parquet(&rows, groups_of(2)), rows.num_rows())
    }

    /// A data file with the [`plain_columns`].
    pub(super) async fn values(lake: &Lake, name: &str, values: &str) -> Self {
        Self::data(lake, name, &[1, 2], &format!("VALUES {values}")).await
    }

    /// Position deletes, each with the name of its data file.
    pub(super) async fn positions(lake: &Lake, name: &str, deleted: &[(&str, i64)]) -> Self {
        let rows = (deleted.iter()).map(|(data, at)| format!("('{}', {at})", path(lake, data)));
        let rows = rows.collect::<Vec<_>>().join(", ");
        let query = format!("SELECT * FROM (VALUES {rows}) AS v(file_path, pos)");
        let mut file = Self::data(lake, name, &[FILE_PATH_ID, POSITION_ID], &query).await;
        file.entry.content(DataContentType::PositionDeletes);
        file
    }

    /// A deletion vector for the data file `data`, between other bytes.
    pub(super) fn vector(lake: &Lake, name: &str, data: &str, deleted: &[u64]) -> Self {
        let mut body = vec![0xD1, 0xD3, 0x39, 0x64];
        let bitmap: RoaringTreemap = deleted.iter().copied().collect();
        bitmap.serialize_into(&mut body).unwrap();
        let mut puffin = b"PFA1".to_vec();
        puffin.extend((body.len() as u32).to_be_bytes());
        puffin.extend(&body);
        puffin.extend(crc32fast::hash(&body).to_be_bytes());
        puffin.extend(b"PFA1");
        let mut file = Self::stored(lake, name, &puffin, deleted.len());
        file.entry.content(DataContentType::PositionDeletes);
        file.entry.file_format(DataFileFormat::Puffin);
        file.entry.referenced_data_file(Some(path(lake, data)));
        file.entry.content_offset(Some(4));
        file.entry
            .content_size_in_bytes(Some(body.len() as i64 + 8));
        file
    }

    /// Makes it an equality delete file.
    pub(super) fn deleting_by(mut self, ids: &[i32]) -> Self {
        self.entry.content(DataContentType::EqualityDeletes);
        self.entry.equality_ids(Some(ids.to_vec()));
        self
    }

    pub(super) fn in_partition(mut self, value: impl Into<Option<Literal>>) -> Self {
        let value: Option<Literal> = value.into();
        self.entry.partition([value].into_iter().collect());
        self
    }

    pub(super) fn with_bounds(mut self, id: i32, low: Datum, high: Datum) -> Self {
        self.entry.lower_bounds([(id, low)].into());
        self.entry.upper_bounds([(id, high)].into());
        self
    }

    /// Says that it deletes rows only of the data files from `first` to `last`.
    pub(super) fn for_files(self, lake: &Lake, first: &str, last: &str) -> Self {
        let [low, high] = [first, last].map(|name| Datum::string(path(lake, name)));
        self.with_bounds(FILE_PATH_ID, low, high)
    }

    pub(super) fn with_sequence(mut self, sequence: i64) -> Self {
        self.earlier = Some(sequence);
        self
    }

    pub(super) fn removed(mut self) -> Self {
        self.is_removed = true;
        self
    }
}

fn with_ids(rows: &StructArray, ids: &mut std::slice::Iter<i32>) -> StructArray {
    let (mut fields, mut columns) = (Vec::<Field>::new(), Vec::<ArrayRef>::new());
    for (field, column) in rows.fields().iter().zip(rows.columns()) {
        let id = ids
            .next()
            .map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
        let column: ArrayRef = match column.as_struct_opt() {
            Some(inner) => Arc::new(with_ids(inner, ids)),
            None => column.clone(),
        };
        let field = Field::new(field.name(), column.data_type().clone(), true);
        fields.push(field.with_metadata(id.into_iter().collect()));
        columns.push(column);
    }
    let nulls = rows.nulls().cloned();
    StructArray::new(Fields::from(fields), columns, nulls)
}

pub(super) struct Table<'a> {
    lake: &'a Lake,
    pub(super) metadata: Value,
    pub(super) manifests: Vec<ManifestFile>,
    /// The number in the name of the last metadata file.
    pub(super) version: u64,
}

/// Adds to a list in the metadata, and gives the new item's position.
fn push(list: &mut Value, item: impl FnOnce(usize) -> Value) -> usize {
    let list = list.as_array_mut().unwrap();
    list.push(item(list.len()));
    list.len() - 1
}

impl<'a> Table<'a> {
    /// It has no metadata file yet.
    pub(super) fn new(lake: &'a Lake, columns: &[Value]) -> Self {
        let metadata = json!({
            "format-version": 2,
            "table-uuid": "9c12d441-03fe-4693-9a96-a0705ddf69c1",
            "location": format!("{}/t", lake.root()),
            "last-updated-ms": 0,
            "last-column-id": 100,
            "schemas": [],
            "partition-specs": [{"spec-id": 0, "fields": []}],
            "default-spec-id": 0,
            "current-snapshot-id": -1,
            "snapshots": [],
            "snapshot-log": [],
        });
        let mut table = Self {
            lake,
            metadata,
            manifests: vec![],
            version: 0,
        };
        table.set_columns(columns);
        table
    }

    pub(super) fn set_columns(&mut self, columns: &[Value]) {
        let schema = |id: usize| json!({"type": "struct", "schema-id": id, "fields": columns});
        let id = push(&mut self.metadata["schemas"], schema);
        self.metadata["current-schema-id"] = json!(id);
    }

    /// Later files have one partition field.
    pub(super) fn partition_by(&mut self, transform: &str, column: i32) {
        let id = push(&mut self.metadata["partition-specs"], |id| {
            let field_id = 1000 + id;
            let field = json!({"source-id": column, "field-id": field_id, "name": "p", "transform": transform});
            json!({"spec-id": id, "fields": [field]})
        });
        self.metadata["default-spec-id"] = json!(id);
    }

    fn current(&self, list: &str, id: &str) -> Value {
        self.metadata[list][self.metadata[id].as_u64().unwrap() as usize].clone()
    }

    /// The first commit is snapshot 101 of 2026-01-01, the second 102 of a day later, and so on.
    pub(super) async fn commit(&mut self, files: &[File]) {
        let sequence = self.metadata["snapshots"].as_array().unwrap().len() as i64 + 1;
        let (id, time) = (100 + sequence, 1_767_139_200_000 + sequence * 86_400_000);
        for is_data in [true, false] {
            self.add_manifest(files, is_data, sequence).await;
        }
        let (io, name) = (
            FileIO::new_with_memory(),
            format!("t/metadata/snap-{id}.avro"),
        );
        let output = io
            .new_output("memory:///file")
            .unwrap()
            .writer()
            .await
            .unwrap();
        let mut list = match self.metadata["format-version"] == 1 {
            true => ManifestListWriter::v1(output, id, None),
            false => ManifestListWriter::v2(output, id, None, sequence),
        };
        list.add_manifests(self.manifests.iter().cloned()).unwrap();
        list.close().await.unwrap();
        let snapshot = json!({
            "snapshot-id": id,
            "parent-snapshot-id": (sequence > 1).then_some(id - 1),
            "sequence-number": sequence,
            "timestamp-ms": time,
            "manifest-list": self.keep(&io, &name).await,
            "summary": {"operation": "append", "added-files": files.len().to_string()},
            "schema-id": self.metadata["current-schema-id"],
        });
        push(&mut self.metadata["snapshots"], |_| snapshot);
        let logged = json!({"snapshot-id": id, "timestamp-ms": time});
        push(&mut self.metadata["snapshot-log"], |_| logged);
        self.metadata["current-snapshot-id"] = json!(id);
        self.metadata["last-updated-ms"] = json!(time);
        self.save();
    }

    async fn add_manifest(&mut self, files: &[File], is_data: bool, sequence: i64) {
        let schema = self.current("schemas", "current-schema-id");
        let schema: Schema = serde_json::from_value(schema).unwrap();
        let spec = self.current("partition-specs", "default-spec-id");
        let spec: PartitionSpec = serde_json::from_value(spec).unwrap();
        let io = FileIO::new_with_memory();
        let output = io.new_output("memory:///file").unwrap();
        let writer =
            ManifestWriterBuilder::new(output, Some(100 + sequence), Arc::new(schema), spec);
        let mut writer = match is_data {
            true if self.metadata["format-version"] == 1 => writer.build_v1(),
            true => writer.build_v2_data(),
            false => writer.build_v2_deletes(),
        };
        let mut is_empty = true;
        for file in files {
            let entry = file.entry.build().unwrap();
            if (entry.content_type() == DataContentType::Data) != is_data {
                continue;
            }
            is_empty = false;
            let added = match file.earlier {
                _ if file.is_removed => writer.add_delete_file(entry, 1, Some(1)),
                Some(earlier) => {
                    writer.add_existing_file(entry, 100 + earlier, earlier, Some(earlier))
                }
                None => writer.add_file(entry, -1),
            };
            added.unwrap();
        }
        if is_empty {
            return;
        }
        let mut manifest = writer.write_manifest_file().await.unwrap();
        let kind = if is_data { "data" } else { "deletes" };
        let name = format!("t/metadata/{sequence}-{kind}.avro");
        manifest.manifest_path = self.keep(&io, &name).await;
        (manifest.sequence_number, manifest.min_sequence_number) = (sequence, 1);
        self.manifests.push(manifest);
    }

    /// Saves the one file in `io` as `name`, and gives its path.
    async fn keep(&self, io: &FileIO, name: &str) -> String {
        let bytes = io
            .new_input("memory:///file")
            .unwrap()
            .read()
            .await
            .unwrap();
        self.lake.write_bytes(name, &bytes);
        format!("{}/{name}", self.lake.root())
    }

    /// Writes the metadata as the next version.
    pub(super) fn save(&mut self) {
        self.version += 1;
        self.save_as(&format!("v{}.metadata.json", self.version));
    }

    pub(super) fn save_as(&self, name: &str) {
        let json = self.metadata.to_string();
        self.lake
            .write_bytes(&format!("t/metadata/{name}"), json.as_bytes());
    }
}

/// Asserts each query's rows on every path. They are sorted as text, with a space between them.
pub(super) async fn check(lake: &Lake, cases: &[(&str, &str)]) {
    let queries: Vec<&str> = cases.iter().map(|(sql, _)| *sql).collect();
    Paths::of(lake)
        .run_all(&queries, &|position, path, batch, _| {
            let (sql, expected) = cases[position];
            assert_eq!(sorted_lines(batch).join(" "), expected, "{sql} on {path:?}");
        })
        .await;
}

/// The same on one path.
pub(super) async fn check_once(lake: &Lake, cases: &[(&str, &str)]) {
    let session = open(lake.uncached()).await;
    for (sql, expected) in cases {
        let mut found = rows(&session, sql).await;
        found.sort();
        assert_eq!(found.join(" "), *expected, "{sql}");
    }
}

pub(super) async fn refusal(lake: &Lake, sql: &str) -> String {
    failure(&open(lake.uncached()).await, sql).await.to_string()
}
