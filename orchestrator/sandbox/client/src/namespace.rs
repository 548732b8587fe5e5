//! A VM's network: a namespace with one tap, a firewall, and no route out.
//!
//! The namespace has no name. It lasts as long as this descriptor and the VMM.
#![allow(unsafe_code)]

use crate::lifeline::on_own_thread;
use crate::program;
use healhost_base::{Context, Result};
use healhost_interface::{Interfaces, create_tap};
use healhost_protocol::layout::{GATEWAY, NETMASK};
use rustix::thread::{LinkNameSpaceType, UnshareFlags};
use serde_json::Value;
use std::fs::File;
use std::io;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::process::Command;

pub const TAP: &str = "tap0";
pub const GUEST_MAC: &str = "02:00:c0:00:02:02";
/// A clone remembers its gateway's address, so another would cut it off.
const TAP_MAC: [u8; 6] = [0x02, 0x00, 0xc0, 0x00, 0x02, 0x01];
const RULES: &str = include_str!("../../../../policies/egress.nft");

#[derive(Debug)]
pub struct Namespace(File);

impl Namespace {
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
        if self.has_heard_nothing() {
            return Ok(Vec::new());
        }
        let listing = self.nft(&["--json", "list table inet healhost"], "")?;
        let listing: Value =
            serde_json::from_str(&listing).context("read the firewall's record")?;
        let objects = listing["nftables"].as_array().into_iter().flatten();
        let mut denied: Vec<String> = objects
            .map(|object| &object["set"])
            .filter(|set| set["name"] == "denied_ports" || set["name"] == "denied_hosts")
            .flat_map(|set| set["elem"].as_array().into_iter().flatten())
            .filter_map(
                |element| match element["concat"].as_array().map(Vec::as_slice) {
                    Some([address, port]) => Some(format!("{}:{port}", address.as_str()?)),
                    _ => element.as_str().map(str::to_owned),
                },
            )
            .collect();
        denied.sort();
        Ok(denied)
    }

    /// Most guests send no packet at all, and the tap's counter is far quicker to ask than `nft`.
    fn has_heard_nothing(&self) -> bool {
        let counters = on_own_thread(|| {
            self.enter()?;
            std::fs::read_to_string("/proc/thread-self/net/dev")
        });
        let (counters, name) = (counters.unwrap_or_default(), format!("{TAP}:"));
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
