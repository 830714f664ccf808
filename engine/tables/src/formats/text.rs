//! Opens a CSV or JSON file, however it was saved.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::common::{DataFusionError, Result, config_datafusion_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use futures::{StreamExt, TryStreamExt, stream};
use nearside_physical_plans::local_to_utc;
use nearside_qat_io::{Engine, gunzip_stream, gunzipping};
use nearside_text::{ByteStream, Format, Layout, LocalZone, Options, Source};
use object_store::{GetOptions, GetRange};
use quick_cache::sync::Cache;

use super::file::{Batches, Failure, StoredFile};
use crate::kind::{FileKind, without_gz};

const REMEMBERED_LAYOUTS: usize = 1 << 14;
/// The files of a table share about this much of a sample.
const TABLE_SAMPLE_BYTES: usize = 32 << 20;
const FILE_SAMPLE_BYTES: std::ops::RangeInclusive<usize> = 128 << 10..=4 << 20;

/// The options, the compression, whether the columns were inferred, and the bytes of a sample.
pub(super) type TextDescription = (Vec<(String, String)>, String, bool, usize);

#[derive(Debug)]
pub(super) struct TextFormat {
    kind: FileKind,
    options: Vec<(String, String)>,
    compression: FileCompressionType,
    engine: Arc<dyn Engine>,
    /// If not, the table's columns were declared.
    is_inferred: AtomicBool,
    /// Of each file, unless an option gives it.
    sample_bytes: AtomicUsize,
    /// By each file's path and version, with whether it is compressed.
    layouts: Cache<String, (Layout, bool)>,
}

impl TextFormat {
    pub(super) fn new(
        kind: FileKind,
        options: &HashMap<String, String>,
        compression: FileCompressionType,
        engine: Arc<dyn Engine>,
    ) -> Result<Self> {
        let unprefixed = options
            .iter()
            .map(|(key, value)| (key.trim_start_matches("format.").to_owned(), value.clone()));
        let is_own = |key: &str| key != "compression" && !key.starts_with("execution.");
        let mut options: Vec<_> = unprefixed.filter(|(key, _)| is_own(key)).collect();
        options.sort();
        let text = Self {
            kind,
            options,
            compression,
            engine,
            is_inferred: AtomicBool::new(false),
            sample_bytes: AtomicUsize::new(*FILE_SAMPLE_BYTES.end()),
            layouts: Cache::new(REMEMBERED_LAYOUTS),
        };
        text.options()?;
        Ok(text)
    }

    pub(super) fn description(&self) -> TextDescription {
        (
            self.options.clone(),
            self.compression.get_variant().to_string(),
            self.is_inferred.load(Relaxed),
            self.sample_bytes.load(Relaxed),
        )
    }

    pub(super) fn described(
        kind: FileKind,
        (options, compression, is_inferred, sample_bytes): TextDescription,
        engine: Arc<dyn Engine>,
    ) -> Result<Self> {
        Ok(Self {
            options,
            is_inferred: is_inferred.into(),
            sample_bytes: sample_bytes.into(),
            ..Self::new(kind, &HashMap::new(), compression.parse()?, engine)?
        })
    }

    fn format(&self) -> Format {
        match self.kind {
            FileKind::Json => Format::Json,
            _ => Format::Csv,
        }
    }

    /// All but the file and the table's columns that decides what is parsed.
    pub(super) fn settings(&self) -> String {
        let sample_bytes = self.sample_bytes.load(Relaxed);
        format!("{:?} {:?} {sample_bytes}", self.options, self.compression)
    }

