//! The host's end of the guest protocol. It trusts no answer to be timely, small or well formed.

use healhost_base::{Context, Error, Result, random_bytes};
use healhost_port::Connection;
use healhost_protocol::{Decoder, Exec, Exit, Frame, Reply, Request};
use std::time::{Duration, SystemTime};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const CHUNK: usize = 64 << 10;
/// How long a guest may take over a request, beyond a command's own time limit.
const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REASON_CHARS: usize = 300;

/// Which of a command's outputs some bytes came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

pub type Sink<'a> = &'a mut (dyn FnMut(Stream, &[u8]) + Send);

#[derive(Debug)]
pub struct Guest {
    stream: Connection,
    decoder: Decoder,
    timeout: Duration,
}

impl Guest {
    pub fn new(stream: Connection) -> Self {
        Self {
            stream,
            decoder: Decoder::default(),
            timeout: TIMEOUT,
        }
    }

    pub async fn reset(&mut self) -> Result<()> {
        let now = SystemTime::UNIX_EPOCH.elapsed().context("read the clock")?;
        let unix_ms = u64::try_from(now.as_millis()).context("read the clock")?;
        let entropy = random_bytes()?;
        self.ask(Request::Reset { unix_ms, entropy }).await
    }

    /// Makes a request that carries no data either way.
    pub async fn ask(&mut self, request: Request) -> Result<()> {
        done(self.exchange(request, None, 0, &mut |_, _| {}).await?)
    }

    /// `request` is one of the two that run a command.
    pub async fn run(
        &mut self,
        request: fn(Exec) -> Request,
        exec: Exec,
        sink: Sink<'_>,
    ) -> Result<Exit> {
        let allowance = exec.limits.output_bytes;
        match self.exchange(request(exec), None, allowance, sink).await? {
            Reply::Exited(exit) => Ok(exit),
            other => done(other).and(Err(unexpected_reply())),
        }
    }

    pub async fn put(&mut self, path: &str, content: &[u8]) -> Result<()> {
        let request = Request::Put { path: path.into() };
        done(
            self.exchange(request, Some(content), 0, &mut |_, _| {})
                .await?,
        )
    }

    pub async fn get(&mut self, path: &str, max_bytes: u64) -> Result<Vec<u8>> {
        let path = path.to_owned();
        let mut content = Vec::new();
        let mut keep = |_, bytes: &[u8]| content.extend_from_slice(bytes);
        let request = Request::Get { path, max_bytes };
        done(self.exchange(request, None, max_bytes, &mut keep).await?)?;
        Ok(content)
    }

    async fn exchange(
        &mut self,
        request: Request,
        upload: Option<&[u8]>,
        allowance: u64,
        sink: Sink<'_>,
    ) -> Result<Reply> {
        let limit = self.timeout.saturating_add(match &request {
            Request::Exec(exec) | Request::ExecOwn(exec) => {
                Duration::from_millis(exec.limits.timeout_ms)
            }
            _ => Duration::ZERO,
        });
        let exchange = async {
            self.send(Frame::Message(request)).await?;
            if let Some(content) = upload {
                for chunk in content.chunks(CHUNK).chain([&[][..]]) {
                    self.send(Frame::Data(chunk.to_vec())).await?;
                }
            }
            self.read_reply(allowance, sink).await
        };
        let silent = format!("the guest did not answer in {} s", limit.as_secs());
        let answer = tokio::time::timeout(limit, exchange).await;
        answer.unwrap_or(Err(Error::TimedOut(silent)))
    }

    async fn send(&mut self, frame: Frame<Request>) -> Result<()> {
        let bytes = frame.encode().context("encode a request")?;
        self.stream
            .write_all(&bytes)
            .await
            .context("reach the guest")
    }

    async fn read_reply(&mut self, mut allowance: u64, sink: Sink<'_>) -> Result<Reply> {
        let mut buffer = Vec::with_capacity(CHUNK);
        loop {
            let (stream, bytes) = match self.decoder.next_frame().context("understand the guest")? {
                Some(Frame::Message(reply)) => return Ok(reply),
                Some(Frame::Data(bytes)) => (Stream::Stdout, bytes),
                Some(Frame::Stderr(bytes)) => (Stream::Stderr, bytes),
                None => {
                    buffer.clear();
                    match self
                        .stream
                        .read_buf(&mut buffer)
                        .await
                        .context("hear the guest")?
                    {
                        0 => return Err(Error::Internal("the guest hung up".into())),
                        _ => self.decoder.feed(&buffer),
                    }
                    continue;
                }
            };
            allowance = allowance
                .checked_sub(bytes.len() as u64)
                .ok_or_else(|| Error::Internal("the guest sent more than it may".into()))?;
            sink(stream, &bytes);
        }
    }
}

fn done(reply: Reply) -> Result<()> {
    match reply {
        Reply::Done => Ok(()),
        Reply::Failed(why) => Err(Error::Declined(
            why.chars().take(MAX_REASON_CHARS).collect(),
        )),
        Reply::Exited(_) => Err(unexpected_reply()),
    }
}

fn unexpected_reply() -> Error {
    Error::Internal("the guest's reply does not fit the request".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a `get` of at most 10 bytes makes of a peer that sends `frames`, then nothing.
    async fn get_from(frames: &[Frame<Reply>]) -> String {
        let (ours, mut theirs) = tokio::net::UnixStream::pair().unwrap();
        for frame in frames {
            theirs.write_all(&frame.encode().unwrap()).await.unwrap();
        }
        let mut guest = Guest::new(Box::new(ours));
        guest.timeout = Duration::from_millis(100);
        guest.get("/file", 10).await.unwrap_err().to_string()
    }

    #[tokio::test]
    async fn a_guest_that_ignores_a_size_limit_is_cut_off() {
        let data = Frame::Data(vec![0; 6]);
        let frames = [data.clone(), data, Frame::Message(Reply::Done)];
        assert_eq!(get_from(&frames).await, "the guest sent more than it may");
    }

    #[tokio::test]
    async fn a_silent_guest_is_given_up() {
        assert!(get_from(&[]).await.contains("did not answer"));
    }

    #[tokio::test]
    async fn a_guests_reason_is_cut_short() {
        let reason = Frame::Message(Reply::Failed("x".repeat(5000)));
        assert_eq!(get_from(&[reason]).await.len(), MAX_REASON_CHARS);
    }
}
