//! Publish: write the verified patch, and the proof of how it was verified.

mod statement;

use super::{Prepared, Step, Verified};
use healhost_base::Context;
use healhost_domain::{Outcome, State};
use healhost_ledger::db::Published;
use healhost_ledger::layout::{PATCH, PROOF, outputs};
use healhost_ledger::proof;
use healhost_secrets::scrub;
use std::fs::File;
use std::io::{self, Write};

/// The end of a heal that has a verified patch.
pub struct Finished {
    /// `healed`, unless a doubt holds the patch back.
    pub outcome: Outcome,
    pub reason: String,
    pub published: Published,
}

impl Prepared<'_> {
    pub fn publish(&self, mut verified: Verified) -> Step<Finished> {
        let heal = self.heal;
        heal.enter(State::Publish, "writing the patch and the proof")?;
        // They quote tests' names, output and lines of the patch.
        let found = &mut verified.findings;
        let secrets = heal.request.secrets();
        for clause in found.evidence.iter_mut().chain(&mut found.doubts) {
            *clause = scrub(clause, &secrets);
        }
        let origin = &verified.gated().origin;
        let findings = &verified.findings;
        let subject = if heal.request.needs_a_test() {
            "its regression test"
        } else {
            "the check"
        };
        let measured = format!("{}; {subject} went from red to green", origin.summary);
        let (outcome, reason) = match findings.doubts.join("; and ") {
            none if none.is_empty() => (Outcome::Healed, measured),
            doubts => (Outcome::NeedsHuman, format!("{measured}, but {doubts}")),
        };
        if let Some(recorded) = &self.layer.recorded {
            crate::recordings::open(&heal.state.store)?.pin(heal.id, &recorded.digest)?;
        }
        let proof = proof::sign(heal.state, &self.statement(&verified, outcome)?)?;
        let candidate = verified.candidate();
        // The ledger names these files next, so they must be on disk by then.
        let directory = heal.outputs();
        let write = || -> io::Result<()> {
            for (name, content) in [(PATCH, &candidate.patch[..]), (PROOF, &proof[..])] {
                let mut file = File::create(directory.join(name))?;
                file.write_all(content)?;
                file.sync_all()?;
            }
            let mut directories = directory.ancestors().take(2);
            directories.try_for_each(|directory| File::open(directory)?.sync_all())
        };
        write().context("write the patch and the proof")?;
        heal.progress.end("wrote the patch and the proof");
        (heal.state.ledger).set_evidence(heal.id, &findings.evidence)?;
        let published = Published {
            fixer: origin.fixer.clone(),
            confidence: origin.claim.as_ref().and_then(|claim| claim.confidence),
            tree: candidate.tree.clone(),
            patch: format!("{}/{PATCH}", outputs(heal.id)),
            proof: format!("{}/{PROOF}", outputs(heal.id)),
        };
        Ok(Finished {
            outcome,
            reason,
            published,
        })
    }
}
