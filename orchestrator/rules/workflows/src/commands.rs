//! What a job executes from its repository, as shell commands that the policy can read.

use crate::action::DESCRIPTIONS;
use crate::expression::Scope;
use crate::job::Job;
use crate::plan::earlier_jobs;
use crate::workflow::{Repository, parse_file};
use crate::yaml::Node;
use healhost_shell::quote;
use std::collections::BTreeSet;

const MAX_ACTIONS: usize = 64;
/// To a reader of shell commands, this is text that only a run would show.
const UNKNOWN: &str = "${HEALHOST_UNKNOWN}";

struct Reader<'a> {
    repository: &'a dyn Repository,
    commands: Vec<String>,
    actions: BTreeSet<String>,
}

impl Job {
    /// Each starts at the repository's root. They are for reading, and could not be run.
    pub fn commands(&self, repository: &dyn Repository) -> Vec<String> {
        let mut reader = Reader {
            repository,
            commands: Vec::new(),
            actions: BTreeSet::new(),
        };
        for level in &self.levels {
            let earlier = earlier_jobs(&level.workflow, &level.id);
            for id in earlier.iter().chain([&level.id]) {
                let job = level.workflow.job(id);
                let directory = [&job, &level.workflow.root]
                    .map(|node| node.get("defaults").get("run").get("working-directory"));
                let directory = directory.into_iter().find(|it| *it != Node::Null);
                let steps = job.get("steps");
                reader.add(&steps, &level.scope, &directory.unwrap_or_default(), ".");
            }
        }
        reader.commands
    }
}

impl Reader<'_> {
    /// `home` is the directory of the action that has the steps.
    fn add(&mut self, steps: &Node, scope: &Scope, directory: &Node, home: &str) {
        for step in steps.items() {
            if let Some(script) = step.find("run") {
                let script = (script.text().replace("${{ github.action_path }}", home))
                    .replace("$GITHUB_ACTION_PATH", home)
                    .replace("${{ github.workspace }}", ".")
                    .replace("${GITHUB_WORKSPACE}", ".")
                    .replace("$GITHUB_WORKSPACE", ".");
                let script = scope.text_or(&script.as_str().into(), UNKNOWN);
                let directory = step.find("working-directory").unwrap_or(directory);
                let directory = format!("./{}", scope.text(directory).unwrap_or_default());
                self.commands
                    .push(format!("cd {}\n{script}", quote(&directory)));
            } else if let Some(path) = step.get("uses").text().strip_prefix("./") {
                self.add_action(path.trim_end_matches('/'), step, scope);
            }
        }
    }

    fn add_action(&mut self, directory: &str, step: &Node, scope: &Scope) {
        if self.actions.len() == MAX_ACTIONS || !self.actions.insert(directory.to_owned()) {
            return;
        }
        let home = format!("./{directory}");
        // The policy protects a program that is given to an interpreter, whatever it holds.
        let execute = |file: &str| format!("node {}", quote(&format!("{home}/{file}")));
        for name in DESCRIPTIONS {
            self.commands.push(execute(name));
            let path = format!("{directory}/{name}");
            let content = self.repository.read(path.trim_start_matches('/'));
            let Ok(action) = content.and_then(|content| parse_file(&content)) else {
                continue;
            };
            let runs = action.get("runs");
            let programs = runs.only(&["pre", "main", "post"]);
            (self.commands).extend(programs.scalars().into_iter().map(execute));
            let inputs = scope.resolve(&step.get("with"));
            let scope = Scope {
                inputs,
                ..scope.clone()
            };
            self.add(&runs.get("steps"), &scope, &Node::Null, &home);
        }
    }
}
