//! Proposes checks from a commit's workflows or manifests, for an operator to review.
//!
//! ```text
//! workflow  ─┐ scripts               commands, each with its phase
//!            ├────────▶ statements, tools ────────────────────────▶ draft ─▶ Check ─▶ render
//! manifests ─┘
//! ```
//!
//! Nothing is run. Every file is hostile, so its size, depth and expansion are bounded, and its
//! text reaches the output only through `render`.
#![forbid(unsafe_code)]

mod draft;
pub mod exposure;
mod files;
mod hosts;
mod language;
mod manifests;
mod render;
mod statements;
#[cfg(test)]
mod tests;
mod tools;
mod workflow;

pub use files::Files;

use healhost_base::text::one_line;
use healhost_secrets::scrub;
use serde::Serialize;
use std::collections::BTreeMap;

const MAX_CHECKS: usize = 64;

#[derive(Debug, Default, Serialize)]
pub struct Proposal {
    pub name: String,
    pub url: String,
    pub commit: String,
    pub checks: Vec<Check>,
    pub skipped: Vec<Skipped>,
    /// The hosts that the lockfiles download from. Only the operator can allow them.
    pub hosts: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Check {
    pub name: String,
    pub source: String,
    pub notes: Vec<String>,
    pub jobs: Vec<String>,
    pub directory: Option<String>,
    pub image: String,
    pub timeout: Option<u64>,
    pub inputs: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub setup: Vec<String>,
    pub build: Vec<String>,
    pub run: String,
    pub services: Vec<Service>,
}

#[derive(Debug, Serialize)]
pub struct Service {
    pub name: String,
    pub setup: String,
    pub run: String,
    pub ready: String,
}

#[derive(Debug, Serialize)]
pub struct Skipped {
    pub source: String,
    pub reason: String,
}

impl Proposal {
    /// `url` is the repository's URL or path.
    pub fn new(url: &str, commit: &str, files: &Files) -> Self {
        let mut proposal = Self {
            name: repository_name(url),
            url: url.to_owned(),
            commit: commit.to_owned(),
            hosts: hosts::named_in(files),
            ..Self::default()
        };
        workflow::propose(files, &mut proposal);
        if proposal.checks.is_empty() {
            manifests::propose(files, &mut proposal);
        }
        proposal
    }

    /// Adds a check under a name of its own, or the reason why `source` gave none.
    fn add(&mut self, name: &str, source: &str, check: Result<Check, String>) {
        let mut check = match check {
            Err(reason) => return self.skip(source, &reason),
            Ok(_) if self.checks.len() == MAX_CHECKS => {
                return self.skip(source, &format!("{MAX_CHECKS} checks come before it"));
            }
            Ok(check) => check,
        };
        let has_its_jobs = |other: &&Check| !check.jobs.is_empty() && other.jobs == check.jobs;
        if let Some(other) = self.checks.iter().find(has_its_jobs) {
            let name = &other.name;
            if (
                &other.setup,
                &other.build,
                &other.run,
                &other.env,
                &other.directory,
            ) == (
                &check.setup,
                &check.build,
                &check.run,
                &check.env,
                &check.directory,
            ) {
                return self.skip(source, &format!("it repeats the check {name}"));
            }
            check.notes.push(format!(
                "The check {name} has the same jobs, and comes first"
            ));
        }
        let stem = slug(name);
        let mut name = stem.clone();
        for number in 2.. {
            if self.checks.iter().all(|check| check.name != name) {
                break;
            }
            name = format!("{stem}-{number}");
        }
        self.checks.push(Check {
            name,
            source: printable_note(source),
            ..check
        });
    }

    fn skip(&mut self, source: &str, reason: &str) {
        self.skipped.push(Skipped {
            source: printable_note(source),
            reason: printable_note(reason),
        });
    }
}

/// Makes a note that may quote the repository safe to show.
fn printable_note(text: &str) -> String {
    one_line(&scrub(text, &[]), 400)
}

/// The words of a name, in lower case.
fn words_of(name: &str) -> impl Iterator<Item = String> {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|w| !w.is_empty()).map(str::to_lowercase)
}

fn mentions(name: &str, wanted: &[&str]) -> bool {
    words_of(name).any(|word| wanted.contains(&&*word))
}

fn slug(name: &str) -> String {
    let mut slug = words_of(name).collect::<Vec<_>>().join("-");
    slug.truncate(48);
    if slug.is_empty() {
        "check".to_owned()
    } else {
        slug
    }
}

/// The owner and name at the end of a URL, or the last name of a path.
fn repository_name(url: &str) -> String {
    let path = url.trim_end_matches('/');
    let path = path.strip_suffix(".git").unwrap_or(path);
    let path = match path.split_once("://") {
        Some((_, rest)) => rest.split_once('/').map_or(rest, |(_, path)| path),
        None => path,
    };
    let names: Vec<_> = path.split(['/', ':']).filter(|n| !n.is_empty()).collect();
    let kept = if url.starts_with('/') { 1 } else { 2 };
    names[names.len().saturating_sub(kept)..].join("/")
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}
