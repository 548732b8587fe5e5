//! Recognises tokens and private keys by their shape.
//!
//! A false alarm costs a good fix, so these shapes are far narrower than those that scrub a log.

use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;

const MARK: &[u8] = b"[redacted]";
/// Enough for an 8192-bit RSA key with its indentation.
const MAX_KEY: usize = 16 << 10;
/// An encrypted key has headers between its `BEGIN` line and its data. They take at most this many
/// bytes.
const KEY_HEADERS: usize = 256;

/// Each pattern's one group is the secret.
const SHAPES: [(&str, &str); 9] = [
    (
        "a GitHub token",
        r"( ghs_[0-9A-Za-z]+_eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{16,}
          | gh[pousr]_[0-9A-Za-z]{36,} | github_pat_[0-9A-Za-z]{22}_[0-9A-Za-z]{59} )",
    ),
    ("an AWS key", r"\b( (?:AKIA|ASIA)[A-Z2-7]{16} )\b"),
    (
        "an AWS key",
        r#"(?i:secret_?access_?key) ["']? [\ \t]*[:=][\ \t]* ["']?
           ( [0-9A-Za-z/+]{40} ) (?:[^\w/+]|$)"#,
    ),
    // Gitea's tokens look like commit ids, so they are recognised only by where they stand in a
    // URL.
    (
        "a token in a URL",
        r"https?:// (?:[\w.%-]*:)? ( [0-9a-f]{40} ) (?::[\w-]*)? @",
    ),
    (
        "a token in a URL",
        r"/api/v1/[\w./%=&?-]* [?&](?:access_)?token= ( [0-9a-f]{40} )\b",
    ),
    (
        "a model provider's key",
        r"\b( sk-ant-[a-z]+[0-9]{2}-[\w-]{80,} | sk-(?:proj|svcacct|admin)-[\w-]{80,}
            | sk-[0-9A-Za-z]{20}T3BlbkFJ[0-9A-Za-z]{20} | hf_[A-Za-z]{34}\b
            | ABSK[0-9A-Za-z+/]{100,} )",
    ),
    (
        "a package registry's token",
        r"\b( npm_[0-9A-Za-z]{36}\b | pypi-AgE[\w-]{50,} )",
    ),
    (
        "a Slack token",
        r"( xox[abeprs]-[0-9]{8,}-[0-9A-Za-z-]{20,}
          | hooks\.slack\.com/services/T[0-9A-Z]{8,}/B[0-9A-Z]{8,}/[0-9A-Za-z]{24} )",
    ),
    (
        "an access token",
        r"\b( glpat-[\w-]{20,} | gto_[a-z2-7]{52}\b | [sr]k_live_[0-9A-Za-z]{24,}
            | AIzaSy[\w-]{33} )",
    ),
];

fn compile(pattern: &str) -> Regex {
    Regex::new(&format!("(?x-u){pattern}")).expect("the patterns are fixed")
}

static TOKENS: LazyLock<[(&str, Regex); 9]> =
    LazyLock::new(|| SHAPES.map(|(kind, shape)| (kind, compile(shape))));
static KEY_START: LazyLock<Regex> =
    LazyLock::new(|| compile(r"-----BEGIN\ [A-Z\ ]*PRIVATE\ KEY[A-Z\ ]*-----"));
/// An escape is matched too, so that its letter is not taken for data.
static KEY_LINE: LazyLock<Regex> = LazyLock::new(|| compile(r"\\[nr] | ([0-9A-Za-z+/]{40,})"));

/// What kind of credential it is, and its text.
type Found = (&'static str, Vec<u8>);

pub(super) fn find(bytes: &[u8]) -> Vec<Found> {
    let mut found = find_in_text(bytes);
    // UTF-16 puts a NUL beside each ASCII character.
    if bytes.contains(&0) {
        let narrow: Vec<u8> = bytes.iter().copied().filter(|&byte| byte != 0).collect();
        found.extend(find_in_text(&narrow));
    }
    found
}

fn find_in_text(text: &[u8]) -> Vec<Found> {
    let tokens = TOKENS.iter().flat_map(|(kind, shape)| {
        let secrets = shape.captures_iter(text).filter_map(|found| found.get(1));
        let secrets = secrets.filter(|secret| !is_placeholder(secret.as_bytes()));
        secrets.map(|secret| (*kind, secret.as_bytes().to_vec()))
    });
    let keys = KEY_START.find_iter(text);
    let keys = keys.filter_map(|start| Some(("a private key", key_data(&text[start.end()..])?)));
    keys.chain(tokens).collect()
}

/// The data after a key's `BEGIN` line, without line breaks or indentation. Code that parses keys
/// also holds that line, but no data follows it there.
fn key_data(rest: &[u8]) -> Option<Vec<u8>> {
    let rest = &rest[..rest.len().min(MAX_KEY)];
    let block = &rest[..memmem::find(rest, b"-----").unwrap_or(rest.len())];
    let lines = KEY_LINE.captures_iter(block).filter_map(|line| line.get(1));
    let lines: Vec<_> = lines.collect();
    let data: Vec<u8> = lines.iter().flat_map(|l| l.as_bytes()).copied().collect();
    let is_random = [u8::is_ascii_digit, u8::is_ascii_uppercase]
        .iter()
        .all(|class| data.iter().any(class));
    (lines.first()?.start() <= KEY_HEADERS && is_random).then_some(data)
}

fn is_placeholder(secret: &[u8]) -> bool {
    let repeats = |run: &[u8]| run.iter().all(|byte| *byte == run[0]);
    secret.windows(8).any(repeats) || memmem::find(secret, b"EXAMPLE").is_some()
}

/// A path without the tokens in it.
pub(super) fn masked(path: &[u8]) -> Vec<u8> {
    let mask = |path: Vec<u8>, (_, shape): &(_, Regex)| shape.replace_all(&path, MARK).into_owned();
    TOKENS.iter().fold(path.to_vec(), mask)
}
