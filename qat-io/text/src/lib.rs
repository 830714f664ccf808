//! CSV and JSON as people save them, read into Arrow.
#![allow(unused, missing_docs)]
use std::{ops::Range, sync::Arc};
use arrow::{array::RecordBatch, datatypes::{DataType, Schema, SchemaRef}};
use futures::stream::BoxStream;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format { Csv, Json }
#[derive(Debug)]
pub struct Error;
impl std::fmt::Display for Error { fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result { unimplemented!() } }
impl std::error::Error for Error {}
pub type ByteStream = BoxStream<'static, Result<bytes::Bytes, Box<dyn std::error::Error + Send + Sync>>>;
pub trait Source: Send + Sync { fn bytes_from(&self, offset: u64) -> ByteStream; }
#[derive(Clone, Debug, Default)]
pub struct Options {}
impl Options {
    pub fn parse<'a>(format: Format, options: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self, Error> { unimplemented!() }
}
#[derive(Clone, Debug)]
pub struct Layout {}
impl Layout {
    pub async fn survey(source: &dyn Source, format: Format, options: &Options, declared: Option<&Schema>) -> Result<Self, Error> { unimplemented!() }
    pub fn schema(&self) -> SchemaRef { unimplemented!() }
    pub fn can_split(&self) -> bool { unimplemented!() }
    pub fn read(&self, source: Arc<dyn Source>, part: Range<u64>, wanted: SchemaRef, batch_rows: usize) -> BoxStream<'static, Result<RecordBatch, Error>> { unimplemented!() }
}
pub fn common_type(a: &DataType, b: &DataType) -> DataType { unimplemented!() }
pub fn decode_script(bytes: &[u8]) -> Result<String, Error> { unimplemented!() }
