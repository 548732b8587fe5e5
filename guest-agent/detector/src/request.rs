//! Sends one request to the server under test.

use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use healhost_fixer::http::{self, Response};
use healhost_jobs::detector::Address;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Request<'a> {
    /// GET if absent, or POST if there is a body.
    pub method: Option<&'a str>,
    pub target: &'a str,
    pub headers: BTreeMap<String, String>,
    pub body: Option<&'a str>,
}

impl<'a> Request<'a> {
    pub fn get(target: &'a str) -> Self {
        Self {
            target,
            ..Self::default()
        }
    }

    pub fn method(&self) -> String {
        let usual = if self.body.is_some() { "POST" } else { "GET" };
        self.method.unwrap_or(usual).to_ascii_uppercase()
    }

    pub fn send(&self, address: &Address, deadline: Instant) -> io::Result<Response> {
        let mut headers = BTreeMap::from([("host".to_owned(), address.authority.as_str())]);
        if self.body.is_some() {
            headers.insert("content-type".into(), "application/json");
        }
        for (name, value) in &self.headers {
            headers.insert(name.to_ascii_lowercase(), value);
        }
        // The client works out the length.
        headers.remove("content-length");
        let headers = Vec::from_iter(headers.iter().map(|(name, value)| (&**name, *value)));
        let method = self.method();
        let body = self.body.or((method != "GET").then_some(""));
        // A URL may not hold these as they are, and a browser would encode them too.
        let target = (self.target.replace('"', "%22").replace('`', "%60"))
            .replace('<', "%3C")
            .replace('>', "%3E");
        with_each_socket(address, |socket| {
            let url = format!("http://{socket}{target}");
            http::send(&method, &url, &headers, body, deadline)
        })
    }
}

pub fn connect(address: &Address) -> io::Result<TcpStream> {
    with_each_socket(address, |socket| {
        TcpStream::connect_timeout(socket, CONNECT_TIMEOUT)
    })
}

/// Tries the next socket only if no connection could be made, so that no request is sent twice.
fn with_each_socket<T>(
    address: &Address,
    attempt: impl Fn(&SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    use io::ErrorKind::{AddrNotAvailable, ConnectionRefused};
    for socket in &address.sockets {
        match attempt(socket) {
            Err(error) if matches!(error.kind(), ConnectionRefused | AddrNotAvailable) => {}
            outcome => return outcome,
        }
    }
    Err(ConnectionRefused.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{BufRead, BufReader, Read, Write};
    use std::net::TcpListener;

    /// The head, in lower case, and the body of `request`, as a server receives them.
    fn received(request: &Request) -> (String, String) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let mut address = Address::parse(&format!("http://localhost:{port}")).unwrap();
        // A port of our own that is closed again stands for the address family that is not served.
        let closed = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        address.sockets = vec![closed, listener.local_addr().unwrap()];
        let server = std::thread::spawn(move || {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).unwrap() > 0 {}
            stream
                .get_mut()
                .write_all(b"HTTP/1.1 204 OK\r\n\r\n")
                .unwrap();
            let mut body = String::new();
            stream.read_to_string(&mut body).unwrap();
            (head.to_lowercase(), body)
        });
        let deadline = Instant::now() + Duration::from_secs(60);
        assert_eq!(request.send(&address, deadline).unwrap().status, 204);
        server.join().unwrap()
    }

    #[test]
    fn a_request_names_the_configured_host_and_encodes_what_a_url_may_not_hold() {
        let (head, body) = received(&Request::get("/a?f={\"n\":1}<"));
        assert!(
            head.starts_with("get /a?f={%22n%22:1}%3c http/1.1\r\n"),
            "{head}"
        );
        assert!(head.contains("\r\nhost: localhost:"), "{head}");
        assert_eq!((head.lines().count(), &*body), (4, ""), "{head}");
    }

    #[test]
    fn any_method_can_have_a_body_and_the_operators_headers_win() {
        for method in ["get", "delete", "purge"] {
            let headers = [("Content-Type", "text/plain"), ("Content-Length", "9")];
            let (head, body) = received(&Request {
                method: Some(method),
                target: "/",
                headers: headers
                    .map(|(name, value)| (name.into(), value.into()))
                    .into(),
                body: Some("hi"),
            });
            assert!(
                head.starts_with(method) && head.contains("length: 2\r\n"),
                "{head}"
            );
            assert!(
                head.contains("text/plain") && !head.contains("json"),
                "{head}"
            );
            assert_eq!(body, "hi");
        }
    }
}
