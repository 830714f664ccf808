//! Stands for the client in a build without the feature `iceberg`, where nothing can be attached.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{Result, not_impl_err};
use datafusion::prelude::DataFrame;
use nearside_tables::Lake;

pub(super) enum IcebergCatalog {}

impl IcebergCatalog {
    pub(super) async fn connect(
        _: Arc<Lake>,
        _: &str,
        _: HashMap<String, String>,
    ) -> Result<Arc<Self>> {
        not_impl_err!("Iceberg catalogs, in a build without the feature iceberg")
    }

    pub(super) async fn namespaces(&self) -> Result<Vec<Vec<String>>> {
        match *self {}
    }

    pub(super) async fn table_names(&self, _: &[String]) -> Result<Vec<String>> {
        match *self {}
    }

    pub(super) async fn table(
        &self,
        _: &[String],
        _: &str,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        match *self {}
    }

    pub(super) async fn create_namespace(&self, _: &[String]) -> Result<()> {
        match *self {}
    }

    pub(super) async fn create_table(
        &self,
        _: &[String],
        _: &str,
        _: &[String],
        _: DataFrame,
    ) -> Result<u64> {
        match *self {}
    }
}
