"""Nearside beside DuckDB and stock DataFusion, on local files and across a shaped link."""
