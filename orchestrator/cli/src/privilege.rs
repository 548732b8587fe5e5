//! Who a command runs as. Root gives up its privileges before it reads what others wrote.
//!
//! | State directory | VMs come from | Root becomes |
//! |---|---|---|
//! | Packaged: the service's account owns it | The sandbox service | That account |
//! | Private: any other | A daemon that it starts first | Root without capabilities |
//!
//! All of this must happen before the process has a second thread.

use crate::arguments::Command;
use crate::flags::Target;
use crate::fleet::FleetCommand;
use crate::init;
use crate::maintenance::MaintenanceCommand;
use crate::operator::OperatorCommand;
use crate::runtime::block_on;
use crate::setup::SetupCommand;
use crate::watch::WatchCommand;
use healhost_base::account::Account;
use healhost_base::interrupt::Interrupt;
use healhost_base::privilege::{self, Needs, Reach};
use healhost_base::{Context, Error, Result, Store, require_root};
use healhost_config::Config;
use healhost_images::Images;
use healhost_model_proxy::KEY_VARIABLES;
use healhost_pipeline::heal::Remedy;
use healhost_pipeline::options;
use healhost_pipeline::progress::Progress;
use healhost_pipeline::sandbox::PrivateSockets;
use healhost_sandbox::{DEFAULT_IMAGE, PrivateChild, daemon_command, program};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

/// The programs that healhost itself runs, and that a user may have installed.
const PROGRAMS: [&str; 4] = ["git", "ssh", "firecracker", "jailer"];

/// Replaces this process with `healhost-sandboxd`. It returns only if that fails.
pub fn exec_sandbox_service(config_file: Option<&Path>) -> Error {
    let mut daemon = match own_program().and_then(|program| daemon_command(&program)) {
        Ok(daemon) => daemon,
        Err(missing) => return missing,
    };
    if let Some(file) = config_file {
        daemon.arg("--config").arg(file);
    }
    Error::Internal(format!("cannot run healhost-sandboxd: {}", daemon.exec()))
}

/// Makes root another user.
pub fn drop_on_packaged_host(
    command: &Command,
    service: &Account,
    config: &Config,
    progress: &Progress,
) -> Result<()> {
    let (account, reach) = match (command, reach_of(command)) {
        // It has had a private daemon, and dropped its capabilities, as on any host.
        (Command::Bench(options), _) if !options.fleet => return Ok(()),
        (_, None) => return Ok(()),
        (Command::Init(options), _) if !options.tries => init::reader_of(options, config, service)?,
        (Command::Digest(_), Some(reach)) => (Account::nobody(), reach),
        (_, Some(reach)) => (service.clone(), reach),
    };
    provide_image(command, config, progress)?;
    privilege::become_account(&account, reach)
}

/// Starts the privileged children that the command needs, then gives up root's capabilities. The
/// children end when they are dropped. This does nothing on a packaged host, or for another user.
pub fn drop_on_private_host(
    command: &Command,
    config: &Config,
    root: &Path,
) -> Result<Vec<PrivateChild>> {
    // The sandbox service refuses to start a bare VMM, so a benchmark never uses it.
    let is_benchmark = matches!(command, Command::Bench(options) if !options.fleet);
    let is_private = is_benchmark || config.service.owner_of(root).is_none();
    let Some(reach) = reach_of(command).filter(|_| is_private && require_root().is_ok()) else {
        return Ok(Vec::new());
    };
    let root = config.service.sandbox_root(root);
    // What dead processes left can belong to other users, so this is the last chance to remove it.
    let store = Store::exists(root)
        .then(|| Store::open(root).ok())
        .flatten();
    let mut children = Vec::new();
    if starts_vms(command) {
        let healhost = own_program()?;
        let daemon = if is_benchmark {
            PrivateChild::benchmark_daemon(&healhost, root)?
        } else {
            PrivateChild::daemon(&healhost, root)?
        };
        let image_builder = start_image_builder(&healhost, root)?;
        let sockets = PrivateSockets {
            daemon: daemon.socket.clone(),
            image_builder: image_builder.socket.clone(),
        };
        sockets.install();
        children = vec![daemon, image_builder];
    } else if store.is_some_and(|store| store.has_dead_vms()) {
        // A daemon removes them as it starts. If it cannot start, they only take room.
        drop(PrivateChild::daemon(&own_program()?, root));
    }
    privilege::confine_root(reach, needs_of(config, root))?;
    Ok(children)
}

