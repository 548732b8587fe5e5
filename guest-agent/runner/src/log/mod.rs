//! Prints a job's log as CI would, and finds each step's result. It reads act's own log, or is told
//! of each step of a GitLab job.

#[cfg(test)]
mod tests;

use crate::network::Notes;
use crate::step;
use healhost_base::text::{one_line, plain};
use healhost_ci_logs::digest::Digester;
use healhost_jobs::ci::{Report, SetAside, Step, StepResult, TROUBLE};
use healhost_workflows::plan::Plan;
use serde::Deserialize;
use std::collections::VecDeque;
use std::io::Write;
use std::time::Instant;

/// act's words for a failure that `continue-on-error` allows.
const GOES_ON: &str = "Failed but continue next step";
const MAX_LINKS: usize = 4;
const EXIT_STATUS: &str = "exit status ";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    msg: String,
    level: String,
    #[serde(rename = "jobID")]
    job: String,
    /// A step's id, and then the ids of the composite actions' steps inside it.
    #[serde(rename = "stepID")]
    steps: Vec<String>,
    stage: String,
    step_result: Option<String>,
    job_result: Option<String>,
    #[serde(rename = "raw_output")]
    is_output: bool,
    /// A workflow command that the step printed, such as `error`, and its text.
    command: String,
    arg: String,
}

/// What only the guest knows of the step that has just ended.
pub trait Surroundings {
    fn take_notes(&self) -> Notes;
    fn take_trouble(&self) -> Option<String>;
}

pub struct Log<'a> {
    plan: &'a Plan,
    set_aside: &'a [SetAside],
    surroundings: &'a dyn Surroundings,
    out: &'a mut dyn Write,
    report: Report,
    current: Option<Running>,
    /// The job's first failure: its exit status, and the line that explains it.
    failure: Option<(u8, String)>,
    /// act gives a step's exit status only after its result.
    awaits_status: bool,
    has_ended: bool,
    /// act's last complaint, unless a step explains it.
    complaint: Option<String>,
    is_cleaning_up: bool,
    /// An action failed in its clean-up, which fails the job in act.
    clean_up_failed: bool,
}

struct Running {
    index: usize,
    began: Instant,
    digester: Digester,
    last_line: String,
    /// Its latest lines that hold a URL.
    links: VecDeque<String>,
    goes_on: bool,
}

impl<'a> Log<'a> {
    pub fn new(
        plan: &'a Plan,
        set_aside: &'a [SetAside],
        surroundings: &'a dyn Surroundings,
        out: &'a mut dyn Write,
    ) -> Self {
        let steps = plan.steps.iter().map(|step| Step {
            name: step.name.clone(),
            title: step.title.clone(),
            ..Step::default()
        });
        Self {
            plan,
            set_aside,
            surroundings,
            out,
            report: Report {
                steps: steps.collect(),
                ..Report::default()
            },
            current: None,
            failure: None,
            awaits_status: false,
            has_ended: false,
            complaint: None,
            is_cleaning_up: false,
            clean_up_failed: false,
        }
    }

