//! Installs the toolchain that a job asks for, in the tool cache.

use crate::network::{CA_FILE, JAVA_STORE};
use crate::process::output;
use crate::services;
use healhost_base::{Context, Result};
use healhost_jobs::ci::HOME;
use healhost_jobs::recording::{Toolchain, service};
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const TOOL_CACHE: &str = "/opt/hostedtoolcache";

/// Returns the toolchain, once it is ready to use.
pub fn provide(name: &str, wanted: &str) -> Result<Toolchain> {
    let wanted = Some(wanted.trim()).filter(|it| !it.is_empty());
    let wanted = wanted.unwrap_or("latest");
    let toolchain = services::ask(service::TOOLCHAIN, &[name, wanted]);
    let toolchain = toolchain.context(format_args!("provide {name} {wanted}"))?;
    install(&toolchain)?;
    Ok(toolchain)
}

pub fn install(toolchain: &Toolchain) -> Result<()> {
    let prefix = Path::new(&toolchain.prefix);
    let lock = File::create(format!("{HOME}/toolchain.lock"));
    let _lock =
        (lock.and_then(|lock| lock.lock().map(|()| lock))).context("lock the tool cache")?;
    // A Rust target is unpacked into its compiler's directory, so the mark is the archive's.
    let mark = prefix.with_file_name(format!("{}.unpacked", toolchain.archive));
    if mark.exists() {
        return Ok(());
    }
    let archive = zstd::Decoder::new(services::archive(&toolchain.archive)?);
    services::unpack(archive.context("read a toolchain")?, prefix)?;
    // conda's OpenSSL has its own list of authorities.
    for name in ["ssl/cacert.pem", "ssl/cert.pem"].map(|name| prefix.join(name)) {
        if fs::remove_file(&name).is_ok() {
            symlink(CA_FILE, name).context("link a file")?;
        }
    }
    match &*toolchain.name {
        "python" => add_pip(prefix)?,
        "java" => trust_the_recording(&java_home(toolchain))?,
        _ => {}
    }
    // The second is how the real set-up actions know a toolchain.
    let marks = [mark, prefix.with_extension("complete")];
    (marks.iter().try_for_each(|mark| fs::write(mark, ""))).context("mark a toolchain")
}

pub fn java_home(java: &Toolchain) -> PathBuf {
    let home = Path::new(&java.prefix).join("lib/jvm");
    if home.join("bin").exists() {
        home
    } else {
        PathBuf::from(&java.prefix)
    }
}

/// As on a hosted runner, it is the newest pip, if the index can be reached.
fn add_pip(prefix: &Path) -> Result<()> {
    let python = || {
        let mut command = Command::new(prefix.join("bin/python"));
        command.current_dir("/").args(["-E", "-s", "-m"]);
        command
    };
    output(python().args(["ensurepip", "--default-pip"]))?;
    let upgrade = [
        "pip",
        "install",
        "--upgrade",
        "--no-cache-dir",
        "--retries=0",
        "pip",
    ];
    let _ = output(python().args(upgrade).env("PIP_CERT", CA_FILE));
    Ok(())
}

/// A JVM prefers this file to its own list of authorities.
fn trust_the_recording(home: &Path) -> Result<()> {
    let directories = ["lib/security", "jre/lib/security"].map(|path| home.join(path));
    for directory in directories.iter().filter(|directory| directory.exists()) {
        symlink(JAVA_STORE, directory.join("jssecacerts")).context("link a file")?;
    }
    Ok(())
}
