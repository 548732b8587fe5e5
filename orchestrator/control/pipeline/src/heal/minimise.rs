//! Drops the hunks of a verified patch that the check does not need. Added tests stay.

use super::measure::{Measured, Subject};
use super::{Heal, Prepared, Red, Step, Verified};
use healhost_ci_logs::results::Comparison;
use healhost_domain::Outcome;
use healhost_gate::Minimiser;

impl Heal<'_> {
    /// Returns `whole` unless a smaller patch passes all that it did.
    pub(super) async fn minimise(
        &self,
        prepared: &Prepared,
        red: &Red,
        whole: Verified,
        probes: u32,
    ) -> Step<Verified> {
        self.progress.begin("minimise", "trying smaller patches");
        let (gated, origin) = (whole.gated(), &whole.origin);
        let (tests, code) = (gated.hunks.tests(), gated.hunks.others());
        let with_tests = async |hunks: &[usize]| {
            let mut hunks = [hunks, &tests].concat();
            hunks.sort_unstable();
            self.part(gated, &hunks, origin).await
        };
        let (all, mut search) = (code.len(), Minimiser::new(code, probes));
        while let Some(hunks) = search.candidate() {
            let is_enough = match with_tests(&hunks).await? {
                Err(_) => false,
                Ok(part) => {
                    let probe = self.try_out(prepared, Some(&part.candidate), Subject::Probe);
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
            match self.examine(prepared, red, smaller, origin.clone()).await {
                Ok(smaller) => match &smaller.findings.doubts[..] {
                    [.., doubt] if self.adds_doubt(&smaller, &whole) => note = given_up(doubt),
                    _ => verified = Some(smaller),
                },
                Err(stop) if stop.outcome == Outcome::Error => return Err(stop),
                Err(stop) => note = given_up(&stop.reason),
            }
        }
        let added = self.try_added_tests(prepared, red, &whole).await?;
        self.progress.end(&note);
        let mut verified = verified.unwrap_or(whole);
        (verified.findings.evidence).extend([note].into_iter().chain(added));
        Ok(verified)
    }

    /// A clause on whether the tests that a patch adds would have caught the mistake.
    async fn try_added_tests(
        &self,
        prepared: &Prepared,
        red: &Red,
        whole: &Verified,
    ) -> Step<Option<String>> {
        let (gated, tests) = (whole.gated(), whole.gated().hunks.tests());
        if tests.is_empty() || self.request.needs_a_test() {
            return Ok(None);
        }
        let verdict = match self.part(gated, &tests, &whole.origin).await? {
            Err(why) => format!("were not run without the fix, since {why}"),
            Ok(part) => {
                let alone = self.try_out(prepared, Some(&part.candidate), Subject::AddedTests);
                without_the_fix(red, &alone.await?).to_owned()
            }
        };
        Ok(Some(format!("the added tests {verdict}")))
    }
}

impl Heal<'_> {
    /// Whether only the smaller patch has a doubt that not every patch of its kind has.
    fn adds_doubt(&self, smaller: &Verified, whole: &Verified) -> bool {
        let common = usize::from(self.request.needs_a_test());
        smaller.findings.doubts.len() > common && whole.findings.doubts.len() <= common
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
