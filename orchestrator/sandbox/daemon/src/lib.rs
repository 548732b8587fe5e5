//! `healhost-sandboxd`: the only code that runs as root to serve VMs. It has no TLS, no database
//! and no key, and it reads nothing from a guest but the tail of its console.
//!
//! ```text
//! server ─▶ handler ─▶ session ─▶ vmm ─▶ jailer and Firecracker, or QEMU
//! ```
//!
//! It runs as the sandbox service, for one account, or as the private child of one healhost. Either
//! way a client's resources are freed when its connections close. If the daemon is killed instead,
//! its VMs die with it, and the next one removes their files.

mod agent;
mod config;
mod disk;
mod handler;
mod incoming;
mod network;
mod scratch;
mod server;
mod session;
mod socket;
mod uid;
mod vmm;

use config::Config;
use handler::{Handler, Mode};
use healhost_base::account::Account;
use healhost_base::interrupt::Interrupt;
use healhost_base::text::one_line;
use healhost_base::{Context, Error, Result, logging, privilege, require_root, systemd};
use healhost_sandbox_wire::transport;
use server::Server;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;
use tokio::runtime::Runtime;

const USAGE: &str = "usage: healhost-sandboxd [-v] [--config FILE]";

/// The exit statuses are those of `healhost`.
pub fn main() -> ExitCode {
    let mut arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let verbosity = arguments.extract_if(.., |word| word == "-v").count();
    logging::init(verbosity.try_into().unwrap_or(u8::MAX), std::io::stderr);
    let Err(error) = run(&arguments) else {
        return ExitCode::SUCCESS;
    };
    tracing::error!("healhost-sandboxd: {}", one_line(&error.to_string(), 2000));
    match error {
        Error::InvalidInput(_) => ExitCode::from(2),
        _ => ExitCode::from(3),
    }
}

fn run(arguments: &[OsString]) -> Result<()> {
    match arguments {
        [] => run_service(Config::load(None)?),
        [flag, file] if flag == "--config" => run_service(Config::load(Some(file.as_ref()))?),
        // Only healhost gives these two, since they need the sockets that it passes.
        [flag, directory] if flag == "--private" => run_private(directory.as_ref(), Mode::Private),
        [flag, directory] if flag == "--benchmark" => {
            run_private(directory.as_ref(), Mode::Benchmark)
        }
        _ => Err(Error::InvalidInput(USAGE.into())),
    }
}

fn run_service(Config { sandbox, service }: Config) -> Result<()> {
    require_root()?;
    let user = &service.user;
    let client = Account::named(user).filter(|account| account.uid != 0);
    let unfit = || Error::InvalidInput(format!("service.user {user:?} is root, or is no account"));
    let client = client.ok_or_else(unfit)?.uid;
    privilege::keep_sandbox_capabilities()?;
    // Under systemd, `Delegate` gives this process a cgroup to divide.
    if systemd::is_supervised() && healhost_sandbox_host::has_cgroup_v2() {
        vmm::cgroup::divide_own()?;
    }
    let handler = Handler::new(&service.sandbox_dir, Mode::Service(sandbox));
    handler.store()?;
    handler.agent()?;
    let listener = socket::listen(&service.sandbox_socket, client)?;
    Runtime::new().context("start")?.block_on(async {
        let server = Server::new(handler, listener, client)?;
        let mut interrupt = Interrupt::listen()?;
        let serving = format!("serving VMs to uid {client}");
        systemd::ready(&serving);
        tracing::info!("{serving}");
        let stop = async {
            let signal = interrupt.next().await;
            tracing::info!("stopping on {signal}, once no VM is in use");
            let limit = service.drain_time(true);
            systemd::stopping("waiting for running heals", limit + Duration::from_secs(30));
            drop(tokio::time::timeout(limit, interrupt.guard(server.drain())).await);
        };
        tokio::select! {
            never = server.run() => match never {},
            never = systemd::feed_watchdog() => match never {},
            () = stop => Ok(()),
        }
    })
}

/// Serves the parent and its subprocesses, until they have all gone.
fn run_private(directory: &Path, mode: Mode) -> Result<()> {
    require_root()?;
    match mode {
        Mode::Benchmark => privilege::keep_benchmark_capabilities()?,
        _ => privilege::keep_sandbox_capabilities()?,
    }
    privilege::allow_many_files();
    let handler = Handler::new(directory, mode);
    // The parent may yet refuse its input, so a missing directory is not created now. An error
    // here comes again at the first session, where the client can report it.
    if healhost_base::Store::exists(directory) {
        let _ = handler.store();
    }
    let listener = transport::inherited_listener()?;
    Runtime::new().context("start")?.block_on(async {
        let server = Server::new(handler, listener, 0)?;
        let mut interrupt = Interrupt::listen()?;
        let stop = async {
            // A signal to both processes must leave the parent time to end its heals.
            drop(interrupt.guard(transport::parent_gone()).await);
            drop(interrupt.guard(server.drain()).await);
        };
        tokio::select! {
            never = server.run() => match never {},
            () = stop => Ok(()),
        }
    })
}
