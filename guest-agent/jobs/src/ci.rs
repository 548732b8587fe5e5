//! What the host tells the guest's runner of CI jobs, and what the runner reports.

use serde::{Deserialize, Serialize};

/// Holds the [`Settings`], as JSON.
pub const SETTINGS_VARIABLE: &str = "HEALHOST_JOB";
/// The runner's own files.
pub const HOME: &str = "/work/.healhost/runner";
/// The programs that a hosted runner has, and that this one installs when they are first used.
pub const TOOLS: &str = "/work/.healhost/runner/bin";
/// The name of the [`Report`], among the files that the host exchanges with a guest.
pub const REPORT: &str = "job.json";
/// The exit status of a job that could not be run, or not to its end, for a cause outside its code.
pub const TROUBLE: u8 = 125;

/// Where a job's checkout really is. The usual path is a link to it. Some tests read the name of
/// their directory, so it ends as it does on a hosted runner.
pub fn checkout_of(repository: &str) -> String {
    let name = repository.rsplit('/').next().unwrap_or_default();
    let is_odd = |c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c);
    let name = match &*name.replace(is_odd, "-") {
        "" | "." | ".." => "repo".to_owned(),
        name => name.to_owned(),
    };
    format!("/work/runner/work/{name}/{name}")
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Settings {
    /// `OWNER/NAME`.
    pub repository: String,
    /// Its address on the forge, if it was fetched over HTTP.
    pub url: Option<String>,
    pub branch: String,
    /// The branch that a pull request would be merged into.
    pub base_branch: String,
    /// The event that started CI's run, if it is known.
    pub event: Option<String>,
    /// The gateway's address, if this is the run that is recorded. It goes on after a failed step.
    pub gateway: Option<String>,
    pub set_aside: Vec<SetAside>,
    #[serde(default)]
    pub part: Part,
}

/// Which of a job's steps are run, by name. By default, all are.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// The job ends after this one.
    pub last_step: Option<String>,
    pub left_out: Vec<String>,
}

/// A failure that does not count, since the step also fails here on a commit that CI passed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetAside {
    pub step: String,
    /// The tests that may fail. With none, the step as a whole is set aside.
    pub tests: Vec<String>,
    /// As in [`Step`]. The step must not fail for any other.
    pub cause: String,
}

impl SetAside {
    pub fn covers(&self, step: &Step) -> bool {
        (&self.step, &self.cause) == (&step.name, &step.cause)
            && self.tests.is_empty() == step.failed_tests.is_empty()
            && (step.failed_tests.iter()).all(|test| self.tests.contains(test))
    }
}

/// The result of one run. It is as untrusted as the job's exit status.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub steps: Vec<Step>,
    /// A clause for each way in which the run was unlike CI's, such as a stand-in for its image.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<String>,
    /// What the job executes, if the host cannot read that from the repository.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    pub name: String,
    /// How a log introduces it.
    pub title: String,
    pub result: StepResult,
    pub seconds: u64,
    /// Whether its output has a test runner's summary.
    pub ran_tests: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_tests: Vec<String>,
    /// The class of its failure if it named failed tests, and otherwise the failure's fingerprint.
    pub cause: String,
    /// The URLs and hosts that it asked for, and the recording lacks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missed: Vec<String>,
    /// The hosts that it asked for, and the operator has not allowed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<String>,
    /// The last URL that an allowed host refused it, if its last lines name that. A mirror often
    /// lacks pages that its registry has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepResult {
    Passed,
    Failed,
    /// It failed, and the workflow lets it.
    Tolerated,
    SetAside,
    /// Its condition was false, an earlier step failed, or it only sends a report.
    #[default]
    NotRun,
}

impl Report {
    pub fn with(&self, result: StepResult) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(move |step| step.result == result)
    }

    pub fn failures(&self) -> impl Iterator<Item = &Step> {
        self.with(StepResult::Failed)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_repositorys_name_is_one_plain_word_of_its_checkouts_path() {
        for (repository, name) in [
            ("a/b/c.js", "c.js"),
            ("my $(a)", "my---a-"),
            ("a/..", "repo"),
        ] {
            let path = format!("/work/runner/work/{name}/{name}");
            assert_eq!(super::checkout_of(repository), path);
        }
    }
}
