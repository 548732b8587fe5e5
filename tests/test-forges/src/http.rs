//! A minimal blocking HTTP client, for the test forges on loopback.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

/// Long enough for a wait on a request that follows a whole heal.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(900);

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub body: String,
    head: String,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    }

    /// Null if the body is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

/// Sends one request to an `http://` URL, with `body` unless that is null.
pub fn send(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: &Value,
) -> io::Result<Response> {
    let parts = url
        .strip_prefix("http://")
        .and_then(|rest| rest.split_once('/'));
    let (host, path) = parts.ok_or_else(|| io::Error::other("not an http URL with a path"))?;
    let body = if body.is_null() {
        String::new()
    } else {
        body.to_string()
    };
    let headers: String = headers
        .iter()
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    // Under HTTP/1.0 a reply is never chunked, and ends with the connection.
    let request = format!(
        "{method} /{path} HTTP/1.0\r\nHost: {host}\r\nUser-Agent: healhost-test-forges\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n{headers}\r\n{body}",
        body.len()
    );
    let mut stream = TcpStream::connect(host)?;
    stream.set_read_timeout(Some(TIMEOUT * 2))?;
    stream.write_all(request.as_bytes())?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    let (head, body) = reply
        .split_once("\r\n\r\n")
        .ok_or(io::ErrorKind::UnexpectedEof)?;
    let status = head
        .split(' ')
        .nth(1)
        .and_then(|status| status.parse().ok());
    Ok(Response {
        status: status.ok_or(io::ErrorKind::InvalidData)?,
        body: body.to_owned(),
        head: head.to_owned(),
    })
}

/// The JSON that a request, which must succeed, is answered with.
pub(crate) fn call(method: &str, url: &str, headers: &[(&str, &str)], body: &Value) -> Value {
    match send(method, url, headers, body) {
        Ok(reply) if reply.status < 300 => reply.json(),
        Ok(reply) => panic!("{method} {url} answered {}: {}", reply.status, reply.body),
        Err(error) => panic!("{method} {url} failed: {error}"),
    }
}

/// A string field; empty if it is absent or null.
pub(crate) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// A list field; empty if it is absent or null.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A forge's REST API, as a person who may do anything there.
#[derive(Clone, Debug)]
pub(crate) struct Api {
    pub(crate) url: String,
    pub(crate) token: String,
    /// The query parameter that sets a page's size.
    pub(crate) page_size: &'static str,
}

impl Api {
    pub(crate) fn send(&self, method: &str, path: &str, body: &Value) -> io::Result<Response> {
        let authorization = format!("token {}", self.token);
        send(
            method,
            &format!("{}{path}", self.url),
            &[("Authorization", &authorization)],
            body,
        )
    }

    pub(crate) fn call(&self, method: &str, path: &str, body: &Value) -> Value {
        let authorization = format!("token {}", self.token);
        call(
            method,
            &format!("{}{path}", self.url),
            &[("Authorization", &authorization)],
            body,
        )
    }

    /// Every item of a paged list, which is at the JSON pointer `at` in each reply.
    pub(crate) fn list(&self, path: &str, at: &str) -> Vec<Value> {
        const SIZE: usize = 50;
        let joint = if path.contains('?') { '&' } else { '?' };
        let mut all = Vec::new();
        for page in 1.. {
            let path = format!("{path}{joint}{}={SIZE}&page={page}", self.page_size);
            let reply = self.call("GET", &path, &Value::Null);
            let found = reply.pointer(at).map_or(&[][..], items);
            all.extend_from_slice(found);
            if found.len() < SIZE {
                break;
            }
        }
        all
    }
}
