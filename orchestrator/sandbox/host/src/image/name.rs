//! The names of the built-in images: a base and any add-ons, as in `default+codex`.

use healhost_base::{Error, Result};
use std::fmt;

pub const DEFAULT_IMAGE: &str = "default";
/// What CI jobs run on.
pub const RUNNER_IMAGE: &str = "ci-runner";
pub const BASES: [&str; 7] = [
    DEFAULT_IMAGE,
    "minimal",
    "python",
    "node",
    "rust",
    "go",
    RUNNER_IMAGE,
];
/// In the order that a stored image's name has them.
pub const ADDONS: [&str; 8] = [
    "claude-code",
    "chromium",
    "codex",
    "mini-swe-agent",
    "opencode",
    "postgresql",
    "typescript",
    "minimal-kernel",
];

/// It is displayed in the one spelling under which the image is stored.
pub struct BuiltInName {
    pub base: &'static str,
    pub addons: Vec<&'static str>,
}

impl BuiltInName {
    /// A name that starts with an add-on has the default base.
    pub fn parse(name: &str) -> Result<Self> {
        let mut parts = name.split('+').peekable();
        let base = BASES
            .into_iter()
            .find(|base| parts.next_if_eq(base).is_some());
        let wanted: Vec<_> = parts.collect();
        if let Some(part) = wanted.iter().find(|part| !ADDONS.contains(part)) {
            return Err(unknown(name, part));
        }
        let addons = ADDONS.into_iter().filter(|addon| wanted.contains(addon));
        Ok(Self {
            base: base.unwrap_or(DEFAULT_IMAGE),
            addons: addons.collect(),
        })
    }
}

impl fmt::Display for BuiltInName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.base)?;
        (self.addons.iter()).try_for_each(|addon| write!(out, "+{addon}"))
    }
}

/// Whether `word` starts with a letter or digit, and holds only those and `others`.
pub fn is_word(word: &str, others: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphanumeric())
        && (word.chars()).all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

/// Whether an image of this name could be stored: it is one ordinary component of a path.
pub fn is_storable(name: &str) -> bool {
    is_word(name, "-+._")
}

fn unknown(name: &str, part: &str) -> Error {
    let why = if BASES.contains(&part) {
        format!(": the base {part} can only come first")
    } else if part != name {
        format!(": {part:?} has no recipe")
    } else {
        String::new()
    };
    Error::InvalidInput(format!(
        "there is no image {name:?}{why}; a name is a base ({}), \
         then any add-ons ({}), joined by +",
        BASES.join(", "),
        ADDONS.join(", ")
    ))
}
