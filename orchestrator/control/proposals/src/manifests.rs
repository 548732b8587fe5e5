//! Checks for a repository with no usable workflow: each project's conventional test command.

use super::files::{Files, split};
use super::language::Language;
use super::{Check, Proposal};
use healhost_gate::check_path;
use healhost_secrets::secret_in;
use healhost_shell::quote;
use std::collections::BTreeMap;

const MAX_DEPTH: usize = 3;
const MAX_PROJECTS: usize = 64;
/// The most text in one check. Nobody would review more.
const MAX_CHECK_BYTES: usize = 32 << 10;
/// Directories whose manifests are not the repository's own projects.
#[rustfmt::skip]
const FOREIGN: &[&str] = &[
    "node_modules", "vendor", "third_party", "testdata", "fixtures", "test", "tests", "example",
    "examples", "doc", "docs", "fuzz",
];
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];
const REQUIREMENTS: [&str; 6] = [
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
    "dev-requirements.txt",
    "test-requirements.txt",
    "requirements/test.txt",
];

pub fn propose(files: &Files, proposal: &mut Proposal) {
    let mut projects = BTreeMap::new();
    for path in files
        .paths()
        .filter(|path| path.matches('/').count() <= MAX_DEPTH)
    {
        let (directory, name) = split(path);
        let is_foreign = |name: &str| FOREIGN.contains(&name) || name.starts_with(['.', '-']);
        let language = Language::MANIFESTS.iter().find(|(own, _)| *own == name);
        if let Some((_, language)) = language.filter(|_| !directory.split('/').any(is_foreign)) {
            projects.entry((directory, *language)).or_insert(path);
        }
    }
    let mut proposed: Vec<(&str, Language)> = Vec::new();
    for ((directory, language), path) in projects.into_iter().take(MAX_PROJECTS) {
        let is_member = proposed.iter().any(|&(above, own)| {
            let is_below = above.is_empty() || directory.starts_with(&format!("{above}/"));
            own == language && is_below && !stands_alone(files, above, directory, language)
        });
        if is_member {
            continue;
        }
        let check = match language {
            Language::Rust if files.text(directory, "Cargo.toml").contains("[workspace") => {
                Ok(check(["cargo fetch"], "cargo test --workspace"))
            }
            Language::Rust => Ok(check(["cargo fetch"], "cargo test")),
            Language::Go => Ok(check(["go mod download"], "go test ./...")),
            Language::Node => node(files, directory),
            Language::Python => python(files, directory),
        };
        let check = check.and_then(|check| finish(check, directory, language.image()));
        proposed.extend(check.is_ok().then_some((directory, language)));
        let name = match directory {
            "" => language.image(),
            _ => directory,
        };
        proposal.add(&format!("{name}-tests"), path, check);
    }
    let has_target = |line: &str| {
        line.split_once(':')
            .is_some_and(|(t, _)| t.trim_end() == "test")
    };
    if proposal.checks.is_empty() && files.text("", "Makefile").lines().any(has_target) {
        proposal.add(
            "tests",
            "Makefile",
            finish(check::<&str>([], "make test"), "", "default"),
        );
    }
}

fn check<T: Into<String>>(setup: impl IntoIterator<Item = T>, run: &str) -> Check {
    Check {
        setup: setup.into_iter().map(Into::into).collect(),
        run: run.to_owned(),
        ..Check::default()
    }
}

/// Refuses what the configuration or a heal would refuse.
fn finish(check: Check, directory: &str, image: &str) -> Result<Check, String> {
    let commands = check.setup.join("\n");
    if !directory.is_empty() && check_path(directory.as_bytes()).is_err() {
        return Err("its directory has an unsafe name".to_owned());
    } else if commands.len() > MAX_CHECK_BYTES {
        return Err(format!(
            "its commands are over {} KiB",
            MAX_CHECK_BYTES >> 10
        ));
    } else if commands.contains('\0') || secret_in(&commands, &[]).is_some() {
        return Err("a command holds a NUL, or what looks like a secret".to_owned());
    }
    Ok(Check {
        directory: Some(directory.to_owned()).filter(|it| !it.is_empty()),
        image: image.to_owned(),
        notes: vec!["Add `jobs`, the names of the CI jobs that it stands for".to_owned()],
        ..check
    })
}

