//! pip, and the tools that wrap it. Each can leave a copy of the project in the cached layer, which
//! a check must never test in place of the checkout.

use super::{Call, Language};
use crate::draft::{Draft, Phase};
use crate::files::{Files, join};
use crate::mentions;
use crate::statements::statements;
use healhost_shell::quote;
use toml::{Table, Value};

const REINSTALL: &str = "install --no-deps --no-build-isolation --force-reinstall";
/// Options of `uv run` and `uvx` whose value is the next word.
#[rustfmt::skip]
const TAKE_VALUES: &[&str] = &[
    "--group", "--only-group", "--no-group", "--extra", "--with", "--with-requirements", "--from",
    "--python", "-p", "--package", "--project", "--directory", "--resolution", "--env-file",
];

/// A value in a directory's `pyproject.toml`.
pub fn pyproject(files: &Files, directory: &str, keys: &[&str]) -> Option<Value> {
    let table: Table = files.text(directory, "pyproject.toml").parse().ok()?;
    let root = Value::Table(table);
    keys.iter()
        .try_fold(&root, |value, key| value.get(key))
        .cloned()
}

pub(super) fn add(draft: &mut Draft, call: Call) -> bool {
    let program = call.program();
    let text = call.text();
    if matches!(
        program,
        "uv" | "uvx" | "poetry" | "pdm" | "pipenv" | "tox" | "nox" | "pre-commit"
    ) {
        provide(draft, program.strip_suffix("vx").map_or(program, |_| "uv"));
    }
    match (program, call.word(1)) {
        ("pip" | "pip3", "install") => install(draft, call, text),
        ("pip" | "pip3", "list" | "freeze" | "show") => {}
        ("pip" | "pip3", "uninstall") | ("venv" | "virtualenv", _) => {
            draft.push(Phase::Setup, text)
        }
        ("pipx", "install") => draft.push(Phase::Setup, text.replacen("pipx", "pip", 1)),
        ("uv", "pip") if call.word(2) == "install" && call.has("--system") => {
            // The system's own directory belongs to root, and only pip falls back to the user's.
            let text = text
                .replacen("uv pip", "pip", 1)
                .replacen(" --system", "", 1);
            if let Some(statement) = statements(&text).first() {
                let mut calls = statement.commands.iter().map(|w| Call::new(statement, w));
                calls.any(|call| call.program() == "pip" && add(draft, call));
            }
        }
        ("uv", "pip") if call.word(2) == "install" => install(draft, call.from(1), text),
        ("uv", "sync") => {
            draft.push(Phase::Setup, text);
            resync(draft, call);
        }
        ("uv", "run") => uv_run(draft, call, 1),
        ("uvx", _) => uv_run(draft, call, 0),
        ("uv", "build") => {
            draft.push(Phase::Setup, text);
            draft.push(Phase::Build, call.with(1, "--offline"));
        }
        ("uv", "python") => draft.note("Left out `uv python`: the image has one Python"),
        ("uv", "venv" | "tool" | "lock" | "pip")
        | ("poetry" | "pdm" | "pipenv", "config" | "env" | "self" | "lock" | "add") => {
            draft.push(Phase::Setup, text);
        }
        ("poetry" | "pdm" | "pipenv", "install" | "sync") => {
            draft.push(Phase::Setup, text);
            if draft.files.has_native_code || call.has("--no-editable") {
                reinstall(draft, &format!("{program} run pip"), ".", false);
            }
        }
        ("poetry" | "pdm" | "pipenv", "run") => wrapped(draft, call.from(2), text),
        ("tox" | "nox" | "pre-commit", _) => wrapped(draft, call, text),
        ("build", _) if text.contains("-m build") => {
            install_backend(draft, "pip", ".");
            draft.push(Phase::Build, call.with(0, "--no-isolation"));
        }
        ("pytest", _) => draft.push(Phase::Check, text),
        _ => return false,
    }
    draft.languages.insert(Language::Python);
    true
}

/// Installs a tool that CI has from its runner or an action.
fn provide(draft: &mut Draft, tool: &str) {
    let mut inputs = draft
        .check
        .inputs
        .iter()
        .filter(|path| path.ends_with(".txt"));
    let is_required = inputs.any(|path| mentions(&draft.files.text("", path), &[tool]));
    if !is_required && !draft.sets_up(&["install", tool], false) {
        let place = std::mem::take(&mut draft.place.prelude);
        draft.push(Phase::Setup, format!("pip install {tool}"));
        draft.place.prelude = place;
    }
}

fn install(draft: &mut Draft, call: Call, text: &str) {
    let is_artefact = |word: &str| word.starts_with("dist/") || word.starts_with("./dist/");
    if call.words.iter().any(|word| is_artefact(&word.value)) {
        install_backend(draft, "pip", ".");
        draft.push(Phase::Setup, "pip install .");
        return draft.push(Phase::Build, call.with(1, &REINSTALL["install ".len()..]));
    }
    draft.push(Phase::Setup, text);
    let pip = if call.statement.is_simple {
        call.through(0)
    } else {
        "pip"
    };
    reinstall_projects(draft, call, pip);
}

/// Reinstalls each of the repository's own projects that a `pip install` names.
fn reinstall_projects(draft: &mut Draft, call: Call, pip: &str) {
    for index in 2..call.words.len() {
        let option = call.word(index - 1);
        let word = call.word(index);
        if !matches!(option, "-r" | "--requirement" | "-c" | "--constraint") {
            reinstall_if_local(draft, pip, word, matches!(option, "-e" | "--editable"));
            continue;
        }
        draft.depend_on(word);
        for line in draft.files.text(&draft.place.directory, word).lines() {
            let editable = line.strip_prefix("-e ");
            reinstall_if_local(
                draft,
                pip,
                editable.unwrap_or(line).trim(),
                editable.is_some(),
            );
        }
    }
}

