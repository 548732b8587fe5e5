//! `[[source]]` tables: where signals come from, and what may follow from them.

use super::{MAX_SECS, Repo};
use healhost_base::settings::{NamedFile, check_ranges};
use healhost_domain::intake::correlation::MIN_CONFIDENCE;
use healhost_domain::intake::mapping::{GENERIC, Mapping};
use serde::Deserialize;
use std::path::PathBuf;

const MAX_NAME: usize = 32;
const MAX_TIMEOUT: u64 = 3600;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [[source]] table")]
pub struct SignalSource {
    pub name: String,
    /// Without one, its signals only go to triage.
    pub repo: Option<String>,
    /// The check that regression tests are added to, if the repository has several.
    pub check: Option<String>,
    pub escalate: bool,
    pub min_confidence: f64,
    pub sweep: bool,
    /// With one, it is a webhook.
    pub token_file: Option<PathBuf>,
    pub mapping: Option<String>,
    pub map: Option<Mapping>,
    /// With one, it is a collector.
    pub command: Option<String>,
    pub secret_file: Option<PathBuf>,
    /// Seconds.
    pub every: u64,
    pub timeout: u64,
}

impl Default for SignalSource {
    fn default() -> Self {
        Self {
            name: String::new(),
            repo: None,
            check: None,
            escalate: false,
            min_confidence: MIN_CONFIDENCE,
            sweep: false,
            token_file: None,
            mapping: None,
            map: None,
            command: None,
            secret_file: None,
            every: 900,
            timeout: 60,
        }
    }
}

impl SignalSource {
    /// The host's own name for it, which no sender can choose.
    pub fn source_id(&self) -> String {
        match self.command {
            Some(_) => format!("collector:{}", self.name),
            None => format!("webhook:{}", self.name),
        }
    }

