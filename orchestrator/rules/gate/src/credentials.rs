//! Credentials that a patch adds.
//!
//! A false alarm costs a good fix, so the shapes here are far narrower than those that clear a log.

use std::collections::HashSet;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use memchr::memmem;
use regex::bytes::Regex;

use super::change::{Base, Change, Entry};
use super::policy::Policy;
use super::rejection::{Reason, Rejection};

const MARK: &[u8] = b"[redacted]";
/// A shorter secret would turn up in source by chance.
const SHORTEST: usize = 8;
/// Enough for an 8192-bit RSA key with its indentation.
const MAX_KEY: usize = 16 << 10;
/// Room for an encrypted key's headers, between the first line and the data.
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
    // Gitea's tokens look like commit ids, so only their place gives them away.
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

fn find(bytes: &[u8]) -> Vec<Found> {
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

/// The data after a key's first line, without its layout. A parser names that line, but has none.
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

fn content(entry: &Option<Entry>) -> &[u8] {
    entry.as_ref().map_or(&[], |entry| &entry.content)
}

/// Refuses a credential that none of the changed files held before, so that one may be moved.
pub(super) fn check(policy: &Policy, base: &dyn Base, changes: &[Change]) -> Result<(), Rejection> {
    let mut had: Option<HashSet<Vec<u8>>> = None;
    let before = || {
        let old = changes.iter().flat_map(|change| find(content(&change.old)));
        old.map(|(_, secret)| secret).collect()
    };
    for change in changes.iter().filter(|change| change.new.is_some()) {
        if policy.opts_in_to_sensitive(&change.path) {
            continue;
        }
        let mut in_path = find(&change.path);
        in_path.retain(|(_, secret)| {
            let secret = memmem::Finder::new(secret);
            !base.paths().iter().any(|path| secret.find(path).is_some())
        });
        let mut in_content = find(content(&change.new));
        in_content.retain(|(_, secret)| !had.get_or_insert_with(before).contains(secret));
        if let Some((kind, _)) = in_path.first().or(in_content.first()) {
            return Err(Rejection::at(&change.path, Reason::Secret(kind)));
        }
    }
    Ok(())
}

/// Refuses a change that adds one of `known`, in any of its spellings.
pub(super) fn check_known(changes: &[Change], known: &[String]) -> Result<(), Rejection> {
    let spellings: Vec<_> = known.iter().flat_map(|secret| spellings(secret)).collect();
    for change in changes.iter().filter(|change| change.new.is_some()) {
        let [old, new] = [&change.old, &change.new].map(|entry| squeezed(content(entry)));
        let path = squeezed(&change.path);
        let count = |text: &[u8], spelling| memmem::find_iter(text, spelling).count();
        let in_path = spellings.iter().any(|own| count(&path, own) > 0);
        let is_added = |spelling| count(&new, spelling) > count(&old, spelling);
        if in_path && change.old.is_none() || spellings.iter().any(is_added) {
            return Err(match in_path {
                true => Rejection::whole(Reason::HostSecret),
                false => Rejection::at(&change.path, Reason::HostSecret),
            });
        }
    }
    Ok(())
}

/// Without what wrapping, indentation and UTF-16 put between characters.
fn squeezed(bytes: &[u8]) -> Vec<u8> {
    let is_kept = |byte: &u8| *byte != 0 && !byte.is_ascii_whitespace();
    bytes.iter().copied().filter(is_kept).collect()
}

fn spellings(secret: &str) -> Vec<Vec<u8>> {
    let secret = secret.trim().as_bytes();
    let mut spellings = vec![squeezed(secret), hex::encode(secret).into_bytes()];
    if spellings[0].len() < SHORTEST {
        return Vec::new();
    }
    // Inside longer data, a secret starts at any of three places in a group. The characters at its
    // edges also depend on its neighbours, and are left out.
    for offset in 0..3 {
        let shifted = [&[0; 2][..offset], secret].concat();
        let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
            spellings.push(engine.encode(&shifted)[own.clone()].into());
        }
    }
    spellings.dedup();
    spellings
}

/// A path without the tokens in it.
pub(super) fn masked(path: &[u8]) -> Vec<u8> {
    let mask = |path: Vec<u8>, (_, shape): &(_, Regex)| shape.replace_all(&path, MARK).into_owned();
    TOKENS.iter().fold(path.to_vec(), mask)
}
