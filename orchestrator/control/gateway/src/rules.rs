//! What a gateway may do: the configuration and the command line, checked before any VM starts.

use super::config::GatewayConfig;
use super::credential::Credential;
use super::hosts::{Entry, Grant, Origin};
use super::registries::Registries;
use healhost_base::{Error, Result};
use healhost_net::{Environment, PROXY_VARIABLES, Trust};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tokio::sync::OnceCell;

pub struct Rules {
    pub(super) config: GatewayConfig,
    pub(super) credentials: Vec<Credential>,
    pub(super) trust: Trust,
    /// The host's own proxy settings.
    pub(super) proxies: BTreeMap<String, String>,
    entries: BTreeSet<Entry>,
    /// The host's own, which are looked for when the first guest needs them.
    pub(super) registries: OnceCell<Registries>,
}

impl Rules {
    /// Allows `more_hosts` as well as those of the configuration.
    pub fn new(config: &GatewayConfig, more_hosts: &[String]) -> Result<Self> {
        Self::with_env(config, more_hosts, &|name| std::env::var(name).ok())
    }

    /// The operator's variables for setup, each as `NAME=value`.
    pub fn variables(&self) -> impl Iterator<Item = String> {
        (self.config.env.iter()).map(|(name, value)| format!("{name}={value}"))
    }

    /// As [`Rules::new`], with `env` in place of the process's variables.
    pub fn with_env(
        config: &GatewayConfig,
        more_hosts: &[String],
        env: Environment,
    ) -> Result<Self> {
        config.validate().map_err(Error::InvalidInput)?;
        let mut entries: BTreeSet<_> = config.allow_hosts.iter().cloned().collect();
        for host in more_hosts {
            entries.insert(host.parse().map_err(Error::InvalidInput)?);
        }
        let credentials = (1..).zip(&config.credentials).map(|(number, credential)| {
            Credential::load(credential).map_err(|why| {
                Error::InvalidInput(format!(
                    "cannot use gateway.credential number {number}: {why}"
                ))
            })
        });
        let names = PROXY_VARIABLES.map(|name| [name.to_owned(), name.to_ascii_lowercase()]);
        let set = |name: String| {
            env(&name)
                .filter(|v| !v.trim().is_empty())
                .map(|v| (name, v))
        };
        let trust = Trust::new(
            config.ca_file.as_deref(),
            "gateway.ca_file",
            !entries.is_empty()
                || config.allow_registries
                || config.toolchain_channel.is_some()
                || !config.git.is_empty(),
        );
        Ok(Self {
            config: config.clone(),
            credentials: credentials.collect::<Result<_>>()?,
            trust: trust.map_err(Error::InvalidInput)?,
            proxies: names.into_iter().flatten().filter_map(set).collect(),
            entries,
            registries: OnceCell::new(),
        })
    }

    /// The line of a heal's plan that says what setup may download.
    pub fn describe(&self) -> String {
        let mut sources = self.hosts();
        let config = &self.config;
        sources.extend(
            config
                .allow_registries
                .then(|| "the host's registries".into()),
        );
        sources.extend((!config.git.is_empty()).then(|| "the git mirrors".into()));
        match sources.join(", ") {
            none if none.is_empty() => {
                "let setup download nothing, since no host is allowed".into()
            }
            hosts => format!("let setup download from {hosts}"),
        }
    }

    /// All that can change what setup leaves, for the key of a cache. It holds no secret.
    pub fn identity(&self) -> serde_json::Value {
        let credentials = self.config.credentials.iter();
        let prefixes: Vec<_> = credentials.map(|credential| &credential.prefix).collect();
        let config = &self.config;
        serde_json::json!([
            self.hosts(),
            config.env,
            prefixes,
            config.allow_registries,
            config.toolchain_channel,
            config.image_registries,
            config.image_mirrors,
            config.git,
        ])
    }

    pub fn secrets(&self) -> Vec<String> {
        let credentials = self.credentials.iter();
        credentials.flat_map(|one| one.secrets.clone()).collect()
    }

    pub(super) fn grant(&self, origin: &Origin) -> Option<Grant> {
        self.entries().filter_map(|entry| entry.grant(origin)).min()
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        let registries = self.registries.get().into_iter();
        (self.entries.iter()).chain(registries.flat_map(|it| &it.entries))
    }

    pub(super) fn timeout(&self) -> Duration {
        Duration::from_secs(self.config.timeout.into())
    }

    fn hosts(&self) -> Vec<String> {
        self.entries.iter().map(Entry::to_string).collect()
    }
}