/// What root keeps for a command, or `None` if the command needs all of root's privileges.
fn reach_of(command: &Command) -> Option<Reach> {
    match command {
        // These build images or install programs.
        Command::Image(_) | Command::Setup(SetupCommand::Firecracker(_)) => None,
        Command::Record { .. }
        | Command::Fleet(FleetCommand::Enrol { .. })
        | Command::Maintenance(MaintenanceCommand::Backup { .. }) => Some(Reach::Write),
        _ => Some(Reach::Read),
    }
}

fn starts_vms(command: &Command) -> bool {
    match command {
        Command::Heal { target, .. }
        | Command::Verify { target, .. }
        | Command::Warm { target }
        | Command::Record { target, .. } => !target.dry_run,
        Command::Init(options) => options.tries,
        Command::Eval(options) => options.starts_vms(),
        Command::Bench(options) => options.measures(),
        // An approval verifies its patch again if the branch has moved.
        Command::Operator(OperatorCommand::Approve { .. }) | Command::Console(_) => true,
        Command::Demo { .. }
        | Command::Replay(_)
        | Command::Serve
        | Command::Worker { .. }
        | Command::Setup(SetupCommand::Doctor)
        | Command::Watch(WatchCommand::Tick) => true,
        _ => false,
    }
}

fn needs_of(config: &Config, root: &Path) -> Needs {
    let ssh_agent = std::env::var_os("SSH_AUTH_SOCK").map(PathBuf::from);
    let written = [root.to_owned(), std::env::temp_dir()];
    let writes_theirs = (written.iter().chain(&ssh_agent)).any(|path| is_foreign(path));
    let mut programs = (PROGRAMS.into_iter().filter_map(program::find)).chain(own_program());
    let runs_theirs = programs.any(|path| only_its_owner_may_run(&path));
    // A collector is a shell command, so what it runs and writes cannot be known.
    let has_collector = config.sources.iter().any(|source| source.command.is_some());
    let addresses = [
        config.server.listen,
        config.telemetry.listen,
        config.console.listen,
    ];
    Needs {
        other_users_files: writes_theirs || runs_theirs || has_collector,
        low_port: (addresses.iter().flatten()).any(|it| (1..1024).contains(&it.port())),
    }
}

fn only_its_owner_may_run(program: &Path) -> bool {
    (program.metadata()).is_ok_and(|file| file.uid() != 0 && file.mode() & 0o001 == 0)
}

/// Whether `path`, or the directory in which it would be created, belongs to another user.
fn is_foreign(path: &Path) -> bool {
    let existing = path.ancestors().find_map(|path| path.metadata().ok());
    existing.is_some_and(|file| file.uid() != 0)
}

/// Which images a command will need is not known until it has read its input, and by then it can
/// build none itself.
fn start_image_builder(healhost: &Path, root: &Path) -> Result<PrivateChild> {
    let mut builder = std::process::Command::new(healhost);
    builder
        .args(["--config", "/dev/null", "--state-dir"])
        .arg(root);
    builder.args(["image", "builder"]);
    for variable in KEY_VARIABLES {
        builder.env_remove(variable);
    }
    PrivateChild::start(builder)
}

fn own_program() -> Result<PathBuf> {
    std::env::current_exe().context("find healhost's own program")
}

/// The sandbox service builds no image, so a missing one is built while this process is root.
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
        Command::Demo { ci: true, .. } => config.jobs.check(Default::default()).image,
        Command::Demo { .. } | Command::Bench(_) => Some(DEFAULT_IMAGE.to_owned()),
        Command::Init(options) if options.tries => config.jobs.check(Default::default()).image,
        Command::Heal { target, fixers, .. } => {
            (options::chain(&fixers.options(), target.timeout, config).ok())
                .and_then(|chain| image_of(target, Remedy::Fixers(chain)))
        }
        Command::Verify { target, .. }
        | Command::Warm { target }
        | Command::Record { target, .. } => image_of(target, Remedy::KeepGreen),
        _ => None,
    };
    let directory = &config.service.sandbox_dir;
    match name {
        Some(name) if !Images::is_built(directory, &name)? => block_on(async {
            progress.begin("image", "building it, once");
            let images = Images::new(&Store::open(directory)?)?;
            let note = |line: &str| progress.note(line);
            Interrupt::listen()?
                .guard(images.build_missing(&name, &note))
                .await??;
            progress.end(&format!("built the image {name}"));
            Ok(())
        }),
        _ => Ok(()),
    }
}
