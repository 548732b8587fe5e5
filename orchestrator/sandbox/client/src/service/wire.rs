//! All that the sandbox service can be asked. No request holds a path or a command.
//!
//! A connection carries one line of JSON each way, and the reply may bring a descriptor. A reply
//! that makes a thing names it by a token, and the thing lasts until that connection is closed.

use crate::baseline::Facts;
use crate::{Confinement, Driver, Edition, Machine, Manifest};
use healhost_base::{Error, Result, Shrunk};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

/// Raise the last number when this protocol changes, or what the host sends the guest's programs:
/// those come from the service.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/3");
pub const MAX_CALL: u64 = 128 << 10;
const MAX_REPLY: u64 = 4 << 20;
const MAX_LABEL: usize = 64 << 10;
const MAX_NAME: usize = 128;
/// The jailer's limit.
const MAX_ID: usize = 64;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    /// The token of the thing that is asked, or nothing for the service itself.
    pub of: Option<String>,
    pub request: Request,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub enum Request {
    // Of the service.
    Open {
        version: String,
    },
    Shrink {
        max_bytes: u64,
        is_dry_run: bool,
    },
    // Of a sandbox.
    Digests,
    HasImage(String),
    OpenImage(String),
    // Of an image.
    LookUp {
        machine: Machine,
        content: String,
        unfit: Option<Edition>,
    },
    // Of a draft.
    Boot(String),
    Seal {
        vm: String,
    },
    BootTemplate(String),
    Snapshot {
        vm: String,
        label: String,
        is_kept: bool,
    },
    // Of a baseline.
    Restore(String),
    /// Answered with whether the baseline was damaged, and so dropped.
    RestoreFailed {
        counts: bool,
    },
    RestoreWorked,
    // Of a VM.
    Connect,
    OpenPort(u16),
    Confinement,
    Troubles,
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Done,
    Is(bool),
    Sandbox {
        driver: Driver,
        fixer: Vec<String>,
    },
    Shrunk(Shrunk),
    Digests(BTreeMap<String, String>),
    Image(Manifest),
    Baseline(Facts),
    Confinement(Confinement),
    Troubles {
        death: Option<Error>,
        shortage: Option<String>,
    },
    Denied(Vec<String>),
}

/// A reply, with the token of the thing that it made.
pub type Outcome = Result<(Reply, Option<String>)>;

impl Reply {
    pub fn out_of_turn() -> Error {
        Error::Internal("the sandbox service's reply does not fit the request".into())
    }
}

impl Request {
    pub fn open() -> Self {
        let version = VERSION.to_owned();
        Self::Open { version }
    }
}

impl Call {
    /// A call that has been read this way is safe to act on.
    pub fn parse(line: &[u8]) -> Result<Self> {
        let refuse = |why: &str| Error::InvalidInput(format!("the sandbox service refuses {why}"));
        let call: Self = serde_json::from_slice(line)
            .map_err(|_| refuse("a request that it does not know; restart both services"))?;
        match call.request.flaw() {
            Some(flaw) => Err(refuse(flaw)),
            None => Ok(call),
        }
    }
}

impl Request {
    fn flaw(&self) -> Option<&'static str> {
        let is_word = |text: &str, longest, marks: &str| {
            text.len() <= longest
                && text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && (text.chars()).all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        match self {
            Self::Open { version } => (version != VERSION)
                .then_some("a healhost of another version; restart both services"),
            Self::HasImage(name) | Self::OpenImage(name) => {
                (!is_word(name, MAX_NAME, "-+._")).then_some("that name for an image")
            }
            Self::Boot(id) | Self::BootTemplate(id) | Self::Restore(id) => {
                (!is_word(id, MAX_ID, "-")).then_some("that id for a VM")
            }
            Self::LookUp { machine, .. } => {
                let is_possible = Machine::VCPUS.contains(&machine.vcpus.into())
                    && Machine::MEMORY_MIB.contains(&machine.memory_mib.into())
                    && Machine::DISK_MIB.contains(&machine.disk_mib.into());
                (!is_possible).then_some("a machine of that size")
            }
            Self::Snapshot { label, .. } => (label.len() > MAX_LABEL).then_some("so long a label"),
            Self::OpenPort(port) => (*port < 1024).then_some("a port below 1024"),
            Self::Shrink { .. }
            | Self::Digests
            | Self::Seal { .. }
            | Self::RestoreFailed { .. }
            | Self::RestoreWorked
            | Self::Connect
            | Self::Confinement
            | Self::Troubles
            | Self::Stop => None,
        }
    }
}

