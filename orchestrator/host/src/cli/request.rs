//! Joins the command line and the configuration into a request.

use super::arguments::Target;
use crate::config::{Config, load_policy};
use crate::fixer::Fixer;
use crate::gateway::Rules;
use crate::mirror::Source;
use crate::pipeline::{Remedy, Request};
use healhost_core::Check;
use healhost_sandbox::{DEFAULT_IMAGE, Error, Result};
use std::collections::BTreeSet;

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
        image: target.image.clone().unwrap_or_else(|| image_for(&remedy)),
        policy: load_policy(&target.policy)?,
        gateway: Rules::new(&config.gateway, &target.allow_hosts)?.into(),
        limits: config.limits,
        remedy,
    })
}

/// The default image, with the add-on of each preset.
fn image_for(remedy: &Remedy) -> String {
    let fixers = remedy.chain().into_iter().flat_map(|chain| &chain.fixers);
    let presets = fixers.filter_map(Fixer::preset);
    let add_ons: BTreeSet<_> = presets.map(|preset| &*preset.image).collect();
    let parts: Vec<_> = [DEFAULT_IMAGE].into_iter().chain(add_ons).collect();
    parts.join("+")
}

/// An unset shell variable gives an empty command, which would pass.
pub fn require_command(flag: &str, command: &str) -> Result<()> {
    match command.trim().is_empty() {
        true => Err(Error::Unusable(format!("{flag} is empty"))),
        false => Ok(()),
    }
}
