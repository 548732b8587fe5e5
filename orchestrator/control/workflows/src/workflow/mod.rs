//! One check for each job of a GitHub or Gitea workflow that tests, lints or builds.

mod actions;
pub(super) mod expression;
pub(super) mod matrix;
mod services;
mod steps;
pub(super) mod yaml;

use super::draft::Draft;
use super::files::{Files, split};
use super::{Check, Proposal, mentions, words_of};
use expression::Scope;
use healhost_secrets::assignment;
use healhost_shell::is_name;
use steps::{MAX_VARIABLES, Steps};
use yaml::Node;

const DIRECTORIES: [&str; 2] = [".github/workflows", ".gitea/workflows"];
const EVENTS: [&str; 3] = ["push", "pull_request", "merge_group"];
const MAX_WORKFLOWS: usize = 128;
const MAX_JOBS: usize = 256;
const MAX_NAMES: usize = 16;
const PUBLISHING: &[&str] = &["deploy", "deployment", "release", "publish"];
const OTHER_SYSTEMS: &[&str] = &["windows", "macos", "osx", "freebsd", "arm", "arm64"];
/// The guest sets these itself.
const RESERVED: [&str; 5] = ["HOME", "USER", "LOGNAME", "PATH", "CI"];

pub fn propose(files: &Files, proposal: &mut Proposal) {
    let paths = files.paths().filter(|path| {
        DIRECTORIES.contains(&split(path).0) && (path.ends_with(".yml") || path.ends_with(".yaml"))
    });
    // A release often repeats the tests, and the first check for a job is the one that is used.
    let mut paths: Vec<_> = paths.collect();
    paths.sort_by_key(|path| mentions(path, PUBLISHING));
    let mut jobs = 0;
    for (index, path) in paths.into_iter().enumerate() {
        if index == MAX_WORKFLOWS {
            return proposal.skip(path, "there are too many workflows to read it or the rest");
        }
        let workflow = match files
            .read(path)
            .and_then(|text| Workflow::parse(path, &text))
        {
            Ok(workflow) => workflow,
            Err(why) => {
                proposal.skip(path, &why);
                continue;
            }
        };
        for (id, job) in workflow.root.get("jobs").entries() {
            let source = format!("{path}, job {id}");
            jobs += 1;
            if jobs > MAX_JOBS {
                return proposal.skip(&source, "there are too many jobs to read it or the rest");
            }
            proposal.add(id, &source, workflow.check(files, id, job));
        }
    }
}

struct Workflow {
    root: Node,
    events: Vec<&'static str>,
    is_gitea: bool,
}

impl Workflow {
    fn parse(path: &str, text: &str) -> Result<Self, String> {
        let root = yaml::parse(text)?;
        let on = root.get("on");
        let has = |event: &str| on.find(event).is_some() || on.items().contains(&event.into());
        let push = on.get("push");
        let is_for_tags = push.find("tags").is_some()
            && push
                .find("branches")
                .or(push.find("branches-ignore"))
                .is_none();
        let is_wanted = |event: &&str| has(event) && !(*event == "push" && is_for_tags);
        let events: Vec<_> = EVENTS.into_iter().filter(is_wanted).collect();
        if root.get("jobs").entries().is_empty() {
            return Err("it has no jobs".to_owned());
        } else if events.is_empty() && has("workflow_call") {
            return Err("it is a reusable workflow".to_owned());
        } else if events.is_empty() {
            return Err("it does not run for branches or pull requests".to_owned());
        }
        let is_gitea = path.starts_with(DIRECTORIES[1]);
        Ok(Self {
            root,
            events,
            is_gitea,
        })
    }

    fn check(&self, files: &Files, id: &str, job: &Node) -> Result<Check, String> {
        let title = job.find("name").map_or(id, Node::text);
        let names = format!("{id} {title}");
        if job.find("uses").is_some() {
            return Err("it calls a reusable workflow".to_owned());
        } else if mentions(&names, PUBLISHING) && !mentions(&names, &["test", "tests", "lint"]) {
            return Err("it deploys, releases or publishes".to_owned());
        }
        let scopes = self.scopes(job)?;
        let mut scope = scopes[0].clone();
        let mut draft = Draft::new(files);
        draft.check.jobs = self.globs(title, &scopes);
        if !scope.matrix.entries().is_empty() {
            let values = scope.matrix.entries().iter();
            let values: Vec<_> = values.map(|(k, v)| format!("{k} = {}", v.text())).collect();
            draft.note(format!("The matrix is folded to {}", values.join(", ")));
        }
        let container = job.get("container");
        let image = scope.text(container.find("image").unwrap_or(&container));
        if let Some(image) = image.ok().filter(|image| !image.is_empty()) {
            draft.note(format!(
                "CI runs in the container {image}; to match it, `healhost image import` it and \
                 set `image`"
            ));
        }
        let variables = [self.root.get("env"), container.get("env"), job.get("env")];
        // Services may use the variables, and the variables may use the services' ports.
        define(&mut scope, &variables);
        let host = services::add(&mut draft, &mut scope, &job.get("services"));
        scope.env.clear();
        define(&mut scope, &variables);
        let is_networked = self.is_gitea || container != Node::Null;
        scope.database = host.filter(|_| is_networked);
        export(&mut draft, &scope);
        let minutes = scope.text(&job.get("timeout-minutes")).unwrap_or_default();
        draft.check.timeout = minutes.parse().ok().map(|m: u64| m.saturating_mul(60));
        let defaults = [job, &self.root].map(|node| node.get("defaults").get("run"));
        let mut steps = Steps {
            draft: &mut draft,
            defaults,
            depth: 0,
        };
        steps.add(&scope, &job.get("steps"));
        crate::tools::finish(draft)
    }

