//! A storage node's side of a scan.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{Result, exec_err};
use nearside_columns::ChunkBatch;
use prost::Message;

use super::reading::RowGroupReader;
use super::{PreparedFragment, RowGroup, ScanContext, Summary};
use crate::reduction::ReductionPipeline;
use crate::wire::{NodeReply, ReplyKind, write_positions};
use crate::{EncodedFragment, NodeRequest};

/// What a view or a decimal takes, which is the most for a decoded value.
const VALUE_BYTES: u64 = 16;

/// Answers questions about row groups for one fragment.
#[derive(Debug)]
pub struct Responder {
    prepared: PreparedFragment,
    pipeline: Option<ReductionPipeline>,
}

impl Responder {
    /// For a fragment that an engine has sent. The node's cache lists its chunks under `table`.
    pub fn new(context: Arc<ScanContext>, table: &str, encoded: &EncodedFragment) -> Result<Self> {
        let decoded = encoded.decode()?;
        let pipeline = decoded
            .reduction
            .map(|steps| ReductionPipeline::new(&steps, &decoded.fragment));
        let prepared =
            PreparedFragment::new(context, table, Arc::new(decoded.fragment), decoded.keys);
        Ok(Self {
            prepared: prepared.with_byte_matcher(decoded.byte_matcher),
            pipeline: pipeline.transpose()?,
        })
    }

    /// About the most memory that an answer for `group` takes while it is made.
    pub fn working_bytes(&self, group: &RowGroup) -> u64 {
        let fragment = &self.prepared.fragment;
        let values = (group.rows() * fragment.schema.fields().len()) as u64;
        // The answer exists as parts and as one run of bytes.
        group.stored_bytes(fragment) + values * VALUE_BYTES + 2 * group.answer_bytes(fragment)
    }

    /// The whole answer, for [`NearData::ask`](super::NearData::ask) to return.
    pub async fn answer(&self, group: &RowGroup, request: NodeRequest) -> Result<Bytes> {
        let Ok(wanted) = ReplyKind::try_from(request.wanted) else {
            return exec_err!(
                "this storage node does not know the form of answer {}",
                request.wanted
            );
        };
        let mut reading = RowGroupReader::start(&self.prepared, group)?;
        match wanted {
            ReplyKind::Candidates => reading.match_bytes().await?,
            ReplyKind::Positions => reading.filter_only().await?,
            _ => reading.filter().await?,
        }
        let (matched, engine) = (
            reading.selected_rows(),
            self.prepared.context.engine.as_ref(),
        );
        let batch = match (wanted, &self.pipeline) {
            (ReplyKind::Positions | ReplyKind::Candidates, _) => {
                let write = |out: &mut _| write_positions(reading.selections(), group.rows(), out);
                return NodeReply::write(matched, request, engine, write);
            }
            (ReplyKind::Summary, _) => {
                let summary = Summary::of(reading.output().await?)?;
                return NodeReply::write(matched, request, engine, |out| {
                    out.extend(summary.encode_to_vec())
                });
            }
            (ReplyKind::Rows, _) => {
                let batches: Vec<_> = reading.output().await?.collect::<Result<_>>()?;
                ChunkBatch::encode(self.prepared.fragment.output(), &batches)?
            }
            (ReplyKind::Reduced, Some(pipeline)) => {
                let batches = pipeline.run(reading.output().await?).await?;
                ChunkBatch::encode(pipeline.output(), &batches)?
            }
            (ReplyKind::Reduced, None) => return exec_err!("the fragment has no reduction"),
        };
        NodeReply::write(matched, request, engine, |out| batch.write(out))
    }
}
