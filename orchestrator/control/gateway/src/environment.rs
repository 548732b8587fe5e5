//! The variables that lead package managers to the gateway. They write no file, so nothing of the
//! gateway stays in the layer.

use healhost_protocol::layout::GATEWAY;
use healhost_secrets::scrub;
use std::collections::BTreeMap;
use std::net::SocketAddr;

const PROXY: [&str; 6] = [
    "http_proxy",
    "https_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    // Yarn 2 and later read no others.
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
];
const NO_PROXY: [&str; 2] = ["no_proxy", "NO_PROXY"];
const CA_FILE: [&str; 8] = [
    // OpenSSL, Go and uv.
    "SSL_CERT_FILE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    // A `cafile` in any .npmrc would replace Node's CAs.
    "npm_config_cafile",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
];
const DEFAULTS: [(&str, &str); 4] = [
    ("NODE_USE_ENV_PROXY", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
    // An audit is an upload, and the check for updates asks for a host that setup does not need.
    ("npm_config_audit", "false"),
    ("npm_config_update_notifier", "false"),
];

pub fn variables(
    gateway: SocketAddr,
    ca_file: &str,
    operators: &BTreeMap<String, String>,
) -> Vec<(String, String)> {
    // Only the mirror is reached directly. Loopback is not, because a registry may be on the host's.
    let more = NO_PROXY.iter().filter_map(|name| operators.get(*name));
    let direct = more.fold(GATEWAY.to_string(), |all, more| format!("{all},{more}"));
    let proxy = format!("http://{gateway}");
    let mut all = BTreeMap::from(DEFAULTS);
    all.extend(operators.iter().map(|(name, value)| (&**name, &**value)));
    all.extend(PROXY.map(|name| (name, &*proxy)));
    all.extend(NO_PROXY.map(|name| (name, &*direct)));
    all.extend(CA_FILE.map(|name| (name, ca_file)));
    let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
    all.into_iter().map(owned).collect()
}

/// Whether the operator may give setup this variable.
pub fn check(name: &str, value: &str) -> Result<(), &'static str> {
    let assignment = format!("{name}={value}");
    let mut urls = value.split("://").skip(1);
    let has_user = urls.any(|rest| {
        rest.split(['/', ' ', ','])
            .next()
            .is_some_and(|host| host.contains('@'))
    });
    if name.is_empty() || name.contains('=') || assignment.contains('\0') {
        Err("it is not a variable")
    } else if PROXY.contains(&name) || CA_FILE.contains(&name) {
        Err("the gateway sets it, and itself uses the host's proxy and gateway.ca_file")
    } else if has_user || scrub(&assignment, &[]) != assignment {
        Err("it looks like a secret, which setup could read; use [[gateway.credential]]")
    } else {
        Ok(())
    }
}
