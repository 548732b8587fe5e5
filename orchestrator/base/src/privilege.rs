//! Gives up privileges. Capabilities and filters belong to threads, so all of this comes before
//! the process has a second one.

use crate::account::Account;
use crate::{Context, Result};
use caps::errors::CapsError;
use caps::{CapSet, Capability, CapsHashSet};
use rustix::process::{DumpableBehavior, Gid, Resource, Uid};
use rustix::thread::{self, CapabilitiesSecureBits};
use std::fs::File;
use std::io;
use std::path::Path;

/// `healhost-sandbox.service` says what each is for.
const SANDBOX: [Capability; 9] = [
    Capability::CAP_CHOWN,
    Capability::CAP_DAC_OVERRIDE,
    Capability::CAP_FOWNER,
    Capability::CAP_KILL,
    Capability::CAP_MKNOD,
    Capability::CAP_NET_ADMIN,
    Capability::CAP_SETGID,
    Capability::CAP_SETUID,
    Capability::CAP_SYS_ADMIN,
];

/// What root keeps of its access to files, when it gives up its privileges.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    None,
    /// For the keys, and for a repository on this machine. Git inherits it.
    Read,
    /// Also to write any, but only within [`writing`]. No other program inherits that.
    Write,
}

impl Reach {
    /// The capabilities that the process keeps, and those of them that its children inherit.
    fn capabilities(self) -> (CapsHashSet, CapsHashSet) {
        let read = CapsHashSet::from([Capability::CAP_DAC_READ_SEARCH]);
        let write = [Capability::CAP_DAC_OVERRIDE, Capability::CAP_CHOWN].into();
        match self {
            Self::None => Default::default(),
            Self::Read => (read.clone(), read),
            Self::Write => (&read | &write, read),
        }
    }
}

/// What a command needs beyond its [`Reach`], because of where the operator has put things.
#[derive(Clone, Copy)]
pub struct Needs {
    /// It must write to, connect to or run another user's file.
    pub other_users_files: bool,
    /// It listens on a port below 1024.
    pub low_port: bool,
}

/// Keeps what starting VMs takes. The bounding set holds the jailer and `nft` to the same.
pub fn keep_sandbox_capabilities() -> Result<()> {
    keep_only(&SANDBOX.into())
}

/// As [`keep_sandbox_capabilities`], and the right to read how much memory a VMM uses.
pub fn keep_benchmark_capabilities() -> Result<()> {
    keep_only(
        &SANDBOX
            .into_iter()
            .chain([Capability::CAP_SYS_PTRACE])
            .collect(),
    )
}

fn keep_only(needed: &CapsHashSet) -> Result<()> {
    let held = caps::read(None, CapSet::Permitted).context("read the capabilities")?;
    (bound_to(needed).and_then(|()| limit_to(&(&held & needed), &CapsHashSet::new())))
        .context("drop capabilities")?;
    thread::set_no_new_privs(true).context("forgo new privileges")
}

/// Each VM takes about ten descriptors, and the usual soft limit is 1024.
pub fn allow_many_files() {
    let mut limit = rustix::process::getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = rustix::process::setrlimit(Resource::Nofile, limit);
}

/// Stays uid 0, so that files keep their owner, but gives up every other capability for good.
/// No program that this process runs gets one back.
pub fn confine_root(reach: Reach, needs: Needs) -> Result<()> {
    let action = "drop root's capabilities";
    await_single_thread().context(action)?;
    let held = caps::read(None, CapSet::Permitted).context(action)?;
    let (own, mut inherited) = reach.capabilities();
    // A container's root often lacks the right to read any file, but has the wider one.
    if needs.other_users_files || !inherited.is_subset(&held) {
        inherited.insert(Capability::CAP_DAC_OVERRIDE);
    }
    if needs.low_port {
        inherited.insert(Capability::CAP_NET_BIND_SERVICE);
    }
    let own = &(&own | &inherited) & &held;
    let inherited = &inherited & &held;
    if held.contains(&Capability::CAP_SETPCAP) {
        // Otherwise each program that uid 0 runs would get all that this process has kept.
        let no_root = CapabilitiesSecureBits::NO_ROOT | CapabilitiesSecureBits::NO_ROOT_LOCKED;
        let bits = thread::capabilities_secure_bits().context(action)?;
        thread::set_capabilities_secure_bits(bits | no_root).context(action)?;
        bound_to(&own).context(action)?;
    }
    thread::set_no_new_privs(true).context(action)?;
    limit_to(&own, &inherited).context(action)?;
    caps::set(None, CapSet::Effective, &inherited).context(action)
}

