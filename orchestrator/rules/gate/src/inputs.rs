//! The inputs of a layer that are known before setup runs. The others are [measured](crate::layer).

use super::change::Base;
use super::patterns::Patterns;
use super::scripts::Scripts;
use serde::Deserialize;
use std::collections::BTreeSet;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Lists {
    inputs: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct LayerInputs {
    patterns: Patterns,
    /// One for each setup command.
    mentions: Vec<Mentions>,
}

/// The paths that one command may look for. They are needed because a trace does not show a search
/// for a file that is absent.
#[derive(Debug, Clone)]
struct Mentions {
    /// From the command itself, each as `/a/b/`.
    paths: BTreeSet<String>,
    /// Each word of the scripts that it executes.
    names: BTreeSet<String>,
}

impl Lists {
    fn bundled() -> Result<Self, String> {
        toml::from_str(include_str!("../../../../policies/layer.toml"))
            .map_err(|error| error.to_string())
    }
}

impl LayerInputs {
    /// Whether an operator's own patterns can be used.
    pub fn validate(patterns: &[String]) -> Result<(), String> {
        Patterns::new(patterns).map(drop)
    }

    /// With no `setup`, nothing is an input. `more` are the operator's own patterns.
    pub fn new(setup: &[String], more: &[String], base: &dyn Base) -> Result<Self, String> {
        let patterns = match setup {
            [] => Vec::new(),
            _ => [&Lists::bundled()?.inputs, more].concat(),
        };
        Ok(Self {
            patterns: Patterns::new(&patterns)?,
            mentions: setup.iter().map(|it| Mentions::of(it, base)).collect(),
        })
    }

    /// Every manifest, lockfile and version file, as a CI job may read them.
    pub fn manifests() -> Result<Self, String> {
        Ok(Self {
            patterns: Patterns::new(&Lists::bundled()?.inputs)?,
            mentions: Vec::new(),
        })
    }

    /// Whether `path` is a manifest, or matches one of the operator's patterns.
    pub fn contains(&self, path: &[u8]) -> bool {
        self.patterns.matches(path)
    }

    /// Whether the setup command with this index names `path` or a directory above it, or runs a
    /// script that holds its name.
    pub fn is_mentioned(&self, command: usize, path: &str) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path);
        // A command's directory is not followed, so a mention can match at any depth.
        let path = format!("/{path}/");
        self.mentions.get(command).is_some_and(|mentions| {
            mentions.names.contains(name) || mentions.paths.iter().any(|it| path.contains(it))
        })
    }
}

impl Mentions {
    fn of(command: &str, base: &dyn Base) -> Self {
        let mut paths = BTreeSet::new();
        let mut previous = "";
        for word in words(command) {
            let parts: Vec<_> = (word.trim_start_matches("/work/repo/").split('/'))
                .filter(|part| !matches!(*part, "" | "." | "..") && !part.starts_with('$'))
                .take_while(|part| !part.contains(['*', '?', '[', '{']))
                .collect();
            if previous != "cd" && !parts.is_empty() {
                paths.insert(format!("/{}/", parts.join("/")));
            }
            previous = word;
        }

        let scripts = Scripts::executed_by(&[command], base);
        let mut names = BTreeSet::new();
        let executed = base.paths().iter().filter(|path| scripts.contains(path));
        for script in executed.filter_map(|path| base.read(path)) {
            let text = String::from_utf8_lossy(&script.content);
            let parts = words(&text).flat_map(|word| word.split('/'));
            names.extend(parts.map(str::to_owned));
        }
        Self { paths, names }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'`=,:;&|<>()".contains(c));
    words.filter(|word| !word.is_empty())
}
