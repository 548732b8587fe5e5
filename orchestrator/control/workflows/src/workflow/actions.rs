//! Well-known actions, and what stands for each in a guest.

use super::expression::Scope;
use super::yaml::Node;
use crate::draft::{Draft, Phase};
use crate::language::Language;
use crate::mentions;
use crate::tools::add_script;
use healhost_shell::quote;

/// Actions that install a toolchain, and the input that names its version.
const TOOLCHAINS: [(&str, Language, &str); 7] = [
    ("actions/setup-python", Language::Python, "python-version"),
    ("astral-sh/setup-uv", Language::Python, "python-version"),
    ("actions/setup-node", Language::Node, "node-version"),
    ("actions/setup-go", Language::Go, "go-version"),
    ("dtolnay/rust-toolchain", Language::Rust, "toolchain"),
    ("actions-rs/toolchain", Language::Rust, "toolchain"),
    (
        "actions-rust-lang/setup-rust-toolchain",
        Language::Rust,
        "toolchain",
    ),
];
/// Words in the names of actions that a check can do without. A package manager is installed when
/// a command first uses it.
const NEEDLESS: &[&str] = &[
    "cache",
    "sccache",
    "upload",
    "codecov",
    "coverallsapp",
    "harden",
    "pnpm",
    "poetry",
    "pdm",
];
const PUBLISHING: &[&str] = &["publish", "deploy", "release", "pages"];

pub fn add(draft: &mut Draft, scope: &Scope, uses: &str, with: &Node) -> Result<(), String> {
    let name = uses.split('@').next().unwrap_or(uses).to_lowercase();
    // Gitea also takes an action's whole URL.
    let name = name
        .strip_prefix("https://")
        .and_then(|url| url.split_once('/'))
        .map_or(&*name, |(_, name)| name);
    let input = |key| scope.text(&with.get(key)).map_err(|why| why.to_string());
    let or = |key, default: &str| input(key).map(|v| if v.is_empty() { default.into() } else { v });
    if let Some((_, language, key)) = TOOLCHAINS.iter().find(|(own, ..)| *own == name) {
        draft.languages.insert(*language);
        let mut version = input(key).unwrap_or_default();
        if uses.ends_with("@nightly") {
            version = "nightly".to_owned();
        }
        if !matches!(&*version, "" | "stable" | "3.x") {
            let language = language.image();
            draft.note(format!(
                "CI uses {language} {version}; the image's version may differ"
            ));
        }
        return Ok(());
    }
    let script = match name {
        "actions/checkout" => {
            if input("repository").is_ok_and(|other| !other.is_empty()) {
                draft.refusal = Some("it checks out another repository".to_owned());
            } else if with.find("path").is_some() {
                draft.note("CI checks out into a subdirectory, so check the paths");
            }
            return Ok(());
        }
        "actions/download-artifact" => {
            draft.refusal = Some("it needs another job's artifacts".to_owned());
            return Ok(());
        }
        "actions-rs/cargo" => format!("cargo {} {}", input("command")?, input("args")?),
        "pre-commit/action" => format!("pre-commit run {}", or("extra_args", "--all-files")?),
        "astral-sh/ruff-action" | "chartboost/ruff-action" => {
            format!(
                "pip install ruff\nruff {} {}",
                or("args", "check")?,
                or("src", ".")?
            )
        }
        "psf/black" => {
            format!(
                "pip install black\nblack {} {}",
                or("options", "--check --diff")?,
                or("src", ".")?
            )
        }
        "golangci/golangci-lint-action" => {
            let version = or("version", "latest")?;
            let major = if version.starts_with("v1") { "" } else { "/v2" };
            let tool =
                format!("github.com/golangci/golangci-lint{major}/cmd/golangci-lint@{version}");
            let directory = quote(&or("working-directory", ".")?);
            let args = input("args")?;
            format!(
                "cd {directory}\ngo install {}\ngolangci-lint run {args}",
                quote(&tool)
            )
        }
        "taiki-e/install-action" => {
            let tools = or("tool", uses.split_once('@').map_or("", |(_, tool)| tool))?;
            for tool in tools.split(',').map(str::trim) {
                let tool = if tool == "nextest" {
                    "cargo-nextest"
                } else {
                    tool
                };
                let install = format!("cargo install --root ~/.local --locked {}", quote(tool));
                draft.push(Phase::Setup, install);
            }
            return Ok(());
        }
        _ if mentions(name, PUBLISHING) && !name.starts_with("actions/upload") => {
            draft.refusal = Some(format!("it publishes, with {name}"));
            return Ok(());
        }
        _ if mentions(name, NEEDLESS) => return Ok(()),
        _ => return Err("healhost does not know that action".to_owned()),
    };
    add_script(draft, &script, "");
    Ok(())
}
