//! Setting a fleet up, and changing who is in it. The ledger has the workers, and the broker's
//! configuration is written from that.

use crate::authority::{Authority, BROKER, DIRECTORY, SYSTEM, is_set_up, worker_user};
use crate::broker;
use crate::broker_config::{self, AUTHORITY_FILE, CERTIFICATE_FILE, KEY_FILE};
use crate::credentials::Credentials;
use crate::inspect::compare_accounts;
use healhost_base::{Context, Error, LockedDir, Result, random_id};
use healhost_domain::fleet::{Enrolment, Workers, check_name};
use healhost_ledger::StateDir;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const DEFAULT_PORT: u16 = 4222;

/// The one process that may change a state directory's fleet.
pub struct Admin<'a> {
    state: &'a StateDir,
    /// Who is asking. The ledger records that.
    caller: &'a str,
    _turn: LockedDir,
}

impl<'a> Admin<'a> {
    pub async fn new(state: &'a StateDir, caller: &'a str) -> Result<Self> {
        let _turn = state.store.claim_in_turn(DIRECTORY).await?;
        Ok(Self {
            state,
            caller,
            _turn,
        })
    }

    /// The directory in which the broker is to run.
    pub fn broker_directory(&self) -> PathBuf {
        self.root().join(DIRECTORY).join("broker")
    }

    /// Makes the CA and the broker's files. Returns `address` with its port.
    pub fn init(&self, address: &str) -> Result<String> {
        if is_set_up(self.root()) {
            let why = "there is a fleet already; `healhost fleet disband` ends it";
            return Err(Error::InvalidInput(why.into()));
        }
        let (host, port) = host_and_port(address)?;
        let authority = Authority::create(format!("{host}:{port}"))?;
        let directory = self.broker_directory();
        // Its parent keeps others out. The broker's unit, under a user of its own, mounts this one.
        self.state.store.directory(DIRECTORY)?;
        fs::create_dir_all(&directory)
            .and_then(|()| fs::set_permissions(&directory, Permissions::from_mode(0o755)))
            .context(format_args!("create {}", directory.display()))?;
        let own = authority.issue(BROKER)?;
        replace(&directory.join(AUTHORITY_FILE), &own.authority, 0o644)?;
        replace(&directory.join(CERTIFICATE_FILE), &own.certificate, 0o644)?;
        replace(&directory.join(KEY_FILE), &own.key, 0o644)?;
        // A restored ledger may have the workers of a CA that is gone.
        let detail = format!("set up a fleet on {}", authority.broker);
        self.write_config(&authority, &self.forget_all(&detail)?)?;
        let json = serde_json::to_string(&authority).context("encode the CA")?;
        replace(&Authority::path(self.root()), &json, 0o600).and(Ok(authority.broker))
    }

    /// Hands the new worker's credentials to `deliver`. If that fails, nobody is enrolled.
    pub fn enrol(
        &self,
        name: &str,
        labels: &[String],
        deliver: impl FnOnce(&Credentials) -> Result<()>,
    ) -> Result<()> {
        check_name("name", name).map_err(Error::InvalidInput)?;
        let checked = labels
            .iter()
            .try_for_each(|label| check_name("label", label));
        checked.map_err(Error::InvalidInput)?;
        let authority = Authority::open(self.root())?;
        let enrolment = Enrolment {
            serial: random_id()?,
            labels: labels.iter().cloned().collect(),
            is_drained: false,
        };
        let credentials = Credentials {
            name: name.to_owned(),
            ..authority.issue(&worker_user(name, &enrolment))?
        };
        let detail = format!("enrolled {name}, with the labels {labels:?}");
        let workers = self.change(&detail, |workers| {
            match workers.insert(name.to_owned(), enrolment) {
                Some(_) => Err(Error::InvalidInput(format!(
                    "{name} is enrolled already; to replace its certificate, revoke it first"
                ))),
                None => deliver(&credentials),
            }
        })?;
        self.write_config(&authority, &workers)
    }

    pub fn set_drained(&self, name: &str, is_drained: bool) -> Result<()> {
        Authority::open(self.root())?;
        let verb = if is_drained { "drained" } else { "resumed" };
        let change = |workers: &mut Workers| {
            workers
                .get_mut(name)
                .ok_or_else(|| unknown(name))?
                .is_drained = is_drained;
            Ok(())
        };
        self.change(&format!("{verb} {name}"), change).map(drop)
    }

