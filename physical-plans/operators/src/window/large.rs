//! A partition that is too large for one batch. Its rows are stored in pages, and each function
//! then gives its values for one page after another.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, UInt64Array};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::window::WindowExpr;

use super::accumulated::Accumulated;
use super::aggregate::{Aggregate, Arguments, Method, name_of, spans_partition};
use super::batches::{columns, sort_columns};
use super::by_value::{MAX_VALUES_HELD, firsts, median};
use super::edges::{Edge, Edges, peer_groups};
use super::function::{Function, Ranking, arguments, tile};
use super::moving::Moving;
use super::navigation::Navigation;
use super::pages::Pages;
use super::partitions::Changes;
use super::run::Run;
use crate::{Memory, batch_of, row_bytes};

type Expression = Arc<dyn PhysicalExpr>;

/// Batches are joined until a page has so many bytes, or half the rows of a batch.
const MIN_PAGE_BYTES: usize = 256 << 10;

/// Stores the rows of a partition. A page has their columns, then the arguments that are computed,
/// and then their peer groups. So an argument such as `random()` has one value, however often it is read.
pub(super) struct Loader {
    run: Run,
    schema: SchemaRef,
    computed: Vec<Expression>,
    /// Each function's arguments, in terms of a page.
    args: Vec<Vec<Expression>>,
    /// How many peer groups have begun, if a function needs them.
    peers: Option<(Changes, u64)>,
    waiting: Vec<RecordBatch>,
    waiting_rows: usize,
    waiting_bytes: usize,
    pages: Pages,
}

impl Loader {
    pub(super) fn new(run: &Run) -> Result<Self> {
        let (window, input) = (&run.window, &run.window.input_schema);
        let (mut fields, mut computed) = (input.fields().to_vec(), vec![]);
        let (mut args, mut needs_peers) = (vec![], false);
        for (expr, function) in window.exprs.iter().zip(&window.functions) {
            let mut own = arguments(expr.as_ref());
            for arg in &mut own {
                if function.is_some() && !arg.is::<Column>() && !arg.is::<Literal>() {
                    let column = Arc::new(Column::new("argument", fields.len()));
                    fields.push(Field::new("argument", arg.data_type(input)?, true).into());
                    computed.push(std::mem::replace(arg, column));
                }
            }
            args.push(own);
            needs_peers |= match function {
                Some(Function::Ranking(ranking)) => *ranking != Ranking::RowNumber,
                Some(Function::PercentRank | Function::CumeDist) => true,
                Some(Function::Nth { .. } | Function::NthByRow { .. } | Function::Aggregate(_)) => {
                    Edges::of(expr.as_ref())?.needs_peers()
                }
                _ => false,
            };
        }
        fields.extend(needs_peers.then(|| Field::new("peers", DataType::UInt64, false).into()));
        Ok(Self {
            run: run.clone(),
            schema: Arc::new(Schema::new(fields)),
            computed,
            args,
            peers: needs_peers.then(Default::default),
            waiting: vec![],
            waiting_rows: 0,
            waiting_bytes: 0,
            pages: Pages::new(run),
        })
    }

