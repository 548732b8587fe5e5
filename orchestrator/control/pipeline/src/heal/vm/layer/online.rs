//! The VMs in which a CI job has the gateway. Each is booted for one run, and then thrown away.

use super::gateway::OpenGateway;
use super::{Builder, Workspace};
use crate::heal::Step;
use crate::heal::job::{Answers, Checkout, Command, EXCHANGE, Fix, FixerRun, Job, Output, Record};
use crate::heal::prepare::Position;
use crate::heal::vm::{check_out, fixer, hooks};
use crate::recordings;
use healhost_base::{Context, Error};
use healhost_domain::verdict::{Purpose, Run};
use healhost_gateway::Recorder;
use healhost_git::command::short;
use healhost_jobs::ci::{Part, REPORT, Report, Settings};
use healhost_sandbox::{Draft, Lookup};
use jiff::Timestamp;
use std::sync::Arc;

const MAX_REPORT: u64 = 4 << 20;

/// Its fields are dropped in this order, so the VM ends before its disks go.
pub(super) struct OnlineVm<'a> {
    open: OpenGateway<'a>,
    pub workspace: Workspace<'a>,
    _draft: Draft<'a>,
}

impl Builder<'_> {
    pub async fn record_again(&self, task: &Record) -> Step<(Report, String)> {
        let recorder = self.recorder(&task.answers)?;
        let run = self.record_run(&recorder, task.checkout.as_ref(), task.part.clone());
        Ok((run.await?.1, recorder.finish()?))
    }

    /// Runs the job on the base, or on the commit of `checkout`.
    pub(super) async fn record_run(
        &self,
        recorder: &Arc<Recorder>,
        checkout: Option<&Checkout>,
        part: Part,
    ) -> Step<(Run, Report)> {
        let commit = short(checkout.map_or(&self.input.incident.base, |it| &it.commit));
        (self.host.progress).note(&format!(
            "running the job on {commit}, with the gateway open"
        ));
        let mut vm = self.boot_online(recorder, checkout).await?;
        let ran = self.run_job(&mut vm.workspace, part).await?;
        vm.close().await.and(Ok(ran))
    }

    pub(super) async fn run_job(
        &self,
        workspace: &mut Workspace<'_>,
        part: Part,
    ) -> Step<(Run, Report)> {
        let settings = Settings {
            part,
            ..crate::heal::ci_job::with_the_gateway()
        };
        (workspace.env.variables).extend(self.input.job_settings(self.request, settings));
        // The hooks make some runners print more, and failures here are compared with later ones.
        hooks::turn_on(workspace, &[]).await?;
        let check = &self.request.check;
        let command = Command::shell(Purpose::Check, &check.run, check.timeout_secs);
        let mut follow = self.host.progress.step_follower();
        let run = workspace.run_watching(&command, &mut follow).await?;
        let report = workspace.file(EXCHANGE, REPORT, MAX_REPORT).await?;
        let report = report.and_then(|json| serde_json::from_slice(&json).ok());
        Ok((run, report.unwrap_or_default()))
    }

    pub async fn refresh(
        &self,
        job: &Job<Fix>,
        recording: &str,
        output: Output<'_>,
    ) -> Step<FixerRun> {
        let recorder = self.recorder(&Answers::AsIn(recording.to_owned()))?;
        let mut vm = self.boot_online(&recorder, None).await?;
        let result = fixer::run(&mut vm.workspace, job, self.request, self.input, output).await;
        vm.close().await?;
        Ok(result?)
    }

    fn recorder(&self, answers: &Answers) -> Step<Arc<Recorder>> {
        let store = recordings::open(&self.host.state.store)?;
        Ok(Arc::new(match answers {
            Answers::AsIn(digest) => Recorder::extending(store, self.load(digest)?),
            Answers::AsOf(second) => {
                let time = Timestamp::from_second(*second).context("read a time")?;
                Recorder::new(store, Some(time))
            }
        }))
    }

    pub(super) async fn boot_online(
        &self,
        recorder: &Arc<Recorder>,
        checkout: Option<&Checkout>,
    ) -> Step<OnlineVm<'_>> {
        // No baseline is ever kept under this key.
        let key = format!("a recording for {}", self.host.heal);
        let lookup = self.sandbox.baseline_other_than(self.image, &key, None);
        let Lookup::Missing(draft) = lookup.await? else {
            return Err(Error::Internal("a recording's VM was cached".into()).into());
        };
        let position = Position::of(self.input).await?;
        let mut workspace = self.check_out(&draft, &position).await?;
        if let Some(checkout) = checkout {
            check_out(&mut workspace, checkout).await?;
        }
        Ok(OnlineVm {
            open: self.open_gateway(&workspace, Some(recorder.clone()))?,
            workspace,
            _draft: draft,
        })
    }
}

impl OnlineVm<'_> {
    pub async fn close(mut self) -> Step<()> {
        self.open.gateway.close().await;
        self.open.record()?;
        Ok(self.workspace.close()?)
    }
}
