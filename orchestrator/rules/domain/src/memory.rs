//! What became of the earlier heals of a failure.

use crate::Outcome;
use crate::watch::OfferState;
use healhost_base::text::one_line;

/// The account's length, in characters, and the most heals that share it.
const MAX_ACCOUNT: usize = 1500;
const MAX_TOLD: usize = 4;
const MAX_FILES: usize = 4;

/// That of a failure which has been seen before.
#[derive(Debug, Clone, Default)]
pub struct Memory {
    /// It had been mended, and is back.
    pub is_regression: bool,
    /// The newest first.
    pub earlier: Vec<Earlier>,
}

/// A heal that has ended.
#[derive(Debug, Clone)]
pub struct Earlier {
    pub id: String,
    pub date: String,
    pub outcome: Outcome,
    pub reason: String,
    pub attempts: Vec<Attempt>,
    /// What its patch changed.
    pub files: Vec<String>,
    /// Absent if it had no patch.
    pub fate: Option<Fate>,
    /// The failure went away after it, by its patch or otherwise.
    pub was_mended: bool,
}

/// One run of a fixer, and what followed from it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Attempt {
    /// Absent for a given patch.
    pub fixer: Option<String>,
    /// What it says that it did.
    pub summary: Option<String>,
    /// Why the heal went on to another, or gave up.
    pub setback: Option<String>,
}

/// What became of a patch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It was never offered, and is not known to have been applied.
    Unused,
    Open,
    Merged,
    Reverted,
    Declined,
    Closed,
    Superseded,
}

impl From<OfferState> for Fate {
    fn from(state: OfferState) -> Self {
        use OfferState::*;
        match state {
            Awaiting | Approved | Pushed | Open | Added | Failed => Self::Open,
            Merged => Self::Merged,
            Reverted => Self::Reverted,
            Declined => Self::Declined,
            Closed => Self::Closed,
            Superseded | Conflict => Self::Superseded,
        }
    }
}

impl Fate {
    fn clause(self) -> &'static str {
        match self {
            Self::Unused => "was not applied",
            Self::Open => "is still open",
            Self::Merged => "was merged",
            Self::Reverted => "was merged and then reverted",
            Self::Declined => "was declined",
            Self::Closed => "was closed without a merge",
            Self::Superseded => "was superseded",
        }
    }
}

impl Memory {
    /// `earlier` has the newest first. With none, there is nothing to remember.
    pub fn of(earlier: Vec<Earlier>) -> Option<Self> {
        let is_regression = earlier.iter().any(|heal| heal.was_mended);
        (!earlier.is_empty()).then_some(Self {
            is_regression,
            earlier,
        })
    }

    /// One clause in the host's own words, for the record, the approver and a pack's title.
    pub fn headline(&self) -> String {
        let Some(heal) = self.most_telling().next().map(|at| &self.earlier[at]) else {
            return String::new();
        };
        let id = &heal.id;
        let event = match heal.fate {
            Some(fate @ (Fate::Merged | Fate::Reverted)) => {
                format!("the fix of heal {id} {}", fate.clause())
            }
            _ if heal.was_mended => format!("the check was seen green after heal {id}"),
            Some(fate) => format!("the patch of heal {id} {}", fate.clause()),
            None => format!("heal {id} ended {}", heal.outcome.name()),
        };
        match (self.is_regression, self.earlier.len()) {
            (true, _) => format!("a regression: {event}, and the failure is back"),
            (false, 1) => format!("seen once before: {event}"),
            (false, times) => format!("seen {times} times before: {event}"),
        }
    }

    /// A line for each earlier heal, newest first. It quotes fixers, so it is untrusted.
    pub fn account(&self) -> String {
        let mut told: Vec<_> = self.most_telling().take(MAX_TOLD).collect();
        told.sort_unstable();
        let rest = self.earlier.len() - told.len();
        let rest = (rest > 0).then(|| format!("{rest} more are left out."));
        let room = MAX_ACCOUNT - rest.as_ref().map_or(0, String::len);
        let lines = told
            .iter()
            .map(|at| self.earlier[*at].line(room / told.len() - 1));
        lines.chain(rest).collect::<Vec<_>>().join("\n")
    }

