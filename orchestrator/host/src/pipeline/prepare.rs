//! Prepare: check out and run setup in a VM with no fixer in it, and keep the result.

use super::catch_up::{CatchUp, Position};
use super::layer::{Choice, Label};
use super::workspace::{Command, Role, Workspace};
use super::{Heal, Step, Stop, copies};
use crate::git::short;
use healhost_core::verdict::Purpose;
use healhost_core::{Outcome, State};
use healhost_sandbox::{Baseline, Draft, Image, Pool};
use std::cell::Cell;
use std::sync::Arc;

pub struct Prepared {
    pub pool: Pool,
    /// How many more VMs will probably be asked for.
    pub expected: Cell<u32>,
    pub image: Arc<Image>,
    pub baseline: Arc<Baseline>,
    /// Where setup ran.
    pub position: Position,
    /// When it ran, in seconds since 1970, and whether that was for this heal.
    pub built_at: i64,
    pub is_new: bool,
    /// What each restore must be sent, if the layer is not at the base.
    pub catch_up: Option<CatchUp>,
    /// Endings of reproduce that a new layer might not give.
    doubts: &'static [Outcome],
}

impl Prepared {
    /// A heal is asked for because the check was seen red, or green if it needs a regression test.
    /// Any other result is a disagreement.
    pub fn could_explain(&self, outcome: Outcome) -> bool {
        self.doubts.contains(&outcome)
    }

    /// The layer, for a commit that may not have one of its own.
    pub fn lent(self, catch_up: CatchUp) -> Self {
        Self {
            catch_up: Some(catch_up),
            doubts: &[],
            ..self
        }
    }
}

impl Heal<'_> {
    /// `failed` is a cached layer that did not reproduce the failure.
    pub(super) async fn prepare(&self, failed: Option<&Prepared>) -> Step<Prepared> {
        self.enter(
            State::Prepare,
            match failed {
                None => "checking out and running setup",
                Some(_) => "running setup again, since the cached layer may be stale",
            },
        )?;
        match self
            .request
            .watched
            .as_ref()
            .and_then(|w| w.layer_from.as_ref())
        {
            Some(commit) => self.borrow_layer(commit).await,
            None => self.own_layer(failed).await,
        }
    }

    pub(super) async fn own_layer(&self, failed: Option<&Prepared>) -> Step<Prepared> {
        if let Some(why) = self.input.attachments.trouble() {
            return Err(Stop::new(Outcome::Environment, why));
        }
        let image = self.sandbox.open_image(&self.request.image).await?;
        let (base, check) = (&self.input.incident.base, &self.request.check);
        let commands = self.preparation();
        let scripts = commands.iter().map(|command| match command.purpose {
            Purpose::Checkout => command.argv.join(" ").replace(base, "BASE"),
            _ => command.argv.join(" "),
        });
        let recipe = serde_json::json!([
            scripts.collect::<Vec<_>>(),
            check.env,
            self.request.gateway.identity()
        ]);
        let failed = failed.map(|prepared| &*prepared.baseline);
        let choice = self.choose_layer(&image, &recipe, failed).await?;
        let is_new = matches!(choice, Choice::Missing(..));
        let say = |result: &str| match self.is_aside {
            true => self.progress.note(result),
            false => self.progress.end(result),
        };
        let (baseline, label, catch_up, doubts) = match choice {
            Choice::Cached(baseline, label, catch_up) => {
                let at = short(&label.position.commit);
                say(&format!("found the baseline of {at} in the cache"));
                let doubts: &[Outcome] = match (check.setup.is_empty(), label.may_be_stale(base)) {
                    (true, _) if catch_up.is_none() => &[],
                    (true, _) | (false, false) => &[Outcome::Environment],
                    (false, true) => &[
                        Outcome::Environment,
                        Outcome::AlreadyGreen,
                        Outcome::Flaky,
                        Outcome::Skipped,
                    ],
                };
                (baseline, label, catch_up, doubts)
            }
            Choice::Missing(draft, label) => {
                let baseline = self.build_baseline(draft, &image, commands, &label).await?;
                say("checked out in a new VM, and took the baseline snapshot");
                (baseline, label, None, &[][..])
            }
        };
        let (image, baseline) = (Arc::new(image), Arc::new(baseline));
        let prepared = Prepared {
            pool: Pool::new(&self.sandbox, image.clone(), baseline.clone()),
            expected: Cell::new(0),
            image,
            baseline,
            position: label.position,
            built_at: label.built_at,
            is_new,
            catch_up,
            doubts,
        };
        self.compare_conditions(&prepared)?;
        Ok(prepared)
    }

    /// Every command whose writes make up the layer.
    fn preparation(&self) -> Vec<Command> {
        let (mut commands, check) = (self.checkouts(), &self.request.check);
        let finder = copies::finder(check);
        let setup = check.setup.iter().chain(&finder);
        commands
            .extend(setup.map(|setup| Command::shell(Purpose::Setup, setup, check.timeout_secs)));
        if !check.setup.is_empty() {
            commands.extend(self.resets());
        }
        commands
    }

    async fn build_baseline(
        &self,
        draft: Draft<'_>,
        image: &Image,
        commands: Vec<Command>,
        label: &Label,
    ) -> Step<Baseline> {
        self.input.attachments.download().await?;
        let vm = draft.boot(&self.next_vm_id()).await?;
        let mut workspace = Workspace::new(self, image, vm, Role::Prepare)?;
        workspace.open_mirror()?;
        self.run_preparation(&mut workspace, commands).await?;
        draft.seal(&mut workspace.vm).await?;
        workspace.close()?;
        drop(workspace);

        let vm = draft.boot_template(&self.next_vm_id()).await?;
        let mut template = Workspace::new(self, image, vm, Role::Prepare)?;
        self.warm_template(&mut template.vm).await?;
        let baseline = draft.snapshot(&mut template.vm, &label.encode()?).await?;
        template.close()?;
        Ok(baseline)
    }
}
