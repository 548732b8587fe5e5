//! What the suites that start VMs share: a state directory for each test, around one image,
//! repository and baseline. They need root, and fail without it.
//!
//! `HEALHOST_TEST_VMM` chooses the driver (default `qemu`). `HEALHOST_TEST_DIR` holds what is shared
//! (default `/var/tmp/healhost-tests`).

mod image;
mod jobs;
mod process;
pub mod promtool;
mod repo;
mod served;

pub use image::{host_with, link_image};
pub use jobs::JOB_GUESTS;
pub use process::{Ended, Started, listen_in, processes_naming, wait_for};
pub use repo::{BREAK, CHECK, FIX, Repo, shell};
pub use served::{OPERATORS_GID, SERVICE_UID, as_user, status_of};

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use tempfile::TempDir;

pub const HEALHOST: &str = env!("CARGO_BIN_EXE_healhost");

/// The model key that every healhost is given. No pattern of secrets matches it.
pub const KEY: &str = "planted-where-no-guest-looks";

/// For a fixer. `ask TOKEN WORDS` prints the model proxy's answer.
pub const ASK: &str = r#"ask() {
    local to=${OPENAI_BASE_URL#http://}; to=${to%%/*}
    local body='{"model": "any", "messages": [{"role": "user", "content": "'$2'"}]}'
    exec 3<>/dev/tcp/${to/://}
    printf 'POST /v1/chat/completions HTTP/1.0\r\nAuthorization: Bearer %s\r\n' "$1" >&3
    printf 'Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s' ${#body} "$body" >&3
    cat <&3; echo
}
status() { ask "$@" | sed -n '1s/^[^ ]* \([0-9]*\).*/\1/p'; }"#;

pub fn vmm() -> String {
    std::env::var("HEALHOST_TEST_VMM").unwrap_or("qemu".into())
}

static SHARED: LazyLock<PathBuf> = LazyLock::new(|| {
    healhost_base::require_root().unwrap();
    let default = || "/var/tmp/healhost-tests".into();
    let directory = PathBuf::from(std::env::var_os("HEALHOST_TEST_DIR").unwrap_or_else(default));
    fs::create_dir_all(&directory).unwrap();
    directory
});

/// A state directory with the image, which is built again when its recipe changes.
static TEMPLATE: LazyLock<PathBuf> = LazyLock::new(|| {
    let recipe = [
        include_str!("../../rootfs/default.toml"),
        include_str!("../../rootfs/build.sh"),
        include_str!("../../rootfs/bootstrap.sh"),
    ];
    let (state, recipe) = (SHARED.join("template"), recipe.concat());
    let stamp = state.join("recipe");
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&recipe) {
        let mut build = Command::new(HEALHOST);
        build
            .arg("--state-dir")
            .arg(&state)
            .args(["image", "build"]);
        Started::new(build).wait().expect_status(0);
        fs::write(stamp, recipe).unwrap();
    }
    state
});

/// The shared repository, once its baseline is in the template.
static SAMPLE: LazyLock<Repo> = LazyLock::new(|| {
    let repo = Repo::sample(&SHARED.join("sample"));
    let mut host = Host::bare();
    host.state = TEMPLATE.clone();
    host.heal_in(&repo, "true", &[]).expect("already-green");
    repo
});

/// The Debian package under test.
pub fn package() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let path = std::env::var_os("HEALHOST_TEST_DEB");
        path.expect("HEALHOST_TEST_DEB is not set; run this suite through make")
            .into()
    });
    &PATH
}

pub fn sample() -> &'static Repo {
    &SAMPLE
}

pub struct Host {
    directory: TempDir,
    pub state: PathBuf,
    /// The `[service]` table, if the host is served.
    service: String,
}

#[allow(clippy::new_without_default, reason = "it builds an image")]
impl Host {
    /// A host whose state directory does not exist yet.
    pub fn bare() -> Self {
        let directory = tempfile::tempdir_in(&*SHARED).unwrap();
        let state = directory.path().join("state");
        let service = String::new();
        let host = Self {
            directory,
            state,
            service,
        };
        fs::create_dir(host.path("bin")).unwrap();
        host.configure("");
        host
    }

    /// A host that has the image and the sample's baseline.
    pub fn new() -> Self {
        Self::with_state_at("state")
    }

