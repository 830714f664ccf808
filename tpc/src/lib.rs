//! TPC-H data, answers and benchmarks for Nearside
