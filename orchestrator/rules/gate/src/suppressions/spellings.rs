//! How common tools spell a suppression, and the search of one file for them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::path::{fold, split_name};
use crate::test_edits::{Language, Span};

const MAX_PER_FILE: usize = 5000;
/// How much of a line is used to recognise it.
const MAX_SUBJECT: usize = 120;

/// A directive starts a comment, or one of its lines. The group says how its rules are listed.
const IN_COMMENTS: &str = r"(?xm-u)
    (?: (?: \#|//|/\*+|^[\ \t]*\*? ) [\ \t]* (?:
        (?<colon> (?i: (?:(?:ruff|flake8):\ *)? noqa ) | nolint | nosemgrep )
      | (?<bracket> (?:type|pyright|ty|pyrefly):\ *ignore | pyre-(?:ignore(?:-all-errors)?|fixme)
          | ruff:\ *(?:disable|ignore|file-ignore) )
      | (?<spaced> (?:pylint|pytype):\ *disable(?:-next)? | mypy:\ *(?:disable-error-code|(?:allow|no)[-_][\w-]+)
          | nosec | shellcheck\ +disable | (?:rubocop|standard)\ *:\ *(?:disable|todo)
          | (?:es|ox|style)lint-disable(?:-next-line|-line)? | (?:ts|swift)lint:disable[\w:-]*
          | biome-ignore(?:-all|-start)? | deno-lint-ignore(?:-file)? | lint:(?:file-)?ignore
          | yamllint\ disable(?:-line|-file)? | cppcheck-suppress | noinspection
          | phpcs:(?:ignore(?:File)?|disable) | @psalm-suppress | ignore(?:_for_file)?: )
      | (?<settings> pyright:\ *(?:basic|report\w+) | eslint\ +[\w@/-]+:\ *[\x22\x27]?(?:off|0) )
      | (?<bare> @ts-(?:ignore|expect-error|nocheck) | (?i: pragma:?\ *no\ *(?:cover|branch) )
          | (?:fmt|isort|yapf|autopep8):\ *(?:off|skip(?:_file)?|disable) | mypy:\ *ignore[-_]errors
          | pylint:\ *skip-file | (?:prettier|deno-fmt)-ignore(?:-start|-file)? | clang-format\ off
          | (?:istanbul|[cv]8|node:coverage)\ +(?:ignore|disable)(?:\ +(?:next|if|else|file|start)(?:\ +\d+)?)?
          | \$FlowFixMe | @phpstan-ignore[\w-]* | CHECKSTYLE:\ ?OFF | :nocov: )
    ) | \b (?<anywhere> NOLINT(?:NEXTLINE|BEGIN)? | NOSONAR | NOPMD | LCOV_EXCL_(?:LINE|START) ) )";

/// These end a stretch that a directive of the same tool began.
const ENDS: &str = r"(?x-u) \b (?: (?<tool> fmt|isort|yapf|autopep8|pylint|ruff|rubocop|eslint|oxlint|stylelint
    |swiftlint|phpcs|yamllint|clang|biome|[cv]8 ) (?:-format|[-\ ]ignore)? [-:\ ]+ (?:on|enable|end|stop)
    | (?<tidy> NOLINTEND ) ) \b";

const RUST_ATTRIBUTE: &str = r"#\s*!?\s*\[[^\]]*\]?";
const IN_ATTRIBUTES: &str =
    r"(?-u)\b(?:allow|expect)\s*\((?u:([^)]*))|rustfmt(?:::|_)skip|coverage\(off\)";
const IN_CODE: &str = r"(?x)
    @(?:file:)?(?-u:[\w.])*?Suppress(?:Warnings|Lint|FBWarnings)?\s*\((?<list>[^)]*)\)?
  | \[(?:assembly:\s*)?(?-u:[\w.])*?SuppressMessage\s*\((?<message>[^)]*)\)?
  | \#[\ \t]*pragma[\ \t]+(?:(?:GCC|clang)\ +diagnostic\ +ignored|warning[\ (]+(?:disable|suppress))(?<line>.*)
  | @(?:typing\.)?no_type_check";

/// What a suppression silences.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Effect {
    directive: String,
    /// Empty for all rules.
    rules: BTreeSet<String>,
    /// A later directive ends it.
    is_ended: bool,
}

