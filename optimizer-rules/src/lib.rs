//! Nearside's planning decisions: limiting score, sampling and pushdown
