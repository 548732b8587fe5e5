//! Starts a heal, and records its outcome.
//!
//! Bad input is found before the heal is admitted, so it leaves nothing in the ledger.

use super::vm::VmHost;
use super::{Finished, Heal, Input, Request, Setting, Step, Stop};
use crate::fixer::Model;
use crate::progress::Progress;
use crate::review::Reviewer;
use crate::sandbox::Vms;
use futures_util::future::LocalBoxFuture;
use healhost_base::interrupt::Interrupt;
use healhost_base::logging::ALWAYS;
use healhost_base::{Error, Result};
use healhost_domain::Outcome;
use healhost_git::command::short;
use healhost_ledger::db::history::WARMING;
use healhost_ledger::layout::MIRRORS;
use healhost_ledger::{Record, StateDir};
use healhost_secrets::scrubbed_line;
use std::time::Duration;

const MAX_REASON: usize = 1000;
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// Carries out `request` as the heal `id`, and returns its record.
///
/// The future is boxed, since it is too large for a thread's stack in an unoptimised build.
pub fn heal<'a>(
    id: String,
    request: &'a Request,
    state: &'a StateDir,
    vms: &'a Vms,
    progress: &'a Progress,
    interrupt: &'a mut Interrupt,
) -> LocalBoxFuture<'a, Result<Record>> {
    Box::pin(admit_and_run(id, request, state, vms, progress, interrupt))
}

async fn admit_and_run(
    id: String,
    request: &Request,
    state: &StateDir,
    vms: &Vms,
    progress: &Progress,
    interrupt: &mut Interrupt,
) -> Result<Record> {
    let host = VmHost::new(&id, state, vms, progress);
    if let Some(why) = vms.shortage(request.machine, &request.worker_labels)? {
        return Err(Error::InvalidInput(why));
    }
    let backend = host.backend();
    let claim = state.claim_heal(&id)?;
    let is_built = vms.sandbox.has_image(&request.image)?;
    progress.begin("mirror", &request.source.name());
    let mirrors = state.store.directory(MIRRORS)?;
    let _in_use = state.store.use_cache(MIRRORS)?;
    let input = interrupt
        .guard(Input::gather(request, &mirrors, claim.path()))
        .await??;
    let incident = &input.incident;
    progress.end(&format!("{} at {}", incident.repo, short(&incident.base)));

    let fallback = vms
        .fallback()
        .map(|why| format!("using QEMU, which is not a production boundary, since {why}"));
    let model = request.remedy.model().map(Model::disclosure);
    let reviewer = request.reviewer.as_ref().map(Reviewer::disclosure);
    let ungranted = input.attachments.advice(&request.submodules);
    let uncommitted = input.mirror.uncommitted_notice(&request.source);
    let notices = [
        ("fallback", fallback),
        ("model", model),
        ("model", reviewer),
        ("submodules", ungranted),
        ("uncommitted", interrupt.guard(uncommitted).await?),
    ];
    let notices = (notices.iter()).filter_map(|(kind, notice)| Some((kind, notice.as_ref()?)));
    for (_, notice) in notices.clone() {
        tracing::info!(target: ALWAYS, "notice: {notice}");
    }
    if !is_built && input.skip_reason().is_none() && !matches!(input.proposal, Some(Err(_))) {
        progress.begin("image", "building it, once");
        let building = backend.provide_image(&request.image);
        interrupt.guard(building).await??;
        progress.end(&format!("built the image {}", request.image));
    }

    state.output_directory(&id)?;
    state.ledger.admit(&id, incident)?;
    state.ledger.set_request(&id, &Setting::encode(request)?)?;
    for (kind, notice) in notices {
        state.ledger.note(&id, kind, notice)?;
    }
    if request.is_warming() {
        state
            .ledger
            .note(&id, WARMING, "it only makes a baseline")?;
    }
    let heal = Heal {
        id: &id,
        request,
        input,
        state,
        backend: &*backend,
        progress,
        scratch: claim.path(),
        is_nested: false,
        is_for_another_check: false,
    };
    let run = async {
        tokio::select! {
            result = heal.run() => result,
            who = cancellation(state, &id) => {
                Err(Stop::new(Outcome::Skipped, format!("it was cancelled by {who}")))
            }
        }
    };
    let result = interrupt.guard(run).await;
    heal.finish(match result {
        // `serve` stops such a heal whenever there is other work.
        Err(_) if request.is_warming() => Err(Stop::new(Outcome::Skipped, "warming was stopped")),
        result => result.unwrap_or_else(|interrupted| Err(interrupted.into())),
    })?;
    // Once the head is in a log, cutting the audit trail back to before it can be detected.
    tracing::info!(target: ALWAYS, "audit head {}", state.ledger.head()?);
    state.ledger.record(&id)
}

/// Waits until someone cancels the heal, and names them.
async fn cancellation(state: &StateDir, id: &str) -> String {
    loop {
        tokio::time::sleep(CANCEL_CHECK_INTERVAL).await;
        if let Some(who) = state.cancelled_by(id) {
            return who;
        }
    }
}

impl Heal<'_> {
    pub fn finish(&self, result: Step<Finished>) -> Result<()> {
        let clean = |reason: &str| scrubbed_line(reason, MAX_REASON, &self.request.secrets());
        let stop = match result {
            Ok(done) => {
                let reason = clean(&done.reason);
                let published = Some(&done.published);
                return (self.state.ledger).finish(self.id, done.outcome, &reason, published);
            }
            Err(stop) => stop,
        };
        let mut reason = clean(&stop.reason);
        let is_success = matches!(stop.outcome, Outcome::AlreadyGreen | Outcome::Recorded);
        let advice = self.input.attachments.advice(&self.request.submodules);
        if let Some(advice) = advice.filter(|_| !is_success) {
            reason = format!("{reason}; {advice}");
        }
        (self.state).finish_without_patch(self.id, stop.outcome, &reason)
    }
}
