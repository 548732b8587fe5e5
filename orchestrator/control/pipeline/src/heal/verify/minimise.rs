//! Drops the hunks of a verified patch that the check does not need. Added tests stay.

use crate::heal::measure::{Measured, Subject};
use crate::heal::{Heal, Red, Step, Verified};
use healhost_ci_logs::results::Comparison;
use healhost_domain::Outcome;
use healhost_gate::Minimiser;

impl Heal<'_> {
    /// Returns `whole` unless a smaller patch passes all that it did.
    pub async fn minimise(&self, red: &Red<'_>, whole: Verified, probes: u32) -> Step<Verified> {
        self.progress.begin("minimise", "trying smaller patches");
        let tests = whole.gated.hunks.tests();
        let code = whole.gated.hunks.others();
        let with_tests = async |hunks: &[usize]| {
            let mut hunks = [hunks, &tests].concat();
            hunks.sort_unstable();
            self.part(&whole.gated, &hunks).await
        };
        let all = code.len();
        let mut search = Minimiser::new(code, probes);
        while let Some(hunks) = search.candidate() {
            let is_enough = match with_tests(&hunks).await? {
                Err(_) => false,
                Ok(part) => {
                    let probe = red.prepared.run_patch(&part.candidate, Subject::Probe);
                    let probe = probe.await?;
                    probe.run.passed() && !matches!(red.compare(&probe), Comparison::Lost(_))
                }
            };
            let colour = if is_enough { "green" } else { "red" };
            (self.progress).note(&format!("{} of {all} hunks: {colour}", hunks.len()));
            search.report(is_enough);
        }

        let kept = search.best().len();
        let mut note = format!("minimising kept {kept} of {all} hunks outside tests");
        if !search.is_minimal() {
            note += ", and stopped at `evidence.minimise_probes`";
        }
        let mut verified = None;
        let given_up = |why: &str| format!("a smaller patch was given up, since {why}");
        if kept < all
            && let Ok(smaller) = with_tests(search.best()).await?
        {
            match self.examine(red, smaller).await {
                Ok(smaller) => match &smaller.findings.doubts[..] {
                    [.., doubt] if self.has_own_doubt(&smaller) && !self.has_own_doubt(&whole) => {
                        note = given_up(doubt)
                    }
                    _ => verified = Some(smaller),
                },
                Err(stop) if stop.outcome == Outcome::Error => return Err(stop),
                Err(stop) => note = given_up(&stop.reason),
            }
        }
        let added = self.try_added_tests(red, &whole).await?;
        self.progress.end(&note);
        let mut verified = verified.unwrap_or(whole);
        (verified.findings.evidence).extend([note].into_iter().chain(added));
        Ok(verified)
    }

    /// A clause on whether the tests that a patch adds would have caught the mistake.
    async fn try_added_tests(&self, red: &Red<'_>, whole: &Verified) -> Step<Option<String>> {
        let tests = whole.gated.hunks.tests();
        if tests.is_empty() || self.request.needs_a_test() {
            return Ok(None);
        }
        let verdict = match self.part(&whole.gated, &tests).await? {
            Err(why) => format!("were not run without the fix, since {why}"),
            Ok(part) => {
                let alone = red.prepared.run_patch(&part.candidate, Subject::AddedTests);
                without_the_fix(red, &alone.await?).to_owned()
            }
        };
        Ok(Some(format!("the added tests {verdict}")))
    }

    /// Every patch that brings its own regression test has one doubt for that, which is not counted.
    fn has_own_doubt(&self, patch: &Verified) -> bool {
        patch.findings.doubts.len() > usize::from(self.request.needs_a_test())
    }
}

/// The base is red too, so only its tests can tell the added ones' failure from its own.
fn without_the_fix(red: &Red, alone: &Measured) -> &'static str {
    let tests = &alone.digest.tests;
    let is_new = |name: &&str| red.tests.iter().all(|base| !base.failed().contains(name));
    let base = red.tests.iter().filter_map(|base| base.counts());
    match (base.max_by_key(|counts| counts.failed), tests.counts()) {
        _ if tests.failed().iter().any(is_new) => "fail without the fix",
        (Some(base), Some(now)) if now.failed > base.failed => "fail without the fix",
        (Some(base), Some(now)) if now.passed > base.passed => "pass without the fix too",
        (Some(_), None) => "do not run without the fix",
        _ => "may or may not fail without the fix, since the check does not tell of them",
    }
}
