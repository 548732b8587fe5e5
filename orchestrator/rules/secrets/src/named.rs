//! Values under a secret's name: in an assignment, an option, a connection string, JSON, YAML or XML.
//!
//! Source code in a traceback has such names too, so the weaker the name and the looser the syntax,
//! the more a value must look like a secret.

use super::{Clue, Found, compile, values};
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

/// How much of a value is judged. It bounds the work on a line that is full of names.
const JUDGED: usize = 256;

static NAME: LazyLock<Regex> = LazyLock::new(|| {
    compile(r"[\w.-]* (?i-u: secret|token|pass|pw|key|cred|auth|pat|sig|salt ) [\w.-]*")
});
/// What joins a name to its value: a `value` field, a declared type, an operator, a pair's comma,
/// the end of a tag, or a space.
static JOINT: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r#"^(?: [\\"',\s]+ [Vv]alue \\?["']? \ *[:=]\ *
              | (?: \ ?:\ * &?(?:'static\ )? [A-Za-z_.]+ (?:[<\[][^\n=]{1,40}[>\]])? \?? (?:\ \|\ [A-Za-z]+)?
                  | \ string | \[[0-9]*\] ) \ =\x20
              | \\?["']?\]? [\ \t]* (?: => | := | = | : ) [\ \t]*
              | \\?["'],\ * | > | [\ \t]+ (?:is[\ \t]+)? )"#,
    )
});
/// A quoted value is in a group. Any other ends at a space, or before the next `name=`.
static VALUE: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r#"^(?: \\"([^\n"\\]*) | b?"((?:[^\n"\\]|\\.)*) | b?'([^\n']*)
              | ([^\s"'=:][^\s"']*?) [,;)\]\}]* (?: [\s"'] | $ | </ | [;&,][A-Za-z][\w\ -]*= ) )"#,
    )
});

/// How surely a name is that of a secret.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Name {
    Password,
    Secret,
    /// `token` and `pass`, which are also a parser's word and a test runner's.
    Ambiguous,
    /// Such as `MAILGUN_KEY` or `API_KEY_PROD`.
    Doubtful,
}

pub(super) fn find(text: &str) -> Vec<Found> {
    let mut found: Vec<Found> = Vec::new();
    for name in NAME.find_iter(text) {
        let is_in_last = found.last().is_some_and(|(_, last)| name.end() <= last.end);
        let Some(joint) = JOINT.find(&text[name.end()..]).filter(|_| !is_in_last) else {
            continue;
        };
        // What follows `$TOKEN` is the next word of a command.
        if text[..name.start()].ends_with('$') && joint.as_str().trim().is_empty() {
            continue;
        }
        let start = name.end() + joint.end();
        let rest = &text[start..];
        let judged = &rest[..rest.floor_char_boundary(JUDGED)];
        if is_secret(name.as_str(), joint.as_str(), judged) {
            let whole = value_at(rest).map(|value| start + value.start..start + value.end);
            found.extend(whole.map(|value| (Clue::Name, value)));
        }
    }
    found
}

fn value_at(text: &str) -> Option<Range<usize>> {
    let value = VALUE.captures(text)?.iter().skip(1).flatten().next()?;
    // The bracket of an earlier scrub's mark is not punctuation.
    Some(value.range()).filter(|_| !text[value.start()..].starts_with(super::MARK))
}

