//! `healhost bench`: how fast this host starts VMs, verifies patches and heals.

pub mod fleet;
pub mod heal;
mod host;
mod plan;
pub mod report;
mod starts;
mod verifies;

pub use plan::Plan;
pub use verifies::{Work, nominal_patch};

use healhost_base::{Error, Result, Store};
use healhost_config::Config;
use healhost_pipeline::heal::Request;
use healhost_pipeline::progress::Progress;
use healhost_sandbox::{BundledImage, Machine, Sandbox, Vmm};
use report::{FORMAT, Guest, Report};

pub struct Bench<'a> {
    pub plan: Plan,
    pub config: &'a Config,
    pub image: BundledImage,
    pub machine: Machine,
    pub sandbox: Sandbox,
    /// The directory that has the sandbox's images and baselines.
    pub store: &'a Store,
    pub progress: &'a Progress,
}

impl Bench<'_> {
    /// `heal` is the request for the whole heal, if that is to be timed.
    pub async fn run(&self, work: &Work, heal: Option<Request>) -> Result<Report> {
        let measured_at = format!("{:.0}", jiff::Timestamp::now());
        let driver = self.sandbox.driver();
        let progress = self.progress;
        let host = host::describe(driver)?;
        let image = self.image.name();
        healhost_base::privilege::allow_many_files();
        if !self.sandbox.has_image(image)? {
            progress.begin("image", "building it, once");
            let note = |line: &str| progress.note(line);
            self.sandbox.provide_image(image, &note).await?;
            progress.end(&format!("built the image {image}"));
        }
        // A workload that cannot run should say so before minutes are spent on the rest.
        let verifies = self.verifies(work).await?;
        let starts = self.starts().await?;
        let heal_ms = match heal {
            Some(request) => self.heals(request).await?,
            None => None,
        };
        Ok(Report {
            format: FORMAT,
            healhost: env!("CARGO_PKG_VERSION").to_owned(),
            optimised: !cfg!(debug_assertions),
            measured_at,
            quick: self.plan.is_quick,
            vmm: driver.vmm().name().to_owned(),
            emulated: driver.vmm() == Vmm::Qemu || host::is_emulated(&host),
            host,
            guest: Guest {
                image: image.to_owned(),
                kernel: starts.kernel,
                vcpus: self.machine.vcpus,
                memory_mib: self.machine.memory_mib,
            },
            workload: work.describe(),
            cold_boot_ms: starts.cold_boot,
            restore_ms: starts.restore,
            pooled_ms: starts.pooled,
            floor_restore_ms: starts.bare,
            large_layer_restore_ms: starts.large_layer,
            large_memory_restore_ms: starts.large_memory,
            crowd_ms: starts.crowd,
            pooled_crowd_ms: starts.pooled_crowd,
            heal_ms,
            idle_vm_mib: starts.idle_mib,
            verify_ms: verifies.pooled,
            check_ms: verifies.check,
            unpooled_verify_ms: verifies.unpooled,
            sweep: verifies.sweep,
        })
    }
}

fn measured<T>(spread: Option<T>) -> Result<T> {
    spread.ok_or_else(|| Error::Internal("a measure has no samples".into()))
}

fn mib(bytes: u64) -> f64 {
    (bytes as f64 / f64::from(1 << 20) * 10.0).round() / 10.0
}
