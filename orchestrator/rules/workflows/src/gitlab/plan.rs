//! Writes the pipeline that makes gitlab-ci-local start one leg, after the jobs whose artifacts it
//! gets. It is JSON, which is also YAML.
//!
//! gitlab-ci-local orders those jobs and works out their variables. The guest is their executor,
//! since it has no Docker, and must know the result of each command.

use super::job::Job;
use super::pipeline::Pipeline;
use super::variables::Variables;
use crate::plan::{Options, Step};
use crate::skip::only_reports;
use crate::yaml::Node;
use healhost_base::text::one_line;
use serde::Deserialize;
use serde_json::Value;
use std::rc::Rc;

const MAX_EARLIER: usize = 64;

/// A job as gitlab-ci-local lists it, once its rules are evaluated.
#[derive(Deserialize)]
pub struct Listed {
    name: String,
    when: String,
    #[serde(default)]
    allow_failure: Value,
    #[serde(default)]
    needs: Value,
}

/// A pipeline as gitlab-ci-local has expanded it for one event.
pub struct Expansion {
    pub pipeline: Rc<Pipeline>,
    pub listed: Vec<Listed>,
    /// The event's predefined variables.
    pub event: Variables,
}

#[derive(Default)]
pub struct Plan {
    pub file: String,
    /// In the order that they run in. The last is the one that was asked for.
    pub jobs: Vec<Planned>,
    /// Each earlier job that cannot run, and why.
    pub left_out: Vec<(String, String)>,
}

pub struct Planned {
    pub job: Job,
    pub may_fail: bool,
    /// The places of the jobs whose artifacts it gets.
    producers: Vec<usize>,
}

impl Expansion {
    /// Whether its rules put `job` in the pipeline.
    pub fn has(&self, job: &Job) -> bool {
        self.listing(job).is_some_and(|it| it.when != "never") && job.is_for(&self.event)
    }

    /// `script` gives the script for the job at a place in the plan.
    pub fn plan(&self, job: &Job, script: &dyn Fn(usize) -> String) -> Result<Plan, String> {
        let runs = |job: &Job| {
            let when = self.listing(job).map_or("never", |it| &it.when);
            job.may_produce() && self.has(job) && !["manual", "on_failure"].contains(&when)
        };
        let candidates = Vec::from_iter(self.pipeline.jobs().filter(runs));
        self.plan_among(job, &candidates, script)
    }

    /// A plan with no earlier job, which shows the variables of a trigger.
    pub fn plan_alone(&self, job: &Job, script: &dyn Fn(usize) -> String) -> Result<Plan, String> {
        self.plan_among(job, &[], script)
    }

    fn plan_among(
        &self,
        job: &Job,
        candidates: &[Job],
        script: &dyn Fn(usize) -> String,
    ) -> Result<Plan, String> {
        let mut plan = Plan::default();
        self.add(job, candidates, &mut plan, 0)?;
        let jobs = plan.jobs.iter().enumerate();
        let jobs = jobs.map(|(place, it)| (key(place), it.written(&script(place))));
        let variables = self.pipeline.root.get_exact("variables");
        let root = Node::map(jobs).with("variables", Node::map(variables.entries().to_vec()));
        plan.file = root.to_json().to_string();
        Ok(plan)
    }

    /// Returns the job's place.
    fn add(&self, job: &Job, all: &[Job], plan: &mut Plan, depth: usize) -> Result<usize, String> {
        if let Some(place) = (plan.jobs.iter()).position(|it| it.job.name() == job.name()) {
            return Ok(place);
        } else if depth.max(plan.jobs.len()) > MAX_EARLIER {
            return Err(format!("over {MAX_EARLIER} jobs must run before it"));
        }
        let listed = self.listing(job);
        let needs = listed.map_or(Ok(Node::Null), |it| {
            crate::yaml::parse(&it.needs.to_string())
        })?;
        let takes_from = job.taker(&needs, true);
        let mut producers = Vec::new();
        for other in (all.iter()).filter(|it| takes_from(it)) {
            match other
                .skip_reason()
                .map(|why| (other.name().to_owned(), why))
            {
                Some(entry) if plan.left_out.contains(&entry) => {}
                Some(entry) => plan.left_out.push(entry),
                None => producers.push(self.add(other, all, plan, depth + 1)?),
            }
        }
        plan.jobs.push(Planned {
            job: job.clone(),
            may_fail: listed.is_some_and(|it| it.allow_failure == true),
            producers,
        });
        Ok(plan.jobs.len() - 1)
    }

