//! Progress on standard error: one line for each finished step, and a spinner on a terminal.
//! Where standard error is systemd's journal, each line also has fields that say what it is about.

mod journal;
#[cfg(test)]
mod tests;

pub use journal::{Entry, Journal, Level};

use healhost_base::text::one_line;
use indicatif::{ProgressBar, ProgressStyle};
use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const MAX_WIDTH: usize = 400;

pub struct Progress {
    spinner: ProgressBar,
    journal: Option<Journal>,
    subject: Mutex<Subject>,
}

#[derive(Clone)]
struct Subject {
    repo: Option<String>,
    heal: Option<String>,
    /// The last step to begin.
    step: &'static str,
    began: Instant,
    is_in_step: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self::with(Journal::behind_stderr())
    }

    pub fn with(journal: Option<Journal>) -> Self {
        let style = ProgressStyle::with_template("{prefix:10} {elapsed:>6} {spinner} {wide_msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner());
        Self {
            spinner: ProgressBar::new_spinner().with_style(style),
            journal,
            subject: Mutex::new(Subject {
                repo: None,
                heal: None,
                step: "",
                began: Instant::now(),
                is_in_step: false,
            }),
        }
    }

    /// Says what later lines are about.
    pub fn about(&self, repo: Option<&str>, heal: Option<&str>) {
        let mut subject = self.subject();
        subject.is_in_step &= subject.heal.as_deref() == heal;
        (subject.repo, subject.heal) = (repo.map(str::to_owned), heal.map(str::to_owned));
    }

    /// Starts a step. Only a terminal shows `activity`.
    pub fn begin(&self, step: &'static str, activity: &str) {
        let mut subject = self.subject();
        (subject.step, subject.began, subject.is_in_step) = (step, Instant::now(), true);
        self.spinner.reset();
        self.spinner.set_prefix(step);
        self.spinner.set_message(one_line(activity, MAX_WIDTH));
        self.spinner.enable_steady_tick(Duration::from_millis(120));
    }

    /// Shows something that happened during the running step.
    pub fn note(&self, text: &str) {
        let step = self.subject().step;
        self.say(&format!(
            "{step:10} {:>8}  {}",
            "·",
            one_line(text, MAX_WIDTH)
        ));
    }

    /// Ends the running step with its time and result.
    pub fn end(&self, result: &str) {
        let Subject { step, began, .. } = *self.subject();
        self.clear();
        let seconds = began.elapsed().as_secs_f64();
        self.say(&format!(
            "{step:10} {seconds:>6.1} s  {}",
            one_line(result, MAX_WIDTH)
        ));
        self.subject().is_in_step = false;
    }

    pub fn say(&self, line: &str) {
        self.report(Level::Info, None, None, line);
    }

    /// A line with neither `repo` nor `heal` is about whatever [`Self::about`] last named.
    pub fn report(&self, level: Level, repo: Option<&str>, heal: Option<&str>, line: &str) {
        let Some(journal) = &self.journal else {
            // A heal goes on when nobody is reading.
            return (self.spinner).suspend(|| drop(writeln!(std::io::stderr(), "{line}")));
        };
        let subject = self.subject().clone();
        let is_of_subject = match heal {
            Some(_) => heal == subject.heal.as_deref(),
            None => repo.is_none(),
        };
        let subject = Some(&subject).filter(|_| is_of_subject);
        let in_step = subject.filter(|subject| subject.is_in_step);
        let entry = Entry {
            level,
            repo: repo.or(subject.and_then(|subject| subject.repo.as_deref())),
            heal: heal.or(subject.and_then(|subject| subject.heal.as_deref())),
            step: in_step.map(|subject| subject.step),
            line,
        };
        journal.write(&entry, std::io::stderr());
    }

    pub fn clear(&self) {
        self.spinner.disable_steady_tick();
        self.spinner.finish_and_clear();
    }

    fn subject(&self) -> MutexGuard<'_, Subject> {
        self.subject.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