    pub fn files(&mut self) -> impl Iterator<Item = NamedFile<'_>> {
        let files = [
            NamedFile::secret("source.token_file", &mut self.token_file),
            NamedFile::secret("source.secret_file", &mut self.secret_file),
        ];
        files.into_iter().flatten()
    }

    pub fn is_name(name: &str) -> bool {
        let is_fit = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        (1..=MAX_NAME).contains(&name.len()) && name.bytes().all(is_fit)
    }

    /// `map`, over the shipped mapping that it names, or that of its own name, or the generic one.
    pub fn full_mapping(&self) -> Result<Mapping, String> {
        let own = Mapping::names().into_iter().find(|name| *name == self.name);
        let base = Mapping::shipped(self.mapping.as_deref().or(own).unwrap_or(GENERIC))?;
        let mapping = self.map.clone().unwrap_or_default().over(base);
        mapping.validate().map(|()| mapping)
    }

    pub(super) fn validate_all(sources: &[Self], repos: &[Repo]) -> Result<(), String> {
        sources.iter().enumerate().try_for_each(|(place, source)| {
            let name = &source.name;
            if !Self::is_name(name) {
                return Err(format!(
                    "the source name {name:?} must be 1 to {MAX_NAME} of a-z, 0-9 and -"
                ));
            } else if sources[..place].iter().any(|other| other.name == *name) {
                return Err(format!("the source name {name:?} is used twice"));
            }
            (source.validate_kind().and(source.validate_target(repos)))
                .map_err(|why| format!("in the source {name:?}, {why}"))
        })
    }

    fn validate_kind(&self) -> Result<(), String> {
        let refuse = |keys: &[(&str, bool)], kind| match keys.iter().find(|(_, is_set)| *is_set) {
            Some((key, _)) => Err(format!("`{key}` is only for a source with a `{kind}`")),
            None => Ok(()),
        };
        let default = Self::default();
        let of_a_collector = [
            ("secret_file", self.secret_file.is_some()),
            ("every", self.every != default.every),
            ("timeout", self.timeout != default.timeout),
        ];
        let of_a_webhook = [
            ("mapping", self.mapping.is_some()),
            ("map", self.map.is_some()),
        ];
        match (&self.token_file, &self.command) {
            (Some(_), None) => {
                refuse(&of_a_collector, "command").and(self.full_mapping().map(drop))
            }
            (None, Some(command)) if command.trim().is_empty() => Err("`command` is empty".into()),
            (None, Some(_)) => refuse(&of_a_webhook, "token_file").and(check_ranges(&[
                ("every", Some(self.every), 1..=MAX_SECS),
                ("timeout", Some(self.timeout), 1..=MAX_TIMEOUT),
            ])),
            _ => {
                Err("give either `token_file`, for a webhook, or `command`, for a collector".into())
            }
        }
    }

    fn validate_target(&self, repos: &[Repo]) -> Result<(), String> {
        if !(MIN_CONFIDENCE..=1.0).contains(&self.min_confidence) {
            return Err(format!("min_confidence must be from {MIN_CONFIDENCE} to 1"));
        }
        let heals = self.escalate || self.sweep;
        let Some(name) = &self.repo else {
            return if heals || self.check.is_some() {
                Err("`escalate`, `sweep` and `check` each need a `repo`".into())
            } else {
                Ok(())
            };
        };
        let repo = repos.iter().find(|repo| repo.name == *name);
        let repo = repo.ok_or_else(|| format!("`repo` {name:?} is the name of no [[repo]]"))?;
        if let Some(why) = repo.why_never_watched() {
            return Err(format!("the repo {name:?} is not watched: {why}"));
        }
        match (&self.check, repo.checks.len()) {
            (_, 0) => Err(format!("the repo {name:?} has no [[repo.check]]")),
            (Some(check), _) if repo.check(check).is_none() => {
                Err(format!("the repo {name:?} has no check {check:?}"))
            }
            (None, 2..) if heals => Err(format!(
                "`check` must say which check of {name:?} runs the regression tests"
            )),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::Config;
    use serde_json::json;

    fn parse(keys: &str) -> Result<Config, String> {
        let check = |name| format!("{{name = '{name}', run = 'true'}}");
        let (a, b) = (check("a"), check("b"));
        Config::parse(&format!(
            "repo = [{{name = 'o/one', check = [{a}]}}, {{name = 'o/two', check = [{a}, {b}]}}, \
             {{name = 'o/none'}}, {{name = 'o/off', watch = false}}, {{name = 'local'}}]\n\
             [[source]]\n{}",
            (keys.replace("HOOK", "name = 's'; token_file = 't'"))
                .replace("PULL", "name = 's'; command = 'true'")
                .replace("; ", "\n")
        ))
    }

    #[test]
    fn a_mistake_in_a_source_is_named() {
        for (keys, expected) in [
            ("token_file = 't'", "name \"\" must be 1 to 32"),
            ("name = 'Sentry'", "must be 1 to 32"),
            ("HOOK; [[source]]; PULL", "used twice"),
            ("name = 's'", "source \"s\", give either"),
            ("HOOK; command = 'true'", "give either"),
            ("name = 's'; command = ' '", "`command` is empty"),
            ("HOOK; every = 5", "`every` is only for"),
            ("HOOK; secret_file = 's'", "`secret_file` is only for"),
            ("PULL; map.title = 't'", "`map` is only for"),
            ("PULL; every = 0", "every must be from 1"),
            ("PULL; timeout = 3601", "timeout must be from 1 to 3600"),
            ("HOOK; mapping = 'x'", "one of alertmanager, datadog"),
            ("HOOK; map = {title = [], detail = ''}", "needs a `title`"),
            ("HOOK; min_confidence = 0.59", "from 0.6 to 1"),
            ("HOOK; min_confidence = nan", "from 0.6 to 1"),
            ("HOOK; sweep = true", "need a `repo`"),
            ("HOOK; repo = 'O/One'", "no [[repo]]"),
            ("HOOK; repo = 'o/off'", "`watch = false`"),
            ("HOOK; repo = 'local'", "not OWNER/NAME"),
            ("HOOK; repo = 'o/none'", "no [[repo.check]]"),
            ("HOOK; repo = 'o/one'; check = 'b'", "no check \"b\""),
            ("HOOK; repo = 'o/two'; escalate = true", "which check"),
            ("PULL; [server]; listen = '[::1]:1'", "server.listen needs"),
        ] {
            let error = parse(keys).unwrap_err();
            assert!(error.contains(expected), "{keys}: {error}");
        }
    }

    #[test]
    fn a_source_needs_only_what_follows_from_it() {
        for keys in [
            "HOOK; repo = 'o/two'",
            "HOOK; repo = 'o/one'; escalate = true; min_confidence = 1",
            "PULL; repo = 'o/two'; sweep = true; check = 'b'; every = 60",
            "HOOK; [server]; listen = '[::1]:1'",
            "PULL; [server]; listen = '[::1]:1'; dispatch_secret_file = 's'",
        ] {
            assert_eq!(parse(keys).err(), None, "{keys}");
        }
    }

    #[test]
    fn map_overrides_the_named_mapping_or_the_one_of_the_sources_name() {
        let payload =
            json!({"title": "generic", "alerts": [{"labels": {"alertname": "am", "x": "own"}}]});
        for (keys, title) in [
            ("HOOK", "generic"),
            ("HOOK; mapping = 'grafana'", "am"),
            ("name = 'grafana'; token_file = 't'", "am"),
            (
                "name = 'grafana'; token_file = 't'; mapping = 'generic'",
                "generic",
            ),
            ("HOOK; mapping = 'grafana'; map.title = '$.labels.x'", "own"),
        ] {
            let mapping = parse(keys).unwrap().sources[0].full_mapping().unwrap();
            assert_eq!(mapping.apply("", &payload).unwrap().signals[0].title, title);
        }
    }
}
