//! The files in which a repository names its toolchains' versions.

use crate::process::read_text;
use serde_json::Value;

/// The range of versions that the file at `path` gives `toolchain`.
pub fn version_from(path: &str, toolchain: &str) -> Option<String> {
    version_in(path, &read_text(path)?, toolchain)
}

/// The name and version of a JavaScript runtime. `given` is `NAME` or `NAME@VERSION`, and what it
/// leaves out comes from `manifest`.
pub fn runtime(given: Option<String>, manifest: &str) -> Option<(String, Option<String>)> {
    if let Some((name, version)) = given.as_ref().and_then(|it| it.split_once('@')) {
        return Some((name.to_owned(), Some(version.to_owned())));
    }
    let manifest: Value = serde_json::from_str(manifest).unwrap_or_default();
    let declared = match &manifest["devEngines"]["runtime"] {
        Value::Array(several) => &several[..],
        one => std::slice::from_ref(one),
    };
    let name = given.or_else(|| Some(declared.first()?["name"].as_str()?.to_owned()))?;
    let entry = declared.iter().find(|entry| entry["name"] == *name);
    let version = entry.and_then(|entry| entry["version"].as_str());
    Some((name, version.map(str::to_owned)))
}

fn version_in(name: &str, text: &str, toolchain: &str) -> Option<String> {
    let lines = text.lines().filter_map(|line| line.split('#').next());
    let mut lines = lines.map(str::trim).filter(|line| !line.is_empty());
    let after = |word: &str| {
        let mut lines = text.lines().map(|line| line.split_whitespace());
        lines.find_map(|mut words| words.next().filter(|it| *it == word).and(words.next()))
    };
    let at = |document: Value, places: &[&str]| {
        (places.iter()).find_map(|place| Some(document.pointer(place)?.as_str()?.to_owned()))
    };
    let version = match name.rsplit('/').next()? {
        "package.json" if toolchain != "node" => {
            let manifest: Value = serde_json::from_str(text).ok()?;
            let declared = &manifest["devEngines"]["packageManager"];
            let Some(manager) = manifest["packageManager"].as_str() else {
                let version = declared["version"].as_str().map(str::to_owned);
                return version.filter(|_| declared["name"] == toolchain);
            };
            let version = manager.strip_prefix(toolchain)?.strip_prefix('@')?;
            return Some(version.split('+').next()?.to_owned());
        }
        "package.json" => {
            let places = [
                "/volta/node",
                "/devEngines/runtime/version",
                "/engines/node",
            ];
            return at(serde_json::from_str(text).ok()?, &places);
        }
        name if name.ends_with(".toml") || name == "Pipfile" => {
            let own = format!("/tools/{toolchain}");
            let places = [
                &own,
                "/project/requires-python",
                "/tool/poetry/dependencies/python",
                "/requires/python_version",
            ];
            return at(toml::from_str(text).ok()?, &places);
        }
        "go.mod" | "go.work" => {
            (after("toolchain").and_then(|it| it.strip_prefix("go"))).or(after("go"))?
        }
        ".tool-versions" => match toolchain {
            "node" => after("nodejs").or(after("node"))?,
            "go" => after("golang").or(after("go"))?,
            other => after(other)?,
        },
        _ => lines.next()?,
    };
    // A vendor's name may come first, as in `ruby-3.3` or `temurin-17.0.2+8`.
    let is_numbered = |rest: &&str| rest.starts_with(|c: char| c.is_ascii_digit());
    let vendors = version
        .split_once('-')
        .filter(|_| matches!(toolchain, "java" | "ruby"));
    let vendors = vendors.filter(|(vendor, _)| !matches!(*vendor, "jruby" | "truffleruby"));
    let version = vendors
        .map(|it| it.1)
        .filter(is_numbered)
        .unwrap_or(version);
    Some(version.split('+').next()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_names_its_runtime_or_leaves_it_to_the_manifest() {
        let manifest = r#"{"devEngines": {"runtime": [{"name": "node", "version": "22"}]}}"#;
        for (given, name, version) in [
            (None, "node", Some("22")),
            (Some("node"), "node", Some("22")),
            (Some("node@24"), "node", Some("24")),
            (Some("bun"), "bun", None),
        ] {
            let found = runtime(given.map(str::to_owned), manifest).unwrap();
            assert_eq!((&*found.0, found.1.as_deref()), (name, version));
        }
        assert_eq!(runtime(None, "{}"), None);
    }

    #[test]
    fn a_version_file_gives_its_range_however_it_was_saved() {
        let directory = tempfile::tempdir().unwrap();
        for (name, text, toolchain, version) in [
            (".nvmrc", "# ours\nlts/iron\n", "node", "lts/iron"),
            ("a/.python-version", "3.12\n3.11\n", "python", "3.12"),
            (".ruby-version", "ruby-3.3.1\n", "ruby", "3.3.1"),
            (
                ".tool-versions",
                "ruby 3\nnodejs 20.1.0\n",
                "node",
                "20.1.0",
            ),
            (".tool-versions", "java temurin-17.0.2+8", "java", "17.0.2"),
            ("go.mod", "module a\n\ngo 1.21\n", "go", "1.21"),
            ("go.mod", "go 1.21\ntoolchain go1.22.3\n", "go", "1.22.3"),
            (
                "package.json",
                r#"{"engines": {"node": ">=18"}}"#,
                "node",
                ">=18",
            ),
            (
                "pyproject.toml",
                "[project]\nrequires-python = '>=3.9'\n",
                "python",
                ">=3.9",
            ),
            (
                "package.json",
                r#"{"packageManager": "pnpm@9.1.0+sha1.0"}"#,
                "pnpm",
                "9.1.0",
            ),
            (
                "package.json",
                r#"{"devEngines": {"packageManager": {"name": "pnpm", "version": "^11"}}}"#,
                "pnpm",
                "^11",
            ),
            ("mise.toml", "[tools]\nnode = '22'\n", "node", "22"),
        ] {
            let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            for text in [text, &from_windows] {
                let path = format!("{}/{name}", directory.path().display());
                crate::process::write(&path, text).unwrap();
                assert_eq!(version_from(&path, toolchain).as_deref(), Some(version));
            }
        }
    }
}
