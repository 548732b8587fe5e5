//! Which sets of a culprit's hunks may be undone, and what is doubtful about undoing one.

use super::dependencies::{Dependencies, Set};
use super::hunk::Hunk;
use super::inspection::Inspection;
use super::message::Message;
use super::purpose::Purpose;
use super::reversal::Reversal;
use super::subset;
use super::surroundings::Surroundings;
use healhost_jobs::revert::Outcome;

/// The most characters of a name that a summary quotes.
const MAX_NAME: usize = 60;

/// Why a hunk cannot be undone, from the least to the most useful reason to report.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle {
    Conflict,
    Dangling(String),
    DeletesCode,
}

pub struct Choices<'a> {
    reversal: &'a Reversal,
    message: Message,
    dependencies: Dependencies,
    inspection: Option<Inspection>,
    obstacles: Vec<Option<Obstacle>>,
}

impl<'a> Choices<'a> {
    pub fn new(
        reversal: &'a Reversal,
        around: &Surroundings,
        message: Message,
        inspection: Option<Inspection>,
    ) -> Choices<'a> {
        let is_tidying = message.clauses().any(|clause| clause.is_tidying);
        let dependencies = Dependencies::find(&reversal.hunks, around, is_tidying);
        let obstacle = |(id, hunk): (usize, &Hunk)| {
            if reversal.conflicts(id) {
                Some(Obstacle::Conflict)
            } else if inspection.is_some() && hunk.adds_code() && !dependencies.moved.contains(&id)
            {
                Some(Obstacle::DeletesCode)
            } else {
                let name = dependencies.dangling.get(&id)?;
                Some(Obstacle::Dangling(name.chars().take(MAX_NAME).collect()))
            }
        };
        Choices {
            obstacles: reversal.hunks.iter().enumerate().map(obstacle).collect(),
            reversal,
            message,
            dependencies,
            inspection,
        }
    }

    /// The smallest green set that was found among `hunks`, of which the likeliest come first, and
    /// the error of a probe that ended the search.
    pub fn smallest<E>(
        &self,
        mut hunks: Vec<usize>,
        mut probe: impl FnMut(&Set) -> Result<Outcome, E>,
    ) -> (Option<Set>, Result<(), E>) {
        hunks.retain(|&hunk| self.with_required([hunk]).is_some());
        let mut best: Option<Set> = None;
        loop {
            let set_of = |ranks: &[usize]| {
                self.dependencies
                    .required(ranks.iter().map(|&it| hunks[it]))
            };
            let (ranks, ending) = subset::smallest(hunks.len(), |ranks| probe(&set_of(ranks)));
            let Some(ranks) = ranks else {
                return (best, ending);
            };
            let set = set_of(&ranks);
            if ending.is_err() || set.len() == ranks.len() || best.as_ref() == Some(&set) {
                return (Some(set), ending);
            }
            // A definition brought its uses along, and one of those may be enough alone.
            hunks.retain(|hunk| set.contains(hunk) && self.dependencies.required([*hunk]) != set);
            best = Some(set);
        }
    }

    /// The set to undo for the sake of `hunks`, unless something in it must stay.
    fn with_required(&self, hunks: impl IntoIterator<Item = usize>) -> Option<Set> {
        Some(self.dependencies.required(hunks)).filter(|set| self.allows(set))
    }

    /// `set` with the hunks that it is not independent of.
    pub fn with_entangled(&self, set: &Set) -> Option<Set> {
        Some(self.dependencies.entangled(set)).filter(|set| self.allows(set))
    }

    /// `set` with the imports that it leaves unused.
    pub fn with_unused_imports(&self, set: &Set) -> Option<Set> {
        let unused = self.dependencies.left_over(set).into_iter();
        let imports = unused.filter(|&id| {
            self.reversal.hunks[id].is_import() && self.with_required([id]).is_some()
        });
        self.with_required(imports.chain(set.iter().copied()))
    }

    fn allows(&self, set: &Set) -> bool {
        set.iter().all(|&id| self.obstacles[id].is_none())
    }

    /// Why a person must judge the reversal of `set`, although it passes the check.
    pub fn doubt(&self, set: &Set) -> Option<&'static str> {
        let hunks = &self.reversal.hunks;
        let purpose = Purpose {
            message: &self.message,
            hunks,
            dependencies: &self.dependencies,
            has_other_changes: self.reversal.has_other_changes,
        };
        let changes_behaviour = set.iter().any(|&id| hunks[id].changes_behaviour());
        if self.dependencies.entangled(set) != *set {
            Some("the patch undoes a change that other hunks of the commit may rely on")
        } else if self.inspection == Some(Inspection::Format) && changes_behaviour {
            Some("the patch undoes a change of code where formatting it may do")
        } else {
            purpose.lost_by(set)
        }
    }

    /// Why no set passed, as a clause that follows the culprit's name.
    pub fn why_none_passed(&self) -> String {
        match (self.obstacles.iter().flatten().max(), self.inspection) {
            (Some(Obstacle::DeletesCode), Some(inspection)) => inspection.refusal().to_owned(),
            (Some(Obstacle::Dangling(name)), _) => {
                format!("cannot be reversed without breaking a use of {name:?}")
            }
            (Some(_), _) => "cannot be reversed without a conflict with later changes".to_owned(),
            (None, _) if self.obstacles.is_empty() => {
                "changed only tests, dependencies or other protected paths".to_owned()
            }
            (None, _) => "has no source hunks whose reversal was found to pass".to_owned(),
        }
    }
}
