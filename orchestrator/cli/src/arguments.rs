//! The command line's grammar.

use crate::audit::AuditCommand;
use crate::bench::BenchOptions;
use crate::digest::DigestOptions;
use crate::eval::EvalOptions;
use crate::flags::{Evidence, Fixers, Target, Vmm};
use crate::images::ImageCommand;
use crate::maintenance::MaintenanceCommand;
use crate::operator::OperatorCommand;
use crate::proof::ProofCommand;
use crate::replay::ReplayOptions;
use crate::setup::SetupCommand;
use crate::watch::WatchCommand;
use clap::builder::ArgPredicate;
use clap::{Arg, ArgAction, Parser, Subcommand};
use std::path::PathBuf;

const EXIT_STATUS: &str = "Exit status:
  0  healed, already-green, planned, recorded
  1  flaky, environment, no-fix, needs-human, rejected, unverified, skipped
  2  bad arguments, configuration or input
  3  error: a fault of the host";

const EVAL_STATUS: &str = "Exit status:
  0  every case was run, whatever its result
  1  some case could not be run
  2  bad arguments, configuration or input
  3  an interrupt, or a fault of the host";

/// Turns a red check into a verified patch, in microVMs
#[derive(Parser)]
#[command(name = "healhost", version, after_help = EXIT_STATUS)]
pub struct Arguments {
    /// The configuration file [default: /etc/healhost/healhost.toml, if it exists]
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        help_heading = "Global options"
    )]
    pub config: Option<PathBuf>,
    /// Where images, caches, patches and the ledger are kept
    #[arg(
        long,
        global = true,
        value_name = "DIR",
        help_heading = "Global options"
    )]
    #[arg(env = "HEALHOST_STATE_DIR", default_value = "/var/lib/healhost")]
    pub state_dir: PathBuf,
    /// Print the result as JSON
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    /// Log details on standard error; twice for more. RUST_LOG sets the level of each crate
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Global options")]
    pub verbose: u8,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Heal a bundled sample, narrated
    Demo {
        /// Heal two red jobs of a workflow. They download Ruff from this host's Python registry
        #[arg(long)]
        ci: bool,
        /// The virtual machine monitor [default: auto]
        #[arg(long)]
        vmm: Option<Vmm>,
    },
    /// Find a patch that turns a red check green
    #[command(mut_arg("repo", |repo| repo.required(false).required_unless_present("incident")))]
    #[command(
        mut_arg("repo", left_to_the_incident),
        mut_arg("rev", left_to_the_incident)
    )]
    Heal {
        #[command(flatten)]
        target: Target,
        /// An incident/v1 document, or - for standard input. It can stand for REPO, --rev and --check
        #[arg(long, value_name = "FILE")]
        incident: Option<PathBuf>,
        #[command(flatten)]
        evidence: Evidence,
        #[command(flatten)]
        fixers: Box<Fixers>,
    },
    /// Judge and test a patch from anyone
    Verify {
        #[command(flatten)]
        target: Target,
        /// A diff that `git apply` takes, or - for standard input
        #[arg(long, value_name = "FILE")]
        patch: PathBuf,
        #[command(flatten)]
        evidence: Evidence,
    },
    /// Heal past failures, and count what is mended and what it costs. Publishes nothing
    #[command(after_help = EVAL_STATUS)]
    Eval(Box<EvalOptions>),
    /// Propose a repository's configuration, and list its jobs. Runs nothing without --try
    Init(crate::init::InitOptions),
    /// Have the baseline of a commit that CI passed ready for later heals, as `serve` does when idle
    Warm {
        #[command(flatten)]
        target: Target,
    },
    /// Record what a contract or visual check expects, for you to commit
    Record {
        #[command(flatten)]
        target: Target,
        /// Where to write [default: the check's file, in REPO's work tree]
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// Replace a file that is there
        #[arg(long)]
        force: bool,
    },
    #[command(flatten)]
    Watch(WatchCommand),
    /// Do what `tick` does, until stopped
    Serve,
    /// Open the web console on loopback, with a link that works once
    Console(crate::console::ConsoleOptions),
    /// Have the service read its configuration and keys again. It keeps the old if the new are bad
    Reload,
    /// Supply VMs to the service, as healhost-sandbox.service does
    SandboxService,
    /// Carry out the job on standard input, for `serve`
    #[command(hide = true)]
    Subprocess {
        repo: Option<String>,
        #[arg(long, conflicts_with = "repo")]
        warm: bool,
    },
    /// Set up a fleet of workers, and change who is in it
    #[command(subcommand)]
    Fleet(crate::fleet::FleetCommand),
    /// Run VMs for a fleet's controller, until stopped
    Worker {
        /// What `fleet enrol` wrote
        #[arg(value_name = "FILE", default_value = "/etc/healhost/worker.json")]
        credentials: PathBuf,
    },
    #[command(flatten)]
    Operator(OperatorCommand),
    /// Run a heal's check again, on its base and with its patch
    Replay(ReplayOptions),
    /// Print the lines that explain a CI log's failure. Needs no root
    Digest(DigestOptions),
    /// Check a heal's signed proof
    #[command(subcommand)]
    Proof(ProofCommand),
    /// Export and check the audit trail
    #[command(subcommand)]
    Audit(AuditCommand),
    #[command(flatten)]
    Maintenance(MaintenanceCommand),
    #[command(flatten)]
    Setup(SetupCommand),
    /// Measure how fast this host starts VMs and verifies patches
    Bench(Box<BenchOptions>),
    /// Build, import and list guest images
    #[command(subcommand)]
    Image(ImageCommand),
}

fn left_to_the_incident(argument: Arg) -> Arg {
    argument.default_value_if("incident", ArgPredicate::IsPresent, "")
}
