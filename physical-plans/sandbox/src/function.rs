//! A module's function, called a batch at a time.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::{CastOptions, cast_with_options, concat};
use tokio_util::sync::CancellationToken;

use crate::host::Grant;
use crate::layout::Offered;
use crate::signature::{ExportKind, Signature, listed};
use crate::{Error, Module, Result, Type};

/// So that a call's limits mean the same wherever it runs.
const MAX_ROWS: usize = 8192;

/// It keeps its module loaded.
#[derive(Debug, Clone)]
pub struct Function {
    module: Arc<Module>,
    signature: Arc<Signature>,
}

impl Function {
    /// The function of that name, or the module's only one.
    pub fn new(module: Arc<Module>, name: &str) -> Result<Self> {
        let signature = module.export(ExportKind::Function, name, true)?;
        Ok(Self { module, signature })
    }

    /// What it is part of.
    pub fn module(&self) -> &Arc<Module> {
        &self.module
    }

    /// Its name there.
    pub fn name(&self) -> &str {
        &self.signature.name
    }

    /// What it takes.
    pub fn arguments(&self) -> &[Type] {
        &self.signature.arguments
    }

    /// What it gives.
    pub fn result(&self) -> Type {
        self.signature.output.types()[0]
    }

    /// Its types, as SQL declares them.
    pub fn declaration(&self) -> String {
        format!("{} RETURNS {}", listed(self.arguments()), self.result())
    }

    /// One value for each of the `rows` that `arguments` have.
    pub fn call(
        &self,
        arguments: &[ArrayRef],
        rows: usize,
        stop: &CancellationToken,
    ) -> Result<ArrayRef> {
        let arguments = conformed(&self.signature, arguments, rows)?;
        let mut values = vec![];
        for start in (0..rows).step_by(MAX_ROWS) {
            let count = MAX_ROWS.min(rows - start);
            let slices: Vec<_> = arguments
                .iter()
                .map(|column| column.slice(start, count))
                .collect();
            values.extend(self.call_once(&slices, count, stop.clone())?);
        }
        match &values[..] {
            [] => Ok(new_empty_array(self.result().data_type())),
            [whole] => Ok(whole.clone()),
            parts => concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>()).map_err(|_| {
                Error::Limit("gave more than one column holds".to_owned()).by(&self.signature)
            }),
        }
    }

    fn call_once(
        &self,
        arguments: &[ArrayRef],
        rows: usize,
        stop: CancellationToken,
    ) -> Result<Vec<ArrayRef>> {
        let grant = Grant::Function {
            owed: rows,
            values: vec![],
            stop,
        };
        let arguments = Offered::new(arguments, rows);
        match self.module.run(&self.signature, arguments, grant)? {
            Grant::Function {
                owed: 0, values, ..
            } => Ok(values),
            _ => Err(
                Error::Failed("emitted fewer values than it was given rows".to_owned())
                    .by(&self.signature),
            ),
        }
    }
}

/// `arguments` in the types that `signature` declares.
pub(crate) fn conformed(
    signature: &Signature,
    arguments: &[ArrayRef],
    rows: usize,
) -> Result<Vec<ArrayRef>> {
    let pairs = || arguments.iter().zip(&signature.arguments);
    let fits =
        |(given, of): (&ArrayRef, &Type)| given.len() == rows && of.accepts(given.data_type());
    if arguments.len() != signature.arguments.len() || !pairs().all(fits) {
        let name = |given: &ArrayRef| match Type::of(given.data_type()) {
            Some(known) => known.to_string(),
            None => given.data_type().to_string(),
        };
        let (wanted, given) = (
            listed(&signature.arguments),
            listed(arguments.iter().map(name)),
        );
        return Err(Error::Refused(format!(
            "{signature} takes the arguments {wanted}, and was given {given}"
        )));
    }
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    let cast = |(given, of): (&ArrayRef, &Type)| {
        cast_with_options(given, of.data_type(), &strict).map_err(|error| {
            Error::Refused(format!("an argument of {signature} is no {of}: {error}"))
        })
    };
    pairs().map(cast).collect()
}
