//! The tables that one statement has looked up, so that planning it again lists nothing twice.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, Expr, LogicalPlan, TableScan};
use datafusion::sql::parser::Statement;
use nearside_optimizer_rules::scans_by_location;
use parking_lot::Mutex;

use crate::listing::{FolderListing, SchemaFiles};
use crate::name_uses::NameUses;
use crate::type_uses::TypeUses;

tokio::task_local! {
    static CURRENT: Arc<Lookups>;
}

/// The tables that one statement has looked up.
#[derive(Default)]
pub struct Lookups {
    /// Whether a large partitioned table may take its columns from a sample of its files.
    may_sample: bool,
    names: Mutex<NameUses>,
    sampled: Mutex<Vec<Arc<FolderListing>>>,
    /// By location, or by stored definition.
    tables: Mutex<HashMap<String, Arc<dyn TableProvider>>>,
}

impl Lookups {
    /// If `may_sample`, a large partitioned table takes its columns from a sample of its files.
    pub fn new(may_sample: bool) -> Arc<Self> {
        Arc::new(Self {
            may_sample,
            ..Self::default()
        })
    }

    /// Makes these the lookups of `planning`.
    pub async fn during<T>(self: &Arc<Self>, planning: impl Future<Output = T>) -> T {
        CURRENT.scope(self.clone(), planning).await
    }

    /// Outside a statement, one that remembers nothing and samples nothing.
    pub fn current() -> Arc<Self> {
        CURRENT.try_with(Arc::clone).unwrap_or_default()
    }

    /// Takes note of the statement, or of the definition of a view in it, before that is planned.
    pub fn note(statement: &Statement) {
        Self::current().names.lock().add(statement);
    }

    pub(crate) fn may_sample(&self) -> bool {
        self.may_sample && !self.names.lock().needs_all_columns
    }

    pub(crate) fn reads_rows(&self) -> bool {
        self.names.lock().reads_rows
    }

    pub(crate) fn note_sampled(&self, listing: Arc<FolderListing>) {
        self.sampled.lock().push(listing);
    }

    /// Whether a table has taken its columns from a sample.
    pub fn has_sampled(&self) -> bool {
        !self.sampled.lock().is_empty()
    }

    /// The table that `open` gives, unless one has been opened as `location` before.
    pub async fn table(
        &self,
        location: String,
        open: impl Future<Output = Result<Arc<dyn TableProvider>>>,
    ) -> Result<Arc<dyn TableProvider>> {
        let known = self.tables.lock().get(&location).cloned();
        let table = match known {
            Some(table) => table,
            None => open.await?,
        };
        self.tables.lock().insert(location, table.clone());
        Ok(table)
    }

    /// Whether `plan` gives the answer that it would with the columns of all the files.
    pub async fn samples_hold(&self, plan: &LogicalPlan, state: &SessionState) -> Result<bool> {
        // Later queries may read any file through these.
        let outlives = matches!(
            plan,
            LogicalPlan::Ddl(DdlStatement::CreateView(_)) | LogicalPlan::Statement(_)
        );
        let by_location = match outlives {
            true => HashMap::new(),
            false => scans_by_location(&state.optimize(plan)?)?,
        };
        let (types, sampled) = (TypeUses::of(plan)?, self.sampled.lock().clone());
        for listing in sampled {
            let Some(sample) = listing.sample.get() else {
                continue;
            };
            let (mut doubt, mut filters) = (Doubt::None, Vec::<&[Expr]>::new());
            for scan in by_location.get(listing.name()).into_iter().flatten() {
                doubt = doubt.max(self.doubt(plan, scan, sample, &types));
                filters.push(&scan.filters);
            }
            if doubt == Doubt::Footers {
                filters.clear();
            }
            let (all_folders, rows) = (doubt == Doubt::Folders, self.reads_rows());
            let holds = listing.sample_holds(sample, state, &filters, all_folders, rows);
            if !holds.await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn doubt(
        &self,
        plan: &LogicalPlan,
        scan: &TableScan,
        sample: &SchemaFiles,
        types: &TypeUses,
    ) -> Doubt {
        let (names, table) = (self.names.lock(), scan.table_name.table());
        let schema = scan.source.schema();
        let is_target =
            matches!(plan, LogicalPlan::Dml(write) if write.table_name.table() == table);
        if is_target || !names.are_settled_by(table, &schema) {
            return Doubt::Footers;
        }
        let filtered: Vec<_> = scan.filters.iter().flat_map(Expr::column_refs).collect();
        let of_column = |field: &Field| {
            let name = field.name();
            let is_given_out = scan.projected_schema.has_column_with_unqualified_name(name);
            let is_filtered = filtered.iter().any(|column| &column.name == name);
            if sample.stores(name) {
                if (is_given_out || is_filtered) && types.depend_on(field.data_type()) {
                    return Doubt::Footers;
                }
            } else if field.data_type() == &DataType::Int64
                && !sample.has_all_values_of(name)
                && (is_given_out || (is_filtered && names.has_quoted_number))
            {
                return Doubt::Folders;
            }
            Doubt::None
        };
        let doubts = schema.fields().iter().map(|field| of_column(field));
        doubts.max().unwrap_or(Doubt::None)
    }
}

/// What could change an answer, of the files that a query's filters skip.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    None,
    /// A folder's name may make a partition column text, which sorts in another order.
    Folders,
    Footers,
}
