//! Makes a clone differ from its snapshot and its siblings.
#![allow(unsafe_code)]

use crate::Context;
use rustix::time::{ClockId, Timespec, clock_settime};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::time::Duration;

const RNDADDENTROPY: libc::Ioctl = 0x4008_5203;
const RNDRESEEDCRNG: libc::Ioctl = 0x5207;

/// The kernel's `rand_pool_info`.
#[repr(C)]
struct Seed {
    bits: libc::c_int,
    length: libc::c_int,
    bytes: [u8; 32],
}

pub fn reset(unix_ms: u64, entropy: &[u8; 32]) -> io::Result<()> {
    let now = Timespec::try_from(Duration::from_millis(unix_ms)).map_err(io::Error::other)?;
    clock_settime(ClockId::Realtime, now).context("set the clock")?;

    let random = File::open("/dev/urandom").context("open the random device")?;
    let seed = Seed {
        bits: 256,
        length: 32,
        bytes: *entropy,
    };
    // New entropy only reaches the pool. Without the reseed, clones share output for a minute.
    // SAFETY: the first call reads `seed`, whose length field matches it; the second reads nothing.
    let failed = unsafe {
        libc::ioctl(random.as_raw_fd(), RNDADDENTROPY, &raw const seed) < 0
            || libc::ioctl(random.as_raw_fd(), RNDRESEEDCRNG, 0) < 0
    };
    if failed {
        return Err(io::Error::last_os_error()).context("reseed the random generator");
    }
    Ok(())
}
