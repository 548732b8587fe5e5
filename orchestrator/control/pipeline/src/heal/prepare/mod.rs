//! Prepare: get a layer, which is a checkout with setup run in it. Every later job starts there.

mod amend;
mod at_once;
mod attachments;
mod catch_up;
mod checkout;
pub mod copies;
mod stale;
mod warm;

pub use attachments::Attachments;
pub use catch_up::Position;
pub use checkout::SAVED_INDEX;
pub use warm::is_warm;

use super::ci_job::Recorded;
use super::job::{Job, Lender, Role, Runner, Wanted};
use super::{Heal, Step, Stop};
use healhost_base::Result;
use healhost_domain::{Outcome, State};
use healhost_gate::layer::{Difference, Footprint};
use healhost_git::command::short;
use healhost_git::mirror::Mirror;
use healhost_jobs::ci::Settings;
use healhost_sandbox::{Edition, Manifest};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

/// What the rules know of a layer, and of the VMs that start from it.
#[derive(Clone)]
pub struct Layer {
    /// The key of its baseline.
    pub baseline: String,
    /// Which build of that baseline the cache held, if it is from a cache.
    pub edition: Option<Edition>,
    pub image: Manifest,
    pub vmm: &'static str,
    /// How a guest starts the built-in fixers' program.
    pub fixer_command: Vec<String>,
    /// Where setup ran.
    pub position: Position,
    /// When it ran, in seconds since 1970, and whether that was for this heal.
    pub built_at: i64,
    pub is_new: bool,
    /// It is not at the base, so each restore is sent the difference.
    pub is_behind: bool,
    /// What each setup command depends on.
    pub footprints: Vec<Footprint>,
    /// Present if the check is a CI job.
    pub recorded: Option<Recorded>,
}

/// A heal that has its layer, and so can run jobs.
pub struct Prepared<'a> {
    pub heal: &'a Heal<'a>,
    pub runner: Box<dyn Runner + 'a>,
    pub layer: Layer,
    /// How many more jobs will probably follow.
    expected: Cell<u32>,
    /// The setup commands that were seen to fail when repeated offline, by index.
    unrepeatable: RefCell<BTreeSet<usize>>,
    /// Present if the layer was built for an earlier commit, since setup may not run on the base.
    pub loan: Option<Loan>,
}

pub struct Loan {
    /// What each restore must repeat setup for.
    pub differences: Vec<Difference>,
    /// Why the layer may be stale all the same.
    doubt: Option<String>,
}

impl Layer {
    fn describe(&self) -> String {
        if self.is_new {
            return "checked out in a new VM, and took the baseline snapshot".to_owned();
        }
        let commit = short(&self.position.commit);
        format!("found the baseline of {commit} in the cache")
    }
}

