//! Configures both ends of a VM's network link, by ioctl.
//!
//! The guest has no `ip` program to call, and the host saves three processes for each VM.
#![allow(unsafe_code)]
#![allow(
    clippy::cast_possible_truncation,
    reason = "libc declares 16-bit flags as 32-bit constants"
)]

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};

/// The network interfaces of the namespace in which this was opened.
pub struct Interfaces(UdpSocket);

impl Interfaces {
    pub fn open() -> io::Result<Self> {
        UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).map(Self)
    }

    pub fn raise(&self, name: &str) -> io::Result<()> {
        let mut request = request_for(name);
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_MULTICAST) as libc::c_short;
        self.configure(libc::SIOCSIFFLAGS, request)
    }

    /// Raises an interface with one IPv4 address, and none for IPv6.
    pub fn raise_ipv4_only(&self, name: &str, address: Ipv4Addr, mask: Ipv4Addr) -> io::Result<()> {
        match fs::write(format!("/proc/sys/net/ipv6/conf/{name}/disable_ipv6"), "1") {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _disabled_or_not_in_this_kernel => {}
        }
        for (call, value) in [(libc::SIOCSIFADDR, address), (libc::SIOCSIFNETMASK, mask)] {
            let mut request = request_for(name);
            request.ifr_ifru.ifru_addr = ipv4(value);
            self.configure(call, request)?;
        }
        self.raise(name)
    }

    pub fn set_mac(&self, name: &str, mac: [u8; 6]) -> io::Result<()> {
        let mut request = request_for(name);
        request.ifr_ifru.ifru_hwaddr = socket_address(libc::ARPHRD_ETHER, &mac);
        self.configure(libc::SIOCSIFHWADDR, request)
    }

    pub fn route_all_through(&self, gateway: Ipv4Addr) -> io::Result<()> {
        // SAFETY: all zeroes is a valid `rtentry`.
        let mut route: libc::rtentry = unsafe { std::mem::zeroed() };
        route.rt_dst = ipv4(Ipv4Addr::UNSPECIFIED);
        route.rt_genmask = ipv4(Ipv4Addr::UNSPECIFIED);
        route.rt_gateway = ipv4(gateway);
        route.rt_flags = libc::RTF_UP | libc::RTF_GATEWAY;
        // SAFETY: the call reads one `rtentry`, whose only pointer is null.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SIOCADDRT as _, &raw const route) })
    }

    fn configure(&self, call: libc::c_ulong, mut request: libc::ifreq) -> io::Result<()> {
        // SAFETY: every call given here takes one `ifreq` that holds no pointer.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), call as _, &raw mut request) })
    }
}

/// Makes a tap that `owner` may open by name. It lasts as long as its namespace.
pub fn create_tap(name: &str, owner: u32) -> io::Result<OwnedFd> {
    let tap = File::options()
        .read(true)
        .write(true)
        .open("/dev/net/tun")?;
    let mut request = request_for(name);
    let flags = libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_VNET_HDR;
    request.ifr_ifru.ifru_flags = flags as libc::c_short;
    let fd = tap.as_raw_fd();
    // SAFETY: the first call takes one `ifreq`, and the others take integers.
    unsafe {
        checked(libc::ioctl(fd, libc::TUNSETIFF, &raw mut request))?;
        checked(libc::ioctl(
            fd,
            libc::TUNSETOWNER,
            libc::c_ulong::from(owner),
        ))?;
        checked(libc::ioctl(fd, libc::TUNSETPERSIST, 1usize))?;
    }
    Ok(tap.into())
}

fn request_for(name: &str) -> libc::ifreq {
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    fill(&mut request.ifr_name[..libc::IFNAMSIZ - 1], name.as_bytes());
    request
}

fn ipv4(address: Ipv4Addr) -> libc::sockaddr {
    let [a, b, c, d] = address.octets();
    #[allow(clippy::cast_sign_loss, reason = "it is 2")]
    socket_address(libc::AF_INET as libc::sa_family_t, &[0, 0, a, b, c, d])
}

fn socket_address(sa_family: libc::sa_family_t, bytes: &[u8]) -> libc::sockaddr {
    let mut sa_data = [0; 14];
    fill(&mut sa_data, bytes);
    libc::sockaddr { sa_family, sa_data }
}

fn fill(target: &mut [libc::c_char], bytes: &[u8]) {
    for (place, byte) in target.iter_mut().zip(bytes) {
        *place = libc::c_char::from_ne_bytes([*byte]);
    }
}

fn checked(status: libc::c_int) -> io::Result<()> {
    if status < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}
