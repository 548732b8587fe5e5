//! What a job executes from its repository, as shell commands that the policy can read.

use crate::action::DESCRIPTIONS;
use crate::expression::Scope;
use crate::job::ActionsJob;
use crate::matrix::{self, Leg};
use crate::needs::earlier;
use crate::workflow::{Repository, Workflow, parse_file};
use crate::yaml::Node;
use healhost_shell::quote;
use regex::Regex;
use std::collections::BTreeSet;
use std::sync::LazyLock;

/// The most text in a job's scripts, once they are expanded. Each step and each file also counts.
const BUDGET: usize = 2 << 20;
const STEP_BYTES: usize = 64;
const FILE_BYTES: usize = 16 << 10;
/// To a reader of shell commands, this is text that only a run would show.
const UNKNOWN: &str = "${HEALHOST_UNKNOWN}";

/// The checkout is in the runner's workspace, under the repository's name.
static CHECKOUT_BY_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let workspace = r"\$\{\{\s*runner\.workspace\s*\}\}|\$\{?RUNNER_WORKSPACE\}?";
    let name = r"\$\{\{[^}]*\}\}|[\w.-]+";
    Regex::new(&format!("({workspace})/({name})")).expect("the pattern is valid")
});

struct Reader<'a> {
    repository: &'a dyn Repository,
    commands: Vec<String>,
    /// The local actions and workflows that have been read.
    files: BTreeSet<String>,
    room: usize,
}

impl ActionsJob {
    /// Each starts at the repository's root. They are for reading, and could not be run.
    pub fn commands(&self, repository: &dyn Repository) -> Result<Vec<String>, String> {
        let mut reader = Reader {
            repository,
            commands: Vec::new(),
            files: BTreeSet::new(),
            room: BUDGET,
        };
        for (depth, level) in self.levels.iter().enumerate() {
            reader.add_steps(&level.workflow, &level.id, &level.scope)?;
            for id in earlier(&self.levels[depth..]).jobs {
                reader.add_job(&level.workflow, &id, &level.scope)?;
            }
        }
        Ok(reader.commands)
    }
}

impl Reader<'_> {
    /// Every leg of an earlier job, and all that it calls.
    fn add_job(&mut self, workflow: &Workflow, id: &str, scope: &Scope) -> Result<(), String> {
        let job = workflow.job(id);
        for leg in matrix::legs(&job.get("strategy").get("matrix")).unwrap_or(vec![Leg::default()])
        {
            let matrix = leg.values;
            self.add_steps(
                workflow,
                id,
                &Scope {
                    matrix,
                    ..scope.clone()
                },
            )?;
        }
        let uses = job.get("uses");
        if uses.text().starts_with("./")
            && self.is_new(uses.text())?
            && let Some(Ok(called)) = workflow.called(uses.text(), self.repository)
        {
            let inputs = scope.resolve(&job.get("with"));
            let scope = Scope {
                inputs,
                ..scope.clone()
            };
            for (id, _) in called.root.get("jobs").entries() {
                self.add_job(&called, id, &scope)?;
            }
        }
        Ok(())
    }

    fn add_steps(&mut self, workflow: &Workflow, id: &str, scope: &Scope) -> Result<(), String> {
        self.spend(0)?;
        let job = workflow.job(id);
        let directory =
            [&job, &workflow.root].map(|it| it.get("defaults").get("run").get("working-directory"));
        let directory = directory.into_iter().find(|it| *it != Node::Null);
        self.add(
            &job.get("steps"),
            scope,
            &directory.unwrap_or_default(),
            ".",
        )
    }

    fn is_new(&mut self, path: &str) -> Result<bool, String> {
        let is_new = self.files.insert(path.to_owned());
        self.spend(usize::from(is_new) * FILE_BYTES)
            .map(|()| is_new)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        let room = self.room.checked_sub(bytes + STEP_BYTES);
        self.room = room.ok_or("the job's scripts are too many or too long to be read")?;
        Ok(())
    }

    /// `home` is the directory of the action that has the steps.
    fn add(
        &mut self,
        steps: &Node,
        scope: &Scope,
        directory: &Node,
        home: &str,
    ) -> Result<(), String> {
        for step in steps.items() {
            self.spend(step.get("run").text().len())?;
            if let Some(script) = step.find("run") {
                let script = (script.text().replace("${{ github.action_path }}", home))
                    .replace("$GITHUB_ACTION_PATH", home)
                    .replace("${{ github.workspace }}", ".")
                    .replace("${GITHUB_WORKSPACE}", ".")
                    .replace("$GITHUB_WORKSPACE", ".");
                let script = CHECKOUT_BY_NAME.replace_all(&script, ".");
                let script = scope.text_or(&(*script).into(), UNKNOWN);
                let directory = step.find("working-directory").unwrap_or(directory);
                let directory = format!("./{}", scope.text(directory).unwrap_or_default());
                self.spend(script.len() + directory.len())?;
                self.commands
                    .push(format!("cd {}\n{script}", quote(&directory)));
            } else if let Some(path) = step.get("uses").text().strip_prefix("./") {
                self.add_action(path.trim_end_matches('/'), step, scope)?;
            }
        }
        Ok(())
    }

    fn add_action(&mut self, directory: &str, step: &Node, scope: &Scope) -> Result<(), String> {
        if !self.is_new(directory)? {
            return Ok(());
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
            self.add(&runs.get("steps"), &scope, &Node::Null, &home)?;
        }
        Ok(())
    }
}
