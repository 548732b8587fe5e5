//! The lines that explain a log's failure.
//!
//! ```text
//! bytes → encoding → lines → steps, signal ┬→ store → worth → render, suspects
//!                                          └→ evidence: class, environment, statements → identity
//! ```
//!
//! Only `render` knows the budget, so nothing but the text depends on it.

mod class;
mod clean;
mod encoding;
mod environment;
mod evidence;
mod front;
mod gist;
mod identity;
mod lines;
mod notes;
mod render;
mod rules;
mod score;
mod signal;
mod statements;
mod steps;
mod store;
mod suspects;
mod table;
mod tandem;

pub use class::{Class, Environment};
pub use gist::gist;

use crate::results::Results;
use evidence::Evidence;
use front::{Front, said_in};
use healhost_secrets::scrub;
use identity::{Identity, share_a_test};
use render::{render, shorten};
use signal::{Kind, kind_of, may_matter};
use statements::Statements;
use steps::{Role, Steps};
use store::{Line, Store};

/// The most bytes that are worked on at once, so that a caller's chunk is never copied whole.
const CHUNK: usize = 64 << 10;
/// The most characters of a step's name, or of a line that is quoted.
const QUOTE: usize = 200;
/// How many failed steps, beside the one that is blamed, another run is compared with.
const RIVALS: usize = 4;

/// Reads a log as it comes, in bounded memory.
#[derive(Debug)]
pub struct Digester {
    front: Front,
    reading: Reading,
}

impl Digester {
    pub fn new(max_chars: usize) -> Self {
        Self {
            front: Front::default(),
            reading: Reading {
                max_chars,
                whole: Some(String::new()),
                ..Reading::default()
            },
        }
    }

    /// Also removes these secrets, whatever their shape, before any cut could halve one.
    #[must_use]
    pub fn hiding(mut self, secrets: &[String]) -> Self {
        self.front.splitter.secrets = secrets.to_vec();
        self.reading.store.secrets = secrets.to_vec();
        self
    }

    pub fn push(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(CHUNK) {
            self.front.push(chunk, |line| self.reading.line(line));
        }
    }

    pub fn finish(mut self) -> Digest {
        self.front.flush(|line| self.reading.line(line));
        (self.reading).finish(self.front.tests.finish(), &self.front.splitter.secrets)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Digest {
    pub text: String,
    pub failed_step: Option<String>,
    /// The names in it are not scrubbed, so that they compare with those of another run.
    pub tests: Results,
    pub suspect_files: Vec<String>,
    pub class: Class,
    pub fingerprint: String,
    /// The line that shows a fault of the environment.
    fault: Option<String>,
    identity: Identity,
    rivals: Vec<Identity>,
}

impl Digest {
    /// The digest of a log that is at hand whole.
    pub fn of(log: &[u8], max_chars: usize) -> Self {
        let mut digester = Digester::new(max_chars);
        digester.push(log);
        digester.finish()
    }

    /// A clause with the cause and the line that shows it, if that is surely not in the code.
    pub fn environment_cause(&self) -> Option<String> {
        let (kind, line) = self.class.environment().zip(self.fault.as_ref())?;
        Some(format!("{}: {line}", kind.clause()))
    }

    /// False only if both say how they failed, and nothing of that is the same.
    pub fn could_be_same_failure(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.tests.failed(), other.tests.failed());
        let tests = (!ours.is_empty() && !theirs.is_empty()).then(|| share_a_test(&ours, &theirs));
        let causes = self.identity.shares_a_cause(&other.identity);
        let is_rival = |one: &Self, other: &Self| {
            (one.rivals.iter()).any(|rival| rival.shares_a_cause(&other.identity) == Some(true))
        };
        self.fingerprint == other.fingerprint
            || is_rival(self, other)
            || is_rival(other, self)
            || (tests, causes) == (None, None)
            || tests == Some(true)
            || causes == Some(true)
    }
}

/// All that is known of the lines so far.
#[derive(Debug, Default)]
struct Reading {
    max_chars: usize,
    /// Every line, for as long as they might fit.
    whole: Option<String>,
    steps: Steps,
    store: Store,
    evidence: Evidence,
    /// That of the step to blame or, until one has failed, of the latest that told of an error.
    blamed: Option<Evidence>,
    /// The other steps that failed. A log does not say which of them had `continue-on-error`.
    rivals: Vec<Statements>,
    a_rival_faults_code: bool,
}

impl Reading {
    fn line(&mut self, line: &str) {
        // A character has at most four bytes.
        (self.whole).take_if(|whole| (whole.len() + line.len()) / 4 > self.max_chars);
        if let Some(whole) = &mut self.whole {
            whole.extend([line, "\n"]);
        }
        let said = said_in(line);
        if line.is_empty() {
            return;
        }
        if self.steps.ends_before(line) {
            self.end_step(false);
        }
        let kind = match self.steps.read(line) {
            Role::Hidden => return,
            Role::Own(kind) => Some(kind),
            Role::Annotation => Some(match kind_of(said) {
                kind if kind.weight() > 0.5 => kind,
                _ => Kind::Error,
            }),
            Role::Output => {
                let is_wanted =
                    self.store.wants_next() || self.evidence.wants(self.store.count + 1);
                (is_wanted || may_matter(line)).then(|| kind_of(line))
            }
        };
        let kind = kind.map(|kind| self.evidence.kind_in_context(said, kind));
        self.store.offer(line, kind, &self.steps);
        let Some(kind) = kind else { return };
        self.evidence.read(said, kind, self.store.count);
        for note in self.evidence.notes.read(said, kind, self.store.count) {
            self.store.promote(note.number);
            self.evidence.read(&note.text, Kind::Cause, note.number);
        }
    }

