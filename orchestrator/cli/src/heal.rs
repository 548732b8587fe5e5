//! The commands that make one heal: `heal`, `verify`, `record`, `replay` and `demo`.

use crate::flags::{Evidence, Fixers, Target, Vmm};
use crate::output::write_result;
use crate::program::Program;
use crate::{demo, report};
use healhost_base::interrupt::Interrupt;
use healhost_base::{Context, Result, random_id};
use healhost_config::{REVERT, TOOLS};
use healhost_controller::observe::export_trace;
use healhost_ledger::{Record, StateDir};
use healhost_pipeline::heal::{self, Remedy, Request};
use healhost_pipeline::options;
use healhost_pipeline::sandbox::Vms;
use healhost_sandbox::Driver;
use tracing::Instrument;

impl Program<'_> {
    pub async fn heal(
        &self,
        target: &Target,
        evidence: &Evidence,
        remedy: Remedy,
    ) -> Result<Record> {
        if !target.dry_run {
            self.require_rights()?;
        }
        let mut request = self.request((target, evidence), remedy).await?;
        if !target.dry_run {
            self.correlate(&mut request).await?;
        }
        self.carry_out(&request, target.vmm, target.dry_run).await
    }

    pub async fn carry_out(
        &self,
        request: &Request,
        vmm: Option<Vmm>,
        is_dry_run: bool,
    ) -> Result<Record> {
        let mut interrupt = Interrupt::listen()?;
        let record = if is_dry_run {
            self.plan_heal(request, vmm, &mut interrupt).await?
        } else {
            self.run_heal(request, vmm, &mut interrupt).await?
        };
        self.print(&record, report::summary(&record))?;
        Ok(record)
    }

    pub async fn plan_heal(
        &self,
        request: &Request,
        vmm: Option<Vmm>,
        interrupt: &mut Interrupt,
    ) -> Result<Record> {
        let images = self.config.service.sandbox_root(&self.root);
        let driver = Driver::detect(vmm.map_or(self.config.sandbox.vmm, Into::into))?;
        interrupt
            .guard(heal::plan(request, images, &driver))
            .await?
    }

    pub async fn run_heal(
        &self,
        request: &Request,
        vmm: Option<Vmm>,
        interrupt: &mut Interrupt,
    ) -> Result<Record> {
        let vmm = vmm.map_or(self.config.sandbox.vmm, Into::into);
        // Refuse a missing VMM before the state directory is created.
        if self.config.service.owner_of(&self.root).is_none()
            && !healhost_fleet::is_set_up(&self.root)
        {
            Driver::detect(vmm)?;
        }
        let state = StateDir::open(&self.root)?;
        let vms = Vms::open(&self.config, &state.store, vmm).await?;
        let id = random_id()?;
        let span = tracing::error_span!("heal", heal = id);
        let heal = heal::heal(id, request, &state, &vms, self.progress, interrupt);
        let record = heal.instrument(span.clone()).await?;
        export_trace(&self.config.telemetry, &record)
            .instrument(span)
            .await;
        Ok(record)
    }

    pub async fn demo(&self, sample: demo::Sample, vmm: Option<Vmm>) -> Result<Record> {
        self.require_rights()?;
        let store = StateDir::open(&self.root)?.store;
        let target = Target {
            repo: sample.repository(&store).await?.into(),
            check: sample.jobs().is_empty().then(|| demo::CHECK.to_owned()),
            jobs: sample.jobs().iter().map(|&job| job.to_owned()).collect(),
            rev: "HEAD".to_owned(),
            vmm,
            ..Target::default()
        };
        tracing::info!("{}", sample.introduction());
        // No model is asked, even if one is configured.
        let fixers = Fixers {
            names: [TOOLS, REVERT].map(str::to_owned).into(),
            ..Fixers::default()
        };
        let remedy = Remedy::Fixers(options::chain(&fixers.options(), None, &self.config)?);
        let record = self.heal(&target, &Evidence::default(), remedy).await?;
        if let Some(patch) = record.patch.as_ref().filter(|_| !self.json) {
            let patch = std::fs::read(patch).context("read the patch")?;
            write_result(&format!("\n{}", report::diff(&patch)))?;
        }
        Ok(record)
    }
}
