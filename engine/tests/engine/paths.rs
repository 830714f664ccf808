//! Runs queries along every path that rows can take: from the store, into and
//! out of the cache, through a storage node, and on workers.

use datafusion::arrow::array::RecordBatch;
use nearside::{Builder, Nearside, Pushdown, Statistics};

use crate::lake::{Lake, Workers, url_of, without_cache};
use crate::query::{open, run, sorted_lines};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Path {
    Plain,
    Filling,
    /// A chunk of which the first pass needed little is taken in now.
    FillingAgain,
    Cached,
    Restarted,
    Pushed,
    Workers,
}

impl Path {
    /// For a query that needs some column of some row group.
    pub(crate) fn was_taken(self, read: &Statistics) -> bool {
        match self {
            Self::Plain => read.storage_bytes > 0 && read.cache_bytes + read.pushed_row_groups == 0,
            Self::Filling | Self::FillingAgain => read.storage_bytes + read.cache_bytes > 0,
            Self::Cached | Self::Restarted => read.cache_bytes > 0 && read.storage_bytes == 0,
            Self::Pushed => read.pushed_row_groups > 0,
            Self::Workers => read.shuffle_bytes > 0,
        }
    }
}

/// Is given a query's position, a path, and the rows and reads along it.
type Judge<'a> = &'a (dyn Fn(usize, Path, &RecordBatch, &Statistics) + Sync);

pub(crate) struct Paths<'a> {
    lake: &'a Lake,
    threads: usize,
}

impl<'a> Paths<'a> {
    pub(crate) fn of(lake: &'a Lake) -> Self {
        Self { lake, threads: 2 }
    }

    pub(crate) fn with_threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Asserts the rows, in any order, and that each path was taken.
    pub(crate) async fn check(&self, sql: &str, expected: &[&str]) {
        self.run_all(&[sql], &|_, path, batch, read| {
            assert_rows(batch, expected, sql, path);
            assert!(path.was_taken(read), "{sql} left {path:?}: {read:?}");
        })
        .await;
    }

    /// Asserts only the rows, for a query that footers may answer.
    pub(crate) async fn check_rows(&self, sql: &str, expected: &[&str]) {
        self.run_all(&[sql], &|_, path, batch, _| {
            assert_rows(batch, expected, sql, path)
        })
        .await;
    }

    pub(crate) async fn run_all(&self, queries: &[&str], judge: Judge<'_>) {
        let pass = async |session: &Nearside, path| {
            for (position, sql) in queries.iter().enumerate() {
                let before = session.statistics();
                let outcome = run(session, sql).await;
                let batch = outcome.unwrap_or_else(|error| panic!("{sql} on {path:?}: {error}"));
                judge(position, path, &batch, &session.statistics().since(&before));
            }
            session.flush_cache().await;
        };
        pass(&self.session(self.lake.uncached()).await, Path::Plain).await;

        self.lake.pool().open_cache().unwrap().clear().unwrap();
        let caching = self.session(self.lake.caching()).await;
        for path in [Path::Filling, Path::FillingAgain, Path::Cached] {
            pass(&caching, path).await;
        }
        drop(caching);
        pass(&self.session(self.lake.caching()).await, Path::Restarted).await;

        let node = self.lake.node().await;
        let pushing = without_cache()
            .with_data(url_of(&node))
            .with_pushdown(Pushdown::Always);
        pass(&self.session(pushing).await, Path::Pushed).await;

        let workers = Workers::start(2, |_| without_cache()).await;
        pass(&workers.session(self.lake.uncached()).await, Path::Workers).await;
    }

    async fn session(&self, settings: Builder) -> Nearside {
        open(settings.with_threads(self.threads)).await
    }
}

fn assert_rows(batch: &RecordBatch, expected: &[&str], sql: &str, path: Path) {
    let mut expected = expected.to_vec();
    expected.sort_unstable();
    assert_eq!(sorted_lines(batch), expected, "{sql} on {path:?}");
}
