//! Proposes a repository's configuration, for an operator to review: the CI jobs that healhost
//! would run, or else a check for each project that has a manifest.
//!
//! Nothing is run. Every file is hostile, so reading is bounded, and its text reaches the output
//! only through `render`.
#![forbid(unsafe_code)]

mod files;
mod hosts;
mod language;
mod manifests;
mod render;
#[cfg(test)]
mod tests;

pub use files::Files;

use healhost_base::text::one_line;
use healhost_secrets::scrub;
use healhost_workflows::{Catalogue, Query};
use serde::Serialize;
use std::collections::BTreeMap;

const MAX_CHECKS: usize = 64;

#[derive(Debug, Default, Serialize)]
pub struct Proposal {
    pub name: String,
    pub url: String,
    pub commit: String,
    /// The CI jobs that can run here.
    pub jobs: Vec<Job>,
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
    pub directory: Option<String>,
    pub image: String,
    pub setup: Vec<String>,
    pub build: Vec<String>,
    pub run: String,
    #[serde(flatten)]
    unset: Unset,
}

/// The rest of a check's keys. The JSON has them all, and no manifest gives these a value.
#[derive(Debug, Default, Serialize)]
struct Unset {
    jobs: Vec<String>,
    timeout: Option<u64>,
    inputs: Vec<String>,
    env: BTreeMap<String, String>,
    services: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Job {
    pub workflow: String,
    pub id: String,
    /// With `*` for a part that only a run would show.
    pub name: String,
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
        let catalogue = Catalogue::read(files, &Query::default());
        for (path, why) in &catalogue.faults {
            proposal.skip(path, why);
        }
        for job in &catalogue.jobs {
            let [workflow, id, name] = [job.workflow(), &job.id(), &job.name()].map(printable_note);
            match job.skip_reason() {
                Some(why) => proposal.skip(&format!("{workflow}, job {name}"), &why),
                None => proposal.jobs.push(Job { workflow, id, name }),
            }
        }
        if proposal.jobs.is_empty() {
            manifests::propose(files, &mut proposal);
        }
        proposal
    }

    /// Whether there is nothing that healhost could run.
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.checks.is_empty()
    }

    /// Adds a check under a name of its own, or the reason why `source` gave none.
    fn add(&mut self, name: &str, source: &str, check: Result<Check, String>) {
        let check = match check {
            Err(reason) => return self.skip(source, &reason),
            Ok(_) if self.checks.len() == MAX_CHECKS => {
                return self.skip(source, &format!("{MAX_CHECKS} checks come before it"));
            }
            Ok(check) => check,
        };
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
pub fn repository_name(url: &str) -> String {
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
