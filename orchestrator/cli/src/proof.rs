//! `healhost proof`.

use crate::program::Program;
use healhost_base::text::one_line;
use healhost_base::{Result, Store};
use healhost_ledger::Ledger;
use healhost_ledger::layout::PATCH;
use healhost_ledger::proof::{self, Patch, Verdict};
use healhost_ledger::signing::{Key, Keyring, PublicKey};
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum ProofCommand {
    /// Check a proof's signature and its patch, offline. Exits 1 if either is wrong
    Verify {
        /// A proof.json
        file: PathBuf,
        /// The public keys to trust, in PEM form [default: this host's]
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
        /// The patch that the proof is for [default: fix.patch beside it]
        #[arg(long, value_name = "FILE")]
        patch: Option<PathBuf>,
    },
    /// Print this host's public key
    Key {
        /// Print the retired keys too
        #[arg(long)]
        all: bool,
    },
    /// Sign with a new key from now on. What the old one signed still verifies
    RotateKey,
}

impl Program<'_> {
    /// Returns the exit status.
    pub fn proof(&self, command: ProofCommand) -> Result<u8> {
        match command {
            ProofCommand::Verify { file, key, patch } => {
                let keys = Keyring::chosen(key.as_deref(), &self.root);
                let none = Keyring::default();
                let verdict =
                    proof::verify(&file, patch.as_deref(), keys.as_ref().unwrap_or(&none))?;
                // It takes no key to say that a proof is unsigned.
                if key.is_some() || verdict.statement.is_none() {
                    keys?;
                }
                self.print(&verdict, describe(&verdict))?;
                return Ok((!verdict.verified).into());
            }
            ProofCommand::Key { all } => {
                let ring = Keyring::of_host(&self.root).or_else(|_| {
                    // A new ledger makes the first key.
                    self.ledger()?;
                    Keyring::of_host(&self.root)
                })?;
                self.print_keys(ring.keys().iter().take(if all { usize::MAX } else { 1 }))?;
            }
            ProofCommand::RotateKey => {
                drop(self.ledger()?);
                let key = Key::rotate(&self.root)?.public();
                // Opened again, since an upgrade may have waited for a key that works.
                let ledger = self.ledger()?;
                ledger.note_host("key", &format!("the signing key is now {}", key.id()))?;
                self.print_keys([&key].into_iter())?;
                self.say_head(&ledger)?;
            }
        }
        Ok(0)
    }

    /// Without the recovery of killed heals, which needs a key that works.
    fn ledger(&self) -> Result<Ledger> {
        Ledger::open(Store::open(&self.root)?.root())
    }

    fn print_keys<'k>(&self, keys: impl Iterator<Item = &'k PublicKey> + Clone) -> Result<()> {
        let entry = |key: &PublicKey| json!({"keyid": key.id(), "pem": key.to_pem()});
        let entries: Vec<_> = keys.clone().map(entry).collect();
        self.print(&entries, keys.map(PublicKey::to_pem).collect())
    }
}

fn describe(verdict: &Verdict) -> String {
    let mut lines = vec![match (verdict.verified, &verdict.patch) {
        (true, Patch::Matches) => "verified: the signature and the patch".to_owned(),
        (true, _) => format!("verified: the signature only; no {PATCH} is beside it (see --patch)"),
        (false, _) => format!("NOT verified: {}", verdict.problems.join("; ")),
    }];
    let patch = match verdict.patch {
        Patch::Matches => "matches",
        Patch::Differs => "differs",
        Patch::NotChecked => "not checked",
    };
    let told = ["heal", "repo", "base", "tree"].map(|name| {
        let statement = verdict.statement.as_ref();
        (
            name,
            statement.and_then(|all| all["predicate"][name].as_str()),
        )
    });
    let checked = [("key", verdict.keyid.as_deref()), ("patch", Some(patch))];
    for (name, value) in checked.into_iter().chain(told) {
        lines.extend(value.map(|value| format!("{name:6} {value}")));
    }
    (lines.iter().map(|line| one_line(line, 1000) + "\n")).collect()
}
