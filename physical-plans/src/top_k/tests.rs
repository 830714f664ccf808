//! Compares the rows that a bound keeps with Arrow's sort of all rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array};
use arrow::compute::{SortOptions, cast, concat, sort_limit};
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use nearside_columns::{Chunk, Selection, Validation, encode, gather};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{Bound, Runs, TopK};

const GROUPS: usize = 8;
const GROUP_ROWS: usize = 40;

fn runs(data_type: &DataType, options: SortOptions, rows: usize) -> Runs {
    let schema = Schema::new(vec![Field::new("key", data_type.clone(), true)]);
    let key = PhysicalSortExpr::new(Arc::new(Column::new("key", 0)), options);
    let input = Arc::new(EmptyExec::new(Arc::new(schema)));
    let sort = SortExec::new(LexOrdering::new([key]).unwrap(), input);
    Runs::new(TopK::of(&sort.with_fetch(Some(rows))).unwrap(), 0)
}

/// Takes `keys` as row groups of one slice each.
fn kept(bound: &Bound, keys: &ArrayRef) -> ArrayRef {
    let (data_type, mut kept) = (keys.data_type(), vec![]);
    for group in 0..GROUPS {
        let parts = encode(data_type, &[keys.slice(group * GROUP_ROWS, GROUP_ROWS)]).unwrap();
        let chunk = Chunk::parse(data_type, parts, Validation::FULL).unwrap();
        let mut selections = [Selection::All(GROUP_ROWS)];
        bound.narrow(&mut selections[0], &chunk.slices[0]);
        bound.keep_best(&chunk, &mut selections).unwrap();
        kept.push(gather(data_type, &[(&chunk.slices[0], selections[0].rows())]).unwrap());
    }
    concat(&kept.iter().map(Arc::as_ref).collect::<Vec<&dyn Array>>()).unwrap()
}

#[test]
fn the_first_rows_are_kept_in_every_run_and_most_others_are_not() {
    let types = [
        DataType::Int64,
        DataType::Timestamp(TimeUnit::Second, None),
        DataType::Decimal128(38, 15),
        DataType::Float32,
        DataType::Float64,
        DataType::Utf8View,
    ];
    let mut random = StdRng::seed_from_u64(1);
    for (data_type, span) in types.iter().flat_map(|it| [(it, 5_i64), (it, 1 << 40)]) {
        for (descending, nulls_first) in
            [(false, false), (false, true), (true, false), (true, true)]
        {
            let value = |_| (random.random_bool(0.95)).then(|| random.random_range(-span..span));
            let integers: Int64Array = (0..GROUPS * GROUP_ROWS).map(value).collect();
            let keys = cast(&integers, data_type).unwrap();
            let options = SortOptions::new(descending, nulls_first);
            let rows = random.random_range(1..20_usize);
            let first = |keys: &ArrayRef| sort_limit(keys, Some(options), Some(rows)).unwrap();
            let runs = runs(data_type, options, rows);
            for _ in 0..2 {
                let kept = kept(&runs.join(0), &keys);
                assert_eq!(&first(&kept), &first(&keys), "{data_type} {options}");
                assert!(kept.len() < keys.len() / 2, "{data_type} {options}");
            }
        }
    }
}
