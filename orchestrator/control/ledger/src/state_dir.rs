//! The state directory: the sandbox's store, the ledger, and each heal's output.

use crate::Ledger;
use crate::db::{CANCEL, Pruned, Retention, swap};
use crate::layout::{HEALS, PATCH, PROOF, outputs};
use healhost_base::fs::{lock, sync};
use healhost_base::{Context, Error, LockedDir, Result, Store};
use healhost_domain::Outcome;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

pub struct StateDir {
    pub store: Store,
    pub ledger: Ledger,
}

impl StateDir {
    /// Opens or creates the directory, and clears up after any healhost that was killed.
    pub fn open(root: &Path) -> Result<Self> {
        let store = Store::open(root)?;
        let ledger = Ledger::open(root)?;
        let state = Self { store, ledger };
        state.recover().and(Ok(state))
    }

    /// Ends the heals whose processes are dead.
    pub fn recover(&self) -> Result<()> {
        let root = self.ledger.root();
        // Two starts at once would both try to end the same heal.
        // One that has the ledger to itself must not wait for another, which waits for it.
        let turn = (!self.ledger.is_alone()).then(|| lock(root));
        let _turn = turn.transpose().context("lock the state directory")?;
        for id in self.ledger.unfinished()? {
            // A heal gets its outcome before it lets go of its claim, so this order is safe.
            if !self.is_running(&id)? {
                let record = self.ledger.record(&id)?;
                if record.outcome.is_none() {
                    let reason = format!("healhost was killed during {}", record.state);
                    self.finish_without_patch(&id, Outcome::Error, &reason)?;
                }
            }
        }
        Ok(())
    }

    /// As [`StateDir::open`], but it creates nothing where there is no ledger.
    pub fn open_existing(root: &Path) -> Result<Option<Self>> {
        match root.join(crate::db::FILE).metadata() {
            Ok(_) => Self::open(root).map(Some),
            Err(_) if swap::is_pending(root) => Self::open(root).map(Some),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::unreadable(root, &error)),
        }
    }

    /// Marks a heal as running, for as long as the claim lives.
    pub fn claim_heal(&self, id: &str) -> Result<LockedDir> {
        self.ledger.require_sharing()?;
        self.store.claim(&claim_name(id))
    }

    /// Whether a live process has claimed the heal.
    pub fn is_running(&self, id: &str) -> Result<bool> {
        self.store.is_claimed(&claim_name(id))
    }

    /// Asks a running heal to stop, through a file in its claim. Returns false if it is not running.
    pub fn cancel(&self, id: &str, who: &str) -> Result<bool> {
        if !self.is_running(id)? || self.ledger.record(id)?.outcome.is_some() {
            return Ok(false);
        }
        self.ledger
            .note(id, CANCEL, &format!("asked for by {who}"))?;
        let request = self.store.claim_path(&claim_name(id)).join(CANCEL);
        match std::fs::write(request, who) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            written => written.context("cancel the heal").and(Ok(true)),
        }
    }

    /// Who has asked for the running heal to stop.
    pub fn cancelled_by(&self, id: &str) -> Option<String> {
        let request = self.store.claim_path(&claim_name(id)).join(CANCEL);
        // It is empty for a moment while it is written.
        (std::fs::read_to_string(request).ok()).filter(|who| !who.is_empty())
    }

    /// The ledger will name files in it, so it must outlast a power cut.
    pub fn output_directory(&self, id: &str) -> Result<PathBuf> {
        let directory = self.store.directory(&outputs(id))?;
        let synced = directory.ancestors().skip(1).take(2).try_for_each(sync);
        synced.context(format_args!("create {}", directory.display()))?;
        Ok(directory)
    }

    /// Ends a heal that did not heal. One cut off while publishing may have written a patch.
    pub fn finish_without_patch(&self, id: &str, outcome: Outcome, reason: &str) -> Result<()> {
        let directory = self.store.root().join(outputs(id));
        for file in [PATCH, PROOF] {
            match std::fs::remove_file(directory.join(file)).and_then(|()| sync(&directory)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                removed => removed.context(format_args!("withdraw the {file} of heal {id}"))?,
            }
        }
        self.ledger.finish(id, outcome, reason, None)
    }

    /// Files go after their heals, so that the ledger never names one that is gone.
    pub fn prune(&self, retention: &Retention, is_dry_run: bool) -> Result<Pruned> {
        // A backup holds this lock while it copies the files that its ledger names.
        let _no_backup = lock(&self.store.root().join(HEALS)).ok();
        let pruned = self.ledger.prune(retention, is_dry_run)?;
        let mut removed = Ok(());
        for id in pruned.heals.iter().filter(|_| !is_dry_run) {
            let directory = self.store.root().join(outputs(id));
            match std::fs::remove_dir_all(&directory) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                this => {
                    removed = removed.and(this.context(format!("remove {}", directory.display())));
                }
            }
        }
        removed.and(Ok(pruned))
    }
}

fn claim_name(id: &str) -> String {
    format!("heal-{id}")
}
