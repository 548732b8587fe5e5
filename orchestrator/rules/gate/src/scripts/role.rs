//! Tells the check's harness, which a patch may not change, from the program under test, which it
//! may. Both are executed, so only their names and how they are used can tell them apart.

use super::shell::Shell;
use super::tree::file_name;

const SOURCE_DIRECTORIES: &[&str] = &["src/", "lib/", "app/"];

const TEST_WORDS: &str = "test tests testing runtest runtests selftest unittest unittests \
    testsuite spec specs e2e";

const HARNESS_WORDS: &str = "check checks lint verify validate smoke suite harness run runner \
    driver grade ci build script scripts tools hack";

/// Words in a script that show it to report on tests, whatever its name.
const VERDICT_WORDS: &str = "ok pass passed fail failed assert tests pytest unittest jest";

/// Whether the executed file at `path` belongs to the harness. `shell_script` is its text, if it
/// is one.
pub(super) fn is_harness(path: &str, shell_script: Option<&str>, caller: &Shell) -> bool {
    let path = path.to_lowercase();
    // In a monorepo, each project has a `src` of its own.
    let is_source = SOURCE_DIRECTORIES.iter().any(|d| path.starts_with(d))
        || (path.split_once("/src/")).is_some_and(|(project, _)| !names(project, HARNESS_WORDS));
    if names(&path, TEST_WORDS) || (names(&path, HARNESS_WORDS) && !is_source) {
        true
    } else if caller.direct {
        !caller.compared
            || shell_script.is_some_and(|text| names(&text.to_lowercase(), VERDICT_WORDS))
    } else {
        shell_script.is_some() && !caller.compared && !is_source
    }
}

fn names(path: &str, list: &str) -> bool {
    let mut words = path.split(|c: char| !c.is_alphanumeric());
    words.any(|word| list.split_whitespace().any(|listed| listed == word))
}

/// Whether a command compares what it is given with something expected.
pub(super) fn compares(command: &str) -> bool {
    let name = file_name(command);
    matches!(name, "test" | "[" | "[[" | "case" | "diff" | "cmp" | "grep")
        || name.starts_with("assert")
        || name.starts_with("expect")
}