    fn end_step(&mut self, is_last: bool) {
        let is_open = self.steps.failed.is_empty();
        if self.steps.has_failed || is_last && is_open {
            self.store.keep_tail(&self.steps);
        }
        self.store.end_step();
        let mut evidence = std::mem::take(&mut self.evidence);
        evidence.end = self.store.count;
        let has_failed = self.steps.has_failed;
        let is_vague = !(self.blamed.as_ref()).is_some_and(|blamed| blamed.faults_code);
        let says_more = self.steps.is_script && evidence.faults_code && is_vague;
        let takes_blame = has_failed && (is_open || self.steps.went_on || says_more);
        self.steps.end(takes_blame);
        if is_open {
            if has_failed
                || evidence.statements.tells_of_failure
                || is_last && self.blamed.is_none()
            {
                self.blamed = Some(evidence);
            }
        } else if takes_blame {
            let forgiven = self.blamed.replace(evidence);
            self.rivals.extend(forgiven.map(|step| step.statements));
        } else if has_failed {
            self.a_rival_faults_code |= evidence.faults_code;
            self.rivals.push(evidence.statements);
        }
        self.rivals.truncate(RIVALS);
    }

    fn finish(mut self, tests: Results, secrets: &[String]) -> Digest {
        self.end_step(true);
        let evidence = self.blamed.unwrap_or_default();
        let (count, lines) = (self.store.count, self.store.into_lines());
        let failed: Vec<_> = self.steps.failed.iter().map(|step| step.index).collect();
        let worth = score::appraise(&lines, &failed);
        let whole = self.whole.map(|whole| scrub_lines(&whole, secrets));
        let quote = |line: &str| shorten(scrub(line, secrets).trim(), QUOTE);

        let names = tests.failed();
        let failures = (tests.counts().map_or(0, |counts| counts.failed)).max(names.len() as u64);
        let class = evidence.class(failures > 0);
        let fault = evidence.inquiry.verdict(failures, evidence.end);
        let fault = fault.filter(|_| !self.a_rival_faults_code);
        let ending = last_words(&lines, evidence.end);
        let identity = evidence.statements.into_identity();
        Digest {
            text: (whole.filter(|whole| whole.chars().count() <= self.max_chars))
                .unwrap_or_else(|| render(&lines, &worth, count, self.max_chars, secrets)),
            failed_step: (self.steps.failed.first()).and_then(|s| s.name.as_deref().map(quote)),
            suspect_files: suspects::suspects(&lines, &worth, secrets),
            class: fault.as_ref().map_or(class, |f| Class::Environment(f.0)),
            fingerprint: identity.fingerprint(&names, &ending),
            fault: fault.map(|(_, line)| quote(&line)),
            identity,
            rivals: (self.rivals.into_iter().map(Statements::into_identity)).collect(),
            tests,
        }
    }
}

/// One by one, since the title of a key whose body is gone would take all that follows with it.
fn scrub_lines(text: &str, secrets: &[String]) -> String {
    text.lines()
        .map(|line| scrub(line, secrets) + "\n")
        .collect()
}

fn last_words(lines: &[Line], end: u64) -> Vec<&str> {
    let earlier = lines.iter().rev().skip_while(|line| line.number > end);
    let step = earlier.clone().next().map(|line| line.step);
    let own = earlier.take_while(|line| Some(line.step) == step);
    own.take(5).map(|line| &*line.text).collect()
}
