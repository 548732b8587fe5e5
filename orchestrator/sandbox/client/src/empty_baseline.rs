//! A baseline that holds no repository, on which the benchmark times each way to start a VM.
//!
//! One of those ways is the bare VMM, with no jail and no firewall. So nothing here takes a
//! caller's image, file or command, and no such VM is handed out.

use crate::stopwatch::Stopwatch;
use crate::vm::Start;
use crate::{Baseline, DEFAULT_IMAGE, Draft, Image, Lookup, Sandbox, Vm};
use healhost_base::{Error, Result, random_id};
use healhost_protocol::layout::WORK;
use healhost_protocol::{Exec, Limits, User};
use healhost_sandbox_wire::{Reply, Request};
use std::sync::Arc;

/// The default image, with one of the two kernels.
#[derive(Debug, Clone, Copy)]
pub enum BundledImage {
    Default,
    MinimalKernel,
}

impl BundledImage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Default => DEFAULT_IMAGE,
            Self::MinimalKernel => "default+minimal-kernel",
        }
    }
}

#[derive(Debug)]
pub struct EmptyBaseline {
    sandbox: Sandbox,
    image: Image,
    baseline: Arc<Baseline>,
    kernel: String,
}

impl EmptyBaseline {
    /// Builds one with that much filler in its layer. It is not cached.
    pub async fn build(sandbox: &Sandbox, image: BundledImage, layer_mib: u32) -> Result<Self> {
        let image = sandbox.open_image(image.name()).await?;
        let draft = draft(sandbox, &image).await?;
        let mut vm = draft.boot(&new_id()?).await?;
        // Files of 256 KiB, of bytes that no file system would leave out.
        let fill = format!(
            "mkdir filler; cd filler; head -c 256K /dev/urandom >0; tee $(seq {}) <0 >/dev/null
            uname -r",
            (layer_mib * 4).saturating_sub(1)
        );
        let kernel = output(&mut vm, &["bash", "-ec", &fill]).await?;
        draft.seal(&mut vm).await?;
        drop(vm);
        let mut template = draft.boot_template(&new_id()?).await?;
        template.warm_up(exec(TRIVIAL)).await?;
        let baseline = draft.snapshot_uncached(&mut template).await?.into();
        Ok(Self {
            sandbox: sandbox.clone(),
            image,
            baseline,
            kernel: kernel.trim().to_owned(),
        })
    }

    /// The release of the guest's kernel.
    pub fn kernel(&self) -> &str {
        &self.kernel
    }

    /// The command that each kind of start is timed to.
    pub fn trivial_command() -> Exec {
        exec(TRIVIAL)
    }

    /// Runs that command, as the last lap of a start.
    pub async fn finish(vm: &mut Vm, mut stopwatch: Stopwatch) -> Result<Stopwatch> {
        output(vm, TRIVIAL).await?;
        stopwatch.lap("command");
        Ok(stopwatch)
    }

    /// A VM that is booted, as the first one of a baseline is.
    pub async fn time_boot(&self) -> Result<Stopwatch> {
        let draft = draft(&self.sandbox, &self.image).await?;
        time(draft.boot(&new_id()?).await?).await
    }

    /// A VM that is restored, as a heal's is.
    pub async fn time_restore(&self) -> Result<Stopwatch> {
        time(self.restore().await?).await
    }

    /// The bare VMM, restoring the same snapshot and taking the same steps in the guest.
    pub async fn time_bare_restore(&self) -> Result<Stopwatch> {
        let id = new_id()?;
        let request = Request::RestoreBare(id.clone());
        let answer = self.baseline.lease.wait_for(request).await?;
        let (Reply::Launched(launch_time), vmm) = answer.into_lease()? else {
            return Err(Reply::unexpected());
        };
        let stopwatch = Stopwatch::started_ago(launch_time);
        time(Vm::start(vmm, &id, Start::Restore, stopwatch).await?).await
    }

    pub async fn restore(&self) -> Result<Vm> {
        let id = new_id()?;
        self.baseline.restore(&id).await
    }

    pub fn pool(&self) -> crate::Pool {
        crate::Pool::new(self.baseline.clone())
    }
}

const TRIVIAL: &[&str] = &["/bin/true"];

async fn time(mut vm: Vm) -> Result<Stopwatch> {
    let stopwatch = vm.start_times().clone();
    EmptyBaseline::finish(&mut vm, stopwatch).await
}

async fn draft<'a>(sandbox: &'a Sandbox, image: &'a Image) -> Result<Draft<'a>> {
    match sandbox.baseline(image, &new_id()?).await? {
        Lookup::Missing(draft) => Ok(draft),
        Lookup::Cached(_) => Err(Error::Internal(
            "a baseline that nobody built is in the cache".into(),
        )),
    }
}

fn new_id() -> Result<String> {
    Ok(format!("bench-{}", random_id()?))
}

async fn output(vm: &mut Vm, argv: &[&str]) -> Result<String> {
    let mut output = Vec::new();
    let mut keep = |_, bytes: &[u8]| output.extend_from_slice(bytes);
    let exit = vm.run(exec(argv), &mut keep).await?;
    let output = String::from_utf8_lossy(&output).into_owned();
    if exit.passed() {
        return Ok(output);
    }
    Err(Error::Internal(format!(
        "{} failed in VM {}: {}",
        argv[0],
        vm.id(),
        output.lines().next().unwrap_or("it gave no reason")
    )))
}

fn exec(argv: &[&str]) -> Exec {
    Exec {
        argv: argv.iter().map(|&word| word.to_owned()).collect(),
        env: [("PATH".to_owned(), "/usr/bin:/bin".to_owned())].into(),
        cwd: WORK.into(),
        user: User::Worker,
        merge_output: true,
        limits: Limits {
            timeout_ms: 600_000,
            output_bytes: 4096,
            processes: 16,
        },
    }
}
