//! Tables of files whose format, options and columns a statement gives in place.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::datasource::table_schema::TableSchema;
use futures::FutureExt;
use nearside_physical_plans::{LakeTable, Snapshot, scanned_type};

use crate::discovery::inferred_schema;
use crate::formats::LakeFormat;
use crate::kind::{EXTENSIONS, FileKind};
use crate::merge::{partition_columns, table_schema};
use crate::named_files::{NamedFiles, PathColumns, check_unused};
use crate::{Lake, Lookups};

/// Files of one format, which have been listed.
pub struct FileSet {
    lake: Arc<Lake>,
    kind: FileKind,
    files: Arc<NamedFiles>,
    snapshot: Arc<Snapshot>,
    file_name: Option<String>,
}

/// The columns of text files, and how they are read.
pub struct TextColumns {
    format: Arc<LakeFormat>,
    fields: Fields,
}

impl TextColumns {
    /// Without those that paths give.
    pub fn fields(&self) -> &Fields {
        &self.fields
    }
}

impl FileSet {
    /// `format` is an extension, which the files need not have.
    pub async fn list(
        lake: Arc<Lake>,
        format: &str,
        paths: &[String],
        columns: PathColumns,
    ) -> Result<Self> {
        let known = EXTENSIONS.into_iter().find(|(name, _)| *name == format);
        let (_, kind) = known.ok_or_else(|| plan_datafusion_err!("there is no format {format}"))?;
        let file_name = columns.file_name.clone();
        let files = NamedFiles::new(&lake, kind, paths, columns).await?;
        Ok(Self {
            snapshot: files.list_for_schema().boxed().await?,
            files: Arc::new(files),
            lake,
            kind,
            file_name,
        })
    }

    /// The table of Parquet files.
    pub async fn scanned(self) -> Result<LakeTable> {
        let (scans, reads_rows) = (&self.lake.scans, Lookups::current().reads_rows());
        let opened = self.snapshot.open_for(scans, reads_rows).boxed().await?;
        for file in &opened.files {
            self.check_columns(file.data.schema().fields())?;
        }
        let schema = table_schema(&opened.files, &[])?;
        let schema = Arc::new(Schema::new(self.with_text_names(schema.fields())));
        Ok(LakeTable::scanned(schema, self.files, scans.clone()))
    }

    /// The columns that a sample shows. `options` are those of `CREATE EXTERNAL TABLE`.
    pub async fn infer(&self, options: &HashMap<String, String>) -> Result<TextColumns> {
        let format = self.format(options)?;
        let inferred = inferred_schema(&self.lake, &format, &self.snapshot).await?;
        let fields = as_scanned(inferred.file_schema().fields());
        Ok(TextColumns { format, fields })
    }

    /// Each file's name and the names of its own columns, in the sample that gave `columns`.
    pub async fn headers(&self, columns: &TextColumns) -> Result<Vec<(String, Vec<String>)>> {
        let objects: Vec<_> = (self.snapshot.files.iter().map(|it| it.meta.clone())).collect();
        let listed = Some((self.lake.scans.as_ref(), self.snapshot.as_ref()));
        let survey = (columns.format).survey(self.snapshot.store.objects(), &objects, listed);
        let names = |fields: Fields| fields.iter().map(|it| it.name().clone()).collect();
        let files = objects
            .iter()
            .map(|it| it.location.filename().unwrap_or_default().to_owned());
        let headers = survey.boxed().await?.into_iter().map(names);
        Ok(files.zip(headers).collect())
    }

    /// Columns that are found as those of `CREATE EXTERNAL TABLE` are.
    pub fn declare(
        &self,
        options: &HashMap<String, String>,
        fields: &[FieldRef],
    ) -> Result<TextColumns> {
        let (format, fields) = (self.format(options)?, as_scanned(fields));
        Ok(TextColumns { format, fields })
    }

    /// The table of text files.
    pub fn parsed(self, TextColumns { format, fields }: TextColumns) -> Result<LakeTable> {
        self.check_columns(&fields)?;
        // The cache knows a column by its type, and JSON has that of text.
        let is_json = |field: &&FieldRef| field.extension_type_name().is_some();
        let json = fields.iter().filter(is_json);
        let json: String = json.map(|it| format!(" {:?}", it.name())).collect();
        let folders = self.snapshot.files.iter().map(|file| &file.partition);
        let partitions = self.with_text_names(&partition_columns(folders, &fields));
        let schema = TableSchema::builder(Arc::new(Schema::new(fields)))
            .with_table_partition_cols(partitions)
            .build();
        let (settings, scans) = (format.settings() + &json, self.lake.scans.clone());
        Ok(LakeTable::read_by(
            format.described(),
            &settings,
            schema,
            self.files,
            scans,
        ))
    }

    fn format(&self, options: &HashMap<String, String>) -> Result<Arc<LakeFormat>> {
        let prefixed =
            |(name, value): (&String, &String)| (format!("format.{name}"), value.clone());
        let options = options.iter().map(prefixed).collect();
        (self.kind).format(&self.lake.session()?, &options, self.lake.scans.engine())
    }

    fn check_columns(&self, stored: &Fields) -> Result<()> {
        let names = stored.iter().map(|field| field.name());
        (self.file_name.as_ref()).map_or(Ok(()), |column| check_unused(column, names))
    }

    /// A file's name is text even if it looks like a number.
    fn with_text_names(&self, fields: &[FieldRef]) -> Vec<FieldRef> {
        let typed = |field: &FieldRef| match self.file_name.as_ref() == Some(field.name()) {
            true => Arc::new(Field::new(field.name(), DataType::Utf8View, true)),
            false => field.clone(),
        };
        fields.iter().map(typed).collect()
    }
}

/// Strings are views, as from Parquet, so that the cache can code them.
fn as_scanned(fields: &[FieldRef]) -> Fields {
    let scanned =
        |field: &FieldRef| Field::clone(field).with_data_type(scanned_type(field.data_type()));
    fields.iter().map(scanned).collect()
}
