//! Answers a fetch over git's smart HTTP, from a repository on this host.

use crate::Git;
use bytes::Bytes;
use http_body_util::channel::Sender;
use std::io;
use std::path::PathBuf;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

/// The two requests of a fetch, as they follow a repository's URL.
pub const ADVERTISE: &str = "info/refs?service=git-upload-pack";
pub const UPLOAD: &str = "git-upload-pack";

/// One run of `git upload-pack`.
pub struct Upload {
    pub is_version_2: bool,
    /// The client's wants. Without them, git advertises.
    pub input: Option<Vec<u8>>,
}

impl Upload {
    pub fn content_type(&self) -> &'static str {
        match self.input {
            None => "application/x-git-upload-pack-advertisement",
            Some(_) => "application/x-git-upload-pack-result",
        }
    }

    pub async fn stream(self, mirror: PathBuf, mut body: Sender<Bytes>) -> io::Result<()> {
        // A branch can move on while a heal of its old head is waiting.
        let mut git = Git::nowhere()
            .args(["-c", "uploadpack.allowAnySHA1InWant=true"])
            // An operator's mirrors need not belong to healhost's account.
            .args(["-c", "safe.directory=*"])
            .args(["upload-pack", "--stateless-rpc"]);
        git.command.stderr(std::process::Stdio::null());
        if self.is_version_2 {
            git = git.env("GIT_PROTOCOL", "version=2");
        } else if self.input.is_none() {
            let banner = Bytes::from_static(b"001e# service=git-upload-pack\n0000");
            body.send_data(banner).await.map_err(io::Error::other)?;
        }
        let advertise = self.input.is_none().then_some("--advertise-refs");
        let mut git = git
            .args(advertise)
            .args([mirror])
            .spawn()
            .map_err(io::Error::other)?;
        let pipes = git.0.stdin.take().zip(git.0.stdout.take());
        let (mut stdin, stdout) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let feed = async move { stdin.write_all(&self.input.unwrap_or_default()).await };
        tokio::join!(feed, forward(stdout, body)).1
    }
}

pub(crate) async fn forward(
    mut from: impl AsyncRead + Unpin,
    mut body: Sender<Bytes>,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = from.read(&mut buffer).await? {
        let chunk = Bytes::copy_from_slice(&buffer[..length]);
        body.send_data(chunk).await.map_err(io::Error::other)?;
    }
    Ok(())
}
