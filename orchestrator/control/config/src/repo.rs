//! `[[repo]]` tables: a repository, and the checks that the operator has written for it.

use super::{MAX_SECS, Mode, NotifyConfig, RUNS, TriageTo, check_ranges};
use crate::detector;
use healhost_base::settings::NamedFile;
use healhost_domain::fixer_input::MAX_NOTES;
use healhost_domain::fleet::check_name;
use healhost_domain::intake::Class;
use healhost_forge::is_repo_name;
use healhost_gate::{LayerInputs, check_path};
use healhost_git::mirror::{Address, Source};
use healhost_jobs::detector::{Contract, Detector, Visual};
use healhost_sandbox::Machine;
use healhost_shell::quote;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[repo]] table")]
pub struct Repo {
    pub name: String,
    /// The key of its forge in [`Config::forges`](crate::Config::forges).
    #[serde(default)]
    pub forge: String,
    /// A URL or a path.
    pub url: Option<String>,
    /// The URLs and paths that its submodules may come from.
    #[serde(default)]
    pub submodules: Vec<String>,
    /// Its VMs run only on workers that have all of these.
    #[serde(default)]
    pub worker_labels: Vec<String>,
    /// Whether `tick` and `serve` look at it. They do unless it is false.
    pub watch: Option<bool>,
    /// Patterns of the CI jobs that are never healed, unless a check stands for them.
    #[serde(default)]
    pub skip_jobs: Vec<String>,
    /// Whether the forge is asked to run a flake's or an outage's failed jobs once more.
    #[serde(default)]
    pub rerun: bool,
    /// The fixers of its unattended heals, in place of the default chain.
    #[serde(default)]
    pub fixers: Vec<String>,
    #[serde(default)]
    pub publish: Mode,
    /// How many people must approve a patch: one or two.
    #[serde(default = "Repo::default_approvers")]
    pub approvers: u8,
    /// Whether healhost comments on its pull requests and reads commands there. It does unless
    /// this is false.
    pub comments: Option<bool>,
    /// Where its notices go, in place of `[notify]`.
    pub notify: Option<NotifyConfig>,
    /// The operator's word, without which nothing is pushed unapproved.
    #[serde(default)]
    pub branches_reach_no_secrets: bool,
    /// The repository that heal branches go to, if not this one.
    pub fork: Option<String>,
    #[serde(default)]
    pub offer_unverified: bool,
    /// What the operator wants each of its fixers to know.
    pub notes: Option<String>,
    /// The classes of dispatched incident that are healed.
    #[serde(default = "Repo::default_classes")]
    pub dispatch: Vec<Class>,
    /// A pattern of the tags that mark a deployment.
    pub deploy_tags: Option<String>,
    /// The GitHub environment whose deployments count.
    pub deploy_environment: Option<String>,
    #[serde(default)]
    pub triage: TriageTo,
    /// Whether patches get the second opinion, if one is configured. They do unless it is false.
    pub second_opinion: Option<bool>,
    #[serde(default, rename = "check")]
    pub checks: Vec<NamedCheck>,
    /// A dispatch or a source may name it, so it is watched even with no job to watch.
    #[serde(skip)]
    pub takes_reports: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [[repo.check]] table")]
pub struct NamedCheck {
    pub name: String,
    /// Patterns of the CI jobs or status contexts that it stands for.
    pub jobs: Vec<String>,
    pub directory: Option<String>,
    pub setup: Vec<String>,
    pub build: Vec<String>,
    pub run: String,
    pub contract: Option<Contract>,
    pub visual: Option<Visual>,
    pub env: BTreeMap<String, String>,
    pub inputs: Vec<String>,
    pub allow_hosts: Vec<String>,
    pub image: Option<String>,
    pub vcpus: Option<u8>,
    pub memory_mib: Option<u32>,
    pub disk_mib: Option<u32>,
    pub timeout: Option<u64>,
    pub runs: Option<u32>,
    /// Whether heals of the other checks run this one too. They do unless it is false.
    pub keep_green: Option<bool>,
    pub policy: Option<PathBuf>,
    /// A dispatched command that matches no check runs with this one's image and setup.
    pub runs_any_command: bool,
    #[serde(rename = "service")]
    pub services: Vec<Service>,
    /// Present if it is no table, but a job of the repository's workflows.
    #[serde(skip)]
    pub job: Option<healhost_domain::CiJob>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[repo.check.service]] table")]
pub struct Service {
    pub name: String,
    pub setup: Option<String>,
    pub run: String,
    pub ready: String,
    #[serde(default = "Service::default_timeout")]
    pub timeout: u64,
}

impl Repo {
    fn default_classes() -> Vec<Class> {
        vec![Class::Ci, Class::Demo]
    }

