//! The gateway's own services for a job that is being recorded.

use super::Recorder;
use crate::fetcher::{self, Reply, reply};
use crate::hosts::Origin;
use crate::refusal::Refusal;
use crate::request::DownloadRequest;
use crate::state::State;
use healhost_base::text::one_line;
use healhost_jobs::recording::{Exchange, Network, service};
use hyper::StatusCode;
use percent_encoding::percent_decode_str;
use serde::Serialize;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// No job needs more toolchains and images, and each costs the host time and space.
const MAX_ORDERS: usize = 48;
const MAX_PATH: usize = 300;

impl Recorder {
    pub(super) async fn serve(
        &self,
        request: &DownloadRequest,
        state: &Arc<State>,
    ) -> Result<Exchange, Refusal> {
        let path = percent_decode_str(&request.path).decode_utf8_lossy();
        let answer = if let Some(digest) = path.strip_prefix(service::ARCHIVE)
            && self.archives().contains(digest)
        {
            return Ok(Exchange {
                url: request.url(),
                status: StatusCode::OK.as_u16(),
                headers: Vec::new(),
                body: digest.to_owned(),
            });
        } else if path == service::NETWORK {
            json(&network(state).await)
        } else if let Some(name) = path.strip_prefix(service::HOST) {
            admit(name, state).await.and_then(|()| json(&true))
        } else if path.len() > MAX_PATH || self.orders.fetch_add(1, Ordering::Relaxed) >= MAX_ORDERS
        {
            Err(format!(
                "a job may ask for {MAX_ORDERS} toolchains and images, with short names"
            ))
        } else if let Some((name, wanted)) =
            (path.strip_prefix(service::TOOLCHAIN)).and_then(|it| it.split_once('/'))
        {
            (self.toolchain(name, wanted, state).await).and_then(|it| json(&it))
        } else if let Some(name) = path.strip_prefix(service::IMAGE) {
            (self.image(name, state).await).and_then(|it| json(&it))
        } else {
            Err("there is no such service".to_owned())
        };
        let refuse = |why: String| reply(StatusCode::NOT_FOUND, "text/plain", one_line(&why, 400));
        self.keep(request, answer.unwrap_or_else(refuse)).await
    }

    /// Those that this recording's job was offered. It may have no other file of the store.
    fn archives(&self) -> BTreeSet<String> {
        let recording = self.recording();
        let toolchains = recording.toolchains.iter().map(|it| it.archive.clone());
        (toolchains.chain(recording.images.iter().map(|it| it.archive.clone()))).collect()
    }
}

fn json(value: &impl Serialize) -> Result<Reply, String> {
    let body = serde_json::to_vec(value).map_err(|why| why.to_string())?;
    Ok(reply(StatusCode::OK, "application/json", body))
}

async fn network(state: &Arc<State>) -> Network {
    let registries = fetcher::registries(state).await;
    let ports = |is_loopback| {
        let entries = state.rules.entries();
        let entries = entries.filter(|entry| entry.is_this_machine() == is_loopback);
        Vec::from_iter(BTreeSet::from_iter(entries.filter_map(|it| it.port())))
    };
    Network {
        ports: ports(false),
        loopback_ports: ports(true),
        variables: fetcher::variables(state).await,
        apt_archives: registries.apt_archives.clone(),
        npm_registry: registries.npm_registry.clone(),
        cargo_mirror: registries.cargo_mirror.clone(),
    }
}

/// Whether any port of a host is allowed. The name is not resolved.
async fn admit(name: &str, state: &Arc<State>) -> Result<(), String> {
    fetcher::registries(state).await;
    let rules = &state.rules;
    let origin = Origin::parse(true, name)?;
    let mut ports = rules.entries().map(|it| it.port().unwrap_or(origin.port));
    let is_allowed = |port| {
        let origin = Origin {
            port,
            ..origin.clone()
        };
        rules.grant(&origin).is_some()
    };
    if rules.config.git.mirrors_host(&origin.host) || ports.any(is_allowed) {
        return Ok(());
    }
    let refusal = Refusal::Unlisted(origin.clone());
    state.journal.refused(name, &refusal);
    Err(refusal.to_string())
}
