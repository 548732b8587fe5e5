//! Gets a layer from the cache, or builds one: a checkout and setup, in a VM with no fixer in it.

mod build_caches;
mod cache;
mod gateway;
mod online;
mod recording;
mod setup;

use super::workspace::Workspace;
use super::{VmHost, VmRunner, hooks, warm_up};
use crate::heal::ci_job::Recorded;
use crate::heal::job::{Backend, Command, Role, Runner, Wanted};
use crate::heal::prepare::{Layer, Position};
use crate::heal::{Input, Request, Step, Stop};
use async_trait::async_trait;
use cache::{Choice, Label};
use healhost_base::Result;
use healhost_domain::Outcome;
use healhost_git::command::short;
use healhost_sandbox::{Baseline, Draft, Image, Pool, Sandbox};
use std::sync::Arc;

pub struct Builder<'a> {
    host: &'a VmHost<'a>,
    sandbox: &'a Sandbox,
    image: &'a Image,
    request: &'a Request,
    input: &'a Input,
    /// The recording to put in the layer, if none is to be made.
    given: Option<&'a Recorded>,
}

impl VmRunner<'_> {
    pub(super) fn builder<'a>(&'a self, request: &'a Request, input: &'a Input) -> Builder<'a> {
        Builder {
            host: self.host,
            sandbox: &self.sandbox,
            image: &self.image,
            request,
            input,
            given: None,
        }
    }
}

#[async_trait(?Send)]
impl Backend for &VmHost<'_> {
    async fn provide_image(&self, name: &str) -> Result<()> {
        let progress = self.progress;
        let note = |line: &str| progress.note(line);
        self.vms.sandbox.provide_image(name, &note).await
    }

    async fn open_layer<'a>(
        &'a self,
        request: &'a Request,
        input: &'a Input,
        wanted: Wanted,
    ) -> Step<(Layer, Box<dyn Runner + 'a>)> {
        let sandbox = self.vms.sandbox.with_machine(request.machine);
        let image = sandbox.open_image(&request.image).await?;
        let (layer, runner) = self
            .layer_in(sandbox, image, request, input, &wanted)
            .await?;
        Ok((layer, Box::new(runner) as Box<dyn Runner>))
    }
}

impl VmHost<'_> {
    /// Whether this host's cache has a layer for `request`.
    pub async fn has_layer(&self, request: &Request, input: &Input) -> Result<bool> {
        let sandbox = self.vms.sandbox.with_machine(request.machine);
        let builder = Builder {
            host: self,
            image: &sandbox.open_image(&request.image).await?,
            sandbox: &sandbox,
            request,
            input,
            given: None,
        };
        let choice = builder.choose(&Wanted::default()).await?;
        Ok(matches!(choice, Choice::Cached(..)))
    }

    /// Finds or builds a layer in `sandbox`, of which `image` is open.
    pub(super) async fn layer_in(
        &self,
        sandbox: Sandbox,
        image: Image,
        request: &Request,
        input: &Input,
        wanted: &Wanted,
    ) -> Step<(Layer, VmRunner<'_>)> {
        let builder = Builder {
            host: self,
            sandbox: &sandbox,
            image: &image,
            request,
            input: wanted.lender.as_ref().map_or(input, |it| &it.input),
            given: wanted.recorded.as_ref(),
        };
        let (baseline, label, mut catch_up, is_new) = match builder.choose(wanted).await? {
            Choice::Cached(baseline, label, catch_up) => (baseline, label, catch_up, false),
            Choice::Missing(draft, position) => {
                let _place = self.wait_for_room(request.machine).await?;
                let (baseline, label) = builder.build(draft, position).await?;
                (baseline, label, None, true)
            }
        };
        if let Some(lender) = &wanted.lender {
            let base = Position::of(input).await?;
            catch_up = label.position.catch_up(&input.mirror, &base).await?;
            if catch_up.is_none() {
                let commit = short(&lender.input.mirror.commit);
                let reason = format!("the layer of {commit} is too far behind");
                return Err(Stop::new(Outcome::Environment, reason));
            }
        }
        let layer = Layer {
            baseline: baseline.key().to_owned(),
            edition: Some(baseline.edition()),
            image: image.manifest.clone(),
            vmm: sandbox.driver().vmm().name(),
            fixer_command: sandbox.fixer_command(),
            position: label.position,
            built_at: label.built_at,
            is_new,
            is_behind: catch_up.is_some(),
            footprints: label.footprints,
            recorded: label.recorded,
        };
        let baseline = Arc::new(baseline);
        let runner = VmRunner {
            pool: Pool::new(baseline.clone()),
            host: self,
            sandbox,
            image,
            baseline,
            catch_up,
            hooks: label.hooks,
            machine: request.machine,
            max_processes: request.limits.processes,
        };
        Ok((layer, runner))
    }
}

impl<'a> Builder<'a> {
    async fn build(&self, draft: Draft<'_>, position: Position) -> Step<(Baseline, Label)> {
        let input = self.input;
        input.attachments.download().await?;
        let (recorded, caches) = self.recording(&position).await?;
        let mut workspace = self.check_out(&draft, &position).await?;
        let env = workspace.env.clone();
        if let Some(recorded) = &recorded {
            self.install(&mut workspace, recorded).await?;
        }
        if let Some(caches) = caches {
            self.unpack_caches(&mut workspace, caches).await?;
        }
        let mut footprints = Vec::new();
        if !self.request.check.setup.is_empty() {
            footprints = self.run_setup(&mut workspace).await?;
            let resets = input.resets(&position.commit);
            self.require(&mut workspace, &resets).await?;
        }
        let mut label = Label {
            hooks: hooks::install(&mut workspace).await?,
            built_at: cache::now(),
            position,
            footprints,
            recorded,
        };
        draft.seal(&mut workspace.vm).await?;
        workspace.close()?;
        drop(workspace);

        let vm = draft.boot_template(&self.host.next_vm_id()).await?;
        let mut template = Workspace::new(self.host, self.sandbox, vm, Role::Prepare, &env)?;
        let warm_up = warm_up::for_template(&self.request.check.run, env.processes);
        template.vm.warm_up(warm_up).await?;
        if label.recorded.is_some() && self.request.is_warming() {
            let warm_up = warm_up::for_toolchains(self.request.machine, env.processes);
            template.vm.warm_up(warm_up).await?;
        }
        let baseline = draft.snapshot(&mut template.vm, &label.encode()?).await?;
        template.close()?;
        Ok((baseline, label))
    }

    /// Boots the draft's first VM, and gives it the checkout.
    async fn check_out(&self, draft: &Draft<'_>, position: &Position) -> Step<Workspace<'a>> {
        let input = self.input;
        let env = input.environment(self.request, &self.image.manifest);
        let vm = draft.boot(&self.host.next_vm_id()).await?;
        let mut workspace = Workspace::new(self.host, self.sandbox, vm, Role::Prepare, &env)?;
        workspace.open_mirror(&input.attachments.served)?;
        let mut commands = input.checkouts(&self.sandbox.fixer_command());
        commands.push(position.name_branches(&healhost_git::mirror::url(0)));
        self.require(&mut workspace, &commands).await?;
        Ok(workspace)
    }

    /// Runs commands of healhost's own. The first that fails ends the heal.
    async fn require(&self, workspace: &mut Workspace<'_>, commands: &[Command]) -> Step<()> {
        let Some(run) = workspace.run_all(commands).await? else {
            return Ok(());
        };
        self.host.progress.end(&run.describe());
        Err(Stop::new(Outcome::Environment, run.explain()))
    }
}
