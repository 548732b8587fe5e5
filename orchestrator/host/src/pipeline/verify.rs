//! Verify: the check must pass on the candidate each time, and with every test that the base had.

use super::fix::Origin;
use super::gate::Gated;
use super::measure::{Measured, Subject};
use super::{Heal, Prepared, Red, Step, Stop, fresh_vms};
use crate::candidate::Candidate;
use healhost_core::handover::Setback;
use healhost_core::memory::Memory;
use healhost_core::pull_request::OWN_MEASURE;
use healhost_core::results::Comparison;
use healhost_core::secrets::scrub;
use healhost_core::{Outcome, State};

/// A candidate that was seen to mend the check. Only this module can make one.
pub struct Verified {
    gated: Gated,
    pub origin: Origin,
    pub findings: Findings,
}

/// Each is a clause.
#[derive(Default)]
pub struct Findings {
    /// What the verdict rests on.
    pub evidence: Vec<String>,
    /// Why a person must look at the patch all the same.
    pub doubts: Vec<String>,
    /// The tree that was red, if that was not the base's.
    pub red_tree: Option<String>,
}

impl Findings {
    fn weigh(&mut self, tests: Comparison) {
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
    pub(super) async fn verify(
        &self,
        prepared: &Prepared,
        red: &Red,
        (gated, origin): (Gated, Origin),
    ) -> Step<Verified> {
        let tree = &gated.candidate.tree;
        self.enter(State::Verify, &format!("running the check on tree {tree}"))?;
        let verified = self.examine(prepared, red, gated, origin).await;
        let vms = fresh_vms(self.request.runs);
        self.progress.end(&match &verified {
            Ok(_) => format!("green: the check passed in {vms}"),
            Err(stop) => format!("not verified: {}", stop.reason),
        });
        match self.request.minimise {
            Some(probes) => self.minimise(prepared, red, verified?, probes).await,
            None => verified,
        }
    }

    pub(super) async fn examine(
        &self,
        prepared: &Prepared,
        red: &Red,
        gated: Gated,
        origin: Origin,
    ) -> Step<Verified> {
        let (candidate, vms) = (&gated.candidate, fresh_vms(self.request.runs));
        let stale = self.stale_input(prepared, candidate).await?;
        let mut findings = Findings::default();
        let own_red;
        let measure = if self.request.needs_a_test() {
            findings.doubts.push(OWN_MEASURE.to_owned());
            own_red = (self.fail_first(prepared, red, (&gated, &origin), &mut findings)).await?;
            &own_red
        } else {
            findings.evidence.push(format!(
                "the check failed in {vms} on the base, and passed in {vms} with the patch"
            ));
            red
        };
        let mut tests = match self
            .green(prepared, measure, candidate, Subject::Patch)
            .await
        {
            Err(stop) if stop.outcome == Outcome::Unverified && stale.is_some() => {
                let reason = format!("{}, but {}", stop.reason, stale.unwrap_or_default());
                return Err(Stop::new(Outcome::NeedsHuman, reason));
            }
            tests => tests?,
        };
        if self.request.needs_a_test() {
            findings.weigh(tests.clone());
        }
        if !gated.hunks.tests().is_empty() {
            let code = self.part(&gated, &gated.hunks.others(), &origin).await?;
            let code = code.map_err(|why| {
                refusal(format!(
                    "with the base's tests restored, {why}; `opt_in.measure` in a policy lets a \
                     patch mend tests"
                ))
            })?;
            // Added tests could make up the numbers, so this run is the one to count.
            tests = (self.green(prepared, red, &code.candidate, Subject::BaseTests)).await?;
            findings
                .evidence
                .push("it also passed with the base's tests restored".to_owned());
        }
        if !(self.request.needs_a_test() && tests == Comparison::ExitCodeAlone) {
            findings.weigh(tests);
        }
        (findings.evidence).extend(red.memory.as_ref().map(Memory::headline));
        self.keep_others_green(candidate, &mut findings).await?;

        let suppressions = candidate.accepted.suppressions();
        let doubts = &mut findings.doubts;
        doubts.extend(stale);
        doubts.extend(suppressions.first().map(|first| match suppressions.len() {
            1 => first.to_string(),
            all => format!("{first}, one of {all} new suppressions"),
        }));
        doubts.extend(origin.claim.as_ref().and_then(|claim| claim.doubt()));
        for doubt in self
            .request
            .remedy
            .replay()
            .iter()
            .flat_map(|it| &it.proven.doubts)
        {
            doubts.extend((!doubts.contains(doubt)).then(|| doubt.clone()));
        }
        Ok(Verified {
            gated,
            origin,
            findings,
        })
    }

    /// Requires every run to pass and lose no test. Returns the least that one showed of them.
    async fn green(
        &self,
        prepared: &Prepared,
        red: &Red,
        candidate: &Candidate,
        subject: Subject,
    ) -> Step<Comparison> {
        let with = match subject {
            Subject::BaseTests => "with the patch and the base's tests restored",
            _ => "with the patch",
        };
        let mut comparisons = Vec::new();
        prepared.expect(self.request.runs);
        for earlier in 0..self.request.runs {
            let measured = self.try_out(prepared, Some(candidate), subject).await?;
            if !measured.run.passed() {
                let failure = measured.run.explain();
                let reason = match earlier {
                    0 => format!("{with}, in a fresh VM, {failure}"),
                    _ => format!(
                        "{with}, the check passed in {}, but then {failure}",
                        fresh_vms(earlier)
                    ),
                };
                let (patch, run) = (candidate.patch.clone(), measured.run);
                return Err(match subject {
                    Subject::BaseTests => refusal(reason),
                    _ => Stop::new(Outcome::Unverified, reason)
                        .teaching(Setback::Unverified { patch, run }),
                });
            }
            match red.compare(&measured) {
                Comparison::Lost(loss) => {
                    return Err(refusal(format!("{with}, the check exited 0, but {loss}")));
                }
                comparison => comparisons.push(comparison),
            }
        }
        Ok(weakest(comparisons))
    }
}

impl Red {
    /// What a green run shows of the tests of all red ones.
    pub(super) fn compare(&self, green: &Measured) -> Comparison {
        let compare = |base| green.digest.tests.compare_with_base(base);
        // A test's name can hold its arguments.
        let clear = |clause: String| scrub(&clause, &[]);
        match weakest(self.tests.iter().map(compare)) {
            Comparison::Kept(clause) => Comparison::Kept(clear(clause)),
            Comparison::Unsure(clause) => Comparison::Unsure(clear(clause)),
            Comparison::Lost(clause) => Comparison::Lost(clear(clause)),
            Comparison::ExitCodeAlone => Comparison::ExitCodeAlone,
        }
    }
}

fn weakest(comparisons: impl IntoIterator<Item = Comparison>) -> Comparison {
    let strength = |comparison: &Comparison| match comparison {
        Comparison::Lost(_) => 0,
        Comparison::Unsure(_) => 1,
        Comparison::ExitCodeAlone => 2,
        Comparison::Kept(_) => 3,
    };
    (comparisons.into_iter().min_by_key(strength)).unwrap_or(Comparison::ExitCodeAlone)
}

/// An `unverified` that the check's own output would not explain to the next attempt.
pub(super) fn refusal(reason: String) -> Stop {
    Stop::new(Outcome::Unverified, &reason).teaching(Setback::Rejected(reason))
}
