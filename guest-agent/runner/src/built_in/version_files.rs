//! The files in which a repository names its toolchains' versions.

use serde_json::Value;

/// The range of versions that the file at `path` gives `toolchain`.
pub fn version_from(path: &str, toolchain: &str) -> Option<String> {
    version_in(path, &std::fs::read_to_string(path).ok()?, toolchain)
}

fn version_in(name: &str, text: &str, toolchain: &str) -> Option<String> {
    let text = text.trim_start_matches('\u{feff}');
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
            let manager = at(serde_json::from_str(text).ok()?, &["/packageManager"])?;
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
    use super::version_in;

    #[test]
    fn a_version_file_gives_its_range_however_it_was_saved() {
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
            ("mise.toml", "[tools]\nnode = '22'\n", "node", "22"),
        ] {
            let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            for text in [text, &from_windows] {
                assert_eq!(version_in(name, text, toolchain).as_deref(), Some(version));
            }
        }
    }
}
