//! What processes send each other: chunks, key filters, and a storage node's tickets.

#[allow(dead_code)]
#[path = "../../../ndp-pushdown/src/protocol.rs"]
mod protocol;

use std::sync::{Arc, LazyLock, OnceLock};

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use nearside::datafusion::arrow::array::RecordBatch;
use nearside::datafusion::arrow::buffer::Buffer;
use nearside::datafusion::common::tree_node::{Transformed, TreeNode};
use nearside::datafusion::common::{Result, exec_err};
use nearside::datafusion::datasource::provider_as_source;
use nearside::datafusion::execution::SessionStateBuilder;
use nearside::datafusion::execution::object_store::ObjectStoreUrl;
use nearside::datafusion::logical_expr::LogicalPlan;
use nearside::datafusion::physical_plan::collect;
use nearside::datafusion::prelude::{SessionConfig, SessionContext};
use nearside_columns::{ChunkBatch, Validation};
use nearside_optimizer_rules::{Options, install};
use nearside_physical_plans::{
    DataFile, EncodedFragment, Footers, KeySlot, NearData, NodePlace, NodeRequest, PlannedScan,
    Push, Responder, RowGroup, ScanContext, ScanEstimate, Snapshot, SnapshotFile, Store,
};
use object_store::ObjectStoreExt;
use prost::Message;

use self::protocol::{NodeOperation, Request, Run};
use crate::files::Example;
use crate::sample::{ROWS, run, session};
use crate::{RUNTIME, edited};

/// The last byte chooses the part that is edited. What is accepted must be sound Arrow.
pub(crate) fn chunk(input: &[u8]) -> bool {
    static ROWS_HELD: LazyLock<Vec<RecordBatch>> =
        LazyLock::new(|| RUNTIME.block_on(async { run(&session().await.0, ROWS).await.unwrap() }));
    let schema = ROWS_HELD[0].schema();
    let mut parts = ChunkBatch::encode(&schema, &ROWS_HELD)
        .unwrap()
        .into_parts();
    let chosen = usize::from(input.last().copied().unwrap_or(0)) % parts.len();
    let aligned = Buffer::from(edited(&parts[chosen], input).as_slice());
    parts[chosen] = Bytes::from_owner(Aligned(aligned));
    let columns: Vec<usize> = (0..schema.fields().len()).collect();
    let decoded = ChunkBatch::from_parts(parts).decode(&schema, &columns, Validation::FULL);
    let batches: Result<Vec<_>, _> = decoded.and_then(Iterator::collect);
    for column in batches.iter().flatten().flat_map(RecordBatch::columns) {
        column.to_data().validate_full().unwrap();
    }
    batches.is_ok_and(|batches| !input.is_empty() || batches == *ROWS_HELD)
}

struct Aligned(Buffer);

