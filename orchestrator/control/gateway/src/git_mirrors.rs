//! `[git.mirrors]`: where actions, hooks and git dependencies really come from.

use crate::hosts::Host;
use crate::refusal::Refusal;
use crate::request::DownloadRequest;
use bytes::Bytes;
use healhost_git::upload::{ADVERTISE, UPLOAD, Upload};
use http_body_util::BodyExt;
use http_body_util::channel::Channel;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Method, Response};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The `[git]` table.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct GitConfig {
    /// For the start of a URL: another, or a directory of repositories.
    mirrors: BTreeMap<String, String>,
}

pub enum Mirrored<'a> {
    /// A directory, and the repository's name below it.
    Directory(&'a Path, String),
    Server(DownloadRequest),
}

impl GitConfig {
    pub fn validate(&self) -> Result<(), String> {
        for (number, (prefix, mirror)) in (1..).zip(&self.mirrors) {
            let refuse = |part, why| format!("in entry {number} of git.mirrors, {part}: {why}");
            DownloadRequest::get(prefix).map_err(|why| refuse("the key", why))?;
            if !mirror.starts_with('/') {
                let part = "the value must be an absolute path or a URL";
                DownloadRequest::get(mirror).map_err(|why| refuse(part, why))?;
            }
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.mirrors.is_empty()
    }

    pub(crate) fn mirrors_host(&self, host: &Host) -> bool {
        self.prefixes().any(|(it, _)| it.origin.host == *host)
    }

    /// Nothing, unless the request is a fetch from a repository that has a mirror. The longest
    /// prefix wins.
    pub(crate) fn mirror_of(&self, request: &DownloadRequest) -> Option<Mirrored<'_>> {
        let operation = match request.method {
            Method::POST => UPLOAD,
            _ => ADVERTISE,
        };
        let target = request.target();
        let repository = target.strip_suffix(operation)?.strip_suffix('/')?;
        let below = |(prefix, mirror): (DownloadRequest, _)| {
            let start = format!("{}/", prefix.path.trim_end_matches('/'));
            let (own, name) = repository.split_at_checked(start.len())?;
            let is_below = prefix.origin == request.origin && own.eq_ignore_ascii_case(&start);
            is_below.then_some((name, mirror))
        };
        let matches = self.prefixes().filter_map(below);
        let (name, mirror) = matches.min_by_key(|(name, _)| name.len())?;
        // The name is a guest's, and must not lead out of the mirror.
        let is_plain = |part: &str| {
            !part.is_empty()
                && !part.contains("..")
                && (part.chars()).all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        if !name.split('/').all(is_plain) {
            return None;
        } else if mirror.starts_with('/') {
            return Some(Mirrored::Directory(Path::new(mirror), name.to_owned()));
        }
        let url = format!("{}/{name}/{operation}", mirror.trim_end_matches('/'));
        Some(Mirrored::Server(DownloadRequest {
            method: request.method.clone(),
            headers: request.headers.clone(),
            ..DownloadRequest::get(&url).ok()?
        }))
    }

    fn prefixes(&self) -> impl Iterator<Item = (DownloadRequest, &str)> {
        (self.mirrors.iter())
            .filter_map(|(prefix, mirror)| Some((DownloadRequest::get(prefix).ok()?, &**mirror)))
    }
}

/// Answers a fetch from the repository `name` in `directory`.
pub fn serve(
    directory: &Path,
    name: &str,
    request: &DownloadRequest,
    body: Bytes,
) -> Result<Response<UnsyncBoxBody<Bytes, String>>, Refusal> {
    let missing = || Refusal::forbidden(format!("the directory in git.mirrors has no {name}"));
    let repository = find(directory, name).ok_or_else(missing)?;
    let protocol = request.headers.get("git-protocol");
    let upload = Upload {
        is_version_2: protocol.is_some_and(|value| value == "version=2"),
        input: (request.method == Method::POST).then(|| body.into()),
    };
    let content_type = HeaderValue::from_static(upload.content_type());
    let (sender, body) = Channel::new(4);
    // It ends when nobody reads the body any more.
    tokio::spawn(upload.stream(repository, sender));
    let mut reply = Response::new(body.map_err(|never| match never {}).boxed_unsync());
    reply.headers_mut().insert(CONTENT_TYPE, content_type);
    Ok(reply)
}

/// As on a forge, neither letter case nor `.git` matters.
fn find(directory: &Path, name: &str) -> Option<PathBuf> {
    let bare = |name: &str| name.trim_end_matches(".git").to_lowercase();
    let mut found = vec![directory.to_owned()];
    for part in name.split('/') {
        let entries = found.iter().filter_map(|it| it.read_dir().ok()).flatten();
        let is_it =
            |entry: &std::fs::DirEntry| bare(&entry.file_name().to_string_lossy()) == bare(part);
        found = entries
            .flatten()
            .filter(is_it)
            .map(|it| it.path())
            .collect();
    }
    found.pop()
}
