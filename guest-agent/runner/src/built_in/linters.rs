//! The actions of linters. The real ones ask the forge's API for a release, or send it their findings.

use super::run_script;
use super::version_files::version_from;
use crate::process::{exec, read_text};
use crate::toolchain;
use crate::tools::packages;
use crate::workflow_files::{add_path, input, is_on, set_variable};
use healhost_base::{Context, Result};
use serde_json::Value;
use std::env;
use std::path::Path;
use std::process::Command;

const GOLANGCI_LINT: &str = "golangci-lint";
/// The real action sets this, and a failure here must read as it does in CI's log.
const RUFF_FORMAT: (&str, &str) = ("RUFF_OUTPUT_FORMAT", "github");

pub fn ruff(action_version: Option<u32>) -> Result<()> {
    let sources = input("src").unwrap_or_else(|| ".".to_owned());
    let first = Path::new(sources.split_whitespace().next().unwrap_or_default());
    let nearest = || {
        let mut projects = first.ancestors().map(|it| it.join("pyproject.toml"));
        let reads_the_project = action_version.is_none_or(|it| it >= 3);
        projects.find(|path| reads_the_project && path.exists())
    };
    let declared = || {
        let path = input("version-file").map(Into::into).or_else(nearest)?;
        ruff_version(&read_text(path)?)
    };
    let programs = packages::from_pypi("ruff", input("version").or_else(declared).as_deref())?;
    add_path(&programs)?;
    set_variable(RUFF_FORMAT.0, RUFF_FORMAT.1)?;
    let arguments = words(input("args").as_deref().unwrap_or("check"))?;
    // The shell only expands the sources' wildcards.
    let mut shell = Command::new("/bin/bash");
    shell.args(["-O", "globstar", "-c", r#"exec "$@" $0"#, &sources]);
    shell.envs([RUFF_FORMAT]);
    exec(shell.arg(programs.join("ruff")).args(arguments))
}

pub fn clippy() -> Result<()> {
    let mut cargo = Command::new("cargo");
    cargo.args(input("toolchain").map(|name| format!("+{name}")));
    exec((cargo.arg("clippy")).args(words(&input("args").unwrap_or_default())?))
}

pub fn biome() -> Result<()> {
    let directory = input("working-dir").unwrap_or_else(|| ".".to_owned());
    let declared = || biome_version(&|name| read_text(Path::new(&directory).join(name)));
    let version = input("version").or_else(declared);
    add_path(packages::from_npm("@biomejs/biome", version.as_deref())?)
}

/// With `only-new-issues` it reports them all, as the real action does if the forge gives no diff.
pub fn golangci_lint(action_version: Option<u32>) -> Result<()> {
    let directory = input("working-directory");
    env::set_current_dir(directory.as_deref().unwrap_or(".")).context("enter its directory")?;
    if input("install-mode").as_deref() != Some("none") {
        let in_file = || version_from(&input("version-file")?, GOLANGCI_LINT);
        let in_module = || golangci_lint_version(&read_text("go.mod")?);
        let version = input("version").or_else(in_module).or_else(in_file);
        // The action is made for version 2 of the linter since its own version 7.
        let is_old = action_version.is_some_and(|it| it < 7);
        let latest = if is_old { "1" } else { "latest" };
        let version = version.as_deref().filter(|it| *it != "latest");
        let linter = toolchain::provide(GOLANGCI_LINT, version.unwrap_or(latest))?;
        add_path(format!("{}/bin", linter.prefix))?;
    }
    let lint = format!(
        "{GOLANGCI_LINT} run {}",
        input("args").unwrap_or_default().replace('\n', " ")
    );
    if is_on("install-only") {
        Ok(())
    } else if input("experimental").is_some_and(|it| it.contains("automatic-module-directories")) {
        run_script(&format!(
            "shopt -s globstar; for module in **/go.mod; do
                [[ /$module =~ /(vendor|node_modules|dist)/ ]] || (cd \"${{module%go.mod}}.\" && {lint})
            done"
        ))
    } else {
        run_script(&lint)
    }
}

/// Where `go.mod` requires the linter as a tool.
fn golangci_lint_version(module: &str) -> Option<String> {
    let (_, rest) = module.split_once("/golangci/golangci-lint/v2 v")?;
    rest.split_whitespace().next().map(str::to_owned)
}

fn words(arguments: &str) -> Result<Vec<String>> {
    let words = shlex::split(arguments).ok_or("a quote is not closed");
    words.context("read the action's args")
}

/// `text` is a `pyproject.toml`, a `uv.lock` or a list of requirements.
fn ruff_version(text: &str) -> Option<String> {
    let Ok(document) = toml::from_str::<Value>(text) else {
        return text.lines().find_map(ruff_requirement);
    };
    let tables = ["project", "dependency-groups", "package"].map(|key| &document[key]);
    let poetrys = ["group", "dependencies"].map(|key| &document["tool"]["poetry"][key]);
    tables.into_iter().chain(poetrys).find_map(find_ruff)
}

fn find_ruff(value: &Value) -> Option<String> {
    match value {
        Value::String(requirement) => ruff_requirement(requirement),
        Value::Array(items) => items.iter().find_map(find_ruff),
        Value::Object(_) if value["name"] == "ruff" => Some(value["version"].as_str()?.to_owned()),
        Value::Object(table) => match value["ruff"].as_str() {
            Some(range) => Some(range.to_owned()),
            None => table.values().find_map(find_ruff),
        },
        _ => None,
    }
}

fn ruff_requirement(line: &str) -> Option<String> {
    let range = line.trim().strip_prefix("ruff")?;
    let range = range.split([';', '#', '\\']).next()?.replace(' ', "");
    Some(range).filter(|range| range.starts_with(['<', '>', '=', '~', '!']))
}

/// The locked version, or else the manifest's range, or else that of the configuration's schema.
fn biome_version(read: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    let in_json = |name: &str, places: &[&str]| {
        let document: Value = serde_json::from_str(&read(name)?).ok()?;
        (places.iter()).find_map(|place| Some(document.pointer(place)?.as_str()?.to_owned()))
    };
    let after = |name: &str, lead: &str| {
        let text = read(name)?;
        let rest = text.split_once(lead)?.1;
        let version = rest.split(|c: char| !c.is_ascii_digit() && c != '.').next();
        version.filter(|it| !it.is_empty()).map(str::to_owned)
    };
    let locked = ["/packages/node_modules~1@biomejs~1biome/version"];
    let declared = [
        "/devDependencies/@biomejs~1biome",
        "/dependencies/@biomejs~1biome",
    ];
    let schema = |name| after(name, "biomejs.dev/schemas/");
    in_json("package-lock.json", &locked)
        .or_else(|| after("pnpm-lock.yaml", "@biomejs/biome@"))
        .or_else(|| after("bun.lock", "@biomejs/biome@"))
        // Yarn names Biome by its range, but its programs by their version.
        .or_else(|| after("yarn.lock", "@biomejs/cli-linux-x64@npm:"))
        .or_else(|| after("yarn.lock", "@biomejs/cli-linux-x64@"))
        .or_else(|| in_json("package.json", &declared))
        .or_else(|| ["biome.json", "biome.jsonc"].into_iter().find_map(schema))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ruff_has_the_version_that_the_project_asks_for() {
        for (text, version) in [
            ("ruff-lsp==1\r\nruff == 0.4.1  # ours\r\n", "==0.4.1"),
            ("[project]\ndependencies = ['ruff>=0.4,<0.5']", ">=0.4,<0.5"),
            ("[dependency-groups]\ndev = ['a', 'ruff~=0.9.1']", "~=0.9.1"),
            (
                "[tool.poetry.group.a.dependencies]\nruff = '^0.3.1'",
                "^0.3.1",
            ),
            (
                "[[package]]\nname = 'a'\ndependencies = [{name = 'ruff'}]\n\
                 [[package]]\nname = 'ruff'\nversion = '0.8.0'",
                "0.8.0",
            ),
            ("[project]\ndependencies = ['ruff']\n[tool.ruff]\na = 1", ""),
        ] {
            assert_eq!(ruff_version(text).unwrap_or_default(), version, "{text}");
        }
    }

    #[test]
    fn biome_has_the_locked_version_before_any_other() {
        let files = [
            ("pnpm-lock.yaml", "packages:\n  '@biomejs/biome@1.9.4':\n"),
            ("yarn.lock", "\"@biomejs/cli-linux-x64@npm:1.9.3\":\n"),
            (
                "package.json",
                r#"{"devDependencies": {"@biomejs/biome": "^1.9.0"}}"#,
            ),
            (
                "biome.jsonc",
                r#"{"$schema": "https://biomejs.dev/schemas/1.8.0/schema.json"}"#,
            ),
        ];
        for (gone, version) in ["1.9.4", "1.9.3", "^1.9.0", "1.8.0"]
            .into_iter()
            .enumerate()
        {
            let read = |name: &str| Some(files[gone..].iter().find(|it| it.0 == name)?.1.into());
            assert_eq!(biome_version(&read).as_deref(), Some(version));
        }
    }
}
