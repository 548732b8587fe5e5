//! The processes that `serve` starts: one for each heal, each baseline that it makes ahead, and each
//! call of the API.

use crate::api::{Caller, Request, Response};
use crate::config_snapshot::{ConfigSnapshot, SnapshotHandle, sealed};
use healhost_base::{Context, Error, Result, systemd};
use healhost_config::Config;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use tokio::process::Command;

/// The configuration that `serve` works from. A subprocess keeps it alive, and its keys with it,
/// across a reload.
pub enum ConfigSource {
    /// With the file's name, unless it is the default one. Each subprocess reads it afresh.
    File(Config, Option<PathBuf>),
    Snapshot(ConfigSnapshot),
}

/// What a subprocess reads on its standard input.
#[derive(Serialize, Deserialize)]
pub struct Job<T> {
    config: ConfigLocation,
    pub root: PathBuf,
    pub input: T,
}

/// The input of a subprocess that answers one call of the API.
#[derive(Serialize, Deserialize)]
pub struct Call {
    pub caller: Caller,
    pub request: Request,
}

#[derive(Serialize, Deserialize)]
enum ConfigLocation {
    File(Option<PathBuf>),
    Snapshot(SnapshotHandle),
}

impl ConfigSource {
    pub fn config(&self) -> &Config {
        match self {
            Self::File(config, _) | Self::Snapshot(ConfigSnapshot { config, .. }) => config,
        }
    }

    /// Makes an error name the operator's files, and not their copies in memory.
    pub fn with_file_names(&self, error: Error) -> Error {
        match (self, error) {
            (Self::Snapshot(snapshot), Error::InvalidInput(why)) => {
                Error::InvalidInput(snapshot.with_file_names(&why))
            }
            (Self::Snapshot(snapshot), Error::Internal(why)) => {
                Error::Internal(snapshot.with_file_names(&why))
            }
            (_, error) => error,
        }
    }

    /// Has a subprocess answer `call`, so that a slow or failing one cannot hold up this process. The
    /// subprocess logs where this process does, and prints its result.
    pub async fn call(&self, root: &Path, call: Call) -> Result<Response> {
        let mut subprocess = self.subprocess(root, &[], call)?;
        let subprocess = subprocess.stdout(Stdio::piped()).kill_on_drop(true).spawn();
        let ended = subprocess
            .context("start a subprocess")?
            .wait_with_output()
            .await;
        let ended = ended.context("wait for a subprocess")?;
        let result = serde_json::from_slice::<Result<Response>>(&ended.stdout);
        let result = result
            .map_err(|_| ended.status)
            .context("finish the call")?;
        result.map_err(|error| self.with_file_names(error))
    }

    /// A subprocess that reads `input`. Without arguments, it answers that as a call.
    pub fn subprocess(
        &self,
        root: &Path,
        arguments: &[&str],
        input: impl Serialize,
    ) -> Result<Command> {
        let job = Job {
            config: match self {
                Self::File(_, file) => ConfigLocation::File(file.clone()),
                Self::Snapshot(snapshot) => ConfigLocation::Snapshot(snapshot.handle.clone()),
            },
            root: root.to_owned(),
            input,
        };
        let job = serde_json::to_vec(&job).context("encode a job")?;
        // This very program, even if an upgrade has replaced its file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("healhost").process_group(0);
        if tracing::enabled!(tracing::Level::DEBUG) {
            command.arg("--verbose");
        }
        command.arg("subprocess").args(arguments);
        command.stdin(sealed(&job).context("hand over a job")?);
        command.envs(healhost_pipeline::sandbox::subprocess_environment());
        for variable in systemd::VARIABLES {
            command.env_remove(variable);
        }
        Ok(command)
    }
}

impl<T: DeserializeOwned> Job<T> {
    pub fn read() -> Result<Self> {
        // The kernel has named the process after /proc/self/exe.
        rustix::thread::set_name(c"healhost").context("name the subprocess")?;
        serde_json::from_reader(std::io::stdin().lock()).context("read the subprocess's job")
    }

    pub fn config(&self) -> Result<Config> {
        match &self.config {
            ConfigLocation::File(file) => Config::load(file.as_deref()),
            ConfigLocation::Snapshot(handle) => handle.config(),
        }
    }
}
