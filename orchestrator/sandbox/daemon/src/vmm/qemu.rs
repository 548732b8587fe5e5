//! QEMU, under software emulation.
//!
//! A snapshot is a migration that leaves out the guest's memory, which is a file already. A clone
//! maps that file privately.
#![allow(unsafe_code)]

use super::qmp::Qmp;
use super::{Launch, Process, Start, files};
use crate::network::GUEST_MAC;
use healhost_base::{Context, Error, Result};
use healhost_protocol::layout::SERIAL_PORT;
use healhost_sandbox_host::arch::{self, Arch};
use rustix::io::FdFlags;
use rustix::process::{Gid, Uid};
use rustix::thread;
use serde_json::json;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use tokio::net::UnixStream;

/// The longest time slice that Linux grants.
const TIME_SLICE_NANOS: u64 = 100_000_000;
const SANDBOX: &str = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny";

#[derive(Debug)]
pub struct Monitor {
    qmp: Qmp,
    agent: Option<UnixStream>,
    start: Start,
    /// Opened before QEMU runs, so that QEMU cannot put a link in its place.
    state: Option<File>,
}

pub fn spawn(program: &Path, launch: Launch, directory: PathBuf) -> Result<(Process, Monitor)> {
    let (qmp, their_qmp) = socket_pair().context("make QEMU's sockets")?;
    let (agent, their_agent) = socket_pair().context("make QEMU's sockets")?;
    let state = (launch.start != Start::Prepare).then(|| {
        let mut options = File::options();
        options.read(true).write(launch.start == Start::Template);
        options.open(directory.join(files::STATE))
    });
    let state = state.transpose().context("open the snapshot's state")?;

    let mut command = Command::new(program);
    let qmp_fd = their_qmp.as_raw_fd();
    let agent_fd = their_agent.as_raw_fd();
    command.args(arguments(&launch, &Arch::current()?, qmp_fd, agent_fd));
    let directory = File::open(&directory).context("open the VM's directory")?;
    let uid = launch.is_confined.then_some(launch.uid);
    let inherited = [their_qmp, their_agent, launch.tap];
    let drop_privileges = move || {
        for descriptor in &inherited {
            rustix::io::fcntl_setfd(descriptor, FdFlags::empty())?;
        }
        // The directories above are closed to the VM's user, so it enters while it is root.
        rustix::process::fchdir(&directory)?;
        use_long_time_slices();
        let Some(uid) = uid else {
            return Ok(());
        };
        thread::set_thread_groups(&[])?;
        thread::set_thread_gid(Gid::from_raw(uid))?;
        thread::set_thread_uid(Uid::from_raw(uid))?;
        Ok(thread::set_no_new_privs(true)?)
    };
    // SAFETY: the closure makes system calls only.
    unsafe { command.pre_exec(drop_privileges) };
    let monitor = Monitor {
        qmp: Qmp::new(qmp),
        agent: Some(agent),
        start: launch.start,
        state,
    };
    let process = Process::spawn(command, launch.network, launch.pid_namespace, None)?;
    Ok((process, monitor))
}

