//! Marks a subplan whose copies must all yield the same rows.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::take_function_args;
use datafusion::common::{DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

/// Its input runs once, however many copies of it a plan has.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Hash)]
pub struct Materialize {
    id: u64,
    is_narrowed: bool,
    input: LogicalPlan,
}

impl Materialize {
    /// `input` under a new mark.
    pub fn plan(input: LogicalPlan) -> LogicalPlan {
        Self::marked(input, false)
    }

    /// The same, for an `input` that already has its readers' filters.
    pub(crate) fn narrowed(input: LogicalPlan) -> LogicalPlan {
        Self::marked(input, true)
    }

    fn marked(input: LogicalPlan, is_narrowed: bool) -> LogicalPlan {
        static MARKS: AtomicU64 = AtomicU64::new(0);
        let id = MARKS.fetch_add(1, Ordering::Relaxed);
        LogicalPlan::Extension(Extension {
            node: Arc::new(Self {
                id,
                is_narrowed,
                input,
            }),
        })
    }

    /// `plan`, if it is one.
    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }

    /// One in `plan` that has no other in it.
    pub(crate) fn innermost(plan: &LogicalPlan) -> Result<Option<Self>> {
        let mut last = None;
        plan.apply_with_subqueries(|node| {
            last = Self::of(node).cloned().or(last.take());
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(last)
    }

    pub(crate) fn input(&self) -> &LogicalPlan {
        &self.input
    }

    pub(crate) fn is_narrowed(&self) -> bool {
        self.is_narrowed
    }

    pub(crate) fn is_copy_of(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl UserDefinedLogicalNodeCore for Materialize {
    fn name(&self) -> &str {
        "Materialize"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        vec![]
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Materialize")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let [input] = take_function_args("Materialize", inputs)?;
        Ok(Self {
            id: self.id,
            is_narrowed: self.is_narrowed,
            input,
        })
    }

    /// Another copy may need the columns that this one's reader does not.
    fn necessary_children_exprs(&self, _: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![(0..self.schema().fields().len()).collect()])
    }
}
