//! The guest's loopback and its one network card.

use crate::Context;
use healhost_interface::Interfaces;
use healhost_protocol::layout::{GATEWAY, GUEST, NETMASK};
use std::io;

pub fn bring_up() -> io::Result<()> {
    let interfaces = Interfaces::open()?;
    interfaces.raise("lo").context("raise the loopback")?;
    interfaces
        .raise_ipv4_only("eth0", GUEST, NETMASK)
        .context("raise the network card")?;
    // The route leads nowhere. It brings every attempt to the host's firewall, which records it.
    interfaces
        .route_all_through(GATEWAY)
        .context("add the default route")
}
