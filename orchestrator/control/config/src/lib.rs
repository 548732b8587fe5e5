//! The configuration file. Every key has a default.
#![forbid(unsafe_code)]

pub mod console;
pub mod detector;
mod files;
mod fleet;
mod forges;
mod intake;
mod jobs;
mod notify;
pub mod presets;
mod repo;
mod reported;
mod review;
mod sandbox;
pub mod server;
mod source;
mod telemetry;
mod tools;
mod watch;

pub use fleet::FleetConfig;
pub use intake::{Signals, TriageTo};
pub use notify::NotifyConfig;
pub use repo::{NamedCheck, Repo};
pub use review::ReviewerConfig;
pub use sandbox::{DEFAULT_PATH, Service};
pub use server::ServerConfig;
pub use source::SignalSource;
pub use telemetry::TelemetryConfig;
pub use tools::Dependencies;
pub use watch::{Mode, Publish};

use healhost_base::settings::check_ranges;
use healhost_base::toml_file::parse_toml;
use healhost_base::{Context, Error, Result};
use healhost_context::ContextConfig;
use healhost_domain::health::ChainRules;
use healhost_domain::watch::Rules;
use healhost_forge::ForgeConfig;
use healhost_gate::Policy;
use healhost_gateway::{GatewayConfig, GitConfig};
use healhost_jobs::agent::{Job, Tools};
use healhost_jobs::tools::Tool;
use healhost_ledger::maintenance::RetentionConfig;
use healhost_model_proxy::{BudgetConfig, ModelConfig};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

pub const TOOLS: &str = "tools";
pub const DEPENDENCIES: &str = "dependencies";
pub const REVERT: &str = "revert";
pub const AGENT: &str = "agent";
/// The name of the fixer that `--fixer-cmd` gives.
pub const COMMAND: &str = "command";

const MAX_PROMPT: usize = 64 << 10;
pub const RUNS: RangeInclusive<u64> = 1..=100;
/// The longest time limit: a week.
pub const MAX_SECS: u64 = 7 * 24 * 3600;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub sandbox: sandbox::SandboxSettings,
    pub fleet: FleetConfig,
    pub worker: fleet::WorkerConfig,
    pub limits: Limits,
    pub evidence: Evidence,
    #[serde(rename = "tool")]
    pub tools: Vec<Tool>,
    pub dependencies: Dependencies,
    pub revert: Revert,
    pub agent: Agent,
    pub chain: ChainRules,
    pub jobs: jobs::Jobs,
    pub gateway: GatewayConfig,
    pub git: GitConfig,
    pub model: ModelConfig,
    pub budget: BudgetConfig,
    /// It is moved into `forges` at loading.
    forge: Option<ForgeConfig>,
    /// By name. That of `[forge]` is empty.
    pub forges: BTreeMap<String, ForgeConfig>,
    pub watch: watch::Watch,
    pub admission: Rules,
    pub publish: Publish,
    pub server: ServerConfig,
    pub console: console::ConsoleConfig,
    pub notify: NotifyConfig,
    pub service: Service,
    pub telemetry: TelemetryConfig,
    pub retention: RetentionConfig,
    pub signals: Signals,
    pub context: ContextConfig,
    pub second_opinion: Option<ReviewerConfig>,
    #[serde(rename = "source")]
    pub sources: Vec<SignalSource>,
    #[serde(rename = "fixer")]
    pub fixers: Vec<CommandFixer>,
    #[serde(rename = "repo")]
    pub repos: Vec<Repo>,
    /// The secrets among [`Config::files`], each with its key, where they were found at loading.
    #[serde(skip)]
    pub secrets: Vec<(&'static str, PathBuf)>,
    #[serde(skip)]
    pub origin: Origin,
}

/// The file that a configuration was read from.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Origin {
    pub path: PathBuf,
    pub text: String,
}

