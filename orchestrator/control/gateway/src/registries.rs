//! The registries that the host's own package managers use, and the hosts that they download from.
//!
//! Each manager is asked, so that healhost names no registry itself. One that is missing adds none.

use crate::hosts::Entry;
use crate::request::DownloadRequest;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use tokio::process::Command;
use url::Url;

const PATIENCE: Duration = Duration::from_secs(120);
/// Small packages that every registry of its kind has, to see where their files are.
const PYTHON_SAMPLE: &str = "six/";
const NODE_SAMPLE: &str = "isarray";

#[derive(Default)]
pub struct Registries {
    pub entries: BTreeSet<Entry>,
    /// They lead a guest's managers to the host's mirrors.
    pub variables: BTreeMap<String, String>,
    pub conda_channel: Option<String>,
    pub npm_registry: Option<String>,
    pub cargo_mirror: Option<String>,
    pub apt_archives: Vec<(String, String)>,
}

pub trait Probe {
    /// The text at `url`, and each URL that was asked on the way to it.
    fn get(&self, url: &str) -> impl Future<Output = Option<(String, Vec<Url>)>> + Send;
}

impl Registries {
    pub async fn find(probe: &(impl Probe + Sync)) -> Self {
        let mut found = Self::default();
        found.add_pip(probe).await;
        found.add_npm(probe).await;
        found.add_cargo(probe).await;
        found.add_apt().await;
        found.conda_channel = found.offer(&healhost_toolchains::host_channel());
        found
    }

    async fn add_pip(&mut self, probe: &impl Probe) -> Option<()> {
        let help = output("python3", &["-m", "pip", "download", "--help"]).await?;
        let (_, rest) = help.split_once("--index-url")?.1.split_once("(default")?;
        let settings = output("python3", &["-m", "pip", "config", "list"]).await?;
        // The help hides a password, and may break a long line.
        let configured = setting(&settings, ".index-url=");
        let default: String = rest.split(')').next()?.split_whitespace().collect();
        let index = self.offer(configured.unwrap_or(&default))?;
        if configured.is_some() {
            self.set(&["PIP_INDEX_URL", "UV_DEFAULT_INDEX"], &index);
        }
        let extra = setting(&settings, ".extra-index-url=").unwrap_or_default();
        let extra = extra.replace("\\n", " ");
        let extra: Vec<_> = (extra.split_whitespace().filter_map(|it| self.offer(it))).collect();
        if !extra.is_empty() {
            self.set(&["PIP_EXTRA_INDEX_URL", "UV_INDEX"], &extra.join(" "));
        }
        let (page, url) = self
            .visit(probe, &format!("{index}{PYTHON_SAMPLE}"))
            .await?;
        let link = page.split("href=\"").nth(1)?.split('"').next()?;
        self.visit(probe, url.join(link).ok()?.as_str())
            .await
            .map(drop)
    }

    async fn add_npm(&mut self, probe: &impl Probe) -> Option<()> {
        let registry = output("npm", &["config", "get", "registry"]).await?;
        let registry = self.offer(registry.trim())?;
        // A project's own setting must win over a mere default.
        if setting(&output("npm", &["config", "list"]).await?, "registry = ").is_some() {
            self.set(&["npm_config_registry"], &registry);
        }
        self.set(&["COREPACK_NPM_REGISTRY"], registry.trim_end_matches('/'));
        self.npm_registry = Some(registry.clone());
        let (package, _) = self
            .visit(probe, &format!("{registry}{NODE_SAMPLE}"))
            .await?;
        let package: Value = serde_json::from_str(&package).ok()?;
        let version = package["versions"].as_object()?.values().next()?;
        let tarball = version["dist"]["tarball"].as_str()?;
        self.visit(probe, tarball).await.map(drop)
    }

    async fn add_cargo(&mut self, probe: &impl Probe) -> Option<()> {
        let home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
        let home = home.or_else(|| Some(std::env::home_dir()?.join(".cargo")))?;
        let settings = std::fs::read_to_string(home.join("config.toml")).unwrap_or_default();
        let indexes = if let Some(mirror) = cargo_mirror(&settings) {
            self.cargo_mirror = self.offer(&mirror);
            Vec::from_iter(self.cargo_mirror.clone())
        } else {
            // Cargo cannot print its default, but names the cache of an index `HOST-HASH`.
            let caches = home.join("registry/index").read_dir().ok()?.flatten();
            let caches = caches.filter(|cache| cache.path().join("config.json").exists());
            let host = |name: &str| Some(format!("https://{}/", name.rsplit_once('-')?.0));
            (caches.filter_map(|cache| host(cache.file_name().to_str()?))).collect()
        };
        for index in indexes {
            if let Some((settings, _)) = self.visit(probe, &format!("{index}config.json")).await {
                let settings: Value = serde_json::from_str(&settings).ok()?;
                self.allow(settings["dl"].as_str()?.split('{').next()?);
            }
        }
        Some(())
    }

