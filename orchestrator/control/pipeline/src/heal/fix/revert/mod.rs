//! The host's part of `revert`. The guest does all the work for a quick check. For a slow one, the
//! host bisects in several VMs at once, and probes take a shortcut where there is one.

mod search;
mod shortcut;

use super::Attempt;
use super::launch::{JOB_FILE, path};
use crate::heal::job::FixerRun;
use crate::heal::{Prepared, Step};
use healhost_base::Context;
use healhost_ci_logs::digest::Digest;
use healhost_config::REVERT;
use healhost_domain::fixer_input::{FixerResult, Verdict};
use healhost_domain::verdict::Run;
use healhost_jobs::revert::{self, Bisection};
use healhost_secrets::scrubbed_line;
use search::Search;
use serde::{Deserialize, Serialize};

const MAX_SUMMARY: usize = 400;
/// The kind of event whose detail is [`Probes`].
pub const PROBES_EVENT: &str = "probes";

/// The runs of the check within the fixer's VM, as the guest counts them.
#[derive(Serialize, Deserialize)]
pub struct Probes {
    pub count: u32,
    pub duration_ms: u64,
}

#[derive(Default)]
pub struct Tries {
    took_shortcut: bool,
    /// A shortcut led to a patch that fails the whole check.
    was_misled: bool,
    bisection: Option<Bisection>,
}

impl Attempt<'_> {
    /// If some ancestors could not be judged for want of their dependencies, it runs once more with
    /// those.
    pub(super) async fn revert(&self, max_commits: u32) -> Step<FixerRun> {
        let prepared = self.red.prepared;
        let (run, unrecorded) = self.revert_in(prepared, max_commits).await?;
        let Some(amended) = prepared.with_ancestors(&unrecorded).await? else {
            return Ok(run);
        };
        self.revert.borrow_mut().bisection = None;
        Ok(self.revert_in(&amended, max_commits).await?.0)
    }

    /// Returns whether the last try took one. The next then runs the whole check.
    pub(super) fn give_up_shortcut(&self) -> bool {
        let mut tries = self.revert.borrow_mut();
        tries.was_misled |= tries.took_shortcut;
        std::mem::take(&mut tries.took_shortcut)
    }

    /// Also returns the commits that could not be judged, if no fix was found.
    async fn revert_in(
        &self,
        prepared: &Prepared<'_>,
        max_commits: u32,
    ) -> Step<(FixerRun, Vec<String>)> {
        let heal = self.heal;
        let Tries {
            was_misled,
            bisection,
            ..
        } = self.revert.take();
        let limit = self.fixer.timeout_secs;
        let mut search = Search::new(self.red, prepared, limit, !was_misled).await?;
        search.bisection = bisection;
        search.bisect(max_commits).await?;
        self.revert.replace(Tries {
            took_shortcut: !search.shortcut.is_whole_check(),
            was_misled,
            bisection: search.bisection.clone(),
        });

        let check = &heal.request.check;
        let digest = Digest::of(self.red.run.output.as_bytes(), MAX_SUMMARY);
        let job = revert::Job {
            check: check.run.clone(),
            build: check.build.clone(),
            check_timeout_secs: check.timeout_secs,
            time_limit_secs: limit,
            spent_secs: search.began.elapsed().as_secs(),
            max_commits,
            last_green: heal.input.last_green.clone(),
            bisection: search.bisection,
            policy: heal.request.policy.source().to_owned(),
            scripts: heal.input.scripts.clone(),
            head: as_the_guest_sees(search.shortcut.failure()),
            class: digest.class.name().to_owned(),
        };
        let job = serde_json::to_vec(&job).context("encode the fixer's job")?;
        let command = self.builtin_command(REVERT, limit);
        let variables = prepared.variables_for(&search.shortcut.steps);
        let mut task = self.task_for(command, vec![(path(JOB_FILE), job)], variables);
        let left_tests_out = !search.shortcut.steps.left_out.is_empty();
        task.only_tests = search.shortcut.tests;
        let run = self.run_in(prepared, task).await?;

        let mut unrecorded = Vec::new();
        if let Some(report) = run.result.as_deref().and_then(read_report) {
            let probes = Probes {
                count: report.probes,
                duration_ms: report.probes_ms,
            };
            heal.note(PROBES_EVENT, &serde_json::json!(probes).to_string())?;
            // The red step was never seen to pass, so it may need the tests for that.
            if left_tests_out && !report.fixed && report.culprit.is_none() {
                self.revert.replace(Tries {
                    was_misled: true,
                    ..Tries::default()
                });
                return Box::pin(self.revert_in(prepared, max_commits)).await;
            } else if !report.fixed {
                unrecorded = [search.unrecorded, report.unrecorded].concat();
            }
        }
        Ok((run, unrecorded))
    }

    pub(super) fn read_revert_report(&self, json: &[u8]) -> Option<FixerResult> {
        let report = read_report(json)?;
        let secrets = self.heal.request.secrets();
        let quote = |text: &str| scrubbed_line(text, MAX_SUMMARY, &secrets);
        let mut summary = quote(&report.summary);
        // With no culprit, the cause is often the command, which its last line shows.
        if !report.fixed && report.culprit.is_none() && !self.red.run.timed_out() {
            summary = format!("{summary}; {}", self.red.run.explain());
        }
        Some(FixerResult {
            outcome: Some(if report.fixed {
                Verdict::Patched
            } else {
                Verdict::NoFix
            }),
            summary: Some(summary),
            culprit: (report.culprit).filter(|id| healhost_git::command::is_object_id(id)),
            reversal_doubt: report.doubt.as_deref().map(quote),
            ..FixerResult::default()
        })
    }
}

fn read_report(json: &[u8]) -> Option<revert::Report> {
    serde_json::from_slice(json).ok()
}

fn as_the_guest_sees(run: &Run) -> revert::Run {
    revert::Run {
        exit_code: run.exit.code,
        timed_out: run.timed_out(),
        duration_ms: run.duration_ms,
        output: run.output.clone(),
    }
}
