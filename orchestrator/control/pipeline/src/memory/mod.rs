//! Finds the earlier heals of a failure.

mod lineage;
#[cfg(test)]
mod tests;

use healhost_base::Result;
use healhost_domain::Outcome;
use healhost_domain::intake::Class;
use healhost_domain::memory::{Earlier, Fate, Memory};
use healhost_domain::watch::{OfferState, RepoState};
use healhost_git::Git;
use healhost_git::mirror::Mirror;
use healhost_ledger::Ledger;
use healhost_ledger::db::history::HealHistory;
use lineage::Lineage;
use std::time::Duration;

const MAX_HEALS: usize = 50;
/// Of the later heals that found the check green.
const MAX_GREENS: usize = 3;
/// For all questions to git. After it, the ledger's word alone counts.
const GIT_TIMEOUT: Duration = Duration::from_secs(30);

/// The heal's failure has been named in the ledger, and its base is the mirror's commit.
pub async fn recall(ledger: &Ledger, heal: &str, mirror: &Mirror) -> Result<Option<Memory>> {
    let (histories, repo_state) = ledger.histories_before(heal, MAX_HEALS)?;
    let class = ledger.class_of(heal)?;
    let recall = Recall {
        ledger,
        lineage: Lineage(mirror),
        is_reported: [Class::Application, Class::Demo]
            .iter()
            .any(|it| class.as_deref() == Some(it.name())),
    };
    let deadline = tokio::time::Instant::now() + GIT_TIMEOUT;
    let mut all = Vec::new();
    for history in histories.iter().rev() {
        let is_void = history.outcome == Outcome::Error && history.attempts.is_empty();
        let is_own = (repo_state.as_ref())
            .is_some_and(|repo_state| goes_on_with(repo_state, heal, &history.id));
        if !(history.is_repeat || is_void || is_own) {
            let mut earlier = as_recorded(history);
            let examined = tokio::time::timeout_at(deadline, recall.examine(history, &mut earlier));
            examined.await.unwrap_or(Ok(()))?;
            all.push(earlier);
        }
    }
    Ok(Memory::of(all))
}

/// Whether `heal` only takes up the patch of `earlier`: after a crash, or on a base that moved.
fn goes_on_with(repo_state: &RepoState, heal: &str, earlier: &str) -> bool {
    match repo_state
        .incidents
        .iter()
        .find(|incident| incident.heal() == Some(heal))
    {
        Some(incident) => incident.resume.as_deref() == Some(earlier),
        None => repo_state
            .offer(earlier)
            .is_some_and(|offer| offer.state == OfferState::Approved),
    }
}

fn as_recorded(history: &HealHistory) -> Earlier {
    // A flake is green by turns, with nothing mended.
    let was_red = !matches!(history.outcome, Outcome::Flaky | Outcome::Environment);
    Earlier {
        id: history.id.clone(),
        date: history.started_at.get(..10).unwrap_or_default().to_owned(),
        outcome: history.outcome,
        reason: history.reason.clone(),
        attempts: history
            .attempts
            .iter()
            .map(|(attempt, _)| attempt.clone())
            .collect(),
        files: Vec::new(),
        fate: history.fate.or(history.tree.as_ref().map(|_| Fate::Unused)),
        was_mended: history.was_green && was_red,
    }
}

struct Recall<'a> {
    ledger: &'a Ledger,
    lineage: Lineage<'a>,
    /// The failure is one that no check shows.
    is_reported: bool,
}

impl Recall<'_> {
    /// Adds what the patch's file and the base's history show.
    async fn examine(&self, history: &HealHistory, earlier: &mut Earlier) -> Result<()> {
        // Retention removes a heal's files long before its record.
        let patch =
            (history.patch.as_ref()).and_then(|it| std::fs::read(self.ledger.root().join(it)).ok());
        if let Some(patch) = &patch {
            earlier.files = files_in(patch).await?;
        }
        let lineage = &self.lineage;
        let mut merge = history.merge_commit.clone();
        if let (Some(tree), None) = (&history.tree, history.fate) {
            let change = patch.as_deref().map(|patch| (patch, &earlier.files[..]));
            merge = lineage.find_fix(&history.base, tree, change).await?;
            if let Some(commit) = &merge {
                let is_reverted = lineage.reverts(commit).await?;
                earlier.fate = Some(if is_reverted {
                    Fate::Reverted
                } else {
                    Fate::Merged
                });
            }
        }
        if history.tree.is_some() && matches!(earlier.fate, Some(Fate::Merged | Fate::Reverted)) {
            earlier.was_mended |= match &merge {
                // A check that is red on the merge itself never went green.
                Some(commit) if *commit == lineage.0.commit => self.is_reported,
                Some(commit) => lineage.lies_between(&history.base, commit).await?,
                None => history.base != lineage.0.commit,
            };
        }
        let was_red = history.tree.is_some() || !history.attempts.is_empty();
        if was_red && !self.is_reported && !earlier.was_mended {
            for green in self.ledger.green_bases_after(history, MAX_GREENS)? {
                earlier.was_mended |= lineage.lies_between(&history.base, &green).await?;
            }
        }
        Ok(())
    }
}

async fn files_in(patch: &[u8]) -> Result<Vec<String>> {
    let counts = Git::nowhere().args(["apply", "--numstat", "-z"]);
    let counts = counts.attempt(patch).await?.unwrap_or_default();
    let paths = healhost_git::command::fields(&counts)
        .filter_map(|line| line.splitn(3, |byte| *byte == b'\t').nth(2));
    Ok(paths
        .map(|path| String::from_utf8_lossy(path).into_owned())
        .collect())
}
