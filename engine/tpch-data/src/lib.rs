//! Writes TPC-H as Parquet.