impl AsRef<[u8]> for Aligned {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Both as a whole filter, dense and sparse, and as one task's part.
pub(crate) fn key_filter(edits: &[u8]) -> bool {
    let accepted = [3, 1 << 40].map(|step| {
        let part: Vec<u8> = [0]
            .into_iter()
            .chain((0..20i64).flat_map(|key| (key * step).to_le_bytes()))
            .collect();
        let sound = KeySlot::new(1);
        sound.add_part(Some(&part), 1).unwrap();
        let filter = RUNTIME.block_on(sound.encoded()).unwrap();
        KeySlot::new(1)
            .add_part(Some(&edited(&part, edits)), 1)
            .is_ok()
            & KeySlot::new(1)
                .receive(Some(&edited(&filter, edits)))
                .is_ok()
    });
    accepted == [true; 2]
}

/// A ticket with filters and an aggregate, answered from a sound file.
pub(crate) fn ticket(edits: &[u8]) -> bool {
    static EXAMPLE: LazyLock<(Vec<u8>, RowGroup)> = LazyLock::new(record_ticket);
    let (example, group) = &*EXAMPLE;
    let Ok(Request {
        operation: Some(NodeOperation::Run(run)),
        ..
    }) = Request::decode(edited(example, edits).as_slice())
    else {
        return false;
    };
    let responder = Responder::new(
        Arc::new(ScanContext::new(None)),
        "t",
        &EncodedFragment::new(run.fragment),
    );
    responder.is_ok_and(|responder| {
        RUNTIME
            .block_on(responder.answer(group, run.question))
            .is_ok()
    })
}

fn record_ticket() -> (Vec<u8>, RowGroup) {
    const SQL: &str = "SELECT word, sum(money), max(real) FROM t \
        WHERE few IN (1, 2, 3, 4) AND noise LIKE '%a%' AND abs(id) > 1 GROUP BY 1";
    let objects = Example::new(ROWS, "t.parquet", "").store;
    let recorder = Arc::new(Recorder::default());
    let record = async {
        let file = SnapshotFile {
            meta: objects.head(&"t.parquet".into()).await?,
            partition: vec![],
            node: Some(recorder.clone()),
            logged: None,
        };
        let store = Store::new(ObjectStoreUrl::local_filesystem(), "m".to_owned(), objects);
        let snapshot = Snapshot::new("t".to_owned(), Arc::new(store), vec![file]);
        let files = snapshot.open(&Arc::new(ScanContext::new(None))).await?;
        let file = files.files[0].clone();

        let config = SessionConfig::new().with_target_partitions(1);
        let state = SessionStateBuilder::new_with_default_features().with_config(config);
        nearside_physical_plans::declare_built_ins(nearside_sql::built_ins);
        let state = install(nearside_sql::install(state), Options::default())?.build();
        let context = SessionContext::new_with_state(state.clone());
        let schema = file.data.schema();
        let whole =
            PlannedScan::new(schema, files.clone(), None, &[], Footers::Now, &state).await?;
        context.register_table("t", Arc::new(whole))?;
        let plan = context.sql(SQL).await?.into_optimized_plan()?;
        let plan = plan.transform_up(|mut node| {
            if let LogicalPlan::TableScan(scan) = &mut node {
                let (columns, filters) = (scan.projection.as_ref(), &scan.filters);
                let pushed = PlannedScan::new(
                    schema,
                    files.clone(),
                    columns,
                    filters,
                    Footers::Now,
                    &state,
                );
                let mut pushed = pushed.now_or_never().expect("the file is open")?;
                pushed.decide(Push::Always, ScanEstimate::default(), String::new());
                scan.source = provider_as_source(Arc::new(pushed));
            }
            Ok(Transformed::yes(node))
        })?;
        let plan = state
            .query_planner()
            .create_physical_plan(&plan.data, &state)
            .await?;
        // It fails or not, as the scan takes the node's refusal.
        let _ = collect(plan, state.task_ctx()).await;
        RowGroup::new(file, 0)
    };
    let group = RUNTIME.block_on(record).unwrap();
    (recorder.0.get().unwrap().clone(), group)
}

#[derive(Debug, Default)]
struct Recorder(OnceLock<Vec<u8>>);

#[async_trait]
impl NearData for Recorder {
    async fn ask(
        &self,
        fragment: &EncodedFragment,
        _: &DataFile,
        _: &[(String, Option<String>)],
        _: Bytes,
        _: usize,
        question: NodeRequest,
    ) -> Result<Vec<Bytes>> {
        let run = Run {
            fragment: fragment.bytes().clone(),
            question,
            ..Run::default()
        };
        let request = Request {
            operation: Some(NodeOperation::Run(run)),
            ..Request::default()
        };
        self.0.get_or_init(|| request.encode_to_vec());
        exec_err!("this node only listens")
    }

    fn link_rate(&self) -> Option<f64> {
        None
    }

    fn place(&self) -> NodePlace {
        NodePlace::default()
    }
}
