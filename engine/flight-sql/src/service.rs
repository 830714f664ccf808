//! Flight's calls, taken apart into Flight SQL's commands.
//!
//! arrow-flight's `FlightSqlService` would do this, but it has no `GetSchema`.

use std::sync::Arc;

use arrow_flight::flight_service_server::FlightService;
use arrow_flight::sql::{
    Any, Command, DoPutPreparedStatementResult, DoPutUpdateResult, ProstMessageExt,
    TicketStatementQuery,
};
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightEndpoint, FlightInfo,
    HandshakeRequest, HandshakeResponse, PollInfo, PutResult, SchemaResult, Ticket,
};
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use prost::Message;
use tonic::{Request, Response, Status, Streaming};

use crate::encoding::schema_bytes;
use crate::failure::{Outcome, malformed, unsupported};
use crate::handles::Prepared;
use crate::sessions::Session;
use crate::shared::ServerState;
use crate::statements::{messages_of, read_parameters};
use crate::{actions, metadata};

type Items<T> = BoxStream<'static, Outcome<T>>;
type Answer<T> = Outcome<Response<T>>;

pub(crate) struct FlightSqlHandler(pub(crate) Arc<ServerState>);

fn command(bytes: Bytes) -> Outcome<Command> {
    Command::try_from(Any::decode(bytes).map_err(malformed)?).map_err(malformed)
}

fn items<T: Send + 'static>(
    items: impl IntoIterator<Item = T, IntoIter: Send + 'static>,
) -> Response<Items<T>> {
    Response::new(stream::iter(items).map(Ok).boxed())
}

fn unknown_statement() -> Status {
    Status::not_found(
        "the prepared statement was closed, or is another session's; prepare it again",
    )
}

fn prepared(session: &Session, handle: &Bytes) -> Outcome<Prepared> {
    session
        .prepared
        .lock()
        .get(handle)
        .cloned()
        .ok_or_else(unknown_statement)
}

/// The SQL and parameter values that `command` runs, if it is a statement.
fn statement(command: &Command, session: &Session) -> Outcome<Option<Prepared>> {
    Ok(match command {
        Command::CommandStatementQuery(statement) => {
            Some(Prepared::direct(statement.query.clone()))
        }
        Command::CommandPreparedStatementQuery(statement) => {
            Some(prepared(session, &statement.prepared_statement_handle)?)
        }
        _ => None,
    })
}

#[tonic::async_trait]
impl FlightService for FlightSqlHandler {
    type HandshakeStream = Items<HandshakeResponse>;
    type ListFlightsStream = Items<FlightInfo>;
    type DoGetStream = Items<FlightData>;
    type DoPutStream = Items<PutResult>;
    type DoExchangeStream = Items<FlightData>;
    type DoActionStream = Items<arrow_flight::Result>;
    type ListActionsStream = Items<ActionType>;

    async fn handshake(
        &self,
        request: Request<Streaming<HandshakeRequest>>,
    ) -> Answer<Self::HandshakeStream> {
        let token = self.0.sessions.sign_in(request.map(drop)).await?;
        Ok(items([HandshakeResponse {
            protocol_version: 0,
            payload: token.into(),
        }]))
    }

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Answer<FlightInfo> {
        let (session, descriptor) = self.0.sessions.of(request).await?;
        let command = command(descriptor.cmd.clone())?;
        let (ticket, schema) = match statement(&command, &session)? {
            Some(statement) => {
                let (statement_handle, schema) =
                    self.0.runner.announce(&session, statement).await?;
                let ticket = TicketStatementQuery { statement_handle }.as_any();
                (ticket.encode_to_vec().into(), schema)
            }
            None => (descriptor.cmd.clone(), metadata::schema(&command)?),
        };
        let info = FlightInfo {
            schema: schema_bytes(&schema)?,
            ordered: true,
            ..FlightInfo::new()
        };
        let endpoint = FlightEndpoint::new().with_ticket(Ticket { ticket });
        Ok(Response::new(
            info.with_descriptor(descriptor).with_endpoint(endpoint),
        ))
    }