pub fn send(
    stream: &UnixStream,
    message: &impl Serialize,
    file: Option<BorrowedFd>,
) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    let (mut rest, mut file) = (&line[..], file);
    while !rest.is_empty() {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut rights, files) = (SendAncillaryBuffer::new(&mut space), file.take());
        if files.is_some() {
            rights.push(SendAncillaryMessage::ScmRights(files.as_slice()));
        }
        let data = [IoSlice::new(rest)];
        let send = || rustix::net::sendmsg(stream, &data, &mut rights, SendFlags::NOSIGNAL);
        rest = &rest[rustix::io::retry_on_intr(send)?..];
    }
    Ok(())
}

/// Waits until the peer speaks or hangs up. It leaves the stream non-blocking.
pub async fn readable(stream: &UnixStream) -> io::Result<()> {
    stream.set_nonblocking(true)?;
    let stream = tokio::net::UnixStream::from_std(stream.try_clone()?)?;
    let peek = || Ok(rustix::net::recv(&stream, &mut [0], RecvFlags::PEEK).map(drop)?);
    stream.async_io(tokio::io::Interest::READABLE, peek).await
}

/// A plain read, so the kernel closes any descriptor that the peer sent.
pub fn read_line(stream: &UnixStream, longest: u64) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    BufReader::new(stream.take(longest)).read_until(b'\n', &mut line)?;
    Ok(line)
}

pub fn receive(stream: &UnixStream) -> io::Result<(Outcome, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut rights, mut first) = (RecvAncillaryBuffer::new(&mut space), [0]);
    let mut data = [IoSliceMut::new(&mut first)];
    let receive = || rustix::net::recvmsg(stream, &mut data, &mut rights, RecvFlags::CMSG_CLOEXEC);
    if rustix::io::retry_on_intr(receive)?.bytes == 0 {
        return Err(io::Error::other("it hung up"));
    }
    let file = rights.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    let line = [&first[..], &read_line(stream, MAX_REPLY)?].concat();
    Ok((serde_json::from_slice(&line)?, file))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;
    use std::path::{Component, Path};

    fn parse(request: serde_json::Value) -> Result<Call> {
        Call::parse(
            json!({"of": null, "request": request})
                .to_string()
                .as_bytes(),
        )
    }

    #[test]
    fn a_request_outside_the_narrow_set_is_refused_with_its_reason() {
        let look_up = |memory_mib| {
            let machine = json!({"vcpus": 1, "memory_mib": memory_mib, "disk_mib": 64});
            json!({"look_up": {"machine": machine, "content": "", "unfit": null}})
        };
        let label = "x".repeat(MAX_LABEL + 1);
        for (request, reason) in [
            (json!({"run": ["sh"]}), "does not know"),
            (
                json!({"seal": {"vm": "a", "path": "/etc"}}),
                "does not know",
            ),
            (json!({"open": {"version": "0.0.1/1"}}), "another version"),
            (json!({"open_image": "../keys"}), "name for an image"),
            (json!({"restore": "a/../b"}), "id for a VM"),
            (json!({"boot": "--daemonize"}), "id for a VM"),
            (json!({"boot_template": "a,b=c"}), "id for a VM"),
            (look_up(u32::MAX), "that size"),
            (json!({"open_port": 22}), "below 1024"),
            (
                json!({"snapshot": {"vm": "a", "label": label, "is_kept": true}}),
                "label",
            ),
        ] {
            let error = parse(request).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
        assert!(parse(look_up(256)).is_ok() && parse(json!({"restore": "0a-1"})).is_ok());
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn an_accepted_name_is_one_plain_component_and_no_option(
            name in r"[a1./+_,= \x00\n-]{0,4}",
            kind in prop::sample::select(vec!["open_image", "has_image", "boot", "restore"]),
        ) {
            if parse(json!({kind: name})).is_ok() {
                let parts: Vec<_> = Path::new(&name).components().collect();
                prop_assert_eq!(parts, [Component::Normal(name.as_ref())]);
                prop_assert!(!name.starts_with('-') && !name.contains([',', '=', ' ', '\0', '\n']));
            }
        }
    }
}
