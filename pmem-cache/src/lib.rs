//! A persistent, crash-safe cache of byte values on a mapped pool