    pub(super) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.waiting_rows += batch.num_rows();
        self.waiting_bytes += row_bytes(&batch);
        self.waiting.push(batch);
        match 2 * self.waiting_rows > self.run.batch_size() || self.waiting_bytes > MIN_PAGE_BYTES {
            true => self.end_page(),
            false => Ok(()),
        }
    }

    fn end_page(&mut self) -> Result<()> {
        let (window, _timer) = (&self.run.window, self.run.time.timer());
        let (waiting, rows) = (std::mem::take(&mut self.waiting), self.waiting_rows);
        (self.waiting_rows, self.waiting_bytes) = (0, 0);
        if rows == 0 {
            return Ok(());
        }
        let batch = concat_batches(&window.input_schema, &waiting)?;
        let mut all = batch.columns().to_vec();
        all.extend(columns(&self.computed, &batch)?);
        if let Some((changes, begun)) = &mut self.peers {
            let keys = sort_columns(&window.order_by, &batch)?;
            let keys: Vec<ArrayRef> = keys.into_iter().map(|key| key.values).collect();
            let mut groups = Vec::with_capacity(rows);
            for start in changes.starts(&keys, rows)? {
                groups.extend(repeat_n(*begun, start as usize - groups.len()));
                *begun += 1;
            }
            groups.resize(rows, *begun);
            all.push(Arc::new(UInt64Array::from(groups)));
        }
        self.pages.push(batch_of(self.schema.clone(), all, rows)?)
    }

    /// The pages, and a call for each of the window's functions.
    pub(super) async fn finish(mut self) -> Result<(Pages, Vec<Call>)> {
        self.end_page()?;
        let (run, mut pages, mut calls) = (self.run, self.pages, vec![]);
        for (at, args) in self.args.into_iter().enumerate() {
            let (expr, function) = (run.window.exprs[at].as_ref(), &run.window.functions[at]);
            let memory = run.memory();
            let kind = Kind::new(&run, &mut pages, expr, function.as_ref(), args, &memory).await?;
            calls.push(Call {
                kind,
                _memory: memory,
            });
        }
        Ok((pages, calls))
    }
}

/// One function's column for one page.
pub(super) enum Part {
    Values(ArrayRef),
    /// The values may be large, so an accumulator gives them a few at a time.
    Frames(Vec<Range<usize>>),
}

/// One function, on its way through the pages.
pub(super) struct Call {
    kind: Kind,
    _memory: Memory,
}

enum Kind {
    RowNumber,
    DenseRank,
    Rank(Edge),
    PercentRank(Edge),
    CumeDist(Edge),
    Ntile(u64),
    Shift(Navigation, i64),
    Nth(Navigation, Edges, Option<i64>),
    Moving(Box<Moving>, Edges),
    Accumulated(Option<Box<Accumulated>>, Edges),
    Constant(ScalarValue),
    /// For all rows of the partition.
    Evaluated(ArrayRef),
}

impl Kind {
    async fn new(
        run: &Run,
        pages: &mut Pages,
        expr: &dyn WindowExpr,
        function: Option<&Function>,
        args: Vec<Expression>,
        memory: &Memory,
    ) -> Result<Self> {
        let data_type = expr.field()?.data_type().clone();
        Ok(match function {
            Some(Function::Ranking(Ranking::RowNumber)) => Self::RowNumber,
            Some(Function::Ranking(Ranking::DenseRank)) => Self::DenseRank,
            Some(Function::Ranking(Ranking::Rank)) => Self::Rank(Edge::of_peers(false)),
            Some(Function::PercentRank) => Self::PercentRank(Edge::of_peers(false)),
            Some(Function::CumeDist) => Self::CumeDist(Edge::of_peers(true)),
            Some(&Function::Ntile(tiles)) => Self::Ntile(tiles),
            Some(Function::Shift { steps, .. }) => {
                let values = Navigation::new(pages, args, data_type, false).await?;
                Self::Shift(values, steps.signum())
            }
            Some(&Function::ShiftByRow {
                direction,
                ignores_nulls,
            }) => {
                let values = Navigation::new(pages, args, data_type, ignores_nulls).await?;
                Self::Shift(values, direction)
            }
            Some(&Function::Nth { n, ignores_nulls }) => {
                let values = Navigation::new(pages, args, data_type, ignores_nulls).await?;
                Self::Nth(values, Edges::of(expr)?, Some(n))
            }
            Some(&Function::NthByRow { ignores_nulls }) => {
                let values = Navigation::new(pages, args, data_type, ignores_nulls).await?;
                Self::Nth(values, Edges::of(expr)?, None)
            }
            Some(Function::Aggregate(aggregate)) => {
                Self::of_aggregate(run, pages, expr, aggregate, args, memory).await?
            }
            // A function that a program has added takes its partition as one batch.
            None => {
                let bytes = 2 * pages.bytes() + pages.rows() * size_of::<ScalarValue>();
                pages.hold(memory, bytes, expr.name()).await?;
                let mut all = vec![];
                for page in 0..pages.count() {
                    all.push(pages.get(page).await?);
                }
                let values = expr.evaluate(&concat_batches(all[0].schema_ref(), &all)?)?;
                memory.resize(values.get_array_memory_size());
                Self::Evaluated(values)
            }
        })
    }

