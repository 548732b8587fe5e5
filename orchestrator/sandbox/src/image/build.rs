//! Runs `rootfs/build.sh` on a recipe.

use super::manifest::{ARTEFACTS, Manifest};
use crate::initramfs::Archive;
use crate::lifeline::Tethered;
use crate::{Doing, Error, Result, program};
use healhost_protocol::layout;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, io};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe::Receiver;

const SCRIPT: &str = include_str!("../../../../rootfs/build.sh");
const TOOLS: [(&str, &str); 4] = [
    ("mmdebstrap", "mmdebstrap"),
    ("mkfs.erofs", "erofs-utils"),
    ("zstd", "zstd"),
    ("xz", "xz-utils"),
];
/// The only variables that the build inherits, since whatever it sees can end up in the image.
const INHERITED: [&str; 4] = [
    "HEALHOST_DEBIAN_MIRROR",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Recipe {
    suite: String,
    packages: Vec<String>,
    kernel: String,
    modules: Vec<String>,
    env: BTreeMap<String, String>,
}

/// Builds in `scratch`, and leaves the artefacts and their manifest in the new directory `out`.
pub async fn run(
    name: &str,
    recipe: &str,
    scratch: &Path,
    out: &Path,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<Manifest> {
    let recipe: Recipe = toml::from_str(recipe).doing("read the recipe")?;
    for (tool, package) in TOOLS {
        program::require(tool, package)?;
    }
    let mut command = Command::new(program::require("unshare", "util-linux")?);
    command.args(["--mount-proc", "bash", "-c", SCRIPT, "build.sh"]);
    command.current_dir(scratch).env_clear();
    command.envs(
        INHERITED
            .iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?))),
    );
    command.envs([
        ("PATH", program::SYSTEM_PATH),
        ("SUITE", &recipe.suite),
        ("PACKAGES", &recipe.packages.join(" ")),
        ("KERNEL", &recipe.kernel),
        ("MODULES", &recipe.modules.join(" ")),
        ("GATEWAY", &layout::GATEWAY.to_string()),
        ("WORKER_ID", &layout::WORKER_ID.to_string()),
        ("WORKER_HOME", layout::HOME),
    ]);
    if let Some(complaint) = follow(command, progress)
        .await
        .doing("run the image build")?
    {
        return Err(Error::Fault(format!(
            "cannot build image {name}: {complaint}"
        )));
    }
    progress("writing the manifest");
    collect(scratch, out).doing("collect the image's files")?;
    Manifest::create(out, name, recipe.env)
}

/// Shows the script's progress until it ends. If it fails, returns its first error or last line.
async fn follow(
    mut command: Command,
    progress: &(dyn Fn(&str) + Sync),
) -> io::Result<Option<String>> {
    let (reader, writer) = io::pipe()?;
    command.stdout(writer.try_clone()?).stderr(writer);
    let mut script = Tethered::spawn(command, || Ok(()))?;
    let mut lines = BufReader::new(Receiver::from_owned_fd(reader.into())?).split(b'\n');
    let (mut first_error, mut last_line) = (None, String::new());
    while let Some(line) = lines.next_segment().await? {
        last_line = String::from_utf8_lossy(&line).into_owned();
        match last_line.split_at_checked(3) {
            Some(("I: ", step)) if step.ends_with("...") && !step.contains('/') => {
                progress(step.trim_end_matches('.'));
            }
            Some(("E: ", error)) => drop(first_error.get_or_insert_with(|| error.to_owned())),
            _ => {}
        }
    }
    loop {
        match script.status() {
            Some(status) if status.success() => return Ok(None),
            Some(_) => return Ok(first_error.or(Some(last_line))),
            None => tokio::time::sleep(Duration::from_millis(5)).await,
        }
    }
}

fn collect(scratch: &Path, out: &Path) -> io::Result<()> {
    let mut archive = Archive::default();
    archive.console()?;
    archive.directory(layout::MODULES)?;
    for module in fs::read_dir(scratch.join("modules"))? {
        let module = module?;
        let path = format!("{}/{}", layout::MODULES, module.file_name().display());
        archive.file(&path, &fs::read(module.path())?)?;
    }
    fs::write(scratch.join("initramfs"), archive.finish()?)?;
    fs::create_dir(out)?;
    for artefact in ARTEFACTS {
        fs::rename(scratch.join(artefact), out.join(artefact))?;
    }
    Ok(())
}
