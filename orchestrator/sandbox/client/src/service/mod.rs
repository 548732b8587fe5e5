//! The sandbox as a service: the only process with privileges, and one that holds no key.
//!
//! Each connection has a thread, since most of the work blocks. That thread frees what the
//! connection was lent, so a caller's death needs no other clean-up.

mod client;
mod desk;
mod socket;
mod wire;

pub use client::shrink_baselines;
pub(crate) use client::{Answer, Client, Lease};
pub use socket::bind as bind_socket;
pub(crate) use wire::{Reply, Request};

use crate::agent::Agent;
use crate::vmm::cgroup;
use crate::{Rates, Settings, VmmChoice};
use desk::{Desk, Served};
use healhost_base::{Context, Error, Result, Store, random_bytes, require_root};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use wire::{Call, Outcome};

/// A heal holds five, and makes one call at a time.
const MAX_CONNECTIONS: u32 = 8192;
const READ_TIME: Duration = Duration::from_secs(30);

pub struct ServiceSettings {
    pub directory: PathBuf,
    pub socket: PathBuf,
    /// The only user who is answered.
    pub client_uid: u32,
    /// Whether this process's cgroup is its own to divide, as under systemd's `Delegate`.
    pub owns_cgroup: bool,
    pub vmm: VmmChoice,
    pub settings: Settings,
    pub rates: Rates,
}

pub struct Service {
    desk: Arc<Desk>,
    listener: tokio::net::UnixListener,
    client_uid: u32,
    places: Arc<Semaphore>,
}

impl Service {
    /// Clears up after the last one, and listens.
    pub fn start(settings: ServiceSettings) -> Result<Self> {
        require_root()?;
        if settings.owns_cgroup && cgroup::is_available() {
            cgroup::divide_own()?;
        }
        let store = Store::open(&settings.directory)?;
        store.sweep_vms(cgroup::remove)?;
        let desk = Desk {
            store,
            agent: Agent::pack(&settings.settings.programs)?.into(),
            vmm: settings.vmm,
            settings: settings.settings,
            rates: settings.rates,
            is_closing: false.into(),
            things: Default::default(),
        };
        let listener = socket::listen(&settings.socket, settings.client_uid)?;
        let listener = (listener.set_nonblocking(true))
            .and_then(|()| tokio::net::UnixListener::from_std(listener));
        Ok(Self {
            desk: desk.into(),
            listener: listener.context("listen")?,
            client_uid: settings.client_uid,
            places: Semaphore::new(MAX_CONNECTIONS as usize).into(),
        })
    }

    /// Answers calls until it is dropped. `complain` hears of those that it turns away.
    pub async fn run(&self, complain: impl Fn(&str)) -> std::convert::Infallible {
        loop {
            if let Err(why) = self.take_call().await {
                complain(&why.to_string());
                // The cause may be a lack of descriptors, which does not pass at once.
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }

    /// Starts no more heals, and returns once every caller has let go. [`Service::run`] must go
    /// on meanwhile.
    pub async fn drain(&self) {
        self.desk.is_closing.store(true, Ordering::SeqCst);
        while self.places.available_permits() < MAX_CONNECTIONS as usize {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn take_call(&self) -> Result<()> {
        let (connection, _) = self.listener.accept().await.context("accept a call")?;
        let uid = connection.peer_cred().context("identify a caller")?.uid();
        let connection = connection.into_std().context("accept a call")?;
        let place = match self.places.clone().try_acquire_owned() {
            _ if uid != self.client_uid => Err(Error::InvalidInput(format!(
                "the sandbox service refuses uid {uid}: it serves uid {} alone",
                self.client_uid
            ))),
            place => place
                .map_err(|_| Error::Internal("the sandbox service has too many callers".into())),
        };
        let place = place.inspect_err(|refusal| {
            let _ = wire::send(&connection, &Err::<(), _>(refusal), None);
        })?;
        let (desk, runtime) = (self.desk.clone(), Handle::current());
        let attend = move || {
            // An error here means that the caller has gone.
            let _ = attend(&desk, &runtime, connection);
            drop(place);
        };
        let thread = std::thread::Builder::new().name("call".into());
        thread.spawn(attend).map(drop).context("start a thread")
    }
}

fn attend(desk: &Desk, runtime: &Handle, mut connection: UnixStream) -> io::Result<()> {
    connection.set_nonblocking(false)?;
    connection.set_read_timeout(Some(READ_TIME))?;
    connection.set_write_timeout(Some(READ_TIME))?;
    let line = wire::read_line(&connection, wire::MAX_CALL)?;
    let served = runtime.block_on(async {
        let work = async {
            let token = hex::encode(random_bytes::<16>()?);
            Ok((desk.serve(Call::parse(&line)?).await?, token))
        };
        tokio::select! {
            served = work => Ok(served),
            _ = wire::readable(&connection) => Err(io::Error::other("the caller withdrew")),
        }
    })?;
    connection.set_nonblocking(false)?;
    let (Served { reply, made, file }, token) = match served {
        Ok(served) => served,
        Err(error) => return wire::send(&connection, &Outcome::Err(error), None),
    };
    let file = file.as_ref().map(AsFd::as_fd);
    let Some(thing) = made else {
        return wire::send(&connection, &Outcome::Ok((reply, None)), file);
    };
    desk.things().insert(token.clone(), thing.into());
    let lent = wire::send(
        &connection,
        &Outcome::Ok((reply, Some(token.clone()))),
        file,
    )
    .and_then(|()| connection.set_read_timeout(None))
    .and_then(|()| connection.read_exact(&mut [0]));
    // Freeing a VM takes time, so the table is unlocked first.
    let thing = desk.things().remove(&token);
    drop(thing);
    lent
}
