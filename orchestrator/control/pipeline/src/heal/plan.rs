//! A dry run: every check that needs no VM, and the steps that would follow.

use super::chain::excuse;
use super::gate::judge;
use super::{Input, Request, fresh_vms};
use healhost_base::{Context, Result};
use healhost_domain::{Outcome, State};
use healhost_gate::Leftovers;
use healhost_git::command::short;
use healhost_ledger::Record;
use healhost_sandbox::{Driver, Images};
use std::path::Path;

/// Works in a temporary directory, and only reads the images in `root`.
pub async fn plan(request: &Request, root: &Path, driver: &Driver) -> Result<Record> {
    let is_built = Images::is_built(root, &request.image)?;
    let scratch = tempfile::tempdir().context("create a temporary directory")?;
    let input = Input::gather(request, scratch.path(), scratch.path()).await?;
    let (incident, check, policy) = (&input.incident, &request.check, &request.policy);
    let (base, vmm) = (short(&incident.base), driver.vmm().name());

    let (mut plan, vms) = (Vec::new(), fresh_vms(request.runs));
    if let Some(cause) = request.ci.as_ref().and_then(|ci| ci.environment_cause()) {
        plan.push(format!("admit: stop, since in CI {cause}"));
    }
    plan.extend(
        request
            .objection()
            .map(|why| format!("admit: stop, since {why}")),
    );
    if let Some(why) = &driver.fallback {
        plan.push(format!("sandbox: fall back to QEMU, since {why}"));
    }
    let advice = input.attachments.advice(&request.submodules);
    let trouble = (input.attachments.trouble()).map(|why| format!("stop, since {why}"));
    plan.extend(advice.or(trouble).map(|step| format!("mirror: {step}")));
    let uncommitted = input.mirror.uncommitted_notice(&request.source).await;
    plan.extend(uncommitted.map(|notice| format!("mirror: {notice}")));
    if !is_built {
        plan.push(format!(
            "image: build {}, unless it is there",
            request.image
        ));
    }
    plan.push(format!(
        "prepare: check out {base} on the image {}, under {vmm}",
        request.image
    ));
    if !check.setup.is_empty() {
        plan.push(format!("prepare: {}", request.gateway.describe()));
    }
    plan.extend(
        check
            .setup
            .iter()
            .map(|setup| format!("prepare: run `{setup}`")),
    );
    plan.extend(
        check
            .build
            .iter()
            .map(|build| format!("reproduce: run `{build}`")),
    );
    plan.extend(check.services.iter().map(|service| {
        format!(
            "reproduce: start `{}`, and wait for `{}`",
            service.run, service.ready
        )
    }));
    let (run, seconds) = (&check.run, check.timeout_secs);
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
        plan.extend(
            chain
                .model
                .iter()
                .map(|model| format!("model: {}", model.disclosure())),
        );
        for fixer in &chain.fixers {
            let (name, seconds) = (fixer.name(), fixer.timeout_secs);
            let step = (request.inability(fixer))
                .or(excuse(chain, fixer, input.off_default_branch(), None)?)
                .unwrap_or_else(|| format!("run the fixer {name} for at most {seconds} s"));
            plan.push(format!("fix: {step}"));
        }
    }
    let mut doubts = Vec::new();
    if let Some(proposal) = input.proposal.clone() {
        let leftovers = (input.tree).consult(|base| Leftovers::new(policy, base, &[]))?;
        match judge(&input, policy, &leftovers, proposal, false)? {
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
    let others = request
        .others
        .iter()
        .filter_map(|other| other.check.name.as_ref());
    plan.extend(others.map(|name| format!("verify: require the check {name:?} to stay green")));
    plan.extend(
        request
            .minimise
            .map(|probes| format!("verify: try at most {probes} smaller patches")),
    );
    plan.extend((request.reviewer.iter()).map(|it| format!("verify: {}", it.disclosure())));
    plan.push("publish: write the patch and the proof".to_owned());
    Ok(planned(plan))
}