    pub fn with_state_at(name: &str) -> Self {
        let mut host = Self::bare();
        host.state = host.path(name);
        LazyLock::force(&SAMPLE);
        fs::create_dir_all(&host.state).unwrap();
        let mut link = Command::new("cp");
        link.arg("-al")
            .args(["images", "baselines"].map(|name| TEMPLATE.join(name)));
        assert!(link.arg(&host.state).status().unwrap().success());
        host
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Writes the configuration: small VMs, then `more`. Unless that has an `[evidence]` table,
    /// each result is seen once, which halves the suite's time. Unless it has `vms_per_heal` or a
    /// fleet, a heal runs one VM at a time: other tests have the other CPUs.
    pub fn configure(&self, more: &str) {
        let sandbox = format!(
            "vmm = '{}'\nmemory_mib = 320\ndisk_mib = 64\nbaselines = 1",
            vmm()
        );
        let at_once = match more.contains("vms_per_heal") || more.contains("[fleet]") {
            true => "",
            false => "vms_per_heal = 1\n",
        };
        let runs = match more.contains("[evidence]") {
            true => "",
            false => "evidence.runs = 1",
        };
        fs::write(
            self.path("config.toml"),
            format!(
                "{runs}{}\n[sandbox]\n{sandbox}\n{at_once}{more}",
                self.service
            ),
        )
        .unwrap();
    }

    /// Puts a shell script before the real program of that name on healhost's `PATH`.
    pub fn shadow(&self, program: &str, script: &str) {
        let path = self.path("bin").join(program);
        fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut path = OsString::from(self.path("bin"));
        path.push(format!(":{}", std::env::var("PATH").unwrap_or_default()));
        let mut command = Command::new(HEALHOST);
        command.env("PATH", path).current_dir(self.directory.path());
        // No test may reach a provider with the developer's own key.
        command
            .env_remove("ANTHROPIC_API_KEY")
            .env_remove("OPENAI_API_KEY");
        command
            .env("HEALHOST_MODEL_KEY", KEY)
            .env("no_proxy", "127.0.0.1");
        command.arg("--config").arg(self.path("config.toml"));
        command
            .arg("--state-dir")
            .arg(&self.state)
            .arg("--json")
            .args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ended {
        Started::new(self.command(arguments)).wait()
    }

    pub fn heal_command(&self, check: &str, more: &[&str]) -> Command {
        self.command(&[&["heal", sample().name(), "--check", check], more].concat())
    }

    /// Starts a heal of the sample.
    pub fn start(&self, check: &str, more: &[&str]) -> Started {
        Started::new(self.heal_command(check, more))
    }

    /// Heals the sample, and checks that nothing is left behind.
    pub fn heal(&self, check: &str, more: &[&str]) -> Ended {
        self.heal_in(sample(), check, more)
    }

    pub fn heal_in(&self, repo: &Repo, check: &str, more: &[&str]) -> Ended {
        let ended = self.run(&[&["heal", repo.name(), "--check", check], more].concat());
        self.assert_clean();
        ended
    }

    pub fn fix_with(&self, fixer: &str) -> Ended {
        self.heal(CHECK, &["--fixer-cmd", fixer])
    }

    /// The first column of a query's rows, or nothing while there is no ledger to ask.
    pub fn query(&self, sql: &str) -> Vec<String> {
        let flags = rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY;
        rusqlite::Connection::open_with_flags(self.state.join("ledger.db"), flags)
            .and_then(|ledger| {
                ledger
                    .prepare(sql)?
                    .query_map([], |row| row.get(0))?
                    .collect()
            })
            .unwrap_or_default()
    }

    /// Waits until a running heal has a VM in `role`, and returns its VMM's process id.
    pub fn await_vm(&self, role: &str) -> i32 {
        let sql = format!(
            "SELECT vms.id FROM vms JOIN heals ON heal = heals.id \
             WHERE role = '{role}' AND outcome IS NULL"
        );
        wait_for(role, || processes_naming(self.query(&sql).first()?).pop())
    }

    /// The process ids of the private daemons that serve this host's state directory.
    pub fn daemons(&self) -> Vec<i32> {
        processes_naming(&format!("--private\0{}\0", self.state.display()))
    }

    /// A private daemon ends a moment after a healhost that was killed.
    pub fn await_no_daemon(&self) {
        wait_for("the daemon to end", || {
            self.daemons().is_empty().then_some(())
        });
    }

    /// No working directory, VMM or cgroup of any heal in the ledger remains.
    #[track_caller]
    pub fn assert_clean(&self) {
        assert_eq!(names_in(&self.state.join("run")), [""; 0]);
        let cgroups = names_in(Path::new("/sys/fs/cgroup/healhost"));
        for id in self.query("SELECT id FROM heals") {
            assert_eq!(processes_naming(&format!("{id}-")), [0; 0]);
            assert!(
                !cgroups.iter().any(|name| name.starts_with(&id)),
                "{cgroups:?}"
            );
        }
    }
}

pub fn names_in(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect()
}