fn reinstall_if_local(draft: &mut Draft, pip: &str, requirement: &str, is_editable: bool) {
    let path = requirement.split(['[', ' ']).next().unwrap_or_default();
    let is_project = |directory: String| {
        ["pyproject.toml", "setup.py"]
            .iter()
            .any(|name| draft.files.has(&directory, name))
    };
    let is_local = (path.starts_with('.') || path.contains('/') || is_editable)
        && join(&draft.place.directory, path).is_some_and(is_project);
    if is_local && (!is_editable || draft.files.has_native_code) {
        reinstall(draft, pip, path, is_editable);
    }
}

/// Looks for such installs in a script or a Makefile that setup runs.
pub(super) fn reinstall_after(draft: &mut Draft, script: &str) {
    for statement in statements(&draft.files.text(&draft.place.directory, script)) {
        for words in &statement.commands {
            let install = words.iter().position(|word| word.value == "install");
            let call = Call::new(&statement, &words[install.unwrap_or(0).saturating_sub(1)..]);
            if call.word(1) == "install" && call.word(0).to_lowercase().contains("pip") {
                reinstall_projects(draft, call, "pip");
            }
        }
    }
}

fn reinstall(draft: &mut Draft, pip: &str, path: &str, is_editable: bool) {
    install_backend(draft, pip, path);
    let flag = if is_editable { "-e " } else { "" };
    let path = quote(path);
    draft.push(Phase::Reinstall, format!("{pip} {REINSTALL} {flag}{path}"));
}

/// An offline build cannot fetch its own backend.
fn install_backend(draft: &mut Draft, pip: &str, path: &str) {
    let backend = backend(draft, path);
    draft.push(Phase::Setup, format!("{pip} install {backend}"));
}

fn backend(draft: &Draft, path: &str) -> String {
    let directory = join(&draft.place.directory, path).unwrap_or_default();
    let requires = pyproject(draft.files, &directory, &["build-system", "requires"]);
    let requires = requires.iter().filter_map(Value::as_array).flatten();
    let requires: Vec<_> = requires.filter_map(Value::as_str).map(quote).collect();
    if requires.is_empty() {
        "setuptools wheel".to_owned()
    } else {
        requires.join(" ")
    }
}

/// uv installs the project as editable, unless told otherwise.
fn resync(draft: &mut Draft, call: Call) {
    if draft.files.has_native_code || call.has("--no-editable") {
        let name = pyproject(draft.files, &draft.place.directory, &["project", "name"]);
        let which = match name.as_ref().and_then(Value::as_str) {
            Some(name) => format!("--reinstall-package {}", quote(name)),
            None => "--reinstall".to_owned(),
        };
        draft.push(
            Phase::Reinstall,
            call.with(1, &format!("--offline {which}")),
        );
    }
}

/// `uv run` and `uvx` download as they start, so setup runs them once with a command that does
/// nothing.
fn uv_run(draft: &mut Draft, call: Call, verb: usize) {
    let mut program = verb + 1;
    while call.word(program).starts_with('-') && call.word(program) != "-m" {
        program += 1 + usize::from(TAKE_VALUES.contains(&call.word(program)));
    }
    let inner = call.from(program);
    if !matches!(inner.program(), "tox" | "nox" | "pre-commit") && call.statement.is_simple {
        let idle = match verb {
            0 => format!("{} --version", call.through(program)),
            _ => format!("{} true", call.through(program - 1)),
        };
        draft.push(Phase::Setup, idle.clone());
        if let Some(statement) = statements(&idle).first().filter(|_| verb == 1) {
            resync(draft, Call::new(statement, &statement.commands[0]));
        }
    }
    wrapped(draft, inner, &call.with(verb, "--offline"));
}

/// Adds `offline`, a statement that runs `tool`, and what that tool needs from setup.
fn wrapped(draft: &mut Draft, tool: Call, offline: &str) {
    let last = tool.words.iter().take_while(|w| w.value != "--");
    let last = last.count().saturating_sub(1);
    let tail = &tool.text()[tool.through(last).len()..];
    let head = offline.strip_suffix(tail).unwrap_or(offline);
    match tool.program() {
        "tox" => {
            draft.depend_on("tox.ini");
            draft.push(Phase::Setup, tool.with(last, "--develop --notest"));
            let skip = if draft.files.has_native_code {
                ""
            } else {
                " --skip-pkg-install"
            };
            draft.push(Phase::Check, format!("{head} --develop{skip}{tail}"));
            draft.note("tox must be given an environment for the image's Python, such as `-e py`");
        }
        "nox" => {
            draft.depend_on("noxfile.py");
            draft.push(Phase::Setup, tool.with(last, "--install-only"));
            let each = |what: &str| {
                format!("for env in .nox/*/bin/python; do pip --python \"$env\" {what}; done")
            };
            draft.push(
                Phase::Setup,
                each(&format!("install {}", backend(draft, "."))),
            );
            draft.push(Phase::Reinstall, each(&format!("{REINSTALL} .")));
            draft.push(Phase::Check, format!("{head} -R{tail}"));
        }
        "pre-commit" => {
            draft.depend_on(".pre-commit-config.yaml");
            draft.push(Phase::Setup, format!("{} install-hooks", tool.through(0)));
            draft.push(Phase::Check, offline);
        }
        "pip" if tool.word(1) == "install" => install(draft, tool, tool.text()),
        _ => draft.push(Phase::Check, offline),
    }
}
