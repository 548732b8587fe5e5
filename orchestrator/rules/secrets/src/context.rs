//! Secrets that the syntax around them gives away: in a URL, a header or a tool's short option.

use super::{Clue, Found, compile, values};
use regex::Regex;
use std::sync::LazyLock;

/// Whether what a pattern found is to be hidden.
type Filter = fn(&str) -> bool;

const ALWAYS: Filter = |_| true;

/// A shell word. It follows each of the patterns that end in `WORD`.
const WORD: &str = r#"(?: '([^'\n]+) | "([^"\n]+) | ([^\s'"<>|;&-][^\s'"]*) )"#;

/// What precedes a host's credentials in Bundler's settings, which are named after the host.
const GEM_HOST: &str = r#"\b(?: BUNDLE_[\w]+__[\w]+ ["']? [=:]\ *
    | bundle\ +config\ + (?: (?:set|--[a-z]+)\ + )* [\w:/'"-]+\.\S+\ + ) ["']?"#;

/// The secret is in the first group that takes part in a match.
const RULES: [(Clue, &str, Filter); 14] = [
    // A block that was cut off takes the rest of the text with it.
    (
        Clue::PrivateKey,
        r"( -----BEGIN\ [A-Z0-9\ ]*PRIVATE\ KEY[A-Z\ ]*----- (?s: .*?-----END\ [A-Z0-9\ ]*----- | .*) )",
        ALWAYS,
    ),
    // gitleaks wants a token whole and of today's length, but logs cut tokens and services change
    // them. These are the ones that CI is likeliest to have.
    (
        Clue::Token,
        r"( gh[pousr]_[\w.-]{20,}[\w-]
          | \b (?: github_pat_ | glpat- | sk- | xox[abeprs]- | A[KS]IA[A-Z0-9]{16} ) [\w+/=-]*
          | \b eyJ[\w-]{8,} \. [\w.-]{8,} )",
        |token| token.len() >= 23 || token.starts_with('A'),
    ),
    (
        Clue::Token,
        r"\b( (?: pypi- | hf_ | npm_ | AIza ) [\w-]{20,} )",
        values::is_random,
    ),
    // Digits and a slash after the colon are a port and a path.
    (
        Clue::Url,
        r"://( [^\s/:@]*:[^\s/]+ | [^\s/:@\[]*:[0-9]*[^\s/0-9$][^\s@]* )@",
        ALWAYS,
    ),
    // A token can stand in the user's place.
    (Clue::Url, r"://( [^\s/:@]{8,} )@", values::is_random),
    // The address of a database, as Go and Oracle write it.
    (
        Clue::Url,
        r"\b( [\w]+:[^\s:/]+ )@(?:tcp|unix)\( | (?: :thin: | sqlplus\ + ) [\w]+/( [^\s@]+ )@",
        ALWAYS,
    ),
    (
        Clue::Header,
        r#"\b(?i-u:authorization|cookie|x-api-key) ["']? [\ \t]*[:=][\ \t]* ["']? ([^\n"']{8,})
         | \bBearer\ + ([\w.~+/=-]{16,})"#,
        ALWAYS,
    ),
    // `-u 1000:1000` is an owner, and `-u host:/path` a place.
    (
        Clue::Name,
        r#"(?: \s-[A-Za-z]*[uU]\ * | --(?:proxy-)?user[=\ ]+ | --(?:auth|creds)[=\ ]+ | \bhttps?\ +-a\ + )
           ["']? [\w.@$\{\}-]* : ([^\s'"/:][^\s'"]*)"#,
        |value| value.parse::<u32>().is_err(),
    ),
    (
        Clue::Name,
        r#"GEM_HOST [\w$][\w.@%\{\}-]* : ([^\s'"/:][^\s'"]*)"#,
        ALWAYS,
    ),
    (Clue::Name, r"GEM_HOST ([\w][\w-]{15,})", values::is_random),
    // These take the password with no space before it.
    (
        Clue::Name,
        r"\b(?: mysql | mariadb | 7z | unrar ) [^\n|;&]*? \s-p WORD",
        ALWAYS,
    ),
    (
        Clue::Name,
        r"\b(?: (?: login | sshpass | twine | mongo[a-z]* | mosquitto_[ps]ub | cqlsh ) \b [^\n|;&]*? \s-p
              | (?: sqlcmd | bcp | zip | unzip ) \b [^\n|;&]*? \s-P
              | (?: redis | valkey ) -cli [^\n|;&]*? \s-a
              | ldap[a-z]+ [^\n|;&]*? \s-w
              | nuget\ +push [^\n|;&]*? \s-k ) [=\ ]* WORD",
        ALWAYS,
    ),
    (
        Clue::Name,
        r"(?i-u: identified (?:\ with\ [\w]+)? \ by | (?:with|encrypted|login)\ password )\ +'([^'\n]+)
        | \b(?: cargo\ +login | http-basic\.\S+\ +\S+ | config\ + (?:-\S+\ +)? (?:bearer|git[a-z]+-oauth)\.\S+ )\ + WORD",
        ALWAYS,
    ),
    (
        Clue::Name,
        r"\b(?: echo (?:\ -n)? | printf (?:\ \S*%s\S*)? )\ + WORD [^\n|]* \| [^\n|;&]*
          (?: --password-stdin | --with-token | sudo\ -S )",
        ALWAYS,
    ),
];

static PATTERNS: LazyLock<[Regex; RULES.len()]> = LazyLock::new(|| {
    RULES.map(|(_, pattern, _)| {
        compile(&pattern.replace("WORD", WORD).replace("GEM_HOST", GEM_HOST))
    })
});

pub(super) fn find(text: &str) -> Vec<Found> {
    let mut found = Vec::new();
    for ((clue, _, is_hidden), pattern) in RULES.iter().zip(&*PATTERNS) {
        for groups in pattern.captures_iter(text) {
            let Some(secret) = groups.iter().skip(1).flatten().next() else {
                continue;
            };
            // An image's name has the look of a URL with a password.
            let is_image = text[secret.end()..].starts_with("@sha256:");
            let is_reference = *clue == Clue::Name
                && values::is_reference_after(&text[..secret.start()], secret.as_str());
            if is_hidden(secret.as_str()) && !is_image && !is_reference {
                found.push((*clue, secret.range()));
            }
        }
    }
    found
}
