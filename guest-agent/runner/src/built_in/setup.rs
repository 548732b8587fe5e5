//! The set-up actions. Each takes the inputs that choose a version, and ignores those for caches.

use super::run_script;
use super::version_files::{runtime, version_from};
use crate::process::{output, read_text};
use crate::toolchain;
use crate::tools::rustup::{self, Choice};
use crate::tools::{packages, uv};
use crate::workflow_files::{add_path, input, is_on, set_output, set_variable};
use healhost_base::{Context, Error, Result};
use healhost_jobs::recording::Toolchain;
use healhost_protocol::layout::HOME;
use std::env;
use std::path::Path;
use std::process::Command;

const MANIFEST: &str = "package.json";

pub fn python() -> Result<()> {
    let Some(python) = set_up("python", &[".python-version"])? else {
        return Ok(());
    };
    let names = ["pythonLocation", "Python_ROOT_DIR", "Python3_ROOT_DIR"];
    for name in names.iter().filter(|_| updates_environment()) {
        set_variable(name, &python.prefix)?;
    }
    set_output("python-path", format!("{}/bin/python", python.prefix))
}

pub fn node() -> Result<()> {
    set_up("node", &[]).map(drop)
}

pub fn go() -> Result<()> {
    set_up("go", &[])?;
    add_path(format!("{HOME}/go/bin"))
}

pub fn java() -> Result<()> {
    let Some(java) = set_up("java", &[".java-version"])? else {
        return Ok(());
    };
    let home = toolchain::java_home(&java);
    set_output("path", &home)?;
    let major = java.version.split('.').next().unwrap_or_default();
    set_variable(&format!("JAVA_HOME_{major}_X64"), &home)?;
    set_variable("JAVA_HOME", &home)
}

pub fn ruby() -> Result<()> {
    let directory = input("working-directory").unwrap_or_else(|| ".".to_owned());
    env::set_current_dir(directory).context("enter the working directory")?;
    let ruby = set_up("ruby", &[".ruby-version", ".tool-versions", "mise.toml"])?;
    if ruby.is_none() || !is_on("bundler-cache") {
        return Ok(());
    }
    run_script("bundle install")
}

/// One action takes the toolchain's name as its own reference.
pub fn rust(reference: &str) -> Result<()> {
    let is_toolchain = ["stable", "beta", "nightly", "1."]
        .iter()
        .any(|it| reference.starts_with(it));
    let named = (input("toolchain").or(input("rust-version")))
        .or(is_toolchain.then(|| reference.to_owned()));
    let name = named.clone().unwrap_or_else(rustup::active);
    // Of several, the last is the one to use.
    let name = name.rsplit(',').next().unwrap_or_default().trim();
    let targets = ["target", "targets"].map(|it| input(it).unwrap_or_default());
    let rust = rustup::install(name, &targets.join(","))?;
    if named.is_some() {
        Choice::Default.set(name)?;
    }
    if is_on("override") {
        Choice::Override.set(name)?;
    }
    announce(&rust);
    set_output("name", name)?;
    (["cachekey", "rustc_hash"].iter()).try_for_each(|it| set_output(it, &rust.version))
}

pub fn strict_rust() -> Result<()> {
    // An empty input, unlike a missing one, leaves the flags alone.
    let flags = env::var("INPUT_RUSTFLAGS").unwrap_or_else(|_| "-D warnings".to_owned());
    if env::var_os("RUSTFLAGS").is_none() && !flags.is_empty() {
        set_variable("RUSTFLAGS", flags)?;
    }
    rust("")?;
    let named = input("toolchain").filter(|_| input("override").is_none());
    let last = named.as_ref().and_then(|names| names.rsplit(',').next());
    last.map_or(Ok(()), |name| Choice::Override.set(name.trim()))
}

pub fn gradle() -> Result<()> {
    let gradle = match input("gradle-version").filter(|version| version != "wrapper") {
        Some(version) => {
            let programs = toolchain::provide("gradle", &version)?.prefix + "/bin";
            add_path(&programs)?;
            programs + "/gradle"
        }
        None => "./gradlew".to_owned(),
    };
    let Some(arguments) = input("arguments") else {
        return Ok(());
    };
    let directory = input("build-root-directory").unwrap_or_else(|| ".".to_owned());
    env::set_current_dir(directory).context("enter the build's directory")?;
    run_script(&format!("{gradle} {}", arguments.replace('\n', " ")))
}

