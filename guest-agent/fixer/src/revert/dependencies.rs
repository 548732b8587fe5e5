//! Which hunks must be undone together, and which cannot be undone at all.
//!
//! | Undoing a hunk that | Needs |
//! |---|---|
//! | adds a name | every hunk that uses it. A use in any other new line rules it out |
//! | drops a use of a name that is gone | the hunk that removed the name. Without one it is ruled out |
//! | is half of a move, or of a pair of brackets | the other half |
//! | changes what a name means | the hunks that use it, if the check allows |
//! | replaces a string | the hunks that replace it alike, if the check allows |

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::path::Path;

use super::definition::{imports_everything, is_condition};
use super::hunk::Hunk;
use super::outline::{Line, Name, Scope};
use super::surroundings::{Surroundings, Uses};

/// A change to a function affects its callers, and theirs. This many levels of callers are
/// followed.
const CALLERS_DEEP: usize = 1;

/// Hunks, by their index.
pub type Set = BTreeSet<usize>;

pub struct Dependencies {
    /// For each hunk, those without which its reversal leaves broken code.
    needs: Vec<Set>,
    /// For each hunk, those that may have been adapted to it, or it to them.
    related: Vec<Set>,
    /// For each hunk, those that use a name which it adds.
    users: Vec<Set>,
    /// The hunks whose reversal leaves a use of something undefined, with its name.
    pub dangling: BTreeMap<usize, String>,
    /// The halves of moved blocks.
    pub moved: Set,
    /// Pairs of a changed definition and a use of it that changed too, outside that function.
    adapted: Vec<[usize; 2]>,
}

impl Dependencies {
    /// `is_tidying` says that the commit claims to tidy up, at least in part.
    pub fn find(hunks: &[Hunk], around: &Surroundings, is_tidying: bool) -> Dependencies {
        let mut found = Dependencies {
            needs: vec![Set::new(); hunks.len()],
            related: vec![Set::new(); hunks.len()],
            users: vec![Set::new(); hunks.len()],
            dangling: BTreeMap::new(),
            moved: Set::new(),
            adapted: Vec::new(),
        };
        let side = |lines: fn(&Hunk) -> &[Line]| {
            let hunks = hunks.iter().enumerate();
            Uses::index(hunks.flat_map(|(id, hunk)| lines(hunk).iter().map(move |it| (id, it))))
        };
        let code = Code {
            hunks,
            around,
            before: side(|hunk| &hunk.before),
            after: side(|hunk| &hunk.after),
        };
        found.link_added_names(&code);
        found.link_removed_names(&code);
        found.link_changed_names(&code, is_tidying);
        found.link_replaced_strings(hunks);
        found.link_moves(hunks);
        found.link_within_files(hunks);
        found
    }

    /// `set`, and all that it cannot be undone without.
    pub fn required(&self, set: impl IntoIterator<Item = usize>) -> Set {
        reach(set, &[&self.needs])
    }

    /// `set`, and all that it is not independent of.
    pub fn entangled(&self, set: &Set) -> Set {
        reach(set.iter().copied(), &[&self.needs, &self.related])
    }

    /// Whether `set` holds a changed definition and a caller that changed with it.
    pub fn holds_an_adapted_caller(&self, set: &Set) -> bool {
        (self.adapted.iter()).any(|pair| pair.iter().all(|hunk| set.contains(hunk)))
    }

    /// The hunks outside `set` that add names which no hunk uses once `set` is undone.
    pub fn left_over(&self, set: &Set) -> Set {
        let mut unused = set.clone();
        while let Some(hunk) = (0..self.users.len()).find(|hunk| {
            let users = &self.users[*hunk];
            !unused.contains(hunk) && !users.is_empty() && users.is_subset(&unused)
        }) {
            unused.insert(hunk);
        }
        &unused - set
    }

    fn join(&mut self, one: usize, other: usize) {
        self.needs[one].insert(other);
        self.needs[other].insert(one);
    }

