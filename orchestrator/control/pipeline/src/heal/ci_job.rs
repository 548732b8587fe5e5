//! The rules for a check that is a job of the repository's own workflows.

use super::gate::DependencyFiles;
use super::job::Variables;
use super::measure::Measured;
use super::{Input, Prepared, Request};
use healhost_base::text::one_line;
use healhost_base::{Error, Result};
use healhost_ci_logs::digest::Class;
use healhost_domain::short_name;
use healhost_domain::verdict::Run;
use healhost_git::command::short;
use healhost_git::mirror::tree::Tree;
use healhost_jobs::ci::{Report, SETTINGS_VARIABLE, SetAside, Settings, Step, StepResult, TROUBLE};
use healhost_jobs::recording::{Image, Toolchain};
use healhost_proposals::Files;
use healhost_protocol::layout::GATEWAY;
use healhost_secrets::scrub;
use healhost_workflows::{Catalogue, Query, gitlab, is_workflow};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeSet;

const MAX_CLAUSE: usize = 600;
const MAX_DIFFERENCES: usize = 16;

/// What a commit says of the job that a request names.
#[derive(Default)]
pub struct FoundJob {
    /// `OWNER/NAME`, as the job is told it.
    pub repository: String,
    pub workflow: String,
    /// The name that the forge shows, if that is this leg's alone, and otherwise the request's.
    pub name: String,
    pub skip_reason: Option<String>,
    pub has_containers: bool,
    /// What it executes, for the policy.
    pub commands: Vec<String>,
}

/// What a layer's recording holds, and what the runs that made it showed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Recorded {
    pub digest: String,
    pub toolchains: Vec<Toolchain>,
    pub images: Vec<Image>,
    /// The commit that was recorded, and the steps that failed on it with every download served.
    pub commit: String,
    pub failed_steps: Vec<String>,
    /// How a log introduces each of the job's steps.
    pub titles: Vec<String>,
    /// The failures that may be set aside, each with its step's title.
    pub excused: Vec<(String, SetAside)>,
    /// Whether CI's last green commit has them too. If not, they only seem to want a network.
    pub has_green_run: bool,
    /// The changed manifests and lockfiles whose downloads it holds as well.
    pub dependency_files: DependencyFiles,
    /// Present if it was made ahead of any heal, on a commit that CI passed.
    pub warm: Option<Warm>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Warm {
    /// In seconds since 1970.
    pub recorded_at: i64,
    /// They may run for another event, and nothing is known of how they fare here.
    pub steps_not_run: Vec<String>,
}

/// What a replay takes from a proof's `job`.
#[derive(Deserialize)]
pub struct ProvenJob {
    pub recording: String,
    pub run: healhost_domain::CiRun,
    pub set_aside: Vec<SetAside>,
}

impl FoundJob {
    /// Nothing, if the request's check is a written one.
    pub fn find(request: &Request, tree: &Tree) -> Result<Option<Self>> {
        let Some(wanted) = &request.check.job else {
            return Ok(None);
        };
        let size = |path: &str| tree.size(path);
        let found = tree.consult(|base| {
            let files = Files::new(base, &size);
            let query = Query {
                workflow: wanted.workflow.as_deref(),
                event: request.ci_run.event.as_deref(),
                ..Query::default()
            };
            let catalogue = Catalogue::read(&files, &query);
            let job = catalogue
                .find(&wanted.name)
                .map_err(|why| why.to_string())?;
            Ok::<_, String>(Self {
                repository: request.repository_for_jobs(),
                workflow: job.workflow().to_owned(),
                name: Some(job.name())
                    .filter(|name| !name.contains('*') && catalogue.find(name).is_ok())
                    .unwrap_or_else(|| wanted.name.clone()),
                skip_reason: job.skip_reason(),
                has_containers: job.may_have_containers(),
                commands: job.commands(&files)?,
            })
        })?;
        match found {
            Ok(found) => Ok(Some(found)),
            Err(why) if request.watched.is_some() => Ok(Some(Self {
                skip_reason: Some(why),
                ..Self::default()
            })),
            Err(why) => Err(Error::InvalidInput(why)),
        }
    }
}

impl Request {
    /// A replay has the proof's, wherever the repository is now.
    fn repository_for_jobs(&self) -> String {
        let proven = self
            .remedy
            .replay()
            .map(|replay| replay.proven.repo.clone());
        match short_name(&proven.unwrap_or_else(|| self.source.name())) {
            name if name.contains('/') => name,
            name => format!("local/{name}"),
        }
    }

