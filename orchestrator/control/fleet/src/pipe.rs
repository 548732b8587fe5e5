//! One attempt's bytes, in both directions, as numbered messages on two JetStream subjects.
//!
//! Nothing is sent again. A gap, or silence for as long as the lease, ends the attempt, and each end
//! sees that by its own clock. An empty message ends it at once.

use crate::streams::CHUNK_BYTES;
use async_nats::jetstream::context::PublishError;
use async_nats::jetstream::{self, Message};
use async_nats::{HeaderMap, Subject};
use bytes::Bytes;
use futures_util::stream::FuturesOrdered;
use futures_util::{Stream, StreamExt};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio_util::io::ReaderStream;

const NUMBER: &str = "Healhost-Number";
/// On the first message.
const LEASE: &str = "Healhost-Lease";
/// How many messages may wait for the broker to confirm them.
const IN_FLIGHT: usize = 16;

/// A message's place in its attempt, and its bytes.
pub struct Chunk {
    pub number: Option<u64>,
    pub lease: Option<Duration>,
    pub bytes: Bytes,
}

impl Chunk {
    /// Also lets the broker forget the message.
    pub async fn take(message: &Message) -> Self {
        let _ = message.ack().await;
        let header = |name| message.headers.as_ref()?.get(name)?.as_str().parse().ok();
        Self {
            number: header(NUMBER),
            lease: header(LEASE).map(Duration::from_secs),
            bytes: message.payload.clone(),
        }
    }
}

/// Where one end's bytes go.
pub struct Pipe {
    pub account: jetstream::Context,
    pub subject: Subject,
    pub lease: Duration,
}

impl Pipe {
    /// Joins `socket` to the other end, whose messages are `incoming`. Returns why that ended.
    pub async fn carry(
        &self,
        socket: &mut DuplexStream,
        incoming: impl Stream<Item = Chunk>,
    ) -> String {
        let (reader, writer) = tokio::io::split(socket);
        tokio::select! {
            sent = self.send(reader) => match sent {
                Ok(()) => "the connection was closed".to_owned(),
                Err(cause) => format!("the broker did not take a message ({cause})"),
            },
            why = receive(incoming, writer, self.lease) => why,
        }
    }

    async fn send(&self, socket: impl AsyncRead + Unpin) -> Result<(), PublishError> {
        let mut chunks = ReaderStream::with_capacity(socket, CHUNK_BYTES);
        let mut unconfirmed = FuturesOrdered::new();
        let mut number = 0u64;
        loop {
            let bytes = tokio::select! {
                Some(confirmed) = unconfirmed.next() => {
                    confirmed?;
                    continue;
                }
                chunk = chunks.next(), if unconfirmed.len() < IN_FLIGHT => match chunk {
                    Some(Ok(bytes)) => bytes,
                    _ => return Ok(()),
                },
            };
            let mut headers = HeaderMap::new();
            headers.insert(NUMBER, number.to_string());
            if number == 0 {
                headers.insert(LEASE, self.lease.as_secs().to_string());
            }
            let publish = (self.account).publish_with_headers(self.subject.clone(), headers, bytes);
            unconfirmed.push_back(publish.await?.into_future());
            number += 1;
        }
    }

    /// Saves the other end the wait for its lease.
    pub async fn hang_up(&self) {
        let client = self.account.client();
        let _ = client.publish(self.subject.clone(), Bytes::new()).await;
    }
}

async fn receive(
    incoming: impl Stream<Item = Chunk>,
    mut socket: impl AsyncWrite + Unpin,
    lease: Duration,
) -> String {
    let mut incoming = std::pin::pin!(incoming);
    let mut expected = 0;
    loop {
        let next = async {
            let chunk = incoming.next().await.ok_or("this end is stopping")?;
            if chunk.bytes.is_empty() {
                return Err("the other end hung up");
            } else if chunk.number != Some(expected) {
                return Err("a message was lost");
            }
            (socket.write_all(&chunk.bytes).await).or(Err("the connection was closed"))
        };
        tokio::select! {
            // A process that was paused must not act on what arrived meanwhile.
            biased;
            () = tokio::time::sleep(lease) => return format!("nothing was heard for {} s", lease.as_secs()),
            next = next => if let Err(why) = next {
                return why.to_owned();
            },
        }
        expected += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::stream;

    /// What is passed on of these messages, and why it ends.
    async fn received(messages: &[(u64, &'static str)]) -> (String, String) {
        let chunks = messages.iter().map(|&(number, text)| Chunk {
            number: Some(number),
            lease: None,
            bytes: text.into(),
        });
        let mut bytes = Vec::new();
        let incoming = stream::iter(chunks).chain(stream::pending());
        let why = receive(incoming, &mut bytes, Duration::from_millis(50)).await;
        (String::from_utf8(bytes).unwrap(), why)
    }

    #[tokio::test]
    async fn nothing_passes_after_a_gap_a_repeat_or_a_hang_up() {
        for (messages, expected, reason) in [
            (&[(0, "a"), (1, "b")][..], "ab", "nothing was heard"),
            (&[(0, "a"), (2, "c"), (1, "b")], "a", "was lost"),
            (&[(0, "a"), (0, "a")], "a", "was lost"),
            (&[(1, "b")], "", "was lost"),
            (&[(0, "a"), (1, ""), (2, "c")], "a", "hung up"),
        ] {
            let (bytes, why) = received(messages).await;
            assert!(bytes == expected && why.contains(reason), "{bytes} {why}");
        }
    }
}
