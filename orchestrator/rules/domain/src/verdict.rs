//! What the end of a command means.

use healhost_base::text::one_line;
use healhost_protocol::{Exit, Limit};
use healhost_secrets::scrub;
use serde::{Deserialize, Serialize};

/// What a command was run for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    Checkout,
    Setup,
    Build,
    Service,
    Check,
    Fixer,
}

/// One finished command.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    pub purpose: Purpose,
    pub exit: Exit,
    pub timeout_secs: u64,
    pub duration_ms: u64,
    /// Standard output and error, interleaved, with the middle of a long output cut. Untrusted.
    pub output: String,
}

/// What a run on the unpatched commit shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reproduction {
    Green,
    /// Red in a way that a change to the code could mend. A broken build and a hang both count.
    Red,
    /// Red for want of a tool or a resource.
    Environment,
}

impl Run {
    pub fn passed(&self) -> bool {
        self.exit.passed()
    }

    pub fn timed_out(&self) -> bool {
        self.exit.limit == Some(Limit::Time)
    }

    /// Whether the shell could not find or execute a command.
    pub fn could_not_start_a_command(&self) -> bool {
        self.purpose != Purpose::Service
            && matches!((self.exit.limit, self.exit.code), (None, Some(126 | 127)))
    }

    pub fn reproduction(&self) -> Reproduction {
        match (self.exit.limit, self.exit.code) {
            (None, Some(0)) => Reproduction::Green,
            _ if self.purpose == Purpose::Service => Reproduction::Environment,
            (Some(Limit::Time), _) => Reproduction::Red,
            (Some(_), _) | (None, Some(126 | 127)) => Reproduction::Environment,
            (None, _) => Reproduction::Red,
        }
    }

    /// A clause such as "the check exited 1", naming the setting behind any limit that was met.
    pub fn describe(&self) -> String {
        let subject = match self.purpose {
            Purpose::Checkout => "the checkout",
            Purpose::Setup => "setup",
            Purpose::Build => "the build",
            Purpose::Service => "the wait for a service",
            Purpose::Check => "the check",
            Purpose::Fixer => "the fixer",
        };
        let predicate = match (self.exit.limit, self.exit.code) {
            (Some(Limit::Time), _) => format!("timed out after {} s", self.timeout_secs),
            (Some(Limit::Output), _) => "wrote more output than `limits.output_mib` allows".into(),
            (Some(Limit::Processes), _) => {
                "started more processes than `limits.processes` allows".into()
            }
            (Some(Limit::Memory), _) => "ran out of memory (`sandbox.memory_mib`)".into(),
            (Some(Limit::Disk), _) => "filled its disk (`sandbox.disk_mib`)".into(),
            (None, Some(0)) => "passed".into(),
            (None, Some(126)) => "exited 126, since a command could not be executed".into(),
            (None, Some(127)) => "exited 127, since a command was not found".into(),
            (None, Some(code)) => format!("exited {code}"),
            (None, None) => "was killed by a signal".into(),
        };
        format!("{subject} {predicate}")
    }

    /// [`Run::describe`], with the last line of output unless a limit is the better explanation.
    pub fn explain(&self) -> String {
        let ending = self.scrubbed_ending();
        let last = ending.lines().rfind(|line| !line.trim().is_empty());
        match last.filter(|_| self.exit.limit.is_none() || self.purpose == Purpose::Service) {
            Some(line) => {
                let line = one_line(line.trim_matches(['=', '-', ' ']), 160);
                format!("{} ({line})", self.describe())
            }
            None => self.describe(),
        }
    }

    /// The last lines of output. They are scrubbed together, since a private key has many.
    fn scrubbed_ending(&self) -> String {
        const LINES: usize = 120;
        let last = self.output.trim_end().lines().rev().take(LINES);
        let mut lines: Vec<_> = last.map(|line| one_line(line, usize::MAX)).collect();
        lines.reverse();
        scrub(&lines.join("\n"), &[])
    }
}
