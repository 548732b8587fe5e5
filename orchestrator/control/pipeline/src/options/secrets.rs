//! Refuses a secret in a command or in `env`, where the ledger, the proof and the guest would get it.

use super::Target;
use crate::fixer::FixerKind;
use crate::heal::Request;
use crate::options::request;
use healhost_base::{Error, Result, secret_file};
use healhost_config::Config;
use healhost_domain::Check;
use healhost_secrets::secret_in;

pub const SAFE_WAY: &str = "take it out: give a registry's secret to [[gateway.credential]] and the \
                        model's to model.key_file, and give tests a placeholder such as `test-key`";

/// Only this request is refused, so that one such check does not stop other repositories' heals.
pub fn refuse_secrets(request: &Request, config: &Config) -> Result<()> {
    let known = [request.secrets(), configured_secrets(config)].concat();
    let mut requests = std::iter::once(request).chain(&request.others);
    let mut fixers = request.remedy.chain().into_iter().flat_map(|it| &it.fixers);
    let found = requests.find_map(|request| in_check(&request.check, &known));
    let found = found.or_else(|| {
        fixers.find_map(|fixer| match &fixer.kind {
            FixerKind::Command(command) => in_fixer(&command.name, &command.run, &known),
            _ => None,
        })
    });
    found.map_or(Ok(()), |clause| {
        Err(Error::InvalidInput(format!(
            "{clause}, which would be stored and could be published; {SAFE_WAY}"
        )))
    })
}

/// For `doctor`: a clause for each configured check and fixer whose heals would be refused.
pub fn secrets_in_commands(config: &Config) -> Vec<String> {
    let known = configured_secrets(config);
    let mut clauses = Vec::new();
    for repo in &config.repos {
        for named in &repo.checks {
            let check = request::check(&Target::default(), named, config);
            clauses.extend(in_check(&check, &known).map(|it| format!("{}: {it}", repo.name)));
        }
    }
    let fixers = config.fixers.iter();
    clauses.extend(fixers.filter_map(|fixer| in_fixer(&fixer.name, &fixer.run, &known)));
    clauses
}

fn in_check(check: &Check, known: &[String]) -> Option<String> {
    let clause = check.first_secret(known)?;
    Some(match &check.name {
        Some(name) => format!("in the check {name:?}, {clause}"),
        None => format!("in the check, {clause}"),
    })
}

fn in_fixer(name: &str, run: &str, known: &[String]) -> Option<String> {
    let kind = secret_in(run, known)?;
    Some(format!("the command of the fixer {name:?} holds {kind}"))
}

/// A file that cannot be read is reported by whatever needs it.
fn configured_secrets(config: &Config) -> Vec<String> {
    // To read a pipe would take its secret from the one who needs it.
    let files = config.secrets.iter().filter(|(_, path)| path.is_file());
    let secrets = files.filter_map(|(key, path)| secret_file::read(path, key).ok());
    secrets.collect()
}