/// An emulator's translations fill a CPU's caches, and each switch to another VM empties them.
/// Linux before 6.12 ignores the length, and a refusal costs only speed.
fn use_long_time_slices() {
    let attributes = libc::sched_attr {
        size: 0,
        sched_policy: libc::SCHED_BATCH.cast_unsigned(),
        sched_flags: 0,
        sched_nice: rustix::process::getpriority_process(None).unwrap_or(0),
        sched_priority: 0,
        sched_runtime: TIME_SLICE_NANOS,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the call reads `attributes`. A size of zero means the structure's first layout, this one.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
}

fn arguments(launch: &Launch, arch: &Arch, qmp: RawFd, agent: RawFd) -> Vec<String> {
    let size = launch.machine.memory_mib;
    let file = files::MEMORY;
    let memory = match launch.start {
        Start::Prepare => "ram".to_owned(),
        Start::Template => format!("file,mem-path={file},share=on"),
        Start::Restore => format!("file,mem-path={file},share=off"),
    };
    let mut options = vec![
        ("-name", format!("healhost-{}", launch.id)),
        (
            "-machine",
            format!("{},memory-backend=ram", arch.qemu_machine),
        ),
        ("-accel", "tcg,tb-size=256".into()),
        ("-cpu", arch.qemu_cpu.into()),
        ("-smp", launch.machine.vcpus.to_string()),
        ("-m", size.to_string()),
        (
            "-object",
            format!("memory-backend-{memory},id=ram,size={size}M"),
        ),
        ("-display", "none".into()),
        ("-serial", "stdio".into()),
        ("-chardev", format!("socket,id=qmp,fd={qmp}")),
        ("-mon", "chardev=qmp,mode=control".into()),
        ("-chardev", format!("socket,id=agent,fd={agent}")),
        ("-device", "virtio-serial-device,max_ports=2".into()),
        (
            "-device",
            format!("virtserialport,chardev=agent,name={SERIAL_PORT}"),
        ),
        (
            "-netdev",
            format!("tap,id=net,fd={}", launch.tap.as_raw_fd()),
        ),
        (
            "-device",
            format!("virtio-net-device,netdev=net,mac={GUEST_MAC}"),
        ),
    ];
    for (file, read_only) in launch.disks() {
        // By default QEMU pauses the guest when the host's volume is full, and the heal would hang.
        // No disk is used again after a crash, so a flush need not wait for the host's.
        let access = if read_only {
            "readonly=on"
        } else {
            "werror=report,cache=unsafe"
        };
        let bytes = u64::from(launch.rates.disk_mib) << 20;
        let operations = launch.rates.disk_operations;
        let drive = format!(
            "id={file},file={file},format=raw,if=none,file.locking=off,{access},\
             throttling.bps-total={bytes},throttling.iops-total={operations}"
        );
        options.push(("-drive", drive));
        options.push(("-device", format!("virtio-blk-device,drive={file}")));
    }
    if launch.start == Start::Restore {
        // The kernel is in the snapshot's memory. Named here, it would be read for nothing.
        options.push(("-incoming", "defer".into()));
    } else {
        let own = arch::qemu_kernel_arguments();
        options.extend([
            ("-kernel", files::KERNEL.into()),
            ("-initrd", files::INITRAMFS.into()),
            ("-append", launch.kernel_arguments(&own, "serial")),
        ]);
    }
    if launch.is_confined {
        options.push(("-sandbox", SANDBOX.into()));
    }
    let options = options
        .into_iter()
        .flat_map(|(name, value)| [name.to_owned(), value]);
    let switches = ["-nodefaults", "-no-user-config", "-no-reboot"].map(str::to_owned);
    switches.into_iter().chain(options).collect()
}

impl Monitor {
    pub async fn run(&mut self) -> Result<UnixStream> {
        self.qmp.call("qmp_capabilities", json!({}), None).await?;
        if self.start == Start::Restore {
            self.migrate("migrate-incoming").await?;
            self.qmp.call("cont", json!({}), None).await?;
        }
        let agent = self.agent.take();
        agent.ok_or_else(|| Error::Internal("the guest is running already".into()))
    }

    pub async fn snapshot(&mut self) -> Result<()> {
        self.qmp.call("stop", json!({}), None).await?;
        self.migrate("migrate").await
    }

    async fn migrate(&mut self, command: &str) -> Result<()> {
        let capabilities =
            ["events", "x-ignore-shared"].map(|name| json!({"capability": name, "state": true}));
        let qmp = &mut self.qmp;
        let state = self.state.as_ref().map(File::as_fd);
        let capabilities = json!({"capabilities": capabilities});
        qmp.call("migrate-set-capabilities", capabilities, None)
            .await?;
        qmp.call("getfd", json!({"fdname": "state"}), state).await?;
        qmp.call(command, json!({"uri": "fd:state"}), None).await?;
        qmp.await_migration().await
    }
}

fn socket_pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}
