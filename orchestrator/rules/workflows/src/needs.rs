//! Which earlier jobs have to run before a job can.

use crate::action::BuiltIn;
use crate::caches;
use crate::job::Level;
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

/// What has to run before a job. Other jobs that it needs are taken to have passed.
#[derive(Default)]
pub struct Earlier {
    /// Those whose outputs, artifacts or caches it depends on.
    pub jobs: BTreeSet<String>,
    /// The `path` of each cache that is passed on.
    pub caches: BTreeSet<String>,
    /// Those of the job and of `jobs`.
    steps: Vec<Node>,
}

/// For the job of the first level, which calls those of the others.
pub fn earlier(levels: &[Level]) -> Earlier {
    let Some((level, deeper)) = levels.split_first() else {
        return Earlier::default();
    };
    let workflow = &level.workflow;
    let own = match deeper {
        [] => level.job(),
        _ => (level.job()).with("steps", Node::List(earlier(deeper).steps.into())),
    };
    let mut found = Earlier::default();
    found.jobs = closure(&level.id, |id| {
        let job = if id == level.id {
            own.clone()
        } else {
            workflow.job(id)
        };
        let (caches, mut used): (Vec<_>, Vec<_>) =
            caches::passed_to(workflow, id, &job).into_iter().unzip();
        found.caches.extend(caches);
        found.steps.extend_from_slice(job.get("steps").items());
        used.extend(with_outputs_or_artifacts(workflow, id, &job));
        Vec::from_iter(BTreeSet::from_iter(used))
    });
    found
}

/// The jobs before `id` whose outputs or artifacts `job` uses.
fn with_outputs_or_artifacts(workflow: &Workflow, id: &str, job: &Node) -> Vec<String> {
    let has = |job: &Node, action| {
        (job.get("steps").items().iter()).any(|step| BuiltIn::of(step) == Some(action))
    };
    let uploads = |id: &String| {
        let job = workflow.job(id);
        has(&job, BuiltIn::UploadArtifact) || job.find("uses").is_some()
    };
    // A composite action may upload too, which only its own file would show.
    let has_other_action = |id: &String| {
        let is_other = |step: &Node| step.find("uses").is_some() && BuiltIn::of(step).is_none();
        workflow.job(id).get("steps").items().iter().any(is_other)
    };
    let ancestors = ancestors(workflow, id);
    let downloads = has(job, BuiltIn::DownloadArtifact);
    let is_called_upload = job.find("uses").is_some() && has(job, BuiltIn::UploadArtifact);
    let must_guess = downloads && !is_called_upload && !ancestors.iter().any(uploads);
    let as_written = workflow.job(id).with("if", Node::Null);
    let texts = as_written.scalars();
    let is_used = |other: &String| {
        let outputs = [
            format!("needs.{other}.outputs"),
            format!("needs['{other}']"),
        ];
        downloads && uploads(other)
            || must_guess && has_other_action(other)
            || (texts.iter()).any(|text| outputs.iter().any(|it| text.contains(it)))
    };
    ancestors.into_iter().filter(is_used).collect()
}

/// All that `next` leads to from `start`, up to a number that no real workflow has.
fn closure(start: &str, mut next: impl FnMut(&str) -> Vec<String>) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let mut waiting = next(start);
    while let Some(id) = waiting.pop().filter(|_| found.len() < MAX_EARLIER) {
        if id != start && found.insert(id.clone()) {
            waiting.extend(next(&id).into_iter().take(MAX_EARLIER));
        }
    }
    found
}
