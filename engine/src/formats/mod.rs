//! The formats that tables are read from and written in.

mod avro;
mod columnar_sink;
mod committed;
mod format;
mod ipc;
mod null_folders;
mod opened;
mod orc;
mod text;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::{Session, TableProviderFactory};
use datafusion::common::{GetExt, Result};
use datafusion::datasource::file_format::arrow::ArrowFormatFactory;
use datafusion::datasource::file_format::csv::CsvFormatFactory;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::json::JsonFormatFactory;
use datafusion::datasource::file_format::parquet::ParquetFormatFactory;
use datafusion::datasource::file_format::{FileFormat, FileFormatFactory};
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use nearside_physical_plans::FlatOptions;
use nearside_qat_io::Engine;

pub(crate) use self::committed::is_committed_whole;
use self::format::Format;
use self::text::Text;
use crate::lake::{Lake, TableFactory};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Parquet,
    Flat,
    Csv,
    Json,
    Arrow,
    Avro,
    Orc,
}

/// The first of each kind is what its new files end with, and its name in `STORED AS`.
const EXTENSIONS: [(&str, Kind); 11] = [
    ("parquet", Kind::Parquet),
    (nearside_physical_plans::FLAT_EXTENSION, Kind::Flat),
    ("csv", Kind::Csv),
    ("tsv", Kind::Csv),
    ("json", Kind::Json),
    ("jsonl", Kind::Json),
    ("ndjson", Kind::Json),
    ("arrow", Kind::Arrow),
    ("feather", Kind::Arrow),
    ("avro", Kind::Avro),
    ("orc", Kind::Orc),
];

impl Kind {
    /// The kind that a file's name gives, and the name without that ending.
    pub(crate) fn of(name: &str) -> Option<(Self, &str)> {
        let unzipped = name.strip_suffix(".gz");
        let (stem, ending) = unzipped.unwrap_or(name).rsplit_once('.')?;
        let (_, kind) = EXTENSIONS
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(ending))?;
        (unzipped.is_none() || kind.is_text()).then_some((*kind, stem))
    }

    /// Whether Nearside's own scan reads it, with the storage node and the workers.
    pub(crate) fn is_scanned(self) -> bool {
        matches!(self, Self::Parquet | Self::Flat)
    }

    pub(crate) fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::Json)
    }

    pub(crate) fn extension(self) -> &'static str {
        let named = EXTENSIONS.iter().find(|(_, kind)| *kind == self);
        named.map_or("", |(extension, _)| extension)
    }

    /// `options` are those of `COPY` or `CREATE EXTERNAL TABLE`.
    pub(crate) fn format(
        self,
        session: &dyn Session,
        options: &HashMap<String, String>,
        engine: &Arc<dyn Engine>,
    ) -> Result<Arc<dyn FileFormat>> {
        let mut flat = FlatOptions::default();
        let stock: &dyn FileFormatFactory = match self {
            Self::Parquet => &ParquetFormatFactory::new(),
            Self::Csv => &CsvFormatFactory::new(),
            Self::Json => &JsonFormatFactory::new(),
            Self::Arrow => &ArrowFormatFactory::new(),
            Self::Flat => {
                flat = columnar_sink::flat_options(options)?;
                &ArrowFormatFactory::new()
            }
            Self::Avro | Self::Orc => return opened::format(self, options),
        };
        let (mut written, mut unwritable) = (options.clone(), None);
        if self.is_text() {
            written.retain(|key, value| {
                let is_stock = key == "format.compression"
                    || stock
                        .create(session, &[(key.clone(), value.clone())].into())
                        .is_ok();
                if !is_stock {
                    unwritable = Some(format!(
                        "files cannot be written with the option {} '{value}'",
                        key.trim_start_matches("format.")
                    ));
                }
                is_stock
            });
        }
        let declared = stock.create(session, &written)?;
        let mut text = None;
        if self.is_text() {
            let mut options = options.clone();
            if self == Self::Csv && !session.config_options().catalog.has_header {
                options
                    .entry("format.has_header".to_owned())
                    .or_insert_with(|| "false".to_owned());
            }
            let compression = declared
                .compression_type()
                .unwrap_or(FileCompressionType::UNCOMPRESSED);
            text = Some(Arc::new(Text::new(
                self,
                &options,
                compression,
                engine.clone(),
            )?));
            written.insert("format.compression".to_owned(), "uncompressed".to_owned());
        }
        Ok(Arc::new(Format {
            kind: self,
            declared,
            plain: stock.create(session, &written)?,
            text,
            unwritable,
            flat,
            engine: engine.clone(),
        }))
    }
}

/// Has `COPY` and `CREATE EXTERNAL TABLE` use these formats.
pub(crate) fn register(session: &mut SessionState, lake: &Arc<Lake>) -> Result<()> {
    for (ending, kind) in EXTENSIONS {
        let engine = lake.scans.engine().clone();
        session.register_file_format(
            Arc::new(Factory {
                ending,
                kind,
                engine,
            }),
            true,
        )?;
        let (tables, name) = (session.table_factories_mut(), ending.to_uppercase());
        // An embedder's own factory stays, but Parquet is ours.
        let is_stock = |factory: &Arc<dyn TableProviderFactory>| {
            format!("{factory:?}").starts_with("DefaultTableFactory")
        };
        if kind.is_scanned() || tables.get(&name).is_none_or(is_stock) {
            tables.insert(name, Arc::new(TableFactory(lake.clone(), kind)));
        }
    }
    Ok(())
}

/// Gives `COPY ... TO 'x.csv.gz'` its format. DataFusion looks only at a name's last ending.
pub(crate) fn name_target_format(statement: &mut Statement) {
    if let Statement::CopyTo(copy) = statement
        && copy.stored_as.is_none()
        && let Some((kind, stem)) = Kind::of(&copy.target)
    {
        let has_tabs = copy.target[stem.len()..]
            .to_ascii_lowercase()
            .starts_with(".tsv");
        copy.stored_as = Some(if has_tabs { "tsv" } else { kind.extension() }.to_uppercase());
    }
}

#[derive(Debug)]
struct Factory {
    ending: &'static str,
    kind: Kind,
    engine: Arc<dyn Engine>,
}

impl GetExt for Factory {
    fn get_ext(&self) -> String {
        self.ending.to_owned()
    }
}

impl FileFormatFactory for Factory {
    fn create(
        &self,
        session: &dyn Session,
        options: &HashMap<String, String>,
    ) -> Result<Arc<dyn FileFormat>> {
        let mut options = options.clone();
        if self.ending == "tsv" {
            options
                .entry("format.delimiter".to_owned())
                .or_insert_with(|| "\t".to_owned());
        }
        self.kind.format(session, &options, &self.engine)
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        match self.kind {
            Kind::Parquet => FileFormatFactory::default(&ParquetFormatFactory::new()),
            Kind::Json => FileFormatFactory::default(&JsonFormatFactory::new()),
            Kind::Arrow | Kind::Flat => FileFormatFactory::default(&ArrowFormatFactory::new()),
            kind @ (Kind::Avro | Kind::Orc) => Arc::new(opened::OpenedFormat(kind)),
            Kind::Csv => FileFormatFactory::default(&CsvFormatFactory::new()),
        }
    }
}
