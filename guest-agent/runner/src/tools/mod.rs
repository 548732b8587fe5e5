//! The programs that a hosted runner has ready. Here each is a launcher, which installs the real
//! one when it is first used.

pub mod installers;
mod old_cargo;
pub mod packages;
pub mod rustup;
mod system;
pub mod uv;

use crate::process::{exec, write, write_script};
use crate::step::SCRIPTS;
use crate::{hash_files, toolchain};
use healhost_base::{Error, Result};
use healhost_jobs::ci::{HOME, TOOLS};
use healhost_protocol::layout::{self, AGENT_BIN, JOB};
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Each toolchain, the version that a job gets if it names none, and its programs.
const DEFAULTS: [(&str, &str, &[&str]); 7] = [
    ("node", "lts/*", &["node", "npm", "npx", "corepack"]),
    ("go", "stable", &["go", "gofmt"]),
    ("java", DEFAULT_JAVA, &["java", "javac", "jar"]),
    ("maven", "3", &["mvn"]),
    ("gradle", "latest", &["gradle"]),
    ("ruby", "3.2", &["ruby", "gem", "bundle", "rake"]),
    ("cmake", "3", &["cmake", "ctest"]),
];
const DEFAULT_JAVA: &str = "17";
const OTHERS: [&str; 7] = [
    "apt",
    "apt-get",
    "rustup",
    "sccache",
    "sudo",
    "yarn",
    ACTION_NODE,
];
/// Runs JavaScript actions, whichever Node the job has set up for itself.
const ACTION_NODE: &str = "healhost-action-node";
/// Actions that name an older version run on this one in CI too.
const ACTION_NODE_VERSION: &str = "24";
/// How act asks `node`, once, which program is to run JavaScript actions.
const NODE_QUESTION: [&str; 3] = ["--no-warnings", "-e", "console.log(process.execPath)"];
const PROFILE: &str = r#"for file in /etc/profile.d/*.sh; do [ ! -r "$file" ] || . "$file"; done"#;

pub fn write_launchers() -> Result<()> {
    let names = DEFAULTS.iter().flat_map(|(.., programs)| *programs);
    for name in names.chain(&OTHERS).chain(&rustup::PROXIES) {
        write_launcher(TOOLS, name)?;
    }
    for shell in ["bash", "sh"] {
        let script = format!(
            "[[ -t 1 && $* == *{SCRIPTS}* ]] && exec {AGENT_BIN}/{JOB} step /bin/{shell} \"$@\"
exec /bin/{shell} \"$@\""
        );
        write_script(format!("{TOOLS}/{shell}"), &script)?;
    }
    // Jobs `source` it to get Cargo on `PATH`, where it is already.
    write(format!("{}/.cargo/env", layout::HOME), "")?;
    // Debian's own profile resets `PATH`, so a login shell would lose the job's toolchains.
    write("/etc/profile", PROFILE)
}

fn write_launcher(directory: &str, name: &str) -> Result<()> {
    let script = format!("exec {AGENT_BIN}/{JOB} tool {name} \"$@\"");
    write_script(format!("{directory}/{name}"), &script)
}

/// The job's `PATH`.
pub fn search_path() -> String {
    let path = env::var("PATH").unwrap_or_default();
    format!("{path}:{}/.cargo/bin", layout::HOME)
}

/// Runs the tool of that name, and returns only a fault or a status of its own.
pub fn run(name: &str, arguments: &[OsString]) -> Result<u8> {
    let mut command = match name {
        "node" if arguments == NODE_QUESTION => {
            println!("{TOOLS}/{ACTION_NODE}");
            return Ok(0);
        }
        // pip asks any rustc for its version, only to tell the index. That is not worth a toolchain.
        "rustc" if arguments == ["--version"] && is_started_by("pip") => return Ok(1),
        "sudo" => return system::sudo(arguments),
        "apt" | "apt-get" => system::apt(name, arguments)?,
        "uv" | "uvx" => return uv::run(name, arguments),
        ACTION_NODE if hash_files::is_asked_for(arguments) => return hash_files::run(),
        ACTION_NODE => {
            let node = toolchain::provide("node", ACTION_NODE_VERSION)?;
            let mut command = Command::new(format!("{AGENT_BIN}/{JOB}"));
            command.args(["step", &format!("{}/bin/node", node.prefix)]);
            command
        }
        _ if let Some(version) = name.strip_prefix("python") => {
            Command::new(toolchain::provide("python", version)?.prefix + "/bin/python")
        }
        _ if let Some(installed) = find(name) => Command::new(installed),
        "rustup" => return rustup::run(arguments),
        "sccache" => return system::sccache(arguments),
        "yarn" => Command::new(packages::from_npm("yarn", Some("1"))?.join("yarn")),
        _ if rustup::PROXIES.contains(&name) => return rustup::proxy(name, arguments),
        _ => default_program(name)?,
    };
    exec(command.args(arguments))
}

fn is_started_by(program: &str) -> bool {
    let parent = std::fs::read(format!(
        "/proc/{}/cmdline",
        std::os::unix::process::parent_id()
    ));
    String::from_utf8_lossy(&parent.unwrap_or_default()).contains(program)
}

/// The program on `PATH` that the job or its image has installed.
fn find(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    // healhost's own directories hold launchers and wrappers, which would lead back here.
    let own = Path::new(HOME).parent()?;
    let directories = env::split_paths(&path).filter(|directory| !directory.starts_with(own));
    (directories.map(|directory| directory.join(name))).find(|path| path.is_file())
}

fn default_program(name: &str) -> Result<Command> {
    let known = DEFAULTS
        .iter()
        .find(|(.., programs)| programs.contains(&name));
    let (toolchain, version, _) =
        known.ok_or_else(|| Error::Internal(format!("no tool {name}")))?;
    let prefix = toolchain::provide(toolchain, version)?.prefix;
    let mut command = Command::new(format!("{prefix}/bin/{name}"));
    command.env("PATH", path_with(&prefix));
    // What it installs globally must be on the job's `PATH`, which its own directory is not.
    let local = format!("{}/.local", layout::HOME);
    match *toolchain {
        "node" => drop(command.env("npm_config_prefix", local)),
        "maven" | "gradle" if env::var_os("JAVA_HOME").is_none() => {
            let java = toolchain::provide("java", DEFAULT_JAVA)?;
            command.env("JAVA_HOME", toolchain::java_home(&java));
        }
        _ => {}
    }
    if matches!(name, "corepack" | "gem") {
        crate::workflow_files::add_path(format!("{prefix}/bin"))?;
    }
    Ok(command)
}

/// `PATH`, with a toolchain's programs first.
pub fn path_with(prefix: &str) -> String {
    format!("{prefix}/bin:{}", env::var("PATH").unwrap_or_default())
}