    fn link_added_names(&mut self, code: &Code) {
        let newer = Uses::index(code.around.newer.iter().map(|line| ((), line)));
        let staying = code.around.lines.iter();
        let staying: HashSet<(&Path, &Name)> = staying
            .flat_map(|line| line.defines.iter().map(|name| (&*line.file, name)))
            .collect();
        for (id, hunk) in code.hunks.iter().enumerate() {
            let Some(file) = hunk.after.first().map(|line| &*line.file) else {
                continue;
            };
            let mut lost = hunk.added_names();
            lost.retain(|name| !staying.contains(&(file, name)));
            let called = functions_taking(hunk, &lost);
            for name in lost.into_iter().chain(&called) {
                // Another file may have a definition of its own by that name.
                let means_it = |line: &Line| {
                    let is_qualified = |mark| line.code.contains(&format!("{mark}{}", name.word));
                    *line.file == *file
                        || !staying.contains(&(&*line.file, name))
                        || [".", "::"].into_iter().any(is_qualified)
                };
                let users = code
                    .after
                    .of(name)
                    .filter(|(user, line)| *user != id && means_it(line));
                let users: Set = users.map(|(user, _)| user).collect();
                self.needs[id].extend(&users);
                if !called.contains(name) {
                    self.users[id].extend(&users);
                }
                if newer.of(name).any(|((), line)| means_it(line)) {
                    self.dangling.insert(id, name.word.clone());
                }
            }
        }
    }

    fn link_removed_names(&mut self, code: &Code) {
        let mut removers: HashMap<&Name, Set> = HashMap::new();
        for (id, hunk) in code.hunks.iter().enumerate() {
            for name in hunk.removed_names() {
                removers.entry(name).or_default().insert(id);
            }
        }
        for (id, hunk) in code.hunks.iter().enumerate() {
            // A definition that one hunk adds and another removes has moved.
            for name in hunk.added_names() {
                for remover in removers.get(name).into_iter().flatten() {
                    self.join(id, *remover);
                }
            }
            for name in functions_taking(hunk, &hunk.removed_names()) {
                for (user, _) in code.before.of(&name) {
                    self.needs[user].insert(id);
                }
            }
        }
        for name in &code.around.gone {
            for (user, _) in code.before.of(name) {
                match removers.get(name) {
                    Some(removers) if removers.contains(&user) => {}
                    Some(removers) => self.needs[user].extend(removers),
                    None => drop(self.dangling.insert(user, name.word.clone())),
                }
            }
        }
    }

    fn link_changed_names(&mut self, code: &Code, is_tidying: bool) {
        let unchanged = Uses::index(code.around.lines.iter().map(|line| ((), line)));
        let is_code: Vec<bool> = code.hunks.iter().map(Hunk::changes_code).collect();
        for (id, hunk) in code.hunks.iter().enumerate() {
            // In a tidy-up, a changed condition is probably a mistake, and no caller was adapted to
            // it.
            let is_slip = is_tidying && hunk.lines().all(|line| is_condition(&line.code));
            if !is_code[id] || is_slip || hunk.is_import() {
                continue;
            }
            for name in affected_names(hunk, &unchanged) {
                let users = |uses: &Uses<usize>| -> Set {
                    let users = uses.of(&name).map(|(user, _)| user);
                    users.filter(|&user| user != id && is_code[user]).collect()
                };
                let before = users(&code.before);
                let after = users(&code.after);
                self.related[id].extend(before.union(&after));
                for &user in &before {
                    self.related[user].insert(id);
                }
                if !matches!(name.scope, Scope::Function(..)) {
                    (self.adapted).extend(before.intersection(&after).map(|&user| [id, user]));
                }
            }
        }
    }

    /// Links hunks that replace the same string in the same way, since one probably writes a key or
    /// separator that the other reads.
    fn link_replaced_strings(&mut self, hunks: &[Hunk]) {
        let mut latest = HashMap::new();
        for (id, hunk) in hunks.iter().enumerate() {
            if let Some(other) = hunk.replaced_string().and_then(|it| latest.insert(it, id)) {
                self.related[id].insert(other);
                self.related[other].insert(id);
            }
        }
    }

