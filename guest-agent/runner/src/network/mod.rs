//! The job's whole network: a resolver and a web server on loopback, which answer for every host.
//!
//! The job gets no proxy setting, so its own tests behave as they do in CI, and any client works.

mod clients;
mod dns;
mod server;
mod source;

pub use clients::{CA_FILE, JAVA_STORE};
pub use source::{Notes, Source};

use crate::services::{self, ADDRESS};
use healhost_authority::Authority;
use healhost_base::{Context, Result};
use healhost_jobs::recording::{Network as Registries, service};
use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Arc;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::runtime::{Builder, Runtime};

const WEB_PORTS: [u16; 2] = [80, 443];

/// It serves until it is dropped.
pub struct Network {
    runtime: Runtime,
    pub source: Arc<Source>,
    /// What the job's programs need in their environment.
    pub variables: BTreeMap<String, String>,
}

impl Network {
    /// With a `gateway`, it passes requests on. With none, it answers from the recording.
    pub fn start(gateway: Option<&str>) -> Result<Self> {
        let runtime = Builder::new_multi_thread().enable_all().build();
        let mut network = Self {
            runtime: runtime.context("start the recording's server")?,
            source: Arc::new(Source::new(gateway)?),
            variables: BTreeMap::new(),
        };
        let authority = Arc::new(Authority::new()?);
        let serve = |address, port| -> Result<()> {
            let listener = network.listen(address, port)?;
            let serving = server::accept(listener, authority.clone(), network.source.clone());
            network.runtime.spawn(serving);
            Ok(())
        };
        (WEB_PORTS.into_iter()).try_for_each(|port| serve(ADDRESS, port))?;
        let registries: Registries = services::ask(service::NETWORK, &[])?;
        let ports = BTreeSet::from_iter(&registries.ports);
        for port in ports.into_iter().filter(|port| !WEB_PORTS.contains(port)) {
            serve(ADDRESS, *port)?;
        }
        for port in &registries.loopback_ports {
            serve(Ipv4Addr::LOCALHOST, *port)?;
        }
        let socket = network.runtime.block_on(UdpSocket::bind((ADDRESS, 53)));
        let socket = socket.context("start the resolver")?;
        (network.runtime).spawn(dns::serve(socket, network.source.clone()));
        if let Some(alias) = clients::yarn_alias(&registries) {
            network.source.set_alias(alias);
        }
        network.variables = clients::configure(&authority, registries)?;
        Ok(network)
    }

    /// Makes a service that listens on `inner` reachable on `outer`.
    pub fn forward(&self, outer: u16, inner: u16) -> Result<()> {
        let listener = self.listen(Ipv4Addr::LOCALHOST, outer)?;
        self.runtime.spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                tokio::spawn(async move {
                    let mut service = TcpStream::connect((Ipv4Addr::LOCALHOST, inner)).await?;
                    tokio::io::copy_bidirectional(&mut client, &mut service).await
                });
            }
        });
        Ok(())
    }

    fn listen(&self, address: Ipv4Addr, port: u16) -> Result<TcpListener> {
        let listener = self.runtime.block_on(TcpListener::bind((address, port)));
        listener.context(format_args!("listen on {address}:{port}"))
    }
}