    async fn add_apt(&mut self) -> Option<()> {
        for (label, suffix) in [
            ("Label: Debian", ""),
            ("Label: Debian-Security", "-security"),
        ] {
            let query = ["indextargets", "--format", "$(REPO_URI)", label];
            let listing = output("apt-get", &query).await?;
            let archive = self.offer(listing.lines().next()?)?;
            self.apt_archives.push((archive, suffix.to_owned()));
        }
        Some(())
    }

    /// As [`Registries::allow`], for a URL that guests will be told. Some registries put a token in
    /// the path, where the gateway cannot keep it from them.
    fn offer(&mut self, url: &str) -> Option<String> {
        let parsed = Url::parse(url).ok()?;
        if parsed.path_segments()?.any(looks_like_a_token) {
            let host = parsed.host_str()?;
            tracing::warn!("not using the registry at {host}, since its path may hold a token");
            return None;
        }
        self.allow(url)
    }

    /// Allows the host of `url`. Returns the URL as a directory, with no user or password.
    fn allow(&mut self, url: &str) -> Option<String> {
        let mut url = Url::parse(url).ok()?;
        url.set_username("").and(url.set_password(None)).ok()?;
        let request = DownloadRequest::get(url.as_str()).ok()?;
        self.entries.insert(request.origin.entry().parse().ok()?);
        Some(format!("{}/", request.url().trim_end_matches('/')))
    }

    /// Allows the hosts on the way to `url`, and returns its text and where that was.
    async fn visit(&mut self, probe: &impl Probe, url: &str) -> Option<(String, Url)> {
        self.allow(url);
        let (text, mut asked) = probe.get(url.split('#').next()?).await?;
        for url in &asked {
            self.allow(url.as_str());
        }
        Some((text, asked.pop()?))
    }

    fn set(&mut self, names: &[&str], value: &str) {
        (self.variables).extend(names.iter().map(|name| ((*name).into(), value.into())));
    }
}

/// Names of feeds are words or lower-case ids. A token is long, and mixes digits and both cases.
fn looks_like_a_token(segment: &str) -> bool {
    let kinds = [
        char::is_ascii_digit,
        char::is_ascii_lowercase,
        char::is_ascii_uppercase,
    ];
    let is_hex = segment.len() >= 32 && segment.chars().all(|c| c.is_ascii_hexdigit());
    is_hex || segment.len() >= 16 && kinds.iter().all(|kind| segment.chars().any(|c| kind(&c)))
}

/// The quoted value on the last line of a listing whose key ends as `key` does.
fn setting<'a>(listing: &'a str, key: &str) -> Option<&'a str> {
    let lines = listing.lines().filter(|it| !it.starts_with([';', '@']));
    let (_, value) = lines.rev().find_map(|line| line.split_once(key))?;
    Some(value.trim().trim_matches(['\'', '"']))
}

/// The sparse index that Cargo's settings put in place of its usual one.
fn cargo_mirror(settings: &str) -> Option<String> {
    let settings: toml::Value = toml::from_str(settings).ok()?;
    let text = |keys: [&str; 3]| {
        let value = keys.iter().try_fold(&settings, |table, key| table.get(key));
        value?.as_str()
    };
    let name = text(["source", "crates-io", "replace-with"])?;
    let index = text(["source", name, "registry"]).or(text(["registries", name, "index"]))?;
    Some(index.strip_prefix("sparse+")?.to_owned())
}

async fn output(program: &str, arguments: &[&str]) -> Option<String> {
    let mut command = Command::new(program);
    // In a repository, its own settings would choose the registry.
    command.args(arguments).current_dir("/");
    // The packaged service may not make memory executable, as Node's compiler would.
    command.env("NODE_OPTIONS", "--jitless");
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(PATIENCE, running).await.ok()?.ok()?;
    (output.status.success()).then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guest_is_told_no_password_or_token_of_the_hosts() {
        let offered = |url| Registries::default().offer(url);
        let plain = "https://index.test/python-remote-cache/simple/";
        assert_eq!(offered(plain).unwrap(), plain);
        assert_eq!(
            offered("https://me:hush@index.test").unwrap(),
            "https://index.test/"
        );
        assert_eq!(offered("https://index.test/x7Kq2mPz9LwR4tYb/simple"), None);
    }

    #[test]
    fn a_managers_own_listing_gives_its_registry() {
        let pip = "global.extra-index-url='https://b.test'\nglobal.index-url='https://a.test'";
        assert_eq!(setting(pip, ".index-url="), Some("https://a.test"));
        assert_eq!(
            setting("@acme:registry = \"https://a.test\"", "registry = "),
            None
        );
        let cargo =
            "source.crates-io.replace-with = 'm'\nregistries.m.index = 'sparse+https://a.test/'";
        assert_eq!(cargo_mirror(cargo).unwrap(), "https://a.test/");
    }
}
