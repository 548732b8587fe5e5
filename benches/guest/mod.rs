//! Real VMs of the default image, through the sandbox's public interface.

use healhost_base::{Result, Store, random_id, require_root};
use healhost_images::Images;
use healhost_protocol::{Exec, Limits, User, layout};
use healhost_sandbox::settings::SandboxSettings;
use healhost_sandbox::{
    Baseline, DEFAULT_IMAGE, EmptyBaseline, Lookup, Machine, PrivateChild, Sandbox, Vm,
};
use std::env;
use std::path::{Path, PathBuf};
use tokio::runtime::Runtime;

/// A baseline with an empty layer. It and the image are built once, and kept for the next run.
pub struct Guests {
    #[allow(dead_code, reason = "not every benchmark reads it")]
    pub sandbox: Sandbox,
    baseline: Baseline,
    pub runtime: Runtime,
    _daemon: PrivateChild,
}

impl Guests {
    /// Panics with the cause if this host cannot run a VM, so that no run passes by measuring nothing.
    pub fn new() -> Self {
        let runtime = Runtime::new().unwrap();
        let (sandbox, baseline, _daemon) = (runtime.block_on(prepare()))
            .unwrap_or_else(|why| panic!("cannot measure a guest: {why}"));
        Self {
            sandbox,
            baseline,
            runtime,
            _daemon,
        }
    }

    pub fn restore(&self) -> Vm {
        let id = random_id().unwrap();
        let vm = self.baseline.restore(&id);
        self.runtime.block_on(vm).unwrap()
    }

    /// Runs a command that must pass, and returns how many bytes it printed.
    pub fn run(&self, vm: &mut Vm, argv: &[&str]) -> usize {
        let exec = Exec {
            argv: argv.iter().map(|word| (*word).to_owned()).collect(),
            env: [("PATH".into(), "/usr/bin:/bin".into())].into(),
            cwd: layout::WORK.into(),
            user: User::Worker,
            merge_output: true,
            limits: Limits {
                timeout_ms: 120_000,
                output_bytes: 64 << 20,
                processes: 64,
            },
        };
        let mut printed = 0;
        let exit = (self.runtime).block_on(vm.run(exec, &mut |_, bytes| printed += bytes.len()));
        let exit = exit.unwrap();
        assert!(exit.passed(), "{argv:?} ended with {exit:?}");
        printed
    }
}

/// It is part of each benchmark's name, so that one VMM's figures are never compared with another's.
pub fn vmm() -> String {
    env::var("HEALHOST_TEST_VMM").unwrap_or("qemu".into())
}

async fn prepare() -> Result<(Sandbox, Baseline, PrivateChild)> {
    require_root()?;
    let shared = env::var_os("HEALHOST_TEST_DIR").unwrap_or("/var/tmp/healhost-tests".into());
    let store = Store::open(&PathBuf::from(shared).join("benches"))?;
    let settings = SandboxSettings {
        vmm: serde_json::from_value(vmm().into()).expect("HEALHOST_TEST_VMM names a VMM"),
        baselines: 1,
        ..SandboxSettings::default()
    };
    let machine = Machine {
        vcpus: 1,
        memory_mib: 256,
        disk_mib: 256,
    };
    let images = Images::new(&store)?;
    (images.build_missing(DEFAULT_IMAGE, &|step| eprintln!("{step}"))).await?;
    let daemon = PrivateChild::daemon(Path::new(env!("CARGO_BIN_EXE_healhost")), store.root())?;
    let sandbox = Sandbox::private(&daemon.socket, settings, machine)?;
    let image = sandbox.open_image(DEFAULT_IMAGE).await?;
    let baseline = match sandbox.baseline(&image, "empty").await? {
        Lookup::Cached(baseline) => baseline,
        Lookup::Missing(draft) => {
            draft.seal(&mut draft.boot(&random_id()?).await?).await?;
            let mut template = draft.boot_template(&random_id()?).await?;
            template.warm_up(EmptyBaseline::trivial_command()).await?;
            draft.snapshot(&mut template, "").await?
        }
    };
    Ok((sandbox, baseline, daemon))
}
