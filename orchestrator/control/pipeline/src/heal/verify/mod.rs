//! Verify: the check must pass on the candidate each time, and with every test that the base had.

mod added_tests;
mod corroborate;
mod doubts;
mod flakes;
mod green;
mod minimise;
mod others;
mod regression;
mod review;
mod sabotage;

use super::ci_job::Recorded;
use super::gate::Gated;
use super::measure::{Measured, Subject};
use super::prepare::Layer;
use super::{Heal, Prepared, Red, Step, Stop, fresh_vms};
use healhost_ci_logs::results::Comparison;
use healhost_domain::fixer_input::AttemptFeedback;
use healhost_domain::memory::Memory;
use healhost_domain::pull_request::OWN_MEASURE;
use healhost_domain::{Outcome, State};
use healhost_git::candidate::Candidate;
use healhost_git::command::short;
use std::collections::BTreeSet;

/// A candidate that was seen to mend the check. Only this step can make one.
pub struct Verified {
    gated: Gated,
    pub findings: Findings,
    /// The one that it was seen in.
    pub layer: Layer,
}

/// A candidate's first run, which failed.
pub struct StillRed {
    pub measured: Measured,
    /// The recording that it had, if the check is a CI job.
    pub recorded: Option<Recorded>,
}

/// What verify found, as clauses for the reason and the proof.
#[derive(Default)]
pub struct Findings {
    /// What the verdict rests on.
    pub evidence: Vec<String>,
    /// Why a person must look at the patch all the same.
    pub doubts: Vec<String>,
    /// The tree that was red, if that was not the base's.
    pub red_tree: Option<String>,
    /// Fewer than were asked for, if workers disagreed.
    green_runs: u32,
    /// How each step of a CI job ended with the patch.
    pub steps: healhost_jobs::ci::Report,
}

/// The verification of one candidate, while it is under way.
struct Examination<'a> {
    heal: &'a Heal<'a>,
    red: &'a Red<'a>,
    gated: &'a Gated,
    findings: Findings,
}

impl Findings {
    /// Adds the clauses of one part of the examination.
    fn add(&mut self, part: Self) {
        self.evidence.extend(part.evidence);
        (part.doubts.into_iter()).for_each(|doubt| self.add_doubt(Some(doubt)));
    }

    fn add_doubt(&mut self, doubt: Option<String>) {
        let new = doubt.filter(|doubt| !self.doubts.contains(doubt));
        self.doubts.extend(new);
    }

    fn add_tests(&mut self, tests: Comparison) {
        match tests {
            Comparison::Kept(clause) => self.evidence.push(clause),
            Comparison::Unsure(clause) | Comparison::Lost(clause) => self.doubts.push(clause),
            Comparison::ExitCodeAlone => self.evidence.push(
                "the evidence is an exit code alone, since the check told of no tests".to_owned(),
            ),
        }
    }
}

impl Verified {
    pub fn gated(&self) -> &Gated {
        &self.gated
    }

    pub fn candidate(&self) -> &Candidate {
        &self.gated.candidate
    }
}

impl Heal<'_> {
    pub async fn verify(&self, red: &Red<'_>, gated: Gated) -> Step<Verified> {
        let tree = &gated.candidate.tree;
        self.enter(State::Verify, &format!("running the check on tree {tree}"))?;
        // `revert` and a tool have already made a patch as small as it can be, and a lockfile is whole.
        let origin = &gated.origin;
        let is_minimal = self.is_reversal(origin)
            || origin.is_a_tools_own_fix
            || !origin.dependency_files.is_empty();
        let verified = self.examine(red, gated).await;
        match &verified {
            Ok(verified) => {
                let vms = fresh_vms(verified.findings.green_runs);
                (self.progress).end(&format!("green: the check passed in {vms}"));
            }
            Err(stop) => {
                red.failed_patches.update(|count| count + 1);
                self.progress.end(&format!("not verified: {}", stop.reason));
            }
        }
        match self.request.minimise.filter(|_| !is_minimal) {
            Some(probes) => self.minimise(red, verified?, probes).await,
            None => verified,
        }
    }

    /// Ends a heal whose base is green. The given patch must pass the gate and keep it so.
    pub async fn verify_on_green_base(&self, base: &Red<'_>) -> Step<Stop> {
        let gated = self.gate(self.given_patch(base), base).await?;
        let tree = &gated.candidate.tree;
        self.enter(State::Verify, &format!("running the check on tree {tree}"))?;
        let findings = self.examine(base, gated).await?.findings;
        let commit = short(&self.input.incident.base);
        let green = format!("the check passes on {commit}, and also with the patch");
        self.progress.end(&green);
        Ok(match &findings.doubts[..] {
            [] => Stop::new(Outcome::AlreadyGreen, green),
            doubts => {
                let reason = format!("{green}, but {}", doubts.join("; and "));
                Stop::new(Outcome::NeedsHuman, reason)
            }
        })
    }

    /// Gathers the evidence for a candidate, and the doubts about it.
    pub async fn examine(&self, red: &Red<'_>, gated: Gated) -> Step<Verified> {
        if let Some(fleet) = red.prepared.runner.on_workers() {
            fleet.add_fixers(&gated.origin.workers);
        }
        let amended = red.prepared.with_dependencies_of(&gated).await?;
        let prepared = amended.as_ref().unwrap_or(red.prepared);
        let (findings, layer) = match self.examine_in(prepared, red, &gated).await {
            Err(stop) if stop.blames_warm_layer => {
                let own = prepared.as_ci_saw_it(&stop.reason).await?;
                own.require_still_red(red).await?;
                let amended = own.with_dependencies_of(&gated).await?;
                (self.examine_in(amended.as_ref().unwrap_or(&own), red, &gated)).await?
            }
            examined => examined?,
        };
        Ok(Verified {
            gated,
            findings,
            layer,
        })
    }

    async fn examine_in(
        &self,
        prepared: &Prepared<'_>,
        red: &Red<'_>,
        gated: &Gated,
    ) -> Step<(Findings, Layer)> {
        let moved = (!std::ptr::eq(prepared, red.prepared)).then(|| Red {
            prepared,
            ..red.clone()
        });
        let examination = Examination {
            heal: self,
            red: moved.as_ref().unwrap_or(red),
            gated,
            findings: Findings::default(),
        };
        Ok((Box::pin(examination.run()).await?, prepared.layer.clone()))
    }
}

