//! The API as JSON, under `/api/v1`.

mod routes;

pub use routes::Failure;

use crate::app::{App, Visitor};
use crate::downloads;
use crate::problem::Result;
use axum::Router;
use healhost_controller::api::{Answer, Api, HealFilter, Page, Rights};
use healhost_domain::Outcome;
use routes::{Call, Nothing, Routes};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const DEFAULT_LIMIT: u32 = 50;

#[derive(Deserialize, JsonSchema)]
struct Paging {
    /// The `next` of the previous page.
    after: Option<String>,
    /// The most items that are wanted. A page may hold fewer.
    limit: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
struct HealQuery {
    /// A watched repository's name.
    repo: Option<String>,
    #[schemars(with = "Option<String>", extend("enum" = Outcome::ALL.map(Outcome::name)))]
    outcome: Option<Outcome>,
    /// The start of a heal's id or of its commit's, or else words in its check or its reason.
    q: Option<String>,
    /// The `next` of the previous page.
    after: Option<String>,
    limit: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
struct EventQuery {
    /// Words in an event's kind, heal or detail.
    q: Option<String>,
    /// The `next` of the previous page.
    after: Option<String>,
    limit: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
struct VmQuery {
    /// Without it, the heal's latest VM.
    vm: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Retry {
    /// Untrusted text for the fixers, of up to 4,000 characters.
    hint: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Pause {
    /// Without it, every repository.
    repo: Option<String>,
    /// Words for the record.
    reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Resume {
    /// Without it, the pause of every repository ends.
    repo: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Me {
    name: String,
    /// The stable id that the ledger records. A token has none.
    id: Option<String>,
    /// `operator`, `auditor` or `member`.
    role: &'static str,
    /// With a session's cookie, a POST must have this in the header `X-CSRF-Token`.
    csrf_token: Option<String>,
}

pub fn routes() -> Router<Arc<App>> {
    Routes::default()
        .get("/me", "Who is asking", async |call: Call<Nothing>| {
            me(call.visitor)
        })
        .get(
            "/waiting",
            "The patches that need the caller's answer",
            async |call: Call<Paging>| {
                Ok(call
                    .visitor
                    .api
                    .waiting(page(call.input.after, call.input.limit))
                    .await?)
            },
        )
        .get(
            "/heals",
            "Heals, newest first",
            async |call: Call<HealQuery>| {
                let HealQuery {
                    repo,
                    outcome,
                    q: text,
                    after,
                    limit,
                } = call.input;
                let filter = HealFilter {
                    repo,
                    outcome,
                    text,
                };
                Ok(call
                    .visitor
                    .api
                    .find_heals(filter, page(after, limit))
                    .await?)
            },
        )
        .get(
            "/heals/{id}",
            "A heal, with its patch and offer",
            async |call: Call<Nothing>| Ok(call.visitor.api.heal_details(call.subject).await?),
        )
        .get(
            "/heals/{id}/output",
            "The end of what a VM has printed",
            async |call: Call<VmQuery>| {
                Ok(call.visitor.api.output(call.subject, call.input.vm).await?)
            },
        )
        .file(
            "/heals/{id}/patch",
            "The verified patch",
            downloads::PATCH_TYPE,
            downloads::patch,
        )
        .file(
            "/heals/{id}/proof",
            "The signed proof",
            downloads::PROOF_TYPE,
            downloads::proof,
        )
        .post(
            "/heals/{id}/decision",
            "Approve or decline a patch",
            async |call: Call<Answer>| {
                Ok(call.visitor.api.decide(call.subject, call.input).await?)
            },
        )
        .post(
            "/heals/{id}/retry",
            "Have the failure healed again",
            async |call: Call<Retry>| {
                Ok(call
                    .visitor
                    .api
                    .retry(call.subject, call.input.hint)
                    .await?)
            },
        )
        .post(
            "/heals/{id}/cancel",
            "Stop a running heal",
            async |call: Call<Nothing>| Ok(call.visitor.api.cancel(call.subject).await?),
        )
        .get(
            "/repos",
            "The repositories that the caller may read",
            async |call: Call<Nothing>| Ok(call.visitor.api.repos().await?),
        )
        .get(
            "/repos/{name}",
            "A repository's incidents and flaky tests",
            async |call: Call<Nothing>| Ok(call.visitor.api.repo(call.subject).await?),
        )
        .get(
            "/repos/{name}/jobs",
            "Its jobs, and whether each can be reproduced",
            async |call: Call<Nothing>| call.app.jobs(&call.visitor.api, call.subject).await,
        )
        .get(
            "/status",
            "The host now, for operators and auditors",
            async |call: Call<Nothing>| Ok(call.visitor.api.status().await?),
        )
        .get(
            "/trends",
            "Outcomes, spend and VM starts, for operators and auditors",
            async |call: Call<Nothing>| Ok(call.visitor.api.trends().await?),
        )
        .post(
            "/pause",
            "Stop new heals and publishing, for operators",
            async |call: Call<Pause>| {
                Ok(call
                    .visitor
                    .api
                    .pause(call.input.repo, call.input.reason)
                    .await?)
            },
        )
        .post(
            "/resume",
            "End a pause, for operators",
            async |call: Call<Resume>| Ok(call.visitor.api.resume(call.input.repo).await?),
        )
        .get(
            "/audit/events",
            "The audit trail, newest first, for operators and auditors",
            async |call: Call<EventQuery>| {
                let EventQuery { q, after, limit } = call.input;
                Ok(call
                    .visitor
                    .api
                    .audit_events(q.unwrap_or_default(), page(after, limit))
                    .await?)
            },
        )
        .file(
            "/audit/export",
            "The whole trail, for `healhost audit verify`",
            downloads::TRAIL_TYPE,
            downloads::audit_trail,
        )
        .finish()
}

fn me(visitor: Visitor) -> Result<Me> {
    let caller = visitor.api.caller;
    Ok(Me {
        name: caller.person.name,
        id: caller.person.id,
        role: match caller.rights {
            Rights::Operator => "operator",
            Rights::Auditor => "auditor",
            Rights::Repos(_) => "member",
        },
        csrf_token: visitor.csrf,
    })
}

fn page(after: Option<String>, limit: Option<u32>) -> Page {
    let limit = limit.unwrap_or(DEFAULT_LIMIT);
    Page { after, limit }
}
