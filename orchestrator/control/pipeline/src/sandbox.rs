//! Where a state directory's VMs come from, and the program that supplies them to a served one.

use crate::progress::Progress;
use healhost_base::account::Account;
use healhost_base::interrupt::Interrupt;
use healhost_base::{Context, Error, Result, Shrunk, Store, privilege, require_root, systemd};
use healhost_config::Config;
use healhost_ledger::layout::MIRRORS;
use healhost_sandbox::{
    Driver, Machine, Sandbox, Service, ServiceSettings, Vmm, VmmChoice, shrink_baselines,
};
use std::time::Duration;

/// The sandbox of a state directory, for guests of that size.
pub fn sandbox(
    config: &Config,
    store: &Store,
    vmm: VmmChoice,
    machine: Machine,
) -> Result<Sandbox> {
    if config.service.owner_of(store.root()).is_none() {
        let (driver, settings) = (Driver::detect(vmm)?, config.settings(machine)?);
        return Sandbox::limited(store, driver, settings, config.sandbox.rates());
    }
    let sandbox = Sandbox::connect(&config.service.sandbox_socket, machine)?;
    let driver = sandbox.driver();
    match (vmm, driver.vmm()) {
        (VmmChoice::Qemu, Vmm::Qemu)
        | (VmmChoice::Auto | VmmChoice::Firecracker, Vmm::Firecracker) => Ok(sandbox),
        (VmmChoice::Auto, _) if driver.fallback.is_some() => Ok(sandbox),
        (_, other) => Err(Error::InvalidInput(format!(
            "the sandbox service runs {}, which is not the VMM that was asked for; set \
             `sandbox.vmm`, and run `systemctl restart healhost-sandbox`",
            other.name()
        ))),
    }
}

/// The VMM that [`sandbox`] would use. Unless the directory is served, this needs no rights.
pub fn driver(config: &Config, store: &Store) -> Result<Driver> {
    let vmm = config.sandbox.vmm;
    match config.service.owner_of(store.root()) {
        None => Driver::detect(vmm),
        Some(_) => Ok(sandbox(config, store, vmm, config.machine())?
            .driver()
            .clone()),
    }
}

/// Brings the baselines and mirrors of a state directory within a size.
pub fn shrink(config: &Config, store: &Store, max_bytes: u64, is_dry_run: bool) -> Result<Shrunk> {
    if config.service.owner_of(store.root()).is_none() {
        return store.shrink(MIRRORS, max_bytes, is_dry_run);
    }
    // Two processes own the two caches. Each gets half, and what the other leaves of its half.
    let socket = &config.service.sandbox_socket;
    let baselines = shrink_baselines(socket, u64::MAX, true).map_or(0, |all| all.kept_bytes);
    let mut shrunk = store.shrink(
        MIRRORS,
        max_bytes - baselines.min(max_bytes / 2),
        is_dry_run,
    )?;
    let more = shrink_baselines(
        socket,
        max_bytes.saturating_sub(shrunk.kept_bytes),
        is_dry_run,
    )?;
    shrunk.removed.extend(more.removed);
    shrunk.freed_bytes += more.freed_bytes;
    shrunk.kept_bytes += more.kept_bytes;
    shrunk.in_use_bytes += more.in_use_bytes;
    Ok(shrunk)
}

/// `healhost sandbox-service`. It must be called before the process has a second thread.
pub fn run_sandbox(config: &Config, _: &Progress) -> Result<()> {
    require_root()?;
    let user = &config.service.user;
    let client = Account::named(user).filter(|account| account.uid != 0);
    let unfit = || Error::InvalidInput(format!("service.user {user:?} is root, or is no account"));
    let settings = ServiceSettings {
        directory: config.service.sandbox_dir.clone(),
        socket: config.service.sandbox_socket.clone(),
        client_uid: client.ok_or_else(unfit)?.uid,
        owns_cgroup: systemd::is_supervised(),
        vmm: config.sandbox.vmm,
        settings: config.settings(config.machine())?,
        rates: config.sandbox.rates(),
    };
    privilege::keep_sandbox_capabilities()?;
    let serving = format!("serving VMs to uid {}", settings.client_uid);
    let patience = config.service.drain_time(true);
    let runtime = tokio::runtime::Runtime::new().context("start")?;
    runtime.block_on(async {
        let (service, mut interrupt) = (Service::start(settings)?, Interrupt::listen()?);
        systemd::ready(&serving);
        tracing::info!("{serving}");
        let stop = async {
            let signal = interrupt.next().await;
            tracing::info!("stopping on {signal}, once no VM is lent");
            systemd::stopping(
                "waiting for running heals",
                patience + Duration::from_secs(30),
            );
            drop(tokio::time::timeout(patience, interrupt.guard(service.drain())).await);
        };
        tokio::select! {
            never = service.run(|complaint| tracing::warn!("{complaint}")) => match never {},
            never = systemd::feed_watchdog() => match never {},
            () = stop => Ok(()),
        }
    })
}
