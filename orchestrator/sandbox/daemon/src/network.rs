//! A VM's network: a namespace with one tap, a firewall, and no route out.
//!
//! The namespace has no name. It lasts as long as this descriptor and the VMM.
#![allow(unsafe_code)]

use healhost_base::{Context, Result};
use healhost_interface::{Interfaces, create_tap};
use healhost_protocol::layout::{GATEWAY, NETMASK};
use healhost_sandbox_host::pid_namespace::on_own_thread;
use healhost_sandbox_host::program;
use nftables::expr::{Expression, NamedExpression};
use nftables::schema::Set;
use rustix::thread::{LinkNameSpaceType, UnshareFlags};
use serde::Deserialize;
use std::fs::File;
use std::io;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::process::Command;

pub const TAP: &str = "tap0";
pub const GUEST_MAC: &str = "02:00:c0:00:02:02";
/// Fixed, since a restored guest still has its gateway's hardware address in its ARP cache.
const TAP_MAC: [u8; 6] = [0x02, 0x00, 0xc0, 0x00, 0x02, 0x01];
const RULES: &str = include_str!("../../../../policies/egress.nft");

#[derive(Debug)]
pub struct Network(File);

impl Network {
    /// Makes the namespace, with a tap that `owner` may open, but no rules yet.
    pub fn create(owner: u32) -> Result<(Self, OwnedFd)> {
        on_own_thread(|| -> io::Result<_> {
            // SAFETY: the descriptor table stays shared.
            unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }?;
            let tap = create_tap(TAP, owner)?;
            let interfaces = Interfaces::open()?;
            interfaces.set_mac(TAP, TAP_MAC)?;
            interfaces.raise_ipv4_only(TAP, GATEWAY, NETMASK)?;
            Ok((Self(File::open("/proc/thread-self/ns/net")?), tap))
        })
        .context("make a network namespace with a tap")
    }

    pub fn load_rules(&self) -> Result<()> {
        self.nft(&["-f", "-"], RULES).map(drop)
    }

    /// Moves the calling thread in.
    pub fn enter(&self) -> io::Result<()> {
        let network = Some(LinkNameSpaceType::Network);
        Ok(rustix::thread::move_into_link_name_space(
            self.0.as_fd(),
            network,
        )?)
    }

    /// Listens on the gateway's address, and lets the guest through to that port.
    pub fn open_port(&self, port: u16) -> Result<TcpListener> {
        let listener = on_own_thread(|| {
            self.enter()?;
            TcpListener::bind((GATEWAY, port))
        })
        .context(format_args!("listen on port {port} in a VM's namespace"))?;
        let element = format!("add element inet healhost open_ports {{ {port} }}");
        self.nft(&[&element], "")?;
        Ok(listener)
    }

    /// What the guest tried in vain to reach: `address:port`, or an address alone.
    pub fn denied(&self) -> Result<Vec<String>> {
        if self.has_no_traffic() {
            return Ok(Vec::new());
        }
        let listing = self.nft(&["--json", "list table inet healhost"], "")?;
        denied_in(&listing).context("read the firewall's record")
    }

    /// Most guests send no packet at all, and the tap's counter is far quicker to ask than `nft`.
    fn has_no_traffic(&self) -> bool {
        let counters = on_own_thread(|| {
            self.enter()?;
            std::fs::read_to_string("/proc/thread-self/net/dev")
        });
        let counters = counters.unwrap_or_default();
        let name = format!("{TAP}:");
        let mut words = counters.split_whitespace().skip_while(|word| *word != name);
        // The first figure is the bytes received.
        words.nth(1) == Some("0")
    }

    fn nft(&self, arguments: &[&str], input: &str) -> Result<String> {
        let mut nft = Command::new(program::require("nft", "nftables")?);
        on_own_thread(|| {
            self.enter().context("enter a VM's namespace")?;
            program::output(nft.args(arguments), input)
        })
    }
}

/// The output of `nft --json list`. Only its sets are read, so a rule's syntax does not matter.
#[derive(Deserialize)]
struct Listing {
    #[serde(default)]
    nftables: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    set: Option<Set<'static>>,
}

fn denied_in(listing: &str) -> serde_json::Result<Vec<String>> {
    let listing: Listing = serde_json::from_str(listing)?;
    let sets = listing.nftables.iter().filter_map(|it| it.set.as_ref());
    let mut denied: Vec<_> = sets
        .filter(|set| set.name == "denied_ports" || set.name == "denied_hosts")
        .flat_map(|set| set.elem.as_deref().unwrap_or_default())
        .filter_map(destination)
        .collect();
    denied.sort();
    Ok(denied)
}

fn destination(element: &Expression) -> Option<String> {
    match element {
        Expression::String(address) => Some(address.to_string()),
        Expression::Named(NamedExpression::Concat(parts)) => match &parts[..] {
            [Expression::String(address), Expression::Number(port)] => {
                Some(format!("{address}:{port}"))
            }
            _ => None,
        },
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_record_holds_the_denied_ports_and_hosts_and_not_the_open_ports() {
        let listing = r#"{"nftables": [
            {"metainfo": {"version": "1.0.6", "json_schema_version": 1}},
            {"rule": {"expr": [{"from a later nft": null}]}},
            {"set": {"family": "inet", "table": "healhost", "name": "open_ports",
                "type": "inet_service", "elem": ["8418"]}},
            {"set": {"family": "inet", "table": "healhost", "name": "denied_hosts",
                "type": "ipv4_addr", "size": 256, "flags": ["dynamic"], "elem": ["192.0.2.9"]}},
            {"set": {"family": "inet", "table": "healhost", "name": "denied_ports",
                "type": ["ipv4_addr", "inet_service"], "flags": "dynamic",
                "elem": [{"concat": ["192.0.2.1", 7]}]}}
        ]}"#;
        assert_eq!(denied_in(listing).unwrap(), ["192.0.2.1:7", "192.0.2.9"]);
    }
}
