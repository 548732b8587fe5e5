//! Judges whether what a commit was for survives the reversal of some of its hunks.

use super::dependencies::{Dependencies, Set};
use super::hunk::Hunk;
use super::message::{Message, Stems, stems};

/// A subject with fewer telling words, such as "Speed up", could be about any hunk.
const SPECIFIC_WORDS: usize = 2;

/// A commit, as far as its purpose shows.
pub struct Purpose<'a> {
    pub message: &'a Message,
    pub hunks: &'a [Hunk],
    pub dependencies: &'a Dependencies,
    /// Whether it also changed tests, manifests or other files that are never undone.
    pub has_other_changes: bool,
}

impl Purpose<'_> {
    /// How undoing `set` defeats the commit, if it does.
    pub fn lost_by(&self, set: &Set) -> Option<&'static str> {
        let dependencies = self.dependencies;
        if set.len() == self.hunks.len() && !self.has_other_changes {
            return Some("the patch undoes the whole commit");
        }
        if dependencies.holds_an_adapted_caller(set) {
            return Some("the patch undoes a change that the commit adapted its callers to");
        }
        // Code that only the undone hunks used no longer does anything.
        let lost = set | &dependencies.left_over(set);
        let undone: Vec<&Hunk> = lost.iter().map(|&id| &self.hunks[id]).collect();
        let kept = self.hunks.iter().enumerate().filter(|(id, hunk)| {
            !lost.contains(id) && !dependencies.moved.contains(id) && hunk.changes_behaviour()
        });
        let kept: Vec<&Hunk> = kept.map(|(_, hunk)| hunk).collect();

        // A tidy-up can break a line by accident, but a new definition is always deliberate.
        let may_be_accident = !undone.iter().any(|hunk| hunk.adds_a_definition());
        let claims = self.message.clauses();
        let claims = claims.filter(|clause| !(clause.is_tidying && may_be_accident));
        let claims: Vec<&Stems> = claims.map(|clause| &clause.stems).collect();
        if claims.is_empty() {
            None
        } else if kept.is_empty() {
            Some("the patch undoes all that the commit changed in behaviour")
        } else {
            self.contradiction(&claims, &undone, &kept)
        }
    }

    /// Compares the words of each claim with those of the undone and of the kept hunks. The body
    /// counts only where the subject fits neither.
    fn contradiction(
        &self,
        claims: &[&Stems],
        undone: &[&Hunk],
        kept: &[&Hunk],
    ) -> Option<&'static str> {
        let [undone, kept] = [(undone, kept), (kept, undone)].map(|(hunks, others)| {
            &vocabulary(hunks) | &(&file_names(hunks) - &file_names(others))
        });
        let is_about_undone = |claim: &Stems| {
            let [undone, kept] = [&undone, &kept].map(|it| claim.intersection(it).count());
            undone > 0 && undone >= kept
        };
        let is_unmet = |claim: &&Stems| claim.is_disjoint(&kept);
        if claims.iter().any(|claim| is_about_undone(claim))
            || claims.iter().all(is_unmet) && is_about_undone(&self.message.body)
        {
            return Some("the patch undoes what the commit's message describes");
        }
        let mut specific = claims.iter().filter(|claim| claim.len() >= SPECIFIC_WORDS);
        (specific.any(is_unmet)).then_some("nothing that the patch keeps fits the commit's subject")
    }
}

/// The words of the changed lines, and the names of the definitions that they are in.
fn vocabulary(hunks: &[&Hunk]) -> Stems {
    let lines = hunks.iter().flat_map(|hunk| hunk.lines());
    let texts = lines.flat_map(|line| [Some(&line.text), line.part_of.as_ref()]);
    texts.flatten().flat_map(|text| stems(text)).collect()
}

fn file_names(hunks: &[&Hunk]) -> Stems {
    let files = hunks.iter().filter_map(|hunk| hunk.lines().next());
    let names = files.filter_map(|line| line.file.file_stem()?.to_str());
    names.flat_map(stems).collect()
}
