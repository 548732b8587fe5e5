//! Writes the workflows that make act run one leg of one job, and as little else as it needs.
//!
//! They are JSON, which is also YAML. Each keeps only the keys that act acts on.

use crate::action::{BuiltIn, Remote};
use crate::caches;
use crate::container::Container;
use crate::job::{ActionsJob, Level};
use crate::matrix;
use crate::needs::{MAX_EARLIER, ancestors, earlier};
use crate::skip::only_reports;
use crate::workflow::{Repository, Workflow};
use crate::yaml::Node;
use healhost_base::text::one_line;
use regex::{Captures, Regex};
use std::collections::BTreeSet;
use std::sync::LazyLock;

/// The `runs-on` of every planned job.
pub const LABEL: &str = "healhost";
/// The variable that names the file to which a [`probe`] writes.
pub const PROBE_VARIABLE: &str = "HEALHOST_NEEDS";
/// The input that marks a step of a cache which is passed between jobs, and its job's checkout.
pub const SHARED_INPUT: &str = "healhost-shared";
/// Runs the rest of its command line as a hosted runner would run a step.
const RELAY: &str = "healhost-job step";
const STEP_KEYS: [&str; 10] = [
    "id",
    "if",
    "name",
    "uses",
    "run",
    "shell",
    "working-directory",
    "with",
    "env",
    "continue-on-error",
];

static SERVICE_PORT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"job\.services\.([A-Za-z0-9_-]+)\.ports\[['"]?([0-9]+)['"]?\]"#;
    Regex::new(pattern).expect("the pattern is valid")
});

static RUNNER_WORKSPACE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\$\{\{\s*)runner\.workspace\b").expect("the pattern is valid"));

#[derive(Default)]
pub struct Plan {
    /// Each workflow's name and text. act is given the last, which calls the others.
    pub files: Vec<(String, String)>,
    /// The id of the job to start there.
    pub entry: String,
    /// The id of the job that has `steps`: that one, or one that it calls.
    pub job: String,
    pub steps: Vec<Step>,
    /// Every step with a `uses`, in that job or an earlier one.
    pub uses: Vec<Node>,
}

pub struct Step {
    pub id: String,
    /// Unique in its job, and the same on other commits.
    pub name: String,
    /// How CI's log introduces it: its action, or the first line of its script.
    pub title: String,
    pub is_script: bool,
    /// The job goes on after it fails, although the workflow may not say so.
    pub is_forced_on: bool,
}

pub struct Options<'a> {
    pub repository: &'a dyn Repository,
    /// Where the files will be, as a `uses` would name that directory.
    pub directory: &'a str,
    /// Whether the job is to go on after the step of that name fails.
    pub goes_on_after: &'a dyn Fn(&str) -> bool,
    /// The name of a step after which all are left out.
    pub last_step: Option<&'a str>,
    /// The names of earlier steps that are left out too.
    pub left_out: &'a [String],
}

struct Planner<'a> {
    options: &'a Options<'a>,
    services: Vec<Container>,
    is_probe: bool,
    calls: usize,
    /// The `path` of each cache that is passed between jobs.
    shared: BTreeSet<String>,
    plan: Plan,
}

pub fn plan(job: &ActionsJob, options: &Options) -> Result<Plan, String> {
    Planner::run(job, &job.levels, false, options)
}

/// A plan that only runs the earlier jobs of one whose matrix is unknown, and writes their outputs
/// as JSON. It comes with the key under which [`crate::Outputs`] takes them.
pub fn probe(job: &ActionsJob, options: &Options) -> Result<(Plan, (String, String)), String> {
    let is_waiting = |it: &Level| it.scope.needs.is_none() && it.job().find("needs").is_some();
    let depth = job.levels.iter().position(is_waiting);
    let depth = depth.ok_or("its matrix depends on something that only CI knows")?;
    let Level { workflow, id, .. } = &job.levels[depth];
    let plan = Planner::run(job, &job.levels[..=depth], true, options)?;
    Ok((plan, (workflow.path.clone(), id.clone())))
}

