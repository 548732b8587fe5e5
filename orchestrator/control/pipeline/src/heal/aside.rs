//! Work on another check or another commit, as part of a heal and under its id.

use super::catch_up::{CatchUp, Position};
use super::measure::Subject;
use super::prepare::Loan;
use super::workspace::Workspace;
use super::{Heal, Input, Prepared, Request, Step, Stop, fresh_vms};
use healhost_base::{Context, Error, Result};
use healhost_domain::Outcome;
use healhost_git::command::short;
use healhost_git::mirror::Mirror;
use healhost_ledger::layout::MIRRORS;
use std::path::Path;
use tempfile::TempDir;

impl Heal<'_> {
    pub(super) fn new_scratch(&self) -> Result<TempDir> {
        tempfile::tempdir_in(self.scratch).context("create a directory")
    }

    /// This heal, as it would be for `request` on the commit of `mirror`. It changes no state.
    pub(super) async fn aside<'a>(
        &'a self,
        request: &'a Request,
        mirror: Mirror,
        scratch: &'a Path,
    ) -> Result<Heal<'a>> {
        let store = &self.state.store;
        let note = |line: &str| self.progress.note(line);
        self.sandbox.provide_image(&request.image, &note).await?;
        Ok(Heal {
            id: self.id.clone(),
            request,
            input: Input::at(mirror, request, &store.directory(MIRRORS)?, scratch).await?,
            sandbox: self.sandbox.with_machine(request.machine),
            outputs: self.outputs.clone(),
            scratch,
            is_aside: true,
            ..*self
        })
    }

    /// Setup has a network, so it never runs on a commit that holds an unmerged patch of ours. The
    /// layer is that of `commit`, which holds none, and each restore is sent the rest.
    pub(super) async fn borrow_layer(&self, commit: &str) -> Step<Prepared> {
        let (scratch, own) = (self.new_scratch()?, &self.input.mirror);
        let mirror = Mirror {
            commit: commit.to_owned(),
            ..own.clone()
        };
        let earlier = self.aside(self.request, mirror, scratch.path()).await?;
        let mut prepared = earlier.own_layer(None).await?;
        let wanted = Position::of(own).await?;
        prepared.catch_up = CatchUp::between(own, &prepared.position, &wanted).await?;
        if prepared.catch_up.is_none() {
            let reason = format!("the layer of {} is too far behind", short(commit));
            return Err(Stop::new(Outcome::Environment, reason));
        }
        let differences = self.differences_since(commit).await?;
        let doubt = self
            .try_repeating(&prepared, &differences)
            .await?
            .map(|path| format!("{path:?} has changed since setup ran, on {}", short(commit)));
        prepared.loan = Some(Loan { differences, doubt });
        Ok(prepared)
    }

    /// Repeats, in a new restore of a borrowed layer, the setup that the later commits outdate.
    pub(super) async fn renew_borrowed_layer(
        &self,
        prepared: &Prepared,
        workspace: &mut Workspace<'_>,
    ) -> Result<()> {
        let Some(loan) = &prepared.loan else {
            return Ok(());
        };
        let base = &self.input.incident.base;
        let failure = self.repeat_setup(prepared, workspace, &loan.differences, base);
        (failure.await?).map_or(Ok(()), |run| Err(Error::Declined(run.explain())))
    }

    /// CI tests a pull request merged with its base, so a green head may not be a flake.
    pub(super) async fn try_the_merge(&self) -> Step<()> {
        let Some((revision, base)) = self.request.watched.as_ref().and_then(|w| w.merge.as_ref())
        else {
            return Ok(());
        };
        let (scratch, mirrors) = (self.new_scratch()?, self.state.store.directory(MIRRORS)?);
        let mirror = match Mirror::fetch(&mirrors, &self.request.source, revision).await {
            Err(Error::InvalidInput(_)) => return Ok(()),
            mirror => mirror?,
        };
        let merged = self.aside(self.request, mirror, scratch.path()).await?;
        let (prepared, mut failure) = (merged.prepare(None).await?, String::new());
        for _ in 0..self.request.runs {
            let run = merged.try_out(&prepared, None, Subject::Merge).await?.run;
            if run.passed() {
                return Ok(());
            }
            failure = run.explain();
        }
        let vms = fresh_vms(self.request.runs);
        let reason = format!(
            "the pull request is red only when merged with {base}: its head passed in {vms}, but on \
             the merge {failure}; merge {base} into it"
        );
        Err(Stop::new(Outcome::NeedsHuman, reason))
    }
}
