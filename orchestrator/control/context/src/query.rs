//! One query, with its credentials, and the exchange with its service.

use super::config::QueryConfig;
use super::parameter::{Arguments, Parameters};
use super::template::Template;
use healhost_base::text::one_line;
use healhost_net::{Endpoint, Environment, Trust, client};
use reqwest::header::{ACCEPT_ENCODING, CONTENT_TYPE, HeaderMap};
use reqwest::{Client, RequestBuilder, StatusCode};

pub struct Query {
    pub name: String,
    pub parameters: Parameters,
    pub secrets: Vec<String>,
    description: String,
    template: Template,
    headers: HeaderMap,
    endpoint: Endpoint,
    client: Client,
}

pub struct Fetched {
    pub status: StatusCode,
    /// Empty unless the status is a success: a refusal tends to name the host's account.
    pub body: Vec<u8>,
    pub is_cut: bool,
}

impl Query {
    pub fn load(config: &QueryConfig, env: Environment) -> Result<Self, String> {
        let template = config.template()?;
        let mut headers = config.fixed_headers()?;
        let mut secrets = Vec::new();
        for credential in &config.credentials {
            headers.insert(credential.header()?, credential.load(&mut secrets)?);
        }
        let endpoint = template.origin()?;
        let is_tls = endpoint.is_tls;
        let trust = Trust::new(config.ca_file.as_deref(), "context.query.ca_file", is_tls)?;
        // A proxy would see the credential in a plain request.
        let env = |name: &str| env(name).filter(|_| is_tls);
        secrets.extend(client::proxy_secret(&endpoint, &env)?);
        Ok(Self {
            name: config.name.clone(),
            parameters: config.parameters.clone(),
            secrets,
            description: one_line(&config.description, usize::MAX),
            template,
            headers,
            endpoint,
            client: client::unpooled(&trust, &env)?,
        })
    }

    /// An item of a list, with one below it for each parameter.
    pub fn describe(&self) -> String {
        let parameters = self.parameters.0.iter();
        let parameters = parameters.map(|(name, parameter)| format!("\n  - {name}: {parameter}"));
        let parameters: String = parameters.collect();
        format!("- {}: {}{parameters}", self.name, self.description)
    }

    /// Reads no more than `max_bytes` of the answer.
    pub async fn fetch(&self, arguments: &Arguments, max_bytes: usize) -> Result<Fetched, String> {
        let mut response = self.request(arguments).send().await.map_err(|cause| {
            let authority = &self.endpoint.authority;
            if cause.is_connect() {
                format!("cannot connect to {authority}: {}", client::describe(cause))
            } else {
                format!("{authority} gave no answer: {}", client::describe(cause))
            }
        })?;
        let status = response.status();
        tracing::debug!(query = self.name, %status, "ran a context query");
        let mut body = Vec::new();
        while status.is_success()
            && body.len() <= max_bytes
            && let Some(chunk) = client::next_chunk(&mut response).await?
        {
            body.extend_from_slice(&chunk);
        }
        let is_cut = body.len() > max_bytes;
        body.truncate(max_bytes);
        Ok(Fetched {
            status,
            body,
            is_cut,
        })
    }

    fn request(&self, arguments: &Arguments) -> RequestBuilder {
        let url = self.endpoint.origin() + &self.template.target(arguments);
        let request = match self.template.body(arguments) {
            Some(body) => self
                .client
                .post(url)
                .header(CONTENT_TYPE, "application/json")
                .body(body),
            None => self.client.get(url),
        };
        // A secret could not be found in a compressed reply.
        request
            .header(ACCEPT_ENCODING, "identity")
            .headers(self.headers.clone())
    }
}
