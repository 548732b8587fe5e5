//! As much HTTP/1.1 as one request on a connection takes.

use crate::{Dialect, Request};
use std::io::{self, BufRead, Read, Write};

pub fn read_request(reader: &mut impl BufRead) -> io::Result<Request> {
    let first = line(reader)?;
    let [method, path, _] = first.split(' ').collect::<Vec<_>>()[..] else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let mut request = Request {
        method: method.into(),
        path: path.into(),
        headers: Vec::new(),
        body: serde_json::Value::Null,
        dialect: Dialect::of(path),
        index: 0,
    };
    while let Some((name, value)) = line(reader)?.split_once(':') {
        let header = (name.to_lowercase(), value.trim().into());
        request.headers.push(header);
    }
    let mut body = Vec::new();
    if let Some(length) = request.header("content-length") {
        read_exactly(&mut *reader, length, 10, &mut body)?;
    } else if request.header("transfer-encoding").is_some() {
        loop {
            let length = line(reader)?;
            read_exactly(&mut *reader, &length, 16, &mut body)?;
            line(reader)?;
            if length == "0" {
                break;
            }
        }
    }
    request.body = serde_json::from_slice(&body).unwrap_or_default();
    Ok(request)
}

fn line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    match reader.read_line(&mut line)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line.trim_end().to_owned()),
    }
}

fn read_exactly(from: impl Read, length: &str, radix: u32, to: &mut Vec<u8>) -> io::Result<()> {
    let length = u64::from_str_radix(length, radix).map_err(io::Error::other)?;
    match io::copy(&mut from.take(length), to)? == length {
        true => Ok(()),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

/// Writes the status and headers. The body is chunked unless it has a length.
pub fn write_head(
    to: &mut impl Write,
    status: u16,
    content_type: &str,
    length: Option<usize>,
    headers: &[(String, String)],
) -> io::Result<()> {
    let mut head = format!("HTTP/1.1 {status} Scripted\r\nconnection: close\r\n");
    head += &match length {
        Some(length) => format!("content-length: {length}\r\n"),
        None => "transfer-encoding: chunked\r\n".into(),
    };
    if headers.iter().all(|(name, _)| name != "content-type") {
        head += &format!("content-type: {content_type}\r\n");
    }
    for (name, value) in headers {
        head += &format!("{name}: {value}\r\n");
    }
    to.write_all((head + "\r\n").as_bytes())
}

/// An empty chunk ends the body.
pub fn write_chunk(to: &mut impl Write, chunk: &str) -> io::Result<()> {
    to.write_all(format!("{:x}\r\n{chunk}\r\n", chunk.len()).as_bytes())
}