    async fn of_aggregate(
        run: &Run,
        pages: &mut Pages,
        expr: &dyn WindowExpr,
        aggregate: &Aggregate,
        args: Vec<Expression>,
        memory: &Memory,
    ) -> Result<Self> {
        let (frame, spans) = (expr.get_window_frame(), spans_partition(expr));
        let (mut call, mut arguments) = (aggregate.call.clone(), aggregate.arguments(args));
        let from_start = spans || frame.start_bound.is_unbounded();
        if aggregate.method.is_none()
            && (from_start || frame.end_bound.is_unbounded())
            && let Some(plain) = aggregate.without_distinct(&run.window.input_schema)
            && (Method::of(&plain).is_some() || name_of(&plain) == "median")
        {
            pages.hold(memory, pages.rows() / 8, expr.name()).await?;
            let marked = Some(firsts(run, pages, &arguments, !from_start).await?);
            (call, arguments) = (
                plain,
                Arguments {
                    marked,
                    ..arguments
                },
            );
        }
        let (edges, rows_leave) = (Edges::of(expr)?, aggregate.rows_leave);
        if let Some(method) = Method::of(&call) {
            let moving = Moving::new(call, method, arguments, rows_leave, run.memory());
            return Ok(Self::Moving(Box::new(moving), edges));
        }
        if spans
            && name_of(&call) == "median"
            && !call.is_distinct()
            && let Some(width) = call.field().data_type().primitive_width()
            && (pages.rows() > MAX_VALUES_HELD
                || !run.memory().try_resize(3 * width * pages.rows()))
        {
            return Ok(Self::Constant(median(run, pages, &call, &arguments).await?));
        }
        let accumulated = Accumulated::new(run, call, arguments, rows_leave)?;
        Ok(Self::Accumulated(Some(Box::new(accumulated)), edges))
    }
}

impl Call {
    /// What turns the call's [`Part::Frames`] into values.
    pub(super) fn take_accumulator(&mut self) -> Option<Accumulated> {
        match &mut self.kind {
            Kind::Accumulated(accumulated, _) => accumulated.take().map(|it| *it),
            _ => None,
        }
    }

    /// The pages come in their order.
    pub(super) async fn next(&mut self, pages: &mut Pages, page: usize) -> Result<Part> {
        fn integers(values: impl Iterator<Item = u64>) -> ArrayRef {
            Arc::new(UInt64Array::from_iter_values(values))
        }
        fn shares(rows: Vec<usize>, of: usize) -> ArrayRef {
            let shares = rows.iter().map(|&it| it as f64 / of.max(1) as f64);
            Arc::new(Float64Array::from_iter_values(shares))
        }
        let (rows, all) = (pages.rows_of(page), pages.rows());
        Ok(Part::Values(match &mut self.kind {
            Kind::RowNumber => integers(rows.map(|row| row as u64 + 1)),
            Kind::DenseRank => integers(peer_groups(&pages.get(page).await?).iter().copied()),
            Kind::Rank(edge) => {
                let starts = edge.next(pages, page).await?;
                integers(starts.iter().map(|&row| row as u64 + 1))
            }
            Kind::PercentRank(edge) => shares(edge.next(pages, page).await?, all - 1),
            Kind::CumeDist(edge) => shares(edge.next(pages, page).await?, all),
            Kind::Ntile(tiles) => integers(rows.map(|row| tile(row as u64, all as u64, *tiles))),
            Kind::Shift(values, direction) => values.shifted(pages, page, *direction).await?,
            Kind::Nth(values, edges, n) => {
                let frames = edges.next(pages, page).await?;
                values.nth(pages, page, &frames, *n).await?
            }
            Kind::Moving(moving, edges) => {
                let frames = edges.next(pages, page).await?;
                moving.next(pages, &frames).await?
            }
            Kind::Accumulated(_, edges) => return edges.next(pages, page).await.map(Part::Frames),
            Kind::Constant(value) => value.to_array_of_size(rows.len())?,
            Kind::Evaluated(values) => values.slice(rows.start, rows.len()),
        }))
    }
}
