//! Lets the AWS SDK speak through our transport, with its authorities and proxy.

use aws_config::Region;
use aws_config::provider_config::ProviderConfig;
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use object_store::client::HttpClient;

#[derive(Clone, Debug)]
pub(super) struct SdkClient {
    pub(super) client: HttpClient,
    pub(super) region: String,
    /// Where every request goes instead. Only an unsigned one survives that.
    pub(super) endpoint: Option<String>,
}

impl SdkClient {
    /// A new one reads the profile files anew.
    pub(super) fn config(&self) -> ProviderConfig {
        let connector = SharedHttpConnector::new(self.clone());
        ProviderConfig::without_region()
            .with_region(Some(Region::new(self.region.clone())))
            .with_http_client(http_client_fn(move |_, _| connector.clone()))
    }

    async fn send(self, mut request: HttpRequest) -> Result<HttpResponse, BoxError> {
        if let Some(endpoint) = self.endpoint {
            request.set_uri(endpoint)?;
        }
        let request = request.try_into_http1x()?;
        let request = request.map(|body| body.bytes().unwrap_or_default().to_vec().into());
        let (head, body) = self.client.execute(request).await?.into_parts();
        let body = SdkBody::from(body.bytes().await?);
        Ok(http::Response::from_parts(head, body).try_into()?)
    }
}

impl HttpConnector for SdkClient {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let response = self.clone().send(request);
        HttpConnectorFuture::new(async { response.await.map_err(ConnectorError::io) })
    }
}
