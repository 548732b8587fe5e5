//! Finds the commits on which CI last passed a repository's jobs.

use healhost_base::Result;
use healhost_controller::watch::{MAX_LOOK_BACK, check_name};
use healhost_forge::{Branch, Ci, Forge};
use healhost_git::mirror::Mirror;
use healhost_proposals::Job;
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct Green {
    pub commit: String,
    pub time: String,
}

/// By the jobs' names. `mirror` is at the tip of the default branch.
pub async fn last_green<'a>(
    (forge, repo): (&dyn Forge, &str),
    mut mirror: Mirror,
    jobs: &'a [Job],
) -> Result<BTreeMap<&'a str, Green>> {
    let branch = forge.repository(repo).await?.default_branch;
    let earlier = mirror.first_parents(MAX_LOOK_BACK).await?;
    let mut waiting = Vec::from_iter(jobs.iter().map(|job| &*job.name));
    let mut found = BTreeMap::new();
    for commit in [mirror.commit.clone()].into_iter().chain(earlier) {
        if waiting.is_empty() {
            break;
        }
        let ci = forge.ci(repo, &commit, Branch::new(repo, &branch)).await?;
        mirror.commit.clone_from(&commit);
        let time = mirror.committed_at().await?;
        let green = Green { commit, time };
        let passed = waiting.extract_if(.., |job| has_passed(&ci, job));
        found.extend(passed.map(|job| (job, green.clone())));
    }
    Ok(found)
}

/// If the forge spells a leg's name in another way, all legs must have passed.
fn has_passed(ci: &Ci, job: &str) -> bool {
    ci.has_passed(|it| it == job) || ci.has_passed(|it| check_name(it) == check_name(job))
}
