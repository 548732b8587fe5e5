//! As much of `rustup` as jobs use, over toolchains from the tool cache.

use super::{old_cargo, path_with};
use crate::act::SCRATCH;
use crate::process::{exec, read_text, write};
use crate::toolchain;
use healhost_base::{Error, Result};
use healhost_jobs::recording::Toolchain;
use std::ffi::OsString;
use std::process::Command;
use std::{env, fs};

pub const PROXIES: [&str; 7] = [
    "cargo",
    "cargo-clippy",
    "cargo-fmt",
    "clippy-driver",
    "rustc",
    "rustdoc",
    "rustfmt",
];
const HOST: &str = "x86_64-unknown-linux-gnu";
/// rustup's options that take a value.
const WITH_VALUE: [&str; 7] = [
    "--component",
    "--path",
    "--profile",
    "--target",
    "--toolchain",
    "-c",
    "-t",
];

/// A choice of toolchain that lasts for the rest of the job.
#[derive(Debug, Clone, Copy)]
pub enum Choice {
    /// The repository's `rust-toolchain` file wins over it.
    Default,
    Override,
}

impl Choice {
    pub fn set(self, name: &str) -> Result<()> {
        write(format!("{SCRATCH}/rust-{self:?}"), name)
    }

    fn get(self) -> Option<String> {
        fs::read_to_string(format!("{SCRATCH}/rust-{self:?}")).ok()
    }
}

/// The name of the toolchain that a command in the current directory gets.
pub fn active() -> String {
    (env::var("RUSTUP_TOOLCHAIN").ok())
        .or_else(|| Choice::Override.get())
        .or_else(named_by_file)
        .or_else(|| Choice::Default.get())
        .unwrap_or_else(|| "stable".to_owned())
}

/// Every toolchain has rustfmt and Clippy, so only targets need adding.
pub fn install(name: &str, targets: &str) -> Result<Toolchain> {
    let rust = toolchain::provide("rust", name.trim_end_matches(HOST).trim_end_matches('-'))?;
    let targets = targets.split([',', ' ', '\n']);
    for target in targets.filter(|target| !["", HOST].contains(target)) {
        toolchain::provide(&format!("rust-std-{target}"), &rust.version)?;
    }
    Ok(rust)
}

/// Runs one of a toolchain's programs.
pub fn proxy(program: &str, arguments: &[OsString]) -> Result<u8> {
    let chosen = arguments
        .first()
        .and_then(|it| it.to_str()?.strip_prefix('+'));
    let name = chosen.map_or_else(active, str::to_owned);
    run_with(&name, program, &arguments[usize::from(chosen.is_some())..])
}

pub fn run(arguments: &[OsString]) -> Result<u8> {
    let texts: Vec<_> = arguments.iter().map(|it| it.to_string_lossy()).collect();
    let (mut words, mut targets, mut chosen) = (Vec::new(), String::new(), None);
    let mut rest = texts.iter().map(|text| &**text);
    while let Some(word) = rest.next() {
        let (option, value) = word.split_once('=').unzip();
        let option = option.unwrap_or(word);
        if words == ["run"] && !word.starts_with('-') {
            let command = &arguments[arguments.len() - rest.len()..];
            return run_with(word, "env", command);
        } else if WITH_VALUE.contains(&option) {
            let value = value.or_else(|| rest.next()).unwrap_or_default();
            match option {
                "--target" | "-t" => targets += &format!(",{value}"),
                "--toolchain" => chosen = Some(value.to_owned()),
                _ => {}
            }
        } else if let Some(name) = word.strip_prefix('+') {
            chosen = Some(name.to_owned());
        } else if !word.starts_with('-') {
            words.push(word);
        }
    }
    let name = chosen.unwrap_or_else(active);
    match words[..] {
        ["default", name] => Choice::Default.set(name)?,
        ["override", "set" | "add", name] => Choice::Override.set(name)?,
        ["target", "add" | "install", ref added @ ..] => drop(install(&name, &added.join(","))?),
        ["which", program] => println!("{}/bin/{program}", install(&name, "")?.prefix),
        ["toolchain", "install" | "add" | "update", ref names @ ..]
        | ["install" | "update", ref names @ ..] => {
            for name in names {
                println!("{name}-{HOST} is {}", install(name, &targets)?.version);
            }
        }
        ["show", ..] | ["default"] | ["toolchain", "list"] => println!("{name}-{HOST} (default)"),
        [] => println!("rustup 1.28.0 (healhost)"),
        // Every toolchain has its components, and no setting of rustup's matters here.
        [
            "component" | "set" | "self" | "check" | "target" | "override" | "uninstall",
            ..,
        ]
        | ["toolchain", "remove" | "uninstall", ..] => {}
        _ => {
            let why = format!("healhost's rustup cannot `{}`", words.join(" "));
            return Err(Error::Declined(why));
        }
    }
    Ok(0)
}

fn run_with(name: &str, program: &str, arguments: &[OsString]) -> Result<u8> {
    let mut command = Command::new(program);
    let rust = install(name, "")?;
    command.env("PATH", path_with(&rust.prefix));
    if program == "cargo" && old_cargo::is_old(&rust.version) {
        old_cargo::prepare(&mut command, arguments)?;
    }
    if name.starts_with("nightly") {
        // A release stands in for it, and this lets that take unstable features.
        command.env("RUSTC_BOOTSTRAP", "1");
    }
    exec(command.env("RUSTUP_TOOLCHAIN", name).args(arguments))
}

fn named_by_file() -> Option<String> {
    let directory = env::current_dir().ok()?;
    let names = ["rust-toolchain", "rust-toolchain.toml"];
    let mut paths = (directory.ancestors()).flat_map(|it| names.map(|name| it.join(name)));
    let text = paths.find_map(read_text)?;
    match toml::from_str::<toml::Value>(&text) {
        Ok(file) => Some(file.get("toolchain")?.get("channel")?.as_str()?.to_owned()),
        Err(_) => Some(text.trim().to_owned()),
    }
}
