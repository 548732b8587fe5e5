//! Sends `tracing` events to standard error, or to systemd's journal with their fields.

use crate::text::harmless;
use std::fmt;
use std::os::fd::AsFd;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_journald::{Priority, PriorityMappings};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, MakeWriter};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

/// The start of the name of each of the project's crates.
const OWN_TARGETS: &str = "healhost";

/// The target of lines that no `RUST_LOG` hides: notices that a user must see, such as where their
/// code is sent, and the heads of the audit trail.
pub const ALWAYS: &str = "healhost::always";

/// Starts logging. `verbosity` counts `-v`, and `RUST_LOG` can set the level of any crate.
pub fn init(verbosity: u8, stderr: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
    let journal = stderr_is_the_journal().then(journal).flatten();
    let lines = journal.is_none().then(|| {
        let layer = tracing_subscriber::fmt::layer().log_internal_errors(false);
        layer.event_format(Line).with_writer(stderr)
    });
    let filter = filter(verbosity, &std::env::var("RUST_LOG").unwrap_or_default());
    let subscriber = tracing_subscriber::registry().with(filter);
    subscriber.with(journal).with(lines).init();
}

/// Errors are always shown: `RUST_LOG` may have been set for some other program.
fn filter(verbosity: u8, directives: &str) -> Targets {
    let given: Targets = Some(directives)
        .filter(|directives| !directives.is_empty())
        .and_then(|directives| directives.parse().ok())
        .unwrap_or_default();
    let own = match verbosity {
        0 => given.default_level().unwrap_or(Level::INFO.into()),
        1 => Level::DEBUG.into(),
        _ => Level::TRACE.into(),
    };
    // A bare level is for healhost alone, since a library may log headers and bodies.
    let levels = [(OWN_TARGETS.to_owned(), own)].into_iter().chain(given);
    let with_errors = levels.map(|(target, level)| (target, level.max(Level::ERROR.into())));
    Targets::from_iter(with_errors).with_target(ALWAYS, Level::INFO)
}

/// The variable alone does not tell, since a process inherits it even when its output is sent
/// elsewhere.
fn stderr_is_the_journal() -> bool {
    let stream = std::env::var("JOURNAL_STREAM");
    let stderr = rustix::fs::fstat(std::io::stderr().as_fd());
    matches!((stream, stderr), (Ok(stream), Ok(file)) if stream == format!("{}:{}", file.st_dev, file.st_ino))
}

/// A field `repo` becomes `HEALHOST_REPO`.
fn journal() -> Option<tracing_journald::Layer> {
    let priorities = PriorityMappings {
        info: Priority::Informational,
        debug: Priority::Debug,
        ..PriorityMappings::new()
    };
    let layer = tracing_journald::layer().ok()?;
    let layer = layer.with_field_prefix(Some("HEALHOST".into()));
    let layer = layer.with_syslog_identifier("healhost".into());
    Some(layer.with_priority_mappings(priorities))
}

/// The message alone, for a person. A debug event also has its origin and its fields.
struct Line;

impl<S, N> FormatEvent<S, N> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, _: &FmtContext<S, N>, mut out: Writer, event: &Event) -> fmt::Result {
        let origin = event.metadata();
        let is_detail = *origin.level() > Level::INFO;
        let mut line = String::new();
        if is_detail {
            line = format!("{} {}: ", origin.level(), origin.target());
        }
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            if field.name() == "message" {
                line += &format!("{value:?}");
            } else if is_detail {
                line += &format!(" {field}={value:?}");
            }
        });
        writeln!(out, "{}", harmless(&line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_logs_only_when_it_is_named_and_errors_and_notices_are_never_hidden() {
        for (verbosity, directives, target, level, is_shown) in [
            (0, "", "healhost_git", Level::INFO, true),
            (0, "", "healhost_git", Level::DEBUG, false),
            (1, "", "healhost_git", Level::DEBUG, true),
            (2, "", "hyper", Level::ERROR, false),
            (0, "trace", "healhost_git", Level::TRACE, true),
            (0, "trace", "hyper", Level::TRACE, false),
            (0, "hyper=debug", "hyper", Level::DEBUG, true),
            (0, "hyper=debug", "healhost_cli", Level::INFO, true),
            (0, "healhost_git=debug", "healhost_git", Level::DEBUG, true),
            (0, "off", "healhost_cli", Level::ERROR, true),
            (0, "healhost=off", "healhost_cli", Level::ERROR, true),
            (0, "healhost_cli=off", "healhost_cli", Level::ERROR, true),
            (0, "warn", "healhost_cli", Level::INFO, false),
            (0, "off,healhost=off", ALWAYS, Level::INFO, true),
            (0, "a=b=c", "healhost_cli", Level::INFO, true),
        ] {
            let found = filter(verbosity, directives).would_enable(target, &level);
            assert_eq!(found, is_shown, "{verbosity} {directives} {target} {level}");
        }
    }
}