    /// gitlab-ci-local spells a leg's name in its own way.
    fn listing(&self, job: &Job) -> Option<&Listed> {
        let values = Vec::from_iter(job.leg.values.iter().map(|(_, value)| value.text()));
        let name = match job.leg.place {
            None => job.key.clone(),
            Some((index, total)) if values.is_empty() => format!("{}: [{index}/{total}]", job.key),
            Some(_) => format!("{}: [{}]", job.key, values.join(",")),
        };
        self.listed.iter().find(|it| it.name == name)
    }
}

fn key(place: usize) -> String {
    format!("job-{place}")
}

impl Planned {
    /// It keeps only what decides its variables. All jobs share the checkout, so no file is copied.
    fn written(&self, script: &str) -> Node {
        let Job { body, leg, .. } = &self.job;
        let (index, total) = leg.place.unzip();
        let own = [
            ("CI_JOB_NAME", Some(leg.name.clone())),
            ("CI_JOB_NAME_SLUG", Some(slug(&leg.name))),
            ("CI_JOB_GROUP_NAME", Some(self.job.key.clone())),
            ("CI_JOB_STAGE", Some(self.job.stage().to_owned())),
            ("CI_NODE_INDEX", index.map(|it| it.to_string())),
            ("CI_NODE_TOTAL", total.map(|it| it.to_string())),
        ];
        let own = own.map(|(name, value)| Some((name.to_owned(), value?.as_str().into())));
        let variables = (own.into_iter().flatten())
            .chain(body.get("variables").entries().to_vec())
            .chain(leg.values.clone());
        // The job runs even if no rule says so, since CI ran it.
        let rules = body.get("rules");
        let rules = (rules.items().iter()).map(|rule| rule.only(&["if", "exists", "variables"]));
        let rules = rules.chain([Node::map([("when", "on_success".into())])]);
        let needs = self.producers.iter().map(|it| key(*it).as_str().into());
        let reports = body.get("artifacts").get("reports").only(&["dotenv"]);
        (body.only(&["inherit"]))
            .with("variables", Node::map(variables))
            .with("rules", Node::List(rules.collect()))
            .with("needs", Node::List(needs.collect()))
            .with("artifacts", Node::map([("reports", reports)]))
            .with("script", script)
    }
}

/// As GitLab makes a name fit for a URL or a host's name.
pub fn slug(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
    let slug = String::from_iter(name.to_lowercase().chars().map(plain).take(63));
    slug.trim_matches('-').to_owned()
}

fn unless_a_report(command: String) -> Option<String> {
    let reports = only_reports(&Node::map([("run", command.as_str().into())]));
    (!reports).then_some(command)
}

impl Job {
    /// As in [`Job::steps`], for a job whose steps are of no interest.
    pub fn commands_to_run(&self) -> Vec<Option<String>> {
        let commands = self.lines(&["before_script", "script"]).into_iter();
        commands.map(unless_a_report).collect()
    }

    /// Each entry of its `before_script` and `script` is a step. One that only sends a report, or
    /// is left out, has no command.
    pub fn steps(&self, options: &Options) -> Vec<(Step, Option<String>)> {
        let mut steps: Vec<(Step, _)> = Vec::new();
        for part in ["before_script", "script"] {
            for command in self.lines(&[part]) {
                let first = command.trim_start().lines().next().unwrap_or_default();
                let mut name = one_line(&format!("{part}: {first}"), 150);
                if steps.iter().any(|(it, _)| it.name == name) {
                    name += &format!(" (step {})", steps.len() + 1);
                }
                let is_last = options.last_step == Some(&name);
                let is_left_out = options.left_out.contains(&name);
                let step = Step {
                    id: steps.len().to_string(),
                    title: one_line(&format!("Run {first}"), 300),
                    is_script: true,
                    is_forced_on: (options.goes_on_after)(&name),
                    name,
                };
                steps.push((step, unless_a_report(command).filter(|_| !is_left_out)));
                if is_last {
                    return steps;
                }
            }
        }
        steps
    }
}