    fn default_approvers() -> u8 {
        1
    }

    pub(super) fn files(&mut self) -> impl Iterator<Item = NamedFile<'_>> {
        let policies = (self.checks.iter_mut())
            .filter_map(|check| NamedFile::public("repo.check.policy", &mut check.policy))
            .filter(|policy| !matches!(policy.path.to_str(), Some("default" | "strict")));
        policies.chain(self.notify.iter_mut().flat_map(NotifyConfig::files))
    }

    /// Why no forge could make it a watched one.
    pub fn why_never_watched(&self) -> Option<&'static str> {
        if self.watch == Some(false) {
            Some("it has `watch = false`")
        } else if !is_repo_name(&self.name) {
            Some("its name is not OWNER/NAME")
        } else {
            let has_jobs = self.checks.iter().any(|check| !check.jobs.is_empty());
            (!has_jobs && !self.takes_reports && !self.runs_jobs())
                .then_some("it skips every job, and none of its checks has `jobs`")
        }
    }

    /// Whether any of its workflows' jobs may be run.
    pub fn runs_jobs(&self) -> bool {
        self.skip_jobs.iter().all(|pattern| pattern != "*")
    }

    pub fn skips_job(&self, job: &str) -> bool {
        self.skip_jobs.iter().any(|pattern| fits(pattern, job))
    }

    /// Whether it is the forge's repository of that name.
    pub(super) fn is_on(&self, forge: &healhost_forge::ForgeConfig) -> bool {
        let is_there = |url: &String| {
            Source::parse(url.as_ref()).is_ok_and(|own| own.is_at(&forge.address(&self.name)))
        };
        forge.can_have(&self.name) && self.url.iter().all(is_there)
    }

    /// With a `url`, only that source is this repository. Without one, the name must end it.
    pub fn is(&self, source: &Source) -> bool {
        match &self.url {
            Some(url) => Source::parse(url.as_ref()).is_ok_and(|own| source.is_at(&own.name())),
            None => {
                let given = source.bare_name().to_lowercase();
                let name = self.name.to_lowercase();
                given
                    .strip_suffix(&name)
                    .is_some_and(|start| start.ends_with(['/', ':']))
            }
        }
    }

    pub fn check(&self, name: &str) -> Option<&NamedCheck> {
        self.checks.iter().find(|check| check.name == name)
    }

    pub fn check_for_job(&self, job: &str) -> Option<&NamedCheck> {
        let stands_for = |check: &&NamedCheck| check.jobs.iter().any(|pattern| fits(pattern, job));
        self.checks.iter().find(stands_for)
    }

    pub(super) fn validate_all(repos: &[Self]) -> Result<(), String> {
        distinct("repo", repos.iter().map(|repo| &repo.name))?;
        repos.iter().try_for_each(|repo| {
            // A grant may hold a password, so it is not quoted.
            let mut grants = repo.submodules.iter();
            if let Some(place) = grants.position(|grant| Address::parse(grant).is_none()) {
                let name = &repo.name;
                let place = place + 1;
                return Err(format!(
                    "in the repo {name:?}, item {place} of `submodules` is no URL or absolute path"
                ));
            }
            let name = &repo.name;
            if repo.publish == Mode::Direct && !repo.branches_reach_no_secrets {
                return Err(format!(
                    "in the repo {name:?}, `publish = \"direct\"` runs CI on unreviewed code, so it \
                     needs `branches_reach_no_secrets = true`; `healhost doctor` checks that"
                ));
            } else if !(1..=2).contains(&repo.approvers) {
                return Err(format!("in the repo {name:?}, `approvers` must be 1 or 2"));
            } else if repo.approvers > 1 && repo.publish == Mode::Direct {
                return Err(format!(
                    "in the repo {name:?}, `publish = \"direct\"` would bypass `approvers`"
                ));
            } else if let Some(Err(why)) = repo.notify.as_ref().map(NotifyConfig::validate) {
                return Err(format!("in the repo {name:?}, {why}"));
            } else if repo.fork.as_ref().is_some_and(|fork| !is_repo_name(fork)) {
                return Err(format!("in the repo {name:?}, `fork` must be OWNER/NAME"));
            } else if (repo.deploy_tags.iter().chain(&repo.deploy_environment)).any(String::is_empty) {
                return Err(format!(
                    "in the repo {name:?}, `deploy_tags` or `deploy_environment` is empty"
                ));
            } else if (repo.notes.iter()).any(|it| it.encode_utf16().count() > MAX_NOTES) {
                return Err(format!(
                    "in the repo {name:?}, `notes` is over the {MAX_NOTES} characters that a \
                     pack has room for"
                ));
            } else if repo.checks.iter().filter(|it| it.runs_any_command).count() > 1 {
                return Err(format!(
                    "in the repo {name:?}, only one check can have `runs_any_command`"
                ));
            }
            (repo.worker_labels.iter().try_for_each(|label| check_name("label", label)))
                .map_err(|why| format!("in the repo {name:?}, {why}"))?;
            let names = repo.checks.iter().map(|check| &check.name);
            distinct("check", names)
                .map_err(|why| format!("in the repo {:?}, {why}", repo.name))?;
            repo.checks.iter().try_for_each(|check| {
                let place = format!("in the check {:?} of {:?}", check.name, repo.name);
                check.validate().map_err(|why| format!("{place}, {why}"))
            })
        })
    }
}

