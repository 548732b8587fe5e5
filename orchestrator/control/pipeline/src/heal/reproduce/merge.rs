//! Tells a flake from a pull request that is red only when it is merged.

use crate::heal::measure::Subject;
use crate::heal::{Heal, Step, Stop, fresh_vms};
use healhost_base::Error;
use healhost_domain::Outcome;
use healhost_git::mirror::Mirror;
use healhost_ledger::layout::MIRRORS;

impl Heal<'_> {
    /// CI tests a pull request merged with its base, so a green head may not be a flake.
    pub async fn try_the_merge(&self) -> Step<()> {
        let Some((revision, base)) = self.request.watched.as_ref().and_then(|w| w.merge.as_ref())
        else {
            return Ok(());
        };
        let scratch = self.new_scratch()?;
        let mirrors = self.state.store.directory(MIRRORS)?;
        let mirror = match Mirror::fetch(&mirrors, &self.request.source, revision).await {
            Err(Error::InvalidInput(_)) => return Ok(()),
            mirror => mirror?,
        };
        let merged = self.nested(self.request, mirror, scratch.path()).await?;
        let prepared = merged.prepare(Default::default()).await?;
        let mut failure = String::new();
        for _ in 0..self.request.runs {
            let run = prepared.run_base(Subject::Merge).await?.run;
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
