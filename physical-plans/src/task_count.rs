//! What planning rules know of the cluster that a plan is for.

use datafusion::common::config::{ConfigExtension, ConfigOptions};
use datafusion::common::extensions_options;

extensions_options! {
    /// Among a session's options only while a query is planned for workers.
    pub struct TaskCount {
        /// How many threads the workers have in all
        pub threads: usize, default = 1
    }
}

impl ConfigExtension for TaskCount {
    const PREFIX: &'static str = "nearside_stages";
}

impl TaskCount {
    /// How many partitions of a plan run at once.
    pub fn threads(config: &ConfigOptions) -> usize {
        let cluster = config.extensions.get::<Self>();
        cluster.map_or(config.execution.target_partitions, |it| it.threads)
    }
}
