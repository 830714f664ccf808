//! Nearside's storage node, its protocol and its client
