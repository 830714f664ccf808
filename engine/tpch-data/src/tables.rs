//! The eight tables, and how `tpchgen-cli` cuts each into row groups.

use arrow::array::RecordBatchReader;
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator,
    PartSuppGenerator, RegionGenerator, SupplierGenerator,
};
use tpchgen_arrow::{
    CustomerArrow, LineItemArrow, NationArrow, OrderArrow, PartArrow, PartSuppArrow, RegionArrow,
    SupplierArrow,
};

const ROW_GROUP_BYTES: i64 = 7 << 20;
/// A row group's ordinal is an `i16` in the footer.
const MAX_ROW_GROUPS: i32 = i16::MAX as i32;

pub(crate) struct TpchTable {
    pub(crate) name: &'static str,
    /// `tpchgen-cli`'s estimate of the table's size in bytes at a scale.
    estimated_bytes: fn(f64) -> i64,
    /// The rows at a scale of one part, counted from 1, out of so many parts.
    pub(crate) part: fn(f64, i32, i32) -> Box<dyn RecordBatchReader>,
}

impl TpchTable {
    pub(crate) fn row_groups(&self, scale: f64) -> i32 {
        let count = (self.estimated_bytes)(scale) / ROW_GROUP_BYTES + 1;
        i32::try_from(count).map_or(MAX_ROW_GROUPS, |count| count.min(MAX_ROW_GROUPS))
    }
}

macro_rules! table {
    ($name:literal, $arrow:ident, $generator:ident, $estimated_bytes:expr) => {
        TpchTable {
            name: $name,
            estimated_bytes: $estimated_bytes,
            part: |scale, part, parts| Box::new($arrow::new($generator::new(scale, part, parts))),
        }
    };
}

pub(crate) const TABLES: [TpchTable; 8] = [
    table!("region", RegionArrow, RegionGenerator, |_| 0),
    table!("nation", NationArrow, NationGenerator, |_| 0),
    table!("supplier", SupplierArrow, SupplierGenerator, |scale| {
        164 * SupplierGenerator::calculate_row_count(scale, 1, 1)
    }),
    table!("customer", CustomerArrow, CustomerGenerator, |scale| {
        168 * CustomerGenerator::calculate_row_count(scale, 1, 1)
    }),
    table!("part", PartArrow, PartGenerator, |scale| {
        70 * PartGenerator::calculate_row_count(scale, 1, 1)
    }),
    // A part has four suppliers, and an order has four lines on average.
    table!("partsupp", PartSuppArrow, PartSuppGenerator, |scale| {
        141 * 4 * PartGenerator::calculate_row_count(scale, 1, 1)
    }),
    table!("orders", OrderArrow, OrderGenerator, |scale| {
        75 * OrderGenerator::calculate_row_count(scale, 1, 1)
    }),
    table!("lineitem", LineItemArrow, LineItemGenerator, |scale| {
        64 * 4 * OrderGenerator::calculate_row_count(scale, 1, 1)
    }),
];
