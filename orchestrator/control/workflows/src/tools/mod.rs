//! What well-known commands do: which fetch, which build, and which are the check.

mod compiled;
mod node;
mod python;
mod state;

pub use node::Package;
pub use python::pyproject;

use super::draft::{Draft, Phase, Place};
use super::language::Language;
use super::statements::{Statement, Word, statements};
use super::{Check, mentions, words_of};
use healhost_shell::assignment;

#[rustfmt::skip]
const CHECKING: &[&str] = &[
    "test", "tests", "testing", "unittest", "unittests", "runtests", "pytest", "spec", "specs", "e2e",
    "lint", "linter", "linters", "linting", "check", "checks", "typecheck", "typing", "types",
    "fmt", "format", "formatting", "vet", "verify", "ci", "jest", "vitest", "mocha", "eslint",
    "prettier", "mypy", "pyright", "ruff", "flake8", "pylint", "black", "isort", "gofmt",
    "staticcheck", "gotestsum", "shellcheck", "codespell", "clippy", "rustfmt", "ctest",
];
const BUILDING: &[&str] = &["build", "compile", "tsc", "cmake", "generate"];
const FETCHING: &[&str] = &["install", "deps", "dependencies", "bootstrap", "setup"];
const REPORTING: &[&str] = &[
    "upload", "report", "show", "print", "list", "debug", "collect", "dump", "summary",
];
const NEED_ROOT: &[&str] = &[
    "sudo", "apt", "apt-get", "apk", "dnf", "yum", "brew", "snap",
];
const NEED_MORE: &[&str] = &[
    "docker",
    "docker-compose",
    "podman",
    "cross",
    "gh",
    "codecov",
    "coveralls",
    "nvm",
    "rustup",
    "conda",
    "pyenv",
];
const ONLY_PRINT: &[&str] = &[
    "echo", "printf", "ls", "pwd", "env", "printenv", "uname", "which", "cat", "true", ":", "df",
];
#[rustfmt::skip]
const PUBLISHING: &[[&str; 2]] = &[
    ["npm", "publish"], ["pnpm", "publish"], ["yarn", "publish"], ["cargo", "publish"],
    ["poetry", "publish"], ["uv", "publish"], ["twine", "upload"], ["docker", "push"],
    ["git", "push"], ["gh", "release"], ["mkdocs", "gh-deploy"], ["goreleaser", "release"],
];

/// One command of a statement, from its program on.
#[derive(Clone, Copy)]
struct Call<'a> {
    statement: &'a Statement,
    words: &'a [Word],
}

impl<'a> Call<'a> {
    fn new(statement: &'a Statement, words: &'a [Word]) -> Self {
        let start = words
            .iter()
            .take_while(|w| assignment(&w.value).is_some())
            .count();
        let call = Self { statement, words }.from(start);
        let is_module = call.program().starts_with("python") && call.word(1) == "-m";
        call.from(if is_module { 2 } else { 0 })
    }

    fn from(self, index: usize) -> Self {
        let words = self.words.get(index..).unwrap_or_default();
        Self { words, ..self }
    }

    fn word(&self, index: usize) -> &'a str {
        self.words.get(index).map_or("", |word| &word.value)
    }

    fn program(&self) -> &'a str {
        super::files::split(self.word(0)).1
    }

    fn has(&self, word: &str) -> bool {
        self.words.iter().any(|own| own.value == word)
    }

    /// The value of an option, as `--name value` or `--name=value`.
    fn option(&self, name: &str) -> Option<&'a str> {
        (0..self.words.len()).find_map(|index| match self.word(index).strip_prefix(name)? {
            "" => Some(self.word(index + 1)),
            rest => rest.strip_prefix('='),
        })
    }

    fn text(&self) -> &'a str {
        &self.statement.text
    }

    /// The statement up to the end of a word.
    fn through(&self, index: usize) -> &'a str {
        let word = self.words.get(index).or(self.words.last());
        &self.text()[..word.map_or(0, |word| word.span.end)]
    }

    /// The statement with `more` after a word.
    fn with(&self, index: usize, more: &str) -> String {
        let head = self.through(index);
        format!("{head} {more}{}", &self.text()[head.len()..])
    }
}

/// Adds a script's statements. `title` is its step's name, which may tell what an unknown one does.
pub fn add_script(draft: &mut Draft, script: &str, title: &str) {
    for statement in statements(script) {
        if draft.spend(statement.commands.len()) && !state::absorb(draft, &statement) {
            add_statement(draft, &statement, title);
        }
    }
}

fn add_statement(draft: &mut Draft, statement: &Statement, title: &str) {
    let calls = statement.commands.iter();
    let calls: Vec<_> = calls.map(|words| Call::new(statement, words)).collect();
    let text = &statement.text;
    let runs = |programs: &[&str]| calls.iter().any(|c| programs.contains(&c.program()));
    let publishes =
        |c: &&Call| PUBLISHING.contains(&[c.program(), c.word(1)]) && !c.has("--dry-run");
    let only_prints = |call: &Call| {
        let asks_version = matches!(call.word(1), "--version" | "version" | "-V" | "env");
        ONLY_PRINT.contains(&call.program()) || (asks_version && call.words.len() == 2)
    };
    let shown = healhost_base::text::one_line(&super::printable_note(text), 80);
    if let Some(call) = calls.iter().find(publishes) {
        let program = call.program();
        let verb = call.word(1);
        draft.refusal = Some(format!("it publishes, with `{program} {verb}`"));
    } else if calls.iter().all(only_prints) && !text.contains('>') {
    } else if runs(NEED_ROOT) {
        draft.note(format!(
            "Left out `{shown}`: it needs root, so put that in the image"
        ));
    } else if runs(NEED_MORE) || text.contains("$GITHUB_") || text.contains("${GITHUB_") {
        draft.note(format!("Left out `{shown}`: it needs CI's runner"));
    } else if !calls.iter().any(|call| add_known(draft, *call)) {
        add_unknown(draft, &calls, title, &shown);
    }
}

