//! Recognises the failures of formatters, linters and type checkers. Deleting the code that such a
//! tool objects to always makes it pass, and is never the fix.

use super::definition::{is_listed, words};

const FORMATTERS: &str = "autopep8 biome black csharpier dprint gofumpt goimports isort ormolu \
    perltidy prettier spotless spotlessCheck stylua uncrustify yapf";
const ANALYSERS: &str = "bandit checkstyle clippy codespell compileall cppcheck credo detekt \
    dialyzer flake8 luacheck mypy phpcs phpstan psalm py_compile pycodestyle pydocstyle pyflakes \
    pyre pyright pytype rubocop ruff shellcheck srb standardrb staticcheck tsc typecheck vet";
/// Checks that are known by several words, most of them for syntax alone.
const ANALYSER_PHRASES: [&str; 14] = [
    "ast.parse",
    "cargo check",
    "clang-tidy",
    "-fsyntax-only",
    "json.tool",
    "luac -p",
    "node --check",
    "node -c",
    "perl -c",
    "php -l",
    "pre-commit",
    "ruby -c",
    "sh -n",
    "type-check",
];
/// These fail if a formatter or a generator before them changed a file.
const FORMATTER_PHRASES: [&str; 4] = [
    "diff --exit-code",
    "diff --quiet",
    "diff --check",
    "status --porcelain",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Inspection {
    Format,
    /// Lint, types or syntax.
    Analysis,
}

impl Inspection {
    /// `class` is the name of the failure's class. Many of these tools fail silently, so without a
    /// class the `commands` decide.
    pub fn of_failure(class: &str, commands: &str) -> Option<Inspection> {
        let runs_tests = || {
            let is_runner = |word: &str| {
                word.contains("test") || is_listed("jest mocha rspec phpunit tox nox bats", word)
            };
            words(commands).any(is_runner)
        };
        match class {
            "format" => Some(Inspection::Format),
            "lint" | "type" | "build" => Some(Inspection::Analysis),
            "test" | "crash" | "memory" | "timeout" if runs_tests() => None,
            _ => Inspection::named_in(commands),
        }
    }

    fn named_in(commands: &str) -> Option<Inspection> {
        // An option such as `--format` names no tool.
        let arguments = commands
            .split_whitespace()
            .filter(|it| !it.starts_with('-'));
        let names: Vec<&str> = arguments.flat_map(words).collect();
        let has_tool = |list, endings: &[&str], phrases: &[&str]| {
            let has_ending = |name: &str| endings.iter().any(|it| name.ends_with(it));
            names
                .iter()
                .any(|name| is_listed(list, name) || has_ending(name))
                || phrases.iter().any(|phrase| commands.contains(phrase))
        };
        if has_tool(FORMATTERS, &["fmt", "format"], &FORMATTER_PHRASES) {
            Some(Inspection::Format)
        } else {
            has_tool(ANALYSERS, &["lint"], &ANALYSER_PHRASES).then_some(Inspection::Analysis)
        }
    }

    /// Why there is no fix, to follow the culprit's name.
    pub fn refusal(self) -> &'static str {
        match self {
            Inspection::Format => {
                "added code that only needs formatting, and revert will not delete it; run the \
                 formatter, with --fixer-cmd CMD --formatter"
            }
            Inspection::Analysis => {
                "added code that fails a lint, type or syntax check, and revert will not delete \
                 it; run the formatter or the linter's own fix with --fixer-cmd CMD, or use \
                 --fixer agent"
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Inspection::{self, Analysis, Format};

    #[test]
    fn the_class_decides_and_then_the_command() {
        for (class, command, expected) in [
            ("format", "make", Some(Format)),
            ("type", "npm test", Some(Analysis)),
            ("unknown", "test -z \"$(gofmt -l .)\"", Some(Format)),
            ("unknown", "./tidy; git diff --exit-code", Some(Format)),
            ("unknown", "bash -n run.sh", Some(Analysis)),
            ("", "python3 -m compileall -q .", Some(Analysis)),
            ("test", "npm run lint", Some(Analysis)),
            ("test", "ruff check . && pytest", None),
            ("unknown", "bin/report --format json | cmp - wanted", None),
        ] {
            assert_eq!(
                Inspection::of_failure(class, command),
                expected,
                "{command}"
            );
        }
    }
}
