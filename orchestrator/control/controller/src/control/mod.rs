//! The control socket, by which people call the API without being root or the service's user.
//!
//! Whoever may open the socket may make any call, and the kernel says who that was. Each
//! connection carries one [`Message`] and one reply, each a line of JSON.

mod client;
mod server;

pub use client::Client;
pub use server::{Control, Reload};

use crate::api::{Request, Response};
use crate::config_snapshot::ConfigFiles;
use healhost_base::{Error, Result};
use serde::{Deserialize, Serialize};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

#[derive(Serialize, Deserialize)]
enum Message {
    /// Asks which state directory the service runs on.
    Directory,
    Call {
        request: Request,
        /// Only root is believed, since it knows who ran `sudo`. The service names anyone else.
        caller: String,
    },
    Reload(ConfigFiles),
}

#[derive(Serialize, Deserialize)]
enum Reply {
    Directory(DirectoryId),
    Call(Response),
    /// What the operator should know about the new configuration.
    Reloaded(String),
}

/// The same for every path that leads to one directory.
#[derive(PartialEq, Serialize, Deserialize)]
struct DirectoryId {
    device: u64,
    inode: u64,
}

impl DirectoryId {
    fn of(path: &Path) -> Result<Self> {
        let directory = path
            .metadata()
            .map_err(|why| Error::unreadable(path, &why))?;
        Ok(Self {
            device: directory.dev(),
            inode: directory.ino(),
        })
    }
}
