//! Makes the format of a kind of file, from the options of a statement.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::{GetExt, Result, config_err};
use datafusion::datasource::file_format::arrow::ArrowFormatFactory;
use datafusion::datasource::file_format::csv::CsvFormatFactory;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::json::JsonFormatFactory;
use datafusion::datasource::file_format::parquet::ParquetFormatFactory;
use datafusion::datasource::file_format::{FileFormat, FileFormatFactory};
use nearside_physical_plans::FlatOptions;
use nearside_qat_io::Engine;

use super::format::LakeFormat;
use super::text::TextFormat;
use crate::kind::FileKind;
use crate::writes::{WriteMode, flat_options};

impl FileKind {
    /// `options` are those of `COPY` or `CREATE EXTERNAL TABLE`.
    pub(crate) fn format(
        self,
        session: &dyn Session,
        options: &HashMap<String, String>,
        engine: &Arc<dyn Engine>,
    ) -> Result<Arc<LakeFormat>> {
        Ok(Arc::new(self.format_over(None, session, options, engine)?))
    }

    /// Arrow's stands in for the kinds that DataFusion lacks.
    pub(super) fn builtin(self) -> Box<dyn FileFormatFactory> {
        match self {
            Self::Parquet => Box::new(ParquetFormatFactory::new()),
            Self::Csv => Box::new(CsvFormatFactory::new()),
            Self::Json => Box::new(JsonFormatFactory::new()),
            Self::Arrow | Self::Flat | Self::Avro | Self::Orc => {
                Box::new(ArrowFormatFactory::new())
            }
        }
    }

    /// `given` is DataFusion's factory of this kind, with options of its own.
    fn format_over(
        self,
        given: Option<&dyn FileFormatFactory>,
        session: &dyn Session,
        options: &HashMap<String, String>,
        engine: &Arc<dyn Engine>,
    ) -> Result<LakeFormat> {
        if let (Self::Avro | Self::Orc, Some(option)) = (self, options.keys().min()) {
            let name = self.extension().to_uppercase();
            return config_err!("{name} takes no option, such as {option}");
        }
        let flat = match self {
            Self::Flat => flat_options(options)?,
            _ => FlatOptions::default(),
        };
        let own = self.builtin();
        let builtin = given.unwrap_or(own.as_ref());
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
        Ok(LakeFormat {
            kind: self,
            declared,
            text,
            unwritable,
            flat,
            mode: None,
            is_inferred: false.into(),
            pool: matches!(self, Self::Avro | Self::Orc)
                .then(|| session.runtime_env().memory_pool.clone()),
            engine: (self == Self::Orc && engine.has_device()).then(|| engine.clone()),
        })
    }
}

#[derive(Debug, Clone)]
pub(crate) struct FormatFactory {
    pub(crate) ending: &'static str,
    pub(crate) kind: FileKind,
    pub(crate) engine: Arc<dyn Engine>,
    /// What a data frame has chosen, with its options.
    pub(crate) given: Option<Arc<dyn FileFormatFactory>>,
    /// Set in a `COPY` once its target has been resolved.
    pub(crate) mode: Option<WriteMode>,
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
        let given = self.given.as_deref();
        let mut format = (self.kind).format_over(given, session, &options, &self.engine)?;
        format.mode = self.mode;
        Ok(Arc::new(format))
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        let declared = self.kind.builtin().default();
        if !matches!(self.kind, FileKind::Avro | FileKind::Orc) {
            return declared;
        }
        Arc::new(LakeFormat {
            kind: self.kind,
            declared,
            text: None,
            unwritable: None,
            flat: FlatOptions::default(),
            mode: None,
            is_inferred: false.into(),
            pool: None,
            engine: None,
        })
    }
}
