//! Publish: write the verified patch, and the proof of how it was verified.

use super::{Heal, Prepared, Red, Step, Verified};
use crate::ledger::Published;
use crate::state_dir::{PATCH, PROOF, outputs};
use healhost_core::verdict::Run;
use healhost_core::{Outcome, State};
use healhost_sandbox::{Doing, sha256};
use serde_json::{Value, json};
use std::fs::File;
use std::io::{self, Write};

/// An ending with a verified patch.
pub struct Ending {
    /// `healed`, unless a doubt holds the patch back.
    pub outcome: Outcome,
    pub reason: String,
    pub published: Published,
}

impl Heal<'_> {
    pub(super) fn publish(
        &self,
        prepared: &Prepared,
        red: &Red,
        verified: Verified,
    ) -> Step<Ending> {
        self.enter(State::Publish, "writing the patch and the proof")?;
        let proof = format!("{:#}\n", self.proof(prepared, red, &verified));
        let candidate = verified.candidate();
        // The ledger names these files next, so they must be on disk by then.
        let write = || -> io::Result<()> {
            for (name, content) in [(PATCH, &candidate.patch[..]), (PROOF, proof.as_bytes())] {
                let mut file = File::create(self.outputs.join(name))?;
                file.write_all(content)?;
                file.sync_all()?;
            }
            let mut directories = self.outputs.ancestors().take(2);
            directories.try_for_each(|directory| File::open(directory)?.sync_all())
        };
        write().doing("write the patch and the proof")?;
        self.progress.end("wrote the patch and the proof");
        let (origin, claim) = (&verified.origin, verified.origin.claim.as_ref());
        let published = Published {
            fixer: origin.fixer.clone(),
            confidence: claim.and_then(|claim| claim.confidence),
            tree: candidate.tree.clone(),
            patch: format!("{}/{PATCH}", outputs(&self.id)),
            proof: format!("{}/{PROOF}", outputs(&self.id)),
        };
        let measured = format!("{}; the check went from red to green", origin.summary);
        let (outcome, reason) = match origin.doubt() {
            None => (Outcome::Healed, measured),
            Some(doubt) => (Outcome::NeedsHuman, format!("{measured}, but {doubt}")),
        };
        Ok(Ending {
            outcome,
            reason,
            published,
        })
    }

    /// An in-toto statement whose subjects are the patch and the tree that it gives.
    fn proof(&self, prepared: &Prepared, red: &Red, verified: &Verified) -> Value {
        let (incident, candidate) = (&self.input.incident, verified.candidate());
        let manifest = &prepared.image.manifest;
        json!({
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [
                {"name": PATCH, "digest": {"sha256": sha256(&candidate.patch)}},
                {"name": incident.repo, "digest": {"gitTree": candidate.tree}},
            ],
            "predicateType": "urn:healhost:proof:v1",
            "predicate": {
                "heal": self.id,
                "healhost": env!("CARGO_PKG_VERSION"),
                "repo": incident.repo,
                "base": incident.base,
                "tree": candidate.tree,
                "check": incident.check,
                "fixer": verified.origin.fixer,
                "formatter": verified.origin.is_formatter,
                "claim": verified.origin.claim,
                "model": self.request.remedy.model().map(|model| model.backend.describe()),
                "policy_sha256": sha256(self.request.policy.source().as_bytes()),
                "image": {"name": manifest.name, "artefacts": manifest.artefacts},
                "baseline": prepared.baseline.key(),
                "prepared_at": prepared.commit,
                "vmm": self.sandbox.driver().vmm().name(),
                "reproduce": [measurement(&red.vm, &red.run)],
                "verify": [measurement(&verified.vm, &verified.run)],
            },
        })
    }
}

fn measurement(vm: &str, run: &Run) -> Value {
    json!({
        "vm": vm,
        "result": run.describe(),
        "exit_code": run.exit.code,
        "duration_ms": run.duration_ms,
    })
}
