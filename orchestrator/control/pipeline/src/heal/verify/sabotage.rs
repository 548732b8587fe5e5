//! Shows that the check still measures something once the patch is applied: with what the patch
//! repaired broken on purpose, the check must be red again.

use super::{Examination, Findings};
use crate::heal::Step;
use crate::heal::measure::Subject;
use healhost_analysis::sabotage::{self, Sabotage};
use healhost_domain::Outcome;
use healhost_secrets::scrubbed_line;

/// What a sabotage did to the check.
enum Effect {
    Red,
    /// Red, but not in a sabotaged test: a compiler or a linter may have refused the edit.
    RedElsewhere,
    /// The whole check, or this sabotaged test, still passed.
    Survivor(String),
}

impl Examination<'_> {
    pub async fn sabotage(&self) -> Step<Findings> {
        let mut findings = Findings::default();
        if self.red.run.passed() {
            return Ok(findings);
        }
        let changes = self.gated.candidate.accepted.changes();
        let sabotages = self.heal.input.in_context(false, |context| {
            sabotage::plan(
                &self.heal.request.policy,
                context,
                changes,
                &self.red.failure(),
            )
        })?;
        let mut first_doubt = None;
        let mut evidence = None;
        for sabotage in &sabotages {
            let how = &sabotage.description;
            let effect = self.try_sabotage(sabotage).await?;
            if let Effect::Survivor(name) = &effect {
                evidence = None;
                first_doubt.get_or_insert(format!(
                    "{name} still passes with {how}, so the patch may have disarmed it"
                ));
            } else {
                evidence = Some(format!("with the patch and {how}, the check failed again"));
            }
            match effect {
                Effect::Survivor(_) if sabotage.may_miss => {}
                Effect::RedElsewhere => {}
                Effect::Survivor(_) | Effect::Red => break,
            }
        }
        match evidence {
            Some(evidence) => findings.evidence.push(evidence),
            None => findings.doubts.extend(first_doubt),
        }
        Ok(findings)
    }

    async fn try_sabotage(&self, sabotage: &Sabotage) -> Step<Effect> {
        let objects = &self.heal.input.objects;
        let broken = (objects.sabotage(&self.gated.candidate, &sabotage.files)).await?;
        let measured = match (self.red.prepared.run_patch(&broken, Subject::Sabotage)).await {
            // Setup is run again on files that it reads, and may be the first to fail on them.
            Err(stop) if stop.outcome == Outcome::Unverified => return Ok(Effect::Red),
            measured => measured?,
        };
        let results = &measured.digest.tests;
        let has_passed = |cases: &&Vec<String>| cases.iter().all(|name| results.passed(name));
        let survivor = (sabotage.tests.iter().find(has_passed)).and_then(|it| it.first());
        let has_failed = |name: &String| results.failed().contains(&name.as_str());
        Ok(if measured.run.passed() {
            Effect::Survivor("the check".to_owned())
        } else if let Some(name) = survivor {
            Effect::Survivor(scrubbed_line(name, 120, &[]))
        } else if sabotage.tests.is_empty() || sabotage.tests.iter().flatten().any(has_failed) {
            Effect::Red
        } else {
            Effect::RedElsewhere
        })
    }
}
