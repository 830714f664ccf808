//! SQL statements: preparing, binding, announcing and streaming them.

use std::sync::Arc;
use std::task::{Poll, ready};

use arrow_flight::FlightData;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::sql::ActionCreatePreparedStatementResult;
use bytes::Bytes;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef, UInt64Type};
use datafusion::common::ScalarValue;
use datafusion::execution::memory_pool::MemoryConsumer;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use nearside::Statement;
use nearside_operators::{compacted, row_bytes};
use tokio::sync::{mpsc, watch};
use tonic::Status;

use crate::admission::Running;
use crate::encoding::{messages, schema_bytes, schema_message};
use crate::failure::{Outcome, malformed, status};
use crate::handles::{Prepared, Ready, ReadyRows, ResultShape, Row};
use crate::history::HistoryEntry;
use crate::runner::{Runner, supervised};
use crate::sessions::Session;
use crate::types::{client_schema, parameter_type};

/// Encoded and not yet taken by the client. Past them the query waits.
const MESSAGES_AHEAD: usize = 4;
const MAX_PARAMETER_VALUES: usize = 1 << 20;
const MAX_PARAMETER_BYTES: usize = 64 << 20;

pub(crate) type Messages = BoxStream<'static, Outcome<FlightData>>;

impl Prepared {
    pub(crate) fn direct(sql: String) -> Self {
        Self {
            sql,
            values: vec![],
            jdbc: None,
        }
    }

    async fn plan(&self, session: &Session, mut values: Row) -> Outcome<Statement> {
        let statement = session.nearside.plan(&self.sql).await.map_err(status)?;
        if let Some(jdbc) = &self.jdbc {
            values = jdbc.meant(&statement, values).await?;
        }
        statement.bind(values).map_err(status)
    }
}

/// The whole result, which counts against the memory limit until it has been sent.
async fn kept(mut running: Running) -> Outcome<(SchemaRef, ReadyRows)> {
    let memory = MemoryConsumer::new("a result that waits to be fetched").register(running.pool());
    let mut batches = vec![];
    while let Some(batch) = running.next().await.map_err(status)? {
        match batches.is_empty() {
            // A statement that has had its effect must not fail for its count of rows.
            true => memory.grow(row_bytes(&batch)),
            false => memory.try_grow(row_bytes(&batch)).map_err(status)?,
        }
        batches.push(compacted(&batch).map_err(status)?);
    }
    Ok((running.schema(), ReadyRows::Made(batches, memory)))
}

impl Runner {
    /// The columns of a statement's result, which are none unless it is a query, and its parameters.
    pub(crate) async fn describe(
        &self,
        session: &Arc<Session>,
        Prepared { sql, jdbc, .. }: &Prepared,
    ) -> Outcome<(SchemaRef, Schema)> {
        let (planner, text, jdbc) = (session.clone(), sql.clone(), jdbc.clone());
        let described = self.spawn(async move {
            let statement = planner.nearside.plan(&text).await.map_err(status)?;
            let types = match jdbc {
                Some(jdbc) => jdbc.parameter_types(&statement).await?,
                None => {
                    let inferred = statement.parameters().map_err(status)?;
                    inferred.into_iter().map(parameter_type).collect()
                }
            };
            let parameters = types.into_iter().zip(1..);
            let parameters = parameters
                .map(|(data_type, number)| Field::new(format!("${number}"), data_type, true));
            let columns = statement
                .columns()
                .unwrap_or_else(|| Arc::new(Schema::empty()));
            Ok((
                client_schema(&columns),
                Schema::new(parameters.collect::<Vec<_>>()),
            ))
        });
        self.noting_failure(session, sql, described.await)
    }

    /// A statement that cannot be planned belongs in the history too.
    fn noting_failure<T>(&self, session: &Session, sql: &str, outcome: Outcome<T>) -> Outcome<T> {
        outcome.inspect_err(|failure| self.history.begin(&session.user, sql).end(Some(failure)))
    }

