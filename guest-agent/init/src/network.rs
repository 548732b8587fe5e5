//! The guest's loopback and its one network card.

use crate::Doing;
use healhost_interface::Interfaces;
use healhost_protocol::layout::{GATEWAY, GUEST, NETMASK};
use std::io;

pub fn bring_up() -> io::Result<()> {
    let interfaces = Interfaces::open()?;
    interfaces.raise("lo").doing("raise the loopback")?;
    interfaces
        .raise_ipv4_only("eth0", GUEST, NETMASK)
        .doing("raise the network card")?;
    // The route leads nowhere. It brings every attempt to the host's firewall, which records it.
    interfaces
        .route_all_through(GATEWAY)
        .doing("add the default route")
}
