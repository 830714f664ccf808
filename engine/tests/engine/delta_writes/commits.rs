//! Writers that race, and stores that fail, lose no row and add none twice.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::join_all;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use nearside::Nearside;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
    Result,
};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::table::Table;
use crate::lake::{quick_or_thorough, without_cache};
use crate::query::{assert_mentions, expect, failure, open, rows, run};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    /// No data file can be begun.
    Upload,
    /// The log cannot be listed once the data files are begun.
    Listing,
    Denied,
    IgnoresConditions,
    /// The commit fails before it reaches the store.
    LostRequest,
    /// The commit works, and seems to fail.
    LostAnswer,
    /// The commit works, and its retry finds the name taken.
    Retried,
    /// Nothing can be read after a lost answer.
    Outage,
    /// The commit waits.
    Slow,
}

#[derive(Debug)]
struct Faulty {
    objects: Arc<InMemory>,
    fault: Fault,
    has_struck: Mutex<bool>,
    has_paused: Notify,
    may_resume: Notify,
}

fn broken() -> Error {
    let (store, source) = ("faulty", "it is broken".into());
    Error::Generic { store, source }
}

const INSERT: &str = "INSERT INTO 's3://faulty/t' VALUES (10)";
const TOTAL: &str = "SELECT sum(n) FROM 'plain://s/t'";

impl Faulty {
    /// A session with a table that holds 1. `plain://s` has the same objects without the fault.
    async fn session(fault: Fault) -> (Arc<Self>, Nearside) {
        let store = Arc::new(Self {
            objects: Arc::default(),
            fault,
            has_struck: Mutex::new(false),
            has_paused: Notify::new(),
            may_resume: Notify::new(),
        });
        let session = open(without_cache()).await;
        let context = session.context();
        context.register_object_store(&"plain://s".parse().unwrap(), store.objects.clone());
        context.register_object_store(&"s3://faulty".parse().unwrap(), store.clone());
        let create = "CREATE TABLE t USING DELTA LOCATION 'plain://s/t' AS SELECT 1 AS n";
        rows(&session, create).await;
        (store, session)
    }

    fn is_down(&self, fault: Fault) -> bool {
        self.fault == fault && *self.has_struck.lock()
    }

    async fn data_files(&self) -> usize {
        let files: Vec<_> = self.objects.list(None).try_collect().await.unwrap();
        let is_data = |file: &&ObjectMeta| file.location.extension() == Some("parquet");
        files.iter().filter(is_data).count()
    }
}

impl fmt::Display for Faulty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Faulty")
    }
}

#[async_trait]
impl ObjectStore for Faulty {
    async fn put_opts(&self, path: &Path, data: PutPayload, how: PutOptions) -> Result<PutResult> {
        if self.fault == Fault::IgnoresConditions {
            return self.objects.put(path, data).await;
        }
        if path.extension() != Some("json") || std::mem::replace(&mut *self.has_struck.lock(), true)
        {
            return self.objects.put_opts(path, data, how).await;
        }
        assert_eq!(how.mode, PutMode::Create);
        match self.fault {
            Fault::Denied => {
                let (path, source) = (path.to_string(), "it is broken".into());
                return Err(Error::PermissionDenied { path, source });
            }
            Fault::LostRequest => return Err(broken()),
            Fault::LostAnswer | Fault::Outage => {
                self.objects.put(path, data).await?;
                return Err(broken());
            }
            Fault::Retried => {
                self.objects.put(path, data.clone()).await?;
            }
            _ => {
                self.has_paused.notify_one();
                self.may_resume.notified().await;
            }
        }
        self.objects.put_opts(path, data, how).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        *self.has_struck.lock() = self.fault == Fault::Listing;
        match self.fault {
            Fault::Upload => Err(broken()),
            _ => self.objects.put_multipart(path).await,
        }
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        if self.is_down(Fault::Outage) {
            return Err(broken());
        }
        self.objects.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.objects.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        match self.is_down(Fault::Listing) {
            true => stream::iter([Err(broken())]).boxed(),
            false => self.objects.list(prefix),
        }
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.objects.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.objects.copy_opts(from, to, options).await
    }
}

