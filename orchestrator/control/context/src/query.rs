//! One query, with its credentials, and the exchange with its service.

use super::config::QueryConfig;
use super::parameter::{Arguments, Parameters};
use super::template::Template;
use bytes::Bytes;
use healhost_base::text::one_line;
use healhost_net::transport::{Environment, Transport, Trust};
use hyper::header::{ACCEPT_ENCODING, CONTENT_TYPE, HOST, HeaderValue, USER_AGENT};
use hyper::{HeaderMap, Method, Request, StatusCode};

pub struct Query {
    pub name: String,
    pub parameters: Parameters,
    pub secrets: Vec<String>,
    description: String,
    template: Template,
    headers: HeaderMap,
    transport: Transport,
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
        let (mut headers, mut secrets) = (config.fixed_headers()?, Vec::new());
        for credential in &config.credentials {
            headers.insert(credential.header()?, credential.load(&mut secrets)?);
        }
        let origin = template.origin()?;
        let is_tls = origin.is_tls;
        let trust = Trust::new(config.ca_file.as_deref(), "context.query.ca_file", is_tls)?;
        // A proxy would see the credential in a plain request.
        let transport = Transport::new(origin, None, trust, &|name| env(name).filter(|_| is_tls))?;
        secrets.extend(transport.secrets());
        Ok(Self {
            name: config.name.clone(),
            parameters: config.parameters.clone(),
            secrets,
            description: one_line(&config.description, usize::MAX),
            template,
            headers,
            transport,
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
        let request = self.request(arguments);
        let request = request.map_err(|cause| format!("cannot address it: {cause}"))?;
        let authority = &self.transport.endpoint.authority;
        let connection = (self.transport.connect().await)
            .map_err(|cause| format!("cannot connect to {authority}: {cause}"))?;
        let (head, mut download) = (connection.send(request).await)
            .map_err(|cause| format!("{authority} gave no answer: {cause}"))?;
        let mut body = Vec::new();
        while head.status.is_success()
            && body.len() <= max_bytes
            && let Some(chunk) = download.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        let is_cut = body.len() > max_bytes;
        body.truncate(max_bytes);
        Ok(Fetched {
            status: head.status,
            body,
            is_cut,
        })
    }

    fn request(&self, arguments: &Arguments) -> hyper::http::Result<Request<Bytes>> {
        let body = self.template.body(arguments);
        let mut head = Request::get(self.template.target(arguments))
            .header(HOST, &self.transport.endpoint.authority)
            .header(USER_AGENT, concat!("healhost/", env!("CARGO_PKG_VERSION")))
            // A secret could not be found in a compressed reply.
            .header(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        if body.is_some() {
            head = (head.method(Method::POST)).header(CONTENT_TYPE, "application/json");
        }
        let mut request = head.body(body.unwrap_or_default().into())?;
        request.headers_mut().extend(self.headers.clone());
        Ok(request)
    }
}
