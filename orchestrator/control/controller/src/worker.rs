//! The processes that `serve` starts: one for each heal, and one for each operator's command.

use crate::frozen::{Frozen, Recipe, sealed};
use healhost_base::{Context, Result, systemd};
use healhost_config::Config;
use serde::{Deserialize, Serialize};
use serde_json::Value as Order;
use std::path::{Path, PathBuf};
use tokio::process::Command;

/// What a worker reads on its standard input.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub source: Source,
    pub root: PathBuf,
    pub task: Task,
}

/// Where a worker's configuration comes from.
#[derive(Serialize, Deserialize)]
pub enum Source {
    /// The file, read afresh. Without a name, the default one.
    File(Option<PathBuf>),
    Frozen(Recipe),
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    /// One turn of that repository.
    Work(String),
    Order {
        order: Order,
        json: bool,
        caller: String,
    },
}

/// What `serve` works from. A worker keeps it alive, and its keys with it, across a reload.
pub enum ConfigSource {
    Loose(Config, Option<PathBuf>),
    Frozen(Frozen),
}

impl ConfigSource {
    pub fn config(&self) -> &Config {
        match self {
            Self::Loose(config, _) | Self::Frozen(Frozen { config, .. }) => config,
        }
    }

    pub fn in_own_words(&self, text: &str) -> String {
        match self {
            Self::Loose(..) => text.to_owned(),
            Self::Frozen(frozen) => frozen.in_own_words(text),
        }
    }

    pub fn worker(&self, root: &Path, task: Task) -> Result<Command> {
        let source = match self {
            Self::Loose(_, file) => Source::File(file.clone()),
            Self::Frozen(frozen) => Source::Frozen(frozen.recipe.clone()),
        };
        // This very program, even if an upgrade has replaced its file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("healhost").arg("worker").process_group(0);
        if let Task::Work(repo) = &task {
            command.args(["--", repo]);
        }
        let root = root.to_owned();
        let job = serde_json::to_vec(&Job { source, root, task }).context("encode a job")?;
        command.stdin(sealed(&job).context("hand over a job")?);
        command.envs(healhost_pipeline::sandbox::worker_environment());
        for variable in systemd::VARIABLES {
            command.env_remove(variable);
        }
        Ok(command)
    }
}

impl Job {
    pub fn read() -> Result<Self> {
        // The kernel has named the process after /proc/self/exe.
        rustix::thread::set_name(c"healhost").context("name the worker")?;
        serde_json::from_reader(std::io::stdin().lock()).context("read the worker's job")
    }
}
