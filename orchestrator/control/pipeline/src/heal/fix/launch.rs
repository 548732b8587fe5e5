//! Writes the job for each kind of fixer, and reads what the fixer says of its work.

use super::Attempt;
use crate::fixer::{Agent, Fixer, FixerKind};
use crate::heal::Step;
use crate::heal::job::{Command, EXCHANGE, Files, Fix, RESULT, Variables};
use crate::progress::Progress;
use healhost_base::{Context, random_nonce};
use healhost_config::{AGENT, TOOLS};
use healhost_domain::fixer_input::{AttemptFeedback, Brief, Fence, FixerResult};
use healhost_domain::verdict::Purpose;
use healhost_jobs::agent;
use healhost_secrets::scrubbed_line;

/// Time for a built-in fixer to report, once its own limit has stopped its work.
const REPORT_SECS: u64 = 60;
pub const JOB_FILE: &str = "job.json";
const MAX_NOTES: usize = 200;

impl Attempt<'_> {
    /// Nothing, if the fixer is mechanical and no tool of its kind could be red. Nothing for `revert`
    /// either, whose task depends on its search.
    pub async fn task(
        &self,
        earlier: Option<&AttemptFeedback>,
        findings: &[String],
    ) -> Step<Option<Fix>> {
        let heal = self.heal;
        let fixer = self.fixer;
        let red = self.red;
        let secrets = heal.request.secrets();
        let brief = Brief {
            incident: &heal.input.incident,
            run: &red.run,
            paths: heal.input.tree.paths(),
            earlier,
            fence: Fence {
                nonce: random_nonce()?,
                secrets: &secrets,
            },
        };
        let queries = heal.request.queries.as_ref();
        let queries = (queries.filter(|_| fixer.can_write_tests())).map(|it| it.describe());
        let commits = match fixer.can_write_tests() && !heal.request.needs_a_test() {
            true => heal.input.recent_commits().await?,
            false => None,
        };
        let mut background = heal.background(red.memory.as_ref(), queries.as_deref());
        background.commits = commits.as_ref().map(|(log, diff)| (&**log, &**diff));
        background.findings = findings;
        background.foundation = red.foundation.as_ref().map(|it| &*it.origin.summary);
        // A mechanical fixer runs the check once, which may take longer than a fixer is given.
        let seconds = match fixer.is_mechanical() {
            true => fixer.timeout_secs.max(heal.request.check.timeout_secs),
            false => fixer.timeout_secs,
        };
        let mut files = Vec::new();
        let mut variables = Vec::new();
        if heal.request.needs_a_test() {
            variables.push(("HEALHOST_WRITE_TEST".to_owned(), "1".to_owned()));
        }
        let builtin = |name: &str| self.builtin_command(name, seconds);
        let (command, job) = match &fixer.kind {
            FixerKind::Tools | FixerKind::Dependencies => {
                let Some(job) = self.tools_job().await? else {
                    return Ok(None);
                };
                let settings = self.tools_settings().await?;
                variables.extend(heal.input.job_settings(heal.request, settings));
                (builtin(TOOLS), Some(serde_json::to_vec(&job)))
            }
            FixerKind::Revert { .. } => return Ok(None),
            FixerKind::Agent(agent) => {
                let job = self.agent_job(agent, seconds, brief.prompt_with(&background));
                (builtin(AGENT), Some(serde_json::to_vec(&job)))
            }
            FixerKind::Preset(preset) => {
                let program = &preset.program;
                let advice = format!("use --image {}+{}", heal.request.image, preset.image);
                let script = format!(
                    "type {program} &>/dev/null || {{ echo 'no {program}; {advice}'; exit 127; }}\n{}",
                    preset.run
                );
                (Command::shell(Purpose::Fixer, &script, seconds), None)
            }
            FixerKind::Command(own) => (Command::shell(Purpose::Fixer, &own.run, seconds), None),
        };
        if let Some(job) = job {
            files.push((path(JOB_FILE), job.context("encode the fixer's job")?));
        } else {
            // Any other program gets the files of agent/v1.
            let pack = serde_json::to_vec_pretty(&brief.pack_with(&background));
            let pack = pack.context("encode the incident pack")?;
            files.push((path("incident-pack.json"), pack));
            files.push((path("prompt.md"), brief.prompt_with(&background).into()));
            variables.extend([
                ("INCIDENT_PACK".to_owned(), path("incident-pack.json")),
                ("HEALHOST_PROMPT_FILE".to_owned(), path("prompt.md")),
                ("HEALHOST_RESULT_FILE".to_owned(), path(RESULT)),
            ]);
        }
        Ok(Some(self.task_for(
            command,
            files,
            variables.into_iter().collect(),
        )))
    }

    /// It reads its job from [`JOB_FILE`].
    pub fn builtin_command(&self, name: &str, seconds: u64) -> Command {
        let argv = [name, &path(JOB_FILE), &path(RESULT)];
        let mut command = Command::new(Purpose::Fixer, &argv, seconds + REPORT_SECS);
        (command.argv).splice(..0, self.red.prepared.layer.fixer_command.clone());
        command
    }

    pub fn task_for(&self, command: Command, files: Files, variables: Variables) -> Fix {
        let Self {
            heal, fixer, red, ..
        } = self;
        let check = &heal.request.check;
        // A rule-based fixer runs the build itself, so only services need one before it.
        let needs_build = !fixer.is_rule_based() || !check.services.is_empty();
        Fix {
            builds_first: needs_build && !check.build.is_empty(),
            opens_proxies: fixer.can_write_tests(),
            files,
            variables,
            only_tests: Vec::new(),
            command,
            result_may_be_in_checkout: !fixer.is_rule_based() && !heal.input.tree.has(RESULT),
            created: red.created.clone(),
            base_output: red.run.output.clone(),
            may_generate: !fixer.is_builtin() && !fixer.needs_model(),
        }
    }

    fn agent_job(&self, agent: &Agent, time_limit_secs: u64, task: String) -> agent::Job {
        let check = &self.heal.request.check;
        agent::Job {
            task,
            check: check.run.clone(),
            build: check.build.clone(),
            check_timeout_secs: check.timeout_secs,
            time_limit_secs,
            rounds: agent.rounds,
            prompt: agent.prompt.clone(),
            tools: agent.tools,
            policy: self.heal.request.policy.source().to_owned(),
            scripts: self.heal.input.scripts.clone(),
        }
    }

    /// What a fixer says of its work, unless `json` is malformed.
    pub fn read_claim(&self, json: &[u8]) -> Option<FixerResult> {
        if self.fixer.is_mechanical() {
            self.read_tools_report(json)
        } else if self.fixer.is_revert() {
            self.read_revert_report(json)
        } else {
            FixerResult::parse(json, &self.heal.request.secrets())
        }
    }
}

/// Of a file that the host exchanges with a guest.
pub fn path(name: &str) -> String {
    format!("{EXCHANGE}/{name}")
}

/// Shows, as progress, each line of output that a built-in fixer does not indent.
pub fn narrator(progress: &Progress, fixer: &Fixer) -> impl FnMut(&[u8]) + Send {
    let mut notes_left = if fixer.is_builtin() { MAX_NOTES } else { 0 };
    let mut line = Vec::new();
    move |bytes| {
        for &byte in bytes {
            if byte == b'\n' {
                if !line.is_empty() && !line.starts_with(b"  ") && notes_left > 0 {
                    notes_left -= 1;
                    progress.note(&scrubbed_line(&String::from_utf8_lossy(&line), 400, &[]));
                }
                line.clear();
            } else if line.len() < 1024 {
                line.push(byte);
            }
        }
    }
}
