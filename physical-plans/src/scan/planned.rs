//! One scan of one query, between gathering its files and running it.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, Fields, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::Expr;

use super::file_selection::{Footers, SelectedFiles};
use super::snapshot::LoggedFile;
use super::{OpenSnapshot, PreparedFragment, Push, RowGroup, ScanOptions, TableFile};
use crate::filter::AppliedKeys;
use crate::fragment::unqualified;
use crate::struct_field::StructFields;
use crate::{ColumnMapping, Fragment};

/// What a scan is expected to yield.
#[derive(Debug, Clone, Default)]
pub struct ScanEstimate {
    /// Rows after its filters.
    pub rows: f64,
    /// Rows in the whole table.
    pub table_rows: f64,
    /// Distinct values in the whole table, for each output column.
    pub distinct: Vec<f64>,
}

/// A scan whose files and row groups are fixed. The optimizer asks it about
/// them, tells it what was decided, and puts it in the table's place.
#[derive(Debug, Clone)]
pub struct PlannedScan {
    /// All the columns of the table.
    pub(super) schema: SchemaRef,
    pub(super) snapshot: Arc<OpenSnapshot>,
    pub(super) projection: Option<Vec<usize>>,
    pub(super) fragment: Arc<Fragment>,
    /// Those of the opened files that pruning left.
    pub(super) groups: Arc<[RowGroup]>,
    pub(super) logged: SelectedFiles,
    pub(super) push: Push,
    pub(super) options: ScanOptions,
    pub(super) estimate: ScanEstimate,
    pub(super) explanation: String,
}

impl PlannedScan {
    /// Prunes `snapshot` for `filters`. Until told otherwise the scan is not pushed.
    pub async fn new(
        schema: &SchemaRef,
        snapshot: Arc<OpenSnapshot>,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        footers: Footers,
        session: &dyn Session,
    ) -> Result<Self> {
        let fields = StructFields::new();
        let table = (schema, &fields);
        Self::of_table(table, snapshot, projection, filters, footers, session).await
    }

    /// The same, where some columns of the schema stand for fields of its structs.
    pub(super) async fn of_table(
        (schema, struct_fields): (&SchemaRef, &StructFields),
        snapshot: Arc<OpenSnapshot>,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        footers: Footers,
        session: &dyn Session,
    ) -> Result<Self> {
        let all = || (0..schema.fields().len()).collect();
        let columns = projection.cloned().unwrap_or_else(all);
        let options = session.config().options().clone();
        let mapping = ColumnMapping::of(&roots_of(schema, struct_fields));
        let mut fragment = Fragment::new(schema, mapping, unqualified(filters), &columns, options)?;
        fragment.struct_fields = struct_fields.clone();
        if let Some(log) = &snapshot.log {
            let (table, now) = (&snapshot.location, log.columns.schema.fields());
            // The log's statistics of such a column would be taken for the field's.
            if let Some(name) = struct_fields.keys().find(|name| now.find(name).is_some()) {
                return plan_err!(
                    "the column {name} of {table} has been added since this view or table was defined; define it again"
                );
            }
            let roots = Schema::new(roots_of(&fragment.schema, struct_fields));
            let fields = log.columns.mappings_of(&roots, table)?;
            fragment.mapping = ColumnMapping::by_fields(fields);
        }
        let partitions = session.config().target_partitions();
        let logged = snapshot.select(&fragment, footers, partitions).await?;
        let files = snapshot.files.iter().chain(logged.opened.iter());
        let groups = files.flat_map(|file| file.candidates(&fragment)).collect();
        let mut scan = Self {
            schema: schema.clone(),
            groups,
            logged,
            snapshot,
            projection: projection.cloned(),
            fragment: Arc::new(fragment),
            push: Push::Never,
            options: ScanOptions::default(),
            estimate: ScanEstimate::default(),
            explanation: String::new(),
        };
        let table_rows = scan.table_rows() as f64;
        scan.estimate = ScanEstimate {
            rows: scan.rows() as f64,
            table_rows,
            distinct: vec![table_rows; columns.len()],
        };
        Ok(scan)
    }

    /// The same scan, following the session's settings.
    pub fn with_options(self, options: ScanOptions) -> Self {
        Self { options, ..self }
    }

    /// `fragment`, ready to run on this table's row groups.
    pub(super) fn prepare(
        &self,
        fragment: Arc<Fragment>,
        keys: Vec<AppliedKeys>,
    ) -> PreparedFragment {
        let table = &self.snapshot;
        PreparedFragment::new(table.context.clone(), &table.location, fragment, keys)
    }

