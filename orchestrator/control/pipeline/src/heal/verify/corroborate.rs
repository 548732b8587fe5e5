//! In a fleet, honest workers verify on what the first worker said of the layer: what its setup read,
//! and what fails on CI's last green commit. This has a second worker confirm both.

use super::Examination;
use crate::heal::Step;
use crate::heal::job::{Checkout, Role};
use crate::heal::measure::Subject;
use crate::heal::prepare::Layer;
use healhost_base::text::one_line;
use healhost_jobs::ci::{self, Report, Settings, StepResult};
use std::collections::BTreeMap;

impl Examination<'_> {
    /// `reports` are those of the green runs.
    pub async fn corroborate(&mut self, reports: &[Report]) -> Step<()> {
        if self.red.prepared.runner.on_workers().is_none() {
            return Ok(());
        }
        self.findings.add_doubt(self.disputed_setup());
        let unconfirmed = self.unconfirmed_excuse(reports).await?;
        self.findings.add_doubt(unconfirmed);
        Ok(())
    }

    fn disputed_setup(&self) -> Option<String> {
        let (input, prepared) = (&self.heal.input, self.red.prepared);
        let mut changes = input.differences_of(&self.gated.candidate);
        changes.extend(prepared.loan.iter().flat_map(|it| it.differences.clone()));
        let effect = |layer: &Layer| {
            let setup = input.setup(&layer.footprints);
            let is_stale = setup.stale_path(&changes, &BTreeMap::new()).is_some();
            (setup.to_repeat(&changes), is_stale)
        };
        let first = effect(&prepared.layer);
        let is_disputed = prepared.layers().iter().any(|layer| effect(layer) != first);
        is_disputed.then(|| "workers disagree on whether setup reads what the patch changes".into())
    }

    /// With no green commit, whatever is set aside is a doubt already.
    async fn unconfirmed_excuse(&self, reports: &[Report]) -> Step<Option<String>> {
        let (heal, prepared) = (self.heal, self.red.prepared);
        let excused = || reports.iter().flat_map(|it| it.with(StepResult::SetAside));
        let green = heal.input.last_green.as_ref();
        let Some(green) = green.filter(|_| excused().next().is_some()) else {
            return Ok(None);
        };
        // A replay sets aside what its proof did.
        let Some(recorded) =
            (prepared.layer.recorded.as_ref()).filter(|_| heal.request.proven_job().is_none())
        else {
            return Ok(None);
        };
        // The green commit may also fail as CI's red one did, which must not end its run early.
        let settings = || Settings {
            set_aside: recorded.excused.iter().map(|(_, it)| it.clone()).collect(),
            ..Settings::default()
        };
        let tree = heal.input.objects.tree_of(green).await?;
        for _ in 0..2 {
            let mut job = prepared.measure_job(Role::Verify);
            (job.environment.variables).extend(heal.input.job_settings(heal.request, settings()));
            job.checkout = Some(Checkout::of(green));
            let measured = prepared.measure(&job, Subject::Ancestor, &tree).await?;
            if let Some(step) = excused().find(|step| !fails_alike(&measured.steps, step)) {
                return Ok(Some(format!(
                    "the step {:?} was set aside, but on {} CI's last green commit does not fail it so",
                    one_line(&step.name, 200),
                    measured.worker.unwrap_or_default()
                )));
            }
        }
        Ok(None)
    }
}

/// Whether `green` has that step set aside too, with every test that fails in it.
fn fails_alike(green: &Report, step: &ci::Step) -> bool {
    green.with(StepResult::SetAside).any(|other| {
        other.name == step.name
            && (step.failed_tests.iter()).all(|it| other.failed_tests.contains(it))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excuse_holds_only_for_what_the_green_commit_really_fails() {
        let step = |name: &str, result, tests: &[&str]| ci::Step {
            name: name.to_owned(),
            result,
            failed_tests: tests.iter().map(|&it| it.to_owned()).collect(),
            ..ci::Step::default()
        };
        let green = Report {
            steps: vec![
                step("lint", StepResult::Passed, &[]),
                step("test", StepResult::SetAside, &["online", "dns"]),
            ],
            ..Report::default()
        };
        let holds = |name, tests| fails_alike(&green, &step(name, StepResult::SetAside, tests));
        assert!(holds("test", &["dns"]));
        assert!(!holds("test", &["dns", "add"]) && !holds("lint", &[]));
    }
}
