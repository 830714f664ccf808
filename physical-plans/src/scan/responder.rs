//! A storage node's side of a scan.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{Result, exec_err};
use nearside_columns::ChunkBatch;
use prost::Message;

use super::reading::Reading;
use super::{Program, RowGroup, ScanContext, Summary};
use crate::reduction::Pipeline;
use crate::wire::{Answer, Wanted, write_positions};
use crate::{EncodedFragment, Question};

/// What a view or a decimal takes, which is the most for a decoded value.
const VALUE_BYTES: u64 = 16;

/// Answers questions about row groups for one fragment.
#[derive(Debug)]
pub struct Responder {
    program: Program,
    pipeline: Option<Pipeline>,
}

impl Responder {
    /// For a fragment that an engine has sent. The node's cache lists its chunks under `table`.
    pub fn new(context: Arc<ScanContext>, table: &str, encoded: &EncodedFragment) -> Result<Self> {
        let decoded = encoded.decode()?;
        let pipeline = decoded
            .reduction
            .map(|steps| Pipeline::new(&steps, &decoded.fragment));
        let program = Program::new(context, table, Arc::new(decoded.fragment), decoded.keys);
        Ok(Self {
            program: program.with_byte_matcher(decoded.byte_matcher),
            pipeline: pipeline.transpose()?,
        })
    }

    /// About the most memory that an answer for `group` takes while it is made.
    pub fn working_bytes(&self, group: &RowGroup) -> u64 {
        let fragment = &self.program.fragment;
        let values = (group.rows() * fragment.schema.fields().len()) as u64;
        // The answer exists as parts and as one run of bytes.
        group.stored_bytes(fragment) + values * VALUE_BYTES + 2 * group.answer_bytes(fragment)
    }

    /// The whole answer, for [`NearData::ask`](super::NearData::ask) to return.
    pub async fn answer(&self, group: &RowGroup, question: Question) -> Result<Bytes> {
        let Ok(wanted) = Wanted::try_from(question.wanted) else {
            return exec_err!(
                "this storage node does not know the form of answer {}",
                question.wanted
            );
        };
        let mut reading = Reading::start(&self.program, group)?;
        match wanted {
            Wanted::Candidates => reading.match_bytes().await?,
            _ => reading.filter().await?,
        }
        let (matched, engine) = (
            reading.selected_rows(),
            self.program.context.engine.as_ref(),
        );
        let batch = match (wanted, &self.pipeline) {
            (Wanted::Positions | Wanted::Candidates, _) => {
                let write = |out: &mut _| write_positions(reading.selections(), group.rows(), out);
                return Answer::write(matched, question, engine, write);
            }
            (Wanted::Summary, _) => {
                let summary = Summary::of(reading.output().await?)?;
                return Answer::write(matched, question, engine, |out| {
                    out.extend(summary.encode_to_vec())
                });
            }
            (Wanted::Rows, _) => {
                let batches: Vec<_> = reading.output().await?.collect::<Result<_>>()?;
                ChunkBatch::encode(self.program.fragment.output(), &batches)?
            }
            (Wanted::Reduced, Some(pipeline)) => {
                let batches = pipeline.run(reading.output().await?).await?;
                ChunkBatch::encode(pipeline.output(), &batches)?
            }
            (Wanted::Reduced, None) => return exec_err!("the fragment has no reduction"),
        };
        Answer::write(matched, question, engine, |out| batch.write(out))
    }
}
