//! One blocking HTTP/1.1 exchange, bounded in time and size.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

const MAX_HEAD: u64 = 64 << 10;
const MAX_BODY: u64 = 8 << 20;
const MAX_HEADERS: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Url {
    authority: String,
    /// Empty, or with a slash at its start and none at its end.
    path: String,
}

impl Url {
    pub fn parse(url: &str) -> Option<Url> {
        let rest = url.strip_prefix("http://")?.trim_end_matches('/');
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let is_plain = |c: char| c.is_ascii_graphic() && !"@?#".contains(c);
        (!authority.is_empty() && rest.chars().all(is_plain)).then(|| Url {
            authority: authority.to_owned(),
            path: path.to_owned(),
        })
    }

    fn connect(&self, deadline: Instant) -> io::Result<TcpStream> {
        let has_port = self.authority.contains(':') && !self.authority.ends_with(']');
        let address = format!("{}{}", self.authority, if has_port { "" } else { ":80" });
        let mut stream = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in address.to_socket_addrs()? {
            stream = stream.or_else(|_| TcpStream::connect_timeout(&address, left(deadline)?));
        }
        stream
    }
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// Names are in lower case.
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|header| header.0 == name);
        found.map(|header| header.1.as_str())
    }
}

pub fn post(
    base: &Url,
    route: &str,
    headers: &[(&str, &str)],
    body: &str,
    deadline: Instant,
) -> io::Result<Response> {
    let mut request = format!(
        "POST {}{route} HTTP/1.1\r\nhost: {}\r\nconnection: close\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n",
        base.path,
        base.authority,
        body.len()
    );
    for (name, value) in headers {
        request += &format!("{name}: {value}\r\n");
    }
    let request = format!("{request}\r\n{body}");
    exchange(base.connect(deadline)?, &request, deadline)
}

/// Sends a whole request, which must ask the server to close the connection after its answer.
pub fn exchange(mut stream: TcpStream, request: &str, deadline: Instant) -> io::Result<Response> {
    stream.set_write_timeout(Some(left(deadline)?))?;
    let sent = stream.write_all(request.as_bytes());
    // A server may refuse a request before it has read all of it, and its answer says why.
    read_response(&mut BufReader::new(Timed { stream, deadline }))
        .map_err(|error| sent.err().unwrap_or(error))
}

fn left(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.checked_duration_since(Instant::now());
    left.filter(|left| !left.is_zero())
        .ok_or_else(|| io::ErrorKind::TimedOut.into())
}

/// A socket's own timeout starts again with every byte, so a trickle would outlast it.
struct Timed {
    stream: TcpStream,
    deadline: Instant,
}

impl Read for Timed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(Some(left(self.deadline)?))?;
        self.stream
            .read(buffer)
            .map_err(|error| match error.kind() {
                io::ErrorKind::WouldBlock => io::ErrorKind::TimedOut.into(),
                _ => error,
            })
    }
}

fn read_response(input: &mut impl BufRead) -> io::Result<Response> {
    let mut response = read_head(input)?;
    let mut input = input.take(MAX_BODY);
    let encoding = response.header("transfer-encoding");
    if encoding.is_some_and(|encoding| encoding.eq_ignore_ascii_case("chunked")) {
        while let size @ 1.. = read_chunk_size(&mut input)? {
            read_exactly(&mut input, size, &mut response.body)?;
            input.read_exact(&mut [0; 2])?;
        }
    } else if let Some(length) = response.header("content-length") {
        let length = length.parse().map_err(|_| malformed())?;
        read_exactly(&mut input, length, &mut response.body)?;
    } else {
        input.read_to_end(&mut response.body)?;
    }
    Ok(response)
}

fn read_head(input: &mut impl BufRead) -> io::Result<Response> {
    let (mut input, mut head) = (input.take(MAX_HEAD), Vec::new());
    while !head.ends_with(b"\r\n\r\n") {
        if input.read_until(b'\n', &mut head)? == 0 {
            return Err(malformed());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Response::new(&mut headers);
    parsed.parse(&head).map_err(|_| malformed())?;
    let owned = |header: &httparse::Header| {
        let value = String::from_utf8_lossy(header.value).into_owned();
        (header.name.to_ascii_lowercase(), value)
    };
    Ok(Response {
        status: parsed.code.ok_or_else(malformed)?,
        headers: parsed.headers.iter().map(owned).collect(),
        body: Vec::new(),
    })
}

fn read_chunk_size(input: &mut impl BufRead) -> io::Result<u64> {
    let mut line = Vec::new();
    input.read_until(b'\n', &mut line)?;
    match httparse::parse_chunk_size(&line) {
        Ok(httparse::Status::Complete((_, size))) => Ok(size),
        _ => Err(malformed()),
    }
}

fn read_exactly(input: &mut impl Read, count: u64, body: &mut Vec<u8>) -> io::Result<()> {
    let read = input.take(count).read_to_end(body)?;
    (read as u64 == count).then_some(()).ok_or_else(malformed)
}

fn malformed() -> io::Error {
    io::Error::other("the answer is cut off, malformed or too long")
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn only_a_plain_http_url_is_taken() {
        let url = Url::parse("http://127.0.0.1:1/v1/").unwrap();
        assert_eq!((&*url.authority, &*url.path), ("127.0.0.1:1", "/v1"));
        for bad in [
            "https://a",
            "http://",
            "http:///v1",
            "http://u@a",
            "http://a/\r\nb",
        ] {
            assert_eq!(Url::parse(bad), None, "{bad}");
        }
    }

    #[test]
    fn an_endless_body_is_not_kept() {
        let flood = b"HTTP/1.1 200 OK\r\n\r\n".chain(io::repeat(b'x').take(2 * MAX_BODY));
        let response = read_response(&mut BufReader::new(flood)).unwrap();
        assert_eq!(response.body.len() as u64, MAX_BODY);
    }

    proptest! {
        #![proptest_config(crate::agent::quick())]

        #[test]
        fn a_body_arrives_whole_or_not_at_all(
            chunks in prop::collection::vec("[a0\r\n]{1,40}", 0..5),
            is_chunked: bool,
            cut: prop::sample::Index,
        ) {
            let body = chunks.concat();
            let framed = chunks.iter().map(|c| format!("{:x}\r\n{c}\r\n", c.len()));
            let wire = "HTTP/1.1 200 OK\r\n".to_owned() + &if is_chunked {
                format!("Transfer-Encoding: chunked\r\n\r\n{}0\r\n", framed.collect::<String>())
            } else {
                format!("Content-Length: {}\r\n\r\n{body}", body.len())
            };
            prop_assert_eq!(read_response(&mut wire.as_bytes()).unwrap().body, body.as_bytes());
            prop_assert!(read_response(&mut &wire.as_bytes()[..cut.index(wire.len())]).is_err());
        }
    }
}
