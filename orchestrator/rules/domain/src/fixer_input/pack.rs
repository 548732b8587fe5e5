//! The incident/v1 pack. Its names and caps are the contract's, which forbids any other field.

use super::fence::{start_of, units};
use super::{AttemptFeedback, Background, Brief};
use crate::intake::caps::{FAILURES, LOG, NAME, PATH, SIGNALS, SOURCE, SUSPECTS, TEXT, URL};
use crate::intake::correlation::MIN_CONFIDENCE;
use crate::intake::{Chapter, CiFailure, Class, Diagnosis, Document, Repro, Signal, SuspectRef};
use crate::verdict::Run;
use healhost_base::text::one_line;
use serde::Serialize;

const TOO_LONG: &str = "The command is too long for this pack. It is in HEALHOST_PROMPT_FILE.";
const TEST_FIRST: &str = "The command passes now. Add a test that it runs and that fails because \
                          of this incident, then make that test pass. Both are measured.";
/// What is left of `repro.note` for the operator, in UTF-16 units.
pub const MAX_NOTES: usize = 1700;

#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Pack(Document);

impl Brief<'_> {
    pub fn pack_with(&self, background: &Background) -> Pack {
        let base = &self.incident.base;
        let repo = crate::short_name(&self.incident.repo);
        let class = background.class();
        let none = Document::default();
        let report = background.report.unwrap_or(&none);
        // A command that is cut short is another command.
        let command = Some(self.incident.check.script()).filter(|command| units(command) <= TEXT);
        let room = NAME.saturating_sub("ci::".len() + base.len());
        let failures = self.own_failures(class, command.as_ref());
        let reported = report.ci_failures.iter().map(|it| self.their_failure(it));
        let signals = report.signals.iter().map(|signal| self.signal(signal));
        let chapters = report.demo_chapters.iter();
        let chapters = chapters.filter(|chapter| chapter.failed_an_assertion());
        let suspects = self.suspects_given(background).into_iter();
        let suspects = suspects.filter(|path| units(path) <= PATH).take(SUSPECTS);
        Pack(Document {
            contract_version: Some("v1".to_owned()),
            incident_id: match class {
                Class::Ci => format!("ci:{}:{base}", start_of(&repo, room)),
                _ => format!("{}:{}", class.name(), start_of(background.fingerprint, 100)),
            },
            class,
            repo: start_of(&repo, NAME).to_owned(),
            suspect_ref: Some(self.range(background)),
            diagnosis: self.diagnosis(background),
            signals: signals.take(SIGNALS).collect(),
            ci_failures: failures.chain(reported).take(FAILURES).collect(),
            demo_chapters: (chapters.map(|it| self.chapter(it)).take(FAILURES)).collect(),
            suspect_files: suspects.map(str::to_owned).collect(),
            repro: Some(repro(command, background)),
        })
    }

    /// The failures that the host observed itself.
    fn own_failures(
        &self,
        class: Class,
        command: Option<&String>,
    ) -> impl Iterator<Item = CiFailure> {
        let step = |name: &str, log_tail| CiFailure {
            kind: "run-step".to_owned(),
            name: name.to_owned(),
            conclusion: "failure".to_owned(),
            log_tail: Some(log_tail),
            ..CiFailure::default()
        };
        let of_run = |name, run: &Run| CiFailure {
            conclusion: if run.timed_out() {
                "timed_out"
            } else {
                "failure"
            }
            .to_owned(),
            command: command.cloned(),
            ..step(name, self.fence.around_log(&run.output, LOG))
        };
        let first = (!class.needs_a_test()).then(|| of_run("check", self.run));
        let earlier = self.earlier.map(|setback| match setback {
            AttemptFeedback::Unverified { run, .. } => {
                of_run("verify of the previous attempt", run)
            }
            AttemptFeedback::Rejected(why) => {
                step("gate of the previous attempt", self.fence.around(why, LOG))
            }
        });
        first.into_iter().chain(earlier)
    }

    /// A failure that the sender reported. Its command is left out, since an adapter would run it.
    fn their_failure(&self, failure: &CiFailure) -> CiFailure {
        let is_known = matches!(&*failure.kind, "actions" | "pages");
        CiFailure {
            kind: if is_known { &failure.kind } else { "run-step" }.to_owned(),
            name: self.label(&failure.name, NAME),
            conclusion: self.label(&failure.conclusion, NAME),
            command: None,
            log_tail: (failure.log_tail.as_ref()).map(|log| self.fence.around_log(log, LOG)),
            url: self.link(&failure.url),
        }
    }

    fn signal(&self, signal: &Signal) -> Signal {
        Signal {
            source: self.label(&signal.source, SOURCE),
            title: self.label(&signal.title, NAME),
            detail: self.fence.around(&signal.detail, TEXT),
            url: self.link(&signal.url),
            count: signal.count.filter(|count| count.is_finite()),
            ..Signal::default()
        }
    }

    fn chapter(&self, chapter: &Chapter) -> Chapter {
        Chapter {
            name: self.label(&chapter.name, NAME),
            narrative: (chapter.narrative.as_ref()).map(|text| self.fence.around(text, LOG)),
            replay_uri: self.link(&chapter.replay_uri),
            key_screenshot_uri: self.link(&chapter.key_screenshot_uri),
            failure_kind: None,
            ..chapter.clone()
        }
    }

    /// Untrusted text for a field that is too short to hold a fence.
    fn label(&self, text: &str, max: usize) -> String {
        start_of(&one_line(&self.fence.clear(text), usize::MAX), max).to_owned()
    }

    /// The URL, if it is one. Any other text would reach the fixer without a fence.
    fn link(&self, url: &Option<String>) -> Option<String> {
        let url = self.label(url.as_ref()?, URL);
        (url.contains("://") && !url.contains(char::is_whitespace)).then_some(url)
    }

    fn range(&self, background: &Background) -> SuspectRef {
        let found =
            (background.correlation).and_then(|it| Some((it.range.clone()?, it.confidence)));
        // With no green commit known, the range says only where the failure was seen.
        let here = (self.incident.base.clone(), self.incident.base.clone());
        let (range, confidence) = found.unzip();
        let (base, head) = range.unwrap_or(here);
        SuspectRef {
            base,
            head,
            confidence,
            advisory: Some(confidence.is_none_or(|share| share < MIN_CONFIDENCE)),
        }
    }

    /// Adapters trust this field, so any text in it that the host did not write is fenced.
    fn diagnosis(&self, background: &Background) -> Option<Diagnosis> {
        let memory = background.memory;
        let advice = (background.hint.map(str::to_owned)).or_else(|| background.advice());
        let grounds = background.correlation.map(|found| &found.grounds);
        if memory.is_none() && grounds.is_none() && advice.is_none() {
            return None;
        }
        let mut diagnosis = grounds.map_or(String::new(), |it| self.label(it, PATH) + "\n");
        if let Some(memory) = memory {
            diagnosis += &self
                .fence
                .around(&memory.account(), TEXT - units(&diagnosis));
        }
        let headline = memory.map(|memory| self.label(&memory.headline(), TEXT));
        Some(Diagnosis {
            title: headline.unwrap_or("a failure that has had no heal before".to_owned()),
            area: background.class().name().to_owned(),
            diagnosis: diagnosis.trim_end().to_owned(),
            suggested_fix: advice.map_or(String::new(), |text| self.fence.around(&text, TEXT)),
        })
    }
}

fn repro(command: Option<String>, background: &Background) -> Repro {
    let class = background.class();
    let notes = (background.notes).map(|notes| format!("The operator's notes:\n{notes}"));
    let parts = [
        command.is_none().then_some(TOO_LONG),
        class.needs_a_test().then_some(TEST_FIRST),
        notes.as_deref(),
    ];
    let note = parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
    let is_command = command.is_some() && class != Class::Application;
    Repro {
        kind: if is_command { "command" } else { "derived" }.to_owned(),
        command,
        note: (!note.is_empty()).then(|| start_of(&note, TEXT).to_owned()),
    }
}
