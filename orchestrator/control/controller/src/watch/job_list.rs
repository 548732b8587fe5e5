//! A repository's CI jobs, and whether healhost could reproduce each.

use super::{Watcher, mirror};
use healhost_base::Result;
use healhost_config::Repo;
use healhost_git::mirror::tree::Tree;
use healhost_proposals::Files;
use healhost_workflows::{Catalogue, Query};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct RepoJobs {
    pub repo: String,
    /// The head of the default branch, whose workflows were read.
    pub commit: String,
    pub jobs: Vec<ListedJob>,
    /// The workflows that cannot be read, each with the reason.
    pub faults: Vec<(String, String)>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct ListedJob {
    pub workflow: String,
    /// With `*` for a part that only a run would show.
    pub name: String,
    /// The configured check that runs in its place.
    pub check: Option<String>,
    /// Why it is not healed.
    pub obstacle: Option<String>,
}

impl Watcher<'_> {
    /// Fetches the repository, and runs nothing.
    pub async fn jobs(&self, repo: &Repo) -> Result<RepoJobs> {
        let store = &self.state.store;
        let (mirror, _in_use) = mirror::fetch(self.forge(repo), store, repo, "HEAD").await?;
        let tree = Tree::of(&mirror).await?;
        let size = |path: &str| tree.size(path);
        tree.consult(|base| {
            let catalogue = Catalogue::read(&Files::new(base, &size), &Query::default());
            let jobs = catalogue.jobs.iter().map(|job| {
                let name = job.name();
                let check = repo.check_for_job(&name).map(|check| check.name.clone());
                let skipped = (repo.skips_job(&name)).then(|| "it is in `skip_jobs`".to_owned());
                ListedJob {
                    workflow: job.workflow().to_owned(),
                    obstacle: (skipped.or_else(|| job.skip_reason())).filter(|_| check.is_none()),
                    name,
                    check,
                }
            });
            RepoJobs {
                repo: repo.name.clone(),
                commit: mirror.commit.clone(),
                jobs: jobs.collect(),
                faults: catalogue.faults.clone(),
            }
        })
    }
}