    /// One scope for each combination of the matrix that runs on Linux.
    fn scopes(&self, job: &Node) -> Result<Vec<Scope>, String> {
        let scope = |event, matrix| Scope {
            event,
            matrix,
            ..Scope::default()
        };
        let runs =
            |event: &&&'static str| scope(event, Node::Null).holds(&job.get("if")) != Ok(false);
        let event = self.events.iter().find(runs);
        let event = event.ok_or("its condition is false for branches and pull requests")?;
        let combinations = matrix::combinations(&job.get("strategy").get("matrix"))?;
        let runner = job.get("runs-on");
        let labels = runner.find("labels").unwrap_or(&runner).items();
        let is_linux = |scope: &Scope| {
            let mut labels = labels
                .iter()
                .take(8)
                .filter_map(|label| scope.text(label).ok());
            !labels.any(|label| mentions(&label, OTHER_SYSTEMS))
        };
        let scopes = combinations.into_iter().map(|matrix| scope(event, matrix));
        let scopes: Vec<_> = scopes.filter(is_linux).collect();
        if scopes.is_empty() {
            Err("it does not run on x86-64 Linux".to_owned())
        } else {
            Ok(scopes)
        }
    }

    /// Globs of the names under which the forge reports a job.
    fn globs(&self, title: &str, scopes: &[Scope]) -> Vec<String> {
        let mut parts = title.split("${{");
        let first = parts.next().into_iter();
        let rest = parts.map(|part| part.split_once("}}").map_or("", |(_, after)| after));
        let literals: Vec<_> = first.chain(rest).collect();
        let mut globs = vec![glob(&literals.join("*"))];
        if literals.len() == 1 && !scopes[0].matrix.entries().is_empty() {
            globs[0] += " (*)";
        } else if words_of(&literals.concat()).all(|word| word.len() < 2) {
            // That glob would claim other jobs too.
            let names = scopes
                .iter()
                .filter_map(|scope| scope.text(&title.into()).ok());
            globs = names.take(MAX_NAMES).map(|name| glob(&name)).collect();
            globs.retain(|glob| words_of(glob).next().is_some());
            globs.sort();
            globs.dedup();
        }
        if self.is_gitea {
            // Its status contexts are "workflow / job (event)".
            let contexts: Vec<_> = globs.iter().map(|name| format!("* / {name} (*)")).collect();
            globs.extend(contexts);
        }
        globs
    }
}

/// Tidies a pattern, in which only a star is special.
fn glob(name: &str) -> String {
    let mut glob: String = name.trim().chars().take(200).collect();
    // An expression may be empty, and the forge trims the space before it.
    while glob.contains("**") || glob.contains("* *") || glob.ends_with(" *") {
        glob = glob.replace("**", "*").replace("* *", "*");
        if let Some(start) = glob.strip_suffix(" *") {
            glob = format!("{start}*");
        }
    }
    glob
}

fn define(scope: &mut Scope, variables: &[Node]) {
    for (name, value) in variables.iter().flat_map(Node::entries).take(MAX_VARIABLES) {
        let value = scope.text(value).map(|text| text.as_str().into());
        scope.env.insert(name.clone(), value);
    }
}

fn export(draft: &mut Draft, scope: &Scope) {
    for (name, value) in scope
        .env
        .iter()
        .filter(|(name, _)| !RESERVED.contains(&name.as_str()))
    {
        let value = value
            .as_ref()
            .map(|value| scope.localised(name, value.text()));
        let why = match value {
            Err(why) => why.to_string(),
            Ok(value) if !is_name(name) || value.contains('\0') => "it is malformed".to_owned(),
            Ok(value) if draft.is_secret(&assignment(name, &value)) => {
                "it looks like a secret".to_owned()
            }
            Ok(value) => {
                draft.spend(name.len() + value.len());
                draft.check.env.insert(name.clone(), value);
                continue;
            }
        };
        draft.note(format!("Left out {name}: {why}"));
    }
}
