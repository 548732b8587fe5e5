//! Asks the running broker how it is set up, for `doctor`.

use crate::authority::{Authority, SYSTEM, worker_user};
use crate::broker;
use crate::broker_config::{USER_INFO, WORKER_ACCOUNT, account_name, worker_rights};
use async_nats::Client;
use futures_util::{StreamExt, TryStreamExt, stream};
use healhost_base::{Context, Error, Result};
use healhost_domain::fleet::{Enrolment, Workers};
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::Path;

pub struct Inspection {
    /// `HOST:PORT`.
    pub address: String,
    pub version: String,
    /// Whether it writes each blob through to its disk.
    pub syncs_always: bool,
    /// How its users and their rights differ from what the ledger's workers should have.
    pub wrong_rights: Vec<String>,
}

pub async fn inspect(root: &Path, workers: &Workers) -> Result<Inspection> {
    let authority = Authority::open(root)?;
    let system = broker::connect(&authority.issue(SYSTEM)?).await?;
    let settings = ask(&system, "$SYS.REQ.SERVER.PING.VARZ").await?;
    let (_, strays) = compare_accounts(&system, workers).await?;
    let mut wrong_rights = Vec::from_iter(
        strays
            .iter()
            .map(|it| format!("it still has the account {it}, which is revoked")),
    );
    let checks = stream::iter(workers).map(|(name, it)| check_rights(&authority, name, it));
    let faults: Vec<_> = checks.buffered(16).try_collect().await?;
    wrong_rights.extend(faults.into_iter().flatten());
    Ok(Inspection {
        version: system.server_info().version,
        syncs_always: settings["jetstream"]["config"]["sync_always"] == true,
        address: authority.broker,
        wrong_rights,
    })
}

/// The workers' accounts that the broker lacks, and those that it should not have.
pub(crate) async fn compare_accounts(
    system: &Client,
    workers: &Workers,
) -> Result<(Vec<String>, Vec<String>)> {
    let reply = ask(system, "$SYS.REQ.SERVER.PING.ACCOUNTZ").await?;
    let names = reply["accounts"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    let found = BTreeSet::from_iter(
        names
            .filter(|it| it.starts_with(WORKER_ACCOUNT))
            .map(str::to_owned),
    );
    let wanted = BTreeSet::from_iter(workers.iter().map(|(name, it)| account_name(name, it)));
    Ok((
        Vec::from_iter(&wanted - &found),
        Vec::from_iter(&found - &wanted),
    ))
}

/// Connects as the worker, and says what is wrong with what it may do.
async fn check_rights(
    authority: &Authority,
    name: &str,
    enrolment: &Enrolment,
) -> Result<Option<String>> {
    let client = match broker::connect(&authority.issue(&worker_user(name, enrolment))?).await {
        Err(Error::Forbidden(_)) => return Ok(Some(format!("it does not know {name}"))),
        client => client?,
    };
    // A user that may not even ask gets no answer.
    let user = ask(&client, USER_INFO).await.unwrap_or_default();
    Ok(
        if sorted(user["permissions"].clone()) != sorted(worker_rights()) {
            Some(format!("{name} has other rights than a worker's"))
        } else if user["account"] != account_name(name, enrolment) {
            Some(format!("{name} has no account of its own"))
        } else {
            None
        },
    )
}

/// The broker lists subjects in no fixed order.
fn sorted(mut rights: Value) -> Value {
    for list in ["/publish/allow", "/subscribe/allow"] {
        if let Some(Value::Array(subjects)) = rights.pointer_mut(list) {
            subjects.sort_by_key(Value::to_string);
        }
    }
    rights
}

async fn ask(client: &Client, subject: &'static str) -> Result<Value> {
    let reply = client
        .request(subject, "".into())
        .await
        .context("ask the broker")?;
    let mut reply: Value =
        serde_json::from_slice(&reply.payload).context("understand the broker")?;
    Ok(reply["data"].take())
}
