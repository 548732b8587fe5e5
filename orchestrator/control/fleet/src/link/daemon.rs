//! A worker's sandbox daemon, as the controller's `Sandbox` calls it.

use super::{Channel, seal};
use crate::message::Request;
use async_trait::async_trait;
use aws_lc_rs::hmac;
use healhost_base::Result;
use healhost_base::text::one_line;
use healhost_port::{Connection, Port};
use healhost_protocol::layout::GATEWAY;
use healhost_sandbox::{Attachment, RemoteDaemon};
use healhost_sandbox_wire::{self as wire, Call, Reply};
use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::sync::{Semaphore, mpsc};

/// Above the daemon's own limit for a start or a snapshot.
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
/// A look-up waits while another heal builds the same baseline.
const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(6 * 3600);
/// To one port, with those that its server has closed and the worker has not.
const MAX_CONNECTIONS: usize = 256;
const MAX_WORD: usize = 100;

#[derive(Debug)]
pub struct WorkerDaemon {
    channel: Channel,
    seal_key: hmac::Key,
    /// What each draft was looked up by, by its token.
    drafts: Mutex<HashMap<String, String>>,
}

impl WorkerDaemon {
    pub(super) fn new(channel: Channel, seal_key: hmac::Key) -> Self {
        Self {
            channel,
            seal_key,
            drafts: Mutex::default(),
        }
    }

    fn drafts(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.drafts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Seals the label in a call. Returns what identifies the baseline that the call is about.
    fn prepare(&self, call: &mut Call) -> Option<String> {
        match &mut call.request {
            wire::Request::LookUp { content, .. } => Some(content.clone()),
            wire::Request::Snapshot { label, .. } => {
                let content = self.drafts().remove(call.of.as_ref()?)?;
                *label = seal::seal(&self.seal_key, &content, label);
                Some(content)
            }
            _ => None,
        }
    }

    /// Cleans the parts of a reply that go into the ledger or a proof.
    fn screen(&self, reply: &mut Reply, content: Option<&str>) {
        let clean = |word: &mut String| *word = one_line(word, MAX_WORD);
        match reply {
            Reply::Baseline(info) => {
                let label = content.and_then(|it| seal::open(&self.seal_key, it, &info.label));
                // A layer with no label is built again.
                info.label = label.unwrap_or_default().to_owned();
                clean(&mut info.key);
            }
            Reply::Denied(addresses) => addresses.iter_mut().for_each(clean),
            Reply::Digests(digests) => {
                digests.retain(|name, _| ["agent", "jailer", "vmm"].contains(&name.as_str()));
                digests.values_mut().for_each(clean);
            }
            _ => {}
        }
    }
}

#[async_trait]
impl RemoteDaemon for WorkerDaemon {
    fn name(&self) -> &str {
        &self.channel.worker
    }

    async fn call(&self, mut call: Call) -> Result<(Reply, Option<String>, Attachment)> {
        let content = self.prepare(&mut call);
        let (limit, port) = match call.request {
            wire::Request::LookUp { .. } => (LOOK_UP_TIMEOUT, None),
            wire::Request::OpenPort(port) => (CALL_TIMEOUT, call.of.clone().zip(Some(port))),
            _ => (CALL_TIMEOUT, None),
        };
        let ((mut reply, token), stream) = (self
            .channel
            .ask::<(Reply, Option<String>)>(&Request::Call(call), limit))
        .await?;
        self.screen(&mut reply, content.as_deref());
        if let (Reply::Done, Some(token), Some(content)) = (&reply, &token, content) {
            self.drafts().insert(token.clone(), content);
        }
        let connection: Connection = Box::new(stream);
        let attachment = match port {
            Some((vm, port)) => Attachment::Port(relay(self.channel.clone(), vm, port, connection)),
            None => Attachment::Connection(connection),
        };
        Ok((reply, token, attachment))
    }
}

/// Asks for a guest's next connection only when the port's server has taken the last one. The
/// worker listens until `listening` is dropped.
fn relay(channel: Channel, vm: String, port: u16, listening: Connection) -> Port {
    let (connections, accepted) = mpsc::channel::<Connection>(1);
    tokio::spawn(async move {
        let _listening = listening;
        let request = Request::Accept { vm, port };
        let open = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let accept = async {
            while let Ok(place) = connections.reserve().await
                && let Ok(permit) = open.clone().acquire_owned().await
                && let Ok(((), mut stream)) = channel.ask(&request, Duration::MAX).await
            {
                // A stream that is simply dropped may lose what was last written to it.
                let (mut ours, theirs) = tokio::io::duplex(64 << 10);
                tokio::spawn(async move {
                    let _permit = permit;
                    tokio::io::copy_bidirectional(&mut ours, &mut stream).await
                });
                place.send(Box::new(theirs));
            }
        };
        tokio::select! {
            () = accept => {}
            () = connections.closed() => {}
        }
    });
    Port::Relayed(SocketAddr::from((GATEWAY, port)), accepted)
}
