//! Workers whose own code is real, but whose sandbox daemon and guests are only pretended.
//! They stand for a worker that lies, and for more workers than one machine could run.

use crate::harness::Host;
use healhost_base::interrupt::Interrupt;
use healhost_domain::fleet::Room;
use healhost_fleet::Credentials;
use healhost_fleet::worker::Worker;
use healhost_protocol::layout::AGENT;
use healhost_protocol::{self as guest, Decoder, Exit, Frame};
use healhost_sandbox::{Driver, Edition, Machine, Manifest, Sandbox, VmmChoice};
use healhost_sandbox_wire::{BaselineInfo, Call, Outcome, Reply, Request, transport};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream as StdStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::runtime::Runtime;

/// What every guest claims.
pub struct Script {
    /// The check's command, and how long it takes.
    pub check: String,
    pub duration: Duration,
    /// Its exit status on the base. With a patch it is always 0.
    pub status_on_base: i32,
}

struct Daemon {
    script: Script,
    driver: Driver,
    manifest: Manifest,
    running_checks: AtomicU64,
}

/// Dropping it ends its workers.
pub struct Simulation {
    workers: Runtime,
    /// Apart, since a worker sometimes blocks until its daemon answers.
    _daemon_threads: Runtime,
    daemon: Arc<Daemon>,
    socket: PathBuf,
}

impl Simulation {
    pub fn new(controller: &Host, script: Script) -> Self {
        healhost_base::privilege::allow_many_files();
        let runtime = Runtime::new().unwrap();
        let daemon = Arc::new(Daemon {
            script,
            driver: Driver::detect(VmmChoice::Qemu).unwrap(),
            manifest: Manifest::read(&controller.state.join("images/default")).unwrap(),
            running_checks: 0.into(),
        });
        let socket = controller.path("simulated.socket");
        let listener = runtime.block_on(async { UnixListener::bind(&socket).unwrap() });
        let shared = daemon.clone();
        runtime.spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                tokio::spawn(shared.clone().answer(connection));
            }
        });
        Self {
            workers: Runtime::new().unwrap(),
            _daemon_threads: runtime,
            daemon,
            socket,
        }
    }

    pub fn add(&self, credentials: &Path, vcpus: u32) {
        let machine = Machine {
            vcpus: 1,
            memory_mib: 256,
            disk_mib: 64,
        };
        let sandbox = Sandbox::connect(&self.socket, machine).unwrap();
        let credentials = Credentials::read(credentials).unwrap();
        let size = Room {
            vcpus,
            memory_mib: 1 << 20,
        };
        self.workers.spawn(async move {
            let worker = Worker::join(&credentials, sandbox, size).await.unwrap();
            worker
                .run(&mut Interrupt::listen().unwrap(), Duration::ZERO)
                .await
        });
    }

    /// How many guests are in the middle of the check.
    pub fn running_checks(&self) -> u64 {
        self.daemon.running_checks.load(Ordering::Relaxed)
    }
}

impl Daemon {
    async fn answer(self: Arc<Self>, connection: UnixStream) -> Option<()> {
        let mut connection = BufReader::new(connection);
        let mut line = Vec::new();
        connection.read_until(b'\n', &mut line).await.ok()?;
        let mut file = None;
        let loader = [
            format!("{AGENT}/ld.so"),
            "--library-path".into(),
            AGENT.into(),
        ];
        let (reply, is_lease) = match Call::parse(&line).ok()?.request {
            Request::Open { .. } => {
                let driver = self.driver.clone();
                let fixer = [&loader[..], &[format!("{AGENT}/healhost-fixer")]].concat();
                (Reply::Session { driver, fixer }, true)
            }
            Request::OpenImage(_) => (Reply::Image(self.manifest.clone()), true),
            Request::Digests => (Reply::Digests(Default::default()), false),
            Request::LookUp { .. }
            | Request::Boot(_)
            | Request::BootTemplate(_)
            | Request::Restore(_) => (Reply::Done, true),
            Request::Snapshot { label, .. } => {
                let info = BaselineInfo {
                    key: "simulated".into(),
                    label,
                    edition: Edition(0, 0, 0),
                    has_failed: false,
                };
                (Reply::Baseline(info), true)
            }
            Request::Connect => {
                let (ours, theirs) = StdStream::pair().unwrap();
                ours.set_nonblocking(true).unwrap();
                tokio::spawn(self.clone().be_a_guest(UnixStream::from_std(ours).unwrap()));
                file = Some(std::os::fd::OwnedFd::from(theirs));
                (Reply::Done, false)
            }
            Request::OpenPort(_) => {
                file = Some(std::net::TcpListener::bind("127.0.0.1:0").unwrap().into());
                (Reply::Done, false)
            }
            Request::Stop => (Reply::Denied(Vec::new()), false),
            _ => (Reply::Done, false),
        };
        let outcome: Outcome = Ok((reply, is_lease.then(|| healhost_base::random_id().unwrap())));
        let connection = connection.into_inner().into_std().ok()?;
        transport::send(&connection, &outcome, file.as_ref().map(AsFd::as_fd)).ok()?;
        transport::readable(&connection).await.ok()
    }

    async fn be_a_guest(self: Arc<Self>, mut stream: UnixStream) -> Option<()> {
        let (script, mut decoder, mut buffer) = (&self.script, Decoder::default(), [0; 4096]);
        let mut is_patched = false;
        loop {
            let Some(frame) = decoder.next_frame().unwrap() else {
                let length = stream.read(&mut buffer).await.ok().filter(|it| *it > 0)?;
                decoder.feed(&buffer[..length]);
                continue;
            };
            let mut output = String::new();
            let reply = match frame {
                Frame::Message(guest::Request::Exec(exec) | guest::Request::ExecOwn(exec)) => {
                    let mut code = 0;
                    if let [.., reset, _, commit] = &exec.argv[..]
                        && reset == "reset"
                    {
                        (output, is_patched) = (format!("HEAD is now at {commit}\n"), true);
                    } else if *exec.argv.last()? == script.check {
                        self.running_checks.fetch_add(1, Ordering::Relaxed);
                        tokio::time::sleep(script.duration).await;
                        self.running_checks.fetch_sub(1, Ordering::Relaxed);
                        code = if is_patched { 0 } else { script.status_on_base };
                        output = if code == 0 { "" } else { "FAIL: add\n" }.to_owned();
                    }
                    guest::Reply::Exited(Exit {
                        code: Some(code),
                        limit: None,
                    })
                }
                Frame::Message(guest::Request::Get { .. }) => {
                    guest::Reply::Failed("no file".into())
                }
                Frame::Message(guest::Request::Put { .. }) => continue,
                Frame::Data(bytes) if !bytes.is_empty() => continue,
                _ => guest::Reply::Done,
            };
            let data = (!output.is_empty()).then(|| Frame::Data(output.into_bytes()));
            let frames = data.into_iter().chain([Frame::Message(reply)]);
            let bytes = Vec::from_iter(frames.flat_map(|frame| frame.encode().unwrap()));
            stream.write_all(&bytes).await.ok()?;
        }
    }
}

/// Writes the patch of what `edit` does to `repo`. Returns its path.
pub fn patch_of(host: &Host, repo: &crate::harness::Repo, edit: &str) -> String {
    let path = host.path("given.patch").display().to_string();
    repo.run(&format!(
        "{edit}; git add -A; git diff --cached >{path}; git reset -q --hard"
    ));
    path
}
