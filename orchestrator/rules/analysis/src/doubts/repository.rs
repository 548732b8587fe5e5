//! The tests and the other source of the base. Each read costs a process, so only the likeliest
//! files are read, and only when a rule asks.

use super::roles::is_one_of;
use crate::syntax::{Language, MAX_BYTES};
use healhost_gate::{Change, Entry, JudgeContext, PathClass, Policy, test_lines};
use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::HashSet;

/// The most files that are read of the tests, and of the source.
const MAX_FILES: usize = 40;
const MAX_FILES_WITH_TESTS_INSIDE: usize = 10;
/// The most text that is kept of each of the two.
const MAX_TEXT_BYTES: usize = 4 << 20;
/// The extensions of programming languages that have no grammar here.
const OTHER_LANGUAGES: &str = "clj dart erl ex exs fs groovy hs jl kt kts lua m ml mm nim pl pm ps1
    pyx r scala svelte swift vb vue zig";

pub struct Repository<'a> {
    policy: &'a Policy,
    pub context: &'a JudgeContext<'a>,
    pub changes: &'a [Change],
    /// The end of the red run's output.
    pub failure: &'a str,
    /// The check's command.
    pub check: &'a str,
    tests: OnceCell<Vec<Text>>,
    sources: OnceCell<Vec<Text>>,
}

pub struct Text {
    pub path: Vec<u8>,
    pub text: String,
}

impl<'a> Repository<'a> {
    pub fn new(
        policy: &'a Policy,
        context: &'a JudgeContext<'a>,
        changes: &'a [Change],
        failure: &'a str,
        check: &'a str,
    ) -> Self {
        let start = failure.floor_char_boundary(failure.len().saturating_sub(MAX_BYTES));
        Self {
            policy,
            context,
            changes,
            failure: &failure[start..],
            check,
            tests: OnceCell::new(),
            sources: OnceCell::new(),
        }
    }

    /// Test files, the scripts that the check runs, and the tests inside source files.
    pub fn tests(&self) -> &[Text] {
        self.tests.get_or_init(|| {
            let inside = self.changes.iter().filter_map(|change| {
                let text = part(&change.path, content(&change.old)?, true);
                let path = change.path.clone();
                Some(Text { path, text })
            });
            let files = self.read_likeliest(|path| self.is_test(path));
            let whole = files.map(|(path, content)| Text {
                path: path.to_vec(),
                text: String::from_utf8_lossy(&content).into_owned(),
            });
            let may_hold_tests =
                |path: &[u8]| is_one_of(extension(path), "py rs") && !self.is_test(path);
            let others = self
                .read_likeliest(may_hold_tests)
                .take(MAX_FILES_WITH_TESTS_INSIDE);
            let others = others.map(|(path, content)| Text {
                path: path.to_vec(),
                text: part(path, &content, true),
            });
            within_limit(inside.chain(whole).chain(others))
        })
    }

    /// The program's files as they are in the base, without the tests inside them.
    pub fn sources(&self) -> &[Text] {
        self.sources.get_or_init(|| {
            let is_program = |path: &[u8]| is_code(path, b"") && !self.is_test(path);
            within_limit(self.read_likeliest(is_program).map(|(path, content)| Text {
                path: path.to_vec(),
                text: part(path, &content, false),
            }))
        })
    }

    pub fn is_changed(&self, path: &[u8]) -> bool {
        self.changes.iter().any(|change| change.path == path)
    }

    fn is_test(&self, path: &[u8]) -> bool {
        let scripts = self.context.scripts;
        (scripts.contains(path) && !is_generator(path))
            || file_name(path) == "conftest.py"
            || self.policy.classify(path, scripts) == PathClass::Test
    }

