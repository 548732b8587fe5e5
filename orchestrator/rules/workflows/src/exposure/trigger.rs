//! Which workflows a heal's branch and pull request start.

use super::{Node, Route, Workflows};
use regex::RegexBuilder;
use std::collections::BTreeMap;

/// What publishing does to a pull request, follow-up commits included.
const ACTIVITIES: [&str; 4] = ["opened", "synchronize", "labeled", "edited"];
const MAX_PATTERNS: usize = 64;
const MAX_PATTERN: usize = 256;

pub struct Start {
    pub event: String,
    pub has_secrets: bool,
    /// The event itself is the danger, whatever the jobs do.
    pub is_privileged: bool,
}

pub fn started<'a>(workflows: &Workflows<'a>, route: &Route) -> BTreeMap<&'a str, Start> {
    let readable = workflows.iter();
    let readable = readable.filter_map(|(path, root)| Some((*path, root.as_ref().ok()?)));
    let mut started = BTreeMap::new();
    let mut causes = Vec::new();
    let mut followers = Vec::new();
    for (path, root) in readable {
        if let Some(start) = direct(root, route) {
            started.insert(path, start);
            causes.push((path, root));
        }
        let filters = event(root, "workflow_run");
        followers.extend(filters.map(|own| (path, root, Filter::new(&own.get("workflows")), own)));
    }
    // A follower runs on the default branch, so the next in a chain may see any branch's name.
    let mut branch = Some(route.branch.as_str());
    while !causes.is_empty() {
        let mut next = Vec::new();
        followers.retain(|(path, root, wanted, filters)| {
            let is_wanted = |(path, root): &&(&str, &Node)| {
                let file = path.rsplit('/').next().unwrap_or(path);
                let name = root.get("name");
                let mut names = [name.text(), path, file].into_iter();
                wanted.is_empty() || names.any(|name| wanted.names(name))
            };
            let cause = causes.iter().find(is_wanted);
            let cause = cause.filter(|_| branch.is_none_or(|branch| admits(filters, branch)));
            let Some((cause, _)) = cause else { return true };
            // It has the secrets even where a fork's run, which it follows, had none.
            if started.get(path).is_none_or(|start| !start.has_secrets) {
                let start = Start::new(&format!("workflow_run after {cause}"), true);
                started.insert(*path, start);
            }
            next.push((*path, *root));
            false
        });
        (causes, branch) = (next, None);
    }
    started
}

impl Start {
    fn new(event: &str, has_secrets: bool) -> Self {
        Self {
            event: event.to_owned(),
            has_secrets,
            is_privileged: event == "pull_request_target",
        }
    }
}

fn direct(root: &Node, route: &Route) -> Option<Start> {
    let starts = |name: &&str| {
        event(root, name).is_some_and(|filters| match *name {
            "pull_request" => {
                let types = filters.get("types");
                let is_done = |activity: &Node| ACTIVITIES.contains(&activity.text());
                let is_done = types.items().is_empty() || types.items().iter().any(is_done);
                is_done && admits(&filters, &route.base)
            }
            "push" => {
                let has = |keys: [&str; 2]| keys.iter().any(|key| filters.find(key).is_some());
                let is_for_tags =
                    has(["tags", "tags-ignore"]) && !has(["branches", "branches-ignore"]);
                !route.is_fork && !is_for_tags && admits(&filters, &route.branch)
            }
            "create" => !route.is_fork,
            _ => true,
        })
    };
    let events = ["pull_request_target", "push", "create", "pull_request"];
    let event = events.into_iter().find(starts)?;
    Some(Start::new(event, !route.is_fork || event != "pull_request"))
}

/// The event's filters, if the workflow has that event.
fn event(root: &Node, name: &str) -> Option<Node> {
    let on = root.get("on");
    let is_listed = on.items().iter().any(|item| item.text() == name);
    on.find(name).cloned().or(is_listed.then_some(Node::Null))
}

fn admits(filters: &Node, branch: &str) -> bool {
    let [only, ignored] = ["branches", "branches-ignore"].map(|key| Filter::new(&filters.get(key)));
    (only.is_empty() || only.matches(branch) != Some(false))
        && ignored.matches(branch) != Some(true)
}

/// A list of the forge's patterns, of which the last that matches decides.
struct Filter {
    texts: Node,
    /// Each with whether it includes. Nothing, if one of them cannot be read.
    patterns: Option<Vec<(regex::Regex, bool)>>,
}

impl Filter {
    fn new(texts: &Node) -> Self {
        let compile = |(index, text): (usize, &Node)| {
            let negated = text.text().strip_prefix('!');
            let pattern = negated.unwrap_or(text.text());
            if index >= MAX_PATTERNS || pattern.len() > MAX_PATTERN {
                return None;
            }
            let regex = RegexBuilder::new(&translate(pattern))
                .size_limit(64 << 10)
                .build();
            Some((regex.ok()?, negated.is_none()))
        };
        Self {
            texts: texts.clone(),
            patterns: texts.items().iter().enumerate().map(compile).collect(),
        }
    }

    fn is_empty(&self) -> bool {
        self.texts.items().is_empty()
    }

    fn matches(&self, name: &str) -> Option<bool> {
        let mut patterns = self.patterns.as_ref()?.iter();
        let last = patterns.rfind(|(pattern, _)| pattern.is_match(name));
        Some(last.is_some_and(|(_, includes)| *includes))
    }

    /// A workflow's name, such as `C++ [linux]`, may be meant as it is written.
    fn names(&self, name: &str) -> bool {
        let mut texts = self.texts.items().iter();
        self.matches(name) != Some(false) || texts.any(|own| own.text().eq_ignore_ascii_case(name))
    }
}

/// Unlike in a shell, `?` and `+` repeat the character before them.
fn translate(pattern: &str) -> String {
    let mut regex = "^".to_owned();
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '*' if characters.next_if_eq(&'*').is_none() => regex += "[^/]*",
            '*' if characters.next_if_eq(&'/').is_some() => regex += "(?:.*/)?",
            '*' => regex += ".*",
            '?' | '+' | '[' | ']' | '-' => regex.push(character),
            '\\' => regex += &regex::escape(&characters.next().unwrap_or('\\').to_string()),
            _ => regex += &regex::escape(&character.to_string()),
        }
    }
    regex + "$"
}
