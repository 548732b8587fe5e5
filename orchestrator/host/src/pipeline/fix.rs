//! Fix: a fixer edits the checkout, in a VM of its own. Nothing that it says is believed.

use super::collect::{SAVE_INDEX, collect};
use super::workspace::{CHECKOUT, Command, EXCHANGE, PLUMBING_SECS, Role, Workspace};
use super::{Fixer, FixerKind, Heal, Prepared, Red, Step, Stop};
use crate::patch_file::Proposal;
use healhost_core::text::one_line;
use healhost_core::verdict::{Purpose, Run};
use healhost_core::{Outcome, State};
use healhost_fixer::revert;
use healhost_sandbox::{Doing, Error};

/// Time for the revert fixer to report, once its own limit has stopped its search.
const REPORT_SECS: u64 = 60;
const LONGEST_REPORT: u64 = 64 << 10;
const MOST_NOTES: usize = 200;

/// Edits for the gate, and where they came from.
pub struct Fix {
    pub proposal: Proposal,
    pub origin: Origin,
}

pub struct Origin {
    /// Absent for a given patch.
    pub fixer: Option<String>,
    pub is_formatter: bool,
    /// A clause on what was done. It can be the fixer's own claim.
    pub summary: String,
}

impl Heal<'_> {
    pub(super) async fn fix(&self, fixer: &Fixer, prepared: &Prepared, red: &Red) -> Step<Fix> {
        self.enter(State::Fix, &format!("running the fixer {}", fixer.name()))?;
        let mut workspace = self.restore(prepared, Role::Fix).await?;
        workspace.open_mirror()?;
        let fix = self.fix_in(&mut workspace, fixer, red).await;
        workspace.close()?;
        match &fix {
            Ok(fix) => self.progress.end(&fix.origin.summary),
            Err(_) => self
                .progress
                .end(&format!("nothing came of the fixer {}", fixer.name())),
        }
        fix
    }

    /// The patch that `verify` was given, as if a fixer had made it.
    pub(super) fn given_patch(&self, red: &Red) -> Fix {
        let proposal = self.input.proposal.clone().unwrap_or(Ok(Vec::new()));
        let paths = proposal.iter().flatten().map(|edit| &edit.path);
        let left_out = paths.filter(|path| red.leftovers.contains(path));
        let left_out: Vec<_> = left_out.map(|path| String::from_utf8_lossy(path)).collect();
        let summary = match one_line(&left_out.join(", "), 300) {
            names if names.is_empty() => "applied the given patch".to_owned(),
            names => format!("applied the given patch without its leftovers ({names})"),
        };
        let origin = Origin {
            fixer: None,
            is_formatter: false,
            summary,
        };
        Fix { proposal, origin }
    }

    async fn fix_in(&self, workspace: &mut Workspace<'_>, fixer: &Fixer, red: &Red) -> Step<Fix> {
        let mut ready = SAVE_INDEX.to_owned();
        // The revert fixer builds in each of its probes. A failed build is the fixer's to mend.
        if matches!(fixer.kind, FixerKind::Command(_)) && !self.request.check.build.is_empty() {
            workspace.build().await?;
            ready.insert_str(0, "git checkout --quiet --force\n");
        }
        let ready = workspace
            .run(Command::shell(Purpose::Checkout, &ready, PLUMBING_SECS))
            .await?;
        if !ready.passed() {
            return Err(no_fix(red, &ready.explain()));
        }

        let (run, summary) = match &fixer.kind {
            FixerKind::Revert { max_commits } => {
                self.revert(workspace, *max_commits, fixer.timeout_secs, red)
                    .await?
            }
            FixerKind::Command(command) => {
                let command = Command::shell(Purpose::Fixer, &command.run, fixer.timeout_secs);
                let summary = format!("ran the fixer {}", fixer.name());
                (workspace.run(command).await?, summary)
            }
        };
        // Linters that mend what they can still exit 1, so only a limit discards the work.
        if run.exit.limit.is_some() {
            return Err(no_fix(red, &run.explain()));
        }
        let proposal = collect(self, workspace, red).await?;
        if !run.passed() && proposal.as_ref().is_ok_and(Vec::is_empty) {
            return Err(no_fix(
                red,
                &format!("{} and changed nothing", run.explain()),
            ));
        }
        let origin = Origin {
            fixer: Some(fixer.name().to_owned()),
            is_formatter: fixer.is_formatter(),
            summary,
        };
        Ok(Fix { proposal, origin })
    }

    async fn revert(
        &self,
        workspace: &mut Workspace<'_>,
        max_commits: u32,
        time_limit_secs: u64,
        red: &Red,
    ) -> Step<(Run, String)> {
        let check = &self.request.check;
        let job = revert::Job {
            check: check.run.clone(),
            build: check.build.clone(),
            check_timeout_secs: check.timeout_secs,
            time_limit_secs,
            max_commits,
            policy: self.request.policy.source().to_owned(),
            scripts: self.input.scripts.clone(),
            head: revert::Run {
                exit_code: red.run.exit.code,
                timed_out: red.run.timed_out(),
                duration_ms: red.run.duration_ms,
                output: red.run.output.clone(),
            },
        };
        let [job_path, report_path] =
            ["job", "report"].map(|name| format!("{EXCHANGE}/{name}.json"));
        let job = serde_json::to_vec(&job).doing("encode the fixer's job")?;
        workspace.vm.put(&job_path, &job).await?;
        let mut argv = self.sandbox.fixer_command();
        argv.extend(["revert".to_owned(), job_path, report_path.clone()]);
        let command = Command {
            purpose: Purpose::Fixer,
            argv,
            cwd: CHECKOUT,
            timeout_secs: time_limit_secs + REPORT_SECS,
        };

        let (progress, mut line, mut notes) = (self.progress, Vec::new(), 0..MOST_NOTES);
        let mut narrate = |bytes: &[u8]| {
            for byte in bytes {
                if *byte == b'\n' && notes.next().is_some() {
                    progress.note(&String::from_utf8_lossy(&std::mem::take(&mut line)));
                } else if line.len() < 1024 {
                    line.push(*byte);
                }
            }
        };
        let run = workspace.run_watching(command, &mut narrate).await?;
        let report = match workspace.vm.get(&report_path, LONGEST_REPORT).await {
            Err(Error::Declined(_)) => None,
            report => serde_json::from_slice::<revert::Report>(&report?).ok(),
        };
        match report {
            Some(report) if report.fixed => Ok((run, one_line(&report.summary, 400))),
            // With no culprit, the cause is often the command, which its last line shows.
            Some(report) if report.culprit.is_none() && !red.run.timed_out() => {
                let summary = one_line(&report.summary, 400);
                Err(no_fix(red, &format!("{summary}; {}", red.run.explain())))
            }
            Some(report) => Err(no_fix(red, &one_line(&report.summary, 400))),
            None => Err(no_fix(red, &run.explain())),
        }
    }
}

/// A hang on the base is the likelier story than anything the fixer made of it, so it leads.
pub fn no_fix(red: &Red, why: &str) -> Stop {
    match red.run.timed_out() {
        true => Stop::new(Outcome::NoFix, format!("{}; {why}", red.run.describe())),
        false => Stop::new(Outcome::NoFix, why),
    }
}
