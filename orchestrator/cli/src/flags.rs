//! The flags that several commands share, and their conversion to the pipeline's options.

use clap::{Args, ValueEnum};
use healhost_config::{MAX_SECS, RUNS};
use healhost_domain::CiRun;
use healhost_model_proxy::Api;
use healhost_pipeline::heal::Report;
use healhost_pipeline::options;
use healhost_sandbox::{Machine, VmmChoice};
use jiff::Timestamp;
use jiff::tz::Offset;
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;

#[derive(Args, Default)]
pub struct Target {
    /// A path, a git URL or a configured repository's name. Only committed history is read
    pub repo: OsString,
    /// The shell command that must pass, or a configured check's name [default: the only one]
    #[arg(long, value_name = "CMD")]
    pub check: Option<String>,
    /// A CI job, as the forge shows it or by its id. It is run from its workflow, unless a
    /// configured check stands for it. Repeat it for one patch that mends several
    #[arg(id = "job", long, value_name = "NAME", conflicts_with = "check")]
    pub jobs: Vec<String>,
    /// The job's workflow, by its path or its file's name, or the path of its GitLab pipeline
    #[arg(long, value_name = "FILE", requires = "job")]
    pub workflow: Option<String>,
    /// Hide later releases of the job's packages and toolchains: 2024-01-31, or 2024-01-31T09:00Z
    #[arg(long, value_name = "TIME", requires = "job", value_parser = time)]
    pub as_of: Option<Timestamp>,
    /// A commit on which CI passed the check. `revert` starts there, and what a job fails there too is
    /// set aside
    #[arg(long, value_name = "REV")]
    pub last_green: Option<String>,
    /// The commit to heal
    #[arg(long, default_value = "HEAD")]
    pub rev: String,
    /// Run once after the first checkout, and cached (repeatable)
    #[arg(long, value_name = "CMD")]
    pub setup: Vec<String>,
    /// Run before the check, after every checkout (repeatable)
    #[arg(long, value_name = "CMD")]
    pub build: Vec<String>,
    /// A host that setup may download from: NAME, NAME:PORT or *.NAME (repeatable)
    #[arg(long = "allow-host", value_name = "HOST")]
    pub allow_hosts: Vec<String>,
    /// The guest image [default: default, or ci-runner for a job, with the add-on of each preset]
    #[arg(long, value_name = "NAME")]
    pub image: Option<String>,
    /// The virtual machine monitor [default: auto]
    #[arg(long)]
    pub vmm: Option<Vmm>,
    /// The guest's processors [default: as configured]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(signed(Machine::VCPUS)))]
    pub vcpus: Option<u8>,
    /// The guest's memory [default: as configured]
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u32).range(signed(Machine::MEMORY_MIB)))]
    pub memory_mib: Option<u32>,
    /// The guest's disk [default: as configured]
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u32).range(signed(Machine::DISK_MIB)))]
    pub disk_mib: Option<u32>,
    /// The time limit of each command [default: 900, or 7200 for a job]
    #[arg(long, value_name = "SECONDS")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=MAX_SECS))]
    pub timeout: Option<u64>,
    /// What a patch may change: default, strict or a file [default: default]
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Check the input and print the plan. Starts no VM, stores nothing, needs no root
    #[arg(long)]
    pub dry_run: bool,
    #[arg(skip)]
    pub report: Option<Report>,
    /// The report's own, in place of the `run` of the configured check.
    #[arg(skip)]
    pub dispatched: Option<String>,
}

impl Target {
    pub fn options(&self) -> options::Target {
        options::Target {
            check: self.check.clone(),
            job: self.jobs.first().cloned(),
            workflow: self.workflow.clone(),
            ci_run: CiRun {
                as_of: self.as_of.map(|time| time.to_string()),
                last_green: self.last_green.clone(),
                ..CiRun::default()
            },
            vcpus: self.vcpus,
            memory_mib: self.memory_mib,
            disk_mib: self.disk_mib,
            rev: self.rev.clone(),
            setup: self.setup.clone(),
            build: self.build.clone(),
            allow_hosts: self.allow_hosts.clone(),
            image: self.image.clone(),
            timeout: self.timeout,
            policy: self.policy.clone(),
            report: self.report.clone(),
            dispatched: self.dispatched.clone(),
        }
    }
}

