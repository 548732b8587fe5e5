//! Starts a heal, and records its ending.
//!
//! Bad input is found before the heal is admitted, so it leaves nothing in the ledger.

use super::{Ending, Heal, Input, Request, Setting, Stop};
use crate::fixer::Model;
use crate::progress::Progress;
use crate::review::Reviewer;
use healhost_base::Result;
use healhost_base::interrupt::Interrupt;
use healhost_domain::Outcome;
use healhost_git::command::short;
use healhost_ledger::layout::MIRRORS;
use healhost_ledger::{Record, StateDir};
use healhost_sandbox::Sandbox;
use healhost_secrets::scrubbed_line;
use std::cell::Cell;

const MAX_REASON: usize = 1000;

pub async fn heal(
    id: String,
    request: &Request,
    state: &StateDir,
    sandbox: Sandbox,
    progress: &Progress,
    interrupt: &mut Interrupt,
) -> Result<Record> {
    let claim = state.claim_heal(&id)?;
    let is_built = sandbox.has_image(&request.image)?;
    progress.begin("mirror", &request.source.name());
    let (mirrors, _in_use) = (
        state.store.directory(MIRRORS)?,
        state.store.use_cache(MIRRORS)?,
    );
    let input = interrupt
        .guard(Input::gather(request, &mirrors, claim.path()))
        .await??;
    let incident = &input.incident;
    progress.end(&format!("{} at {}", incident.repo, short(&incident.base)));

    let fallback = sandbox
        .driver()
        .fallback
        .as_ref()
        .map(|why| format!("using QEMU, which is not a production boundary, since {why}"));
    if let Some(notice) = &fallback {
        tracing::info!("notice: {notice}");
    }
    let disclosure = request.remedy.model().map(Model::disclosure);
    let opinion = request.reviewer.as_ref().map(Reviewer::disclosure);
    for notice in disclosure.iter().chain(&opinion) {
        tracing::info!("notice: {notice}");
    }
    let ungranted = input.attachments.advice(&request.submodules);
    let uncommitted = input.mirror.uncommitted_notice(&request.source);
    let uncommitted = interrupt.guard(uncommitted).await?;
    for notice in ungranted.iter().chain(&uncommitted) {
        tracing::info!("notice: {notice}");
    }
    if !is_built && !matches!(input.proposal, Some(Err(_))) {
        progress.begin("image", "building it, once");
        let note = |line: &str| progress.note(line);
        interrupt
            .guard(sandbox.provide_image(&request.image, &note))
            .await??;
        progress.end(&format!("built the image {}", request.image));
    }

    let outputs = state.output_directory(&id)?;
    state.ledger.admit(&id, incident)?;
    state.ledger.set_request(&id, &Setting::encode(request)?)?;
    for (kind, notice) in [
        ("fallback", fallback),
        ("model", disclosure),
        ("model", opinion),
        ("submodules", ungranted.clone()),
        ("uncommitted", uncommitted),
    ] {
        notice.map_or(Ok(()), |notice| state.ledger.note(&id, kind, &notice))?;
    }
    let heal = Heal {
        id: id.clone(),
        request,
        input,
        state,
        sandbox,
        progress,
        outputs,
        scratch: claim.path(),
        vms_started: &Cell::new(0),
        is_aside: false,
    };
    let ending = interrupt.guard(heal.run()).await;
    match ending.unwrap_or_else(|interrupted| Err(interrupted.into())) {
        Ok(Ending {
            outcome,
            reason,
            published,
        }) => {
            let reason = scrubbed_line(&reason, MAX_REASON, &request.secrets());
            state
                .ledger
                .finish(&id, outcome, &reason, Some(&published))?;
        }
        Err(Stop {
            outcome, reason, ..
        }) => {
            let mut reason = scrubbed_line(&reason, MAX_REASON, &request.secrets());
            let is_success = matches!(outcome, Outcome::AlreadyGreen | Outcome::Recorded);
            if let Some(advice) = ungranted.filter(|_| !is_success) {
                reason = format!("{reason}; {advice}");
            }
            state.finish_without_patch(&id, outcome, &reason)?;
        }
    }
    // Once it is in a log, nobody can shorten the trail to before it unseen.
    tracing::info!("audit head {}", state.ledger.head()?);
    state.ledger.record(&id)
}
