//! What a check's command, or a shell script, says about the tests.

use super::repository::{file_name, is_generator};
use super::roles::is_one_of;
use regex::{Regex, escape};
use std::sync::LazyLock;

/// Only this many comparisons of one script are read.
const MAX_COMPARISONS: usize = 50;

/// A shell word or operator.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?x) (?: "(?:[^"\\]|\\.)*" | '[^']*' | [^\s"'|&;<>()] )+
        | \|\| | && | <\( | [|;<>)\n]"#;
    Regex::new(pattern).expect("the pattern is fixed")
});
/// In a path: a variable or a `*`.
static WILDCARD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{[^}]*\}|\$\w+|\*").expect("the pattern is fixed"));

fn words(script: &str) -> impl Iterator<Item = &str> {
    WORD.find_iter(script).map(|word| {
        let word = word.as_str();
        let inside = |quote| word.strip_prefix(quote)?.strip_suffix(quote);
        inside('"').or(inside('\'')).unwrap_or(word)
    })
}

/// The lines of code that a command passes to an interpreter, in quotes or in a here-document.
pub fn inline_code(command: &str) -> impl Iterator<Item = &str> {
    let quoted = words(command).filter(|word| word.contains('('));
    let assertions = command.lines().filter(|line| line.contains("ssert"));
    quoted.flat_map(str::lines).chain(assertions)
}

/// Whether a script runs `diff`, `cmp` or `comm` on the file and on a program's output.
/// `tracked` holds the repository's files, which are no output.
pub fn compares_with_output(script: &str, path: &str, tracked: &[Vec<u8>]) -> bool {
    let words: Vec<_> = words(script).collect();
    let is_end = |word: &&str| matches!(*word, ";" | "&&" | "||" | "\n");
    let pipelines = || words.split(is_end);
    let is_tool = |word: &&str| is_one_of(file_name(word.as_bytes()), "cmp comm diff");
    let comparisons = pipelines().filter_map(|it| Some((it, it.iter().position(is_tool)?)));
    comparisons.take(MAX_COMPARISONS).any(|(pipeline, tool)| {
        let operands = pipeline[tool + 1..].iter().take_while(|word| **word != "|");
        let operands = operands.filter(|word| **word == "-" || !word.starts_with('-'));
        let (expected, others): (Vec<&str>, Vec<&str>) =
            (operands.take(16)).partition(|word| covers(loop_values(word, &words), path));
        let [expected] = expected[..] else {
            return false;
        };
        let is_output = |word: &&str| !tracked.iter().any(|file| file == word.as_bytes());
        let writes_other = |it: &&[&str]| {
            let mut pairs = it.windows(2);
            pairs.any(|pair| is_one_of(pair[0], "> -o --output") && others.contains(&pair[1]))
        };
        let mut producers = pipelines().filter(writes_other).chain([pipeline]).flatten();
        // A file that is also the input is being formatted, sorted or copied.
        let is_input = |it: &[&str]| {
            it.contains(&expected) && (it[0] == "cp" || writes_other(&it)) && it != pipeline
        };
        others.iter().any(is_output)
            && !pipeline[..tool].contains(&"git")
            && !pipeline[..tool].contains(&expected)
            && !pipelines().any(is_input)
            && !producers.any(|word| is_generator(word.as_bytes()))
    })
}

/// For the variable of a `for` loop, the pattern that it runs over. Any other word stays as it is.
fn loop_values<'a>(word: &'a str, script: &[&'a str]) -> &'a str {
    let name = word.strip_prefix('$').map(|it| it.trim_matches(['{', '}']));
    let is_loop = |it: &&[&str]| it[0] == "for" && Some(it[1]) == name;
    script.windows(4).find(is_loop).map_or(word, |it| it[3])
}

/// Whether a word names the file or a directory above it, perhaps through wildcards.
fn covers(word: &str, path: &str) -> bool {
    let word = word.replace('"', "");
    let word = word.trim_start_matches("./").trim_end_matches('/');
    let fixed: Vec<_> = WILDCARD.split(word).collect();
    if !fixed.concat().contains(char::is_alphanumeric) || !fixed.iter().all(|it| path.contains(it))
    {
        return false;
    }
    let pattern = fixed.into_iter().map(escape).collect::<Vec<_>>().join(".*");
    Regex::new(&format!("(?:^|/){pattern}(?:$|/)")).is_ok_and(|it| it.is_match(path))
}
