//! Parquet's footer and pages, a flat table's index, and gzip members.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use nearside::Nearside;
use nearside_qat_io::{gunzip_stream, software_engine};
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;

use crate::sample::{ROWS, run, session};
use crate::{RUNTIME, edited};

pub(crate) struct Example {
    session: Nearside,
    pub(crate) store: Arc<InMemory>,
    name: &'static str,
    bytes: Bytes,
}

impl Example {
    pub(crate) fn new(rows: &str, name: &'static str, how: &str) -> Self {
        RUNTIME.block_on(async {
            let (session, store) = session().await;
            run(
                &session,
                &format!("COPY ({rows}) TO 'memory://m/{name}' {how}"),
            )
            .await
            .unwrap();
            let bytes = store
                .get(&name.into())
                .await
                .unwrap()
                .bytes()
                .await
                .unwrap();
            Self {
                session,
                store,
                name,
                bytes,
            }
        })
    }

    fn scan(&self, edits: &[u8]) -> bool {
        RUNTIME.block_on(async {
            self.store
                .put(&self.name.into(), edited(&self.bytes, edits).into())
                .await
                .unwrap();
            let sql = format!(
                "SELECT * FROM 'memory://m/{}' WHERE id > 2 AND word = 'word 1'",
                self.name
            );
            run(&self.session, &sql).await.is_ok()
        })
    }
}

pub(crate) fn parquet(edits: &[u8]) -> bool {
    static EXAMPLE: LazyLock<Example> =
        LazyLock::new(|| Example::new(ROWS, "t.parquet", "OPTIONS (compression gzip)"));
    EXAMPLE.scan(edits)
}

/// Snappy has no checksum, so damage reaches the decoder. Version 2 brings the delta encodings.
pub(crate) fn pages(edits: &[u8]) -> bool {
    const HOW: &str =
        "OPTIONS (compression snappy, writer_version '2.0', dictionary_enabled false)";
    static EXAMPLE: LazyLock<Example> = LazyLock::new(|| Example::new(ROWS, "t.parquet", HOW));
    EXAMPLE.scan(edits)
}

pub(crate) fn flat(edits: &[u8]) -> bool {
    static EXAMPLE: LazyLock<Example> =
        LazyLock::new(|| Example::new(ROWS, "t.flat", "OPTIONS (row_group_rows 16)"));
    EXAMPLE.scan(edits)
}

/// What is accepted must be whole members of the example.
pub(crate) fn gzip(edits: &[u8]) -> bool {
    static EXAMPLE: LazyLock<Example> =
        LazyLock::new(|| Example::new("SELECT 'the text' AS a", "t.csv.gz", ""));
    let damaged = Bytes::from(edited(&EXAMPLE.bytes.repeat(2), edits));
    let inflating = async {
        let pieces = gunzip_stream(
            stream::iter([Ok(damaged)]).boxed(),
            "t".to_owned(),
            software_engine(),
        );
        pieces.try_collect::<Vec<_>>().await
    };
    let text = RUNTIME.block_on(inflating).map(|pieces| pieces.concat());
    text.inspect(|text| assert!(text.chunks(13).all(|member| member == b"\"a\"\nthe text\n")))
        .is_ok()
}
