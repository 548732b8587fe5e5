//! GitHub's record of what went to an environment, and when.

use super::api::Call;
use super::error::Problem;
use super::{Forge, ForgeError, Result, names};
use serde::{Deserialize, Serialize};

/// Each costs a request.
const MOST: usize = 20;
const MAX_STATUSES: usize = 100;

/// The latest successful deployments to an environment, the newest first.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Deployments {
    /// Each commit, and when it began to go out, in seconds since 1970.
    pub shipped: Vec<(String, i64)>,
    /// There may be earlier ones.
    pub is_cut: bool,
}

#[derive(Serialize, Deserialize)]
struct RawDeployment {
    id: u64,
    sha: String,
}

#[derive(Serialize, Deserialize)]
struct RawStatus {
    state: String,
    created_at: String,
}

impl Forge {
    pub async fn deployments(&self, repo: &str, environment: &str) -> Result<Deployments> {
        let path = format!("/deployments?environment={}", names::encode(environment));
        let call = Call::get(repo, &path, "list the deployments")?;
        if self.is_gitea() {
            return Err(call.refused("Gitea has none; use `deploy_tags`, not `deploy_environment`"));
        }
        let listed = self
            .list::<Vec<RawDeployment>>(&call, MOST)
            .await
            .map_err(advised)?;
        let (mut shipped, is_cut) = (Vec::new(), listed.len() == MOST);
        for RawDeployment { id, sha } in listed {
            let path = format!("/deployments/{id}/statuses");
            let call = Call::get(repo, &path, format!("read the deployment {id}"))?;
            let statuses = match self.list::<Vec<RawStatus>>(&call, MAX_STATUSES).await {
                // It has been deleted since it was listed.
                Err(problem) if problem.status == Some(404) => continue,
                statuses => statuses.map_err(advised)?,
            };
            shipped.extend(names::object_id(&sha).zip(went_out(&statuses)));
        }
        Ok(Deployments { shipped, is_cut })
    }
}

/// A success is followed by `inactive` when the next one succeeds, so every status is looked at.
/// A rollout serves its first requests before it reports success.
fn went_out(statuses: &[RawStatus]) -> Option<i64> {
    let times = |state: &'static str| {
        let statuses = statuses.iter().filter(move |status| status.state == state);
        statuses.filter_map(|status| status.created_at.parse::<jiff::Timestamp>().ok())
    };
    let succeeded = times("success").min()?;
    let began = times("in_progress").filter(|time| *time <= succeeded).max();
    Some(began.unwrap_or(succeeded).as_second())
}

fn advised(problem: Problem) -> ForgeError {
    match (problem.status, problem.error) {
        (Some(403 | 404), ForgeError::Refused(why)) => ForgeError::Refused(format!(
            "{why}; grant the permission \"Deployments: read\", or unset `deploy_environment`"
        )),
        (_, error) => error,
    }
}