    async fn get_schema(&self, request: Request<FlightDescriptor>) -> Answer<SchemaResult> {
        let (session, descriptor) = self.0.sessions.of(request).await?;
        let command = command(descriptor.cmd)?;
        let schema = match statement(&command, &session)? {
            Some(statement) => self.0.runner.describe(&session, &statement).await?.0,
            None => metadata::schema(&command)?,
        };
        Ok(Response::new(SchemaResult {
            schema: schema_bytes(&schema)?,
        }))
    }

    async fn do_get(&self, request: Request<Ticket>) -> Answer<Self::DoGetStream> {
        let (session, ticket) = self.0.sessions.of(request).await?;
        let runner = &self.0.runner;
        Ok(Response::new(match command(ticket.ticket)? {
            Command::TicketStatementQuery(ticket) => {
                runner.fetch(session, ticket.statement_handle)?
            }
            command => {
                let rows = runner
                    .spawn(async move { metadata::rows(command, &session).await })
                    .await?;
                messages_of(&rows.schema(), vec![rows])
            }
        }))
    }

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Answer<Self::DoPutStream> {
        let (session, mut messages) = self.0.sessions.of(request).await?;
        let first = messages.message().await?.unwrap_or_default();
        let command = command(first.flight_descriptor.clone().unwrap_or_default().cmd)?;
        let parameters = read_parameters(stream::iter([Ok(first)]).chain(messages));
        let (statement, parameters) = match command {
            Command::CommandPreparedStatementQuery(statement) => {
                let (handle, mut rows) = (statement.prepared_statement_handle, parameters.await?);
                if rows.len() > 1 {
                    return Err(Status::invalid_argument(
                        "a query takes one row of parameters at a time",
                    ));
                }
                session
                    .prepared
                    .lock()
                    .get(&handle)
                    .ok_or_else(unknown_statement)?
                    .values = rows.pop().unwrap_or_default();
                let result = DoPutPreparedStatementResult {
                    prepared_statement_handle: Some(handle),
                };
                return Ok(items([PutResult {
                    app_metadata: result.encode_to_vec().into(),
                }]));
            }
            Command::CommandPreparedStatementUpdate(statement) => (
                prepared(&session, &statement.prepared_statement_handle)?,
                parameters.await?,
            ),
            Command::CommandStatementUpdate(statement) => {
                (Prepared::direct(statement.query), vec![])
            }
            other => return Err(unsupported(&other)),
        };
        let record_count = self.0.runner.update(session, statement, parameters).await?;
        Ok(items([PutResult {
            app_metadata: DoPutUpdateResult { record_count }.encode_to_vec().into(),
        }]))
    }

    async fn do_action(&self, request: Request<Action>) -> Answer<Self::DoActionStream> {
        let (session, action) = self.0.sessions.of(request).await?;
        let shared = self.0.clone();
        let body = self
            .0
            .runner
            .spawn(async move { actions::perform(&shared, session, action).await })
            .await?;
        Ok(items(body.map(arrow_flight::Result::new)))
    }

    async fn list_actions(&self, request: Request<Empty>) -> Answer<Self::ListActionsStream> {
        self.0.sessions.of(request).await?;
        Ok(items(actions::ACTIONS.map(|(name, description)| {
            ActionType {
                r#type: name.to_owned(),
                description: description.to_owned(),
            }
        })))
    }

    async fn list_flights(&self, request: Request<Criteria>) -> Answer<Self::ListFlightsStream> {
        self.0.sessions.of(request).await?;
        Ok(items([]))
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> Answer<PollInfo> {
        Err(Status::unimplemented(
            "use GetFlightInfo, which does not wait for the query",
        ))
    }

    async fn do_exchange(
        &self,
        _: Request<Streaming<FlightData>>,
    ) -> Answer<Self::DoExchangeStream> {
        Err(Status::unimplemented(
            "Flight SQL has no use for DoExchange",
        ))
    }
}
