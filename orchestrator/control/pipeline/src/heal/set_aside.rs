//! The failures of a CI job that do not count, since they cannot pass here with or without a patch.

use super::Prepared;
use super::ci_job::{Recorded, names_with};
use healhost_base::text::one_line;
use healhost_ci_logs::digest::{Digest, share_a_test};
use healhost_jobs::ci::{Report, SetAside, Step, StepResult};
use serde_json::json;

/// With more, the step is broken here in some other way, and is not set aside.
const MAX_SET_ASIDE_BYTES: usize = 32 << 10;
const MAX_TITLES: usize = 256;

impl Recorded {
    /// Takes what failed from the report of a run on CI's last green commit.
    pub fn excuse_as_on_green(&mut self, report: &Report) {
        self.has_green_run = true;
        self.excuse(report, report.failures());
    }

    /// With no green commit to compare, takes the steps after the red one that failed, from the
    /// first that wanted a host or a page that it could not have. They would block every fix.
    pub fn excuse_for_want_of_a_network(&mut self, report: &Report) {
        let red = self.failed_steps.first().cloned();
        let from_red = (report.steps.iter()).skip_while(|it| Some(&it.name) != red.as_ref());
        let failures = from_red
            .skip(1)
            .filter(|it| it.result == StepResult::Failed);
        if !self.has_green_run {
            self.excuse(
                report,
                failures.skip_while(|step| unreached(step).next().is_none()),
            );
        }
    }

    fn excuse<'a>(&mut self, report: &Report, failures: impl Iterator<Item = &'a Step>) {
        let steps = report.steps.iter().take(MAX_TITLES);
        self.titles = steps.map(|step| one_line(&step.title, 300)).collect();
        let mut room = MAX_SET_ASIDE_BYTES;
        self.excused.clear();
        for step in failures {
            let failure = SetAside {
                step: step.name.clone(),
                tests: step.failed_tests.clone(),
                cause: step.cause.clone(),
            };
            let failure = (step.title.clone(), failure);
            if let Some(left) = room.checked_sub(json!(failure).to_string().len()) {
                room = left;
                self.excused.push(failure);
            }
        }
    }

    /// What is excused, less what CI saw fail, which always counts.
    fn set_aside(&self, ci: Option<&Digest>) -> Vec<SetAside> {
        let seen_tests = ci.map(|ci| ci.tests.failed()).unwrap_or_default();
        let seen_step = ci.and_then(|ci| self.failed_step(ci));
        let unseen = |(title, failure): &(String, SetAside)| {
            let mut rest = failure.clone();
            (rest.tests).retain(|test| !share_a_test(&[test], &seen_tests));
            let is_seen = ci.is_some_and(|ci| ci.fingerprint == failure.cause)
                || seen_step.as_ref() == Some(title);
            let is_whole_step = failure.tests.is_empty() && !is_seen;
            (is_whole_step || !rest.tests.is_empty()).then_some(rest)
        };
        self.excused.iter().filter_map(unseen).collect()
    }

    /// The title of the step that CI saw fail. GitLab's log has no steps, but shows each command
    /// after a `$`, as Yarn and Bun show theirs.
    fn failed_step(&self, ci: &Digest) -> Option<String> {
        ci.failed_step.clone().or_else(|| {
            let commands = ci.text.lines().rev().filter_map(|it| it.strip_prefix("$ "));
            let commands =
                commands.map(|it| it.trim_end_matches(" # collapsed multi-line command"));
            (commands.map(|it| format!("Run {it}"))).find(|title| self.titles.contains(title))
        })
    }
}

impl Prepared<'_> {
    pub fn set_aside(&self) -> Vec<SetAside> {
        let request = self.heal.request;
        match (request.proven_job(), &self.layer.recorded) {
            (Some(proven), _) => proven.set_aside.clone(),
            (None, Some(recorded)) => recorded.set_aside(request.ci.as_ref()),
            (None, None) => Vec::new(),
        }
    }

    /// Why what is set aside does not count, as a clause.
    pub fn why_set_aside(&self) -> &'static str {
        if self.heal.input.last_green.is_some() {
            "CI's last green commit fails it here too"
        } else {
            "it fails here in the same way without the patch, and seems to need the internet"
        }
    }

    /// A doubt, if a green run rests on failures that no green commit is known to share.
    pub fn unproven_excuse(&self, steps: &Report) -> Option<String> {
        let is_unproven = self.heal.input.last_green.is_none();
        let names = names_with(steps, StepResult::SetAside).filter(|_| is_unproven)?;
        let denied = steps.with(StepResult::SetAside).flat_map(unreached);
        let denied = one_line(&Vec::from_iter(denied.cloned()).join(", "), 200);
        Some(format!(
            "{names} cannot pass here without {denied}, and nothing shows that CI passes it; \
             --last-green would"
        ))
    }
}

/// The hosts and the page that a step asked for in vain.
fn unreached(step: &Step) -> impl Iterator<Item = &String> {
    step.denied.iter().chain(&step.refused)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_no_green_commit_only_later_steps_from_the_first_that_wanted_the_network_are_excused() {
        let failed = |name: &str, denied: &[&str], refused: Option<&str>| Step {
            name: name.to_owned(),
            result: StepResult::Failed,
            denied: denied.iter().map(|&host| host.to_owned()).collect(),
            refused: refused.map(str::to_owned),
            ..Step::default()
        };
        for wanting in [
            failed("online", &["a.test"], None),
            failed("online", &[], Some("https://a.test/list")),
        ] {
            let (red, own) = (failed("red", &["a.test"], None), failed("own", &[], None));
            let steps = vec![red, own, wanting, failed("after", &[], None)];
            let mut recorded = Recorded {
                failed_steps: vec!["red".to_owned()],
                ..Recorded::default()
            };
            recorded.excuse_for_want_of_a_network(&Report {
                steps,
                ..Report::default()
            });
            let excused = recorded.set_aside(None);
            assert_eq!(
                Vec::from_iter(excused.iter().map(|it| &*it.step)),
                ["online", "after"]
            );
        }
    }

    #[test]
    fn the_command_that_a_gitlab_log_ends_in_is_not_set_aside() {
        let failed = |command: &str| Step {
            name: format!("script: {command}"),
            title: format!("Run {command}"),
            result: StepResult::Failed,
            ..Step::default()
        };
        let mut recorded = Recorded::default();
        recorded.excuse_as_on_green(&Report {
            steps: vec![failed("./links"), failed("./lint")],
            ..Report::default()
        });
        let log = format!(
            "section_start:1767607200:step_script\r\x1b[0KExecuting \"step_script\" stage of the job script
\x1b[32;1m$ ./links\x1b[0;m
\x1b[32;1m$ ./lint # collapsed multi-line command\x1b[0;m
{}$ eslint src
a.c:1: error: bad name
section_end:1767607201:step_script\r\x1b[0Ksection_start:1767607201:after_script\r\x1b[0KRunning after_script
\x1b[32;1m$ ./tidy\x1b[0;m
ERROR: Job failed: exit code 1
",
            String::from_iter((0..2000).map(|n| format!("looking at file {n}\n")))
        );
        let excused = recorded.set_aside(Some(&Digest::of(log.as_bytes(), 8000)));
        assert_eq!(
            Vec::from_iter(excused.iter().map(|it| &*it.step)),
            ["script: ./links"]
        );
    }
}
