//! The progress of a long command: one log line for each finished step, and a spinner on a terminal.

use healhost_base::text::one_line;
use healhost_secrets::scrub;
use indicatif::{ProgressBar, ProgressStyle};
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const MAX_WIDTH: usize = 400;
/// A job can print any number of lines that look like the start of a step.
const MAX_STEPS: usize = 100;

pub struct Progress {
    spinner: ProgressBar,
    /// The last step to begin.
    step: Mutex<Step>,
}

#[derive(Clone, Copy)]
struct Step {
    name: &'static str,
    began: Instant,
}

/// Standard error, with the spinner moved out of the way of each line.
pub struct Stderr(ProgressBar);

impl Default for Progress {
    fn default() -> Self {
        let style = ProgressStyle::with_template("{prefix:10} {elapsed:>6} {spinner} {wide_msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner());
        Self {
            spinner: ProgressBar::new_spinner().with_style(style),
            step: Mutex::new(Step {
                name: "",
                began: Instant::now(),
            }),
        }
    }
}

impl Progress {
    /// Where log lines must go while the spinner may be turning.
    pub fn stderr(&self) -> impl Fn() -> Stderr + use<> {
        let spinner = self.spinner.clone();
        move || Stderr(spinner.clone())
    }

    /// Starts a step. Only a terminal shows `activity`.
    pub fn begin(&self, name: &'static str, activity: &str) {
        tracing::debug!(step = name, "{}", one_line(activity, MAX_WIDTH));
        *self.step() = Step {
            name,
            began: Instant::now(),
        };
        self.spinner.reset();
        self.spinner.set_prefix(name);
        self.spinner.set_message(one_line(activity, MAX_WIDTH));
        self.spinner.enable_steady_tick(Duration::from_millis(120));
    }

    /// Logs something that happened during the running step.
    pub fn note(&self, text: &str) {
        let step = self.step().name;
        tracing::info!(step, "{step:10} {:>8}  {}", "·", one_line(text, MAX_WIDTH));
    }

    /// Takes a CI job's output, and logs each of its steps as it starts.
    pub fn step_follower(&self) -> impl FnMut(&[u8]) + Send {
        let mut left = MAX_STEPS;
        move |output| {
            let lines = output.split(|byte| *byte == b'\n');
            for title in lines
                .filter_map(|line| line.strip_prefix(b"##[group]Run "))
                .take(left)
            {
                self.note(&format!(
                    "  {}",
                    scrub(&String::from_utf8_lossy(title), &[])
                ));
                left -= 1;
            }
        }
    }

    /// Ends the running step, and logs its time and result.
    pub fn end(&self, result: &str) {
        let Step { name: step, began } = *self.step();
        self.clear();
        let seconds = began.elapsed().as_secs_f64();
        tracing::info!(
            step,
            "{step:10} {seconds:>6.1} s  {}",
            one_line(result, MAX_WIDTH)
        );
    }

    pub fn clear(&self) {
        self.spinner.disable_steady_tick();
        self.spinner.finish_and_clear();
    }

    fn step(&self) -> MutexGuard<'_, Step> {
        self.step.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.suspend(|| io::stderr().write(line))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
