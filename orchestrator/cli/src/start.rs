//! Decides which process carries a command out, and as whom. It runs before any second thread.

use super::arguments::{Arguments, Command, Target};
use super::maintenance::CareCommand;
use super::output::Output;
use super::setup::SetupCommand;
use super::{Program, incident, init, operator, worker};
use healhost_base::account::Account;
use healhost_base::interrupt::Interrupt;
use healhost_base::privilege::{self, Reach};
use healhost_base::{Context, Error, Result, Store, require_root};
use healhost_config::{Config, Origin, Service};
use healhost_controller::control::Client;
use healhost_controller::frozen::{Frozen, Reading};
use healhost_controller::startable::out_of_reach;
use healhost_controller::worker::ConfigSource;
use healhost_ledger::StateDir;
use healhost_pipeline::heal::Remedy;
use healhost_pipeline::options;
use healhost_pipeline::progress::Progress;
use healhost_sandbox::{DEFAULT_IMAGE, Images};
use std::path::{Path, PathBuf};

/// Returns the exit status.
pub fn start(arguments: Arguments, progress: &Progress) -> Result<u8> {
    let Arguments {
        config: file,
        state_dir,
        json,
        mut command,
        ..
    } = arguments;
    match &command {
        Command::Worker { repo: Some(repo) } => return worker::heal(repo, progress),
        Command::Worker { repo: None } => return worker::answer(progress),
        _ => {}
    }
    let root = std::path::absolute(&state_dir).context("find the state directory")?;
    if let Command::Reload = command {
        return reload(file.as_deref(), &root).and(Ok(0));
    }
    if let Command::Operator(operation) = command {
        if let Some(service) = running_service(file.as_deref(), &root)? {
            return block_on(operator::run(
                operation,
                &service,
                Output { json, progress },
            ));
        }
        command = Command::Operator(operation);
    }
    let caller = healhost_base::account::caller();
    let config = match Config::load(file.as_deref()) {
        Ok(config) => config,
        // It is restarted by itself, perhaps long after an edit that the main service refused.
        Err(why) if matches!(command, Command::SandboxService) => {
            let salvaged =
                Origin::read(file.as_deref())?.and_then(|origin| Config::salvaged(&origin));
            let notice = format!("notice: going on with [sandbox] and [service] alone: {why}");
            let config = salvaged.ok_or(why)?;
            tracing::warn!("{notice}");
            config
        }
        Err(why) => return Err(why),
    };
    match command {
        Command::SandboxService => {
            return healhost_pipeline::sandbox::run_sandbox(&config, progress).and(Ok(0));
        }
        Command::Serve => return serve(config, file, &root, progress).and(Ok(0)),
        _ => {}
    }
    let owner = (config.service.owner_of(&root)).filter(|_| require_root().is_ok());
    if let Some(account) = &owner {
        leave_root(&command, account, &config, progress)?;
    }
    if let Command::Heal {
        target,
        incident: Some(file),
        ..
    } = &mut command
    {
        incident::complete(target, file, &config)?;
    }
    let program = Program {
        config,
        root,
        json,
        caller,
        progress,
    };
    // These two drop privileges part of the way, which they cannot do beside a runtime's threads.
    match command {
        Command::Init { repo, rev } => program.init(&repo, rev.as_deref(), owner.is_some()),
        Command::Digest(options) => program.digest(&options).and(Ok(0)),
        command => block_on(program.run(command)),
    }
}

/// On a served directory, root becomes another user before it reads what others wrote.
fn leave_root(
    command: &Command,
    service: &Account,
    config: &Config,
    progress: &Progress,
) -> Result<()> {
    let (account, reach) = match command {
        // These build images, start VMMs or install programs.
        Command::Image(_) | Command::Bench(_) => return Ok(()),
        Command::Setup(SetupCommand::Firecracker(_)) => return Ok(()),
        Command::Init { repo, .. } => init::reader_of(repo, service)?,
        Command::Digest(_) => (Account::nobody(), Reach::Read),
        Command::Record { .. } | Command::Care(CareCommand::Backup { .. }) => {
            (service.clone(), Reach::Write)
        }
        _ => (service.clone(), Reach::Read),
    };
    provide_image(command, config, progress)?;
    privilege::become_account(&account, reach)
}