/// Adds the whole statement if `call` is known.
fn add_known(draft: &mut Draft, call: Call) -> bool {
    python::add(draft, call) || node::add(draft, call) || compiled::add(draft, call)
}

fn add_unknown(draft: &mut Draft, calls: &[Call], title: &str, shown: &str) {
    let Some(first) = calls.first() else { return };
    let own = calls.iter().find_map(|call| match call.program() {
        "curl" | "wget"
            if !["localhost", "127.0.0.1"]
                .iter()
                .any(|h| call.text().contains(h)) =>
        {
            Some(Phase::Setup)
        }
        "make" | "just" | "task" | "bash" | "sh" | "python" | "python3" | "node" | "coverage" => {
            let words = call.words.iter().skip(1).map(|word| &*word.value);
            let targets: Vec<_> = words.filter(|word| !word.starts_with('-')).collect();

            let is_make = call.program() == "make";
            if is_make && only_installs(draft, targets.first().copied()) {
                return Some(Phase::Setup);
            }
            phase_of(&targets.join(" ")).or((is_make && targets.is_empty()).then_some(Phase::Build))
        }
        // `test` and `install` are also the names of two utilities.
        _ if matches!(call.word(0), "test" | "install") => None,
        program => phase_of(program),
    });
    let is_report = mentions(title, REPORTING) && !mentions(title, &["run", "test", "tests"]);
    match own.or_else(|| phase_of(title).filter(|_| !is_report)) {
        None if is_report => draft.note(format!("Left out `{shown}`: it only reports")),
        Some(Phase::Setup) => {
            let script = match first.program() {
                "make" => "Makefile",
                "bash" | "sh" | "python" | "python3" => first.word(1),
                _ => first.word(0),
            };
            let text = draft.files.text(&draft.place.directory, script);
            if script != "Makefile" && (text.contains("sudo ") || text.contains("apt-get ")) {
                return draft.note(format!(
                    "Left out `{shown}`: it needs root, so put that in the image"
                ));
            }
            draft.push(Phase::Setup, first.text());
            if !text.is_empty() {
                draft.depend_on(script);
                python::reinstall_after(draft, script);
                draft.note(format!(
                    "`{shown}` is taken to fetch dependencies. If it also compiles or copies the \
                     project, repeat that part in build"
                ));
            }
        }
        phase => draft.push(phase.unwrap_or(Phase::Other), first.text()),
    }
}

/// Whether a target of the Makefile, or else its first, does nothing but install packages.
fn only_installs(draft: &Draft, target: Option<&str>) -> bool {
    let makefile = draft.files.text(&draft.place.directory, "Makefile");
    let is_rule = |line: &str| {
        let rule = line.split_once(':').filter(|_| !line.contains('='));
        rule.is_some_and(|(name, _)| {
            target.map_or(!name.starts_with(['.', '#', '\t']), |t| t == name)
        })
    };
    let lines = makefile.lines().skip_while(|line| !is_rule(line)).skip(1);
    let recipe: Vec<_> = lines.take_while(|line| line.starts_with('\t')).collect();
    let installs = |line: &&str| {
        ["pip install", "npm install", "npm ci", "uv sync"]
            .iter()
            .any(|c| line.contains(c))
    };
    !recipe.is_empty() && recipe.iter().all(installs)
}

/// What the name of a step, script or target says that it does.
fn phase_of(name: &str) -> Option<Phase> {
    let first = words_of(name).next().unwrap_or_default();
    if FETCHING.contains(&&*first) && !name.starts_with("setup.py") {
        Some(Phase::Setup)
    } else if mentions(name, CHECKING) || words_of(name).any(|word| word.ends_with("test")) {
        Some(Phase::Check)
    } else if mentions(name, BUILDING) {
        Some(Phase::Build)
    } else {
        mentions(name, &FETCHING[..4]).then_some(Phase::Setup)
    }
}

/// Turns the draft into a check, after adding the downloads that its commands would make unseen.
pub fn finish(mut draft: Draft) -> Result<Check, String> {
    for directory in draft.work_directories() {
        draft.place = Place {
            directory,
            ..Place::default()
        };
        fetch_implicitly(&mut draft);
    }
    draft.into_check()
}

/// Adds the fetch that `make` or a script would do unseen in the draft's directory.
fn fetch_implicitly(draft: &mut Draft) {
    let manifests = Language::MANIFESTS.into_iter();
    let present = manifests.filter(|(name, _)| draft.files.has(&draft.place.directory, name));
    let present: Vec<_> = present.map(|(_, language)| language).collect();
    if draft.languages.is_empty() {
        draft.languages.extend(present.first());
    }
    for language in present {
        if draft.languages.contains(&language) {
            compiled::fetch(draft, language);
        }
    }
}
