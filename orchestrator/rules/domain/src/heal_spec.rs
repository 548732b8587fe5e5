//! A failure to heal, whatever its source.

use healhost_secrets::{assignment, initdb_password, secret_in, without_password};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What must pass, and how to get ready for it. Each is a shell command of the operator's, or one
/// that starts a CI job.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    /// Its name in the configuration, if it is from there.
    pub name: Option<String>,
    pub run: String,
    /// Run once in the prepare VM. What they write is cached.
    pub setup: Vec<String>,
    /// Run before the check, after every checkout.
    pub build: Vec<String>,
    /// Added to the environment of every command.
    pub env: BTreeMap<String, String>,
    /// Started after the build, in this order.
    pub services: Vec<Service>,
    /// The time limit of the check, and of each setup and build command.
    pub timeout_secs: u64,
    /// Present if `run` starts a job of the repository's own workflows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<CiJob>,
}

/// One leg of one job.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CiJob {
    /// As the forge shows it, or its id.
    pub name: String,
    /// Its workflow's path or file name, if that was given.
    pub workflow: Option<String>,
}

/// What is known of the CI run that a job is to be like.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CiRun {
    pub event: Option<String>,
    /// Later releases of packages and toolchains are hidden. It is in RFC 3339's form.
    pub as_of: Option<String>,
    /// The last earlier commit on which CI passed the job.
    pub last_green: Option<String>,
    /// The branch that a pull request would be merged into.
    pub base_branch: Option<String>,
    #[serde(default)]
    pub timed_out: bool,
    /// The version of each toolchain that its log announced, by name.
    #[serde(default)]
    pub toolchains: BTreeMap<String, String>,
}

/// A server that runs beside the check, inside the guest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    pub name: String,
    pub run: String,
    /// Tried until it passes, for at most `timeout_secs`.
    pub ready: String,
    pub timeout_secs: u64,
}

impl Check {
    /// The first secret in it, as a clause that names its place and does not quote it.
    pub fn first_secret(&self, known: &[String]) -> Option<String> {
        let mut texts = vec![("the command".to_owned(), self.run.clone())];
        for (kind, commands) in [("setup", &self.setup), ("build", &self.build)] {
            let numbered = (1..).zip(commands.iter().cloned());
            texts.extend(numbered.map(|(number, text)| (format!("{kind} command {number}"), text)));
        }
        for service in &self.services {
            let place = format!("a command of the service {}", service.name);
            texts.extend([&service.run, &service.ready].map(|text| (place.clone(), text.clone())));
        }
        for (name, value) in &self.env {
            let place = format!("the variable {name} in `env`");
            texts.push((place, assignment(name, value)));
        }
        let own = self.setup.iter().find_map(|setup| initdb_password(setup));
        texts.into_iter().find_map(|(place, text)| {
            let kind = secret_in(&without_password(&text, own), known)?;
            Some(format!("{place} holds {kind}"))
        })
    }

    /// The build commands and the check as one script. Each has a shell of its own, as in a heal.
    pub fn script(&self) -> String {
        let builds = self.build.iter().map(|build| format!("(\n{build}\n) &&\n"));
        match builds.collect::<String>() {
            builds if builds.is_empty() => self.run.clone(),
            builds => format!("{builds}(\n{}\n)", self.run),
        }
    }
}

/// One check on one commit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct HealSpec {
    /// An absolute path, or a URL without credentials.
    pub repo: String,
    /// The full id of the commit.
    pub base: String,
    pub check: Check,
    pub image: String,
}

/// `owner/name` of a URL, or a directory's own name. A guest need not learn the host's layout.
pub fn short_name(repo: &str) -> String {
    let path = repo.trim_end_matches('/').trim_end_matches(".git");
    let segments = path.rsplit(['/', ':']).filter(|part| !part.is_empty());
    let count = if repo.starts_with('/') { 1 } else { 2 };
    let mut segments: Vec<_> = segments.take(count).collect();
    segments.reverse();
    segments.join("/")
}
