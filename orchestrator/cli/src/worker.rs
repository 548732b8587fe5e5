//! `healhost worker`.

use crate::program::Program;
use healhost_base::interrupt::Interrupt;
use healhost_base::{Context, Result, Store, require_root, systemd};
use healhost_domain::fleet::Room;
use healhost_fleet::Credentials;
use healhost_fleet::worker::Worker;
use healhost_pipeline::capacity::memory_mib;
use healhost_pipeline::sandbox::{require_no_fallback, sandbox};
use healhost_sandbox::Sandbox;
use std::path::Path;

impl Program<'_> {
    pub async fn work(&self, credentials: &Path) -> Result<()> {
        let config = &self.config;
        let credentials = Credentials::read(credentials)?;
        // Its unit hides the state directory, which on a controller has keys.
        let is_served = require_root().is_err();
        let sandbox = match is_served {
            true => Sandbox::connect(&config.service.sandbox_socket, config.machine())?,
            false => sandbox(
                config,
                &Store::open(&self.root)?,
                config.sandbox.vmm,
                config.machine(),
            )?,
        };
        require_no_fallback(sandbox.driver().fallback.as_deref())?;
        healhost_base::privilege::allow_many_files();
        let size = self.room_for_vms()?;
        let status = format!(
            "working as {} for {}, with {} CPUs and {} MiB for VMs",
            credentials.name, credentials.broker, size.vcpus, size.memory_mib
        );
        let mut interrupt = Interrupt::listen()?;
        // A broker that is down must not fail the unit's start.
        systemd::ready(&status);
        let work = async {
            let Ok(worker) = interrupt
                .guard(Worker::join(&credentials, sandbox, size))
                .await
            else {
                return Ok(());
            };
            let worker = worker?;
            tracing::info!("{status}");
            worker
                .run(&mut interrupt, config.service.drain_time(is_served))
                .await
        };
        tokio::select! {
            ended = work => ended,
            never = systemd::feed_watchdog() => match never {},
        }
    }

    fn room_for_vms(&self) -> Result<Room> {
        let config = &self.config;
        let cpus = std::thread::available_parallelism().context("count the CPUs")?;
        let spare = memory_mib("MemTotal:")?.saturating_sub(config.watch.spare_memory_mib.into());
        Ok(Room {
            vcpus: (config.worker.vcpus).unwrap_or(cpus.get().try_into().unwrap_or(u32::MAX)),
            memory_mib: config.worker.memory_mib.unwrap_or(spare),
        })
    }
}
