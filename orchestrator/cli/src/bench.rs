//! `healhost bench`.

use crate::benchmark::fleet::{self, FleetReport};
use crate::benchmark::report::Report;
use crate::benchmark::{Bench, Plan, Work, heal, nominal_patch};
use crate::demo;
use crate::flags::{Evidence, Fixers, Target, Vmm};
use crate::output::write_result;
use crate::program::Program;
use clap::{Args, value_parser};
use healhost_base::interrupt::Interrupt;
use healhost_base::logging::ALWAYS;
use healhost_base::{Error, Result, Store, random_id, require_root};
use healhost_config::{MAX_SECS, REVERT};
use healhost_git::patch_file::PatchFile;
use healhost_ledger::StateDir;
use healhost_pipeline::heal::{Remedy, Request, VerifyBench, bench_verify};
use healhost_pipeline::options;
use healhost_pipeline::sandbox::Vms;
use healhost_sandbox::BundledImage;
use std::ffi::OsString;
use std::path::PathBuf;

/// It takes as long on any host, so all that a verify adds to it shows.
const PACED_CHECK: &str = "sleep 3";

#[derive(Args)]
pub struct BenchOptions {
    /// Take few samples, in under a minute
    #[arg(long)]
    quick: bool,
    /// How often to time each restore. Boots and verifies get a fifth [default: 100].
    /// With --fleet, how often to time each slot [default: 10]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000))]
    samples: Option<u32>,
    /// How many verifies to request at once [default: 1,2,4,8,16,32]
    #[arg(long, value_name = "N,N…", value_delimiter = ',')]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(Plan::MAX_AT_ONCE)))]
    concurrency: Vec<u32>,
    /// Use the minimal guest kernel, which is compiled if no image has it yet
    #[arg(long, conflicts_with = "repo")]
    minimal_kernel: bool,
    /// The virtual machine monitor [default: auto]
    #[arg(long)]
    vmm: Option<Vmm>,
    /// Print one self-contained web page, with charts
    #[arg(long, conflicts_with = "json")]
    html: bool,
    /// Show what has changed since this output of `bench --json`
    #[arg(long, value_name = "OLD.json")]
    compare: Option<PathBuf>,
    /// Show this output of `bench --json`, and measure nothing. Needs no root
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["quick", "samples", "concurrency", "minimal_kernel", "vmm", "repo"])]
    from: Option<PathBuf>,
    /// Measure each of the fleet's workers, with all its slots busy
    #[arg(long, conflicts_with_all = ["concurrency", "minimal_kernel", "html", "compare", "from"])]
    pub fleet: bool,
    #[command(flatten)]
    workload: Workload,
}

#[derive(Args)]
#[command(next_help_heading = "Workload options")]
struct Workload {
    /// Time verifies of this path, git URL or configured repository [default: a bundled sample]
    #[arg(long)]
    repo: Option<OsString>,
    /// The shell command to time, or a configured check's name [default: the only one]
    #[arg(long, value_name = "CMD", requires = "repo")]
    check: Option<String>,
    /// The commit [default: HEAD]
    #[arg(long, requires = "repo")]
    rev: Option<String>,
    /// The patch to verify [default: one that adds a text file]
    #[arg(long, value_name = "FILE", requires = "repo")]
    patch: Option<PathBuf>,
    /// Run once after the first checkout, and cached (repeatable)
    #[arg(long, value_name = "CMD", requires = "repo")]
    setup: Vec<String>,
    /// Run before the check, after every checkout (repeatable)
    #[arg(long, value_name = "CMD", requires = "repo")]
    build: Vec<String>,
    /// A host that setup may download from: NAME, NAME:PORT or *.NAME (repeatable)
    #[arg(long = "allow-host", value_name = "HOST", requires = "repo")]
    allow_hosts: Vec<String>,
    /// The guest image [default: default]
    #[arg(long, value_name = "NAME", requires = "repo")]
    image: Option<String>,
    /// The time limit of each command [default: 900]
    #[arg(long, value_name = "SECONDS", requires = "repo")]
    #[arg(value_parser = value_parser!(u64).range(1..=MAX_SECS))]
    timeout: Option<u64>,
}

impl BenchOptions {
    /// Whether it starts VMs, or only shows an earlier report.
    pub fn measures(&self) -> bool {
        self.from.is_none()
    }
}

