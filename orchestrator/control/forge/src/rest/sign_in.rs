//! Asks who owns a person's access token. It shares only its connections with healhost's own
//! requests: no key, no cache and no rate limit.

use super::client::{Client, explanation};
use super::rate_limit::LimitHeaders;
use super::transport::within;
use crate::error::{ForgeError, Result};
use crate::secrets::is_token;
use healhost_base::text::one_line;
use healhost_net::client::read_at_most;
use hyper::Request;
use hyper::header::{ACCEPT, AUTHORIZATION, CACHE_CONTROL, HeaderValue};
use serde::de::DeserializeOwned;

const MAX_REPLY_BYTES: usize = 1 << 20;

/// A forge's OAuth provider. The paths are beneath its web address.
pub struct OAuth {
    pub authorize: &'static str,
    pub token: &'static str,
    pub scopes: &'static [&'static str],
}

impl Client {
    /// `None` if the forge refuses the token. No error quotes the reply, which may hold it.
    pub async fn owner_of<T: DeserializeOwned>(&self, token: &str) -> Result<Option<T>> {
        let authorization = HeaderValue::try_from(format!("Bearer {token}")).ok();
        let Some(mut authorization) = authorization.filter(|_| is_token(token)) else {
            return Ok(None);
        };
        authorization.set_sensitive(true);
        let request = Request::get("/user")
            .header(AUTHORIZATION, authorization)
            .header(ACCEPT, "application/json")
            .header(CACHE_CONTROL, "no-store");
        let exchange = async {
            let request = request.body("").map_err(|why| why.to_string())?;
            let sent = self.transport.send(request).await;
            let response = sent.map_err(|why| why.to_string())?;
            let status = response.status().as_u16();
            let limits = LimitHeaders::of(response.headers());
            let body = read_at_most(response, MAX_REPLY_BYTES).await?;
            match status {
                200 => serde_json::from_slice(&body)
                    .map(Some)
                    .map_err(|_| "its answer is not what the API describes".into()),
                401 | 403 if !limits.is_limit(status, &explanation(&body)) => Ok(None),
                _ => Err(format!("the forge answered {status}")),
            }
        };
        within(self.timeout(), exchange).await.map_err(|why| {
            let why = one_line(&why.replace(token, "[token]"), 400);
            ForgeError::Unavailable(format!("cannot ask the forge who signed in: {why}"))
        })
    }
}