    pub(crate) async fn prepare(
        &self,
        session: &Arc<Session>,
        sql: String,
    ) -> Outcome<ActionCreatePreparedStatementResult> {
        let statement = Prepared {
            jdbc: session.jdbc.clone(),
            ..Prepared::direct(sql)
        };
        let (columns, parameters) = self.describe(session, &statement).await?;
        Ok(ActionCreatePreparedStatementResult {
            dataset_schema: schema_bytes(&columns)?,
            parameter_schema: schema_bytes(&parameters)?,
            prepared_statement_handle: session.prepared.lock().add(statement),
        })
    }

    /// The handle and the columns of the statement's result. One that is not a query runs now,
    /// since a client may never fetch its empty result.
    pub(crate) async fn announce(
        &self,
        session: &Arc<Session>,
        statement: Prepared,
    ) -> Outcome<(Bytes, SchemaRef)> {
        let planner = session.clone();
        let (sql, jdbc) = (statement.sql.clone(), statement.jdbc.clone());
        let planned = self.spawn(async move {
            let statement = statement.plan(&planner, statement.values.clone()).await?;
            Ok((statement.columns(), statement))
        });
        let (schema, rows) = match self.noting_failure(session, &sql, planned.await)? {
            (Some(columns), query) => (columns, ReadyRows::Query(Box::new(query))),
            (None, statement) => {
                let admission = self.admission.clone();
                let work = |entry: Arc<HistoryEntry>| async move {
                    kept(admission.start(statement, entry).await.map_err(status)?).await
                };
                self.run(&session.user, &sql, work).await?
            }
        };
        let schema = client_schema(&schema);
        let ready = Ready {
            sql,
            shape: ResultShape {
                announced: schema.clone(),
                streamed: match &jdbc {
                    Some(jdbc) => jdbc.streamed(&schema, session.time_zone().as_deref()),
                    None => schema.clone(),
                },
                jdbc,
            },
            rows: Some(rows),
            wanted: watch::Sender::new(()),
        };
        Ok((session.ready.lock().add(ready), schema))
    }

    /// Runs the statement once for each row of `parameters`, and returns how many rows that changed.
    pub(crate) async fn update(
        &self,
        session: Arc<Session>,
        prepared: Prepared,
        mut parameters: Vec<Row>,
    ) -> Outcome<i64> {
        parameters.resize(parameters.len().max(1), vec![]);
        let (user, sql) = (session.user.clone(), prepared.sql.clone());
        let admission = self.admission.clone();
        let work = |entry: Arc<HistoryEntry>| async move {
            let mut changed = 0;
            for values in parameters {
                let statement = prepared.plan(&session, values).await?;
                let is_query = statement.columns().is_some();
                let running = admission.start(statement, entry.clone()).await;
                let mut running = running.map_err(status)?;
                while let Some(batch) = running.next().await.map_err(status)? {
                    let counts = batch
                        .column_by_name("count")
                        .filter(|_| !is_query)
                        .and_then(|counts| counts.as_primitive_opt::<UInt64Type>());
                    changed += counts.into_iter().flatten().flatten().sum::<u64>();
                }
            }
            entry.add_rows(changed as usize);
            Ok(changed as i64)
        };
        self.run(&user, &sql, work).await
    }