/// `rest` is the text from the value on.
fn is_secret(name: &str, joint: &str, rest: &str) -> bool {
    let Some((kind, range)) = kind_of(name).zip(value_at(rest)) else {
        return false;
    };
    let is_quoted = range.start > 0;
    let ends_line = rest[range.end..].lines().next().is_none_or(str::is_empty);
    let before = &rest[..range.start];
    let value = &rest[range];
    let is_pair = joint.trim_end().ends_with(',');
    let is_option = name.starts_with('-') && !value.starts_with('-');
    let is_prose = !is_option && matches!(joint.trim(), "" | "is");
    let is_capitals = !name.contains(|c: char| c.is_ascii_lowercase());
    let shortest = if kind == Name::Password { 4 } else { 6 };
    let is_test_result = name == "PASS" && joint.trim() == ":";
    if is_test_result || is_pair && !is_quoted || name.starts_with("--no-") {
        return false;
    }
    if value.len() < shortest || values::is_reference_after(before, value) || values::is_path(value)
    {
        return false;
    }
    let is_literal = is_quoted || is_capitals && joint == "=";
    let is_code = !is_literal && values::is_call(value);
    if values::is_random(value) {
        // Caches have keys too, and those are hashes.
        let is_bare_key = name.trim_start_matches('-').eq_ignore_ascii_case("key");
        let has_words = kind == Name::Doubtful && value.contains(|c: char| !c.is_ascii_hexdigit());
        let is_cache_key = (is_bare_key || has_words) && values::has_hash(value);
        return !is_cache_key && !is_code;
    }
    match kind {
        _ if is_prose || is_code || values::is_keyword(value) => false,
        Name::Doubtful => false,
        // A list of names has the same syntax, and so has a field with its error message.
        _ if is_pair => {
            let is_word = value.contains(char::is_lowercase) && !value.contains(' ');
            let is_unlike_name = is_capitals || values::is_strong(value) && !values::is_name(value);
            kind != Name::Ambiguous && is_word && is_unlike_name
        }
        Name::Ambiguous => {
            let has_digit = value.contains(|c: char| c.is_ascii_digit());
            value.contains(char::is_alphabetic) && (has_digit || joint == "=" && !is_quoted)
        }
        _ if is_quoted => true,
        // An environment, a query or a command line.
        _ if joint == "=" || joint == ">" || is_option => true,
        _ if values::is_name(value) => {
            let is_setting = joint.trim() == ":" || is_capitals;
            let is_one_word = !value.contains(['_', '.']) && value.len() >= 8;
            is_setting && is_one_word && ends_line && kind == Name::Password
        }
        _ => true,
    }
}

fn kind_of(name: &str) -> Option<Name> {
    /// Each is matched against the name in snake case. The first that fits decides.
    const KINDS: [(&str, Option<Name>); 6] = [
        // A file, something about a secret, or a key that is public.
        (
            r"_(?: py|rs|go|[jt]sx?|rb|java|kt|cs|php|cc?|cpp|h|sh|txt|md|json|ya?ml|toml|pem|file|path
                 | dir|url|uri|name|id|type|len|length|size|count|stdin|env|var|error|exception )_$
            | (?:^|_)(?: cache|public|pub|primary|foreign|partition|sort|idempotency|recv|gpg|host|restore )
              _?keys?_",
            None,
        ),
        // A switch, whose value chooses a method.
        (
            r"(?:^|_)(?: use|enable|disable|skip )_ (?:[a-z]+_)? (?: auth|token|credentials? )_$",
            Some(Name::Doubtful),
        ),
        (
            r"(?: pass(?:word|wd|phrase) | [^_]_(?:pass|pwd|pw) | (?:store|key|require|ssh|db)pass )
              _(?:[0-9]+_)?$",
            Some(Name::Password),
        ),
        (
            r"(?: secret | [^_]_?token | credentials? | secret_key_base | _auth
                | (?:api|access|private|secret|account|signing|encryption|master|auth)_?key )
              _(?:[0-9]+_)?$",
            Some(Name::Secret),
        ),
        (
            r"(?: secret|token|passw(?:or)?d|passphrase|credential )s?_
            | (?:^|_)(?: pass|pwd|pw|key|apikey|auth|creds|pat|sig|signature|salt )_$
            | (?:api|access|private)_?keys?_ | _(?:pass|pwd)_",
            Some(Name::Doubtful),
        ),
        ("", None),
    ];
    static PATTERNS: LazyLock<[Regex; KINDS.len()]> =
        LazyLock::new(|| KINDS.map(|(pattern, _)| compile(pattern)));
    // The spelling of a short name tells a variable, an option or a field from a word.
    match name {
        "TOKEN" | "--token" => return Some(Name::Secret),
        "--pass" | "Pwd" | "pwd" | "PWD" => return Some(Name::Password),
        "token" | "Token" | "pass" => return Some(Name::Ambiguous),
        _ => {}
    }
    let name = snake_case(name);
    let index = PATTERNS.iter().position(|kind| kind.is_match(&name))?;
    KINDS[index].1
}

/// `--dbPassword` becomes `db_password_`.
fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    let mut was_lowercase = false;
    for character in name.trim_start_matches('-').chars() {
        if was_lowercase && character.is_ascii_uppercase() {
            snake.push('_');
        }
        was_lowercase = character.is_ascii_lowercase();
        snake.push(match character {
            '-' | '.' => '_',
            _ => character.to_ascii_lowercase(),
        });
    }
    snake + "_"
}
