//! The incident/v1 pack. Its names and caps are the contract's, which forbids any other field.

use super::fence::{start_of, units};
use super::{Brief, Setback};
use crate::verdict::Run;
use serde::Serialize;

const NAME: usize = 200;
const PATH: usize = 400;
const TEXT: usize = 2000;
const LOG: usize = 4000;
const SUSPECTS: usize = 50;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pack {
    contract_version: &'static str,
    incident_id: String,
    class: &'static str,
    repo: String,
    suspect_ref: SuspectRef,
    ci_failures: Vec<Failure>,
    suspect_files: Vec<String>,
    repro: Repro,
}

#[derive(Debug, Serialize)]
struct SuspectRef {
    base: String,
    head: String,
    advisory: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Failure {
    kind: &'static str,
    name: &'static str,
    conclusion: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    log_tail: String,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Repro {
    Command { command: String },
    Derived { note: &'static str },
}

impl Brief<'_> {
    pub fn pack(&self) -> Pack {
        let (base, check) = (&self.incident.base, &self.incident.check);
        let repo = self.incident.short_name();
        // A command that is cut short is another command.
        let command = Some(check.script()).filter(|command| units(command) <= TEXT);
        let failure = |name, run: &Run| Failure {
            kind: "run-step",
            name,
            conclusion: match run.timed_out() {
                true => "timed_out",
                false => "failure",
            },
            command: command.clone(),
            log_tail: self.fence.around_log(&run.output, LOG),
        };
        let mut ci_failures = vec![failure("check", self.run)];
        ci_failures.extend(self.earlier.map(|setback| match setback {
            Setback::Unverified { run, .. } => failure("verify of the previous attempt", run),
            Setback::Rejected(why) => Failure {
                kind: "run-step",
                name: "gate of the previous attempt",
                conclusion: "failure",
                command: None,
                log_tail: self.fence.around(why, LOG),
            },
        }));
        let suspects = self.suspects().filter(|path| units(path) <= PATH);
        let room = NAME.saturating_sub("ci::".len() + base.len());
        Pack {
            contract_version: "v1",
            incident_id: format!("ci:{}:{base}", start_of(&repo, room)),
            class: "ci",
            repo: start_of(&repo, NAME).to_owned(),
            // No green commit is known, so the range says only where the failure was seen.
            suspect_ref: SuspectRef {
                base: base.clone(),
                head: base.clone(),
                advisory: true,
            },
            ci_failures,
            suspect_files: suspects.take(SUSPECTS).map(str::to_owned).collect(),
            repro: match command {
                Some(command) => Repro::Command { command },
                None => Repro::Derived {
                    note: "The command is too long for this pack. It is in HEALHOST_PROMPT_FILE.",
                },
            },
        }
    }
}
