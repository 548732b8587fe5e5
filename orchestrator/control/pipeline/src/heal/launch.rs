//! Starts each kind of fixer in its VM, and reads what it says of its work.

use super::workspace::{CHECKOUT, Command, EXCHANGE, Workspace};
use super::{Heal, Red};
use crate::fixer::{Agent, Fixer, FixerKind};
use healhost_base::{Context, Result};
use healhost_ci_logs::digest::Digest;
use healhost_config::{AGENT, REVERT};
use healhost_domain::fixer_input::{Background, Brief, FixerResult, Verdict};
use healhost_domain::verdict::{Purpose, Run};
use healhost_fixer::{agent, revert};
use healhost_secrets::scrubbed_line;
use serde::Serialize;

/// Time for a built-in fixer to report, once its own limit has stopped its work.
const REPORT_SECS: u64 = 60;
const MAX_REPORT: u64 = 256 << 10;
const MAX_SUMMARY: usize = 400;
const MAX_NOTES: usize = 200;
/// flare-dispatch's adapters write this in the directory where they start.
pub const RESULT: &str = "agent-result.json";

impl Heal<'_> {
    pub(super) async fn launch(
        &self,
        workspace: &mut Workspace<'_>,
        fixer: &Fixer,
        red: &Red,
        brief: &Brief<'_>,
    ) -> Result<(Run, Option<FixerResult>)> {
        let seconds = fixer.timeout_secs;
        let queries = self.request.queries.as_ref();
        let queries = (queries.filter(|_| fixer.can_write_tests())).map(|it| it.describe());
        let background = &self.background(red.memory.as_ref(), queries.as_deref());
        if self.request.needs_a_test() {
            (workspace.env).insert("HEALHOST_WRITE_TEST".to_owned(), "1".to_owned());
        }
        let shell = |script: &str| Command::shell(Purpose::Fixer, script, seconds);
        let run = match &fixer.kind {
            FixerKind::Revert { max_commits } => {
                return self.revert(workspace, *max_commits, seconds, red).await;
            }
            FixerKind::Agent(agent) => {
                let job = self.agent_job(agent, seconds, brief.prompt_with(background));
                self.builtin(workspace, AGENT, &job, seconds).await?
            }
            FixerKind::Preset(preset) => {
                hand_over(workspace, brief, background).await?;
                let (program, image) = (&preset.program, &self.request.image);
                let advice = format!("use --image {image}+{}", preset.image);
                let script = format!(
                    "type {program} &>/dev/null || {{ echo 'no {program}; {advice}'; exit 127; }}\n{}",
                    preset.run
                );
                workspace.run(shell(&script)).await?
            }
            FixerKind::Command(command) => {
                hand_over(workspace, brief, background).await?;
                workspace.run(shell(&command.run)).await?
            }
        };
        let mut result = read(workspace, EXCHANGE).await?;
        if result.is_none() && !self.input.tree.has(RESULT) {
            result = read(workspace, CHECKOUT).await?;
        }
        let claim = result.and_then(|json| FixerResult::parse(&json, brief.fence.secrets));
        Ok((run, claim))
    }

    fn agent_job(&self, agent: &Agent, time_limit_secs: u64, task: String) -> agent::Job {
        let check = &self.request.check;
        agent::Job {
            task,
            check: check.run.clone(),
            build: check.build.clone(),
            check_timeout_secs: check.timeout_secs,
            time_limit_secs,
            rounds: agent.rounds,
            prompt: agent.prompt.clone(),
            tools: agent.tools,
            policy: self.request.policy.source().to_owned(),
            scripts: self.input.scripts.clone(),
        }
    }

    async fn revert(
        &self,
        workspace: &mut Workspace<'_>,
        max_commits: u32,
        time_limit_secs: u64,
        red: &Red,
    ) -> Result<(Run, Option<FixerResult>)> {
        let check = &self.request.check;
        let digest = Digest::of(red.run.output.as_bytes(), MAX_SUMMARY);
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
            class: digest.class.name().to_owned(),
        };
        let run = self
            .builtin(workspace, REVERT, &job, time_limit_secs)
            .await?;
        let report = read(workspace, EXCHANGE).await?;
        let report = report.and_then(|json| serde_json::from_slice::<revert::Report>(&json).ok());
        let secrets = self.request.secrets();
        let quote = |text: &str| scrubbed_line(text, MAX_SUMMARY, &secrets);
        let claim = report.map(|report| {
            let mut summary = quote(&report.summary);
            // With no culprit, the cause is often the command, which its last line shows.
            if !report.fixed && report.culprit.is_none() && !red.run.timed_out() {
                summary = format!("{summary}; {}", red.run.explain());
            }
            FixerResult {
                outcome: Some(match report.fixed {
                    true => Verdict::Patched,
                    false => Verdict::NoFix,
                }),
                summary: Some(summary),
                culprit: report
                    .culprit
                    .filter(|id| healhost_git::command::is_object_id(id)),
                reversal_doubt: report.doubt.as_deref().map(quote),
                ..FixerResult::default()
            }
        });
        Ok((run, claim))
    }

    /// Runs `healhost-fixer`, and shows each line that it does not indent.
    async fn builtin(
        &self,
        workspace: &mut Workspace<'_>,
        name: &str,
        job: &impl Serialize,
        time_limit_secs: u64,
    ) -> Result<Run> {
        let job_path = format!("{EXCHANGE}/job.json");
        let job = serde_json::to_vec(job).context("encode the fixer's job")?;
        workspace.vm.put(&job_path, &job).await?;
        let mut argv = self.sandbox.fixer_command();
        argv.extend([name.to_owned(), job_path, format!("{EXCHANGE}/{RESULT}")]);
        let command = Command {
            purpose: Purpose::Fixer,
            argv,
            cwd: CHECKOUT,
            timeout_secs: time_limit_secs + REPORT_SECS,
        };

        let (progress, mut line, mut notes) = (self.progress, Vec::new(), 0..MAX_NOTES);
        let mut narrate = |bytes: &[u8]| {
            for byte in bytes {
                if *byte == b'\n' {
                    if !line.is_empty() && !line.starts_with(b"  ") && notes.next().is_some() {
                        progress.note(&scrubbed_line(&String::from_utf8_lossy(&line), 400, &[]));
                    }
                    line.clear();
                } else if line.len() < 1024 {
                    line.push(*byte);
                }
            }
        };
        workspace.run_watching(command, &mut narrate).await
    }
}

/// Gives a program agent/v1's files, outside the checkout.
async fn hand_over(
    workspace: &mut Workspace<'_>,
    brief: &Brief<'_>,
    background: &Background<'_>,
) -> Result<()> {
    let (pack, prompt) = (brief.pack_with(background), brief.prompt_with(background));
    let pack = serde_json::to_string_pretty(&pack).context("encode the incident pack")?;
    for (variable, name, content) in [
        ("INCIDENT_PACK", "incident-pack.json", Some(pack)),
        ("HEALHOST_PROMPT_FILE", "prompt.md", Some(prompt)),
        ("HEALHOST_RESULT_FILE", RESULT, None),
    ] {
        let path = format!("{EXCHANGE}/{name}");
        if let Some(content) = content {
            workspace.vm.put(&path, content.as_bytes()).await?;
        }
        workspace.env.insert(variable.to_owned(), path);
    }
    Ok(())
}

async fn read(workspace: &mut Workspace<'_>, directory: &str) -> Result<Option<Vec<u8>>> {
    let path = format!("{directory}/{RESULT}");
    workspace.file(&path, MAX_REPORT).await
}
