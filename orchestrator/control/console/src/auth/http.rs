//! The client through which the OAuth crates reach a provider.

use futures_util::future::BoxFuture;
use healhost_net::{Endpoint, Trust, client, process_variable};
use oauth2::{AsyncHttpClient, HttpRequest, HttpResponse};
use std::io;
use std::path::Path;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;

/// It follows no redirect, and sends nothing in the clear beyond loopback unless told to.
pub struct Http {
    client: reqwest::Client,
    allows_plain: bool,
}

impl Http {
    /// `url` is the provider's, and has been checked. `key` names `ca_file` in errors.
    pub fn new(url: &str, ca_file: Option<&Path>, key: &str) -> Result<Self, String> {
        let is_tls = Endpoint::parse(url)?.is_tls;
        Ok(Self {
            client: client::unpooled(&Trust::new(ca_file, key, is_tls)?, &process_variable)?,
            allows_plain: !is_tls,
        })
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, String> {
        let mut request = reqwest::Request::try_from(request).map_err(client::describe)?;
        if request.url().scheme() != "https" && !self.allows_plain {
            return Err("the provider names an endpoint without https".to_owned());
        }
        *request.timeout_mut() = Some(TIMEOUT);
        let reply = (self.client.execute(request).await).map_err(client::describe)?;
        if reply.status().is_server_error() || reply.status().as_u16() == 429 {
            return Err(format!("the provider answered {}", reply.status()));
        }
        let mut response = HttpResponse::default();
        (*response.status_mut(), *response.headers_mut()) =
            (reply.status(), reply.headers().clone());
        *response.body_mut() = client::read_at_most(reply, MAX_REPLY_BYTES).await?.into();
        Ok(response)
    }
}

impl<'a> AsyncHttpClient<'a> for Http {
    type Error = io::Error;
    type Future = BoxFuture<'a, io::Result<HttpResponse>>;

    fn call(&'a self, request: HttpRequest) -> Self::Future {
        Box::pin(async { self.send(request).await.map_err(io::Error::other) })
    }
}