    /// What the proof says of its job, if this is the replay of one.
    pub(super) fn proven_job(&self) -> Option<&ProvenJob> {
        self.remedy.replay()?.proven.job.as_ref()
    }
}

impl Input {
    /// Why the check is a job that cannot run here.
    pub fn skip_reason(&self) -> Option<String> {
        let why = self.ci_job.as_ref()?.skip_reason.as_ref()?;
        Some(format!("the job cannot run here: {why}"))
    }

    /// The runner's variable, if the check is a CI job. `own` has what is particular to this run.
    pub fn job_settings(&self, request: &Request, own: Settings) -> Variables {
        let settings = Settings {
            repository: request.repository_for_jobs(),
            url: Some(request.source.name())
                .filter(|it| it.starts_with("https://") || it.starts_with("http://")),
            branch: self.branches.own.clone(),
            base_branch: self.branches.base.clone(),
            event: request.ci_run.event.clone(),
            ..own
        };
        let variable = (SETTINGS_VARIABLE.to_owned(), json!(settings).to_string());
        self.ci_job.iter().map(|_| variable.clone()).collect()
    }
}

impl Prepared<'_> {
    /// Why a job's run on the base shows nothing of the code, if it does not.
    pub fn fault_of_the_guest(&self, measured: &Measured) -> Option<String> {
        let recorded = self.layer.recorded.as_ref()?;
        let Measured {
            run, digest, steps, ..
        } = measured;
        let request = self.heal.request;
        if run.passed() {
            // One of these may be the very failure that is to be healed.
            let names = names_with(steps, StepResult::SetAside)?;
            return (request.remedy.chain()).map(|_| {
                format!(
                    "only {names} failed, and is set aside since {}",
                    self.why_set_aside()
                )
            });
        } else if run.timed_out() {
            return (!request.ci_run.timed_out).then(|| {
                let limit = run.describe();
                format!(
                    "{limit}, and CI's job is not known to have; raise --timeout or jobs.timeout"
                )
            });
        }
        let step = steps.failures().next();
        let failed_when_recorded = |step: &&Step| {
            recorded.commit == self.heal.input.incident.base
                && recorded.failed_steps.contains(&step.name)
        };
        if let Some(miss) = step.filter(|it| !failed_when_recorded(it)).and_then(miss) {
            return Some(miss);
        }
        let denied = step.map(|step| step.denied.join(", ")).unwrap_or_default();
        let blames_nothing = matches!(digest.class, Class::Dependency | Class::Unknown);
        let is_named = |host: &String| run.output.contains(host);
        let blames_a_host = digest.class.environment().is_some()
            || blames_nothing && step.is_some_and(|step| step.denied.iter().any(is_named));
        if !denied.is_empty() && blames_a_host && digest.tests.failed().is_empty() {
            return Some(one_line(
                &format!(
                    "the job may not reach {denied}; allow that with gateway.allow_registries, \
                     [git.mirrors] or --allow-host; {}",
                    run.explain()
                ),
                MAX_CLAUSE,
            ));
        }
        trouble(run)
    }

    /// What a reviewer should know of how a job was run, given its steps with the patch.
    pub fn job_evidence(&self, steps: &Report) -> Vec<String> {
        let Some(recorded) = &self.layer.recorded else {
            return Vec::new();
        };
        let passed = steps.with(StepResult::Passed);
        let (passed, all) = (passed.count(), steps.steps.len());
        let mut clauses = vec![format!("{passed} of the job's {all} steps passed")];
        clauses.extend(gaps(steps, self.why_set_aside()));
        clauses.extend(differences(steps));
        let made_at = |warm: &Warm| jiff::Timestamp::from_second(warm.recorded_at).ok();
        if let Some(time) = recorded.warm.as_ref().and_then(made_at) {
            let commit = short(&recorded.commit);
            clauses.push(format!(
                "its downloads were recorded ahead, on {commit} at {time}"
            ));
        }
        for toolchain in &recorded.toolchains {
            let Toolchain {
                name,
                wanted,
                version,
                ..
            } = toolchain;
            let differs = toolchain.differs.iter();
            clauses.extend(
                differs.map(|why| format!("{name} {version} stood in for {wanted}: {why}")),
            );
        }
        for (name, theirs) in &self.heal.request.ci_run.toolchains {
            let ours = recorded.toolchains.iter().filter(|it| it.name == *name);
            let ours: Vec<_> = ours.map(|it| &*it.version).collect();
            if !ours.is_empty() && !ours.contains(&&**theirs) {
                clauses.push(format!(
                    "CI had {name} {theirs}, and this run had {}",
                    ours.join(" and ")
                ));
            }
        }
        clauses
            .iter()
            .map(|it| one_line(it, 4 * MAX_CLAUSE))
            .collect()
    }
}