    pub fn read(&mut self, line: &[u8]) {
        let Ok(entry) = serde_json::from_slice::<Entry>(line) else {
            let text = String::from_utf8_lossy(line);
            // Its last words repeat that the job failed.
            if !text.starts_with("Error: Job '") && !text.trim().is_empty() {
                self.complain(text.trim_start_matches("Error: "));
            }
            return;
        };
        if entry.is_output && entry.msg.trim_end() == step::LAST_LINE {
            return step::let_it_end();
        }
        let is_own = entry.job == self.plan.job;
        self.is_cleaning_up =
            entry.stage == "Post" || self.is_cleaning_up && entry.stage.is_empty();
        let index = entry
            .steps
            .first()
            .filter(|_| is_own && entry.stage == "Main");
        let index = index.and_then(|id| self.plan.steps.iter().position(|it| it.id == *id));
        let is_new = |index: &usize| self.report.steps[*index].result == StepResult::NotRun;
        if let Some(index) = index.filter(is_new).filter(|_| self.current.is_none()) {
            self.begin(index);
        }
        let is_outermost = entry.steps.len() == 1;
        if self.is_cleaning_up {
            // What an action does after the job, such as saving a cache, cannot work or matter.
            self.clean_up_failed |= entry.step_result.as_deref() == Some("failure");
        } else if entry.is_output {
            self.output(entry.msg.trim_end_matches(['\r', '\n']));
        } else if ["error", "warning"].contains(&&*entry.command) {
            self.output(&format!("##[{}]{}", entry.command, entry.arg));
        } else if let (Some(result), true) = (&entry.step_result, is_outermost && index.is_some()) {
            self.end(result == "success");
        } else if let (Some(step), true) = (&mut self.current, entry.msg == GOES_ON) {
            step.goes_on |= is_outermost;
        } else if entry.level == "error" && entry.command.is_empty() {
            self.error(&entry.msg);
        }
        match entry.job_result.as_deref() {
            Some("failure") if !is_own && self.failure.is_none() => {
                let mut why = format!("the earlier job {:?} failed", entry.job);
                let denied = Vec::from_iter(self.surroundings.take_notes().denied);
                if !denied.is_empty() {
                    why += &format!(", and may not reach {}", denied.join(", "));
                }
                self.failure = Some((TROUBLE, why));
            }
            // Whatever failed it must have been seen, as a step's result or in the clean-up.
            Some("failure") if self.failure.is_none() && !self.clean_up_failed => {
                (self.complaint).get_or_insert_with(|| "it failed outside any step".to_owned());
            }
            Some(_) => self.has_ended |= is_own,
            None => {}
        }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Prints the verdict, and returns the exit status.
    pub fn finish(mut self) -> (u8, Report) {
        // act began it, and then could not evaluate its condition or start it.
        if let Some(step) = self.current.take() {
            self.complaint.get_or_insert(step.last_line);
        }
        let unfinished = (!self.has_ended).then(|| "the job did not run to its end".to_owned());
        let complaint = self.complaint.take().or(unfinished);
        let trouble = complaint.map(|why| (TROUBLE, format!("act cannot run the job: {why}")));
        let (status, verdict) = (self.failure.take().or(trouble)).unwrap_or_default();
        if status != 0 {
            self.print(&verdict);
        }
        (status, self.report)
    }

    /// Ends the running step, if there is one, with that exit status.
    pub fn end_with(&mut self, status: u8) {
        self.end(status == 0);
        self.error(&format!("{EXIT_STATUS}{status}"));
    }

    /// Ends the running step as one whose failure does not fail the job.
    pub fn end_as_tolerated(&mut self) {
        if let Some(index) = self.current.as_ref().map(|step| step.index) {
            self.end(true);
            self.report.steps[index].result = StepResult::Tolerated;
        }
    }

    /// Notes that no step is left to run.
    pub fn reach_the_end(&mut self) {
        self.has_ended = true;
    }

    pub fn begin(&mut self, index: usize) {
        let step = &self.plan.steps[index];
        self.print(&format!("##[group]{}", step.title));
        if step.is_script {
            self.print(step.title.trim_start_matches("Run "));
            self.print("shell: bash");
        }
        self.print("##[endgroup]");
        self.awaits_status = false;
        self.current = Some(Running {
            index,
            began: Instant::now(),
            digester: Digester::new(0),
            last_line: String::new(),
            links: VecDeque::new(),
            goes_on: false,
        });
    }

    pub fn output(&mut self, line: &str) {
        self.print(line);
        let Some(step) = &mut self.current else {
            return;
        };
        step.digester.push(line.as_bytes());
        step.digester.push(b"\n");
        if line.contains("://") {
            step.links
                .drain(..step.links.len().saturating_sub(MAX_LINKS - 1));
            step.links.push_back(line.to_owned());
        }
        if !line.trim().is_empty() {
            line.clone_into(&mut step.last_line);
        }
    }

    fn end(&mut self, has_passed: bool) {
        let Some(running) = self.current.take() else {
            return;
        };
        let notes = self.surroundings.take_notes();
        let trouble = self.surroundings.take_trouble();
        let step = &mut self.report.steps[running.index];
        let is_named = |url: &String| running.links.iter().any(|line| line.contains(url));
        step.refused = notes
            .refused
            .filter(is_named)
            .map(|url| one_line(&url, 200));
        (step.missed, step.denied) = (Vec::from_iter(notes.missed), Vec::from_iter(notes.denied));
        step.seconds = running.began.elapsed().as_secs();
        let digest = running.digester.finish();
        step.ran_tests = digest.tests.counts().is_some();
        let is_forced_on = self.plan.steps[running.index].is_forced_on;
        if is_forced_on && !has_passed {
            step.failed_tests = Vec::from_iter(digest.tests.failed().into_iter().map(Into::into));
            step.cause = match step.failed_tests.is_empty() {
                true => digest.fingerprint,
                false => digest.class_of_lines.name().to_owned(),
            };
        }
        let is_covered = |it: &SetAside| it.covers(step);
        step.result = match is_forced_on {
            _ if has_passed => StepResult::Passed,
            false if running.goes_on => StepResult::Tolerated,
            true if self.set_aside.iter().any(is_covered) => StepResult::SetAside,
            _ => StepResult::Failed,
        };
        let (name, result) = (step.name.clone(), step.result);
        if result == StepResult::SetAside {
            self.print("healhost sets this failure aside, since it is known not to pass here");
        } else if result == StepResult::Failed {
            self.print("##[error]Process completed with exit code 1.");
            self.awaits_status = self.failure.is_none() && trouble.is_none();
            let last_line = plain(&running.last_line);
            self.failure.get_or_insert(match trouble {
                Some(why) => (TROUBLE, why),
                None => (
                    1,
                    one_line(
                        &format!("in {name:?}: {}", last_line.trim_matches(['=', ' '])),
                        300,
                    ),
                ),
            });
        }
    }

    fn error(&mut self, message: &str) {
        let status = message
            .strip_prefix(EXIT_STATUS)
            .and_then(|it| it.parse().ok());
        match (status, &mut self.failure) {
            (Some(status @ 1..), Some(failure)) if self.awaits_status => failure.0 = status,
            (Some(_), _) => {}
            // Inside a step, that step's result decides.
            (None, _) if self.current.is_some() => self.output(message),
            (None, None) => self.complain(message),
            (None, Some(_)) => self.print(message),
        }
    }

    fn complain(&mut self, message: &str) {
        self.print(message);
        (self.complaint).get_or_insert_with(|| one_line(message, 300));
    }

    fn print(&mut self, line: &str) {
        // If nobody reads, the exit status still counts.
        let _ = writeln!(self.out, "{line}");
    }
}
