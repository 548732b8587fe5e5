//! A dry run: every check that needs no VM, and the steps that would follow.

use super::fix::chain::skip_reason;
use super::{Input, Request, fresh_vms};
use healhost_base::{Context, Result};
use healhost_domain::{Outcome, Service, State};
use healhost_git::command::short;
use healhost_images::Images;
use healhost_ledger::Record;
use healhost_sandbox::Driver;
use std::path::Path;

/// Works in a temporary directory, and only reads the images in `root`.
pub async fn plan(request: &Request, root: &Path, driver: &Driver) -> Result<Record> {
    let is_built = Images::is_built(root, &request.image)?;
    let scratch = tempfile::tempdir().context("create a temporary directory")?;
    let input = Input::gather(request, scratch.path(), scratch.path()).await?;
    let incident = &input.incident;
    let Request { check, image, .. } = request;
    let vms = fresh_vms(request.runs);

    let mut plan = Vec::new();
    if let Some(cause) = request.ci.as_ref().and_then(|ci| ci.environment_cause()) {
        plan.push(format!("admit: stop, since in CI {cause}"));
    }
    if let Some(why) = (request.objection().map(str::to_owned)).or(input.skip_reason()) {
        plan.push(format!("admit: stop, since {why}"));
    }
    if let Some(why) = &driver.fallback {
        plan.push(format!("sandbox: fall back to QEMU, since {why}"));
    }
    let advice = input.attachments.advice(&request.submodules);
    let failure = (input.attachments.failure.as_ref()).map(|why| format!("stop, since {why}"));
    plan.extend(advice.or(failure).map(|step| format!("mirror: {step}")));
    let uncommitted = input.mirror.uncommitted_notice(&request.source).await;
    plan.extend(uncommitted.map(|notice| format!("mirror: {notice}")));
    if !is_built {
        plan.push(format!("image: build {image}, unless it is there"));
    }
    let base = short(&incident.base);
    let vmm = driver.vmm().name();
    plan.push(format!(
        "prepare: check out {base} on the image {image}, under {vmm}"
    ));
    if let Some(job) = &input.ci_job {
        plan.push(format!("prepare: record the job from {}", job.workflow));
    }
    if !check.setup.is_empty() || input.ci_job.is_some() {
        plan.push(format!("prepare: {}", request.gateway.describe()));
    }
    plan.extend(check.setup.iter().map(|it| format!("prepare: run `{it}`")));
    let run = &check.run;
    let seconds = check.timeout_secs;
    let planned = |plan| Record {
        outcome: Some(Outcome::Planned),
        reason: Some("a dry run: no VM was started and nothing was stored".to_owned()),
        base: incident.base.clone(),
        repo: incident.repo.clone(),
        check: run.clone(),
        state: State::Done(Outcome::Planned).name().to_owned(),
        plan,
        ..Record::default()
    };
    if request.is_warming() {
        return Ok(planned(plan));
    }
    plan.extend((check.build.iter()).map(|it| format!("reproduce: run `{it}`")));
    for Service { run, ready, .. } in &check.services {
        plan.push(format!("reproduce: start `{run}`, and wait for `{ready}`"));
    }
    if let Some(destination) = &input.destination {
        let path = destination.path.display();
        plan.push(format!("record: run `{run}`, and write {path}"));
        return Ok(planned(plan));
    }
    let wanted = if request.needs_a_test() {
        "passes"
    } else {
        "fails"
    };
    let reproduce = format!("reproduce: run `{run}` for at most {seconds} s in {vms}");
    plan.push(match input.proposal {
        Some(_) => reproduce,
        None => format!("{reproduce}, and stop unless it {wanted}"),
    });
    if let Some(chain) = request.remedy.chain() {
        plan.extend((chain.model.iter()).map(|it| format!("model: {}", it.disclosure())));
        for fixer in &chain.fixers {
            let name = fixer.name();
            let seconds = fixer.timeout_secs;
            let step = (request.unsuitability(fixer))
                .or(skip_reason(chain, fixer, input.off_default_branch(), None)?)
                .unwrap_or_else(|| format!("run the fixer {name} for at most {seconds} s"));
            plan.push(format!("fix: {step}"));
        }
    }
    let mut doubts = Vec::new();
    if input.proposal.is_some() {
        match input.judge_given(request)? {
            Ok(accepted) => doubts = input.doubts(request, &accepted, "", |_| true)?,
            Err(rejection) => {
                plan.push(format!(
                    "gate: refuse the patch and stop, since {rejection}"
                ));
                return Ok(Record {
                    outcome: Some(Outcome::Rejected),
                    reason: Some(format!("a dry run: {rejection}")),
                    ..planned(plan)
                });
            }
        }
        plan.push("gate: accept the patch".to_owned());
    } else {
        plan.push("gate: judge the changes by the policy".to_owned());
    }
    if request.needs_a_test() {
        plan.push(format!(
            "verify: require the patch's tests alone to fail, in {vms}"
        ));
    }
    plan.push(format!(
        "verify: run the same commands on the patched commit, in {vms}"
    ));
    if !request.needs_a_test() {
        plan.push("verify: sabotage what was repaired, and require red in a fresh VM".to_owned());
    }
    plan.extend((doubts.iter()).map(|doubt| format!("verify: ask for a person, since {doubt}")));
    for name in request.others.iter().flat_map(|other| &other.check.name) {
        plan.push(format!("verify: require the check {name:?} to stay green"));
    }
    for name in request.also_red.iter().flat_map(|other| &other.check.name) {
        plan.push(format!("verify: require the same patch to mend {name:?}"));
    }
    if let Some(probes) = request.minimise {
        plan.push(format!("verify: try at most {probes} smaller patches"));
    }
    plan.extend((request.reviewer.iter()).map(|it| format!("verify: {}", it.disclosure())));
    plan.push("publish: write the patch and the proof".to_owned());
    Ok(planned(plan))
}