/// What the runner says was unlike CI's own run, made safe to show.
pub fn differences(steps: &Report) -> Vec<String> {
    let clauses = steps.differences.iter().take(MAX_DIFFERENCES);
    Vec::from_iter(clauses.map(|it| one_line(&scrub(it, &[]), MAX_CLAUSE)))
}

/// The patterns of the files that a commit's GitLab pipelines are made of. Most have names that no
/// policy could list.
pub fn pipeline_files(
    job: Option<&FoundJob>,
    ci_file: Option<&str>,
    tree: &Tree,
) -> Result<Vec<String>> {
    let own = job
        .map(|job| &*job.workflow)
        .filter(|it| !it.is_empty() && !is_workflow(it));
    let roots = BTreeSet::from_iter(own.into_iter().chain(ci_file).chain([gitlab::DEFAULT_PATH]));
    let size = |path: &str| tree.size(path);
    tree.consult(|base| {
        let files = Files::new(base, &size);
        Vec::from_iter(
            roots
                .iter()
                .flat_map(|root| gitlab::configuration_files(&files, root)),
        )
    })
}

/// A clause for each way in which a green run falls short of every step passing.
pub fn gaps(steps: &Report, excuse: &str) -> Vec<String> {
    let not_run = names_with(steps, StepResult::NotRun);
    let mut clauses = Vec::from_iter(not_run.map(|names| format!("these did not run: {names}")));
    let tolerated = names_with(steps, StepResult::Tolerated);
    clauses.extend(tolerated.map(|names| format!("{names} failed, which the workflow allows")));
    for step in steps.with(StepResult::SetAside) {
        let what = match step.failed_tests.join(", ") {
            none if none.is_empty() => format!("the step {:?}", step.name),
            tests => format!("in the step {:?}, {tests}", step.name),
        };
        clauses.push(format!("set aside, since {excuse}: {what}"));
    }
    clauses
}

/// A step that failed in `red`, and that `green` got past without passing it. A patch could do that
/// by making the step's condition false.
pub fn unmended_step<'a>(red: &'a Report, green: &Report) -> Option<&'a str> {
    let is_mended = |name: &&str| {
        let mut ran = (green.with(StepResult::Passed)).chain(green.with(StepResult::SetAside));
        ran.any(|step| step.name == *name)
    };
    red.failures()
        .map(|step| &*step.name)
        .find(|name| !is_mended(name))
}

/// The settings of a run that may download.
pub fn with_the_gateway() -> Settings {
    Settings {
        gateway: Some(format!("{GATEWAY}:{}", healhost_gateway::PORT)),
        ..Settings::default()
    }
}

/// What the first failed step printed. For a written check, that is all of the output.
pub fn output_of_the_red_step<'a>(run: &'a Run, steps: &Report) -> &'a str {
    let start = steps.failures().next().and_then(|step| {
        let end = run.output.find("##[error]Process completed")?;
        run.output[..end].rfind(&format!("##[group]{}\n", step.title))
    });
    &run.output[start.unwrap_or(0)..]
}

/// What the runner says kept it from running the job, if anything did.
pub fn trouble(run: &Run) -> Option<String> {
    let last = run.output.lines().next_back().unwrap_or_default();
    let why = one_line(last.trim_start_matches("healhost: "), MAX_CLAUSE);
    (run.exit.code == Some(TROUBLE.into())).then(|| format!("the job could not be run: {why}"))
}

/// Says so if a failed step asked for something that the recording lacks.
pub fn miss(step: &Step) -> Option<String> {
    let missed = Some(step.missed.join(", ")).filter(|missed| !missed.is_empty())?;
    let clause = format!(
        "the step {:?} asked for {missed}, which was not recorded",
        step.name
    );
    Some(one_line(&clause, MAX_CLAUSE))
}

pub fn names_with(report: &Report, result: StepResult) -> Option<String> {
    let steps = report.with(result);
    let names: Vec<_> = steps.map(|step| format!("{:?}", step.name)).collect();
    (!names.is_empty()).then(|| one_line(&names.join(", "), MAX_CLAUSE))
}
