//! A [`Node`] as an Arrow Flight service.

use std::sync::Arc;

use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo,
    HandshakeRequest, HandshakeResponse, PollInfo, PutResult, SchemaResult, Ticket,
};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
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
        let (answering, acting) = (node.clone(), node.clone());
        let service = FlightServiceServer::new(NodeService {
            answer: Box::new(move |ticket| answering.clone().answer(ticket).boxed()),
            act: Box::new(move |action| act(acting.clone(), action).boxed()),
        });
        let routes = Routes::new(service.max_decoding_message_size(MAX_REQUEST_BYTES));
        let metrics = nearside_rpc::metrics_route(move |metrics| node.report(metrics));
        routes.into_axum_router().merge(metrics).into()
    }
}

type Call<I, O> = Box<dyn Fn(I) -> BoxFuture<'static, Result<O, Status>> + Send + Sync>;

/// With the node as a field, the compiler would take seconds to prove each method `Send`.
struct NodeService {
    answer: Call<Bytes, Messages<FlightData>>,
    act: Call<Action, ()>,
}

async fn act(node: Arc<Node>, action: Action) -> Result<(), Status> {
    match action.r#type.as_str() {
        PREPARE => {
            let preparer = node.clone();
            let preparing = async move { preparer.prepare(action.body).map(drop) };
            node.on_compute(preparing).await
        }
        LOAD => node.programs()?.clone().load(action.body).await,
        _ => refuse(),
    }
}

fn refuse<T>() -> Result<T, Status> {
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
        (self.answer)(request.into_inner().ticket)
            .await
            .map(Response::new)
    }

    async fn do_action(&self, request: Request<Action>) -> Answer<Self::DoActionStream> {
        (self.act)(request.into_inner()).await?;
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
