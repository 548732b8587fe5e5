//! Files to and from the host, with no more rights than a command has.

use crate::Context;
use crate::channel::{CHUNK, Channel};
use crate::disks::ROOT;
use healhost_protocol::Frame;
use healhost_protocol::layout::WORKER_ID;
use rustix::fs::{Gid, Mode, OFlags, ResolveFlags, Uid};
use rustix::thread::{set_thread_res_gid, set_thread_res_uid};
use std::fs::File;
use std::io::{self, Read, Write};

pub fn put(path: &str, channel: &mut Channel) -> io::Result<()> {
    let mut file = open(path, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC);
    // After a failure the rest is still read, so that the next request starts at a request.
    loop {
        match channel.receive()? {
            Frame::Data(bytes) if bytes.is_empty() => break,
            Frame::Data(bytes) => {
                file = file.and_then(|mut file| file.write_all(&bytes).map(|()| file));
            }
            _ => return Err(io::Error::other("a file was cut short")),
        }
    }
    file.map(drop).context(format_args!("write {path}"))
}

pub fn get(path: &str, max_bytes: u64, channel: &mut Channel) -> io::Result<()> {
    let mut file = open(path, OFlags::RDONLY).context(format_args!("read {path}"))?;
    if file.metadata()?.len() > max_bytes {
        return Err(io::Error::other(format!(
            "{path} is over {max_bytes} bytes"
        )));
    }
    let mut buffer = vec![0; CHUNK];
    loop {
        match file
            .read(&mut buffer)
            .context(format_args!("read {path}"))?
        {
            0 => return Ok(()),
            length => channel.send(&Frame::Data(buffer[..length].to_vec()))?,
        }
    }
}

/// Opens a regular file. A command may have left a link or a FIFO at `path`: links resolve inside
/// its root and with its rights, and the open never waits.
fn open(path: &str, flags: OFlags) -> io::Result<File> {
    let root = File::open(ROOT)?;
    let create = flags.contains(OFlags::CREATE);
    let mode = Mode::from_raw_mode(if create { 0o644 } else { 0 });
    let flags = flags | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    act_as(WORKER_ID)?;
    let opened = rustix::fs::openat2(root, path, flags, mode, ResolveFlags::IN_ROOT);
    act_as(0)?;
    let file = File::from(opened?);
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(file)
}

/// Changes the effective ids. The real ones stay root's, which allows the way back.
fn act_as(id: u32) -> io::Result<()> {
    set_thread_res_gid(Gid::ROOT, Gid::from_raw(id), Gid::ROOT)?;
    Ok(set_thread_res_uid(Uid::ROOT, Uid::from_raw(id), Uid::ROOT)?)
}
