//! Hides what DataFusion believes of the order, the constants and the partitions of some rows.

use std::fmt;

use crate::Stage;

/// Operators above it take nothing for granted, and no sort moves below it.
#[derive(Debug)]
pub struct Barrier;

impl fmt::Display for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ordering=none")
    }
}

impl Stage for Barrier {
    const NAME: &'static str = "BarrierExec";
    const KEEPS_PROPERTIES: bool = false;
}
