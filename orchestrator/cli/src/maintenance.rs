//! The commands that look after the state directory.

use crate::audit::NOT_PRUNED;
use crate::program::Program;
use crate::report;
use clap::{Args, Subcommand};
use healhost_base::logging::ALWAYS;
use healhost_base::text::one_line;
use healhost_base::{Error, Result, Shrunk, Store};
use healhost_ledger::StateDir;
use healhost_ledger::audit::Head;
use healhost_ledger::maintenance::{Contents, Expired, Output, Restored, Target, Terms, Trust};
use healhost_ledger::signing::Keyring;
use healhost_sandbox::shrink_baselines;
use serde::Serialize;
use std::fs::File;
use std::io::{IsTerminal, stdin, stdout};
use std::path::{Path, PathBuf};

const STREAM: &str = "-";

#[derive(Subcommand)]
pub enum MaintenanceCommand {
    /// Apply the retention limits, and remove the least recently used layers and mirrors
    Gc {
        /// The size to keep layers and mirrors within [default: sandbox.cache_mib]
        #[arg(long, value_name = "N")]
        max_mib: Option<u32>,
        /// Say what would go
        #[arg(long)]
        dry_run: bool,
    },
    /// Write the ledger, its heals' files and the signing key to one archive. Heals may be running
    Backup {
        /// The archive, or - for standard output
        file: PathBuf,
        /// Replace the file if it exists
        #[arg(long)]
        force: bool,
    },
    /// Check a backup, and return the state directory to it, paused
    Restore(RestoreOptions),
}

#[derive(Args)]
pub struct RestoreOptions {
    /// The archive, or - for standard input
    file: PathBuf,
    /// Set the present ledger aside, with its keys and its heals' files
    #[arg(long)]
    force: bool,
    /// Only check the archive
    #[arg(long)]
    dry_run: bool,
    /// The public keys that it may hold, in PEM form [default: any]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// A head from the log, which its trail must hold
    #[arg(long)]
    head: Option<Head>,
    /// What was spent after the backup [default: all that the host's ceilings allow]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..1 << 44))]
    spent_tokens: Option<u64>,
}

/// What `gc` prints.
#[derive(Serialize)]
struct Collected {
    #[serde(flatten)]
    shrunk: Shrunk,
    retention: Expired,
}

