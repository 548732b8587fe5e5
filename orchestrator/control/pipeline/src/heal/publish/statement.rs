//! What a proof says: an in-toto statement whose subjects are the patch and the tree that it gives.

use crate::heal::gate::Gated;
use crate::heal::measure::Subject;
use crate::heal::{Prepared, Verified};
use healhost_base::{Result, sha256};
use healhost_domain::{CiRun, Outcome};
use healhost_jobs::ci::Step;
use healhost_ledger::layout::PATCH;
use healhost_ledger::{Record, RunRecord};
use healhost_sandbox::Vmm;
use healhost_secrets::scrub;
use serde_json::{Value, json};

impl Prepared<'_> {
    pub fn statement(&self, verified: &Verified, outcome: Outcome) -> Result<Value> {
        let heal = self.heal;
        let incident = &heal.input.incident;
        let Gated {
            candidate, origin, ..
        } = verified.gated();
        let layer = &self.layer;
        let record = heal.state.ledger.record(heal.id)?;
        let run = |run: &RunRecord| run_in(&record, run);
        let runs = self.runs()? as usize;
        // If the layer was rebuilt, the earlier runs were made on the old one.
        let last_runs = |subject: Subject, tree: &str| {
            let is_wanted = |run: &&RunRecord| {
                run.other_check.is_none() && run.subject == subject.name() && run.tree == tree
            };
            let all: Vec<_> = record.runs.iter().filter(is_wanted).map(run).collect();
            all[all.len().saturating_sub(runs)..].to_vec()
        };
        let reproduce = match &verified.findings.red_tree {
            Some(tree) => last_runs(Subject::AddedTests, tree),
            None => last_runs(Subject::Base, &heal.input.base_tree),
        };
        let job = layer.recorded.as_ref().zip(heal.input.ci_job.as_ref());
        let job = job.map(|(recorded, found)| {
            let step = |step: &Step| json!({"name": scrub(&step.name, &[]), "result": step.result});
            json!({
                "workflow": found.workflow,
                "run": CiRun {
                    last_green: heal.input.last_green.clone(),
                    ..heal.request.ci_run.clone()
                },
                "recording": recorded.digest,
                "toolchains": recorded.toolchains,
                "images": recorded.images,
                "differences": crate::heal::ci_job::differences(&verified.findings.steps),
                "set_aside": self.set_aside(),
                "steps": Vec::from_iter(verified.findings.steps.steps.iter().map(step)),
            })
        });
        let fleet = self.runner.on_workers().map(|fleet| {
            let vms = record.vms.iter().map(
                |vm| json!({"vm": vm.id, "role": vm.role, "worker": vm.worker, "vmm": vm.vmm}),
            );
            json!({
                "fixed_on": origin.workers,
                "vms": Vec::from_iter(vms),
                "digests": fleet.digests_by_worker(),
            })
        });
        // A fleet may have both, and the proof must not claim the stronger.
        let has_qemu = record.vms.iter().any(|vm| vm.vmm == Vmm::Qemu.name());
        Ok(json!({
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [
                {"name": PATCH, "digest": {"sha256": sha256(&candidate.patch)}},
                {"name": incident.repo, "digest": {"gitTree": candidate.tree}},
            ],
            "predicateType": "urn:healhost:proof:v1",
            "predicate": {
                "heal": heal.id,
                "healhost": env!("CARGO_PKG_VERSION"),
                "outcome": outcome,
                "started_at": record.started_at,
                "repo": incident.repo,
                "base": incident.base,
                "tree": candidate.tree,
                "check": incident.check,
                "job": job,
                "fingerprint": record.fingerprint,
                "fixer": origin.fixer,
                "formatter": origin.is_formatter,
                "dependency_files": origin.dependency_files,
                "claim": origin.claim,
                "model": heal.request.remedy.model().map(|model| model.backend.describe()),
                "spend": {"tokens": record.tokens, "money": record.money},
                "policy_sha256": sha256(heal.request.policy.source().as_bytes()),
                "image": {"name": layer.image.name, "artefacts": layer.image.artefacts},
                "vmm": if has_qemu { Vmm::Qemu.name() } else { layer.vmm },
                "fleet": fleet,
                "digests": self.runner.digests()?,
                "machine": heal.request.machine,
                "baseline": layer.baseline,
                "prepared_at": layer.position.commit,
                "layer_built_at": layer.built_at,
                "report": heal.request.report.as_ref().map(|report| &report.provenance),
                "reproduce": reproduce,
                "verify": last_runs(Subject::Patch, &candidate.tree),
                "runs": record.runs.iter().map(run).collect::<Vec<_>>(),
                "evidence": verified.findings.evidence,
                "doubts": verified.findings.doubts,
                "denied": record.denied,
                "replay": record.replay,
            },
        }))
    }
}

/// A proof may be published, so it holds a digest of a guest's output and none of its words.
fn run_in(record: &Record, run: &RunRecord) -> Value {
    let vm = record.vms.iter().find(|vm| vm.id == run.vm);
    let mut run = json!(run);
    if let Some(worker) = vm.and_then(|vm| vm.worker.as_deref()) {
        run["worker"] = worker.into();
    }
    run.as_object_mut().map(|fields| fields.remove("excerpt"));
    run
}
