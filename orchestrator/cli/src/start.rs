//! Decides which process carries a command out, and as whom. It runs before any second thread.

use super::arguments::{Arguments, Command};
use super::observe::ObserveCommand;
use super::offers::OfferCommand;
use super::watch::WatchCommand;
use super::{Program, incident, privilege};
use healhost_base::privilege::{Reach, become_account};
use healhost_base::{Context, Error, Result, require_root};
use healhost_config::{Config, Origin, Service};
use healhost_controller::control::{self, Wish};
use healhost_controller::frozen::{Frozen, Reading};
use healhost_controller::worker::{ConfigSource, Job, Source, Task};
use healhost_ledger::StateDir;
use healhost_pipeline::progress::Progress;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// The commands that the service carries out for an operator. None takes a path.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Offer(OfferCommand),
    Observe(ObserveCommand),
    Show { id: String, html: bool, diff: bool },
}

impl Order {
    fn of(command: Command) -> std::result::Result<Self, Box<Command>> {
        match command {
            Command::Offer(command) => Ok(Self::Offer(command)),
            Command::Observe(command) => Ok(Self::Observe(command)),
            Command::Show { id, html, diff } => Ok(Self::Show { id, html, diff }),
            other => Err(other.into()),
        }
    }

    fn command(self) -> Command {
        match self {
            Self::Offer(command) => Command::Offer(command),
            Self::Observe(command) => Command::Observe(command),
            Self::Show { id, html, diff } => Command::Show { id, html, diff },
        }
    }
}

/// Returns the exit status.
pub fn start(arguments: Arguments, progress: &Progress) -> Result<u8> {
    let Arguments {
        config: file,
        state_dir,
        json,
        mut command,
    } = arguments;
    if let Command::Worker { .. } = command {
        return work(Job::read()?, progress);
    }
    if let Command::SandboxService = command {
        return Err(privilege::exec_sandbox_service(file.as_deref()));
    }
    let root = std::path::absolute(&state_dir).context("find the state directory")?;
    let caller = healhost_base::account::caller();
    let config = match Config::load(file.as_deref()) {
        Ok(config) => config,
        Err(why) => return despite(file.as_deref(), &root, command, json)?.ok_or(why),
    };
    let _children = privilege::drop_on_private_host(&command, &config, &root)?;
    match command {
        Command::Serve => return serve(config, file, &root, progress).and(Ok(0)),
        Command::Reload => return reload(config, &root),
        _ => {}
    }
    let owner = config.service.owner_of(&root);
    if owner.is_some() {
        command = match Order::of(command) {
            Ok(order) => {
                let wish = Wish::Order {
                    order: &serde_json::json!(order),
                    json,
                    caller: caller.clone(),
                };
                if let Some(status) = control::call(&config.service.control_socket, &root, wish)? {
                    return Ok(status);
                }
                order.command()
            }
            Err(other) => *other,
        };
    }
    let owner = owner.filter(|_| require_root().is_ok());
    if let Some(account) = &owner {
        privilege::drop_on_served_host(&command, account, &config, progress)?;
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

/// The service runs on through a bad edit of its configuration, so `pause` must still reach it.
fn despite(file: Option<&Path>, root: &Path, command: Command, json: bool) -> Result<Option<u8>> {
    let origin = Origin::read(file).ok().flatten();
    let service = Service::salvaged(origin.as_ref().map_or("", |origin| &origin.text));
    let call = |wish: Wish<&serde_json::Value>| control::call(&service.control_socket, root, wish);
    match (command, origin) {
        _ if service.owner_of(root).is_none() => Ok(None),
        (Command::Reload, Some(origin)) => call(Wish::Reload(Reading::of_broken(origin))),
        (command, _) => Order::of(command).map_or(Ok(None), |order| {
            let (order, caller) = (&serde_json::json!(order), healhost_base::account::caller());
            call(Wish::Order {
                order,
                json,
                caller,
            })
        }),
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
        None => ConfigSource::Loose(config, file),
        Some(account) => {
            let reading = Reading::of(&mut config)?;
            if require_root().is_ok() {
                become_account(&account, Reach::None)?;
            }
            healhost_controller::seccomp::filter_system_calls()?;
            ConfigSource::Frozen(Frozen::new(reading)?)
        }
    };
    block_on(async {
        healhost_controller::serve::serve(config_source, &StateDir::open(root)?, progress).await
    })
}

fn reload(mut config: Config, root: &Path) -> Result<u8> {
    require_root()
        .map_err(|_| Error::InvalidInput("only root can read the keys; run it with sudo".into()))?;
    let mut reading = Reading::of(&mut config)?;
    let account = config.service.owner_of(root);
    let lost =
        account.and_then(|account| healhost_controller::startable::out_of_reach(&config, &account));
    reading.objection = reading.objection.or(lost);
    let wish = Wish::Reload(reading);
    control::call(&config.service.control_socket, root, wish)?.ok_or_else(|| {
        Error::InvalidInput(format!("no healhost service runs on {}", root.display()))
    })
}

fn work(Job { source, root, task }: Job, progress: &Progress) -> Result<u8> {
    let config = match source {
        Source::File(file) => Config::load(file.as_deref())?,
        Source::Frozen(recipe) => recipe.config()?,
    };
    let (command, json, caller) = match task {
        Task::Work(repo) => (
            Command::Watch(WatchCommand::Work { repo }),
            false,
            healhost_base::account::caller(),
        ),
        Task::Order {
            order,
            json,
            caller,
        } => (
            serde_json::from_value::<Order>(order)
                .context("read the order")?
                .command(),
            json,
            caller,
        ),
    };
    let program = Program {
        config,
        root,
        json,
        caller,
        progress,
    };
    block_on(program.run(command))
}

/// The runtime's threads have ended when this returns.
pub(super) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Runtime::new()
        .context("start")?
        .block_on(work)
}