impl Effect {
    pub fn covers(&self, other: &Effect) -> bool {
        let has_rules = self.rules.is_empty()
            || (!other.rules.is_empty() && other.rules.is_subset(&self.rules));
        self.directive == other.directive && has_rules && (other.is_ended || !self.is_ended)
    }
}

pub(super) struct Found {
    pub effect: Effect,
    pub text: String,
    /// Counted from zero.
    pub line: usize,
    /// The code on its line, or else the next code.
    pub subject: String,
    /// The lines of code before and after the subject.
    pub neighbours: [String; 2],
}

struct Patterns {
    in_comments: Regex,
    ends: Regex,
    rust_attribute: Regex,
    in_attributes: Regex,
    in_code: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let compile = |pattern| Regex::new(pattern).expect("the pattern is a valid constant");
    Patterns {
        in_comments: compile(IN_COMMENTS),
        ends: compile(ENDS),
        rust_attribute: compile(RUST_ATTRIBUTE),
        in_attributes: compile(IN_ATTRIBUTES),
        in_code: compile(IN_CODE),
    }
});

/// The suppressions of a file, in order. Prose and data have none.
pub(super) fn find(path: &[u8], source: &str) -> Vec<Found> {
    let Some(language) = language(path, source) else {
        return Vec::new();
    };
    let code = language.code(source);
    let mut found = in_comments(language, source);
    match language {
        Language::Rust => found.extend(in_attributes(&code).take(MAX_PER_FILE)),
        _ => found.extend(in_code(source, &code).take(MAX_PER_FILE)),
    }
    found.sort_by_key(|(bytes, _)| bytes.start);
    let breaks: Vec<usize> = memchr::memchr_iter(b'\n', source.as_bytes()).collect();
    let is_code = |line: &str| line.contains(char::is_alphanumeric) && !is_annotation(line);
    let lines = code.lines().map(str::trim).enumerate();
    let lines: Vec<_> = lines.filter(|(_, line)| is_code(line)).collect();
    let line_at = |index: Option<usize>| clip(index.and_then(|i| lines.get(i)).map_or("", |l| l.1));
    let describe = |(bytes, effect): (Range<usize>, Effect)| {
        let line = breaks.partition_point(|&at| at < bytes.start);
        let subject = lines.partition_point(|(number, _)| *number < line);
        Found {
            effect,
            text: clip(&source[bytes])
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
            line,
            subject: line_at(Some(subject)),
            neighbours: [subject.checked_sub(1), Some(subject + 1)].map(line_at),
        }
    };
    found.into_iter().map(describe).collect()
}

/// The language whose comments and strings the file shares.
fn language(path: &[u8], source: &str) -> Option<Language> {
    match fold(split_name(path).1).rsplit('.').next()? {
        "pyi" | "pyx" => Some(Language::Python),
        "cts" | "vue" | "svelte" | "astro" | "css" | "scss" | "less" => Some(Language::JavaScript),
        "hh" | "hxx" | "m" | "mm" | "kts" => Some(Language::C),
        "yml" | "yaml" | "rake" | "ksh" => Some(Language::Script),
        _ => Language::of(path, source.as_bytes()),
    }
}

fn is_annotation(line: &str) -> bool {
    line.starts_with(['#', '@']) && !line.ends_with(['{', '}', ';'])
}

fn clip(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_SUBJECT)].to_owned()
}

fn effect<'a>(directive: &str, rules: impl Iterator<Item = &'a str>) -> Effect {
    let mut rules: BTreeSet<String> = rules
        .map(str::trim)
        .filter(|rule| !rule.is_empty())
        .map(str::to_owned)
        .collect();
    if rules.contains("all") {
        rules.clear();
    }
    let directive = clip(directive)
        .split_whitespace()
        .collect::<String>()
        .to_lowercase();
    Effect {
        directive,
        rules,
        is_ended: false,
    }
}

