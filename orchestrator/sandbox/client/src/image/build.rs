//! Runs `rootfs/fetch.sh` on each add-on of a recipe, then `rootfs/build.sh`.

use super::kernel;
use super::manifest::{ARTEFACTS, Manifest};
use super::recipe::{Addon, Recipe, Source};
use super::steps;
use crate::initramfs::Archive;
use crate::lifeline::Tethered;
use crate::program;
use healhost_base::{Context, Result, Store};
use healhost_protocol::layout;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, io};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe::Receiver;

const FETCH: &str = include_str!("../../../../../rootfs/fetch.sh");
const BOOTSTRAP: &str = include_str!("../../../../../rootfs/bootstrap.sh");
const BUILD: &str = include_str!("../../../../../rootfs/build.sh");
const TOOLS: [(&str, &str); 4] = [
    ("mmdebstrap", "mmdebstrap"),
    ("mkfs.erofs", "erofs-utils"),
    ("zstd", "zstd"),
    ("xz", "xz-utils"),
];
/// The only variables that a bootstrap inherits, since whatever it sees can end up in the image.
const INHERITED: [&str; 4] = [
    "HEALHOST_DEBIAN_MIRROR",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// Builds in `scratch`, and leaves the artefacts and their manifest in the new directory `out`.
pub async fn run(
    recipe: &Recipe,
    store: &Store,
    scratch: &Path,
    out: &Path,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<Manifest> {
    for (tool, package) in TOOLS {
        program::require(tool, package)?;
    }
    let mut scripts = Vec::new();
    for addon in &recipe.addons {
        scripts.push(fetch(addon, &scratch.join("addons").join(addon.name))?);
    }
    steps::write(recipe, &scratch.join("steps"))?;
    scripts.push(build(recipe, scratch)?);
    if recipe.kernel == kernel::MINIMAL {
        kernel::provide(store, scratch, progress).await?;
    }
    for script in scripts {
        complete(script, &format!("build image {}", recipe.name), progress).await?;
    }
    progress("writing the manifest");
    collect(scratch, out).context("collect the image's files")?;
    Manifest::create(out, &recipe.name, recipe.env.clone())
}

/// A script with a `/proc` that matches the PID namespace which it will run in.
fn script(name: &str, text: &str, directory: &Path) -> Result<Command> {
    let mut command = Command::new(program::require("unshare", "util-linux")?);
    command.args(["--mount-proc", "bash", "-c", text, name]);
    command.current_dir(directory);
    Ok(command)
}

fn fetch(addon: &Addon, directory: &Path) -> Result<Command> {
    fs::create_dir_all(directory).context(format_args!("create {}", directory.display()))?;
    let mut command = script("fetch.sh", FETCH, directory)?;
    command.arg(addon.name).env("PATH", program::search_path());
    match &addon.source {
        Source::Npm {
            package,
            version,
            integrity,
            program,
        } => {
            program::require("npm", "npm")?;
            command.args(["npm", package, version, integrity, program]);
        }
        Source::Wheels {
            python,
            program,
            entry,
        } => {
            program::require("pip3", "python3-pip")?;
            command.args(["wheels", python, program, entry, addon.lock]);
        }
    }
    Ok(command)
}

/// A script that follows `rootfs/bootstrap.sh`, to install `packages` from the Debian `suite`.
pub fn bootstrap(text: &str, suite: &str, packages: &str, directory: &Path) -> Result<Command> {
    let mut command = script("build.sh", &[BOOTSTRAP, text].concat(), directory)?;
    command.env_clear().envs(
        INHERITED
            .iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?))),
    );
    command.envs([
        ("PATH", program::SYSTEM_PATH),
        ("SUITE", suite),
        ("PACKAGES", packages),
    ]);
    Ok(command)
}

fn build(recipe: &Recipe, scratch: &Path) -> Result<Command> {
    let mut command = bootstrap(BUILD, &recipe.suite, &recipe.packages.join(" "), scratch)?;
    let kernel_package = match recipe.kernel.as_str() {
        kernel::MINIMAL => "",
        package => package,
    };
    command.envs([
        ("KERNEL", kernel_package),
        ("MODULES", &recipe.modules.join(" ")),
        ("GATEWAY", &layout::GATEWAY.to_string()),
        ("WORKER_ID", &layout::WORKER_ID.to_string()),
        ("WORKER_HOME", layout::HOME),
    ]);
    Ok(command)
}

/// Runs a script whose purpose is `action`, and fails if it does.
pub async fn complete(
    script: Command,
    action: &str,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<()> {
    let ended = follow(script, progress).await;
    match ended.context("run the image build")? {
        Some(complaint) => Err(complaint).context(action),
        None => Ok(()),
    }
}

/// Shows the script's progress until it ends. If it fails, returns its first error or last line.
pub async fn follow(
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
