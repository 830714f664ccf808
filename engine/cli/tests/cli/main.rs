//! The real binary, run as a user would, in folders and on servers of its own.

mod cache;
mod catalog;
mod cluster;
mod commands;
mod demo;
mod errors;
mod formats;
mod function_list;
mod harness;
mod hdfs;
mod iceberg_option;
mod leaks;
mod numa;
mod options;
mod orc_zlib;
mod programs;
mod s3;
mod scripts;
mod serve;
mod spilling;
mod storage;
mod terminal;
mod writes;
