//! What planning rules know of the cluster that a plan is for.

use datafusion::common::config::{ConfigExtension, ConfigOptions};
use datafusion::common::extensions_options;

extensions_options! {
    /// Among a session's options only while a query is planned for workers.
    pub struct TaskCount {
        /// How many tasks run each stage, each in `target_partitions` partitions
        pub tasks: usize, default = 1
    }
}

impl ConfigExtension for TaskCount {
    const PREFIX: &'static str = "nearside_stages";
}

impl TaskCount {
    /// How many partitions a stage has in all its tasks.
    pub fn partitions(config: &ConfigOptions) -> usize {
        let tasks = config
            .extensions
            .get::<Self>()
            .map_or(1, |count| count.tasks);
        tasks * config.execution.target_partitions
    }
}