/// Whether the tests of the project `above` leave out the one in `directory`.
fn stands_alone(files: &Files, above: &str, directory: &str, language: Language) -> bool {
    match language {
        Language::Go => true,
        Language::Rust => !files.text(above, "Cargo.toml").contains("[workspace"),
        Language::Node => lockfile(files, directory).is_some(),
        Language::Python => files.has(directory, "pyproject.toml"),
    }
}

/// The manager that a directory's lockfile belongs to, and how it installs from that.
fn lockfile(files: &Files, directory: &str) -> Option<(&'static str, &'static str)> {
    let managers = [
        ("pnpm-lock.yaml", "pnpm", "install --frozen-lockfile"),
        (".yarnrc.yml", "yarn", "install --immutable"),
        ("yarn.lock", "yarn", "install --frozen-lockfile"),
        ("package-lock.json", "npm", "ci"),
    ];
    let found = managers
        .iter()
        .find(|(name, ..)| files.has(directory, name));
    found.map(|&(_, manager, install)| (manager, install))
}

fn node(files: &Files, directory: &str) -> Result<Check, String> {
    let package = serde_json::from_str(&files.text(directory, "package.json"));
    let package: serde_json::Value = package.unwrap_or_default();
    let script = |name| package["scripts"][name].as_str();
    // `npm init` writes a test script that only fails.
    let test = script("test").filter(|script| !script.contains("no test specified"));
    test.ok_or("it has no test script")?;
    // A member of a workspace is installed from where the lockfile is.
    let above =
        |path: &&'_ str| -> Option<usize> { (!path.is_empty()).then(|| split(path).0.len()) };
    let mut homes = std::iter::successors(Some(directory), |p| Some(&directory[..above(p)?]));
    let locked = homes.find_map(|home| Some((home, lockfile(files, home)?)));
    let (home, (manager, install)) = locked.unwrap_or((directory, ("npm", "install")));
    let depth = |path: &str| path.split_terminator('/').count();
    let install = match "../".repeat(depth(directory) - depth(home)) {
        here if here.is_empty() => format!("{manager} {install}"),
        up => format!("cd {up}\n{manager} {install}"),
    };
    Ok(Check {
        build: Vec::from_iter(script("build").map(|_| format!("{manager} run build"))),
        ..check([install], &format!("{manager} test"))
    })
}

fn python(files: &Files, directory: &str) -> Result<Check, String> {
    let has = |name: &str| files.has(directory, name);
    let is_test = |path: &str| {
        let name = split(path).1;
        let is_below = directory.is_empty() || path.starts_with(&format!("{directory}/"));
        let stem = name.strip_suffix(".py").filter(|_| is_below);
        stem.is_some_and(|stem| stem.starts_with("test") || stem.ends_with("_test"))
    };
    if !files.paths().any(is_test) {
        return Err("it has no test files".to_owned());
    } else if has("uv.lock") {
        let sync = "uv sync --locked --all-extras";
        let setup = ["pip install uv", sync, "uv pip install pytest"];
        return Ok(check(setup, "uv run --no-sync pytest"));
    } else if has("poetry.lock") {
        let setup = ["pip install poetry", "poetry install"];
        return Ok(check(setup, "poetry run pytest"));
    }
    let requirements = REQUIREMENTS.into_iter().filter(|name| has(name));
    let mut lines: Vec<_> = requirements
        .map(|name| format!("pip install -r {name}"))
        .collect();
    let project = toml::from_str::<toml::Value>(&files.text(directory, "pyproject.toml")).ok();
    let value = |keys: &[&str]| (keys.iter()).try_fold(project.as_ref()?, |it, key| it.get(key));
    if has("setup.py") || value(&["project"]).or(value(&["build-system"])).is_some() {
        let mut extras = TEST_GROUPS.into_iter();
        let extra =
            extras.find(|name| value(&["project", "optional-dependencies", name]).is_some());
        let extra = extra.map(|name| format!("[{name}]")).unwrap_or_default();
        lines.push(format!("pip install -e {}", quote(&format!(".{extra}"))));
    }
    // Debian's pip is too old for `--group`.
    let group = TEST_GROUPS
        .iter()
        .find_map(|name| value(&["dependency-groups", name]));
    let group = group.and_then(toml::Value::as_array).into_iter().flatten();
    let group: Vec<_> = group.filter_map(toml::Value::as_str).map(quote).collect();
    lines.extend((!group.is_empty()).then(|| format!("pip install {}", group.join(" "))));
    if has("manage.py") && !has("pytest.ini") && !has("conftest.py") {
        Ok(check(lines, "python manage.py test"))
    } else {
        Ok(check(lines, "python -m pytest"))
    }
}
