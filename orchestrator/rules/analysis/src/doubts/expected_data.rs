//! Changed files of expected data that lie outside the test paths.

use super::command::compares_with_output;
use super::repository::{
    Repository, Text, content, extension, file_name, is_code, is_generated,
    is_same_but_for_whitespace, stem, words,
};
use super::roles::is_one_of;
use super::{Doubt, Rule};
use crate::syntax::Language;
use healhost_gate::Change;
use regex::{Regex, escape};

/// Words in a path that say what the file is for.
const EXPECTED: &str = "expected expectations golden goldens";
/// Words that say so unless the program reads the file.
const MAYBE_EXPECTED: &str = "approved baseline baselines expect snap snapshot snapshots";
const PROSE: &str = "adoc md rst";

pub fn judge(change: &Change, repository: &Repository) -> Option<Doubt> {
    let path = &change.path;
    let old = content(&change.old)?;
    let says = |list| words(path).any(|word| is_one_of(&word, list));
    let is_data = !is_code(path, old) && !is_one_of(extension(path), PROSE);
    let is_compared = is_data && !is_generated(change) && is_compared(path, repository);
    // Whitespace is part of an expected output, so only a formatter may change it there.
    let is_formatted = is_same_but_for_whitespace(change)
        && (repository.context.formatter || !(says(EXPECTED) || is_compared));
    if is_formatted || !(is_data || says(EXPECTED)) {
        return None;
    }
    let is_expected = if is_compared || (is_data && says(EXPECTED)) {
        true
    } else {
        let mention = mention(path, is_data)?;
        let names = |files: &[Text]| {
            let mut others = files.iter().filter(|file| file.path != *path);
            others.any(|file| mention.is_match(&file.text))
        };
        // With no program beside it, the file is itself what the tests are about.
        let has_program = || !repository.sources().is_empty();
        !is_generated(change)
            && ((is_data && says(MAYBE_EXPECTED)) || (names(repository.tests()) && has_program()))
            && !names(repository.sources())
    };
    let what = "changes data that the tests compare against";
    is_expected.then(|| Doubt::at_first_difference(Rule::ExpectedData, change, what))
}

/// Whether the check, or a script of the tests, compares a program's output with the file.
fn is_compared(path: &[u8], repository: &Repository) -> bool {
    let is_script = |file: &&Text| match Language::of(&file.path, file.text.as_bytes()) {
        Some(language) => language == Language::Shell,
        None => repository.context.scripts.contains(&file.path),
    };
    let scripts = repository.tests().iter().filter(is_script);
    let mut scripts = scripts.map(|file| &*file.text).chain([repository.check]);
    let path = String::from_utf8_lossy(path);
    scripts.any(|script| compares_with_output(script, &path, repository.context.base.paths()))
}

/// Matches text that names the file, or that builds a path in its directory.
fn mention(path: &[u8], is_data: bool) -> Option<Regex> {
    let name = if is_data { file_name(path) } else { stem(path) };
    let mut pattern = format!(r"(?:^|[^[:word:]-]){}(?:$|[^[:word:]-])", escape(name));
    if is_data && !name.contains('.') {
        // A name with no extension may be any word, so it must stand as a path or an argument.
        pattern = format!(
            r#"(?:["'/<]|(?:cat|cmp|diff) [^\n]*){}(?:["')\s]|$)"#,
            escape(name)
        );
    }
    if let Some(directory) = path.rsplit(|&byte| byte == b'/').nth(1).filter(|_| is_data) {
        let directory = escape(&String::from_utf8_lossy(directory));
        pattern += &format!(r#"|["'`/]{directory}/["'`{{$%*]"#);
        // The directory's name alone, as one part of a path that is joined.
        let before = r"/ ?|, |(?:Path|[Dd]ir|dirSync|[Jj]oin)\(";
        pattern += &format!(r#"|(?:{before})["']{directory}["'](?:\)|, | /)"#);
    }
    Regex::new(&pattern).ok()
}
