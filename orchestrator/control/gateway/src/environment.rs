//! The variables that lead package managers to the gateway. Nothing of the gateway stays in the
//! layer.

use healhost_authority::CA_FILE_VARIABLES;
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
/// These are on a tmpfs, so that they are in no layer.
pub const CA_FILE: &str = "/dev/shm/healhost-gateway-ca.pem";
pub const JAVA_STORE: &str = "/dev/shm/healhost-gateway-ca.jks";
const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";
const DEFAULTS: [(&str, &str); 4] = [
    ("NODE_USE_ENV_PROXY", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
    // An audit is an upload, and the check for updates asks for a host that setup does not need.
    ("npm_config_audit", "false"),
    ("npm_config_update_notifier", "false"),
];

pub fn variables(
    gateway: SocketAddr,
    operators: &BTreeMap<String, String>,
) -> Vec<(String, String)> {
    // Only the mirror is reached directly. Loopback is not, because a registry may be on the host's.
    let more = NO_PROXY.iter().filter_map(|name| operators.get(*name));
    let direct = more.fold(GATEWAY.to_string(), |all, more| format!("{all},{more}"));
    let proxy = format!("http://{gateway}");
    let java = java_options(gateway, &direct, operators.get(JAVA_OPTIONS));
    let mut all = BTreeMap::from(DEFAULTS);
    all.extend(operators.iter().map(|(name, value)| (&**name, &**value)));
    all.extend(PROXY.map(|name| (name, &*proxy)));
    all.extend(NO_PROXY.map(|name| (name, &*direct)));
    all.extend(CA_FILE_VARIABLES.map(|name| (name, CA_FILE)));
    all.insert(JAVA_OPTIONS, &java);
    let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
    all.into_iter().map(owned).collect()
}

/// The JVM reads no proxy variable, and Maven reads the JVM's settings only if it is told to.
fn java_options(gateway: SocketAddr, direct: &str, operators: Option<&String>) -> String {
    let (host, port, direct) = (gateway.ip(), gateway.port(), direct.replace(',', "|"));
    let options = format!(
        "-Dhttp.proxyHost={host} -Dhttp.proxyPort={port} -Dhttps.proxyHost={host} \
         -Dhttps.proxyPort={port} -Dhttp.nonProxyHosts={direct} \
         -Djavax.net.ssl.trustStore={JAVA_STORE} -Daether.connector.http.useSystemProperties=true"
    );
    operators.map_or(options.clone(), |own| format!("{own} {options}"))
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
    } else if PROXY.contains(&name) || CA_FILE_VARIABLES.contains(&name) {
        Err("the gateway sets it, and itself uses the host's proxy and gateway.ca_file")
    } else if has_user || scrub(&assignment, &[]) != assignment {
        Err("it looks like a secret, which setup could read; use [[gateway.credential]]")
    } else {
        Ok(())
    }
}
