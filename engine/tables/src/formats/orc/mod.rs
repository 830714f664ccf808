//! Opens an ORC file. `datafusion-orc` yields columns in the file's order, whatever was asked for.

mod calendar;
mod leaves;
mod runs;
mod tail;
mod timestamps;
mod units;
mod zlib;
mod zone;

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use nearside_physical_plans::{with_leaf_types, with_leaves};
use orc_rust::array_decoder::NaiveStripeDecoder;
use orc_rust::projection::ProjectionMask;
use orc_rust::reader::AsyncChunkReader;
use orc_rust::schema::RootDataType;
use orc_rust::stripe::{Stripe, StripeMetadata};

use self::leaves::Leaf;
use self::tail::Tail;
use self::timestamps::StripeTimes;
use self::units::wanted_precision;
pub(super) use self::units::with_all_years;
use self::zlib::Inflating;
use super::file::{Batches, Failure, StoredFile};
use super::fit::may_be_wanted;

impl AsyncChunkReader for StoredFile {
    fn len(&mut self) -> BoxFuture<'_, io::Result<u64>> {
        std::future::ready(Ok(self.meta.size)).boxed()
    }

    fn get_bytes(&mut self, start: u64, length: u64) -> BoxFuture<'_, io::Result<Bytes>> {
        self.read(start..start.saturating_add(length))
            .map_err(io::Error::from)
            .boxed()
    }
}

/// `table` has all the stored columns of the table, in their order.
pub(super) async fn open(
    file: StoredFile,
    part: Range<u64>,
    table: &Schema,
    is_declared: bool,
    wanted: Option<&Schema>,
    batch_rows: usize,
) -> Result<(SchemaRef, Batches), Failure> {
    let tail = Tail::read(&file).await?;
    let types = tail.types_with_seconds()?;
    let named = with_names(&types.create_arrow_schema(&HashMap::new()), table);
    let (mut roots, mut fields, mut leaves) = (vec![], vec![], vec![]);
    for (column, field) in types.children().iter().zip(named) {
        if !may_be_wanted(wanted, field.name()) {
            continue;
        }
        let precision = wanted.and_then(|it| wanted_precision(it, field.name(), is_declared));
        let inside = column.data_type().all_indices().into_iter();
        let own: Vec<Leaf> = inside
            .filter_map(|it| Leaf::of(&tail, it, precision))
            .collect();
        let mut changed = own.iter().map(Leaf::data_type);
        let data_type = with_leaf_types(field.data_type(), &mut |stored| {
            changed.next().flatten().unwrap_or_else(|| stored.clone())
        });
        roots.push(column.data_type().column_index());
        fields.push(field.with_data_type(data_type));
        leaves.push(own);
    }
    let mut stripes = tail.metadata.stripe_metadatas().to_vec();
    stripes.retain(|stripe| part.contains(&stripe.offset()));
    let schema = Arc::new(Schema::new(fields));
    let reader = Arc::new(Reader {
        file,
        tail,
        types: types.project(&ProjectionMask::roots(&types, roots)),
        schema: schema.clone(),
        leaves,
        batch_rows,
    });
    let stripes = stream::iter(stripes).then(move |stripe| reader.clone().read(stripe));
    Ok((schema, stripes.try_flatten().boxed()))
}

struct Reader {
    file: StoredFile,
    tail: Tail,
    /// The chosen columns, as orc-rust decodes them.
    types: RootDataType,
    /// The same with their true types.
    schema: SchemaRef,
    /// Of each of those columns.
    leaves: Vec<Vec<Leaf>>,
    batch_rows: usize,
}

impl Reader {
    async fn read(self: Arc<Self>, place: StripeMetadata) -> Result<Batches, Failure> {
        let mut file = self.file.clone();
        let (metadata, types) = (&self.tail.metadata, &self.types);
        let stripe = match file.engine.clone().zip(self.tail.zlib_block_bytes) {
            Some((engine, block_bytes)) => {
                let mut file = Inflating {
                    file,
                    engine,
                    block_bytes,
                };
                Stripe::new_async(&mut file, metadata, types, &place).await?
            }
            None => Stripe::new_async(&mut file, metadata, types, &place).await?,
        };
        let mut times = StripeTimes::of(&stripe, self.tail.is_javas())?;
        let stored = Arc::new(self.types.create_arrow_schema(&HashMap::new()));
        let batches = NaiveStripeDecoder::new(stripe, stored, self.batch_rows)?;
        let batches = batches.map(move |batch| self.converted(&batch?, &mut times));
        Ok(stream::iter(batches).boxed())
    }

    fn converted(
        &self,
        batch: &RecordBatch,
        times: &mut StripeTimes,
    ) -> Result<RecordBatch, Failure> {
        let mut columns = batch.columns().to_vec();
        let described = self.schema.fields().iter().zip(&self.leaves);
        for (column, (field, leaves)) in columns.iter_mut().zip(described) {
            if leaves.iter().all(|leaf| matches!(leaf, Leaf::AsStored)) {
                continue;
            }
            let mut leaves = leaves.iter();
            let converted = with_leaves(column, |stored, _| match leaves.next() {
                Some(leaf) => leaf.convert(stored, times),
                None => Ok(stored),
            });
            *column = converted
                .map_err(|error| format!("column {} {}", field.name(), error.message()))?;
        }
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns, &rows)?;
        Ok(batch)
    }
}

/// Hive has written `_col0`, `_col1` and so on, and kept the names in the table's definition.
fn with_names(stored: &Schema, table: &Schema) -> Vec<Field> {
    let mut fields: Vec<Field> = stored.fields().iter().map(|it| Field::clone(it)).collect();
    let is_unnamed = fields.iter().enumerate().all(|(position, field)| {
        *field.name() == format!("_col{position}") && !may_be_wanted(Some(table), field.name())
    });
    if is_unnamed {
        for (field, declared) in fields.iter_mut().zip(table.fields().iter()) {
            field.set_name(declared.name());
        }
    }
    fields
}