    /// Streams an announced result, once. Dropping the stream cancels the query.
    pub(crate) fn fetch(&self, session: Arc<Session>, handle: Bytes) -> Outcome<Messages> {
        let taken = session.ready.lock().get(&handle).and_then(|ready| {
            Some((
                ready.rows.take()?,
                ready.sql.clone(),
                ready.shape.clone(),
                ready.wanted.subscribe(),
            ))
        });
        let (rows, sql, shape, mut wanted) = taken.ok_or_else(|| {
            Status::not_found("the result was fetched or cancelled, or is another session's; run the statement again")
        })?;
        let fetching = Fetching { session, handle };
        let query = match rows {
            ReadyRows::Query(query) => query,
            ReadyRows::Made(batches, memory) => {
                let batches = batches.iter().map(|batch| shape.of(batch));
                let messages = messages_of(&shape.streamed, batches.collect::<Outcome<_>>()?);
                let counted = messages.inspect(move |_| {
                    let _held = &memory;
                });
                return Ok(counted.boxed());
            }
        };

        let admission = self.admission.clone();
        let (sender, receiver) = mpsc::channel(MESSAGES_AHEAD);
        let cancelled = || Status::cancelled("the query was cancelled");
        let work = move |entry: Arc<HistoryEntry>| async move {
            let running = admission.start(*query, entry.clone()).await;
            let mut running = running.map_err(status)?;
            let send = |message| sender.send(Ok(message));
            send(schema_message(&shape.streamed))
                .await
                .map_err(|_| cancelled())?;
            while let Some(batch) = running.next().await.map_err(status)? {
                for message in messages(shape.of(&batch)?) {
                    let sent = running.sent(send(message?)).await;
                    sent.map_err(|_| cancelled())?;
                }
                entry.add_rows(batch.num_rows());
            }
            Ok(())
        };
        let running = self.run(&fetching.session.user, &sql, work);
        let outcome = supervised(async move {
            let _fetching = fetching;
            tokio::select! {
                outcome = running => outcome,
                _ = wanted.changed() => Err(cancelled()),
            }
        });
        Ok(until_ended(receiver, outcome))
    }
}

/// The messages sent before `outcome`, and then its failure. That does not wait for the sender to be
/// dropped, which takes a query thread.
fn until_ended(
    mut messages: mpsc::Receiver<Outcome<FlightData>>,
    outcome: impl Future<Output = Outcome<()>> + Send + 'static,
) -> Messages {
    let (mut outcome, mut ended) = (Box::pin(outcome), None);
    Box::pin(stream::poll_fn(move |context| {
        if ended.is_none()
            && let Poll::Ready(outcome) = outcome.as_mut().poll(context)
        {
            messages.close();
            ended = Some(outcome.err());
        }
        match (ready!(messages.poll_recv(context)), &mut ended) {
            (Some(message), _) => Poll::Ready(Some(message)),
            (None, Some(failure)) => Poll::Ready(failure.take().map(Err)),
            (None, None) => Poll::Pending,
        }
    }))
}

/// Removes a result from its session when its stream ends.
struct Fetching {
    session: Arc<Session>,
    handle: Bytes,
}

impl Drop for Fetching {
    fn drop(&mut self) {
        self.session.ready.lock().take(&self.handle);
    }
}

pub(crate) fn messages_of(schema: &Schema, batches: Vec<RecordBatch>) -> Messages {
    let rows = batches.into_iter().flat_map(messages);
    stream::iter(std::iter::once(Ok(schema_message(schema))).chain(rows)).boxed()
}

/// The rows of values that a client sends for a prepared statement.
pub(crate) async fn read_parameters(
    messages: impl Stream<Item = Outcome<FlightData>> + Send + 'static,
) -> Outcome<Vec<Row>> {
    // A message may carry only the command.
    let messages =
        messages.try_filter(|message| std::future::ready(!message.data_header.is_empty()));
    let mut batches = FlightRecordBatchStream::new_from_flight_data(messages.map_err(Into::into));
    let (mut rows, mut values, mut bytes) = (vec![], 0_usize, 0);
    while let Some(batch) = batches.try_next().await.map_err(malformed)? {
        values = values.saturating_add(batch.num_rows().saturating_mul(batch.num_columns().max(1)));
        for column in batch.columns() {
            bytes += column
                .to_data()
                .get_slice_memory_size()
                .map_err(malformed)?;
        }
        if values > MAX_PARAMETER_VALUES || bytes > MAX_PARAMETER_BYTES {
            return Err(Status::resource_exhausted(format!(
                "one call binds at most {MAX_PARAMETER_VALUES} values and {MAX_PARAMETER_BYTES} bytes"
            )));
        }
        for row in 0..batch.num_rows() {
            let values = batch
                .columns()
                .iter()
                .map(|column| ScalarValue::try_from_array(column, row));
            rows.push(values.collect::<Result<_, _>>().map_err(status)?);
        }
    }
    Ok(rows)
}