#[tokio::test]
async fn files_are_removed_only_if_the_table_cannot_have_them() {
    for (fault, cause, total, files) in [
        (Fault::Upload, Some("it is broken"), "1", 1),
        (Fault::Listing, Some("it is broken"), "1", 1),
        (Fault::Denied, Some("it is broken"), "1", 1),
        (
            Fault::IgnoresConditions,
            Some("only if it is absent"),
            "1",
            1,
        ),
        (Fault::LostRequest, None, "11", 2),
        (Fault::Outage, Some("it is unknown whether"), "11", 2),
        (Fault::LostAnswer, None, "11", 2),
        (Fault::Retried, None, "11", 2),
    ] {
        let (store, session) = Faulty::session(fault).await;
        match cause {
            Some(cause) => assert_mentions(failure(&session, INSERT).await, cause),
            None => assert_eq!(rows(&session, INSERT).await, ["1"]),
        }
        assert_eq!(rows(&session, TOTAL).await, [total], "{fault:?}");
        assert_eq!(store.data_files().await, files, "{fault:?}");
    }
}

#[tokio::test]
async fn an_insert_that_is_overtaken_takes_the_next_version() {
    let (store, session) = Faulty::session(Fault::Slow).await;
    let overtaking = async {
        store.has_paused.notified().await;
        rows(&session, "INSERT INTO 'plain://s/t' VALUES (100)").await;
        store.may_resume.notify_one();
    };
    tokio::join!(expect(&session, INSERT, &["1"]), overtaking);
    expect(&session, TOTAL, &["111"]).await;
}

#[tokio::test]
async fn an_insert_gives_way_to_a_change_of_the_table() {
    let (store, session) = Faulty::session(Fault::Slow).await;
    let changing = async {
        store.has_paused.notified().await;
        let upgrade = r#"{"protocol":{"minReaderVersion":1,"minWriterVersion":3}}"#;
        let path = Path::from("t/_delta_log/00000000000000000001.json");
        store.objects.put(&path, upgrade.into()).await.unwrap();
        store.may_resume.notify_one();
    };
    let (error, ()) = tokio::join!(failure(&session, INSERT), changing);
    assert_mentions(error, "another writer has changed");
    assert_eq!(store.data_files().await, 1);
}

#[tokio::test]
async fn a_commit_that_is_under_way_outlasts_a_cancel() {
    let (store, session) = Faulty::session(Fault::Slow).await;
    tokio::select! {
        outcome = run(&session, INSERT) => panic!("it did not wait: {outcome:?}"),
        () = store.has_paused.notified() => store.may_resume.notify_one(),
    }
    let path = Path::from("t/_delta_log/00000000000000000001.json");
    while store.objects.head(&path).await.is_err() {
        tokio::task::yield_now().await;
    }
    expect(&session, TOTAL, &["11"]).await;
}

#[tokio::test]
async fn racing_writers_all_get_through() {
    let (table, writers) = (
        Table::of("", "SELECT 0 AS n").await,
        quick_or_thorough(6, 40),
    );
    let inserts = (1..=writers).map(|n| format!("INSERT INTO @ VALUES ({n})"));
    let inserts: Vec<String> = inserts.collect();
    join_all(inserts.iter().map(|insert| table.expect(insert, &["1"]))).await;
    let totals = format!("{}|{}", writers + 1, writers * (writers + 1) / 2);
    table
        .expect("SELECT count(*), sum(n) FROM @", &[totals.as_str()])
        .await;
}

#[tokio::test]
async fn of_two_writers_one_makes_the_table() {
    let (store, session) = Faulty::session(Fault::Slow).await;
    let slow = "CREATE TABLE a USING DELTA LOCATION 's3://faulty/u' AS SELECT 1 AS n WHERE false";
    let overtaking = async {
        store.has_paused.notified().await;
        let quick = "CREATE TABLE b USING DELTA LOCATION 'plain://s/u' AS SELECT 2 AS n";
        rows(&session, quick).await;
        store.may_resume.notify_one();
    };
    let (error, ()) = tokio::join!(failure(&session, slow), overtaking);
    assert_mentions(error, "another writer has just made");
    expect(&session, "SELECT n FROM 'plain://s/u'", &["2"]).await;
}
