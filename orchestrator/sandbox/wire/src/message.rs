//! All that the sandbox daemon can be asked. No request holds a path or a command.
//!
//! A connection carries one line of JSON each way, and the reply may bring a descriptor. A reply
//! that creates a resource names it by a token, and the resource lasts until the client closes
//! that connection.

use crate::settings::{Machine, SandboxSettings};
use healhost_base::{Error, Result, Shrunk};
use healhost_sandbox_host::Driver;
use healhost_sandbox_host::image::{ARTEFACTS, Manifest, is_storable, is_word};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// Raise the last number when this protocol changes, or what the host sends the guest's programs:
/// those come from the daemon.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/6");
const MAX_LABEL: usize = 64 << 10;
const MAX_NAME: usize = 128;
/// The jailer's limit.
const MAX_ID: usize = 64;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    /// The token of the resource that is asked, or nothing for the daemon itself.
    pub of: Option<String>,
    pub request: Request,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub enum Request {
    // Of the daemon.
    /// Starts a session. A private daemon takes its settings from here, and the service refuses any.
    Open {
        version: String,
        settings: Option<SandboxSettings>,
    },
    Shrink {
        max_bytes: u64,
        is_dry_run: bool,
    },
    // Of a session.
    Digests,
    /// Answered once the work in the background is done.
    Settle,
    /// The daemon's own, since this was last asked.
    PeakMemory,
    HasImage(String),
    OpenImage(String),
    /// Answered with a socket, to which the caller writes the artefacts in the order of their names.
    ReceiveImage(Manifest),
    // Of an image that is being received.
    StoreImage,
    // Of an image.
    /// Answered with the file, for reading.
    ReadArtefact(String),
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
    /// Restores with no jail and no firewall. Only a daemon that `bench` started agrees.
    RestoreBare(String),
    /// Answered with whether the baseline was damaged, and so dropped.
    RestoreFailed {
        counts: bool,
    },
    RestoreWorked,
    // Of a VM.
    Connect,
    OpenPort(u16),
    Confinement,
    PrivateMemory,
    Diagnose,
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Done,
    Is(bool),
    Session {
        driver: Driver,
        fixer: Vec<String>,
    },
    Shrunk(Shrunk),
    Digests(BTreeMap<String, String>),
    Image(Manifest),
    Baseline(BaselineInfo),
    Confinement(Confinement),
    /// How long the start of a bare VMM's process took.
    Launched(Duration),
    Bytes(u64),
    Diagnosis(Diagnosis),
    Denied(Vec<String>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BaselineInfo {
    pub key: String,
    pub label: String,
    pub edition: Edition,
    /// Whether its last restore had failed when it was looked up.
    pub has_failed: bool,
}

/// Tells a baseline from another that has replaced it under the same key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edition(pub u64, pub i64, pub i64);

/// How a running VMM is confined, as the kernel tells it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Confinement {
    pub uid: u32,
    pub has_seccomp: bool,
    pub no_new_privs: bool,
    /// Its own cgroup, if it has one.
    pub cgroup: Option<String>,
    /// Its root is the VM's directory.
    pub is_jailed: bool,
}

/// What the host knows of why a VM failed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Diagnosis {
    /// How the VMM died, if it did.
    pub death: Option<Error>,
    /// Says so if the volume is nearly full.
    pub shortage: Option<String>,
}

impl Diagnosis {
    /// Names the VM, and prefers its VMM's death to the symptom. The error keeps its kind.
    pub fn explain(self, id: &str, symptom: Error) -> Error {
        let cause = self.death.unwrap_or(symptom);
        let shortage = self.shortage.map(|shortage| format!("; {shortage}"));
        let text = format!("VM {id} failed: {cause}{}", shortage.unwrap_or_default());
        match cause {
            Error::TimedOut(_) => Error::TimedOut(text),
            Error::Killed(_) => Error::Killed(text),
            _ => Error::Internal(text),
        }
    }
}

/// What the image builder sends, one on each line, after it has been sent a name.
#[derive(Debug, Serialize, Deserialize)]
pub enum BuildEvent {
    Progress(String),
    Finished(Result<()>),
}

/// A reply, with the token of the resource that it created.
pub type Outcome = Result<(Reply, Option<String>)>;

impl Reply {
    pub fn unexpected() -> Error {
        Error::Internal("the sandbox service's reply does not fit the request".into())
    }
}

impl Request {
    pub fn open(settings: Option<SandboxSettings>) -> Self {
        let version = VERSION.to_owned();
        Self::Open { version, settings }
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
        match self {
            Self::Open { version, .. } if version != VERSION => {
                Some("a healhost of another version; restart both services")
            }
            Self::Open { settings, .. } => {
                let is_invalid = settings.is_some_and(|settings| settings.validate().is_err());
                is_invalid.then_some("those settings")
            }
            Self::HasImage(name) | Self::OpenImage(name) => {
                (name.len() > MAX_NAME || !is_storable(name)).then_some("that name for an image")
            }
            Self::ReceiveImage(manifest) => {
                (!manifest.has_usable_artefacts()).then_some("an image with those artefacts")
            }
            Self::ReadArtefact(name) => {
                (!ARTEFACTS.contains(&name.as_str())).then_some("that name for an artefact")
            }
            Self::Boot(id) | Self::BootTemplate(id) | Self::Restore(id) | Self::RestoreBare(id) => {
                (id.len() > MAX_ID || !is_word(id, "-")).then_some("that id for a VM")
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
            | Self::StoreImage
            | Self::Seal { .. }
            | Self::RestoreFailed { .. }
            | Self::RestoreWorked
            | Self::Connect
            | Self::Confinement
            | Self::Settle
            | Self::PeakMemory
            | Self::PrivateMemory
            | Self::Diagnose
            | Self::Stop => None,
        }
    }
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
        let empty_image =
            json!({"format": 1, "name": "a", "built_at": 0, "env": {}, "artefacts": {}});
        for (request, reason) in [
            (json!({"run": ["sh"]}), "does not know"),
            (
                json!({"seal": {"vm": "a", "path": "/etc"}}),
                "does not know",
            ),
            (json!({"open": {"version": "0.0.1/1"}}), "another version"),
            (
                json!({"open": {"version": VERSION, "settings": {"first_uid": 0}}}),
                "those settings",
            ),
            (json!({"restore_bare": "a/../b"}), "id for a VM"),
            (json!({"open_image": "../keys"}), "name for an image"),
            (json!({"read_artefact": "../keys"}), "name for an artefact"),
            (json!({"receive_image": empty_image}), "those artefacts"),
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