/// A time with no offset is in UTC, and a date stands for its start.
pub fn time(text: &str) -> Result<Timestamp, &'static str> {
    let in_utc = |_| Offset::UTC.to_timestamp(text.trim().parse()?);
    (text.trim().parse().or_else(in_utc)).map_err(|_| "give a time such as 2024-01-31T09:00:00Z")
}

pub fn signed(range: RangeInclusive<u64>) -> RangeInclusive<i64> {
    range.start().cast_signed()..=range.end().cast_signed()
}

#[derive(Args, Default)]
pub struct Evidence {
    /// In how many fresh VMs each result must be seen [default: 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(signed(RUNS)))]
    pub runs: Option<u32>,
    /// The failed job's log. Stop if its cause is not in the code, or is not the one seen here
    #[arg(long, value_name = "FILE")]
    pub ci_log: Option<PathBuf>,
    /// Drop the hunks that the check does not need
    #[arg(long, alias = "minimize")]
    pub minimise: bool,
}

impl Evidence {
    pub fn options(&self) -> options::Evidence {
        options::Evidence {
            runs: self.runs,
            ci_log: self.ci_log.clone(),
            minimise: self.minimise,
        }
    }
}

#[derive(Args, Default)]
pub struct Fixers {
    /// tools, dependencies, revert, agent, claude-code, codex, opencode, mini-swe-agent or a
    /// configured fixer; tried in order (repeatable). Off the default branch, revert runs only if it
    /// is named here [default: tools, dependencies, those configured, agent if a model is set, revert]
    #[arg(long = "fixer", value_name = "NAME")]
    pub names: Vec<String>,
    /// A shell command that edits the checkout; tried after any --fixer
    #[arg(long = "fixer-cmd", value_name = "CMD")]
    pub command: Option<String>,
    /// Trust --fixer-cmd as a formatter, which may rewrite existing tests
    #[arg(long, requires = "command")]
    pub formatter: bool,
    /// For scripts: skip fixers that are resting, and revert off the default branch
    #[arg(long)]
    pub unattended: bool,
    #[command(flatten)]
    pub model: ModelOptions,
}

impl Fixers {
    pub fn options(&self) -> options::Fixers {
        options::Fixers {
            names: self.names.clone(),
            command: self.command.clone(),
            formatter: self.formatter,
            unattended: self.unattended,
            model: options::ModelOptions {
                name: self.model.name.clone(),
                api: self.model.api.map(Into::into),
                url: self.model.url.clone(),
                token_budget: self.model.token_budget,
            },
        }
    }
}

#[derive(Args, Default)]
#[command(next_help_heading = "Model options")]
pub struct ModelOptions {
    /// The model. Its key is in ANTHROPIC_API_KEY, OPENAI_API_KEY or HEALHOST_MODEL_KEY
    #[arg(id = "model", long, value_name = "NAME")]
    pub name: Option<String>,
    /// The provider's API [default: that of the key's variable, or openai-chat with --model-url]
    #[arg(long = "model-api", value_name = "API")]
    pub api: Option<ModelApi>,
    /// The base URL that the provider's own SDK would take
    #[arg(long = "model-url", value_name = "URL")]
    pub url: Option<String>,
    /// The most tokens that the heal may spend [default: 1000000, or 2000000 with a preset]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1 << 40))]
    pub token_budget: Option<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Vmm {
    Auto,
    Firecracker,
    Qemu,
}

impl From<Vmm> for VmmChoice {
    fn from(vmm: Vmm) -> Self {
        match vmm {
            Vmm::Auto => Self::Auto,
            Vmm::Firecracker => Self::Firecracker,
            Vmm::Qemu => Self::Qemu,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ModelApi {
    Anthropic,
    OpenaiChat,
    OpenaiResponses,
    Bedrock,
}

impl From<ModelApi> for Api {
    fn from(api: ModelApi) -> Self {
        match api {
            ModelApi::Anthropic => Self::Anthropic,
            ModelApi::OpenaiChat => Self::OpenaiChat,
            ModelApi::OpenaiResponses => Self::OpenaiResponses,
            ModelApi::Bedrock => Self::Bedrock,
        }
    }
}