/// So that root leaves no file in a packaged host that the service could not change, and runs
/// nothing as root that the service could have planted there.
pub fn become_account(account: &Account, reach: Reach) -> Result<()> {
    let action = format!("become the user {}", account.name);
    await_single_thread().context(&action)?;
    let (own, inherited) = reach.capabilities();
    let uid = Uid::from_raw(account.uid);
    let gid = Gid::from_raw(account.gid);
    let switch = || {
        // Without it the capabilities would go with the uid, and git's access(2) would ignore them.
        thread::set_capabilities_secure_bits(CapabilitiesSecureBits::NO_SETUID_FIXUP)?;
        thread::set_thread_groups(&[])?;
        thread::set_thread_res_gid(gid, gid, gid)?;
        thread::set_thread_res_uid(uid, uid, uid)?;
        thread::set_no_new_privs(true)
    };
    switch().context(&action)?;
    limit_to(&own, &inherited).context(&action)?;
    caps::set(None, CapSet::Effective, &inherited).context(&action)?;
    // A change of user gives /proc/self to root. The account still cannot trace a process that
    // has capabilities which it lacks.
    rustix::process::set_dumpable_behavior(DumpableBehavior::Dumpable).context(&action)
}

/// Gives up the right to read any file, for good.
pub fn drop_capabilities() -> Result<()> {
    await_single_thread().context("drop capabilities")?;
    limit_to(&CapsHashSet::new(), &CapsHashSet::new()).context("drop capabilities")
}

/// Runs `work` with all the rights that this thread has kept. It is for the one file that root
/// named: anywhere else, a link that the account made would lead those rights astray.
pub fn writing<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let read = |set| caps::read(None, set).map_err(io::Error::other);
    let take =
        |held: &CapsHashSet| caps::set(None, CapSet::Effective, held).map_err(io::Error::other);
    let usual = read(CapSet::Effective)?;
    let all = read(CapSet::Permitted)?;
    if usual == all {
        return work();
    }
    take(&all)?;
    let result = work();
    take(&usual).and(result)
}

/// Whether the account could open `path` by its own rights, as the service must at its start.
pub fn is_open_to(account: &Account, path: &Path) -> bool {
    let attempt = || -> Option<File> {
        if rustix::process::geteuid().is_root() {
            thread::set_thread_groups(&[]).ok()?;
            thread::set_thread_res_gid(None, Gid::from_raw(account.gid), None).ok()?;
            thread::set_thread_res_uid(None, Uid::from_raw(account.uid), None).ok()?;
        }
        caps::clear(None, CapSet::Effective).ok()?;
        File::open(path).ok()
    };
    std::thread::scope(|scope| matches!(scope.spawn(attempt).join(), Ok(Some(_))))
}

/// Any other thread would stay root. One that has been joined lingers for a moment.
fn await_single_thread() -> io::Result<()> {
    for _ in 0..200 {
        if std::fs::read_dir("/proc/self/task")?.count() == 1 {
            return Ok(());
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    Err(io::Error::other("the process has other threads"))
}

fn bound_to(kept: &CapsHashSet) -> std::result::Result<(), CapsError> {
    let bounding = caps::read(None, CapSet::Bounding)?;
    (bounding.difference(kept)).try_for_each(|extra| caps::drop(None, CapSet::Bounding, *extra))
}

fn limit_to(own: &CapsHashSet, inherited: &CapsHashSet) -> std::result::Result<(), CapsError> {
    caps::set(None, CapSet::Inheritable, inherited)?;
    caps::set(None, CapSet::Effective, own)?;
    caps::set(None, CapSet::Permitted, own)?;
    caps::set(None, CapSet::Ambient, inherited)
}
