//! CSV and JSON as people save them, read into Arrow.