impl Origin {
    pub fn read(path: Option<&Path>) -> Result<Option<Self>> {
        let default = Some(Path::new(DEFAULT_PATH)).filter(|path| path.exists());
        let read = |path: &Path| {
            Ok(Self {
                path: std::path::absolute(path).unwrap_or(path.to_owned()),
                text: read("configuration", path, |text| Ok(text.to_owned()))?,
            })
        };
        path.or(default).map(read).transpose()
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Limits {
    pub timeout: u64,
    pub fixer_timeout: u64,
    pub output_mib: u32,
    pub processes: u32,
    pub lfs_mib: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: 900,
            fixer_timeout: 1800,
            output_mib: 64,
            processes: 1024,
            lfs_mib: 2048,
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Evidence {
    pub runs: u32,
    pub minimise_probes: u32,
}

impl Default for Evidence {
    fn default() -> Self {
        Self {
            runs: 2,
            minimise_probes: 24,
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Revert {
    pub max_commits: u32,
}

impl Default for Revert {
    fn default() -> Self {
        Self { max_commits: 256 }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Agent {
    pub rounds: u32,
    pub tools: Tools,
    prompt_file: Option<PathBuf>,
}

impl Default for Agent {
    fn default() -> Self {
        Self {
            rounds: Job::default_rounds(),
            tools: Tools::Auto,
            prompt_file: None,
        }
    }
}

impl Agent {
    pub fn prompt(&self) -> Result<Option<String>> {
        let parse = |text: &str| match text.trim_start_matches('\u{feff}').trim() {
            "" => Err("it is empty".to_owned()),
            text if text.len() > MAX_PROMPT => Err(format!("it is over {MAX_PROMPT} bytes")),
            text => Ok(text.to_owned()),
        };
        let file = self.prompt_file.as_ref();
        file.map(|path| read("prompt", path, parse)).transpose()
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct CommandFixer {
    pub name: String,
    pub run: String,
    #[serde(default)]
    pub formatter: bool,
}

impl Config {
    /// Reads `path`. Without one, it reads the default file if that exists.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        match Origin::read(path)? {
            Some(origin) => Self::located(&origin),
            None => Ok(Self::default()),
        }
    }

    pub fn located(origin: &Origin) -> Result<Self> {
        Ok(Self::as_written(origin)?.relative_to(&origin.path))
    }

    /// The files that it names are yet to be found.
    pub fn as_written(origin: &Origin) -> Result<Self> {
        let config = Self::parse(&origin.text);
        let config = config.map_err(|why| unusable("configuration", &origin.path, &why))?;
        let origin = origin.clone();
        Ok(Self { origin, ..config })
    }

    fn parse(text: &str) -> std::result::Result<Self, String> {
        let mut config: Self = parse_toml(text)?;
        config.gateway.git = config.git.clone();
        for repo in &mut config.repos {
            let is_dispatched_to =
                config.server.dispatch_secret_file.is_some() && !repo.dispatch.is_empty();
            let mut targets = config.sources.iter().filter_map(|it| it.repo.as_ref());
            repo.takes_reports = is_dispatched_to || targets.any(|name| *name == repo.name);
        }
        config.assign_forges()?;
        config.admission.is_host_shared = config.watched().count() > 1;
        config.validate().map(|()| config)
    }

    fn validate(&self) -> std::result::Result<(), String> {
        let limits = &self.limits;
        let chain = &self.chain;
        let small = |number: u32| Some(u64::from(number));
        check_ranges(&[
            ("agent.rounds", small(self.agent.rounds), 1..=100),
            ("evidence.runs", small(self.evidence.runs), RUNS),
            (
                "evidence.minimise_probes",
                small(self.evidence.minimise_probes),
                1..=1000,
            ),
            (
                "dependencies.probes",
                small(self.dependencies.probes),
                0..=100,
            ),
            ("chain.attempts", small(chain.attempts), 1..=2),
            ("chain.cooldown", Some(chain.cooldown), 0..=MAX_SECS),
            (
                "chain.breaker_failures",
                small(chain.breaker_failures),
                1..=1000,
            ),
            ("chain.breaker_rest", Some(chain.breaker_rest), 0..=MAX_SECS),
            ("limits.timeout", Some(limits.timeout), 1..=MAX_SECS),
            (
                "limits.fixer_timeout",
                Some(limits.fixer_timeout),
                1..=MAX_SECS,
            ),
            ("limits.output_mib", small(limits.output_mib), 1..=1 << 16),
            ("limits.processes", small(limits.processes), 16..=32768),
            (
                "revert.max_commits",
                small(self.revert.max_commits),
                1..=1_000_000,
            ),
        ])?;
        self.sandbox.validate()?;
        fleet::validate(&self.fleet, &self.worker)?;
        Repo::validate_all(&self.repos)?;
        let mut taken = vec!["", REVERT, AGENT, COMMAND];
        for CommandFixer { name, run, .. } in &self.fixers {
            if taken.contains(&name.as_str()) {
                return Err(format!("the fixer name {name:?} is reserved or used twice"));
            } else if run.trim().is_empty() {
                return Err(format!("the fixer {name:?} has an empty `run`"));
            }
            taken.push(name);
        }
        self.tools.iter().try_for_each(Tool::validate)?;
        self.jobs.validate()?;
        self.gateway.validate().and(self.git.validate())?;
        self.service.validate()?;
        self.telemetry.validate().and(self.retention.validate())?;
        self.validate_forges()?;
        watch::validate(&self.watch, &self.admission, &self.publish)?;
        SignalSource::validate_all(&self.sources, &self.repos)?;
        self.signals.validate()?;
        let names: Vec<_> = self.repos.iter().map(|repo| &*repo.name).collect();
        self.context.validate(&names)?;
        (self.second_opinion.iter()).try_for_each(ReviewerConfig::validate)?;
        self.server.validate_for(&self.sources)?;
        self.console.validate(self)?;
        self.notify.validate()?;
        self.model.validate().and(self.budget.validate())
    }
}

/// The built-in policy of that name, or else the policy in that file.
pub fn load_policy(name: &Path) -> Result<Policy> {
    match name.to_str().and_then(Policy::builtin) {
        Some(policy) => policy.context("read a built-in policy"),
        None => read("policy", name, |text| {
            Policy::parse(text).map_err(|e| e.to_string())
        }),
    }
}

fn read<T>(
    kind: &str,
    path: &Path,
    parse: impl FnOnce(&str) -> std::result::Result<T, String>,
) -> Result<T> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string());
    (text.and_then(|text| parse(&text))).map_err(|why| unusable(kind, path, &why))
}

fn unusable(kind: &str, path: &Path, why: &str) -> Error {
    Error::InvalidInput(format!("cannot use the {kind} {path:?}: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_named_in_one_line() {
        for (text, expected) in [
            (
                "\n[sandbox]\nvcpu = 2",
                "line 3: unknown field `vcpu`; did you mean `vcpus`?",
            ),
            (
                "[[repo]]\r\nname = 'a'\r\n[[repo.check]]\r\nMemory-MiB = 1",
                "line 4: unknown field `Memory-MiB`; did you mean `memory_mib`?",
            ),
            (
                "repo = [{name = 'a', submodules = 'https://a:hush@b'}]",
                "invalid type: string, expected",
            ),
            (
                "repo = [{name = 'a', check = [{name = 't', run = 'x', env = {PATH = '/a:$PATH'}}]}]",
                "not expanded",
            ),
            ("[publish]\nsubject_prefix = \"a\\nb\"", "one line"),
            ("[publish]\nauthor_email = '<a>'", "without < or >"),
            ("[limits]\nzzz = 1", "expected one of `timeout`"),
            (
                "[[repo]]\nname = 'a'\n[[repo.check]]\nname = 't'",
                "check \"t\" of \"a\", `run` is missing",
            ),
            (
                "repo = [{name = 'a', check = [{name = 't', run = 'x', directory = '../b'}]}]",
                "inside the repository",
            ),
            (
                "repo = [{name = 'a', check = [{name = 't', run = 'x', vcpus = 0}]}]",
                "vcpus must be from 1",
            ),
            ("repo = [{name = 'a'}, {name = 'a'}]", "used twice"),
            ("repo = [{name = 'a', deploy_tags = ''}]", "is empty"),
            (
                "repo = [{name = 'a', worker_labels = ['E U']}]",
                "the label \"E U\" must be",
            ),
            ("fleet.lease = 1", "fleet.lease must be from 4"),
            ("signals.most_keys = 0", "signals.most_keys must be from 1"),
            ("[sandbox]\nvmm = 'none'", "line 2: unknown variant `none`"),
            (
                "[sandbox]\nfirst_uid = 0",
                "sandbox.first_uid must be from 65536",
            ),
            ("[limits]\ntimeout = 0", "limits.timeout must be from 1"),
            (
                "[[fixer]]\nname = 'revert'\nrun = 'x'",
                "is reserved or used twice",
            ),
        ] {
            let error = Config::parse(text).unwrap_err();
            assert!(error.contains(expected) && !error.contains('\n'), "{error}");
        }
    }

    #[test]
    fn a_file_from_a_windows_editor_is_read() {
        let config = Config::parse("\u{feff}[limits]\r\ntimeout = 7\r\n").unwrap();
        assert_eq!((config.limits.timeout, config.limits.processes), (7, 1024));
        let config = Config::parse("[[fixer]]\r\nname = 'a'\r\nrun = '''b\r\nc'''").unwrap();
        assert_eq!(config.fixers[0].run, "b\nc");
    }
}
