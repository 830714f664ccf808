//! Nearside's scan, its compact column encoding and its operators
