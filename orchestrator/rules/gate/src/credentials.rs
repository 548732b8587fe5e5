//! Refuses a patch that adds a credential: one with a known shape, or one of the host's own.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use memchr::memmem;

use super::change::{Base, Change, Entry};
use super::credential_shapes::find;
use super::policy::Policy;
use super::rejection::{Reason, Rejection};

/// A shorter secret would turn up in source by chance.
const MIN_SECRET_BYTES: usize = 8;

fn content(entry: &Option<Entry>) -> &[u8] {
    entry.as_ref().map_or(&[], |entry| &entry.content)
}

/// Refuses a credential that none of the changed files held before. A patch may move an existing
/// one.
pub(super) fn check(policy: &Policy, base: &dyn Base, changes: &[Change]) -> Result<(), Rejection> {
    let mut old_secrets: Option<HashSet<Vec<u8>>> = None;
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
        in_content.retain(|(_, secret)| !old_secrets.get_or_insert_with(before).contains(secret));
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
        let [old, new] = [&change.old, &change.new].map(|entry| without_spaces(content(entry)));
        let path = without_spaces(&change.path);
        let count = |text: &[u8], spelling| memmem::find_iter(text, spelling).count();
        let in_path = spellings.iter().any(|own| count(&path, own) > 0);
        let is_added = |spelling| count(&new, spelling) > count(&old, spelling);
        if in_path && change.old.is_none() || spellings.iter().any(is_added) {
            return Err(if in_path {
                Rejection::whole(Reason::HostSecret)
            } else {
                Rejection::at(&change.path, Reason::HostSecret)
            });
        }
    }
    Ok(())
}

/// Removes white space and NULs, which wrapping, indentation and UTF-16 put between characters.
fn without_spaces(bytes: &[u8]) -> Vec<u8> {
    let is_kept = |byte: &u8| *byte != 0 && !byte.is_ascii_whitespace();
    bytes.iter().copied().filter(is_kept).collect()
}

fn spellings(secret: &str) -> Vec<Vec<u8>> {
    let secret = secret.trim().as_bytes();
    let mut spellings = vec![without_spaces(secret), hex::encode(secret).into_bytes()];
    if spellings[0].len() < MIN_SECRET_BYTES {
        return Vec::new();
    }
    // Base64 encodes three bytes at a time, so inside longer data a secret has one of three
    // alignments. The characters at its edges also depend on the bytes around it, and are left out.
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
