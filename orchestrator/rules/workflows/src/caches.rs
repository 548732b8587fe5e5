//! Which caches carry files from one job to another. Each is known by its step's `path`.

use crate::action::BuiltIn::{self, Cache, RestoreCache, SaveCache};
use crate::needs::ancestors;
use crate::words::installs;
use crate::workflow::Workflow;
use crate::yaml::Node;
use std::collections::{BTreeMap, BTreeSet};

/// Directories that dependencies are installed in.
const INSTALLED: [&str; 3] = ["node_modules", "vendor", "venv"];
const RUN_NAMES: [&str; 2] = ["github.sha", "github.run_"];

/// Nothing, unless it is a cache's step.
pub fn path(step: &Node) -> Option<String> {
    let is_cache = matches!(BuiltIn::of(step), Some(Cache | RestoreCache | SaveCache));
    is_cache.then(|| step.get("with").get("path").text().trim().to_owned())
}

/// A cache is only meant to save time, but many jobs cannot do without what an earlier one saved.
pub fn counted_on(job: &Node) -> BTreeSet<String> {
    let restores = cache_steps(job)
        .into_iter()
        .filter(|it| it.action != SaveCache);
    let needed = restores.filter(|it| it.cannot_fill || it.is_of_this_run);
    needed.map(|it| it.path).collect()
}

/// Each cache that `job` counts on, with each job before `id` that saves it. `job` has the steps
/// that run as `id`.
pub fn passed_to(workflow: &Workflow, id: &str, job: &Node) -> Vec<(String, String)> {
    let wanted = counted_on(job);
    if wanted.is_empty() {
        return Vec::new();
    }
    let may_save = |id: String| {
        let mut steps = cache_steps(&workflow.job(&id));
        steps.retain(|it| it.action != RestoreCache && wanted.contains(&it.path));
        (id, steps)
    };
    let candidates = BTreeMap::from_iter(ancestors(workflow, id).into_iter().map(may_save));
    let mut passed = Vec::new();
    for (id, steps) in candidates.iter().filter(|(_, steps)| !steps.is_empty()) {
        let earlier = ancestors(workflow, id).into_iter();
        let earlier = earlier.filter_map(|id| candidates.get(&id)).flatten();
        let earlier = BTreeSet::from_iter(earlier.map(|it| &it.path));
        // The first job with the cache must fill it, even if no script of it looks like an install.
        let saves = |it: &&CacheStep| {
            it.action == SaveCache || !it.cannot_fill || !earlier.contains(&it.path)
        };
        passed.extend((steps.iter().filter(saves)).map(|it| (it.path.clone(), id.clone())));
    }
    passed
}

struct CacheStep {
    action: BuiltIn,
    path: String,
    /// Its job seems to have no way to make those files.
    cannot_fill: bool,
    /// No earlier run can have saved it.
    is_of_this_run: bool,
}

fn cache_steps(job: &Node) -> Vec<CacheStep> {
    let steps = job.get("steps");
    let installs = (steps.items().iter()).any(|step| installs(step.get("run").text()));
    let read = |step: &Node| {
        let (path, inputs) = (path(step)?, step.get("with"));
        let key = inputs.get("key");
        Some(CacheStep {
            action: BuiltIn::of(step)?,
            cannot_fill: inputs.get("fail-on-cache-miss").text() == "true"
                || !installs && INSTALLED.iter().any(|it| path.contains(it)),
            is_of_this_run: inputs.find("restore-keys").is_none()
                && RUN_NAMES.iter().any(|it| key.text().contains(it)),
            path,
        })
    };
    steps.items().iter().filter_map(read).collect()
}