impl Prepared<'_> {
    /// Says how many jobs will probably follow, so that the pool can work ahead.
    pub fn expect(&self, jobs: u32) {
        self.expected.set(jobs);
    }

    /// The next job, which starts on the base.
    pub fn job<Task>(&self, role: Role, task: Task) -> Job<Task> {
        let heal = self.heal;
        self.expected.update(|count| count.saturating_sub(1));
        let repeat =
            |loan: &Loan| self.setup_to_repeat(&loan.differences, &heal.input.mirror.commit);
        let mut environment = heal.input.environment(heal.request, &self.layer.image);
        let settings = Settings {
            set_aside: self.set_aside(),
            ..Settings::default()
        };
        (environment.variables).extend(heal.input.job_settings(heal.request, settings));
        Job {
            role,
            baseline: self.layer.baseline.clone(),
            environment,
            check: heal.request.check.clone(),
            catch_up_setup: self.loan.as_ref().map(repeat).unwrap_or_default(),
            checkout: None,
            pool_depth: match heal.request.has_pool {
                true => (self.expected.get() as usize).min(self.runner.jobs_at_once()),
                false => 0,
            },
            is_evidence: true,
            task,
        }
    }

    /// Whether a new layer might not end this way: a cached one can be damaged, or fail to catch up.
    pub fn could_explain(&self, outcome: Outcome) -> bool {
        let could_differ = |layer: &Layer| {
            let is_recorded =
                layer.recorded.is_some() && self.heal.request.remedy.replay().is_none();
            !layer.is_new && (layer.is_behind || !layer.footprints.is_empty() || is_recorded)
        };
        outcome == Outcome::Environment
            && self.loan.is_none()
            && self.layers().iter().any(could_differ)
    }

    /// Any layer but this one, and of the base itself.
    pub fn another(&self) -> Wanted {
        Wanted {
            unfit: self.layer.edition,
            ..Wanted::default()
        }
    }

    /// In a fleet each worker has its own.
    pub fn layers(&self) -> Vec<Layer> {
        (self.runner.on_workers()).map_or_else(|| vec![self.layer.clone()], |fleet| fleet.layers())
    }

    /// In how many runs a result must be seen. In a fleet, they are enough to hear two workers.
    pub fn runs(&self) -> Result<u32> {
        let witnesses = self.runner.on_workers().map(|fleet| fleet.witnesses());
        Ok((self.heal.request.runs).max(witnesses.transpose()?.map_or(1, |it| it.runs())))
    }
}

impl Heal<'_> {
    pub async fn prepare(&self, wanted: Wanted) -> Step<Prepared<'_>> {
        let activity = match wanted.unfit {
            _ if self.input.ci_job.is_some() => "recording the job, and what it downloads",
            None => "checking out and running setup",
            Some(_) => "running setup again, since the cached layer may be at fault",
        };
        self.enter(State::Prepare, activity)?;
        let prepared = match (self.request.watched.as_ref()).and_then(|it| it.layer_from.as_ref()) {
            Some(commit) => self.borrow_layer(commit).await?,
            None => self.layer_of(wanted).await?,
        };
        if !self.is_nested {
            self.progress.end(&prepared.layer.describe());
        }
        Ok(prepared)
    }

    async fn layer_of(&self, wanted: Wanted) -> Step<Prepared<'_>> {
        let owner = wanted.lender.as_ref().map_or(&self.input, |it| &it.input);
        if let Some(why) = &owner.attachments.failure {
            return Err(Stop::new(Outcome::Environment, why));
        }
        let is_part_of_a_step = self.is_nested || wanted.recorded.is_some();
        let opening = self.backend.open_layer(self.request, &self.input, wanted);
        let (layer, runner) = opening.await?;
        if is_part_of_a_step {
            self.progress.note(&layer.describe());
        }
        let prepared = Prepared {
            heal: self,
            runner,
            layer,
            expected: Cell::new(0),
            unrepeatable: RefCell::default(),
            loan: None,
        };
        self.compare_conditions(&prepared)?;
        Ok(prepared)
    }

    /// Setup has a network, so it never runs on a commit that holds an unmerged patch of ours. The
    /// layer is that of `commit`, which holds none, and each restore is sent the rest.
    async fn borrow_layer(&self, commit: &str) -> Step<Prepared<'_>> {
        let scratch = self.new_scratch()?;
        let mirror = Mirror {
            commit: commit.to_owned(),
            ..self.input.mirror.clone()
        };
        let input = self
            .nested(self.request, mirror, scratch.path())
            .await?
            .input;
        let wanted = Wanted {
            lender: Some(Rc::new(Lender {
                input,
                _scratch: scratch,
            })),
            ..Wanted::default()
        };
        let mut prepared = self.layer_of(wanted).await?;
        let differences = self.input.differences_since(commit).await?;
        let doubt = (prepared.try_repeating(&differences).await?)
            .map(|path| format!("{path:?} has changed since setup ran, on {}", short(commit)));
        prepared.loan = Some(Loan { differences, doubt });
        Ok(prepared)
    }
}
