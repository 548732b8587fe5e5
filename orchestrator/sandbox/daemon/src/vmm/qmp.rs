//! QEMU's monitor protocol: one JSON object a line.

use healhost_base::{Context, Error, Result};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use serde_json::{Value, json};
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, Interest};
use tokio::net::UnixStream;

const MAX_LINE: u64 = 64 << 10;

#[derive(Debug)]
pub struct Qmp {
    stream: BufReader<UnixStream>,
    /// The status in the latest `MIGRATION` event.
    migration: Value,
}

impl Qmp {
    pub fn new(stream: UnixStream) -> Self {
        Self {
            stream: BufReader::new(stream),
            migration: Value::Null,
        }
    }

    /// Runs a command. With `file`, QEMU also receives that descriptor.
    pub async fn call(
        &mut self,
        command: &str,
        arguments: Value,
        file: Option<BorrowedFd<'_>>,
    ) -> Result<()> {
        let line = json!({"execute": command, "arguments": arguments}).to_string();
        let socket = self.stream.get_ref();
        let send = || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut rights = SendAncillaryBuffer::new(&mut space);
            if file.is_some() {
                rights.push(SendAncillaryMessage::ScmRights(file.as_slice()));
            }
            let data = [IoSlice::new(line.as_bytes())];
            Ok(rustix::net::sendmsg(
                socket,
                &data,
                &mut rights,
                SendFlags::NOSIGNAL,
            )?)
        };
        let sent = socket.async_io(Interest::WRITABLE, send).await;
        sent.context("reach QEMU")?;
        loop {
            let message = self.read().await?;
            if let Some(why) = message["error"]["desc"].as_str() {
                return Err(Error::Internal(format!("QEMU refused {command}: {why}")));
            } else if message.get("return").is_some() {
                return Ok(());
            }
        }
    }

    pub async fn await_migration(&mut self) -> Result<()> {
        loop {
            match self.migration.as_str() {
                Some("completed") => return Ok(()),
                Some("failed") => return Err(Error::Internal("QEMU's migration failed".into())),
                _ => self.read().await?,
            };
        }
    }

    async fn read(&mut self) -> Result<Value> {
        let mut line = String::new();
        let mut bounded = (&mut self.stream).take(MAX_LINE);
        if bounded.read_line(&mut line).await.context("hear QEMU")? == 0 {
            return Err(Error::Internal("QEMU hung up".into()));
        }
        let message: Value = serde_json::from_str(&line).context("understand QEMU")?;
        if message["event"] == "MIGRATION" {
            self.migration = message["data"]["status"].clone();
        }
        Ok(message)
    }
}