impl Program<'_> {
    /// Returns the exit status.
    pub async fn maintain(&self, command: MaintenanceCommand) -> Result<u8> {
        match command {
            MaintenanceCommand::Gc { max_mib, dry_run } => self.gc(max_mib, dry_run),
            MaintenanceCommand::Backup { file, force } => self.backup(&file, force).and(Ok(0)),
            MaintenanceCommand::Restore(options) => self.restore(options).and(Ok(0)),
        }
    }

    fn gc(&self, max_mib: Option<u32>, is_dry_run: bool) -> Result<u8> {
        let max_bytes = u64::from(max_mib.unwrap_or(self.config.sandbox.cache_mib)) << 20;
        // On a full disk either may fail, and the other make the room that the next run needs.
        let service = &self.config.service;
        let shrink =
            |store| healhost_pipeline::sandbox::shrink(&self.config, &store, max_bytes, is_dry_run);
        let shrunk = match StateDir::open_existing(&self.root)? {
            Some(state) => shrink(state.store),
            // A worker has baselines, but no ledger.
            None if Store::exists(&self.root) => shrink(Store::open(&self.root)?),
            None if service.owner_of(&self.root).is_some() => {
                shrink_baselines(&service.sandbox_socket, max_bytes, is_dry_run)
            }
            None => Ok(Shrunk::default()),
        };
        let retention = (self.config.retention).apply(&self.root, &self.pruning(is_dry_run));
        let shrunk = shrunk?;
        let retention = retention?;
        let text = describe_expired(&retention, is_dry_run) + &report::shrunk(&shrunk, is_dry_run);
        let collected = Collected { shrunk, retention };
        self.print(&collected, text)?;
        if let Some(problem) = &collected.retention.problem {
            tracing::info!("{NOT_PRUNED}: {}", one_line(problem, 1000));
        } else if collected.retention.events > 0 && !is_dry_run {
            self.say_head(&StateDir::open(&self.root)?.ledger)?;
        }
        Ok(collected.retention.problem.is_some().into())
    }

    fn backup(&self, file: &Path, may_replace: bool) -> Result<()> {
        let mut stream = stdout();
        let target = if file != Path::new(STREAM) {
            let is_served = self.config.service.owner_of(&self.root).is_some();
            Target::File(Output::create(file, may_replace, !is_served)?)
        } else if stream.is_terminal() {
            let why = "a backup holds the signing key, and is not written to a terminal";
            return Err(Error::InvalidInput(why.to_owned()));
        } else {
            Target::Stream(&mut stream)
        };
        let backup = healhost_ledger::maintenance::back_up(&self.root, target, &self.caller)?;
        tracing::info!(target: ALWAYS, "audit head {}", backup.contents.head);
        let text = format!(
            "verified {} bytes: {}",
            backup.bytes,
            describe(&backup.contents)
        );
        match &backup.file {
            Some(file) => self.print(&backup, format!("wrote {}\n{text}\n", file.display())),
            None => {
                tracing::info!("{text}");
                Ok(())
            }
        }
    }

    fn restore(&self, options: RestoreOptions) -> Result<()> {
        let terms = Terms {
            trust: Trust {
                keys: options.key.as_deref().map(Keyring::read).transpose()?,
                head: options.head,
            },
            may_replace: options.force,
            is_dry_run: options.dry_run,
            spent_tokens: options.spent_tokens,
            caller: self.caller.clone(),
        };
        let root = &self.root;
        let file = &options.file;
        let restored = if file == Path::new(STREAM) {
            healhost_ledger::maintenance::restore(root, stdin(), &terms)?
        } else {
            let opened = File::open(file).map_err(|error| Error::unreadable(file, &error))?;
            healhost_ledger::maintenance::restore(root, opened, &terms)?
        };
        if !restored.dry_run && terms.spent_tokens.is_none() {
            tracing::info!(
                target: ALWAYS, "notice: the spend after the backup is not known, so no model is called for {} \
                 hours; to state it, restore again with --force --spent-tokens N",
                self.config.budget.window_hours
            );
        }
        self.print(&restored, describe_restored(&restored))
    }
}

fn describe(contents: &Contents) -> String {
    let Contents {
        events,
        heals,
        files,
        ..
    } = contents;
    format!("{events} events, {heals} finished heals, {files} files")
}

fn describe_restored(restored: &Restored) -> String {
    let Contents {
        created_at,
        head,
        keyid,
        ..
    } = &restored.contents;
    let verb = if restored.dry_run {
        "verified"
    } else {
        "restored"
    };
    let mut lines = vec![
        format!(
            "{verb} the backup of {created_at}: {}",
            describe(&restored.contents)
        ),
        format!("head: {head}"),
        format!("key: {keyid}"),
    ];
    lines.extend(
        (restored.ended.iter()).map(|id| format!("heal {id} was running, and is now an error")),
    );
    lines.extend(
        (restored.set_aside.iter()).map(|old| format!("what was there is in {}", old.display())),
    );
    lines.extend((!restored.dry_run).then(|| "it is paused until `healhost resume`".to_owned()));
    lines.join("\n") + "\n"
}

fn describe_expired(expired: &Expired, is_dry_run: bool) -> String {
    let verb = if is_dry_run {
        "would remove"
    } else {
        "removed"
    };
    let logs = expired.logs.len();
    let mib = expired.log_bytes >> 20;
    let events = expired.events;
    let heals = expired.heals.len();
    let mut gone = expired.strays.clone();
    gone.extend((logs > 0).then(|| format!("the logs of {logs} heals ({mib} MiB)")));
    gone.extend((events > 0).then(|| format!("{events} events and {heals} heals")));
    gone.iter().map(|what| format!("{verb} {what}\n")).collect()
}
