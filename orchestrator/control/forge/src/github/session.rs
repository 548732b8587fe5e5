//! The one octocrab client. It authenticates each request, and sends it over healhost's transport.
//!
//! Octocrab's default client is not used: it would follow redirects and repeat POSTs.

use super::pages;
use crate::now;
use crate::rest::{Api, BoxError, Call, CallResult, Client, PageSize, Transport};
use crate::secrets::Secrets;
use async_trait::async_trait;
use http_body_util::BodyExt;
use hyper::Request;
use hyper::header::{ACCEPT, AUTHORIZATION, HeaderValue};
use octocrab::{AuthState, OctoBody, Octocrab, OctocrabBuilder};
use reqwest::{Body, Response};
use std::pin::Pin;
use std::task::{Context, Poll};

const API_VERSION: &str = "2022-11-28";
/// The longest life that GitHub allows an App's JWT.
const JWT_LIFE_SECS: i64 = 600;

/// As an [`Api`], it acts as the App itself, with a JWT that octocrab signs.
pub struct Session {
    pub client: Client,
    octocrab: Octocrab,
}

impl Session {
    pub fn new(client: Client, auth: AuthState) -> Self {
        let service = Service {
            transport: client.transport.clone(),
            secrets: client.secrets.clone(),
        };
        let builder = OctocrabBuilder::new_empty().with_service(service);
        let Ok(octocrab) = builder.with_auth(auth).build();
        Self { client, octocrab }
    }

    /// Sends a call with a token in place of the App's JWT.
    pub async fn send_with(
        &self,
        token: &str,
        call: &Call<'_>,
        etag: Option<&str>,
    ) -> CallResult<Response> {
        let exchange = |request| async move {
            execute(&self.octocrab.user_access_token(token)?, request).await
        };
        self.client.send(call, etag, exchange).await
    }
}

#[async_trait]
impl Api for Session {
    const PAGE_SIZE: PageSize = pages::SIZE;

    fn client(&self) -> &Client {
        &self.client
    }

    async fn send(&self, call: &Call<'_>, etag: Option<&str>) -> CallResult<Response> {
        let exchange = |request| execute(&self.octocrab, request);
        self.client.send(call, etag, exchange).await
    }
}

async fn execute(octocrab: &Octocrab, request: Request<String>) -> Result<Response, BoxError> {
    Ok(octocrab.execute(request).await?.map(Body::wrap).into())
}

/// The tower service beneath octocrab.
#[derive(Clone)]
struct Service {
    transport: Transport,
    secrets: Secrets,
}

impl Service {
    async fn send(self, request: Request<OctoBody>) -> Result<hyper::Response<Body>, BoxError> {
        let (mut head, body) = request.into_parts();
        // Octocrab signs a JWT for each of the App's requests, and it is seen nowhere else.
        let authorization = head.headers.get(AUTHORIZATION).map(HeaderValue::to_str);
        if let Some(token) = authorization.and_then(|value| value.ok()?.strip_prefix("Bearer ")) {
            self.secrets.add(token, now() + JWT_LIFE_SECS);
        }
        let media_type = HeaderValue::from_static("application/vnd.github+json");
        head.headers.insert(ACCEPT, media_type);
        let version = HeaderValue::from_static(API_VERSION);
        head.headers.insert("x-github-api-version", version);
        let request = Request::from_parts(head, body.collect().await?.to_bytes());
        Ok(self.transport.send(request).await?.into())
    }
}

impl tower_service::Service<Request<OctoBody>> for Service {
    type Response = hyper::Response<Body>;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<OctoBody>) -> Self::Future {
        Box::pin(self.clone().send(request))
    }
}
