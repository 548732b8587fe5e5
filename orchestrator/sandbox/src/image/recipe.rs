//! What an image's name stands for: a base and any add-ons, as in `default+codex`.

use super::DEFAULT_IMAGE;
use crate::{Doing, Error, Result};
use serde::Deserialize;
use std::collections::BTreeMap;

macro_rules! rootfs {
    ($file:literal) => {
        include_str!(concat!("../../../../rootfs/", $file))
    };
}

const BASES: [(&str, &str); 1] = [(DEFAULT_IMAGE, rootfs!("default.toml"))];
/// Each add-on's name, recipe and lock file, in the order that a stored image's name has them.
const ADDONS: [(&str, &str, &str); 4] = [
    ("claude-code", rootfs!("addons/claude-code.toml"), ""),
    ("codex", rootfs!("addons/codex.toml"), ""),
    (
        "mini-swe-agent",
        rootfs!("addons/mini-swe-agent.toml"),
        rootfs!("addons/mini-swe-agent.lock"),
    ),
    ("opencode", rootfs!("addons/opencode.toml"), ""),
];

#[derive(Debug)]
pub struct Recipe {
    /// The same for every spelling of one image.
    pub name: String,
    pub base: Base,
    pub addons: Vec<Addon>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Base {
    pub suite: String,
    packages: Vec<String>,
    pub kernel: String,
    pub modules: Vec<String>,
    pub env: BTreeMap<String, String>,
}

/// One program from outside Debian, installed under `/opt`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Addon {
    #[serde(skip)]
    pub name: &'static str,
    #[serde(skip)]
    pub lock: &'static str,
    /// From Debian.
    #[serde(default)]
    packages: Vec<String>,
    pub source: Source,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "lowercase")]
pub enum Source {
    /// A package that holds a native program at the path `program`.
    Npm {
        package: String,
        version: String,
        integrity: String,
        program: String,
    },
    /// The wheels in the lock file, and a launcher that calls `entry`, a `module:function`.
    Wheels {
        python: String,
        program: String,
        entry: String,
    },
}

impl Recipe {
    /// A name that starts with an add-on has the default base.
    pub fn named(name: &str) -> Result<Self> {
        let mut parts = name.split('+').peekable();
        let chosen = parts.next_if_map(|part| base(part).ok_or(part));
        let (base_name, base_text) = chosen.unwrap_or(BASES[0]);
        let wanted: Vec<_> = parts.collect();
        let is_addon = |part: &str| ADDONS.iter().any(|(known, ..)| *known == part);
        if let Some(part) = wanted.iter().find(|part| !is_addon(part)) {
            return Err(unknown(name, part));
        }
        let mut recipe = Self {
            name: base_name.to_owned(),
            base: toml::from_str(base_text).doing(format_args!("read the recipe {base_name}"))?,
            addons: Vec::new(),
        };
        for (name, text, lock) in ADDONS {
            if wanted.contains(&name) {
                let addon = toml::from_str(text).doing(format_args!("read the add-on {name}"))?;
                recipe.addons.push(Addon {
                    name,
                    lock,
                    ..addon
                });
                recipe.name += &format!("+{name}");
            }
        }
        Ok(recipe)
    }

    /// The Debian packages of the base and the add-ons.
    pub fn packages(&self) -> Vec<String> {
        let mut packages = self.base.packages.clone();
        for addon in &self.addons {
            packages.extend_from_slice(&addon.packages);
            // Unlike `python3`, this package gives no new meaning to a name that a check uses.
            if let Source::Wheels { python, .. } = &addon.source {
                packages.push(format!("python{python}"));
            }
        }
        packages
    }
}

fn base(name: &str) -> Option<(&'static str, &'static str)> {
    BASES.into_iter().find(|(known, _)| *known == name)
}

fn unknown(name: &str, part: &str) -> Error {
    let why = match base(part) {
        Some(_) => format!(": the base {part} can only come first"),
        None if part != name => format!(": {part:?} has no recipe"),
        None => String::new(),
    };
    let bases = BASES.map(|(name, _)| name).join(", ");
    let addons = ADDONS.map(|(name, ..)| name).join(", ");
    Error::Unusable(format!(
        "there is no image {name:?}{why}; a name is a base ({bases}), \
         then any add-ons ({addons}), joined by +"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_image_has_one_name() {
        let name = |spelling| Recipe::named(spelling).unwrap().name;
        assert_eq!(name("default"), "default");
        assert_eq!(name("codex"), "default+codex");
        for spelling in ["default+codex+claude-code", "claude-code+codex+codex"] {
            assert_eq!(name(spelling), "default+claude-code+codex");
        }
    }

    #[test]
    fn a_bad_name_is_refused_with_its_bad_part() {
        for (name, words) in [
            ("", "no image \"\"; a name is a base (default)"),
            ("../codex", "add-ons (claude-code, codex, "),
            ("default+codx", "\"codx\" has no recipe"),
            ("default+", "\"\" has no recipe"),
            ("+codex", "\"\" has no recipe"),
            ("codex+default", "the base default can only come first"),
        ] {
            let Err(Error::Unusable(why)) = Recipe::named(name) else {
                panic!("{name:?} was not refused");
            };
            assert!(why.contains(words), "{why}");
        }
    }

    #[test]
    fn no_add_on_installs_a_python_or_node_that_a_check_would_find() {
        for (name, ..) in ADDONS {
            let mut recipe = Recipe::named(name).unwrap();
            recipe.base.packages.clear();
            for package in recipe.packages() {
                let family = package.split('-').next().unwrap();
                assert!(!["python", "python3", "nodejs", "npm"].contains(&family));
            }
        }
    }
}
