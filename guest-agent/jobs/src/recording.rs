//! A recording: every answer that a job got from the gateway, so that it can run with no network.
//!
//! Beside registries' answers, it holds those of the gateway's own services, at [`SERVICES`].

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;

/// Where a guest has its recording: the [`INDEX`], and each body under its SHA-256.
pub const DIRECTORY: &str = "/work/.healhost/recording";
pub const INDEX: &str = "index.json";
/// The origin of the gateway's own services. No real host can have this name.
pub const SERVICES: &str = "http://healhost.invalid";
/// The header of an answer that says its host is not allowed. Such a host still has an address if
/// it has a git mirror.
pub const NOT_ALLOWED: &str = "healhost-not-allowed";
/// The request headers that choose between answers.
pub const VARYING: [&str; 2] = ["accept", "git-protocol"];

/// The paths of the services.
pub mod service {
    /// Answers with a [`Network`](super::Network).
    pub const NETWORK: &str = "/network";
    /// With a host's name after it: succeeds if that host is allowed.
    pub const HOST: &str = "/host/";
    /// With `NAME/VERSIONS` after it: answers with a [`Toolchain`](super::Toolchain).
    pub const TOOLCHAIN: &str = "/toolchain/";
    /// With a container image's name after it: answers with an [`Image`](super::Image).
    pub const IMAGE: &str = "/image/";
    /// With the digest of a toolchain's or an image's archive after it.
    pub const ARCHIVE: &str = "/archive/";
}

/// Its JSON is stored, and a proof names the digest of that.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Recording {
    /// Releases after this time were hidden.
    pub as_of: Option<String>,
    /// By [`key`].
    pub exchanges: BTreeMap<String, Exchange>,
    pub toolchains: Vec<Toolchain>,
    pub images: Vec<Image>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Exchange {
    /// Without its query. It is for people, and requests are matched by their key.
    pub url: String,
    pub status: u16,
    pub headers: Vec<(String, String)>,
    /// The SHA-256 of the body.
    pub body: String,
}

/// What a guest must know of the operator's registries.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Network {
    pub variables: BTreeMap<String, String>,
    /// The ports of allowed names.
    pub ports: Vec<u16>,
    /// The allowed ports on the host's loopback.
    pub loopback_ports: Vec<u16>,
    /// Each of Debian's archives, and what follows a release's name there, such as `-security`.
    pub apt_archives: Vec<(String, String)>,
    pub npm_registry: Option<String>,
    /// The index that stands in for Cargo's usual one.
    pub cargo_mirror: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Toolchain {
    pub name: String,
    /// The range of versions that the job asked for.
    pub wanted: String,
    pub version: String,
    /// Why it is not the version that CI would have had.
    pub differs: Option<String>,
    /// When its channel first had that version, in RFC 3339's form.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub released: Option<String>,
    /// The directory that it must be unpacked in.
    pub prefix: String,
    /// The SHA-256 of its tar file, which is compressed with zstd.
    pub archive: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    pub name: String,
    /// The digest of its manifest.
    pub digest: String,
    /// The SHA-256 of a tar file of its OCI layout, whose one tag is `image`. The file
    /// `config.json` in it is a copy of the image's configuration.
    pub archive: String,
}

/// Whether an answer with this status is recorded. Clients try again after the others.
pub fn is_lasting(status: u16) -> bool {
    status < 500 && status != 429
}

/// What identifies a request. `varying` has the first value of each of [`VARYING`].
pub fn key(method: &str, url: &str, varying: [&[u8]; 2], body: &[u8]) -> String {
    let mut hasher = Sha256::new();
    for part in [method.as_bytes(), url.as_bytes(), varying[0], varying[1]] {
        hasher.update(part);
        hasher.update(b"\n");
    }
    hex::encode(hasher.chain_update(body).finalize())
}
