//! Finds the version of a Delta table that a query asks for, with one listing if it is in memory.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, plan_err};

use super::history::{history, version_at};
use super::kernel::Kernel;
use super::version::{DeltaVersion, Standing, State};
use crate::versioned::{Append, AsOf, Commit, LogStorage, TableLog, TableVersion};
use crate::{Lake, Location};

/// What the newest version is remembered as.
const NEWEST: &str = "newest Delta version";

#[derive(Debug)]
pub(crate) struct DeltaLog {
    storage: LogStorage,
    root: Location,
}

impl DeltaLog {
    pub(crate) fn new(lake: Arc<Lake>, root: Location) -> Self {
        let storage = LogStorage::new(lake, root.to_string());
        Self { storage, root }
    }

    /// Whether this process has read the table, and has not found its log gone since.
    pub(crate) fn is_known(&self) -> bool {
        self.storage.recall::<State>(&[NEWEST]).is_some()
    }

    fn kernel(&self) -> Kernel {
        Kernel::new(self.storage.clone(), self.root.clone())
    }

    async fn newest(&self, kernel: &Kernel) -> Result<Arc<State>> {
        if let Some(known) = self.storage.recall::<State>(&[NEWEST]) {
            match known.standing(kernel).await? {
                Standing::Newest => return Ok(known),
                Standing::Behind => {
                    let caught_up = kernel.newest(Some(known.snapshot.clone())).await;
                    // The new commits may be those of a table that has just taken its place.
                    if let Ok(Some(snapshot)) = caught_up
                        && known.standing(kernel).await? != Standing::Gone
                    {
                        return State::keep(kernel, NEWEST, snapshot, Some(&known));
                    }
                }
                Standing::Gone => {}
            }
        }
        let Some(snapshot) = kernel.newest(None).await? else {
            self.storage.remember(&[NEWEST], Arc::new(()), 1);
            return plan_err!(
                "{} is not a Delta table: it has no commit in _delta_log",
                self.root
            );
        };
        State::keep(kernel, NEWEST, snapshot, None)
    }

    async fn numbered(&self, kernel: &Kernel, version: u64) -> Result<Arc<State>> {
        let name = format!("Delta version {version}");
        let known = [NEWEST, name.as_str()].map(|name| self.storage.recall::<State>(&[name]));
        for known in known {
            if let Some(known) = known
                && known.snapshot.version() == version
                && known.standing(kernel).await? != Standing::Gone
            {
                return Ok(known);
            }
        }
        State::keep(kernel, &name, kernel.at_version(version).await?, None)
    }
}

#[async_trait]
impl TableLog for DeltaLog {
    fn location(&self) -> &str {
        &self.storage.table
    }

    async fn version(&self, as_of: Option<&AsOf>) -> Result<Arc<dyn TableVersion>> {
        let (kernel, table) = (self.kernel(), &self.root);
        let state = match as_of {
            None => self.newest(&kernel).await?,
            Some(&AsOf::Version(version)) => match u64::try_from(version) {
                Ok(version) => self.numbered(&kernel, version).await?,
                Err(_) => return plan_err!("{table} has no version {version}; they begin at 0"),
            },
            Some(AsOf::Reference(name)) => match name.parse::<u64>() {
                Ok(version) => self.numbered(&kernel, version).await?,
                Err(_) => {
                    return plan_err!(
                        "{table} has no version '{name}'; a Delta table has numbered versions, and no branches or tags"
                    );
                }
            },
            Some(&AsOf::Time(time)) => {
                let newest = self.newest(&kernel).await?;
                let version = version_at(&kernel, &newest.snapshot, time).await?;
                self.numbered(&kernel, version).await?
            }
        };
        Ok(Arc::new(DeltaVersion::new(self.kernel(), state)))
    }

    async fn history(&self) -> Result<Vec<Commit>> {
        let kernel = self.kernel();
        let newest = self.newest(&kernel).await?;
        history(&kernel, &newest.snapshot).await
    }

    async fn append(&self) -> Result<Arc<dyn Append>> {
        super::append::begin(self.storage.clone(), self.root.clone()).await
    }
}
