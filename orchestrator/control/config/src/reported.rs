//! Which of a repository's checks a report is measured by.

use super::{NamedCheck, Repo};
use healhost_domain::intake::Document;
use healhost_secrets::{MARK, secret_in};

impl Repo {
    /// The check, and the sender's own command if that takes the place of its `run`. `preferred`
    /// is the name that the report's source gives. A refusal quotes none of the sender's words.
    pub fn check_for_report(
        &self,
        document: &Document,
        preferred: Option<&str>,
    ) -> Result<(&NamedCheck, Option<String>), String> {
        let command = document.command();
        if let Some(named) = command.and_then(|name| self.check(name)) {
            return Ok((named, None));
        }
        let runs_it = |check: &&NamedCheck| command.is_none_or(|run| check.run.trim() == run);
        let jobs = document.ci_failures.iter().map(|failure| &failure.name);
        let hints = preferred.and_then(|name| self.check(name)).into_iter();
        let mut hints = hints.chain(jobs.filter_map(|job| self.check_for_job(job)));
        let fitting: Vec<_> = self.checks.iter().filter(runs_it).collect();
        match (hints.find(runs_it), &fitting[..], command) {
            (Some(check), ..) | (None, &[check], _) => Ok((check, None)),
            // The inbox keeps such a command without its secret.
            (None, [], Some(run)) if run.contains(MARK) || secret_in(run, &[]).is_some() => {
                Err("its command holds a secret, which belongs in [[gateway.credential]]".into())
            }
            (None, [], Some(command)) => {
                let lender = self.checks.iter().find(|check| check.runs_any_command);
                let why = "its command is not the `run` or the name of a configured check, and \
                           none has `runs_any_command`";
                Ok((lender.ok_or(why)?, Some(command.to_owned())))
            }
            (None, ..) => Err("it names no one check, by its command or by a job".to_owned()),
        }
    }
}

impl NamedCheck {
    /// Under a name of its own, so that this check is among those which must stay green.
    pub fn running(&self, command: &str) -> Self {
        let digest = healhost_base::sha256(command.as_bytes());
        Self {
            name: format!("dispatched-{}", &digest[..8]),
            run: command.to_owned(),
            contract: None,
            visual: None,
            ..self.clone()
        }
    }
}