    pub fn revoke(&self, name: &str) -> Result<()> {
        let authority = Authority::open(self.root())?;
        let remove =
            |workers: &mut Workers| workers.remove(name).map(drop).ok_or_else(|| unknown(name));
        self.write_config(
            &authority,
            &self.change(&format!("revoked {name}"), remove)?,
        )
    }

    /// Revokes every worker and removes the CA. Heals then run on this host again.
    pub async fn disband(&self) -> Result<()> {
        if !is_set_up(self.root()) {
            return Err(Error::InvalidInput("there is no fleet".into()));
        }
        let workers = self.forget_all("disbanded the fleet")?;
        // Neither a damaged CA nor a broker that is gone may stand in the way.
        if let Ok(authority) = Authority::open(self.root())
            && self.write_config(&authority, &workers).is_ok()
        {
            let _ = self.reload_broker().await;
        }
        fs::remove_dir_all(self.root().join(DIRECTORY)).context("remove the fleet's files")
    }

    /// Has the broker read its configuration again. It disconnects the users that are gone.
    pub async fn reload_broker(&self) -> Result<()> {
        let action = "reload the broker";
        let client = broker::connect(&Authority::open(self.root())?.issue(SYSTEM)?).await?;
        let subject = format!("$SYS.REQ.SERVER.{}.RELOAD", client.server_info().server_id);
        let reply = client.request(subject, "".into()).await.context(action)?;
        let reply: serde_json::Value = serde_json::from_slice(&reply.payload).context(action)?;
        (reply["error"]["description"].as_str().map_or(Ok(()), Err)).context(action)?;
        let (lacking, strays) = compare_accounts(&client, &self.state.ledger.workers()?).await?;
        match lacking.is_empty() && strays.is_empty() {
            true => Ok(()),
            false => Err(Error::Internal(
                "the broker reads an older copy of nats.conf".into(),
            )),
        }
    }

    fn root(&self) -> &Path {
        self.state.store.root()
    }

    fn change(
        &self,
        what: &str,
        change: impl FnOnce(&mut Workers) -> Result<()>,
    ) -> Result<Workers> {
        (self.state.ledger).change_workers(&format!("{} {what}", self.caller), change)
    }

    fn forget_all(&self, what: &str) -> Result<Workers> {
        self.change(what, |workers| {
            workers.clear();
            Ok(())
        })
    }

    fn write_config(&self, authority: &Authority, workers: &Workers) -> Result<()> {
        let text = broker_config::render(host_and_port(&authority.broker)?.1, workers);
        replace(
            &self.broker_directory().join(broker_config::FILE),
            &text,
            0o644,
        )
    }
}

fn unknown(name: &str) -> Error {
    Error::NotFound(format!(
        "there is no worker {name:?}; `healhost status` shows them all"
    ))
}

fn host_and_port(address: &str) -> Result<(String, u16)> {
    let bare = address
        .trim()
        .trim_start_matches("nats://")
        .trim_start_matches("tls://");
    let url = url::Url::parse(&format!("nats://{bare}")).ok();
    let url = url.filter(|url| ["", "/"].contains(&url.path()) && !bare.contains(['@', '?', '#']));
    let parts =
        url.and_then(|url| Some((url.host()?.to_string(), url.port().unwrap_or(DEFAULT_PORT))));
    parts.filter(|(_, port)| *port > 0).ok_or_else(|| {
        Error::InvalidInput("the broker's address must be HOST, HOST:PORT or [IPV6]:PORT".into())
    })
}

/// Writes a file whole or not at all.
fn replace(path: &Path, text: &str, mode: u32) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.with_file_name("."))?;
        file.write_all(text.as_bytes())?;
        file.as_file()
            .set_permissions(Permissions::from_mode(mode))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        healhost_base::fs::sync(&path.with_file_name("."))
    };
    write().context(format_args!("write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_people_type_it() {
        for (typed, host, port) in [
            ("ci.example.com", "ci.example.com", 4222),
            (" nats://10.0.0.1:5000/ ", "10.0.0.1", 5000),
            ("tls://[fd00::1]:4223", "[fd00::1]", 4223),
        ] {
            assert_eq!(host_and_port(typed).unwrap(), (host.to_owned(), port));
        }
        for typed in [
            "",
            "a:0",
            "a:99999",
            "https://a",
            "a/b",
            "user:hush@a",
            "a b",
            "fd00::1",
        ] {
            assert!(host_and_port(typed).is_err(), "{typed}");
        }
    }
}
