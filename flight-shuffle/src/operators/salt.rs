//! Adds a column that tells the rows of one key apart, so that a hash of both spreads them.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};
use nearside_operators::{Plan, batch_of, output_stream};
use prost::Message;

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Salt {
    /// The input's column.
    #[prost(uint32, tag = "1")]
    pub(crate) key: u32,
    /// Rows whose key has another hash get the salt 0.
    #[prost(fixed64, tag = "2")]
    pub(crate) hash: u64,
    /// How many salts there are.
    #[prost(uint32, tag = "3")]
    pub(crate) count: u32,
    /// A row of that key is repeated with every salt. Otherwise such rows take the salts in turn.
    #[prost(bool, tag = "4")]
    pub(crate) repeats: bool,
}

#[derive(Debug)]
pub(crate) struct SaltExec {
    input: Plan,
    pub(super) salt: Salt,
    properties: Arc<PlanProperties>,
}

impl SaltExec {
    /// The name of the column, which comes last.
    pub(crate) const COLUMN: &str = "nearside_salt";

    pub(crate) fn over(input: Plan, salt: Salt) -> Result<Plan> {
        let (schema, known) = (input.schema(), input.properties());
        let mut fields = schema.fields().to_vec();
        if salt.count == 0 || salt.key as usize >= fields.len() {
            return exec_err!("an operator is malformed");
        }
        fields.push(Field::new(Self::COLUMN, DataType::UInt32, false).into());
        let schema = Schema::new_with_metadata(fields, schema.metadata().clone());
        // Sorts above have left out the keys that are constant, or equal to another.
        let mut equivalences = EquivalenceProperties::new(Arc::new(schema));
        equivalences.add_equivalence_group(known.eq_properties.eq_group().clone())?;
        let properties = PlanProperties::new(
            equivalences,
            Partitioning::UnknownPartitioning(known.partitioning.partition_count()),
            known.emission_type,
            known.boundedness,
        );
        Ok(Arc::new(Self {
            input,
            salt,
            properties: Arc::new(properties),
        }))
    }
}

impl Salt {
    /// `turn` is the salt that was last given.
    fn applied(
        self,
        batch: &RecordBatch,
        turn: &mut u32,
        schema: SchemaRef,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let mut hashes = vec![0; batch.num_rows()];
        let keys = [batch.column(self.key as usize)];
        create_hashes(keys, &RandomState::default(), &mut hashes)?;
        let salts = hashes.iter().map(|&hash| {
            if self.repeats || hash != self.hash {
                return 0;
            }
            *turn = (*turn + 1) % self.count;
            *turn
        });
        let first = with_salts(batch, salts.collect(), &schema);
        let repeated = match self.repeats && hashes.contains(&self.hash) {
            true => {
                let is_hot: Vec<bool> = hashes.iter().map(|&hash| hash == self.hash).collect();
                Some(filter_record_batch(batch, &BooleanArray::from(is_hot))?)
            }
            false => None,
        };
        let copies = (1..self.count).map_while(move |salt| {
            let rows = repeated.as_ref()?;
            Some(with_salts(rows, vec![salt; rows.num_rows()], &schema))
        });
        Ok(std::iter::once(first).chain(copies))
    }
}

fn with_salts(batch: &RecordBatch, salts: Vec<u32>, schema: &SchemaRef) -> Result<RecordBatch> {
    let mut columns = batch.columns().to_vec();
    columns.push(Arc::new(UInt32Array::from(salts)));
    batch_of(schema.clone(), columns, batch.num_rows())
}

impl DisplayAs for SaltExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (schema, salt) = (self.input.schema(), self.salt);
        let key = schema.field(salt.key as usize).name();
        let rows = if salt.repeats { "repeated" } else { "spread" };
        let (name, count) = (self.name(), salt.count);
        write!(f, "{name}: key={key}, rows={rows}, salts={count}")
    }
}

impl ExecutionPlan for SaltExec {
    fn name(&self) -> &str {
        "SaltExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let [input] = take_function_args(self.name(), children)?;
        Self::over(input, self.salt)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (salt, schema, mut turn) = (self.salt, self.schema(), 0);
        let salted = self.input.execute(partition, context)?.map(move |batch| {
            let batches = salt.applied(&batch?, &mut turn, schema.clone());
            batches.map(stream::iter)
        });
        Ok(output_stream(self.schema(), salted.try_flatten()))
    }
}
