//! Makes a container's file system and environment fit for a guest.

use super::root::{Place, Root, remove};
use super::{at, invalid};
use healhost_protocol::layout::{AGENT, GATEWAY, HOME, WORK, WORKER_ID};
use healhost_sandbox_host::program::SYSTEM_PATH;
use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;

pub type Env = BTreeMap<String, String>;

/// The environment travels to the guest in one frame, with each command.
const MAX_ENV: usize = 64 << 10;
const MAX_ACCOUNTS: u64 = 1 << 20;
const PROGRAMS: [(&str, &str); 3] = [("bash", "bash"), ("git", "git"), ("comm", "GNU coreutils")];
/// Variables that name where a toolchain writes, which CI does as root.
const TOOLCHAIN_HOMES: [&str; 12] = [
    "CARGO_HOME",
    "COREPACK_HOME",
    "GEM_HOME",
    "GOCACHE",
    "GOMODCACHE",
    "GOPATH",
    "NVM_DIR",
    "PNPM_HOME",
    "POETRY_HOME",
    "PYENV_ROOT",
    "RUSTUP_HOME",
    "VIRTUAL_ENV",
];

/// Returns the environment of the guest's commands.
pub fn fit(root: &Root, variables: &[String]) -> io::Result<Env> {
    let mut env = environment(variables)?;
    require_programs(root, &env["PATH"])?;
    if root.resolve(Path::new("/root/.rustup")).is_ok() {
        env.entry("RUSTUP_HOME".into())
            .or_insert("/root/.rustup".into());
    }
    // The guest agent mounts on these before it enters the root, where a link would mislead it.
    for path in [
        "/dev", "/proc", "/sys", "/etc", "/opt", AGENT, "/home", HOME, WORK,
    ] {
        require_directory(root, path, 0o755).map_err(at(path))?;
    }
    require_directory(root, "/tmp", 0o1777).map_err(at("/tmp"))?;
    let homes = TOOLCHAIN_HOMES.iter().filter_map(|name| env.get(*name));
    let homes = homes.flat_map(|paths| paths.split(':'));
    for path in homes.chain([HOME, WORK, "/root", "/usr/local"]) {
        if let Ok(place) = root.resolve(Path::new(path)) {
            give_to_worker(place.path()).map_err(at(format_args!("{path:?}")))?;
        }
    }
    let user = format!("heal:x:{WORKER_ID}:{WORKER_ID}::{HOME}:/bin/bash\n");
    let group = format!("heal:x:{WORKER_ID}:\n");
    for (path, content) in [
        // Lookups take the first match, so the image's own user 1000 can stay.
        ("/etc/passwd", user + &read(root, "/etc/passwd")?),
        ("/etc/group", group + &read(root, "/etc/group")?),
        ("/etc/hostname", "healhost\n".into()),
        (
            "/etc/hosts",
            "127.0.0.1 localhost healhost\n::1 localhost\n".into(),
        ),
        ("/etc/resolv.conf", format!("nameserver {GATEWAY}\n")),
    ] {
        write(root, path, &content).map_err(at(path))?;
    }
    Ok(env)
}

fn environment(variables: &[String]) -> io::Result<Env> {
    if variables.iter().map(|pair| pair.len() + 1).sum::<usize>() > MAX_ENV {
        return Err(invalid("its environment is over 64 KiB long"));
    }
    let mut env = Env::new();
    for pair in variables {
        match pair.split_once('=') {
            Some((name, value)) if !name.is_empty() && !pair.contains('\0') => {
                env.insert(name.to_owned(), value.to_owned());
            }
            _ => {
                return Err(invalid(format!(
                    "{pair:?} in its environment is no NAME=VALUE"
                )));
            }
        }
    }
    let path = env.entry("PATH".into()).or_insert(SYSTEM_PATH.into());
    path.insert_str(0, &format!("{HOME}/.local/bin:"));
    env.remove("HOME");
    Ok(env)
}

fn require_programs(root: &Root, search_path: &str) -> io::Result<()> {
    let program = |path: &Path| {
        let file = root.resolve(path).ok().as_ref().and_then(Place::metadata)?;
        (file.is_file() && file.mode() & 0o111 != 0).then(|| file.ino())
    };
    // BusyBox's comm has no -z.
    let busybox = program(Path::new("/bin/busybox"));
    let is_missing = |name: &str| {
        let mut directories = search_path.split(':').map(Path::new);
        let found = directories.find_map(|directory| program(&directory.join(name)));
        found.is_none() || found == busybox
    };
    let missing = PROGRAMS.iter().filter(|(name, _)| is_missing(name));
    let packages: Vec<_> = missing.map(|(_, package)| *package).collect();
    if packages.is_empty() {
        return Ok(());
    }
    Err(invalid(format!(
        "a guest needs {} on its PATH; add that to the container image, and save it again",
        packages.join(" and ")
    )))
}

fn require_directory(root: &Root, path: &str, mode: u32) -> io::Result<()> {
    let place = root.make_way(Path::new(path))?;
    if !place.is_directory() {
        remove(place.path())?;
        root.make_directory(&place)?;
    }
    fs::set_permissions(place.path(), Permissions::from_mode(mode))
}

/// Follows no link.
fn give_to_worker(path: &Path) -> io::Result<()> {
    lchown(path, Some(WORKER_ID), Some(WORKER_ID))?;
    if path.symlink_metadata()?.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| give_to_worker(&entry?.path()))
    } else {
        Ok(())
    }
}

fn read(root: &Root, path: &str) -> io::Result<String> {
    let mut text = Vec::new();
    if let Ok(place) = root.resolve(Path::new(path)) {
        let file = File::open(place.path());
        file.and_then(|file| file.take(MAX_ACCOUNTS).read_to_end(&mut text))
            .map_err(at(path))?;
    }
    Ok(String::from_utf8_lossy(&text).into_owned())
}

fn write(root: &Root, path: &str, content: &str) -> io::Result<()> {
    let mut file = root.find(Path::new(path))?.replace()?;
    file.write_all(content.as_bytes())?;
    file.set_permissions(Permissions::from_mode(0o644))
}