    /// Places in `earlier`. A fix that once worked must not be crowded out by later failures.
    fn most_telling(&self) -> impl Iterator<Item = usize> {
        let mut places: Vec<_> = (0..self.earlier.len()).collect();
        places.sort_by_key(|at| {
            let heal = &self.earlier[*at];
            let was_merged = matches!(heal.fate, Some(Fate::Merged | Fate::Reverted));
            (
                !heal.was_mended,
                !was_merged,
                heal.fate.is_none(),
                heal.attempts.is_empty(),
            )
        });
        places.into_iter()
    }
}

impl Earlier {
    /// The host's facts come first, so that no fixer's length can push them out.
    fn line(&self, room: usize) -> String {
        let mut line = format!(
            "{}, heal {} ended {}",
            self.date,
            self.id,
            self.outcome.name()
        );
        if let Some(fate) = self.fate {
            line += &format!("; its patch {}", fate.clause());
        }
        if !self.files.is_empty() {
            let (named, rest) = self.files.split_at(self.files.len().min(MAX_FILES));
            line += &format!("; it changed {}", one_line(&named.join(", "), room / 4));
            line.extend((!rest.is_empty()).then(|| format!(" and {} more", rest.len())));
        }
        let mut clauses: Vec<_> = self
            .attempts
            .iter()
            .rev()
            .flat_map(Attempt::clauses)
            .collect();
        // The reason of a patch that was healed only repeats its summary, as a setback's does.
        let is_explained = self
            .attempts
            .last()
            .is_some_and(|last| last.setback.is_some());
        if !is_explained && self.outcome != Outcome::Healed {
            clauses.insert(clauses.len().min(1), format!("Reason: {}", self.reason));
        }
        let left = room.saturating_sub(line.chars().count());
        let share = (left / clauses.len().max(1)).max(80) - 2;
        line.extend(
            clauses
                .iter()
                .map(|clause| format!(". {}", one_line(clause, share))),
        );
        one_line(&line, room)
    }
}

impl Attempt {
    fn clauses(&self) -> impl Iterator<Item = String> {
        let who = match &self.fixer {
            Some(fixer) => format!("The fixer {fixer}"),
            None => "A given patch".to_owned(),
        };
        let did = match &self.summary {
            Some(summary) => format!("{who} said: {summary}"),
            None => format!("{who} was tried"),
        };
        let setback = self.setback.as_ref().map(|why| format!("It failed: {why}"));
        [did].into_iter().chain(setback)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn heal(id: usize, words: &str, attempts: usize, was_mended: bool) -> Earlier {
        let some = || Some(words.to_owned());
        let attempt = Attempt {
            fixer: some(),
            summary: some(),
            setback: some(),
        };
        Earlier {
            id: format!("h{id}."),
            date: "2030-01-02".into(),
            outcome: Outcome::NoFix,
            reason: words.to_owned(),
            attempts: vec![attempt; attempts],
            files: vec![words.to_owned(); attempts * 2],
            fate: was_mended.then_some(Fate::Merged),
            was_mended,
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn no_fixers_words_reach_the_headline_or_push_a_merged_fix_out_of_a_short_account(
            words in "(Z|Z\n|Zé|Z\u{1b}){1,900}",
            attempts in prop::collection::vec(0..5_usize, 0..12),
        ) {
            let later = attempts.iter().enumerate().map(|(id, n)| heal(id, &words, *n, false));
            let memory = Memory::of(later.chain([heal(99, &words, 3, true)]).collect()).unwrap();
            let expected = "a regression: the fix of heal h99. was merged, and the failure is back";
            prop_assert_eq!(memory.headline(), expected);
            let account = memory.account();
            prop_assert!(account.chars().count() <= MAX_ACCOUNT);
            prop_assert!(account.contains("h99. ended no-fix; its patch was merged"));
            prop_assert_eq!(account.lines().count(), (attempts.len() + 1).min(MAX_TOLD + 1));
        }
    }
}
