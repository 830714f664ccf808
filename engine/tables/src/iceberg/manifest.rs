//! The live files of a manifest, in a form that is small enough to keep.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use ::iceberg::spec::Transform;
use apache_avro::Schema;
use apache_avro::schema::RecordField;
use datafusion::arrow::array::{Array, ArrayBuilder, BinaryArray, BinaryBuilder, UInt64Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use nearside_physical_plans::Bounds;
use parking_lot::Mutex;

use super::avro::{Record, Records, integer, read_avro};
use super::error::{Failure, parse_file};
use super::manifest_list::ListedManifest;
use super::metadata::{Metadata, Spec};
use super::paths::Paths;

const DELETED: i64 = 2;
/// The field id of `file_path` in a position delete file.
const FILE_PATH_ID: i64 = 2_147_483_546;

/// A field id, the type of the bounds, and whether they come from partition values.
type BoundsKey = (i32, DataType, bool);

#[derive(Debug)]
pub(super) struct Manifest {
    pub(super) spec_id: i32,
    /// Its data files.
    pub(super) files: Vec<Entry>,
    pub(super) rows: UInt64Array,
    /// By field id.
    pub(super) metrics: HashMap<i32, Metrics>,
    pub(super) deletes: Vec<Arc<DeleteFile>>,
    /// Those that queries have asked for.
    pub(super) bounds: Mutex<HashMap<BoundsKey, Option<Arc<Bounds>>>>,
}

/// A data file or a delete file.
#[derive(Debug)]
pub(super) struct Entry {
    /// As it was written.
    pub(super) path: String,
    pub(super) size: u64,
    /// The snapshot that added it.
    pub(super) snapshot: i64,
    /// Its data sequence number.
    pub(super) sequence: i64,
    /// A value in Iceberg's binary form for each field of the spec.
    pub(super) partition: Vec<Option<Vec<u8>>>,
    /// What it needs that is not implemented.
    unsupported: Option<Box<str>>,
}

/// What each data file has in one column. Bounds are in Iceberg's binary form.
#[derive(Debug)]
pub(super) struct Metrics {
    pub(super) lows: BinaryArray,
    pub(super) highs: BinaryArray,
    pub(super) nulls: UInt64Array,
}

#[derive(Debug)]
pub(super) struct DeleteFile {
    pub(super) entry: Entry,
    pub(super) kind: DeleteKind,
}

#[derive(Debug)]
pub(super) enum DeleteKind {
    /// A deletion vector: the path of its data file, its bytes in a Puffin file, and its size.
    Vector(Vec<u8>, Range<u64>, Option<u64>),
    /// Position deletes, with the least and the greatest path of their data files.
    Positions(Option<(Vec<u8>, Vec<u8>)>),
    /// Equality deletes, with the field ids of their key in ascending order.
    Equality(Vec<i32>),
}

impl Entry {
    pub(super) fn check_supported(&self) -> Result<()> {
        match &self.unsupported {
            Some(feature) => exec_err!("cannot read {}: {feature} is not supported", self.path),
            None => Ok(()),
        }
    }

    fn bytes(&self) -> usize {
        let values = self.partition.iter().flatten().map(Vec::len);
        size_of::<Self>() + self.path.len() + 40 * self.partition.len() + values.sum::<usize>()
    }
}

pub(super) async fn manifest(
    paths: &Paths,
    metadata: &Arc<Metadata>,
    listed: &ListedManifest,
) -> Result<Arc<Manifest>> {
    let location = paths.locate(&listed.path)?;
    // It may be in memory for a user who can read more.
    paths.storage.store(&location)?;
    let (sequence, size) = (listed.sequence, listed.size.unwrap_or(0));
    let tag = format!("{}-{sequence}-{size}", paths.tag(listed.snapshot));
    let file = location.to_string();
    let read = async {
        let bytes = paths.storage.read(&location, &tag, None).await?;
        let (metadata, listed) = (metadata.clone(), listed.clone());
        let read = move || {
            let is_short = (bytes.len() as u64) < size;
            let manifest = parse(read_avro(&bytes)?, &metadata, &listed)?;
            // Either alone also comes of tools that rewrite a manifest and not its list.
            let files = (manifest.files.len() + manifest.deletes.len()) as u64;
            if is_short && listed.files.is_some_and(|listed| files < listed) {
                return Err(Failure::from("it is truncated"));
            }
            let bytes = manifest.bytes();
            Ok((manifest, bytes))
        };
        parse_file(&file, "an Iceberg manifest", read).await
    };
    let name = ["iceberg manifest", &file, &tag];
    paths.storage.parsed(&name, read).await
}

impl Manifest {
    fn bytes(&self) -> usize {
        let metrics = self.metrics.values().map(|it| {
            let bounds = it.lows.get_array_memory_size() + it.highs.get_array_memory_size();
            bounds + it.nulls.get_array_memory_size()
        });
        let deletes = self.deletes.iter().map(|it| 3 * it.entry.bytes());
        let files = self.files.iter().map(Entry::bytes);
        // Half as much again for the bounds that queries will ask for.
        size_of::<Self>() + metrics.sum::<usize>() * 3 / 2 + files.chain(deletes).sum::<usize>()
    }
}

fn parse(
    records: Records,
    metadata: &Metadata,
    listed: &ListedManifest,
) -> Result<Manifest, Failure> {
    let spec_id = match (
        listed.spec_id,
        records.user_metadata().get("partition-spec-id"),
    ) {
        (Some(id), _) => id,
        (None, Some(id)) => str::from_utf8(id)?.parse()?,
        (None, None) => 0,
    };
    let places = partition_places(records.writer_schema(), metadata.spec(spec_id)?)?;
    let (mut files, mut rows, mut deletes) = (vec![], vec![], vec![]);
    let mut metrics = MetricsBuilder::default();
    for record in records {
        let record = record?;
        let record = Record::of(&record);
        if record.integer("status").ok_or("an entry has no status")? == DELETED {
            continue;
        }
        let file = record.record("data_file");
        let content = file.integer("content").unwrap_or(0);
        let format = file.text("file_format").ok_or("a file has no format")?;
        let is_vector = content == 1 && format.eq_ignore_ascii_case("puffin");
        let unsupported = if file.is_encrypted() {
            Some("Iceberg's encryption".into())
        } else if is_vector || format.eq_ignore_ascii_case("parquet") {
            None
        } else {
            let format = format.to_ascii_uppercase();
            Some(format!("the format {format} in an Iceberg table").into())
        };
        let values = file.record("partition");
        let partition =
            (places.iter()).map(|place| place.map_or(Ok(None), |it| values.serialized(it)));
        let size = file.count("file_size_in_bytes");
        let entry = Entry {
            path: file.text("file_path").ok_or("a file has no path")?.into(),
            size: size.ok_or("a file has no size")?,
            snapshot: record.integer("snapshot_id").unwrap_or(listed.snapshot),
            sequence: record.integer("sequence_number").unwrap_or(listed.sequence),
            partition: partition.collect::<Result<_, Failure>>()?,
            unsupported,
        };
        let kind = match content {
            0 => {
                metrics.add(files.len(), file);
                rows.push(file.count("record_count"));
                files.push(entry);
                continue;
            }
            1 if is_vector => {
                vector(file).ok_or("a deletion vector lacks its file or its place")?
            }
            1 => DeleteKind::Positions(path_bounds(file)),
            2 => equality(file).ok_or("an equality delete file names no columns")?,
            _ => return Err(format!("a file has the unknown content {content}").into()),
        };
        deletes.push(Arc::new(DeleteFile { entry, kind }));
    }
    files.shrink_to_fit();
    Ok(Manifest {
        spec_id,
        metrics: metrics.finish(files.len()),
        files,
        rows: UInt64Array::from(rows),
        deletes,
        bounds: Mutex::default(),
    })
}

fn fields_of(schema: &Schema) -> &[RecordField] {
    match schema {
        Schema::Record(record) => &record.fields,
        Schema::Union(union) => union.variants().last().map(fields_of).unwrap_or_default(),
        _ => &[],
    }
}

/// Where each field of `spec` is in a file's partition. A void field is nowhere.
fn partition_places(entry: &Schema, spec: &Spec) -> Result<Vec<Option<usize>>, Failure> {
    let mut stored = fields_of(entry);
    for name in ["data_file", "partition"] {
        let field = stored.iter().find(|field| field.name == name);
        stored = field.map(|it| fields_of(&it.schema)).unwrap_or_default();
    }
    let id_of = |field: &RecordField| field.custom_attributes.get("field-id")?.as_i64();
    let mut places = vec![];
    for (position, field) in spec.fields.iter().enumerate() {
        let by_id = (stored.iter()).position(|it| id_of(it) == Some(i64::from(field.id)));
        // Version 1 did not always keep the ids.
        let place = by_id.or((stored.len() == spec.fields.len()).then_some(position));
        places.push(match field.transform {
            Transform::Void => None,
            _ => Some(place.ok_or("its partitions are not those of its partition spec")?),
        });
    }
    Ok(places)
}

fn vector(file: Record<'_>) -> Option<DeleteKind> {
    let start = file.count("content_offset")?;
    let end = start.checked_add(file.count("content_size_in_bytes")?)?;
    let path = file.text("referenced_data_file")?.as_bytes().to_vec();
    Some(DeleteKind::Vector(
        path,
        start..end,
        file.count("record_count"),
    ))
}

fn path_bounds(file: Record<'_>) -> Option<(Vec<u8>, Vec<u8>)> {
    let bound = |name: &str| {
        let mut bounds = file.items(name).iter().map(Record::of);
        let bound = bounds.find(|bound| bound.integer("key") == Some(FILE_PATH_ID));
        let only = file.text("referenced_data_file").map(str::as_bytes);
        Some(only.or_else(|| bound?.bytes("value"))?.to_vec())
    };
    bound("lower_bounds").zip(bound("upper_bounds"))
}

fn equality(file: Record<'_>) -> Option<DeleteKind> {
    let ids = file.items("equality_ids").iter();
    let ids = ids.map(|id| i32::try_from(integer(id)?).ok());
    let mut ids = ids.collect::<Option<Vec<_>>>()?;
    ids.sort_unstable();
    ids.dedup();
    (!ids.is_empty()).then_some(DeleteKind::Equality(ids))
}

/// The lower bounds, upper bounds and NULL counts of each column, up to the last file that has one.
#[derive(Default)]
struct MetricsBuilder(HashMap<i32, ([BinaryBuilder; 2], Vec<Option<u64>>)>);

fn pad(bounds: &mut BinaryBuilder, files: usize) {
    for _ in bounds.len()..files {
        bounds.append_null();
    }
}

impl MetricsBuilder {
    fn add(&mut self, index: usize, file: Record<'_>) {
        let kinds = ["lower_bounds", "upper_bounds", "null_value_counts"];
        for (kind, name) in kinds.into_iter().enumerate() {
            for pair in file.items(name).iter().map(Record::of) {
                let Some(id) = pair.integer("key").and_then(|id| i32::try_from(id).ok()) else {
                    continue;
                };
                let empty = || BinaryBuilder::with_capacity(0, 0);
                let column = self.0.entry(id);
                let (bounds, nulls) = column.or_insert_with(|| ([empty(), empty()], vec![]));
                match bounds.get_mut(kind) {
                    Some(bounds) if bounds.len() <= index => {
                        pad(bounds, index);
                        bounds.append_option(pair.bytes("value"));
                    }
                    Some(_) => {}
                    None => {
                        nulls.resize(index, None);
                        nulls.push(pair.count("value"));
                    }
                }
            }
        }
    }

    fn finish(self, files: usize) -> HashMap<i32, Metrics> {
        let columns = self.0.into_iter().map(|(id, (bounds, mut nulls))| {
            let [lows, highs] = bounds.map(|mut bounds| {
                pad(&mut bounds, files);
                bounds.finish_cloned()
            });
            nulls.resize(files, None);
            let nulls = UInt64Array::from(nulls);
            (id, Metrics { lows, highs, nulls })
        });
        columns.collect()
    }
}
