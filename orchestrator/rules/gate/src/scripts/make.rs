//! Enough of make to list the recipes that a goal runs. Both sides of a conditional count.

use std::collections::{HashMap, HashSet};

use healhost_shell::assignment;

use super::UNKNOWN;
use super::tree::{Tree, join};

/// In the order in which make looks for them.
pub(super) const DEFAULT_NAMES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

const MAX_NESTING: usize = 16;

pub(super) struct Makefile<'a> {
    tree: &'a Tree<'a>,
    directory: &'a str,
    goals: Vec<&'a str>,
    /// Set on the command line, which no file overrules.
    overrides: HashMap<&'a str, &'a str>,
    variables: HashMap<String, String>,
    rules: Vec<Rule>,
    /// The repository paths that were read, or would be if they existed.
    pub files: HashSet<String>,
}

struct Rule {
    targets: String,
    prerequisites: String,
    recipe: Vec<String>,
}

impl<'a> Makefile<'a> {
    pub fn new(tree: &'a Tree<'a>, directory: &'a str, operands: &[&'a str]) -> Makefile<'a> {
        // A number is the value of `-j`.
        let is_goal = |word: &&str| assignment(word).is_none() && word.parse::<u32>().is_err();
        let variables = [
            ("MAKE", "make"),
            ("SHELL", "sh"),
            ("CURDIR", directory),
            ("PWD", directory),
        ];
        Makefile {
            tree,
            directory,
            goals: operands.iter().copied().filter(is_goal).collect(),
            overrides: operands.iter().filter_map(|o| assignment(o)).collect(),
            variables: variables.map(|(k, v)| (k.into(), v.into())).into(),
            rules: Vec::new(),
            files: HashSet::new(),
        }
    }

    /// Reads a makefile and those that it includes. Returns whether it exists.
    pub fn read(&mut self, name: &str) -> bool {
        self.include(name, 0)
    }

    fn include(&mut self, name: &str, nesting: usize) -> bool {
        let mut found = false;
        for path in self.tree.locate(&join(self.directory, name)) {
            if nesting > MAX_NESTING || self.files.contains(&path) {
                continue;
            }
            let (trail, source) = self.tree.open(&path);
            self.files.extend(trail);
            found |= source.is_some();
            let source = source.unwrap_or_default().replace("\\\n", " ");
            source.lines().for_each(|line| self.line(line, nesting));
        }
        found
    }

    fn line(&mut self, line: &str, nesting: usize) {
        if let (Some(command), Some(rule)) = (line.strip_prefix('\t'), self.rules.last_mut()) {
            return rule.recipe.push(command.to_owned());
        }
        let line = line.split('#').next().unwrap_or(line).trim();
        let included = line.trim_start_matches(['-', 's']).strip_prefix("include ");
        if let Some(names) = included {
            for name in self.expand(names, 0).split_whitespace() {
                self.include(name, nesting + 1);
            }
        } else if let Some((left, value)) = line.split_once('=')
            && !left.trim_end_matches(':').contains(':')
        {
            self.assign(left, value.trim());
        } else if let Some((targets, rest)) = line.split_once(':') {
            let (prerequisites, command) = rest.split_once(';').unwrap_or((rest, ""));
            self.rules.push(Rule {
                targets: self.expand(targets, 0),
                prerequisites: self.expand(prerequisites.trim_start_matches(':'), 0),
                recipe: vec![command.to_owned()],
            });
        }
    }

    /// `left` is the name with any `export` before it, and the operator without its `=`.
    fn assign(&mut self, left: &str, value: &str) {
        let mut words = left.trim_end_matches([':', '?', '+']).split_whitespace();
        let name = words.next_back().unwrap_or_default();
        let value = if left.ends_with(':') {
            self.expand(value, 0).replace('$', "$$")
        } else {
            value.to_owned()
        };
        let variable = self.variables.entry(name.to_owned()).or_default();
        if left.ends_with('+') {
            variable.extend([" ", &value]);
        } else if variable.is_empty() || !left.ends_with('?') {
            *variable = value;
        }
    }

    /// The shell commands of the goals, and of all that they depend on.
    pub fn commands(mut self) -> Vec<String> {
        let mut pending: Vec<String> = self.goals.iter().map(|&goal| goal.into()).collect();
        if pending.is_empty() {
            pending.extend(self.default_goal());
        }
        let rules = std::mem::take(&mut self.rules);
        let search: usize = rules.iter().map(|rule| rule.targets.len() + 1).sum();
        let mut seen = HashSet::new();
        let mut commands = Vec::new();
        while let Some(goal) = pending.pop() {
            if !seen.insert(goal.clone()) || !self.tree.spend(search / 16) {
                continue;
            }
            for (rule, stem) in rules.iter().filter_map(|r| Some((r, r.stem(&goal)?))) {
                if !self.tree.spend(rule.prerequisites.len() * (stem.len() + 1)) {
                    break;
                }
                let all = rule.prerequisites.replace('%', stem);
                let first = all.split_whitespace().next().unwrap_or_default();
                for (name, value) in [("@", &*goal), ("*", stem), ("<", first), ("^", &all)] {
                    self.variables.insert(name.into(), value.into());
                }
                for line in &rule.recipe {
                    let line = self.expand(line, 0);
                    commands.push(line.trim_start_matches([' ', '\t', '@', '-', '+']).into());
                }
                // A pattern's prerequisite can match the pattern again, without end.
                let ends = |next: &&str| stem.is_empty() || rule.stem(next).is_none();
                pending.extend(all.split_whitespace().filter(ends).map(str::to_owned));
            }
        }
        commands
    }

    fn default_goal(&self) -> Option<String> {
        let mut targets = self.rules.iter().flat_map(|r| r.targets.split_whitespace());
        let first = targets.find(|target| !target.starts_with('.') && !target.contains('%'));
        let chosen = self.variables.get(".DEFAULT_GOAL").map(String::as_str);
        chosen.or(first).map(str::to_owned)
    }

    fn expand(&self, mut text: &str, nesting: usize) -> String {
        if nesting > MAX_NESTING || !self.tree.spend(text.len()) {
            return UNKNOWN.to_owned();
        }
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once('$') {
            let (name, rest) = reference(after);
            let name = self.expand(name, nesting + 1);
            let value = self.overrides.get(&*name).copied();
            let value = value.or(self.variables.get(&name).map(String::as_str));
            expanded += before;
            expanded += &match (value, name.strip_prefix("shell ")) {
                _ if after.starts_with('$') => "$".to_owned(),
                (Some(value), _) => self.expand(value, nesting + 1),
                (None, Some(command)) => format!("$({command})"),
                (None, None) => UNKNOWN.to_owned(),
            };
            text = rest;
        }
        expanded + text
    }
}

impl Rule {
    /// If this rule makes `goal`, what `%` stands for.
    fn stem<'g>(&self, goal: &'g str) -> Option<&'g str> {
        let stem = |target: &str| match target.split_once('%') {
            Some((start, end)) => goal.strip_prefix(start)?.strip_suffix(end),
            None => (target == goal).then_some(""),
        };
        self.targets.split_whitespace().find_map(stem)
    }
}

/// Splits what follows a `$` into the reference, without brackets, and the rest.
fn reference(text: &str) -> (&str, &str) {
    let mut open = 0_usize;
    for (at, c) in text.char_indices() {
        let rest = &text[at + c.len_utf8()..];
        match c {
            '(' | '{' => open += 1,
            '$' if open == 0 => return ("", rest),
            _ if open == 0 => return (&text[..c.len_utf8()], rest),
            ')' | '}' if open == 1 => return (&text[1..at], rest),
            ')' | '}' => open -= 1,
            _ => {}
        }
    }
    ("", "")
}
