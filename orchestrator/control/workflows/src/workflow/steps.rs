//! A job's steps, and those of the repository's own composite actions.

use super::actions;
use super::expression::{Scope, Unknown};
use super::yaml::{self, Node};
use crate::draft::{Draft, Place};
use crate::files::join;
use crate::tools::add_script;
use healhost_protocol::layout::CHECKOUT;
use healhost_secrets::assignment;
use healhost_shell::{is_name, quote};

const DEEPEST_ACTION: usize = 3;
/// Each step counts as this many bytes of the draft's size limit, which bounds actions that use
/// each other.
const STEP_BYTES: usize = 64;
pub const MAX_VARIABLES: usize = 64;

pub struct Steps<'a, 'b> {
    pub draft: &'a mut Draft<'b>,
    /// The `defaults.run` of the job, then of the workflow.
    pub defaults: [Node; 2],
    pub depth: usize,
}

impl Steps<'_, '_> {
    pub fn add(&mut self, scope: &Scope, steps: &Node) {
        for step in steps.items() {
            if !self.draft.spend(STEP_BYTES) {
                return;
            }
            if let Err(why) = self.step(scope, step) {
                let keys = ["name", "uses", "run"];
                let label = keys
                    .iter()
                    .find_map(|key| step.find(key))
                    .map_or("", Node::text);
                let label = crate::printable_note(label.lines().next().unwrap_or_default());
                let label = healhost_base::text::one_line(&label, 60);
                self.draft
                    .note(format!("Left out the step \"{label}\": {why}"));
            }
        }
    }

    fn step(&mut self, outer: &Scope, step: &Node) -> Result<(), String> {
        let mut scope = outer.clone();
        let env = step.get("env");
        let env = &env.entries()[..env.entries().len().min(MAX_VARIABLES)];
        for (name, value) in env {
            let value = outer.text(value).map(|text| text.as_str().into());
            scope.env.insert(name.clone(), value);
        }
        if !scope
            .holds(&step.get("if"))
            .map_err(|why| why.to_string())?
        {
            return Ok(());
        }
        self.draft.place = Place {
            directory: String::new(),
            prelude: self.draft.exported.clone(),
        };
        let uses = step.get("uses");
        let with = step.get("with");
        if let Some(path) = uses.text().strip_prefix("./") {
            return self.composite(&scope, path, &with);
        } else if !uses.text().is_empty() {
            return actions::add(self.draft, &scope, uses.text(), &with);
        } else if scope
            .text(&step.get("continue-on-error"))
            .is_ok_and(|text| text == "true")
        {
            return Err("its failure does not fail the job".to_owned());
        }
        for (name, _) in env.iter().filter(|(name, _)| is_name(name)) {
            match scope.env[name]
                .as_ref()
                .map(|value| scope.localised(name, value.text()))
            {
                Ok(value) if !self.draft.is_secret(&assignment(name, &value)) => {
                    let line = format!("export {name}={}", quote(&value));
                    self.draft.place.prelude.push(line);
                }
                Ok(_) => self
                    .draft
                    .note(format!("Left out {name}: it looks like a secret")),
                Err(Unknown::Secret) => return Err(Unknown::Secret.to_string()),
                Err(why) => self.draft.note(format!("Left out {name}: {why}")),
            }
        }
        self.run(&scope, step)
    }

    fn run(&mut self, scope: &Scope, step: &Node) -> Result<(), String> {
        let setting = |key| {
            let mut places = [step]
                .into_iter()
                .chain(self.defaults.iter().filter(|_| self.depth == 0));
            let value = places.find_map(|place| place.find(key)).cloned();
            scope
                .text(&value.unwrap_or_default())
                .map_err(|why| why.to_string())
        };
        let shell = setting("shell")?;
        let directory = setting("working-directory")?;
        if !matches!(shell.split(' ').next(), Some("" | "bash" | "sh")) {
            return Err(format!("its shell is {shell}"));
        }
        let relative = directory
            .strip_prefix(CHECKOUT)
            .map(|path| format!(".{path}"));
        let directory = join("", &relative.unwrap_or(directory));
        self.draft.place.directory = directory.ok_or("its directory is outside the repository")?;
        let mut script = scope
            .text(&step.get("run"))
            .map_err(|why| why.to_string())?;
        for (name, value) in [
            ("GITHUB_WORKSPACE", CHECKOUT),
            ("RUNNER_TEMP", "/tmp"),
            ("RUNNER_OS", "Linux"),
        ] {
            script = script
                .replace(&format!("${{{name}}}"), value)
                .replace(&format!("${name}"), value);
        }
        let mut secrets = scope
            .env
            .iter()
            .filter(|(_, v)| matches!(v, Err(Unknown::Secret | Unknown::Token)));
        if secrets.any(|(name, _)| {
            script.contains(&format!("${name}")) || script.contains(&format!("${{{name}"))
        }) {
            return Err(Unknown::Secret.to_string());
        } else if self.draft.is_secret(&script) {
            return Err("it holds what looks like a secret".to_owned());
        }
        add_script(self.draft, &script, step.get("name").text());
        Ok(())
    }

    fn composite(&mut self, outer: &Scope, path: &str, with: &Node) -> Result<(), String> {
        if self.depth == DEEPEST_ACTION {
            return Err("its actions are nested too deep".to_owned());
        }
        let texts = ["action.yml", "action.yaml"].map(|name| self.draft.files.text(path, name));
        let action = yaml::parse(&texts.concat())?;
        if action.get("runs").get("using").text() != "composite" {
            return Err("it is not a composite action".to_owned());
        }
        let mut scope = outer.clone();
        scope.inputs.clear();
        for (name, input) in action.get("inputs").entries().iter().take(MAX_VARIABLES) {
            let value = outer.text(with.find(name).unwrap_or(&input.get("default")));
            scope
                .inputs
                .insert(name.clone(), value.map(|text| text.as_str().into()));
        }
        self.depth += 1;
        self.add(&scope, &action.get("runs").get("steps"));
        self.depth -= 1;
        Ok(())
    }
}