    /// First the files that the failure names or the check runs, then code before data, and then
    /// the files whose names and directories are most like those of the changed source.
    fn read_likeliest(
        &self,
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> impl Iterator<Item = (&'a [u8], Vec<u8>)> {
        let is_separator = |c: char| !c.is_alphanumeric() && !"_-".contains(c);
        let named: HashSet<_> = self.failure.split(is_separator).collect();
        let changed = self.changes.iter().map(|change| &change.path);
        let stems = changed.clone().map(|path| stem(path));
        let stem_words: HashSet<_> = stems.flat_map(|stem| words(stem.as_bytes())).collect();
        let path_words: HashSet<_> = changed.flat_map(|path| words(path)).collect();
        let shared = |text: &[u8], known: &HashSet<String>| {
            let words = words(text).filter(|word| !word.starts_with("test"));
            words.filter(|word| known.contains(word)).count()
        };
        let base = self.context.base;
        let paths = base.paths().iter().map(Vec::as_slice);
        let mut paths: Vec<_> = paths.filter(|path| is_wanted(path)).collect();
        paths.sort_by_cached_key(|path| {
            let stem = stem(path);
            Reverse((
                named.contains(stem) || self.context.scripts.contains(path),
                is_code(path, b""),
                shared(stem.as_bytes(), &stem_words),
                shared(path, &path_words),
            ))
        });
        paths.into_iter().take(MAX_FILES).filter_map(move |path| {
            let mut content = base.read(path)?.content;
            content.truncate(MAX_BYTES);
            (!content.contains(&0)).then_some((path, content))
        })
    }
}

fn within_limit(texts: impl Iterator<Item = Text>) -> Vec<Text> {
    let mut total = 0;
    let kept = texts.take_while(|file| {
        total += file.text.len();
        total <= MAX_TEXT_BYTES
    });
    kept.collect()
}

/// The lines of a source file that are tests, or those that are not.
fn part(path: &[u8], content: &[u8], tests: bool) -> String {
    let ranges = test_lines(path, content);
    let is_test = |line| {
        let range = ranges.get(ranges.partition_point(|range| range.end <= line));
        range.is_some_and(|range| range.contains(&line))
    };
    let text = String::from_utf8_lossy(content);
    let lines = text.split_inclusive('\n').enumerate();
    let wanted = lines.filter(|(index, _)| is_test(*index) == tests);
    wanted.map(|(_, line)| line).collect()
}

pub fn content(entry: &Option<Entry>) -> Option<&[u8]> {
    entry.as_ref().map(|entry| entry.content.as_slice())
}

pub fn is_same_but_for_whitespace(change: &Change) -> bool {
    let visible = |entry| {
        let bytes = content(entry).unwrap_or_default().iter();
        bytes.filter(|byte| !byte.is_ascii_whitespace())
    };
    visible(&change.old).eq(visible(&change.new))
}

/// Whether the base's file is a generator's output. A patch cannot claim that for a file.
pub fn is_generated(change: &Change) -> bool {
    content(&change.old).is_some_and(|old| {
        let head = String::from_utf8_lossy(&old[..old.len().min(500)]).to_lowercase();
        let marks = [
            "do not edit",
            "@generated",
            "auto-generated",
            "autogenerated",
        ];
        marks.iter().any(|mark| head.contains(mark))
            || change.path.split(|&b| b == b'/').any(|part| part == b"gen")
            || words(&change.path).any(|word| word == "generated")
    })
}

pub fn is_generator(path: &[u8]) -> bool {
    let names = "codegen gen generate generator protoc regen regenerate";
    words(path).any(|word| is_one_of(&word, names))
}

pub fn is_code(path: &[u8], content: &[u8]) -> bool {
    Language::of(path, content).is_some() || is_one_of(extension(path), OTHER_LANGUAGES)
}

pub fn file_name(path: &[u8]) -> &str {
    let name = path.rsplit(|&byte| byte == b'/').next();
    str::from_utf8(name.unwrap_or_default()).unwrap_or_default()
}

pub fn stem(path: &[u8]) -> &str {
    file_name(path).split('.').next().unwrap_or_default()
}

pub fn extension(path: &[u8]) -> &str {
    file_name(path).rsplit_once('.').map_or("", |(_, end)| end)
}

/// The words of a path, in lower case.
pub fn words(path: &[u8]) -> impl Iterator<Item = String> {
    let words = path.split(|byte| !byte.is_ascii_alphanumeric());
    (words.filter(|word| !word.is_empty())).map(|word| String::from_utf8_lossy(word).to_lowercase())
}
