//! Firecracker, under its jailer for all but the benchmark's bare VMM.
//!
//! The SDK supplies the jailer's arguments and the boot-time models. Its client cannot address
//! files in a jail, so the calls go through hyper.

use super::cgroup::Cgroup;
use super::{Launch, Process, Start, files};
use crate::network::{GUEST_MAC, TAP};
use bytes::Bytes;
use firecracker_rs_sdk::jailer::JailerOption;
use firecracker_rs_sdk::models::{
    BootSource, Drive, MachineConfiguration, NetworkInterface, Vsock,
};
use healhost_base::{Context, Error, Result, pause};
use healhost_protocol::layout::VSOCK_PORT;
use healhost_sandbox_host::arch::Arch;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use rustix::fs::{FileType, Mode, OFlags};
use serde_json::{Value, json};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

const API_SOCKET: &str = "api.sock";
const AGENT_SOCKET: &str = "agent.sock";
/// With many starts at once, quicker polls would take the CPU from the VMMs that they wait for.
const MAX_PAUSE: Duration = Duration::from_millis(250);
/// Bytes a second: enough for a kernel's panic. Firecracker drops the rest.
const CONSOLE_RATE: u64 = 64 << 10;

#[derive(Debug)]
pub struct Monitor {
    jail: PathBuf,
    /// The `PUT` calls that start the guest, in order.
    calls: Vec<(String, Value)>,
}

/// The directory that the jailer makes the root.
pub fn jail(firecracker: &Path, claim: &Path, id: &str) -> PathBuf {
    let name = firecracker.file_name().unwrap_or_default();
    claim.join(name).join(id).join("root")
}

pub fn spawn(
    firecracker: &Path,
    jailer: &Path,
    launch: Launch,
    jail: PathBuf,
) -> Result<(Process, Monitor)> {
    let (mut command, cgroup) = if launch.is_confined {
        jailed(firecracker, jailer, &launch)?
    } else {
        (Command::new(firecracker), None)
    };
    command.current_dir(&jail);
    command.args(["--api-sock", API_SOCKET, "--level", "Warning"]);
    // The console is the one device whose limit a snapshot does not hold.
    let console = json!({"rate_limiter": bucket(CONSOLE_RATE)});
    let mut calls = vec![("/serial".to_owned(), console)];
    calls.extend(match launch.start {
        Start::Restore => restore_calls(),
        Start::Prepare | Start::Template => boot_calls(&launch)?,
    });
    // A tap has one user at a time, and Firecracker opens it by name.
    drop(launch.tap);
    let process = Process::spawn(command, launch.network, launch.pid_namespace, cgroup)?;
    Ok((process, Monitor { jail, calls }))
}

/// The jailer's command, up to Firecracker's own arguments.
fn jailed(firecracker: &Path, jailer: &Path, launch: &Launch) -> Result<(Command, Option<Cgroup>)> {
    let cgroup = Cgroup::create(launch.id, launch.machine)?;
    let uid = launch.uid as usize;
    let largest_file = (launch.machine.disk_mib.max(launch.machine.memory_mib) as usize + 1) << 20;
    let mut command = JailerOption::new(jailer, firecracker, launch.id, uid, uid)
        .chroot_base_dir(Some(launch.claim))
        .cgroup_version(Some(2))
        .parent_cgroup(Some(cgroup.name()))
        .resource_limit(vec![("fsize".into(), largest_file)])
        .build_cmd()
        .context("configure the jailer")?;
    command.arg("--");
    Ok((command, Some(cgroup)))
}

fn boot_calls(launch: &Launch) -> Result<Vec<(String, Value)>> {
    let machine = MachineConfiguration {
        vcpu_count: launch.machine.vcpus.into(),
        mem_size_mib: (launch.machine.memory_mib.try_into()).context("describe the VM")?,
        smt: None,
        cpu_template: None,
        track_dirty_pages: None,
        huge_pages: None,
    };
    let own = Arch::current()?.firecracker_kernel_arguments;
    let kernel = BootSource {
        kernel_image_path: files::KERNEL.into(),
        initrd_path: Some(files::INITRAMFS.into()),
        boot_args: Some(launch.kernel_arguments(own, "vsock")),
    };
    let network = NetworkInterface {
        iface_id: "net".into(),
        host_dev_name: TAP.into(),
        guest_mac: Some(GUEST_MAC.into()),
        rx_rate_limiter: None,
        tx_rate_limiter: None,
    };
    let vsock = Vsock {
        guest_cid: 3,
        uds_path: AGENT_SOCKET.into(),
        vsock_id: None,
    };
    let rates = launch.rates;
    let mut network = json!(network);
    for direction in ["rx_rate_limiter", "tx_rate_limiter"] {
        network[direction] = limiter(rates.network_mib, 0);
    }
    let mut calls = vec![
        ("/machine-config".into(), json!(machine)),
        ("/boot-source".into(), json!(kernel)),
        ("/network-interfaces/net".into(), network),
        ("/vsock".into(), json!(vsock)),
    ];
    for (file, is_read_only) in launch.disks() {
        let drive = Drive {
            drive_id: file.into(),
            path_on_host: file.into(),
            is_read_only,
            is_root_device: false,
            partuuid: None,
            cache_type: None,
            rate_limiter: None,
            io_engine: None,
            socket: None,
        };
        let mut drive = json!(drive);
        drive["rate_limiter"] = limiter(rates.disk_mib, rates.disk_operations);
        calls.push((format!("/drives/{file}"), drive));
    }
    calls.push(("/actions".into(), json!({"action_type": "InstanceStart"})));
    Ok(calls)
}

