//! GitHub's record of what went to an environment, and when.

use super::pages;
use crate::compat::repo_call;
use crate::error::{ForgeError, Result};
use crate::model::Deployments;
use crate::names;
use crate::rest::{Api, Call, CallError, CallResult, Fields, Pages};
use octocrab::models::repos;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Each costs a request.
const MAX_DEPLOYMENTS: usize = 20;
const MAX_STATUSES: usize = 100;

#[derive(Serialize, Deserialize)]
struct Deployment {
    id: u64,
    commit: String,
}

#[derive(Serialize, Deserialize)]
struct Status {
    state: String,
    at: i64,
}

/// Not octocrab's model, which refuses `waiting` and any other state that it does not know.
#[derive(Deserialize)]
struct StatusReply {
    state: String,
    created_at: jiff::Timestamp,
}

impl From<repos::Deployment> for Deployment {
    fn from(deployment: repos::Deployment) -> Self {
        Self {
            id: deployment.id.0,
            commit: deployment.sha,
        }
    }
}

impl From<StatusReply> for Status {
    fn from(status: StatusReply) -> Self {
        Self {
            state: status.state,
            at: status.created_at.as_second(),
        }
    }
}

pub async fn read(api: &impl Api, repo: &str, environment: &str) -> Result<Deployments> {
    let path = format!("/deployments?environment={}", names::encode(environment));
    let call = repo_call(repo, &path, "list the deployments")?;
    let listed = list::<repos::Deployment, Deployment>(api, &call, MAX_DEPLOYMENTS).await;
    let listed = listed.map_err(with_advice)?;
    let mut deployments = Deployments {
        shipped: Vec::new(),
        is_truncated: listed.len() == MAX_DEPLOYMENTS,
    };
    for Deployment { id, commit } in listed {
        let path = format!("/deployments/{id}/statuses");
        let call = repo_call(repo, &path, format!("read the deployment {id}"))?;
        let statuses = match list::<StatusReply, _>(api, &call, MAX_STATUSES).await {
            // It has been deleted since it was listed.
            Err(failed) if failed.status == Some(404) => continue,
            statuses => statuses.map_err(with_advice)?,
        };
        let shipped = names::object_id(&commit).zip(rollout_start(&statuses));
        deployments.shipped.extend(shipped);
    }
    Ok(deployments)
}

async fn list<Model, T>(api: &impl Api, call: &Call<'_>, max: usize) -> CallResult<Vec<T>>
where
    Model: DeserializeOwned + Into<T>,
    T: Fields,
{
    let mut list = Pages::new(call, pages::SIZE, max);
    while let Some(call) = list.next_call() {
        list.add(pages::read::<Model, T>(api, &call).await?);
    }
    Ok(list.items)
}

/// When a successful rollout began, since it serves requests before it reports success. The last
/// status alone is not enough: it turns `inactive` once the next deployment succeeds.
fn rollout_start(statuses: &[Status]) -> Option<i64> {
    let times = |state: &'static str| {
        let statuses = statuses.iter().filter(move |status| status.state == state);
        statuses.map(|status| status.at)
    };
    let succeeded = times("success").min()?;
    let began = times("in_progress").filter(|at| *at <= succeeded).max();
    Some(began.unwrap_or(succeeded))
}

fn with_advice(failed: CallError) -> ForgeError {
    match (failed.status, failed.error) {
        (Some(403 | 404), ForgeError::Refused(why)) => ForgeError::Refused(format!(
            "{why}; grant the permission \"Deployments: read\", or unset `deploy_environment`"
        )),
        (_, error) => error,
    }
}
