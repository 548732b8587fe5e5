mod archives;
mod restoring;
mod retaining;

use super::*;
use crate::StateDir;
use crate::audit::Audit;
use crate::db::Published;
use crate::layout::{PATCH, PROOF, outputs};
use healhost_base::{Result, sha256};
use healhost_domain::{Check, HealSpec, Outcome, State};
use serde_json::json;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

const A: &str = "aaaaaaaaaaaa";
const B: &str = "bbbbbbbbbbbb";

struct Site {
    directory: TempDir,
    root: PathBuf,
}

impl Site {
    /// Its state directory is missing.
    fn empty() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().join("state");
        Self { directory, root }
    }

    fn with(id: &str) -> Self {
        let site = Self::empty();
        site.heal(id, 10);
        site
    }

    fn open(&self) -> StateDir {
        StateDir::open(&self.root).unwrap()
    }

    /// A heal with a signed proof, and a log of that size.
    fn heal(&self, id: &str, log_bytes: usize) {
        self.heal_proving(id, log_bytes, id);
    }

    fn heal_proving(&self, id: &str, log_bytes: usize, proven_patch: &str) {
        use State::*;
        let state = self.open();
        admit(&state, id);
        for step in [Prepare, Reproduce, Fix, Gate, Verify, Publish] {
            state.ledger.enter(id, step, "").unwrap();
        }
        let statement = json!({
            "_type": "https://in-toto.io/Statement/v1",
            "predicateType": "urn:healhost:proof:v1",
            "subject": [{"name": PATCH, "digest": {"sha256": sha256(proven_patch.as_bytes())}}],
            "predicate": {},
        });
        let directory = state.output_directory(id).unwrap();
        fs::write(directory.join(PATCH), id).unwrap();
        fs::write(
            directory.join(PROOF),
            crate::proof::sign(&state, &statement).unwrap(),
        )
        .unwrap();
        fs::write(self.log(id), vec![b'x'; log_bytes]).unwrap();
        let published = Published {
            fixer: None,
            confidence: None,
            tree: "t".to_owned(),
            patch: format!("{}/{PATCH}", outputs(id)),
            proof: format!("{}/{PROOF}", outputs(id)),
        };
        (state
            .ledger
            .finish(id, Outcome::Healed, "", Some(&published)))
        .unwrap();
    }

    fn log(&self, id: &str) -> PathBuf {
        self.root.join(outputs(id)).join(format!("{id}-1-fix.log"))
    }

    fn try_backup(&self) -> Result<Vec<u8>> {
        let mut archive = Vec::new();
        let made = back_up(&self.root, Target::Stream(&mut archive), "a test");
        assert_eq!(made.is_ok(), !archive.is_empty());
        made.map(|_| archive)
    }

    fn backup(&self) -> Vec<u8> {
        self.try_backup().unwrap()
    }

    fn restore(&self, archive: &[u8], may_replace: bool) -> Result<Restored> {
        let terms = Terms {
            may_replace,
            ..Terms::default()
        };
        restore(&self.root, archive, &terms)
    }
}

fn admit(state: &StateDir, id: &str) {
    let [repo, base, image] = ["/r", "b", "default"].map(str::to_owned);
    let check = Check::default();
    let incident = HealSpec {
        repo,
        base,
        check,
        image,
    };
    state.ledger.admit(id, &incident).unwrap();
}

/// The heals of a state directory that verifies, oldest first.
#[track_caller]
fn sound_heals(root: &Path) -> Vec<String> {
    let records = StateDir::open_existing(root)
        .unwrap()
        .unwrap()
        .ledger
        .records("");
    let (key, head) = (None, None);
    assert_eq!(
        Audit { root, key, head }.ledger(true).unwrap().problem,
        None
    );
    records
        .unwrap()
        .into_iter()
        .rev()
        .filter_map(|record| record.id)
        .collect()
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &str) {
    let why = result
        .err()
        .map(|error| error.to_string())
        .unwrap_or_default();
    assert!(why.contains(words), "{words:?} is not in {why:?}");
}