/// A command that builds a missing image must do that while it is still root.
fn provide_image(command: &Command, config: &Config, progress: &Progress) -> Result<()> {
    let image_of = |target: &Target, remedy| {
        let request = options::request(
            &target.repo,
            (&target.options(), &Default::default()),
            remedy,
            config,
        );
        // Bad input is reported where it is everywhere else.
        Some(request.ok().filter(|_| !target.dry_run)?.image)
    };
    let name = match command {
        Command::Demo { .. } => Some(DEFAULT_IMAGE.to_owned()),
        Command::Heal { target, fixers, .. } => {
            (options::chain(&fixers.options(), target.timeout, config).ok())
                .and_then(|chain| image_of(target, Remedy::Fixers(chain)))
        }
        Command::Verify { target, .. } | Command::Record { target, .. } => {
            image_of(target, Remedy::KeepGreen)
        }
        _ => None,
    };
    let directory = &config.service.sandbox_dir;
    match name {
        Some(name) if !Images::is_built(directory, &name)? => block_on(async {
            progress.begin("image", "building it, once");
            let (images, note) = (Images::new(&Store::open(directory)?)?, |line: &str| {
                progress.note(line)
            });
            Interrupt::listen()?
                .guard(images.build_missing(&name, &note))
                .await??;
            progress.end(&format!("built the image {name}"));
            Ok(())
        }),
        _ => Ok(()),
    }
}

fn serve(
    mut config: Config,
    file: Option<PathBuf>,
    root: &Path,
    progress: &Progress,
) -> Result<()> {
    config.service.require_rights(root)?;
    let config_source = match config.service.owner_of(root) {
        None => ConfigSource::File(config, file),
        Some(account) => {
            let reading = Reading::of(&mut config)?;
            if require_root().is_ok() {
                privilege::become_account(&account, Reach::None)?;
            }
            healhost_controller::seccomp::filter_system_calls()?;
            ConfigSource::Snapshot(Frozen::new(reading)?)
        }
    };
    block_on(async {
        healhost_controller::serve::serve(config_source, &StateDir::open(root)?, progress).await
    })
}

/// The service runs on through a bad edit of its configuration, and `pause` must still reach it.
/// So only the `[service]` table is read.
fn running_service(file: Option<&Path>, root: &Path) -> Result<Option<Client>> {
    let origin = Origin::read(file).ok().flatten();
    let service = Service::salvaged(origin.as_ref().map_or("", |origin| &origin.text));
    match service.owner_of(root) {
        Some(_) => Client::find(&service.control_socket, root),
        None => Ok(None),
    }
}

fn reload(file: Option<&Path>, root: &Path) -> Result<()> {
    require_root()
        .map_err(|_| Error::InvalidInput("only root can read the keys; run it with sudo".into()))?;
    let none = || Error::InvalidInput(format!("no healhost service runs on {}", root.display()));
    let origin = Origin::read(file)?.unwrap_or_default();
    let service = running_service(file, root)?.ok_or_else(none)?;
    let files = match Config::located(&origin) {
        Ok(mut config) => {
            let mut files = Reading::of(&mut config)?;
            let account = config.service.owner_of(root);
            let unreadable = account.and_then(|account| out_of_reach(&config, &account));
            files.objection = files.objection.or(unreadable);
            files
        }
        // The service refuses it, and records that.
        Err(_) => Reading::of_broken(origin),
    };
    tracing::info!("{}", service.reload(files)?);
    Ok(())
}

/// The runtime's threads have ended when this returns.
pub(super) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Runtime::new()
        .context("start")?
        .block_on(work)
}
