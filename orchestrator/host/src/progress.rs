//! Progress on standard error: one line for each finished step, and a spinner on a terminal.

use healhost_core::text::one_line;
use indicatif::{ProgressBar, ProgressStyle};
use std::io::Write;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const WIDEST: usize = 400;

pub struct Progress {
    spinner: ProgressBar,
    /// The running step, and when it began.
    step: Mutex<(&'static str, Instant)>,
}

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{prefix:10} {elapsed:>6} {spinner} {wide_msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner());
        Self {
            spinner: ProgressBar::new_spinner().with_style(style),
            step: Mutex::new(("", Instant::now())),
        }
    }

    /// Starts a step. Only a terminal shows `activity`.
    pub fn begin(&self, step: &'static str, activity: &str) {
        *self.step.lock().unwrap_or_else(PoisonError::into_inner) = (step, Instant::now());
        self.spinner.reset();
        self.spinner.set_prefix(step);
        self.spinner.set_message(one_line(activity, WIDEST));
        self.spinner.enable_steady_tick(Duration::from_millis(120));
    }

    /// Shows something that happened during the running step.
    pub fn note(&self, text: &str) {
        let (step, _) = *self.step.lock().unwrap_or_else(PoisonError::into_inner);
        self.say(&format!("{step:10} {:>8}  {}", "·", one_line(text, WIDEST)));
    }

    /// Ends the running step with its time and result.
    pub fn end(&self, result: &str) {
        let (step, began) = *self.step.lock().unwrap_or_else(PoisonError::into_inner);
        self.clear();
        let seconds = began.elapsed().as_secs_f64();
        self.say(&format!(
            "{step:10} {seconds:>6.1} s  {}",
            one_line(result, WIDEST)
        ));
    }

    pub fn say(&self, line: &str) {
        // A heal goes on when nobody is reading.
        self.spinner
            .suspend(|| drop(writeln!(std::io::stderr(), "{line}")));
    }

    pub fn clear(&self) {
        self.spinner.disable_steady_tick();
        self.spinner.finish_and_clear();
    }
}
