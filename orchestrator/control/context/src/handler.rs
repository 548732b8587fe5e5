//! Answers one fix VM, within what is left of its heal's caps.

use super::journal::Journal;
use super::parameter::{Arguments, is_name};
use super::queries::{Queries, Used};
use super::query::Query;
use super::reply::{Cleaned, Cleaner};
use healhost_base::text::one_line;
use healhost_base::{random_nonce, sha256};
use healhost_domain::fixer_input::Fence;
use healhost_secrets::scrub;
use hyper::StatusCode;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::time::timeout;

/// How many refusals are recorded for one heal. They cost a guest nothing, so it could otherwise
/// fill the ledger.
pub const MAX_REFUSALS: usize = 32;

pub type Answer = (StatusCode, String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct QueryRequest {
    /// Without one, the answer lists the queries.
    name: Option<String>,
    #[serde(default)]
    parameters: Map<String, Value>,
}

pub struct Handler {
    pub queries: Arc<Queries>,
    pub cleaner: Cleaner,
    pub journal: Journal,
}

impl Handler {
    pub async fn answer(&self, request: &[u8]) -> Answer {
        let Ok(QueryRequest { name, parameters }) = serde_json::from_slice(request) else {
            let why = "its body must be a JSON object, with `name` and `parameters`";
            return self.refuse(StatusCode::BAD_REQUEST, "a request", why);
        };
        let Some(name) = name else {
            return (StatusCode::OK, self.queries.describe());
        };
        let subject = if is_name(&name) {
            format!("the query {name}")
        } else {
            "a query with a malformed name".to_owned()
        };
        let all = &self.queries.all;
        let Some(query) = all.iter().find(|query| query.name == name) else {
            let names: Vec<_> = all.iter().map(|query| &*query.name).collect();
            let why = format!("the only queries are {}", names.join(", "));
            return self.refuse(StatusCode::NOT_FOUND, &subject, &why);
        };
        let arguments = match query.parameters.bind(&parameters) {
            Ok(arguments) => arguments,
            Err(why) => return self.refuse(StatusCode::BAD_REQUEST, &subject, &why),
        };
        // Held through the call, so that two cannot both have what is left.
        let mut used = self.queries.used.lock().await;
        match self.queries.room(&used) {
            Ok(room) => self.call(query, &arguments, room, &mut used).await,
            Err(why) => self.refuse(StatusCode::TOO_MANY_REQUESTS, &subject, &why),
        }
    }

    pub fn refuse(&self, status: StatusCode, subject: &str, why: &str) -> Answer {
        let summary = format!("{subject} ({why})");
        let last = match self.queries.refusals.fetch_add(1, Ordering::Relaxed) + 1 {
            ..MAX_REFUSALS => Some(""),
            MAX_REFUSALS => Some(", the last refusal to be recorded,"),
            _ => None,
        };
        if let Some(last) = last {
            self.journal.refused(self.for_ledger(&summary) + last);
        }
        (status, format!("healhost refused {subject}: {why}"))
    }

    async fn call(&self, query: &Query, given: &Arguments, room: usize, used: &mut Used) -> Answer {
        // Each reply has a nonce that no guest has seen, so no service can have been made to echo it.
        let (Ok(nonce), Some(guard)) = (random_nonce(), self.journal.begin(&query.name, given))
        else {
            return (
                StatusCode::SERVICE_UNAVAILABLE,
                "healhost cannot make the call".into(),
            );
        };
        used.calls += 1;
        let seconds = self.queries.config.timeout;
        let fetch = query.fetch(given, room + self.cleaner.margin());
        let fetched = timeout(Duration::from_secs(seconds.into()), fetch).await;
        let late = |_| Err(format!("it took over {seconds} s (context.timeout)"));
        let fetched = match fetched.unwrap_or_else(late) {
            Ok(fetched) => fetched,
            Err(why) => {
                // The cause names the service, and is for the operator.
                guard.end(|call| call.error = Some(self.for_ledger(&why)));
                return (
                    StatusCode::BAD_GATEWAY,
                    "the service gave no whole answer".into(),
                );
            }
        };
        let status = fetched.status.as_u16();
        if !fetched.status.is_success() {
            guard.end(|call| call.status = Some(status));
            return (
                StatusCode::BAD_GATEWAY,
                format!("the service answered {status}"),
            );
        }
        let Cleaned { text, is_cut } = self.cleaner.clean(&fetched, room);
        // What is left after a cut is too little to be of use.
        used.bytes += if is_cut { room } else { text.len() };
        guard.end(|call| {
            (call.status, call.cut) = (Some(status), is_cut);
            (call.bytes, call.sha256) = (text.len(), Some(sha256(text.as_bytes())));
        });
        let secrets = &self.cleaner.secrets;
        let mut fenced = Fence { nonce, secrets }.around(&text, usize::MAX);
        if is_cut {
            fenced += &format!("\n[The reply was cut after {} bytes.]", text.len());
        }
        (StatusCode::OK, fenced)
    }

    fn for_ledger(&self, text: &str) -> String {
        one_line(&scrub(text, &self.cleaner.secrets), 300)
    }
}
