//! What the jobs of a workflow can reach.

use super::{MAX_REASONS, Node, Workflows};
use crate::expression::Scope;
use crate::matrix;
use healhost_base::text::one_line;
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

const MAX_JOBS: usize = 256;
const MAX_LABELS: usize = 8;
/// GitHub nests no more workflows than this.
const MAX_DEPTH: usize = 10;
/// Every run has one, and its rights are judged by `permissions`.
const OWN_TOKENS: [&str; 2] = ["GITHUB_TOKEN", "GITEA_TOKEN"];

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are fixed")
}

/// A string inside an expression may hold the braces that would otherwise end it.
static EXPRESSION: LazyLock<Regex> = LazyLock::new(|| compile(r"\$\{\{((?:'[^']*'|[^'}])*)"));
/// Strings and other names are matched too, so that nothing inside them is.
static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    compile(r"(?ix) '[^']*' | (secrets) (?: \.([\w-]+) | \['([\w-]+)'\] | [^\w-] | $) | [\w.-]+")
});
/// The labels of GitHub's standard runners. An operator chooses any other.
static HOSTED: LazyLock<Regex> = LazyLock::new(|| {
    compile(r"(?i)^(ubuntu|windows|macos)-(latest|slim|[0-9.]+)(-(arm|intel|x?large))?$")
});

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Risk {
    /// A run without secrets, such as a fork's, does not have this risk.
    pub needs_secrets: bool,
    pub what: String,
}

#[derive(Default)]
struct Risks(BTreeSet<Risk>);

impl Risks {
    /// Keeps one more of each kind than is shown.
    fn add(&mut self, needs_secrets: bool, what: &str) {
        let alike = self.0.iter().filter(|r| r.needs_secrets == needs_secrets);
        if alike.count() <= MAX_REASONS {
            self.0.insert(Risk {
                needs_secrets,
                what: one_line(what, 120),
            });
        }
    }

    fn secrets(&mut self, node: &Node) {
        for expression in EXPRESSION.captures_iter(node.text()) {
            let uses = SECRET.captures_iter(&expression[1]);
            for used in uses.filter(|found| found.get(1).is_some()) {
                match used.get(2).or(used.get(3)).map(|name| name.as_str()) {
                    Some(name) if OWN_TOKENS.iter().any(|t| t.eq_ignore_ascii_case(name)) => {}
                    Some(name) => self.add(true, &format!("reads secrets.{name}")),
                    None => self.add(true, "reads every secret"),
                }
            }
        }
        if let Node::List(items) = node {
            items.iter().for_each(|item| self.secrets(item));
        }
        for (_, value) in node.entries() {
            self.secrets(value);
        }
    }

    fn permissions(&mut self, permissions: &Node) {
        if permissions.text() == "write-all" {
            self.add(true, "has the permissions write-all");
        }
        for (scope, level) in permissions.entries() {
            if level.text() == "write" {
                self.add(true, &format!("has the permission {scope}: write"));
            }
        }
    }

    fn runners(&mut self, job: &Node) {
        const UNKNOWN: &str = "chooses its runner as it runs, so that may be self-hosted";
        let runner = job.get("runs-on");
        if let Some(group) = runner.find("group") {
            let group = group.text();
            return self.add(false, &format!("runs in the runner group {group}"));
        }
        let labels = runner.find("labels").unwrap_or(&runner).items();
        let is_computed = labels.iter().any(|label| label.text().contains("${{"));
        let matrix = job.get("strategy").get("matrix");
        let matrix = if is_computed { matrix } else { Node::Null };
        let Ok(legs) = matrix::legs(&matrix) else {
            return self.add(false, UNKNOWN);
        };
        for leg in legs {
            let scope = Scope {
                matrix: leg.values,
                ..Scope::default()
            };
            for label in labels.iter().take(MAX_LABELS) {
                // The scope guesses at other contexts, and a guess could hide a runner.
                let mut expressions = EXPRESSION.captures_iter(label.text());
                let is_known = expressions.all(|found| is_of_matrix(&found[1]));
                match scope.text(label).ok().filter(|l| is_known && !l.is_empty()) {
                    Some(label) if HOSTED.is_match(&label) => {}
                    Some(label) if label == "self-hosted" => {
                        self.add(false, "runs on a self-hosted runner");
                        break;
                    }
                    Some(label) => {
                        self.add(false, &format!("runs on {label}, which may be self-hosted"));
                    }
                    None => self.add(false, UNKNOWN),
                }
            }
        }
    }
}

fn is_of_matrix(expression: &str) -> bool {
    let key = expression.trim().strip_prefix("matrix.");
    key.is_some_and(|key| {
        key.chars()
            .all(|c| c.is_alphanumeric() || "._-".contains(c))
    })
}

pub struct Reach<'a> {
    workflows: &'a Workflows<'a>,
    known: BTreeMap<&'a str, Vec<Risk>>,
    depth: usize,
}

impl<'a> Reach<'a> {
    pub fn new(workflows: &'a Workflows<'a>) -> Self {
        Self {
            workflows,
            known: BTreeMap::new(),
            depth: 0,
        }
    }

    /// The risks of the workflow at `path`, and of those that it calls.
    pub fn of(&mut self, path: &str) -> Vec<Risk> {
        if let Some(risks) = self.known.get(path) {
            return risks.clone();
        }
        let mut risks = Risks::default();
        let (path, root) = match self.workflows.get_key_value(path) {
            Some((path, Ok(root))) if self.depth < MAX_DEPTH => (*path, root),
            _ => {
                risks.add(false, &format!("calls {path}, which was not read"));
                return risks.0.into_iter().collect();
            }
        };
        risks.secrets(&root.get("env"));
        let jobs = root.get("jobs");
        if jobs.entries().len() > MAX_JOBS {
            risks.add(false, "has too many jobs to read");
        }
        self.depth += 1;
        for (_, job) in jobs.entries().iter().take(MAX_JOBS) {
            self.job(root, job, &mut risks);
        }
        self.depth -= 1;
        let risks: Vec<_> = risks.0.into_iter().collect();
        self.known.insert(path, risks.clone());
        risks
    }

    fn job(&mut self, root: &Node, job: &Node, risks: &mut Risks) {
        risks.secrets(job);
        risks.runners(job);
        risks.permissions(job.find("permissions").unwrap_or(&root.get("permissions")));
        if job.get("secrets").text() == "inherit" {
            risks.add(true, "passes on every secret with `secrets: inherit`");
        }
        if let Some(environment) = job.find("environment") {
            let name = environment.find("name").unwrap_or(environment).text();
            risks.add(true, &format!("uses the environment {name}"));
        }
        if let Some(called) = job.find("uses").map(Node::text) {
            for risk in self.of(called.strip_prefix("./").unwrap_or(called)) {
                risks.add(risk.needs_secrets, &risk.what);
            }
        }
    }
}
