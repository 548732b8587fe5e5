//! Decides which process carries a command out, and as whom. It runs before any second thread.

use crate::arguments::{Arguments, Command};
use crate::console::{self, Answerer};
use crate::output::Output;
use crate::program::Program;
use crate::runtime::block_on;
use crate::{incident, operator, privilege, subprocess};
use healhost_base::privilege::{Reach, become_account};
use healhost_base::{Context, Error, Result, require_root};
use healhost_config::{Config, Origin, Service};
use healhost_controller::config_snapshot::{ConfigFiles, ConfigSnapshot};
use healhost_controller::control::Client;
use healhost_controller::startable::out_of_reach;
use healhost_controller::subprocess::ConfigSource;
use healhost_ledger::StateDir;
use healhost_pipeline::progress::Progress;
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
        Command::Subprocess { warm: true, .. } => return subprocess::warm(progress),
        Command::Subprocess {
            repo: Some(repo), ..
        } => return subprocess::heal(repo, progress),
        Command::Subprocess { repo: None, .. } => return subprocess::answer(progress),
        _ => {}
    }
    if let Command::SandboxService = command {
        return Err(privilege::exec_sandbox_service(file.as_deref()));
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
    let output = Output { json, progress };
    if let Command::Console(options) = &command
        && let Some(service) = running_service(file.as_deref(), &root)?
    {
        let console = console::run(options, Answerer::Service(service), (root, caller), output);
        return block_on(console).and(Ok(0));
    }
    let mut config = Config::load(file.as_deref())?;
    // The sample is healhost's own code, and its flag's help says that it downloads.
    config.gateway.allow_registries |= matches!(command, Command::Demo { ci: true, .. });
    let _children = privilege::drop_on_private_host(&command, &config, &root)?;
    if let Command::Serve = command {
        return serve(config, file, &root, progress).and(Ok(0));
    }
    let owner = (config.service.owner_of(&root)).filter(|_| require_root().is_ok());
    if let Some(account) = &owner {
        privilege::drop_on_packaged_host(&command, account, &config, progress)?;
    }
    if let Command::Console(options) = &command {
        let subprocesses = Answerer::Subprocesses(ConfigSource::File(config, file).into());
        return block_on(console::run(options, subprocesses, (root, caller), output)).and(Ok(0));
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
        Command::Init(options) if !options.tries => program.init(&options, owner.is_some()),
        Command::Digest(options) => program.digest(&options).and(Ok(0)),
        command => block_on(program.run(command)),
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
            let files = ConfigFiles::of(&mut config)?;
            if require_root().is_ok() {
                become_account(&account, Reach::None)?;
            }
            healhost_controller::seccomp::filter_system_calls()?;
            ConfigSource::Snapshot(ConfigSnapshot::new(files)?)
        }
    };
    block_on(async {
        let state = StateDir::open(root)?;
        healhost_controller::serve::serve(config_source, &state, progress, healhost_console::open)
            .await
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
            let mut files = ConfigFiles::of(&mut config)?;
            let account = config.service.owner_of(root);
            let unreadable = account.and_then(|account| out_of_reach(&config, &account));
            files.objection = files.objection.or(unreadable);
            files
        }
        // The service refuses it, and records that.
        Err(_) => ConfigFiles::of_broken(origin),
    };
    tracing::info!("{}", service.reload(files)?);
    Ok(())
}
