//! Sets the guest's package managers up for the recording's server and the operator's registries.

use crate::process::write;
use crate::services::{self, ADDRESS};
use healhost_authority::{Authority, CA_FILE_VARIABLES};
use healhost_base::Result;
use healhost_jobs::recording::{Network as Registries, service};
use healhost_protocol::layout::{CHECKOUT, HOME};
use std::collections::BTreeMap;
use std::fs;

pub const JAVA_STORE: &str = "/etc/ssl/certs/healhost.jks";
pub const CA_FILE: &str = "/etc/ssl/certs/ca-certificates.crt";
/// The gateway has all of a file before it sends any, and a guest may be emulated.
const PATIENCE: [&str; 4] = [
    "CARGO_HTTP_TIMEOUT",
    "PIP_DEFAULT_TIMEOUT",
    "POETRY_REQUESTS_TIMEOUT",
    "UV_HTTP_TIMEOUT",
];
/// A recording is read long after the dates in it. Nobody here is really root, and apt could not
/// become another user.
const APT_SETTINGS: &str = r#"Acquire::Check-Valid-Until "false";
Acquire::Languages "none";
APT::Get::Assume-Yes "true";
APT::Install-Recommends "false";
APT::Sandbox::User "root";
DPkg::Options:: "--force-unsafe-io";
"#;

/// Returns the variables that the job needs.
pub fn configure(
    authority: &Authority,
    registries: Registries,
) -> Result<BTreeMap<String, String>> {
    let resolver = format!("nameserver {ADDRESS}\noptions timeout:30 attempts:5\n");
    write("/etc/resolv.conf", resolver)?;
    write(CA_FILE, authority.certificate())?;
    write(JAVA_STORE, authority.java_store())?;
    configure_apt(&registries.apt_archives)?;
    if let Some(index) = &registries.cargo_mirror {
        let settings = format!(
            "[source.crates-io]\nreplace-with = 'mirror'\n[source.mirror]\nregistry = 'sparse+{index}'\n"
        );
        write(format!("{HOME}/.cargo/config.toml"), settings)?;
    }
    if let Some(url) = &registries.npm_registry {
        write(format!("{HOME}/.yarnrc"), format!("registry \"{url}\"\n"))?;
        let settings = format!("npmRegistryServer: \"{url}\"\n");
        write(format!("{HOME}/.yarnrc.yml"), settings)?;
    }
    let variables = (CA_FILE_VARIABLES.map(|name| (name, CA_FILE)).into_iter())
        .chain(PATIENCE.map(|name| (name, "900")))
        .chain([
            ("npm_config_audit", "false"),
            ("npm_config_update_notifier", "false"),
        ]);
    let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
    Ok(variables.chain(registries.variables).collect())
}

fn configure_apt(archives: &[(String, String)]) -> Result<()> {
    let system = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let mut lines = system.lines();
    let release = lines.find_map(|line| line.strip_prefix("VERSION_CODENAME="));
    let release = release.unwrap_or("stable");
    let line = |(url, suffix): &(String, String)| format!("deb {url} {release}{suffix} main\n");
    write(
        "/etc/apt/sources.list",
        String::from_iter(archives.iter().map(line)),
    )?;
    write("/etc/apt/apt.conf.d/healhost", APT_SETTINGS)
}

/// Yarn 1 writes its own name for npm's registry into a lockfile. Unless that host is allowed, the
/// allowed registry answers for it, and Yarn checks each file against the lockfile's hash.
pub fn yarn_alias(registries: &Registries) -> Option<(String, String)> {
    let registry = registries.npm_registry.clone()?;
    let lockfile = fs::read_to_string(format!("{CHECKOUT}/yarn.lock")).ok()?;
    let mut downloads = lockfile.lines().filter(|line| line.contains("/-/"));
    let url = downloads.find_map(|line| line.trim().strip_prefix("resolved \"https://"))?;
    let host = url.split('/').next()?;
    let is_allowed = services::ask::<bool>(service::HOST, &[host]).is_ok();
    (!is_allowed).then(|| (host.to_owned(), registry))
}