impl NamedCheck {
    /// `run`, or the command of the detector that stands in its place.
    pub fn command(&self) -> Result<String, String> {
        match (self.run.trim(), self.contract.clone(), self.visual.clone()) {
            ("", None, None) => Err("`run` is missing or empty".into()),
            (_, None, None) => Ok(self.run.clone()),
            ("", Some(contract), None) => detector::command(&Detector::Contract(contract)),
            ("", None, Some(visual)) => detector::command(&Detector::Visual(visual)),
            _ => Err("give only one of `run`, `contract` and `visual`".into()),
        }
    }

    /// `command`, started in the check's directory.
    pub fn in_directory(&self, command: &str) -> String {
        match self.subdirectory() {
            None => command.to_owned(),
            Some(path) => format!("cd {}; {command}", quote(&format!("./{path}"))),
        }
    }

    pub fn subdirectory(&self) -> Option<&str> {
        let path = self.directory.as_deref()?;
        let path = path.strip_prefix("./").unwrap_or(path);
        Some(path.strip_suffix('/').unwrap_or(path)).filter(|path| !["", "."].contains(path))
    }

    fn validate(&self) -> Result<(), String> {
        let is_word = |name: &str, more: &str| {
            let is_fit = |c: char| c.is_ascii_alphanumeric() || more.contains(c);
            !name.is_empty() && name.chars().all(is_fit)
        };
        self.command()?;
        if self
            .subdirectory()
            .is_some_and(|path| check_path(path.as_bytes()).is_err())
        {
            return Err("`directory` must be a relative path inside the repository".into());
        } else if let Some(name) = self.env.keys().find(|name| !is_word(name, "_.-")) {
            return Err(format!("{name:?} cannot be the name of a variable"));
        }
        if self
            .env
            .get("PATH")
            .is_some_and(|path| path.contains(['$', '~']))
        {
            return Err("PATH must be given in full, since values are not expanded".into());
        }
        LayerInputs::validate(&self.inputs).map_err(|why| format!("`inputs` has a bad {why}"))?;
        distinct("service", self.services.iter().map(|service| &service.name))?;
        for service in &self.services {
            if !is_word(&service.name, "_-") {
                return Err("a service's name must be letters, digits, - and _".into());
            } else if service.run.trim().is_empty() || service.ready.trim().is_empty() {
                return Err(format!("the service {} has an empty command", service.name));
            }
            check_ranges(&[("a service's timeout", Some(service.timeout), 1..=MAX_SECS)])?;
        }
        check_ranges(&[
            ("vcpus", self.vcpus.map(u64::from), Machine::VCPUS),
            (
                "memory_mib",
                self.memory_mib.map(u64::from),
                Machine::MEMORY_MIB,
            ),
            ("disk_mib", self.disk_mib.map(u64::from), Machine::DISK_MIB),
            ("runs", self.runs.map(u64::from), RUNS),
            ("timeout", self.timeout, 1..=MAX_SECS),
        ])
    }
}

