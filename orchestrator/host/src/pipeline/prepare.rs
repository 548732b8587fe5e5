//! Prepare: check out and run setup in a VM with no fixer in it, and keep the result.

use super::workspace::{CHECKOUT, Command, EXCHANGE, PLUMBING_SECS, Role, Workspace};
use super::{Heal, Step};
use crate::git::{IDENTITY, object_format};
use healhost_core::State;
use healhost_core::verdict::Purpose;
use healhost_protocol::layout::WORK;
use healhost_sandbox::{Baseline, Draft, Image, Images, Lookup, sha256};

pub struct Prepared {
    pub image: Image,
    pub baseline: Baseline,
}

impl Heal<'_> {
    pub(super) async fn prepare(&self) -> Step<Prepared> {
        self.enter(State::Prepare, "checking out and running setup")?;
        let image = Images::new(&self.state.store)?
            .open(&self.request.image)
            .await?;
        let commands = self.preparation();
        let scripts: Vec<_> = commands.iter().map(|command| &command.argv).collect();
        let content = serde_json::json!([
            sha256(self.request.source.identity()),
            self.input.mirror.history,
            scripts,
            self.request.gateway.identity(),
        ]);
        let (baseline, how) = match self.sandbox.baseline(&image, &content.to_string()).await? {
            Lookup::Cached(baseline) => (baseline, "found the baseline in the cache"),
            Lookup::Missing(draft) => {
                let baseline = self.build_baseline(draft, &image, commands).await?;
                (
                    baseline,
                    "checked out in a new VM, and took the baseline snapshot",
                )
            }
        };
        self.progress.end(how);
        Ok(Prepared { image, baseline })
    }

    /// Every command whose writes make up the layer.
    fn preparation(&self) -> Vec<Command> {
        let (base, check) = (&self.input.incident.base, &self.request.check);
        let (format, (name, email)) = (object_format(base), IDENTITY);
        let restore = format!("git checkout --quiet --force --detach {base}");
        // A file's inode and device change when its disk becomes a layer. Without `checkStat`,
        // git would then read every file again in every clone.
        let checkout = format!(
            "mkdir {EXCHANGE}
git init --quiet --object-format={format} --initial-branch=main {CHECKOUT}
cd {CHECKOUT}
printf '[core]\\ncheckStat = minimal\\n[gc]\\nauto = 0\\n[maintenance]\\nauto = false\\n' >>.git/config
printf '[user]\\nname = {name}\\nemail = {email}\\n' >>.git/config
git -c fetch.unpackLimit=1 fetch --quiet --update-shallow --tags \"$HEALHOST_GIT_URL\" {base}
{restore}"
        );
        let mut commands = vec![Command {
            cwd: WORK,
            ..Command::shell(Purpose::Checkout, &checkout, PLUMBING_SECS)
        }];
        let setup = check.setup.iter();
        commands
            .extend(setup.map(|setup| Command::shell(Purpose::Setup, setup, check.timeout_secs)));
        if !check.setup.is_empty() {
            // What is measured must be the commit, not what setup made of it.
            commands.push(Command::shell(Purpose::Checkout, &restore, PLUMBING_SECS));
        }
        commands
    }

    async fn build_baseline(
        &self,
        draft: Draft<'_>,
        image: &Image,
        commands: Vec<Command>,
    ) -> Step<Baseline> {
        let vm = draft.boot(&self.next_vm_id()).await?;
        let mut workspace = Workspace::new(self, image, vm, Role::Prepare)?;
        workspace.open_mirror()?;
        self.run_preparation(&mut workspace, commands).await?;
        draft.seal(&mut workspace.vm).await?;
        workspace.close()?;
        drop(workspace);

        let vm = draft.boot_template(&self.next_vm_id()).await?;
        let mut template = Workspace::new(self, image, vm, Role::Prepare)?;
        let baseline = draft.snapshot(&mut template.vm).await?;
        template.close()?;
        Ok(baseline)
    }
}