    fn options(&self) -> Result<Options> {
        let share = self.sample_bytes.load(Relaxed).to_string();
        let is_chosen = self
            .options
            .iter()
            .any(|(key, _)| key == "sample_size" || key == "schema_infer_max_rec");
        let share = (!is_chosen).then_some(("sample_size", share.as_str()));
        let given = self
            .options
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()));
        Options::parse(self.format(), given.chain(share))
            .map_err(|error| config_datafusion_err!("{error}"))
    }

    /// Says that the table takes its columns from this many files.
    pub(super) fn infer_from(&self, files: usize) {
        // The share is in the cache's keys, so it seldom changes as files are added.
        let share = (TABLE_SAMPLE_BYTES / files.max(1)).next_power_of_two();
        let share = share.clamp(*FILE_SAMPLE_BYTES.start(), *FILE_SAMPLE_BYTES.end());
        self.sample_bytes.store(share, Relaxed);
        self.is_inferred.store(true, Relaxed);
    }

    pub(super) async fn file_columns(&self, file: &StoredFile) -> Result<Fields> {
        match self.layout(file, None).await {
            Ok((layout, _)) => Ok(layout.file_columns()),
            Err(cause) => Err(file.unreadable(self.kind, cause)),
        }
    }

    /// The parts of a file wait for one sample.
    async fn layout(
        &self,
        file: &StoredFile,
        declared: Option<&Schema>,
    ) -> Result<(Layout, bool), Failure> {
        let key = format!("{:?}", file.meta);
        let place = match self.layouts.get_value_or_guard_async(&key).await {
            Ok(layout) => return Ok(layout),
            Err(place) => place,
        };
        let (source, options) = (self.source(file), self.options()?);
        let layout = Layout::infer(&source, self.format(), &options, declared).await?;
        let layout = (layout, source.is_compressed());
        // It fails only if the place has been taken away, and then the next part samples again.
        let _ = place.insert(layout.clone());
        Ok(layout)
    }

    /// The records that start in `part`. Of a file that cannot be cut, the first part has them all.
    pub(super) async fn open(
        &self,
        file: &StoredFile,
        part: Range<u64>,
        columns: &Schema,
        wanted: SchemaRef,
        batch_rows: usize,
        zone: Option<String>,
    ) -> Result<Batches, Failure> {
        let zone = match zone {
            Some(name) => Some(LocalZone {
                zone: name.parse()?,
                to_utc: local_to_utc,
            }),
            None => None,
        };
        let declared = (!self.is_inferred.load(Relaxed)).then_some(columns);
        let (source, (layout, is_compressed)) =
            (self.source(file), self.layout(file, declared).await?);
        let part = match layout.can_split() && !is_compressed {
            true if part.end < file.meta.size => part,
            true => part.start..u64::MAX,
            false if part.start == 0 => 0..u64::MAX,
            false => return Ok(stream::empty().boxed()),
        };
        Ok(layout
            .in_table(columns)
            .in_zone(zone)
            .read(Arc::new(source), part, wanted, batch_rows)
            .map_err(Failure::from)
            .boxed())
    }

    fn source(&self, file: &StoredFile) -> TextSource {
        let mut stored = TextSource {
            file: file.clone(),
            compression: self.compression,
            engine: self.engine.clone(),
            is_unnamed_gzip: Arc::default(),
        };
        if stored.is_for_engine() {
            stored.file.store = gunzipping(file.store.clone(), self.engine.clone());
            stored.compression = FileCompressionType::UNCOMPRESSED;
        }
        stored
    }
}

#[derive(Clone)]
struct TextSource {
    file: StoredFile,
    /// What its store does not undo.
    compression: FileCompressionType,
    engine: Arc<dyn Engine>,
    /// Set once its start has shown it, as for an object with `Content-Encoding: gzip`.
    is_unnamed_gzip: Arc<AtomicBool>,
}

impl TextSource {
    fn is_for_engine(&self) -> bool {
        without_gz(self.file.meta.location.as_ref()).is_some()
    }

    fn is_compressed(&self) -> bool {
        self.is_for_engine()
            || self.compression.is_compressed()
            || self.is_unnamed_gzip.load(Relaxed)
    }

    async fn open(
        self,
        offset: u64,
    ) -> Result<futures::stream::BoxStream<'static, Result<bytes::Bytes>>> {
        let StoredFile { store, meta, .. } = &self.file;
        if offset >= meta.size {
            return Ok(stream::empty().boxed());
        }
        let options = GetOptions {
            range: (offset > 0).then_some(GetRange::Offset(offset)),
            if_match: self.file.version(),
            ..GetOptions::default()
        };
        let reply = store.get_opts(&meta.location, options).await?;
        nearside_stores::check_version(meta, &reply.meta)?;
        let mut rest = reply.into_stream();
        let first = rest.try_next().await?.unwrap_or_default();
        let is_gzip = offset == 0 && first.starts_with(b"\x1f\x8b");
        let mut bytes = stream::iter([Ok(first)]).chain(rest).boxed();
        if is_gzip && !self.compression.is_compressed() {
            self.is_unnamed_gzip.store(true, Relaxed);
            bytes = gunzip_stream(bytes, meta.location.to_string(), self.engine.clone());
        }
        self.compression
            .convert_stream(bytes.map_err(DataFusionError::from).boxed())
    }
}

impl Source for TextSource {
    fn bytes_from(&self, offset: u64) -> ByteStream {
        stream::once(self.clone().open(offset))
            .try_flatten()
            .map_err(Failure::from)
            .boxed()
    }
}
