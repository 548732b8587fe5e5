//! Which earlier jobs have to run before a job can.

use crate::action::BuiltIn;
use crate::caches;
use crate::workflow::Workflow;
use crate::yaml::Node;
use std::collections::BTreeSet;

/// The most earlier jobs, and the most workflows that they may call.
pub const MAX_EARLIER: usize = 64;

/// The jobs that `id` needs, directly or not.
pub fn ancestors(workflow: &Workflow, id: &str) -> BTreeSet<String> {
    closure(id, |id| {
        let needs = workflow.job(id).get("needs");
        needs.items().iter().map(|it| it.text().into()).collect()
    })
}

/// Those whose outputs, artifacts or caches it depends on. The others are taken to have passed.
pub fn earlier_jobs(workflow: &Workflow, id: &str) -> BTreeSet<String> {
    let has = |id: &str, action| {
        let steps = workflow.job(id).get("steps");
        (steps.items().iter()).any(|step| BuiltIn::of(step) == Some(action))
    };
    let uploads =
        |id: &String| has(id, BuiltIn::UploadArtifact) || workflow.job(id).find("uses").is_some();
    // A composite action may upload too, which only its own file would show.
    let has_other_action = |id: &String| {
        let is_other = |step: &Node| step.find("uses").is_some() && BuiltIn::of(step).is_none();
        workflow.job(id).get("steps").items().iter().any(is_other)
    };
    closure(id, |id| {
        let job = workflow.job(id).with("if", Node::Null);
        let texts = job.scalars();
        let ancestors = ancestors(workflow, id);
        let downloads = has(id, BuiltIn::DownloadArtifact);
        let must_guess = downloads && !ancestors.iter().any(uploads);
        let wanted = caches::counted_on(&job);
        let is_used = |other: &String| {
            let outputs = [
                format!("needs.{other}.outputs"),
                format!("needs['{other}']"),
            ];
            downloads && uploads(other)
                || must_guess && has_other_action(other)
                || !wanted.is_disjoint(&caches::saved(&workflow.job(other)))
                || (texts.iter()).any(|text| outputs.iter().any(|it| text.contains(it)))
        };
        ancestors.into_iter().filter(is_used).collect()
    })
}

/// All that `next` leads to from `start`, up to a number that no real workflow has.
fn closure(start: &str, next: impl Fn(&str) -> Vec<String>) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let mut waiting = next(start);
    while let Some(id) = waiting.pop().filter(|_| found.len() < MAX_EARLIER) {
        if id != start && found.insert(id.clone()) {
            waiting.extend(next(&id).into_iter().take(MAX_EARLIER));
        }
    }
    found
}
