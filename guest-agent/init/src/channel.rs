//! The control channel: vsock under Firecracker, a virtio-serial port under QEMU.
#![allow(unsafe_code)]

use crate::Context;
use healhost_protocol::{Decoder, Frame, Reply, Request, layout};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::thread::sleep;
use std::time::Duration;

/// How much is read or sent at a time.
pub const CHUNK: usize = 64 << 10;
const PAUSE: Duration = Duration::from_millis(2);
#[allow(clippy::cast_possible_truncation, reason = "it is 16")]
const ADDRESS_LENGTH: libc::socklen_t = size_of::<libc::sockaddr_vm>() as libc::socklen_t;

pub enum Listener {
    Serial(File),
    Vsock(OwnedFd),
}

impl Listener {
    pub fn open(transport: &str) -> io::Result<Self> {
        match transport {
            "vsock" => listen_on_vsock()
                .context("listen on vsock")
                .map(Self::Vsock),
            _ => open_serial_port().map(Self::Serial),
        }
    }

    pub fn accept(&self) -> io::Result<Channel> {
        let stream = match self {
            Self::Vsock(socket) => accept_host(socket)?,
            Self::Serial(port) => {
                // While no host is connected a read returns nothing at once, so do not spin.
                sleep(PAUSE);
                port.try_clone()?
            }
        };
        Ok(Channel {
            stream,
            decoder: Decoder::default(),
            buffer: vec![0; CHUNK],
        })
    }
}

pub struct Channel {
    stream: File,
    decoder: Decoder,
    buffer: Vec<u8>,
}

impl Channel {
    pub fn receive(&mut self) -> io::Result<Frame<Request>> {
        loop {
            if let Some(frame) = self.decoder.next_frame().map_err(io::Error::other)? {
                return Ok(frame);
            }
            match self.stream.read(&mut self.buffer)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                length => self.decoder.feed(&self.buffer[..length]),
            }
        }
    }

    pub fn send(&mut self, frame: &Frame<Reply>) -> io::Result<()> {
        let bytes = frame.encode().map_err(io::Error::other)?;
        self.stream.write_all(&bytes)
    }
}

/// The port's device name varies with the device count, and its own name arrives a little after it.
fn open_serial_port() -> io::Result<File> {
    for _ in 0..5000 {
        for port in fs::read_dir("/sys/class/virtio-ports")?.flatten() {
            let name = fs::read_to_string(port.path().join("name")).unwrap_or_default();
            if name.trim() == layout::SERIAL_PORT {
                let device = std::path::Path::new("/dev").join(port.file_name());
                let port = File::options().read(true).write(true).open(device);
                return port.context("open the control port");
            }
        }
        sleep(PAUSE);
    }
    Err(io::Error::other("the control port did not appear"))
}

fn vsock_address(port: u32) -> libc::sockaddr_vm {
    libc::sockaddr_vm {
        svm_family: AddressFamily::VSOCK.as_raw(),
        svm_reserved1: 0,
        svm_port: port,
        svm_cid: libc::VMADDR_CID_ANY,
        svm_zero: [0; 4],
    }
}

fn listen_on_vsock() -> io::Result<OwnedFd> {
    let family = AddressFamily::VSOCK;
    let kind = SocketType::STREAM;
    let socket = rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?;
    let address = vsock_address(layout::VSOCK_PORT);
    // SAFETY: `address` outlives the call, and the length is its own.
    if unsafe {
        libc::bind(
            socket.as_raw_fd(),
            (&raw const address).cast(),
            ADDRESS_LENGTH,
        )
    } < 0
    {
        return Err(io::Error::last_os_error());
    }
    rustix::net::listen(&socket, 1)?;
    Ok(socket)
}

/// Accepts the host alone. With a loopback transport, a command could otherwise ask for root.
fn accept_host(listener: &OwnedFd) -> io::Result<File> {
    loop {
        let mut peer = vsock_address(0);
        let mut length = ADDRESS_LENGTH;
        let address = (&raw mut peer).cast();
        // SAFETY: `peer` and `length` outlive the call, and `length` is the size of `peer`.
        let accepted = unsafe {
            libc::accept4(
                listener.as_raw_fd(),
                address,
                &raw mut length,
                libc::SOCK_CLOEXEC,
            )
        };
        if accepted < 0 {
            return Err(io::Error::last_os_error()).context("accept on vsock");
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        let stream = unsafe { File::from_raw_fd(accepted) };
        if peer.svm_cid == libc::VMADDR_CID_HOST {
            return Ok(stream);
        }
    }
}
