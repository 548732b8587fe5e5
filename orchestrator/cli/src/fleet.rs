//! `healhost fleet`.

use crate::program::Program;
use clap::Subcommand;
use healhost_base::logging::ALWAYS;
use healhost_base::{Error, Result, privilege};
use healhost_fleet::Credentials;
use healhost_fleet::admin::Admin;
use healhost_ledger::StateDir;
use serde_json::json;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

#[derive(Subcommand)]
pub enum FleetCommand {
    /// Write a certificate authority and the broker's configuration. Heals then run only on workers
    Init {
        /// Where this host and the workers will reach the broker: HOST, or HOST:PORT
        address: String,
    },
    /// Add a worker, and write the one file that it needs
    #[command(alias = "enroll")]
    Enrol {
        /// Lower-case letters, digits and hyphens
        name: String,
        /// A label that `worker_labels` can ask for (repeatable)
        #[arg(long = "label", value_name = "LABEL", value_delimiter = ',')]
        labels: Vec<String>,
        /// Where to write. It holds the worker's private key [default: NAME.json]
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Give a worker no new job. Those that it has go on
    Drain { name: String },
    /// Give a drained worker jobs again
    Resume { name: String },
    /// Shut a worker out for good. Its jobs move on
    Revoke { name: String },
    /// Revoke every worker and remove the certificate authority. Heals then run on this host
    Disband,
}

impl Program<'_> {
    pub async fn fleet(&self, command: FleetCommand) -> Result<()> {
        self.require_rights()?;
        let state = StateDir::open(&self.root)?;
        let admin = Admin::new(&state, &self.caller).await?;
        let (result, text) = match command {
            FleetCommand::Init { address } => {
                let (address, directory) = (admin.init(&address)?, admin.broker_directory());
                let text = format!(
                    "wrote the files of the broker at {address} in {}\n\
                     start it with `systemctl enable healhost-broker` and `systemctl restart healhost-broker`, or run \
                     `nats-server -c nats.conf` there; then run `healhost fleet enrol NAME`",
                    directory.display()
                );
                (json!({"broker": address, "directory": directory}), text)
            }
            FleetCommand::Enrol {
                name,
                labels,
                output,
            } => {
                let file = output.unwrap_or(format!("{name}.json").into());
                admin.enrol(&name, &labels, |credentials| write_new(&file, credentials))?;
                let text = format!(
                    "enrolled {name}; move {} to /etc/healhost/worker.json on its host, and run \
                     `systemctl enable --now healhost-worker` there",
                    file.display()
                );
                let is_reloaded = reload(&admin, &format!("it will not let {name} in")).await;
                (
                    json!({"worker": name, "file": file, "reloaded": is_reloaded}),
                    text,
                )
            }
            FleetCommand::Drain { name } => {
                admin.set_drained(&name, true)?;
                let text = format!("{name} gets no new job; `healhost status` shows those it has");
                (json!({"worker": name, "drained": true}), text)
            }
            FleetCommand::Resume { name } => {
                admin.set_drained(&name, false)?;
                (
                    json!({"worker": name, "drained": false}),
                    format!("{name} gets jobs again"),
                )
            }
            FleetCommand::Revoke { name } => {
                admin.revoke(&name)?;
                let is_reloaded = reload(
                    &admin,
                    &format!("{name} can connect, though it gets no job"),
                )
                .await;
                (
                    json!({"worker": name, "reloaded": is_reloaded}),
                    format!("revoked {name}"),
                )
            }
            FleetCommand::Disband => {
                admin.disband().await?;
                let text = "heals run on this host again; stop the broker and the workers";
                (json!({"disbanded": true}), text.to_owned())
            }
        };
        self.print(&result, text + "\n")
    }
}

/// A broker that is down reads the file when it starts, so this is no failure of the command.
async fn reload(admin: &Admin<'_>, consequence: &str) -> bool {
    let reloaded = admin.reload_broker().await;
    if let Err(why) = &reloaded {
        tracing::info!(target: ALWAYS, "notice: {why}; until it reads its new nats.conf, {consequence}");
    }
    reloaded.is_ok()
}

fn write_new(path: &Path, credentials: &Credentials) -> Result<()> {
    let write = || {
        let mut options = File::options();
        let mut file = options
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(path)?;
        writeln!(file, "{:#}", json!(credentials))?;
        file.sync_all()
    };
    privilege::writing(write)
        .map_err(|cause| Error::InvalidInput(format!("cannot write {}: {cause}", path.display())))
}
