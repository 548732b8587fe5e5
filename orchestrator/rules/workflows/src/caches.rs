//! Which caches carry files from one job to another. Each is known by its step's `path`.

use crate::action::BuiltIn::{self, Cache, RestoreCache, SaveCache};
use crate::words::installs;
use crate::yaml::Node;
use std::collections::BTreeSet;

/// Directories that dependencies are installed in.
const INSTALLED: [&str; 3] = ["node_modules", "vendor", "venv"];

/// Nothing, unless it is a cache's step.
pub fn path(step: &Node) -> Option<String> {
    let is_cache = matches!(BuiltIn::of(step), Some(Cache | RestoreCache | SaveCache));
    is_cache.then(|| step.get("with").get("path").text().trim().to_owned())
}

/// A cache is only meant to save time, but many jobs cannot do without what an earlier one saved.
pub fn counted_on(job: &Node) -> BTreeSet<String> {
    paths_where(job, |step, only_takes| {
        let inputs = step.get("with");
        let key = inputs.get("key");
        let is_of_this_run = ["github.sha", "github.run_"].map(|it| key.text().contains(it));
        let has_no_other = is_of_this_run.contains(&true) && inputs.find("restore-keys").is_none();
        BuiltIn::of(step) != Some(SaveCache) && (only_takes || has_no_other)
    })
}

pub fn saved(job: &Node) -> BTreeSet<String> {
    paths_where(job, |step, only_takes| match BuiltIn::of(step) {
        Some(Cache) => !only_takes || job.find("needs").is_none(),
        action => action == Some(SaveCache),
    })
}

/// `wanted` gets each step, and whether the job has no way to fill that path itself.
fn paths_where(job: &Node, wanted: impl Fn(&Node, bool) -> bool) -> BTreeSet<String> {
    let steps = job.get("steps");
    let installs = (steps.items().iter()).any(|step| installs(step.get("run").text()));
    let path_if_wanted = |step: &Node| {
        let path = path(step)?;
        let only_takes = step.get("with").get("fail-on-cache-miss").text() == "true"
            || !installs && INSTALLED.iter().any(|it| path.contains(it));
        wanted(step, only_takes).then_some(path)
    };
    steps.items().iter().filter_map(path_if_wanted).collect()
}
