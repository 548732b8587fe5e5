//! Records a CI job and runs it again with no network, as a heal would, but at the host's own speed.
//!
//! Namespaces stand in for the VMs. They are no boundary, so give it only code that you trust, on a
//! machine that you can lose. It exits as the second run does.

use clap::Parser;
use healhost_base::Context;
use healhost_config::Config;
use healhost_gateway::{Gateway, PORT, Recorder, Recordings, Rules};
use healhost_jobs::ci::{SETTINGS_VARIABLE, Settings, checkout_of};
use healhost_jobs::recording::INDEX;
use healhost_port::Port;
use healhost_protocol::layout::GATEWAY;
use std::error::Error;
use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const GUEST: &str = include_str!("../guest.sh");

#[derive(Parser)]
struct Options {
    #[arg(long)]
    config: PathBuf,
    /// The files of the image ci-runner, from `fsck.erofs --extract`
    #[arg(long)]
    image: PathBuf,
    /// Where recordings and scratch files go
    #[arg(long)]
    state: PathBuf,
    #[arg(long)]
    as_of: Option<String>,
    /// A clone of the repository, with the commit checked out
    checkout: PathBuf,
    /// OWNER/NAME
    repository: String,
    workflow: String,
    job: String,
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let config = Config::load(Some(&options.config))?;
    let store = Recordings::open(&options.state.join("recordings"))?;
    let as_of = options.as_of.as_deref().map(str::parse).transpose()?;
    let recorder = Arc::new(Recorder::new(store.clone(), as_of));
    let rules = Arc::new(Rules::new(&config.gateway, &[])?);
    let files = tempfile::tempdir_in(&options.state)?;

    println!("======== recording");
    let serve = |listener| {
        Gateway::start(
            Port::adopt(listener).context("listen")?,
            rules,
            Some(recorder.clone()),
        )
    };
    options.run(files.path(), Some(serve))?;
    let digest = recorder.finish()?;
    let recording = store.load(&digest).ok_or("the recording is gone")?;
    fs::hard_link(store.verified(&digest)?, files.path().join(INDEX))?;
    for exchange in recording.exchanges.values() {
        let _ = fs::hard_link(
            store.verified(&exchange.body)?,
            files.path().join(&exchange.body),
        );
    }
    println!("======== offline");
    options.run(files.path(), None::<fn(_) -> _>)
}

impl Options {
    /// Runs the job in a network namespace that has the gateway, if one is given, and nothing else.
    fn run(
        &self,
        recording: &Path,
        gateway: Option<impl FnOnce(TcpListener) -> healhost_base::Result<Gateway> + Send>,
    ) -> Result<ExitCode> {
        let settings = Settings {
            repository: self.repository.clone(),
            branch: "main".to_owned(),
            base_branch: "main".to_owned(),
            gateway: gateway.as_ref().map(|_| format!("{GATEWAY}:{PORT}")),
            ..Settings::default()
        };
        let scratch = tempfile::tempdir_in(&self.state)?;
        let program = std::env::current_exe()?.with_file_name("healhost-fixer");
        let mut guest = Command::new("unshare");
        guest.args([
            "--mount",
            "--pid",
            "--fork",
            "--kill-child",
            "bash",
            "-c",
            GUEST,
            "guest",
        ]);
        guest.args([
            &self.image,
            scratch.path(),
            &program,
            &self.checkout,
            recording,
        ]);
        guest.args([&self.job, &self.workflow, &checkout_of(&self.repository)]);
        guest.env(SETTINGS_VARIABLE, serde_json::to_string(&settings)?);
        let runtime = tokio::runtime::Handle::current();
        // Only this thread and its children leave the host's network. The gateway's threads stay.
        let isolated = || {
            #[expect(unsafe_code)]
            // SAFETY: no descriptor is unshared.
            unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWNET) }?;
            let network = format!(
                "ip link set lo up && ip address add {GATEWAY} dev lo &&
                 echo 2 >/proc/sys/net/ipv4/ip_unprivileged_port_start"
            );
            Command::new("sh").args(["-c", &network]).status()?;
            let _inside = runtime.enter();
            let listener = TcpListener::bind((GATEWAY, PORT))?;
            let _gateway = gateway.map(|start| start(listener)).transpose()?;
            let status = guest.status()?.code().unwrap_or(1);
            Ok(ExitCode::from(u8::try_from(status)?))
        };
        let ended = std::thread::scope(|scope| scope.spawn(isolated).join());
        ended.map_err(|_| "the thread panicked")?
    }
}
