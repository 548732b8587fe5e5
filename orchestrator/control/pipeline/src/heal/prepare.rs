//! Prepare: check out and run setup in a VM with no fixer in it, and keep the result.

use super::catch_up::{CatchUp, Position};
use super::layer::{Choice, Label};
use super::workspace::{Role, Workspace};
use super::{Heal, Step, Stop, copies};
use healhost_domain::{Outcome, State};
use healhost_gate::layer::{Difference, Footprint};
use healhost_git::command::short;
use healhost_sandbox::{Baseline, Draft, Image, Pool};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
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
    /// What each setup command depends on.
    pub footprints: Vec<Footprint>,
    /// The setup commands that were seen to fail when repeated offline, by index.
    pub unrepeatable: RefCell<BTreeSet<usize>>,
    /// Present if the layer was built for an earlier commit, since setup may not run on the base.
    pub loan: Option<Loan>,
}

pub struct Loan {
    /// What each restore must repeat setup for.
    pub differences: Vec<Difference>,
    /// Why the layer may be stale all the same.
    pub doubt: Option<String>,
}

impl Prepared {
    /// Whether a new layer might not end this way: a cached one can be damaged, or fail to catch up.
    pub fn could_explain(&self, outcome: Outcome) -> bool {
        let could_differ = self.catch_up.is_some() || !self.footprints.is_empty();
        outcome == Outcome::Environment && could_differ && !self.is_new && self.loan.is_none()
    }
}

impl Heal<'_> {
    /// `failed` is a cached layer that did not reproduce the failure.
    pub(super) async fn prepare(&self, failed: Option<&Prepared>) -> Step<Prepared> {
        self.enter(
            State::Prepare,
            match failed {
                None => "checking out and running setup",
                Some(_) => "running setup again, since the cached layer may be at fault",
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
        let plumbing = self.checkouts().into_iter().chain(self.resets(base));
        let plumbing = plumbing.map(|command| command.argv.join(" ").replace(base, "BASE"));
        let recipe = serde_json::json!([
            plumbing.collect::<Vec<_>>(),
            check.setup,
            copies::finder(check),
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
        let (baseline, label, catch_up) = match choice {
            Choice::Cached(baseline, label, catch_up) => {
                let at = short(&label.position.commit);
                say(&format!("found the baseline of {at} in the cache"));
                (baseline, label, catch_up)
            }
            Choice::Missing(draft, position) => {
                let (baseline, label) = self.build_baseline(draft, &image, position).await?;
                say("checked out in a new VM, and took the baseline snapshot");
                (baseline, label, None)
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
            footprints: label.footprints,
            unrepeatable: RefCell::default(),
            loan: None,
        };
        self.compare_conditions(&prepared)?;
        Ok(prepared)
    }

    async fn build_baseline(
        &self,
        draft: Draft<'_>,
        image: &Image,
        position: Position,
    ) -> Step<(Baseline, Label)> {
        self.input.attachments.download().await?;
        let vm = draft.boot(&self.next_vm_id()).await?;
        let mut workspace = Workspace::new(self, image, vm, Role::Prepare)?;
        workspace.open_mirror()?;
        self.run_plumbing(&mut workspace, self.checkouts()).await?;
        let mut footprints = Vec::new();
        if !self.request.check.setup.is_empty() {
            footprints = self.run_setup(&mut workspace).await?;
            let resets = self.resets(&position.commit);
            self.run_plumbing(&mut workspace, resets).await?;
        }
        let mut label = Label::new(position, footprints);
        draft.seal(&mut workspace.vm).await?;
        workspace.close()?;
        drop(workspace);

        let vm = draft.boot_template(&self.next_vm_id()).await?;
        let mut template = Workspace::new(self, image, vm, Role::Prepare)?;
        self.warm_template(&mut template.vm).await?;
        let baseline = draft.snapshot(&mut template.vm, &label.encode()?).await?;
        template.close()?;
        Ok((baseline, label))
    }
}
