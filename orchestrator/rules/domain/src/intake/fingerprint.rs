//! The fingerprint that groups reports of the same failure.

use super::{Class, Document};
use sha2::{Digest, Sha256};

/// 32 hex digits, which is too many for a sender to find a collision with another's.
///
/// `source_id` is the host's name for where the report arrived, such as `webhook:sentry`. The
/// document cannot set it, so a report can never join an incident from another source.
pub fn fingerprint(source_id: &str, repo: &str, document: &Document) -> String {
    let mut hasher = Sha256::new();
    let scope = [source_id, &repo.to_lowercase(), document.class.name()].map(str::to_owned);
    for part in scope.into_iter().chain(identity(document)) {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hex::encode(&hasher.finalize()[..16])
}

/// The values that identify the failure. The first names the kind of the others.
fn identity(document: &Document) -> Vec<String> {
    let chapters = document.demo_chapters.iter();
    let (failed, others): (Vec<_>, Vec<_>) = chapters.partition(|one| one.failed_an_assertion());
    let signal = document.signals.first();
    let key = signal.and_then(|signal| signal.dedup_key.clone());
    let (kind, mut parts) = match (document.class, key.filter(|key| !key.is_empty()), signal) {
        (Class::Demo, ..) if !failed.is_empty() => {
            let names = failed.iter().map(|chapter| chapter.name.clone());
            ("chapters", names.collect())
        }
        (Class::Demo, ..) if !others.is_empty() => {
            let names = others.iter().map(|chapter| chapter.name.clone());
            ("flaky chapters", names.collect())
        }
        (Class::Application, Some(key), _) => ("key", vec![key]),
        (Class::Application, None, Some(signal)) if document.incident_id.is_empty() => {
            let file = super::correlation::innermost_file(&signal.detail);
            let title = format!("{} in {}", shape(&signal.title), file.unwrap_or_default());
            ("title", vec![title])
        }
        _ => ("id", vec![document.incident_id.clone()]),
    };
    parts.sort_unstable();
    parts.dedup();
    parts.insert(0, kind.to_owned());
    parts
}

/// A title without its case and its punctuation, and with `0` for each word that holds a digit,
/// as counts, ids and addresses do.
fn shape(title: &str) -> String {
    let words = title.split(|c: char| !c.is_alphanumeric());
    let shaped = |word: &str| {
        if word.contains(|c: char| c.is_ascii_digit()) {
            "0".to_owned()
        } else {
            word.to_lowercase()
        }
    };
    let mut words: Vec<_> = words.filter(|word| !word.is_empty()).map(shaped).collect();
    words.dedup();
    words.join(" ")
}