impl Program<'_> {
    pub async fn bench(&self, options: BenchOptions) -> Result<()> {
        if options.html && self.json {
            return Err(Error::InvalidInput(
                "give --html or --json, not both".into(),
            ));
        }
        if options.fleet {
            let report = Interrupt::listen()?
                .guard(self.measure_fleet(&options))
                .await??;
            return self.print(&report, report.to_table());
        }
        let old = options.compare.as_deref().map(Report::read).transpose()?;
        let report = match &options.from {
            Some(file) => Report::read(file)?,
            None => Interrupt::listen()?.guard(self.measure(&options)).await??,
        };
        self.progress.clear();
        if options.html {
            return write_result(&report.to_html(old.as_ref()));
        }
        self.print(&report.to_json(old.as_ref()), report.to_table(old.as_ref()))
    }

    /// The sandbox service starts no bare VMM, so even a served host uses a private daemon.
    async fn measure(&self, options: &BenchOptions) -> Result<Report> {
        require_root()?;
        let config = &self.config;
        let machine = config.machine();
        let given = self.given(&options.workload).await?;
        let vmm = options.vmm.map_or(config.sandbox.vmm, Into::into);
        let sandbox = healhost_pipeline::sandbox::private(config, vmm, machine)?;
        if let Some(why) = &sandbox.driver().fallback {
            tracing::info!(target: ALWAYS, "notice: measuring QEMU's emulation, since {why}");
        }
        let store = Store::open(config.service.sandbox_root(&self.root))?;
        let image = if options.minimal_kernel {
            BundledImage::MinimalKernel
        } else {
            BundledImage::Default
        };
        let work = match given {
            Some(request) => Work {
                request,
                sweep: None,
            },
            None => self.bundled(&store, image).await?,
        };
        let heal = match work.sweep.is_some() && !options.quick {
            true => Some(self.sample_heal(&store, image).await?),
            false => None,
        };
        let bench = Bench {
            config,
            plan: Plan::new(options.quick, options.samples, options.concurrency.clone()),
            sandbox,
            image,
            machine,
            store: &store,
            progress: self.progress,
        };
        bench.run(&work, heal).await
    }

    async fn measure_fleet(&self, options: &BenchOptions) -> Result<FleetReport> {
        self.require_rights()?;
        if !healhost_fleet::is_set_up(&self.root) {
            return Err(Error::InvalidInput(
                "there is no fleet; run `healhost fleet init`".into(),
            ));
        }
        let store = Store::open(&self.root)?;
        let mut request = match self.given(&options.workload).await? {
            Some(request) => request,
            None => self.bundled(&store, BundledImage::Default).await?.request,
        };
        // No worker has this layer, so each boots VMs for it.
        (request.check.env).insert("HEALHOST_BENCH".into(), random_id()?);
        healhost_base::privilege::allow_many_files();
        let vmm = options.vmm.map_or(self.config.sandbox.vmm, Into::into);
        let vms = Vms::open(&self.config, &store, vmm).await?;
        if let Some(why) = vms.shortage(request.machine, &request.worker_labels)? {
            return Err(Error::InvalidInput(why));
        }
        // Its ledger and mirror go with the claim, so the real ledger hears nothing of this.
        let claim = store.claim(&format!("bench-{}", random_id()?))?;
        let state = StateDir::open(&claim.path().join("state"))?;
        let rounds = options
            .samples
            .unwrap_or(if options.quick { 2 } else { 10 });
        let progress = self.progress;
        progress.begin("prepare", "building the layer on each worker");
        let work =
            async |bench: VerifyBench<'_>| fleet::measure(&bench, &request, rounds, progress).await;
        bench_verify(&request, &state, &vms, progress, work).await
    }

    async fn given(&self, workload: &Workload) -> Result<Option<Request>> {
        let Some(target) = workload.target() else {
            return Ok(None);
        };
        let patch = (workload.patch.as_deref()).map_or_else(nominal_patch, PatchFile::read)?;
        let mut request = self.verification(&target, patch)?;
        request.source = self.with_forge_key(request.source).await?;
        Ok(Some(request))
    }

    async fn bundled(&self, store: &Store, image: BundledImage) -> Result<Work> {
        let repo = demo::Sample::Plain.repository(store).await?;
        let request = |check: &str| {
            let target = Target {
                repo: repo.clone().into(),
                check: Some(check.to_owned()),
                image: Some(image.name().to_owned()),
                rev: demo::LAST_GREEN.to_owned(),
                ..Target::default()
            };
            self.verification(&target, nominal_patch()?)
        };
        Ok(Work {
            request: request(PACED_CHECK)?,
            sweep: Some(request(demo::CHECK)?),
        })
    }

    async fn sample_heal(&self, store: &Store, image: BundledImage) -> Result<Request> {
        let target = Target {
            repo: demo::repository(&heal::history(), store).await?.into(),
            check: Some(heal::CHECK.to_owned()),
            image: Some(image.name().to_owned()),
            rev: "HEAD".to_owned(),
            ..Target::default()
        };
        let fixers = Fixers {
            names: vec![REVERT.to_owned()],
            ..Fixers::default()
        };
        let remedy = Remedy::Fixers(options::chain(&fixers.options(), None, &self.config)?);
        let options = (&target.options(), &Evidence::default().options());
        options::request(&target.repo, options, remedy, &self.config)
    }

    fn verification(&self, target: &Target, patch: PatchFile) -> Result<Request> {
        let options = (target, &Evidence::default());
        let mut request = options::request(
            &options.0.repo,
            (&options.0.options(), &options.1.options()),
            Remedy::Patch(patch),
            &self.config,
        )?;
        // No ledger keeps what this setup downloads, so no heal may find its layer in the cache.
        if !request.check.setup.is_empty() {
            (request.check.env).insert("HEALHOST_BENCH".into(), "1".into());
        }
        Ok(request)
    }
}

impl Workload {
    fn target(&self) -> Option<Target> {
        Some(Target {
            repo: self.repo.clone()?,
            check: self.check.clone(),
            rev: self.rev.as_deref().unwrap_or("HEAD").to_owned(),
            setup: self.setup.clone(),
            build: self.build.clone(),
            allow_hosts: self.allow_hosts.clone(),
            image: self.image.clone(),
            timeout: self.timeout,
            // A check's own policy may allow no file at the root.
            policy: Some("default".into()),
            ..Target::default()
        })
    }
}
