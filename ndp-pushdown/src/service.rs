//! A [`Node`] as an Arrow Flight service.

use std::sync::Arc;

use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo,
    HandshakeRequest, HandshakeResponse, PollInfo, PutResult, SchemaResult, Ticket,
};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

use crate::Node;
use crate::protocol::{LOAD, MAX_REQUEST_BYTES, PREPARE};

type Messages<T> = BoxStream<'static, Result<T, Status>>;
type Answer<T> = Result<Response<T>, Status>;

impl Node {
    /// What a server needs to serve this node.
    pub fn into_routes(self) -> Routes {
        let node = Arc::new(self);
        let service = FlightServiceServer::new(NodeService(node.clone()));
        let routes = Routes::new(service.max_decoding_message_size(MAX_REQUEST_BYTES));
        let metrics = nearside_rpc::metrics_route(move |metrics| node.report(metrics));
        routes.into_axum_router().merge(metrics).into()
    }
}

struct NodeService(Arc<Node>);

fn refuse<T>() -> Answer<T> {
    Err(Status::unimplemented(
        "this is a Nearside storage node; read it as ndp://HOST:PORT/",
    ))
}

#[tonic::async_trait]
impl FlightService for NodeService {
    type HandshakeStream = Messages<HandshakeResponse>;
    type ListFlightsStream = Messages<FlightInfo>;
    type DoGetStream = Messages<FlightData>;
    type DoPutStream = Messages<PutResult>;
    type DoExchangeStream = Messages<FlightData>;
    type DoActionStream = Messages<arrow_flight::Result>;
    type ListActionsStream = Messages<ActionType>;

    async fn do_get(&self, request: Request<Ticket>) -> Answer<Self::DoGetStream> {
        self.0
            .answer(request.into_inner().ticket)
            .await
            .map(Response::new)
    }

    async fn do_action(&self, request: Request<Action>) -> Answer<Self::DoActionStream> {
        let (action, node) = (request.into_inner(), self.0.clone());
        match action.r#type.as_str() {
            PREPARE => {
                let preparing = async move { node.prepare(action.body).map(drop) };
                self.0.on_compute(preparing).await?;
            }
            LOAD => node.programs()?.clone().load(action.body).await?,
            _ => return refuse(),
        }
        Ok(Response::new(stream::empty().boxed()))
    }

    async fn list_actions(&self, _: Request<Empty>) -> Answer<Self::ListActionsStream> {
        let actions = [(PREPARE, "a scan fragment"), (LOAD, "a WebAssembly module")];
        let actions = actions.map(|(name, what)| ActionType {
            r#type: name.to_owned(),
            description: format!("Keeps {what}, so that tickets can name it by its digest"),
        });
        Ok(Response::new(stream::iter(actions.map(Ok)).boxed()))
    }

    async fn handshake(
        &self,
        _: Request<Streaming<HandshakeRequest>>,
    ) -> Answer<Self::HandshakeStream> {
        refuse()
    }

    async fn list_flights(&self, _: Request<Criteria>) -> Answer<Self::ListFlightsStream> {
        refuse()
    }

    async fn get_flight_info(&self, _: Request<FlightDescriptor>) -> Answer<FlightInfo> {
        refuse()
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> Answer<PollInfo> {
        refuse()
    }

    async fn get_schema(&self, _: Request<FlightDescriptor>) -> Answer<SchemaResult> {
        refuse()
    }

    async fn do_put(&self, _: Request<Streaming<FlightData>>) -> Answer<Self::DoPutStream> {
        refuse()
    }

    async fn do_exchange(
        &self,
        _: Request<Streaming<FlightData>>,
    ) -> Answer<Self::DoExchangeStream> {
        refuse()
    }
}
