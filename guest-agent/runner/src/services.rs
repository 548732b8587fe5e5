//! A client of the gateway's own services, which the recording's server passes on or answers.

use healhost_base::{Context, Error, Result};
use healhost_jobs::recording::service;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::{Command, Stdio};

/// Where the recording's server listens. Every allowed name resolves to it.
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

/// Asks the service at `path` about `subject`, whose parts are joined by slashes.
pub fn ask<T: DeserializeOwned>(path: &str, subject: &[&str]) -> Result<T> {
    let encode = |part: &&str| utf8_percent_encode(part, NON_ALPHANUMERIC).to_string();
    let subject: Vec<_> = subject.iter().map(encode).collect();
    let answer = get(&format!("{path}{}", subject.join("/")))?;
    serde_json::from_reader(answer).context("read the gateway's answer")
}

pub fn archive(digest: &str) -> Result<impl Read + use<>> {
    get(&format!("{}{digest}", service::ARCHIVE))
}

pub fn unpack(mut tar: impl Read, directory: &Path) -> Result<()> {
    let mut unpack = || -> io::Result<()> {
        std::fs::create_dir_all(directory)?;
        let mut command = Command::new("tar");
        command.args(["-x", "--no-same-owner", "-C"]).arg(directory);
        let mut child = command.stdin(Stdio::piped()).spawn()?;
        let copied = (child.stdin.take()).map(|mut input| io::copy(&mut tar, &mut input));
        if !child.wait()?.success() {
            return Err(io::Error::other("tar failed"));
        }
        copied.transpose().map(drop)
    };
    unpack().context(format_args!("unpack {}", directory.display()))
}

fn get(path: &str) -> Result<impl Read + use<>> {
    let config = ureq::Agent::config_builder().proxy(None);
    let agent = config.http_status_as_error(false).build().new_agent();
    let reply = agent.get(format!("http://{ADDRESS}{path}")).call();
    let (head, mut body) = reply.context("ask the recording's server")?.into_parts();
    if !head.status.is_success() {
        let why = body.read_to_string().unwrap_or_default();
        return Err(Error::Declined(why.trim().to_owned()));
    }
    Ok(body.into_reader())
}
