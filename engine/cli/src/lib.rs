//! The nearside command
