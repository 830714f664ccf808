//! SQL over Parquet in an object store, filtered near the data and cached: a DataFusion extension
