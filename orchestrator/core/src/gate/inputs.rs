//! The files that a prepared layer depends on. Setup does not run on a patch, so a patch that
//! changes one of them cannot be verified in full.

use super::change::Base;
use super::patterns::Patterns;
use super::scripts::Scripts;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Lists {
    inputs: Vec<String>,
    named: Vec<String>,
    migrations: Vec<String>,
    migrators: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct LayerInputs {
    patterns: Patterns,
    /// What setup executes.
    scripts: Scripts,
}

impl LayerInputs {
    /// Whether an operator's own patterns can be used.
    pub fn validate(patterns: &[String]) -> Result<(), String> {
        Patterns::new(patterns).map(drop)
    }

    /// With no `setup`, nothing is an input. `more` are the operator's own patterns.
    pub fn new(setup: &[String], more: &[String], base: &dyn Base) -> Result<Self, String> {
        let lists: Lists = toml::from_str(include_str!("../../../../policies/layer.toml"))
            .map_err(|error| error.to_string())?;
        let mut patterns = match setup {
            [] => Vec::new(),
            _ => [&lists.inputs, more].concat(),
        };
        let is_data = Patterns::new(&lists.named)?;
        let is_gap = |c: char| c.is_whitespace() || "\"'=;&|<>()".contains(c);
        let words = setup.iter().flat_map(|command| command.split(is_gap));
        // A command's directory is not followed, so a name stands for every path that ends in it.
        let named = words
            .map(|word| word.trim_start_matches("/work/repo/"))
            .map(|word| word.trim_start_matches("../").trim_start_matches("./"))
            .filter(|word| is_data.matches(word.as_bytes()))
            .map(|word| format!("**/{word}"));
        patterns
            .extend(named.filter(|pattern| Self::validate(std::slice::from_ref(pattern)).is_ok()));
        if lists
            .migrators
            .iter()
            .any(|word| setup.concat().contains(word))
        {
            patterns.extend(lists.migrations);
        }
        let commands: Vec<_> = setup.iter().map(String::as_str).collect();
        Ok(Self {
            patterns: Patterns::new(&patterns)?,
            scripts: Scripts::executed_by(&commands, base),
        })
    }

    pub fn contains(&self, path: &[u8]) -> bool {
        self.patterns.matches(path) || self.scripts.contains(path)
    }
}
