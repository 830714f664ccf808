//! Makes the format of a kind of file, from the options of a statement.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::{GetExt, Result};
use datafusion::datasource::file_format::arrow::ArrowFormatFactory;
use datafusion::datasource::file_format::csv::{CsvFormat, CsvFormatFactory};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::json::{JsonFormat, JsonFormatFactory};
use datafusion::datasource::file_format::parquet::ParquetFormatFactory;
use datafusion::datasource::file_format::{FileFormat, FileFormatFactory};
use datafusion::sql::parser::Statement;
use nearside_physical_plans::FlatOptions;
use nearside_qat_io::Engine;

use super::format::LakeFormat;
use super::text::TextFormat;
use super::{columnar_sink, opened};
use crate::kind::FileKind;

impl FileKind {
    /// `options` are those of `COPY` or `CREATE EXTERNAL TABLE`.
    pub(crate) fn format(
        self,
        session: &dyn Session,
        options: &HashMap<String, String>,
        engine: &Arc<dyn Engine>,
    ) -> Result<Arc<dyn FileFormat>> {
        self.format_over(None, session, options, engine)
    }

    /// `given` is DataFusion's factory of this kind, with options of its own.
    fn format_over(
        self,
        given: Option<&dyn FileFormatFactory>,
        session: &dyn Session,
        options: &HashMap<String, String>,
        engine: &Arc<dyn Engine>,
    ) -> Result<Arc<dyn FileFormat>> {
        let mut flat = FlatOptions::default();
        let builtin: &dyn FileFormatFactory = match self {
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
        let builtin = given.unwrap_or(builtin);
        let (mut written, mut unwritable) = (options.clone(), None);
        if self.is_text() {
            written.retain(|key, value| {
                let is_builtin = key == "format.compression"
                    || builtin
                        .create(session, &[(key.clone(), value.clone())].into())
                        .is_ok();
                if !is_builtin {
                    unwritable = Some(format!(
                        "files cannot be written with the option {} '{value}'",
                        key.trim_start_matches("format.")
                    ));
                }
                is_builtin
            });
        }
        let declared = builtin.create(session, &written)?;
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
            text = Some(Arc::new(TextFormat::new(
                self,
                &options,
                compression,
                engine.clone(),
            )?));
        }
        Ok(Arc::new(LakeFormat {
            kind: self,
            plain: uncompressed(&declared),
            declared,
            text,
            unwritable,
            flat,
            engine: engine.clone(),
        }))
    }
}

/// `format` without its compression, if it is one of text.
fn uncompressed(format: &Arc<dyn FileFormat>) -> Arc<dyn FileFormat> {
    let none = FileCompressionType::UNCOMPRESSED;
    if let Some(csv) = format.downcast_ref::<CsvFormat>() {
        let csv = CsvFormat::default().with_options(csv.options().clone());
        Arc::new(csv.with_file_compression_type(none))
    } else if let Some(json) = format.downcast_ref::<JsonFormat>() {
        let json = JsonFormat::default().with_options(json.options().clone());
        Arc::new(json.with_file_compression_type(none))
    } else {
        format.clone()
    }
}

/// Gives `COPY ... TO 'x.csv.gz'` its format. DataFusion looks only at a name's last ending.
pub fn name_target_format(statement: &mut Statement) {
    if let Statement::CopyTo(copy) = statement
        && copy.stored_as.is_none()
        && let Some((kind, stem)) = FileKind::of(&copy.target)
    {
        let has_tabs = copy.target[stem.len()..]
            .to_ascii_lowercase()
            .starts_with(".tsv");
        copy.stored_as = Some(if has_tabs { "tsv" } else { kind.extension() }.to_uppercase());
    }
}

#[derive(Debug)]
pub(crate) struct FormatFactory {
    pub(crate) ending: &'static str,
    pub(crate) kind: FileKind,
    pub(crate) engine: Arc<dyn Engine>,
    /// What a data frame has chosen, with its options.
    pub(crate) given: Option<Arc<dyn FileFormatFactory>>,
}

impl GetExt for FormatFactory {
    fn get_ext(&self) -> String {
        self.ending.to_owned()
    }
}

impl FileFormatFactory for FormatFactory {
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
        self.kind
            .format_over(self.given.as_deref(), session, &options, &self.engine)
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        match self.kind {
            FileKind::Parquet => FileFormatFactory::default(&ParquetFormatFactory::new()),
            FileKind::Json => FileFormatFactory::default(&JsonFormatFactory::new()),
            FileKind::Arrow | FileKind::Flat => {
                FileFormatFactory::default(&ArrowFormatFactory::new())
            }
            kind @ (FileKind::Avro | FileKind::Orc) => Arc::new(opened::OpenedFormat(kind)),
            FileKind::Csv => FileFormatFactory::default(&CsvFormatFactory::new()),
        }
    }
}