impl Planner<'_> {
    fn run(
        job: &ActionsJob,
        levels: &[Level],
        is_probe: bool,
        options: &Options,
    ) -> Result<Plan, String> {
        let mut planner = Planner {
            options,
            services: job.services(),
            is_probe,
            calls: 0,
            shared: BTreeSet::new(),
            plan: Plan::default(),
        };
        planner.add_levels(levels)?;
        planner.plan.entry = job.levels[0].id.clone();
        Ok(planner.plan)
    }

    /// Writes the workflow of the first level, and returns the `uses` that calls it.
    fn add_levels(&mut self, levels: &[Level]) -> Result<Node, String> {
        let (level, deeper) = levels.split_first().ok_or("there is no job")?;
        let workflow = &level.workflow;
        let job = level.job();
        let needed = earlier(levels);
        self.shared.extend(needed.caches);
        let mut own = if !deeper.is_empty() {
            call(&job, self.add_levels(deeper)?)
        } else if self.is_probe {
            self.plan.job = level.id.clone();
            let write = format!("printenv NEEDS >\"${PROBE_VARIABLE}\"");
            let needs = Node::map([("NEEDS", "${{ toJSON(needs) }}".into())]);
            script_job(&write).with("env", needs)
        } else {
            self.plan.job = level.id.clone();
            let steps = self.name_steps(level);
            self.runnable(&with_env_map(&job, level).with("steps", steps))
        };
        if let Some(leg) = level.leg.as_ref().filter(|leg| leg.own > 0) {
            own = own.with("strategy", strategy([leg.values.clone()]));
        }
        let mut jobs = vec![(level.id.clone(), own)];
        for id in ancestors(workflow, &level.id) {
            let job = if needed.jobs.contains(&id) {
                self.earlier_job(level, workflow, &id)?
            } else {
                script_job("true")
            };
            jobs.push((id, job));
        }
        Ok(self.add_file(workflow, jobs, false))
    }

    /// A job that runs only for what it leaves, on those of its legs that can run here.
    fn earlier_job(&mut self, at: &Level, workflow: &Workflow, id: &str) -> Result<Node, String> {
        let job = workflow.job(id);
        let own = match job.find("uses") {
            None => self.runnable(&job),
            Some(uses) => call(&job, self.add_called(at, workflow, uses.text())?),
        };
        let matrix = job.get("strategy").get("matrix");
        let Ok(legs) = matrix::legs(&matrix) else {
            let strategy = strategy([]).with("matrix", matrix);
            return Ok(own.with("strategy", strategy));
        };
        let can_run = |values: &Node| {
            let mut level = at.clone();
            (level.workflow, level.id) = (workflow.clone(), id.to_owned());
            level.scope.matrix = values.clone();
            level.wrong_machine().is_none()
        };
        let legs = legs.into_iter().map(|leg| leg.values);
        Ok(match &legs.filter(can_run).collect::<Vec<_>>()[..] {
            [] => script_job("true"),
            [Node::Null] => own,
            legs => own.with("strategy", strategy(legs.to_vec())),
        })
    }

    /// Writes the whole of a workflow that an earlier job calls.
    fn add_called(&mut self, at: &Level, caller: &Workflow, uses: &str) -> Result<Node, String> {
        self.calls += 1;
        if self.calls > MAX_EARLIER {
            return Err(format!(
                "its earlier jobs call over {MAX_EARLIER} workflows"
            ));
        }
        let called = caller.called(uses, self.options.repository);
        let called = called.unwrap_or_else(|| Err(format!("{uses} cannot be fetched")))?;
        let mut jobs = Vec::new();
        for (id, _) in called.root.get("jobs").entries() {
            jobs.push((id.clone(), self.earlier_job(at, &called, id)?));
        }
        Ok(self.add_file(&called, jobs, true))
    }

    fn add_file(&mut self, workflow: &Workflow, jobs: Vec<(String, Node)>, is_whole: bool) -> Node {
        let jobs = jobs.into_iter().map(|(id, job)| {
            let needs = Node::List(workflow.job(&id).get("needs").items().into());
            (id, job.with("needs", needs))
        });
        let on = workflow.root.get("on");
        // Outputs could name a job that is left out.
        let keys = &["inputs", "secrets", "outputs"][..2 + usize::from(is_whole)];
        let on = Node::map([
            ("workflow_call", on.get("workflow_call").only(keys)),
            (
                "workflow_dispatch",
                on.get("workflow_dispatch").only(&keys[..1]),
            ),
        ]);
        let root = with_relayed_default(&workflow.root.only(&["name", "env", "defaults"]));
        let root = root.with("on", on).with("jobs", Node::map(jobs));
        let root = root.map_texts(&|text| self.with_what_act_lacks(text.text()));
        let name = format!("workflow-{}.yml", self.plan.files.len());
        let uses = format!("{}/{name}", self.options.directory);
        self.plan.files.push((name, root.to_json().to_string()));
        uses.as_str().into()
    }

    /// act knows no port of a service that it did not start, and no `runner.workspace`.
    fn with_what_act_lacks(&self, text: &str) -> Node {
        let port = |found: &Captures| {
            let service = self.services.iter().find(|it| it.name == found[1]);
            let mut ports = service.into_iter().flat_map(|it| &it.ports);
            let mapped = ports.find(|(_, inner)| inner.to_string() == found[2]);
            mapped.map_or(found[2].to_owned(), |(outer, _)| outer.to_string())
        };
        let text = RUNNER_WORKSPACE.replace_all(text, "${1}env.RUNNER_WORKSPACE");
        (*SERVICE_PORT.replace_all(&text, port)).into()
    }

    /// Gives each of the chosen job's steps an id, by which act's log names it.
    fn name_steps(&mut self, level: &Level) -> Node {
        let mut steps = Vec::new();
        for (index, step) in level.job().get("steps").items().iter().enumerate() {
            let what = step
                .find("run")
                .or(step.find("uses"))
                .map_or("", Node::text);
            let title = what.trim_start().lines().next().unwrap_or_default();
            let title = format!("Run {}", level.scope.text_or(&title.into(), "…"));
            let given = step.find("name").map(|it| level.scope.text_or(it, "…"));
            let mut name = one_line(given.as_ref().unwrap_or(&title), 150);
            if self.plan.steps.iter().any(|it| it.name == name) {
                name += &format!(" (step {})", index + 1);
            }
            let id = (step.find("id").map(|id| id.text().to_owned()))
                .unwrap_or_else(|| format!("healhost-{index}"));
            let is_script = step.find("run").is_some();
            let is_forced_on = !level.may_fail(step) && (self.options.goes_on_after)(&name);
            let mut step = with_env_map(step, level).with("id", &*id);
            if self.options.left_out.contains(&name) {
                step = never_run(&step);
            }
            let is_last = self.options.last_step == Some(&name);
            self.plan.steps.push(Step {
                id,
                name,
                title: one_line(&title, 300),
                is_script,
                is_forced_on,
            });
            steps.push(if is_forced_on {
                step.with("continue-on-error", Node::Bool(true))
            } else {
                step
            });
            if is_last {
                break;
            }
        }
        Node::List(steps.into())
    }

    /// A job with no condition, container or time limit: the guest's speed is not CI's.
    fn runnable(&mut self, job: &Node) -> Node {
        let steps = self.mark_shared(job.get("steps").items());
        let steps = steps.iter().map(|step| self.step(step)).collect();
        let job = with_relayed_default(&job.only(&["env", "defaults", "outputs"]));
        job.with("runs-on", LABEL).with("steps", Node::List(steps))
    }

    fn mark_shared(&self, steps: &[Node]) -> Vec<Node> {
        let is_shared =
            |step: &Node| caches::path(step).is_some_and(|it| self.shared.contains(&it));
        let shares = steps.iter().any(is_shared);
        let mark = |step: &Node| {
            if is_shared(step) || shares && BuiltIn::of(step) == Some(BuiltIn::Checkout) {
                return step.with("with", step.get("with").with(SHARED_INPUT, "true"));
            }
            step.clone()
        };
        steps.iter().map(mark).collect()
    }

    fn step(&mut self, step: &Node) -> Node {
        if only_reports(step) {
            return never_run(step);
        }
        if step.get("uses").text().starts_with("docker://") {
            let refusal = "echo 'healhost cannot run a Docker action'; exit 125";
            return step
                .only(&["id", "if", "continue-on-error"])
                .with("run", refusal);
        }
        let step = with_relayed_shell(&step.only(&STEP_KEYS));
        if let Some(script) = step.find("run") {
            // The checkout has its whole history, for which git refuses this option.
            return step.with("run", &*script.text().replace(" --unshallow", ""));
        }
        self.plan.uses.push(step.clone());
        match Remote::parse(step.get("uses").text()) {
            Some(remote) => step.with("uses", &*remote.short()),
            None => step,
        }
    }
}