    /// Its filters and output.
    pub fn fragment(&self) -> &Fragment {
        &self.fragment
    }

    /// About how many rows pruning left.
    pub fn rows(&self) -> usize {
        let unopened = self
            .logged
            .unopened
            .iter()
            .map(|file| file.entry.most_rows());
        unopened.fold(self.opened_rows(), usize::saturating_add)
    }

    /// The same exactly, unless the deletes of an unopened file have to be read for that.
    pub(super) fn exact_rows(&self) -> Option<usize> {
        let mut unopened = self.logged.unopened.iter();
        unopened.try_fold(self.opened_rows(), |rows, file| {
            rows.checked_add(file.entry.live_rows()?)
        })
    }

    fn opened_rows(&self) -> usize {
        self.groups.iter().map(RowGroup::live_rows).sum()
    }

    /// About how many rows the whole table has.
    pub fn table_rows(&self) -> usize {
        let Some(log) = &self.snapshot.log else {
            return self.all_groups().map(|group| group.rows()).sum();
        };
        let files = self
            .snapshot
            .logged
            .iter()
            .map(|file| file.entry.most_rows());
        let logged = files.fold(log.skipped_rows as usize, usize::saturating_add);
        logged.max(self.rows())
    }

    /// The row groups that pruning left in the opened files.
    pub fn groups(&self) -> &[RowGroup] {
        &self.groups
    }

    /// The row groups of all the opened files.
    pub fn all_groups(&self) -> impl Iterator<Item = RowGroup> {
        self.opened_files().flat_map(TableFile::row_groups)
    }

    pub(super) fn opened_files(&self) -> impl Iterator<Item = &Arc<TableFile>> {
        self.snapshot.files.iter().chain(self.logged.opened.iter())
    }

    /// About how many Parquet bytes the scan reads if it is not pushed.
    pub fn stored_bytes(&self) -> u64 {
        self.bytes(|group| group.stored_bytes(&self.fragment))
    }

    /// About how many bytes a node would send if every row matched.
    pub fn reply_bytes(&self) -> u64 {
        self.bytes(|group| group.answer_bytes(&self.fragment))
    }

    /// The unopened files are taken to be like the opened ones.
    fn bytes(&self, of_group: impl Fn(&RowGroup) -> u64) -> u64 {
        let opened: u64 = self.groups.iter().map(&of_group).sum();
        if self.logged.unopened.is_empty() {
            return opened;
        }
        let (bytes, rows) = self.all_groups().fold((0.0, 0.0), |(bytes, rows), group| {
            (bytes + of_group(&group) as f64, rows + group.rows() as f64)
        });
        let unopened_rows = (self.rows() - self.opened_rows()) as f64;
        opened.saturating_add((bytes / f64::max(rows, 1.0) * unopened_rows) as u64)
    }

    /// Whether another process could open its stores, given their URLs.
    pub fn has_named_store(&self) -> bool {
        let is_named = |file: &Arc<LoggedFile>| file.entry.store.is_named;
        self.snapshot.store.is_named && self.snapshot.logged.iter().all(is_named)
    }

    /// Whether it reads parsed files from this machine's cache. They have only the columns that it needs.
    pub fn has_parsed_files(&self) -> bool {
        let mut files = self.snapshot.files.iter();
        files.any(|file| file.data.flat.as_ref().is_some_and(|it| it.is_parsed()))
    }

    /// Whether a storage node holds any of the table's files.
    pub fn has_node(&self) -> bool {
        self.snapshot.files.iter().any(|file| file.node.is_some())
            || self.snapshot.logged.iter().any(|file| file.node.is_some())
    }

    /// Records the optimizer's decision, with the words that `EXPLAIN` shows for it.
    pub fn decide(&mut self, push: Push, estimate: ScanEstimate, explanation: String) {
        (self.push, self.estimate, self.explanation) = (push, estimate, explanation);
    }
}

/// The table's columns that those of `schema` are read from, each once.
fn roots_of(schema: &Schema, struct_fields: &StructFields) -> Fields {
    let columns = schema.fields().iter();
    let own = columns.filter(|field| !struct_fields.contains_key(field.name()));
    let mut roots: Vec<FieldRef> = own.cloned().collect();
    for field in struct_fields.values() {
        if !roots.iter().any(|root| root.name() == field.root.name()) {
            roots.push(field.root.clone());
        }
    }
    roots.into()
}