/// The SDK's model misspells `bandwidth`.
fn limiter(mib: u32, operations: u32) -> Value {
    json!({"bandwidth": bucket(u64::from(mib) << 20), "ops": bucket(operations.into())})
}

/// A size of zero is no limit.
fn bucket(each_second: u64) -> Value {
    json!({"size": each_second, "refill_time": 1000})
}

fn restore_calls() -> Vec<(String, Value)> {
    let load = json!({
        "snapshot_path": files::STATE,
        "mem_backend": {"backend_type": "File", "backend_path": files::MEMORY},
        "resume_vm": true,
    });
    vec![("/snapshot/load".into(), load)]
}

impl Monitor {
    pub async fn run(&mut self, process: &mut Process) -> Result<UnixStream> {
        let began = Instant::now();
        while self.connect(API_SOCKET).await.is_err() {
            pause_while_alive(process, began).await?;
        }
        if let Some(cgroup) = &process.cgroup {
            cgroup.confirm_member(process.pid())?;
        }
        for (path, body) in &self.calls {
            self.call(Method::PUT, path, body).await?;
        }
        loop {
            // Firecracker hangs up until the agent listens.
            match self.call_agent().await {
                Ok(stream) => return Ok(stream),
                Err(_) => pause_while_alive(process, began).await?,
            }
        }
    }

    pub async fn snapshot(&mut self) -> Result<()> {
        self.call(Method::PATCH, "/vm", &json!({"state": "Paused"}))
            .await?;
        let snapshot = json!({
            "snapshot_type": "Full",
            "snapshot_path": files::STATE,
            "mem_file_path": files::MEMORY,
        });
        self.call(Method::PUT, "/snapshot/create", &snapshot).await
    }

    async fn call(&self, method: Method, path: &str, body: &Value) -> Result<()> {
        let action = format!("{method} Firecracker's {path}");
        let request = Request::builder().method(method).uri(path);
        let request = request.header("content-type", "application/json");
        let request = request.body(Full::new(Bytes::from(body.to_string())));
        let socket = TokioIo::new(self.connect(API_SOCKET).await.context(&action)?);
        let handshake = hyper::client::conn::http1::handshake(socket).await;
        let (mut sender, connection) = handshake.context(&action)?;
        tokio::spawn(connection);
        let response = sender.send_request(request.context(&action)?).await;
        let response = response.context(&action)?;
        if response.status().is_success() {
            return Ok(());
        }
        let body = Limited::new(response.into_body(), 16 << 10).collect().await;
        let fault: Value =
            serde_json::from_slice(&body.context(&action)?.to_bytes()).context(&action)?;
        Err(fault["fault_message"]
            .as_str()
            .unwrap_or("it gave no reason"))
        .context(action)
    }

    async fn call_agent(&self) -> io::Result<UnixStream> {
        let mut stream = self.connect(AGENT_SOCKET).await?;
        let greeting = format!("CONNECT {VSOCK_PORT}\n");
        stream.write_all(greeting.as_bytes()).await?;
        // The answer is `OK <port>`. What follows its line is the agent's, so read no further.
        for _ in 0..32 {
            if stream.read_u8().await? == b'\n' {
                return Ok(stream);
            }
        }
        Err(io::ErrorKind::InvalidData.into())
    }

    /// The VMM owns the jail, so a link there is not followed. Going through a descriptor also
    /// lifts the 107-byte limit on a socket's path.
    async fn connect(&self, name: &str) -> io::Result<UnixStream> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let socket = rustix::fs::open(self.jail.join(name), flags, Mode::empty())?;
        if FileType::from_raw_mode(rustix::fs::fstat(&socket)?.st_mode) != FileType::Socket {
            return Err(io::Error::other(format!("{name} is not a socket")));
        }
        UnixStream::connect(format!("/proc/self/fd/{}", socket.as_raw_fd())).await
    }
}

async fn pause_while_alive(process: &mut Process, began: Instant) -> Result<()> {
    if process.has_ended() {
        return Err(Error::Internal("Firecracker ended".into()));
    }
    pause(began, MAX_PAUSE).await;
    Ok(())
}
