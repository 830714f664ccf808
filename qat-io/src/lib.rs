//! Object stores, compression engines and Parquet page readers for Nearside
