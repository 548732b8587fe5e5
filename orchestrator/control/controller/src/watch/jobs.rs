//! A red job that no written check stands for is healed by running the job itself.

use super::Watcher;
use healhost_base::Result;
use healhost_config::Repo;
use healhost_domain::watch::Head;
use healhost_domain::{CiJob, CiRun};
use healhost_forge::{Branch, Failure};
use healhost_git::mirror::{Mirror, Source};
use healhost_ledger::layout::MIRRORS;
use healhost_workflows::wrong_machine;

/// How many commits back CI's last green one is looked for.
pub const MAX_LOOK_BACK: usize = 16;

/// The name under which a job's incidents are kept. The legs of a matrix share it.
pub fn check_name(job: &str) -> &str {
    let legs = job.split_once(" (").filter(|_| job.ends_with([')', '.']));
    // GitLab has `test: [3.12]` and `test 1/3`.
    let of_matrix = job.split_once(": [").filter(|_| job.ends_with(']'));
    let is_number = |text: &str| text.parse::<u8>().is_ok();
    let is_place = |text: &str| {
        text.split_once('/')
            .is_some_and(|(a, b)| is_number(a) && is_number(b))
    };
    let of_several = job.rsplit_once(' ').filter(|(_, place)| is_place(place));
    legs.or(of_matrix)
        .or(of_several)
        .map_or(job, |(title, _)| title)
}

/// The job to run for a failure. Nothing, for a status, a skipped job or another kind of machine.
pub fn runnable(repo: &Repo, failure: &Failure) -> Option<(CiJob, CiRun)> {
    let run = failure.run.as_ref()?;
    let labels: Vec<_> = run.labels.iter().map(String::as_str).collect();
    // GitHub's own runs, such as Dependabot's, have no file.
    let has_file = run.workflow.ends_with(".yml") || run.workflow.ends_with(".yaml");
    if !has_file || repo.skips_job(&failure.name) || wrong_machine(&labels).is_some() {
        return None;
    }
    let job = CiJob {
        name: run.full_name.as_ref().unwrap_or(&failure.name).clone(),
        workflow: Some(run.workflow.clone()),
    };
    let event = ["pull_request", "push", "schedule", "workflow_dispatch"];
    let event = event.into_iter().find(|it| run.event.starts_with(it));
    let ended_at = run
        .ended_at
        .as_ref()
        .and_then(|it| it.parse::<jiff::Timestamp>().ok());
    let run = CiRun {
        event: event.map(str::to_owned),
        // Gitea gives a job that never ran the first second of 1970.
        as_of: ended_at
            .filter(|it| it.as_second() > 0)
            .map(|it| it.to_string()),
        timed_out: run.timed_out,
        ..CiRun::default()
    };
    Some((job, run))
}

impl Watcher<'_> {
    /// The latest commit before `head` on which CI passed the jobs that `is_wanted` names.
    pub(super) async fn last_green(
        &self,
        (repo, source): (&Repo, &Source),
        head: &Head,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Option<String>> {
        let store = &self.state.store;
        let _in_use = store.use_cache(MIRRORS)?;
        let mirror = Mirror::fetch(&store.directory(MIRRORS)?, source, &head.commit).await?;
        let base = head.pull.iter().map(|(_, base)| base);
        for commit in mirror.first_parents(MAX_LOOK_BACK).await? {
            for branch in [&head.branch].into_iter().chain(base.clone()) {
                let branch = Branch::new(&repo.name, branch);
                let ci = self.forge(repo).ci(&repo.name, &commit, branch).await?;
                if ci.has_passed(&is_wanted) {
                    return Ok(Some(commit));
                }
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::check_name;

    #[test]
    fn the_legs_of_a_job_share_one_name_on_each_forge() {
        for job in [
            "unit: py",
            "unit: py (3.12)",
            "unit: py: [3.12, a b]",
            "unit: py 2/3",
        ] {
            assert_eq!(check_name(job), "unit: py");
        }
        assert_eq!(check_name("build linux/amd64"), "build linux/amd64");
    }
}