/// act ignores an `env` that is one expression, such as `${{ matrix.env }}`, so it gets the map.
fn with_env_map(node: &Node, level: &Level) -> Node {
    match node.get("env") {
        env @ Node::Text(_) => node.with("env", level.scope.resolve(&env)),
        _ => node.clone(),
    }
}

/// Puts [`RELAY`] before a step's shell. The guest's `bash` and `sh` go through it by themselves.
fn with_relayed_shell(step: &Node) -> Node {
    let shell = step.get("shell");
    match shell.text().split_whitespace().collect::<Vec<_>>()[..] {
        [] | ["bash" | "sh", ..] => step.clone(),
        // Only by these names does act know to make a failed command fail the script.
        ["pwsh" | "powershell"] => step.clone(),
        _ if shell.has_expression() => step.clone(),
        [program] => step.with("shell", &*format!("{RELAY} {program} {{0}}")),
        _ => step.with("shell", &*format!("{RELAY} {}", shell.text())),
    }
}

fn with_relayed_default(scope: &Node) -> Node {
    let Some(run) = scope.get("defaults").find("run").map(with_relayed_shell) else {
        return scope.clone();
    };
    scope.with("defaults", Node::map([("run", run)]))
}

/// It keeps its id, which later steps may name.
fn never_run(step: &Node) -> Node {
    let nothing = step.only(&["id"]).with("run", "true");
    nothing.with("if", "${{ false }}")
}

fn call(job: &Node, uses: Node) -> Node {
    job.only(&["with", "secrets"]).with("uses", uses)
}

fn script_job(script: &str) -> Node {
    let step = Node::map([("run", script.into()), ("shell", "sh".into())]);
    let step = step.with("working-directory", "/");
    Node::map([("runs-on", LABEL.into())]).with("steps", Node::List([step].into()))
}

fn strategy(legs: impl IntoIterator<Item = Node>) -> Node {
    let matrix = Node::map([("include", Node::List(legs.into_iter().collect()))]);
    Node::map([("max-parallel", Node::Number("1".into()))]).with("matrix", matrix)
}