    /// A move is a hunk that only adds or only removes lines, and another with those lines on its
    /// other side.
    fn link_moves(&mut self, hunks: &[Hunk]) {
        fn code(lines: &[Line]) -> HashSet<&str> {
            let code = lines.iter().map(|line| &*line.code);
            code.filter(|it| it.contains(char::is_alphanumeric))
                .collect()
        }
        let sides: Vec<_> = (hunks.iter())
            .map(|hunk| [code(&hunk.before), code(&hunk.after)])
            .collect();
        for (id, [before, after]) in sides.iter().enumerate() {
            if before.is_empty() == after.is_empty() {
                continue;
            }
            for (other, [other_before, other_after]) in sides.iter().enumerate() {
                if before.is_empty() && after.is_subset(other_before)
                    || after.is_empty() && before.is_subset(other_after)
                {
                    self.join(id, other);
                    self.moved.insert(id);
                }
            }
        }
    }

    /// Links pairs of brackets, the pieces of a new function, and imports of unknown names.
    fn link_within_files(&mut self, hunks: &[Hunk]) {
        let mut files: HashMap<&Path, Vec<usize>> = HashMap::new();
        for (id, hunk) in hunks.iter().enumerate() {
            if let Some(line) = hunk.lines().next() {
                files.entry(&line.file).or_default().push(id);
            }
        }
        for ids in files.into_values() {
            let mut open = Vec::new();
            for &id in &ids {
                let hunk = &hunks[id];
                match hunk.bracket_surplus() {
                    0 => {}
                    surplus => match open.pop_if(|(_, first)| surplus + *first == 0) {
                        Some((other, _)) => self.join(id, other),
                        None => open.push((id, surplus)),
                    },
                }
                let is_opaque = |line: &Line| line.is_import && imports_everything(&line.code);
                if hunk.after.iter().any(is_opaque) {
                    let code = ids
                        .iter()
                        .filter(|&&other| hunks[other].changes_behaviour());
                    self.related[id].extend(code);
                }
                if hunk.removed_names().is_empty() && hunk.adds_a_definition() {
                    let added = hunk.added_names();
                    let is_inside = |line: &Line| {
                        (added.iter()).any(|name| line.part_of.as_ref() == Some(&name.word))
                    };
                    let pieces = ids
                        .iter()
                        .filter(|&&it| hunks[it].after.iter().any(is_inside));
                    self.needs[id].extend(pieces);
                }
            }
        }
    }
}

/// The hunks, with the names that each side of them uses.
struct Code<'a> {
    hunks: &'a [Hunk],
    around: &'a Surroundings,
    before: Uses<'a, usize>,
    after: Uses<'a, usize>,
}

fn reach(start: impl IntoIterator<Item = usize>, links: &[&[Set]]) -> Set {
    let mut pending: Vec<usize> = start.into_iter().collect();
    let mut reached = Set::new();
    while let Some(hunk) = pending.pop() {
        if reached.insert(hunk) {
            pending.extend(links.iter().flat_map(|links| &links[hunk]));
        }
    }
    reached
}

/// The functions that have one of `names` as a parameter. Their calls use it without naming it.
fn functions_taking(hunk: &Hunk, names: &[&Name]) -> Vec<Name> {
    let is_parameter = |name: &Name| name.scope != Scope::Global && names.contains(&name);
    let signatures = hunk.lines().filter(|line| line.is_signature);
    let changed = signatures.filter(|line| line.defines.iter().any(is_parameter));
    let functions = changed.filter_map(|line| line.part_of.as_deref().map(Name::global));
    // A function that is new as a whole is among `names` already.
    functions.filter(|name| !names.contains(&name)).collect()
}

/// The names that exist with and without `hunk`, but may mean something else.
fn affected_names(hunk: &Hunk, unchanged: &Uses<()>) -> HashSet<Name> {
    let own: HashSet<&Name> = (hunk.added_names().into_iter())
        .chain(hunk.removed_names())
        .collect();
    let code = hunk
        .lines()
        .filter(|line| line.code.contains(|c| !"{}()[];,".contains(c)));
    let shaped = code.flat_map(Line::shapes);
    let mut pending: VecDeque<_> = shaped
        .filter(|it| !own.contains(it))
        .map(|it| (it, 0))
        .collect();
    let mut affected = HashSet::new();
    while let Some((name, depth)) = pending.pop_front() {
        if !affected.insert(name.clone()) {
            continue;
        }
        for next in unchanged.of(&name).flat_map(|((), line)| line.shapes()) {
            let depth = depth + usize::from(next.scope == Scope::Global);
            pending.extend((depth <= CALLERS_DEEP).then_some((next, depth)));
        }
    }
    affected
}