pub fn uv(action_version: Option<u32>) -> Result<()> {
    let programs = uv::install(input("version").or(input("uv-version")).as_deref())?;
    add_path(&programs)?;
    let python = input("python-version");
    if let Some(version) = &python {
        announce(&toolchain::provide("python", version)?);
        set_variable("UV_PYTHON", version)?;
    }
    // Version 5 of the action did this for any job that named a Python.
    if is_on("activate-environment") || python.is_some() && action_version == Some(5) {
        let mut uv = Command::new(programs.join("uv"));
        output(uv.arg("venv").envs(python.map(|it| ("UV_PYTHON", it))))?;
        let environment = std::path::absolute(".venv").context("find the environment")?;
        set_variable("VIRTUAL_ENV", &environment)?;
        add_path(environment.join("bin"))?;
    }
    Ok(())
}

pub fn pnpm() -> Result<()> {
    install_pnpm(
        "pnpm",
        &input("package_json_file").unwrap_or(MANIFEST.to_owned()),
    )?;
    match input("run_install").as_deref() {
        None | Some("false" | "null") => Ok(()),
        Some(_) => run_script("pnpm install --recursive"),
    }
}

pub fn pnpm_with_runtime() -> Result<()> {
    let manifest = input("package-json-file").unwrap_or(MANIFEST.to_owned());
    // This build has a Node of its own, so the job's may be of any age.
    install_pnpm("@pnpm/exe", &manifest)?;
    match runtime(input("runtime"), &read_text(&manifest).unwrap_or_default()) {
        Some((name, version)) if name == "node" => {
            let node = toolchain::provide("node", version.as_deref().unwrap_or("lts"))?;
            announce(&node);
            add_path(format!("{}/bin", node.prefix))?;
        }
        Some((name, version)) => {
            add_path(packages::from_npm(&name, version.as_deref())?)?;
        }
        None => {}
    }
    if input("install").is_some() && !is_on("install") || !Path::new(&manifest).exists() {
        return Ok(());
    }
    // Otherwise pnpm would download the runtime that the manifest names.
    run_script("pnpm install --no-runtime")
}

fn install_pnpm(package: &str, manifest: &str) -> Result<()> {
    let version = input("version").or_else(|| version_from(manifest, "pnpm"));
    let programs = packages::from_npm(package, version.as_deref())?;
    add_path(&programs)?;
    set_variable("PNPM_HOME", &programs)
}

pub fn poetry() -> Result<()> {
    let version = input("version").or(input("poetry-version"));
    add_path(packages::from_pypi("poetry", version.as_deref())?)?;
    for setting in ["virtualenvs-create", "virtualenvs-in-project"] {
        if let Some(value) = input(setting) {
            let name = setting.to_uppercase().replace('-', "_");
            set_variable(&format!("POETRY_{name}"), value)?;
        }
    }
    set_variable("VENV", ".venv/bin/activate")
}

pub fn pdm() -> Result<()> {
    python()?;
    add_path(packages::from_pypi("pdm", input("version").as_deref())?)
}

pub fn bun() -> Result<()> {
    let file = input("bun-version-file").unwrap_or(MANIFEST.to_owned());
    let version = input("bun-version").or_else(|| version_from(&file, "bun"));
    add_path(packages::from_npm("bun", version.as_deref())?)
}

/// Puts each version that the step names on `PATH`, and returns the last, which comes first there.
/// With no version, the job keeps the one that it has.
fn set_up(name: &str, usual_files: &[&str]) -> Result<Option<Toolchain>> {
    let read = |file: &str| version_from(file, name);
    let given = input(&format!("{name}-version")).filter(|version| version != "default");
    let (given, file) = match given {
        Some(file) if usual_files.contains(&&*file) => (None, Some(file)),
        given => (given, input(&format!("{name}-version-file"))),
    };
    let versions = match (given, file) {
        (Some(versions), _) => Some(versions),
        (None, Some(file)) => {
            let missing = || Error::Declined(format!("{file} names no version of {name}"));
            Some(read(&file).ok_or_else(missing)?)
        }
        (None, None) => usual_files.iter().find_map(|file| read(file)),
    };
    let mut last = None;
    for version in versions.unwrap_or_default().lines() {
        let version = version.trim().trim_start_matches("ruby-");
        let toolchain = toolchain::provide(name, version)?;
        announce(&toolchain);
        if updates_environment() {
            add_path(format!("{}/bin", toolchain.prefix))?;
        }
        set_output(&format!("{name}-version"), &toolchain.version)?;
        last = Some(toolchain);
    }
    Ok(last)
}

/// An action turns this off to get a Python of its own, and leave the job's as it is.
fn updates_environment() -> bool {
    input("update-environment").is_none() || is_on("update-environment")
}

fn announce(Toolchain { name, version, .. }: &Toolchain) {
    println!("Set up {name} {version}");
}