impl Examination<'_> {
    async fn run(mut self) -> Step<Findings> {
        let heal = self.heal;
        let red = self.red;
        let candidate = &self.gated.candidate;
        let runs = red.prepared.runs()?;
        let stale = red.prepared.stale_input(candidate).await?;
        // The red runs that the green ones are compared with.
        let own_red;
        let reference = if heal.request.needs_a_test() {
            self.findings.doubts.push(OWN_MEASURE.to_owned());
            own_red = self.fail_first().await?;
            &own_red
        } else {
            red
        };
        let base_was_red = !red.run.passed();
        let kinds_of_green = 1 + u32::from(!self.gated.hunks.tests().is_empty());
        (red.prepared).expect(kinds_of_green * runs + u32::from(base_was_red));
        let green = async {
            match (reference.green(candidate, Subject::Patch, 0..runs, BTreeSet::new())).await {
                Err(stop)
                    if stop.outcome == Outcome::Unverified
                        && let Some(stale) = &stale =>
                {
                    let reason = format!("{}, but {stale}", stop.reason);
                    Err(Stop { reason, ..stop })
                }
                green => green,
            }
        };
        let prepared = red.prepared;
        let others = heal.keep_others_green(candidate, prepared.runner.jobs_at_once());
        let own = prepared.both(Box::pin(green), Box::pin(self.without_added_tests()));
        let further = prepared.both(Box::pin(self.sabotage()), Box::pin(others));
        let ((green, (without_tests, base_tests)), (sabotage, others)) =
            prepared.both(own, further).await?;

        self.findings.green_runs = u32::try_from(green.reports.len()).unwrap_or(runs);
        if !heal.request.needs_a_test() {
            self.findings.evidence.push(format!(
                "the check failed in {} on the base, and passed in {} with the patch",
                fresh_vms(runs),
                fresh_vms(self.findings.green_runs)
            ));
        }
        let tests = green.tests;
        self.findings.steps = green.reports.last().cloned().unwrap_or_default();
        self.findings.add_doubt(green.doubt);
        if !green.workers.is_empty() {
            let names = Vec::from_iter(green.workers.iter().cloned()).join(" and ");
            (self.findings.evidence).push(format!("in the fleet, it passed on {names}"));
        }
        (self.findings.evidence).extend(red.prepared.job_evidence(&self.findings.steps));
        if heal.request.needs_a_test() {
            self.findings.add_tests(tests.clone());
        }
        // Added tests could make up the numbers, so a run without them is the one to count.
        let tests = base_tests.unwrap_or(tests);
        self.findings.add(without_tests);
        if !(heal.request.needs_a_test() && tests == Comparison::ExitCodeAlone) {
            self.findings.add_tests(tests);
        }
        self.findings.add(sabotage);
        (self.findings.evidence).extend(red.memory.as_ref().map(Memory::headline));
        self.findings.add(others);
        self.corroborate(&green.reports).await?;

        let doubts = &mut self.findings.doubts;
        doubts.extend(stale);
        doubts.extend((green.reports.iter().rev()).find_map(|it| red.prepared.unproven_excuse(it)));
        doubts.extend(heal.doubts_about(self.gated, red)?);
        let replay = heal.request.remedy.replay();
        for doubt in replay.iter().flat_map(|replay| &replay.proven.doubts) {
            doubts.extend((!doubts.contains(doubt)).then(|| doubt.clone()));
        }
        // A patch with a doubt goes to a person whatever more runs would show.
        if base_was_red && self.findings.doubts.is_empty() {
            self.rule_out_luck(green.workers).await?;
        }
        Ok(self.findings)
    }
}

/// An `unverified` that the check's own output would not explain to the next attempt.
fn refusal(reason: String) -> Stop {
    Stop::new(Outcome::Unverified, &reason).with_feedback(AttemptFeedback::Rejected(reason))
}
