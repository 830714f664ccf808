//! The tables that one statement has looked up, so that planning it again lists nothing twice.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, Expr, LogicalPlan};
use nearside_optimizer_rules::filters_by_location;
use parking_lot::Mutex;

use crate::listing::FolderListing;

tokio::task_local! {
    static CURRENT: Arc<Lookups>;
}

/// The tables that one statement has looked up.
#[derive(Default)]
pub struct Lookups {
    /// Whether a large partitioned table may take its columns from a sample of its files.
    may_sample: bool,
    sampled: Mutex<Vec<Arc<FolderListing>>>,
    /// By location.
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
    pub(crate) fn current() -> Arc<Self> {
        CURRENT.try_with(Arc::clone).unwrap_or_default()
    }

    pub(crate) fn may_sample(&self) -> bool {
        self.may_sample
    }

    pub(crate) fn note_sampled(&self, listing: Arc<FolderListing>) {
        self.sampled.lock().push(listing);
    }

    /// Whether a table has taken its columns from a sample.
    pub fn has_sampled(&self) -> bool {
        !self.sampled.lock().is_empty()
    }

    pub(crate) async fn table(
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

    /// Whether the files that `plan` will read have no column or type that their samples lack.
    pub async fn samples_hold(&self, plan: &LogicalPlan, state: &SessionState) -> Result<bool> {
        // Later queries may read any file through these.
        let outlives = matches!(
            plan,
            LogicalPlan::Ddl(DdlStatement::CreateView(_)) | LogicalPlan::Statement(_)
        );
        let mut filters = match outlives {
            true => HashMap::new(),
            false => filters_by_location(&state.optimize(plan)?)?,
        };
        let sampled = self.sampled.lock().clone();
        for listing in sampled {
            let scans = filters.entry(listing.name().to_owned()).or_default();
            let scans: Vec<&[Expr]> = scans.iter().map(Vec::as_slice).collect();
            if !listing.sample_holds(state, &scans).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
