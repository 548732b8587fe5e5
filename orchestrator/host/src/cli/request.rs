//! Joins the command line and the configuration into a request.

use super::arguments::{Fixers, Target};
use crate::config::{CommandFixer, Config, load_policy};
use crate::mirror::Source;
use crate::pipeline::{Fixer, FixerKind, Remedy, Request};
use healhost_core::Check;
use healhost_sandbox::{Error, Result};

pub fn request(target: &Target, remedy: Remedy, config: &Config) -> Result<Request> {
    require_command("--check", &target.check)?;
    Ok(Request {
        source: Source::parse(&target.repo)?,
        revision: target.rev.clone(),
        check: Check {
            run: target.check.clone(),
            setup: target.setup.clone(),
            build: target.build.clone(),
            timeout_secs: target.timeout.unwrap_or(config.limits.timeout),
        },
        image: target.image.clone(),
        policy: load_policy(&target.policy)?,
        limits: config.limits,
        remedy,
    })
}

/// `timeout` is the command line's, which bounds a command that is a fixer too.
pub fn fixers(given: &Fixers, timeout: Option<u64>, config: &Config) -> Result<Remedy> {
    let limit = config.limits.fixer_timeout;
    let revert = || Fixer {
        kind: FixerKind::Revert {
            max_commits: config.revert.max_commits,
        },
        timeout_secs: limit,
    };
    let command = |command: CommandFixer| Fixer {
        kind: FixerKind::Command(command),
        timeout_secs: timeout.unwrap_or(limit),
    };
    let mut fixers = Vec::new();
    for name in &given.names {
        fixers.push(
            match config.fixers.iter().find(|fixer| fixer.name == *name) {
                Some(configured) => command(configured.clone()),
                None if name == "revert" => revert(),
                None => {
                    let others: String = config
                        .fixers
                        .iter()
                        .map(|f| format!(", {}", f.name))
                        .collect();
                    let known = format!("the fixers are: revert{others}");
                    return Err(Error::Unusable(format!(
                        "there is no fixer {name:?}; {known}"
                    )));
                }
            },
        );
    }
    if let Some(run) = &given.command {
        require_command("--fixer-cmd", run)?;
        fixers.push(command(CommandFixer {
            name: "command".to_owned(),
            run: run.clone(),
            formatter: given.formatter,
        }));
    }
    if fixers.is_empty() {
        fixers.push(revert());
    }
    Ok(Remedy::Fixers(fixers))
}

/// An unset shell variable gives an empty command, which would pass.
fn require_command(flag: &str, command: &str) -> Result<()> {
    match command.trim().is_empty() {
        true => Err(Error::Unusable(format!("{flag} is empty"))),
        false => Ok(()),
    }
}
