//! The host's side of running the project's own tools: which may be red, which files they may
//! change, and what their work counts as.

use super::{Attempt, Origin};
use crate::fixer::FixerKind;
use crate::heal::Step;
use crate::heal::ci_job::with_the_gateway;
use healhost_base::Result;
use healhost_base::text::plain;
use healhost_domain::fixer_input::{FixerResult, Verdict};
use healhost_jobs::ci::Settings;
use healhost_jobs::tools::{Job, Kind, Report, Tool};

impl Attempt<'_> {
    /// The rows that could explain the failure: package managers' for `dependencies`, and the
    /// others for `tools`. A failed test is no tool's to mend, unless a row knows its words.
    pub(super) fn table(&self) -> Vec<&Tool> {
        let red = self.red;
        let output = plain(red.output());
        let is_a_test = red.has_failed_tests() || red.run.timed_out();
        let rows = self.chain.tools.iter().filter(|tool| {
            (tool.kind == Kind::Lockfile) == self.is_dependencies()
                && tool.could_explain(&output)
                && !(is_a_test && tool.signs.is_empty())
        });
        rows.collect()
    }

    pub(super) async fn tools_job(&self) -> Result<Option<Job>> {
        let tools: Vec<_> = self.table().into_iter().cloned().collect();
        if tools.is_empty() {
            return Ok(None);
        }
        let named = self.red.named_files();
        let mut files = self.heal.input.touched_files().await?;
        files.extend(
            named
                .iter()
                .map(|path| String::from_utf8_lossy(path).into()),
        );
        // A step's own script is named in the log whatever has failed.
        let names_nothing = named
            .iter()
            .all(|path| self.heal.input.scripts.contains(path));
        let check = &self.heal.request.check;
        Ok(Some(Job {
            commands: check.build.iter().chain([&check.run]).cloned().collect(),
            tools,
            files,
            names_nothing,
        }))
    }

    /// A tool runs only the red part of a job. Verification runs the rest.
    pub(super) async fn tools_settings(&self) -> Step<Settings> {
        let steps = &self.red.red_part().await?.steps;
        let gateway = with_the_gateway().gateway;
        Ok(Settings {
            gateway: gateway.filter(|_| self.online_recording().is_some()),
            ..self.red.prepared.settings_for(steps)
        })
    }

    /// The recording that a package manager's downloads must agree with, if it may have any.
    pub(super) fn online_recording(&self) -> Option<&str> {
        let recorded = self
            .red
            .prepared
            .extensible()
            .filter(|_| self.is_dependencies());
        recorded.map(|it| &*it.digest)
    }

    /// A guest chooses only among the table's rows, so none of the words are its own.
    pub(super) fn read_tools_report(&self, json: &[u8]) -> Option<FixerResult> {
        let report: Report = serde_json::from_slice(json).ok()?;
        let (mended, failed) = (self.rows(&report.mended), self.rows(&report.failed));
        let (outcome, summary) = match (names(&mended), names(&failed)) {
            (Some(names), _) if self.is_dependencies() => (
                Verdict::Patched,
                format!("refreshed the lockfile with {names}"),
            ),
            (Some(names), _) => (Verdict::Patched, format!("applied the fixes of {names}")),
            (None, Some(names)) => (Verdict::NoFix, format!("{names} made no safe fix")),
            (None, None) => {
                let name = self.fixer.name();
                (
                    Verdict::NoFix,
                    format!("no tool that the fixer {name} knows is red"),
                )
            }
        };
        Some(FixerResult {
            outcome: Some(outcome),
            summary: Some(summary),
            ..FixerResult::default()
        })
    }

    pub(super) fn credit_tools(&self, json: &[u8], origin: &mut Origin) {
        let report: Report = serde_json::from_slice(json).unwrap_or_default();
        let mended = self.rows(&report.mended);
        // Whatever the guest says, what turns a failed test green is no mere change of style.
        let is_a_test = self.red.has_failed_tests();
        origin.is_a_tools_own_fix = !is_a_test;
        origin.is_formatter = !is_a_test && mended.iter().all(|it| it.kind == Kind::Style);
        if mended.iter().any(|tool| tool.kind == Kind::Snapshot) {
            let why = "the patch updates a snapshot, and only a person can say that it is right";
            origin.doubts.push(why.to_owned());
        }
    }

    fn rows(&self, places: &[usize]) -> Vec<&Tool> {
        let table = self.table().into_iter().enumerate();
        let chosen = table.filter(|(place, _)| places.contains(place));
        chosen.map(|(_, tool)| tool).collect()
    }

    fn is_dependencies(&self) -> bool {
        matches!(self.fixer.kind, FixerKind::Dependencies)
    }
}

fn names(tools: &[&Tool]) -> Option<String> {
    let mut names: Vec<_> = tools.iter().map(|tool| &*tool.name).collect();
    names.dedup();
    (!names.is_empty()).then(|| names.join(" and "))
}
