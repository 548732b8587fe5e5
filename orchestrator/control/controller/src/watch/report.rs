//! What the configuration makes of a report: whether it is wanted, and the failure that it is.

use super::Watcher;
use healhost_base::Result;
use healhost_config::{Repo, SignalSource};
use healhost_domain::intake::{Class, Document};
use healhost_domain::watch::{Failure, Incident, Reported};
use healhost_pipeline::heal::{Provenance, Report, reported_log};

/// The source of what is dispatched.
pub const DISPATCH: &str = "dispatch";

impl Watcher<'_> {
    /// The table of a door, if that is still configured, and for this repository.
    pub(super) fn source_of(&self, door: &str, repo: &str) -> Option<&SignalSource> {
        let mut sources = self.config.sources.iter();
        sources.find(|it| it.door() == door && it.repo.as_deref() == Some(repo))
    }

    /// Why nothing of this class from this door is healed, not even by the sweep.
    pub(super) fn why_unwanted(&self, repo: &Repo, door: &str, class: Class) -> Option<String> {
        if door != DISPATCH {
            let source = self.source_of(door, &repo.name);
            let is_wanted = source.is_some_and(|source| source.escalate || source.sweep);
            return (!is_wanted).then(|| "its source does not have `escalate`".to_owned());
        }
        let why = format!(
            "the class {} is not in the repository's `dispatch`",
            class.name()
        );
        (!repo.dispatch.contains(&class)).then_some(why)
    }

    /// The failure that a report stands for, or why it can have no heal.
    pub(super) fn failure_of(
        &self,
        repo: &Repo,
        (door, fingerprint): (&str, &str),
        title: &str,
        document: &Document,
    ) -> std::result::Result<Failure, String> {
        let (class, never) = (document.class, document.why_never_healed());
        (self
            .why_unwanted(repo, door, class)
            .or(never.map(str::to_owned)))
        .map_or(Ok(()), Err)?;
        let chain = self.chains[&repo.fixers[..]].as_ref();
        let fixers = &chain.map_err(Clone::clone)?.fixers;
        if class.needs_a_test() && !fixers.iter().any(|fixer| fixer.can_write_tests()) {
            return Err("none of the repository's fixers can write a regression test".to_owned());
        }
        let source = self.source_of(door, &repo.name);
        let preferred = source.and_then(|source| source.check.as_deref());
        let (check, command) = repo.check_for_report(document, preferred)?;
        let name = command.as_ref().map(|command| check.running(command).name);
        let mut failure = Failure {
            check: name.unwrap_or(check.name.clone()),
            jobs: vec![door.to_owned()],
            reported: Some(Reported {
                class,
                source: door.to_owned(),
                fingerprint: fingerprint.to_owned(),
                title: title.to_owned(),
                is_unpolled: command.is_some() || check.jobs.is_empty(),
                command: command.map(|command| (command, check.name.clone())),
            }),
            ..Failure::default()
        };
        if class.needs_a_test() {
            failure.fingerprint = Some(fingerprint.to_owned());
        } else if let Some(digest) = reported_log(document, &self.forge.secrets()) {
            failure.url = document.url().map(str::to_owned);
            failure.environment = digest.environment_cause();
            (failure.fingerprint, failure.log) = (Some(digest.fingerprint), digest.text);
        }
        Ok(failure)
    }

    /// Why a case that waits can have no heal any more, after a reload or a restore.
    pub(super) fn why_withdrawn(&self, repo: &Repo, case: &Incident) -> Result<Option<String>> {
        let Some(reported) = &case.failure.reported else {
            return Ok(None);
        };
        let lends = |name: &String| repo.check(name).is_some_and(|it| it.runs_any_command);
        let is_lost = || -> Result<bool> {
            let inbox = self.inbox_if_any()?;
            let held = inbox.map(|inbox| inbox.held(&reported.fingerprint));
            Ok(held.transpose()?.flatten().is_none())
        };
        Ok(match &reported.command {
            Some((_, name)) if !lends(name) => Some(format!(
                "the check {name:?} no longer has `runs_any_command`"
            )),
            _ if case.needs_a_test() && case.resume.is_none() && is_lost()? => {
                Some("its report is no longer held".to_owned())
            }
            _ => self.why_unwanted(repo, &reported.source, reported.class),
        })
    }

    /// What a heal is told of a case's report.
    pub(super) fn report_of(&self, case: &Incident) -> Result<Option<Report>> {
        let Some(reported) = &case.failure.reported else {
            return Ok(None);
        };
        let mut report = Report::bare(Provenance {
            class: reported.class,
            source: reported.source.clone(),
            fingerprint: reported.fingerprint.clone(),
        });
        report.chose_the_command = reported.command.is_some();
        if let Some(inbox) = self.inbox_if_any()?
            && let Some(document) = inbox.document(&reported.fingerprint)?
        {
            report.document = document;
            report.correlation = (inbox.held(&reported.fingerprint)?).and_then(|it| it.correlation);
        }
        Ok(Some(report))
    }
}