impl Service {
    fn default_timeout() -> u64 {
        120
    }
}

fn distinct<'a>(kind: &str, names: impl Iterator<Item = &'a String>) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for name in names {
        if name.trim().is_empty() {
            return Err(format!("a {kind} has no name"));
        } else if !seen.insert(name) {
            return Err(format!("the {kind} name {name:?} is used twice"));
        }
    }
    Ok(())
}

/// `*` is any text. Nothing else is special, since job names hold brackets, braces and slashes.
fn fits(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name
        .strip_prefix(first)
        .and_then(|name| name.strip_suffix(last));
    let mut pieces = middle.split('*');
    between.is_some_and(|between| {
        let after = |rest: &'_ str, piece| rest.find(piece).map(|at| at + str::len(piece));
        pieces
            .try_fold(between, |rest, piece| Some(&rest[after(rest, piece)?..]))
            .is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// A check's text is stored and hashed, so a change to it would make it a different check.
    #[test]
    fn a_generated_command_has_a_fixed_spelling() {
        let check: NamedCheck = toml::from_str(
            r#"name = "api"
            directory = "web app"
            [contract]
            serve = "npm start"
            url = "http://localhost:1/a?b=c"
            file = "a/b_c-d.json"
            body = '{"a": "$b"}'"#,
        )
        .unwrap();
        assert_eq!(
            check.in_directory(&check.command().unwrap()),
            "cd './web app'; healhost-detect contract --serve 'npm start' \
             --url 'http://localhost:1/a?b=c' --file a/b_c-d.json --body '{\"a\": \"$b\"}'"
        );
    }

    #[test]
    fn a_name_must_end_the_source_and_a_url_must_be_it() {
        let is = |url: Option<&str>, source: &str| {
            let repo: Repo = toml::from_str("name = 'acme/api'").unwrap();
            let url = url.map(str::to_owned);
            Repo { url, ..repo }.is(&Source::parse(source.as_ref()).unwrap())
        };
        assert!(is(None, "https://a.test/Acme/api.git/") && is(None, "git@a.test:acme/api"));
        assert!(!is(None, "https://a.test/not-acme/api"));
        let own = Some("https://bot:key@a.test/acme/api.git");
        assert!(is(own, "https://a.test/acme/api") && !is(own, "https://b.test/acme/api"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            cases: 4096,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_job_pattern_means_what_trying_every_split_means(
            pattern in "[aé*]{0,5}", name in "[aé]{0,6}",
        ) {
            fn slowly(pattern: &[u8], name: &[u8]) -> bool {
                match pattern {
                    [] => name.is_empty(),
                    [b'*', rest @ ..] => (0..=name.len()).any(|at| slowly(rest, &name[at..])),
                    [byte, rest @ ..] => name.first() == Some(byte) && slowly(rest, &name[1..]),
                }
            }
            prop_assert_eq!(fits(&pattern, &name), slowly(pattern.as_bytes(), name.as_bytes()));
        }
    }
}
