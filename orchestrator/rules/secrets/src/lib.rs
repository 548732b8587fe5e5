//! Finds secrets: to clear text of them before a model or a person sees it, and to refuse a command
//! that holds one.
//!
//! The host's own secrets are found for certain. Anyone else's are known by their shape (`tokens`)
//! or by what stands before them (`context`, `named`).
#![forbid(unsafe_code)]

mod commands;
mod context;
mod named;
mod tokens;
mod values;

pub use commands::{assignment, initdb_password, secret_in, without_password};

use healhost_base::text::one_line;
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

/// What stands in a secret's place.
pub const MARK: &str = "[redacted]";
/// A shorter secret would match ordinary words, and the marks would give it away.
const MIN_SECRET_LENGTH: usize = 6;

/// What gave a secret away.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Clue {
    /// It has the shape of some service's token.
    Token,
    PrivateKey,
    /// It is the user and password of a URL.
    Url,
    /// It is the value of a header that carries credentials.
    Header,
    /// It follows a secret's name, or an option that takes a password.
    Name,
}

type Found = (Clue, Range<usize>);

fn find(text: &str) -> Vec<Found> {
    let mut found = tokens::find(text);
    let text = unquote_options(text);
    found.extend(context::find(&text));
    found.extend(named::find(&text));
    found
}

/// Makes a list of arguments, such as `['curl', '-u', 'a:b']`, read like a command line.
/// The punctuation around each option becomes spaces, so offsets stay the same.
fn unquote_options(text: &str) -> String {
    static OPTION: LazyLock<Regex> =
        LazyLock::new(|| compile(r#"["'] (?: (-p[^\s"']{4,}) | (-[\w-]+) ) ["'] ,?\ *"#));
    let unquoted = OPTION.replace_all(text, |groups: &regex::Captures| {
        let whole = groups.get_match();
        let has_value = text[whole.end()..].starts_with(['"', '\'']);
        match groups.get(1).or(groups.get(2).filter(|_| has_value)) {
            Some(option) => {
                let padding = " ".repeat(whole.end() - option.end());
                format!(" {}{padding}", option.as_str())
            }
            None => whole.as_str().to_owned(),
        }
    });
    unquoted.into_owned()
}

/// In `pattern`, spaces mean nothing, and `\w` must stand in a class. It and `\b` are made ASCII,
/// since Unicode would put a long log on the slow engine.
fn compile(pattern: &str) -> Regex {
    let pattern = pattern
        .replace(r"\b", r"(?-u:\b)")
        .replace(r"\w", "[:word:]");
    Regex::new(&format!("(?x){pattern}")).expect("the patterns are fixed")
}

/// One line of at most `max` characters. It is scrubbed before the cut, which could halve a secret.
pub fn scrubbed_line(text: &str, max: usize, known: &[String]) -> String {
    one_line(&scrub(&one_line(text, usize::MAX), known), max)
}

/// Removes each of `known`, and whatever looks like a credential.
pub fn scrub(text: &str, known: &[String]) -> String {
    let mut secrets: Vec<_> = find(text).into_iter().map(|(_, range)| range).collect();
    for secret in known
        .iter()
        .filter(|secret| secret.len() >= MIN_SECRET_LENGTH)
    {
        let places = text.match_indices(secret.as_str());
        secrets.extend(places.map(|(start, _)| start..start + secret.len()));
    }
    secrets.sort_by_key(|secret| secret.start);
    let mut scrubbed = String::with_capacity(text.len());
    let mut done = 0;
    for secret in secrets {
        // Secrets that overlap share a mark.
        if secret.start >= done {
            scrubbed.extend([&text[done..secret.start], MARK]);
        }
        done = done.max(secret.end);
    }
    scrubbed + &text[done..]
}
