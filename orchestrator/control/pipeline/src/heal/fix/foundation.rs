//! A patch that mends part of a failure becomes the foundation on which the next fixer works.

use super::Origin;
use crate::heal::ci_job::output_of_the_red_step;
use crate::heal::gate::Gated;
use crate::heal::measure::Measured;
use crate::heal::{Prepared, Red, Step, StillRed};
use healhost_analysis::failure::Failure;
use std::cell::{Cell, OnceCell};
use std::collections::BTreeSet;

impl<'a> Red<'a> {
    /// Whether `gated` is worth building on, although the check still fails as in `left`.
    pub(super) fn is_advanced_by(&self, gated: &Gated, left: &Measured) -> bool {
        let named = self.named_files();
        let mends_a_named_file = gated.candidate.changed(|it| named.contains(it)).is_some();
        // A snapshot that was updated to a regression would stand in the way of the real fix.
        gated.candidate.accepted.test_changes().is_empty()
            && (mends_a_named_file || left.digest.fingerprint != self.digest.fingerprint)
    }

    /// Whether `left` is in another step or other files, which this failure kept from being seen.
    pub(super) fn had_hidden(&self, left: &Measured) -> bool {
        let step = left.steps.failures().next().map(|step| &*step.name);
        let output = output_of_the_red_step(&left.run, &left.steps);
        let named = self.files_in(&Failure::new(output, &left.digest));
        step != self.step() || !named.is_subset(&self.named_files())
    }

    /// The files of the base that the failure names.
    pub fn named_files(&self) -> BTreeSet<&'a [u8]> {
        self.files_in(&Failure::new(self.output(), &self.digest))
    }

    fn files_in(&self, failure: &Failure) -> BTreeSet<&'a [u8]> {
        let named = failure.named_files(self.prepared.heal.input.tree.paths());
        named.into_iter().map(|file| file.path).collect()
    }

    /// The layer in which `left` was seen, if that was not this one.
    pub(super) async fn layer_of(&self, left: &StillRed) -> Step<Option<Prepared<'a>>> {
        let own = self.prepared.layer.recorded.as_ref();
        match left.recorded.as_ref().zip(own) {
            Some((other, own)) if other.dependency_files != own.dependency_files => {
                self.prepared.holding(other).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The failure that is left with `gated`. A patch must mend it, and this one too.
    pub(super) fn on_top_of(
        &self,
        gated: Gated,
        left: Measured,
        amended: Option<&'a Prepared<'a>>,
    ) -> Red<'a> {
        let mut steps = left.steps;
        steps.steps.extend(self.steps.failures().cloned());
        // A run that stopped before its tests has none for a patch to lose.
        let runs = self.tests.iter().chain([&left.digest.tests]);
        let mut tests: Vec<_> = runs.filter(|it| it.counts().is_some()).cloned().collect();
        if tests.is_empty() {
            tests.push(left.digest.tests.clone());
        }
        Red {
            prepared: amended.unwrap_or(self.prepared),
            foundation: Some(gated),
            run: left.run,
            digest: left.digest,
            steps,
            part: OnceCell::new(),
            tests,
            runs: Cell::new(1),
            ..self.clone()
        }
    }
}

impl Origin {
    /// Makes this the origin of a patch that holds the work of `earlier` too.
    pub(super) fn build_on(&mut self, earlier: &Origin) {
        self.summary = format!("{}; then {}", earlier.summary, self.summary);
        self.is_formatter &= earlier.is_formatter;
        self.is_a_tools_own_fix &= earlier.is_a_tools_own_fix;
        self.is_all_rule_based &= earlier.is_all_rule_based;
        self.moves_dependencies |= earlier.moves_dependencies;
        self.workers.extend(earlier.workers.iter().cloned());
        self.culprit = self.culprit.take().or(earlier.culprit.clone());
        for (path, digest) in earlier.dependency_files.clone() {
            self.dependency_files.entry(path).or_insert(digest);
        }
        let claimed = earlier.claim.as_ref().and_then(|claim| claim.doubt());
        for doubt in earlier.doubts.iter().cloned().chain(claimed) {
            self.doubts
                .extend((!self.doubts.contains(&doubt)).then_some(doubt));
        }
    }
}
