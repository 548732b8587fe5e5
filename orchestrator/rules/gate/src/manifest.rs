//! Manifests that also configure the check. Opting in to a manifest, say to bump a dependency,
//! must not open its test-runner, linter and type-checker sections.

use std::collections::BTreeMap;

use serde_json::Value;

use super::change::{Change, Entry};
use super::path::{fold, split_name};
use super::patterns::text;
use super::rejection::Reason;

/// A manifest's name, its parser, and the dotted keys that belong to the measure.
type Format = (&'static str, fn(&str) -> Option<Value>, &'static str);

const FORMATS: &[Format] = &[
    (
        "pyproject.toml",
        from_toml,
        "tool.pytest tool.tox tool.coverage tool.ruff tool.flake8 tool.pylint tool.black \
         tool.isort tool.bandit tool.codespell tool.mypy tool.pyright tool.basedpyright tool.ty \
         tool.pyrefly tool.hatch.envs tool.pdm.scripts tool.poe project.entry-points.pytest11",
    ),
    (
        "setup.cfg",
        from_ini,
        "tool:pytest pytest nosetests aliases tox testenv coverage flake8 pycodestyle pydocstyle \
         pylint isort mypy",
    ),
    (
        "package.json",
        from_json,
        "scripts jest mocha ava tap nyc c8 eslintConfig eslintIgnore prettier stylelint xo standard",
    ),
    (
        "deno.json",
        from_json,
        "tasks test lint fmt compilerOptions exclude",
    ),
    ("composer.json", from_json, "scripts"),
    (
        "cargo.toml",
        from_toml,
        "test lints lib.test lib.doctest lib.harness package.autotests profile.test \
         workspace.lints workspace.default-members workspace.exclude",
    ),
];

pub(super) fn check(change: &Change) -> Result<(), Reason> {
    let name = fold(split_name(&change.path).1);
    let Some((_, parse, keys)) = FORMATS.iter().find(|format| format.0 == name) else {
        return Ok(());
    };
    let read = |entry: &Option<Entry>| match entry {
        Some(entry) => parse(&text(&entry.content)),
        None => Some(Value::Null),
    };
    // A tool may read a file that this parser cannot, so an unreadable manifest is refused.
    let new = read(&change.new).ok_or(Reason::RunnerConfiguration)?;
    let old = read(&change.old).unwrap_or_default();
    let changed = keys.split_whitespace().find(|key| {
        let pointer = format!("/{}", key.replace('.', "/"));
        old.pointer(&pointer) != new.pointer(&pointer)
    });
    changed.map_or(Ok(()), |key| Err(Reason::RunnerSection(key.to_owned())))
}

fn from_json(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok()
}

fn from_toml(text: &str) -> Option<Value> {
    toml::from_str(text).ok()
}

/// Each tool's lines, with sections such as `[mypy-pkg.*]` and `[coverage:run]` under the tool.
fn from_ini(text: &str) -> Option<Value> {
    let mut tools: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    let mut tool = "";
    for line in text.split(['\n', '\r']).filter(|l| !l.trim().is_empty()) {
        if let Some((section, _)) = line.strip_prefix('[').and_then(|l| l.split_once(']')) {
            tool = match section {
                "tool:pytest" => section,
                _ => section.split([':', '-', '.']).next()?,
            };
        }
        tools.entry(tool).or_default().push(line);
    }
    serde_json::to_value(tools).ok()
}