fn in_comments(language: Language, source: &str) -> Vec<(Range<usize>, Effect)> {
    let mut found = Vec::new();
    let mut open = Vec::new();
    for (_, bytes) in language
        .spans(source)
        .filter(|(span, _)| *span == Span::Comment)
    {
        let comment = &source[bytes.clone()];
        let mut at = 0;
        while found.len() < MAX_PER_FILE
            && let Some(groups) = PATTERNS.in_comments.captures_at(comment, at)
        {
            let mut styles = PATTERNS.in_comments.capture_names().flatten();
            let Some((style, name)) = styles.find_map(|style| Some((style, groups.name(style)?)))
            else {
                break;
            };
            let rest = &comment[name.end()..];
            at = name.end();
            if style != "settings" && rest.starts_with(|c: char| c.is_alphanumeric() || c == '-') {
                continue;
            }
            let (rules, length) = rules(style, rest);
            at += length;
            let whole = groups.get_match();
            let start = whole.end() - whole.as_str().trim_start().len();
            found.push((
                bytes.start + start..bytes.start + at,
                effect(name.as_str(), rules.into_iter()),
            ));
            open.push(found.len() - 1);
        }
        if let Some(end) = PATTERNS.ends.captures(comment) {
            let tool = end.name("tool").map_or("nolintbegin", |tool| tool.as_str());
            // Only the latest few are looked at, so that many ends stay cheap.
            let is_its_start = |&index: &usize| {
                found[index].1.directive.starts_with(tool)
                    && !found[index].1.directive.ends_with("line")
            };
            if let Some(back) = open.iter().rev().take(32).position(is_its_start) {
                found[open.remove(open.len() - 1 - back)].1.is_ended = true;
            }
        }
    }
    found
}

/// The rules that follow a directive, and how many bytes they take. An explanation may follow them.
fn rules<'a>(style: &str, text: &'a str) -> (Vec<&'a str>, usize) {
    let list = match style {
        "colon" => text.strip_prefix(':'),
        "bracket" | "anywhere" => text.strip_prefix(['[', '(']),
        "spaced" | "settings" => Some(text.trim_start_matches([' ', '=', ':', '"'])),
        _ => None,
    };
    let mut rules = Vec::new();
    let mut end = 0;
    let mut rest = list.unwrap_or_default();
    let mut is_expected = true;
    loop {
        rest = rest.trim_start_matches([' ', '\t']);
        let after = rest.trim_start_matches(|c: char| c.is_alphanumeric() || "_-/@.=*".contains(c));
        let rule = rest[..rest.len() - after.len()].trim_end_matches(['*', '/', '.']);
        // Codes such as `E501` need no comma between them.
        let is_code = rule.starts_with(char::is_uppercase) && rule.ends_with(char::is_numeric);
        if rule.is_empty() || rule.starts_with(['-', '/']) || !(is_expected || is_code) {
            return (
                rules,
                end + usize::from(end > 0 && text[end..].starts_with([']', ')'])),
            );
        }
        rules.push(rule);
        end = text.len() - rest.len() + rule.len();
        let next = after.trim_start_matches([' ', '\t']).strip_prefix(',');
        (rest, is_expected) = (next.unwrap_or(after), next.is_some());
    }
}

fn in_attributes(code: &str) -> impl Iterator<Item = (Range<usize>, Effect)> {
    PATTERNS
        .rust_attribute
        .find_iter(code)
        .flat_map(|attribute| {
            let text = attribute.as_str();
            PATTERNS
                .in_attributes
                .captures_iter(text)
                .map(move |groups| {
                    // What comes before the list holds its reach: the `!`, and a `cfg_attr`'s condition.
                    let list = groups.get(1);
                    let directive =
                        &text[..list.map_or(groups.get_match().end(), |list| list.start())];
                    let rules = list
                        .map_or("", |list| list.as_str())
                        .split(',')
                        .filter(|rule| !rule.contains('='));
                    (attribute.range(), effect(directive, rules))
                })
        })
}

fn in_code<'a>(source: &'a str, code: &'a str) -> impl Iterator<Item = (Range<usize>, Effect)> {
    PATTERNS.in_code.captures_iter(code).map(|groups| {
        let whole = groups.get_match().range();
        let list = groups
            .iter()
            .skip(1)
            .flatten()
            .next()
            .map_or(whole.end..whole.end, |list| list.range());
        let written = source
            .get(list.clone())
            .and_then(|list| list.split("//").next());
        let rules = written
            .unwrap_or_default()
            .split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c));
        (whole.clone(), effect(&code[whole.start..list.start], rules))
    })
}
