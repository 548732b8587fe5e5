//! Many streams over one pipe. HTTP/2 supplies the streams, their flow control, and the pings that
//! keep a quiet attempt alive. Only the controller can open a stream.

use bytes::Bytes;
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use healhost_base::{Context, Result};
use healhost_port::Connection;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::client::conn::http2::SendRequest;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::convert::Infallible;
use std::io;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::mpsc;
use tokio_util::io::{ReaderStream, StreamReader};

const STREAM_WINDOW: u32 = 256 << 10;
/// Room for the windows of all streams, so that those which nobody reads hold up no other.
const CONNECTION_WINDOW: u32 = MAX_STREAMS * STREAM_WINDOW;
const MAX_STREAMS: u32 = 4096;
/// The pipe decides when the other end is gone.
const PING_TIMEOUT: Duration = Duration::from_secs(3600);
/// The longest line has a baseline's label.
const MAX_LINE: usize = 256 << 10;

type Body = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

/// A stream starts with a line of JSON in each direction.
pub type Stream = BufReader<Connection>;

/// The two ends of the socket between a tunnel and its pipe.
pub fn socket() -> (DuplexStream, DuplexStream) {
    tokio::io::duplex(STREAM_WINDOW as usize)
}

/// The controller's end.
#[derive(Debug, Clone)]
pub struct Tunnel(SendRequest<Body>);

impl Tunnel {
    /// It works until the other end of `socket` is dropped.
    pub async fn open(socket: DuplexStream, lease: Duration) -> Result<Self> {
        let handshake = hyper::client::conn::http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .keep_alive_interval(lease / 4)
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true)
            .handshake(TokioIo::new(socket));
        let (sender, connection) = handshake.await.context("open a tunnel")?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    /// Opens a stream. Returns the reply to `request`, and the rest of the stream.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        request: &impl Serialize,
    ) -> io::Result<(T, Stream)> {
        let (mut writer, body) = outgoing();
        let head = hyper::Request::post("http://worker/").body(body);
        let response = self.0.clone().send_request(head.map_err(io::Error::other)?);
        write_line(&mut writer, request).await?;
        let mut stream = join(
            response.await.map_err(io::Error::other)?.into_body(),
            writer,
        );
        Ok((read_line(&mut stream).await?, stream))
    }
}

/// The worker's end. It hands over each stream that the controller opens.
pub async fn serve(socket: DuplexStream, lease: Duration, streams: mpsc::UnboundedSender<Stream>) {
    let service = service_fn(move |request: hyper::Request<Incoming>| {
        let (writer, body) = outgoing();
        let _ = streams.send(join(request.into_body(), writer));
        std::future::ready(Ok::<_, Infallible>(hyper::Response::new(body)))
    });
    let _ = hyper::server::conn::http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_concurrent_streams(MAX_STREAMS)
        .keep_alive_interval(lease / 4)
        .keep_alive_timeout(PING_TIMEOUT)
        .serve_connection(TokioIo::new(socket), service)
        .await;
}

pub async fn write_line(
    stream: &mut (impl AsyncWriteExt + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    stream.write_all(&line).await
}

pub async fn read_line<T: DeserializeOwned>(stream: &mut Stream) -> io::Result<T> {
    let mut line = Vec::new();
    stream
        .take(MAX_LINE as u64)
        .read_until(b'\n', &mut line)
        .await?;
    Ok(serde_json::from_slice(&line)?)
}

/// Waits until the other end has closed the stream.
pub async fn closed(stream: &mut Stream) {
    let _ = stream.fill_buf().await;
}

fn outgoing() -> (DuplexStream, Body) {
    let (writer, reader) = tokio::io::duplex(MAX_LINE);
    let frames = ReaderStream::with_capacity(reader, 16 << 10).map_ok(Frame::data);
    (writer, StreamBody::new(Box::pin(frames)))
}

fn join(incoming: Incoming, writer: DuplexStream) -> Stream {
    let reader = StreamReader::new(incoming.into_data_stream().map_err(io::Error::other));
    BufReader::with_capacity(1 << 10, Box::new(tokio::io::join(reader, writer)))
}
