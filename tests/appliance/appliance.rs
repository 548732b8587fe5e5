//! The one lab that the tests take turns in: the package is installed, and watches a real Gitea.

use crate::harness::{FIX, Host, Repo, package, shell, wait_for};
use crate::lab::Lab;
use healhost_test_forges::{Forge, Job, Pull, WORKFLOW_PATH, workflow};
use serde_json::Value;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::{LazyLock, Mutex};

pub const MAIN: &str = "healhost.service";
pub const SANDBOX: &str = "healhost-sandbox.service";
pub const INSTALL: &str = "dpkg --install /var/tmp/healhost.deb";
/// A member of `healhost-operators`.
pub const OPERATOR: &str = "on-call";

/// Each case puts its name in `wanted`, so it has a failure and a patch of its own.
const CHECK: &str =
    r#"[ "$(<wanted)" = "$(bash src/name.sh)" ] || { echo "FAIL: $(<wanted)"; exit 1; }"#;
/// It sleeps so that a test can catch it, in steps so that a stall of the lab costs only one.
/// Afterwards it uses its network, if that is the case. `shell` knows it by its first line.
const FIXER: &str = r#"echo "fixing $(<wanted)"
for _ in {1..10}; do sleep 1; done
if [ "$(<wanted)" = firewall ]; then
    git ls-remote "$HEALHOST_GIT_URL"
    if : 2>/dev/null >/dev/tcp/192.0.2.1/22; then exit 1; fi
fi
echo "echo $(<wanted)" >src/name.sh"#;

pub struct Appliance {
    pub lab: Lab,
    pub forge: Forge,
    pub repo: String,
    work: Repo,
}

/// A heal whose fix VM has been stopped in its tracks.
pub struct Held {
    pub case: &'static str,
    pub heal: String,
    pub vm: String,
    /// The VMM's process id.
    pub vmm: String,
    /// The ledger's events until then.
    events: Vec<String>,
}

/// Runs a test in the lab. After a failure its state is unknown, so the tests that remain fail too.
pub fn with(test: impl FnOnce(&mut Appliance)) {
    static SHARED: LazyLock<Mutex<Option<Appliance>>> = LazyLock::new(Mutex::default);
    let mut shared = SHARED.lock().expect("an earlier test failed");
    let is_new = shared.is_none();
    let appliance = shared.get_or_insert_with(Appliance::boot);
    let result = catch_unwind(AssertUnwindSafe(|| {
        if is_new {
            appliance.install();
        }
        test(appliance);
    }));
    if let Err(panic) = result {
        let journal = "journalctl --no-hostname --lines 80 --unit 'healhost*'";
        eprintln!("{}", appliance.lab.attempt(journal).stdout);
        if std::env::var_os("HEALHOST_TEST_KEEP_LAB").is_some() {
            appliance.lab.keep();
        }
        resume_unwind(panic);
    }
}

impl Appliance {
    fn boot() -> Self {
        // The lab has no network, so the image is built here. So is a state directory of root's.
        let (host, forge) = (Host::new(), Forge::gitea());
        let (image, by_root) = (host.path("image.tar"), host.path("by-root"));
        host.run(&["image", "export", "default", image.to_str().unwrap()])
            .expect_status(0);
        write_as_root(&by_root);

        let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("appliance");
        let work = Repo::sample(&path);
        work.run(&format!(
            "mkdir -p $(dirname {WORKFLOW_PATH}); cat >{WORKFLOW_PATH} <<'END'\n{}\nEND
cat >check.sh <<'END'\n{CHECK}\nEND
echo nothing >wanted; echo 'echo nothing' >src/name.sh
git add -A; git commit -qm 'Add CI'",
            workflow(&["test"])
        ));
        let nats = Path::new(crate::harness::HEALHOST).with_file_name("../nats/nats-server");
        let copies = [
            (&*nats, "nats-server"),
            (package(), "healhost.deb"),
            (&image, "image.tar"),
            (&by_root, "by-root"),
        ];
        Self {
            lab: Lab::boot(&copies, forge.url().rsplit(':').next().unwrap()),
            repo: forge.create_repo(&work.path),
            forge,
            work,
        }
    }

    /// What `docs/guides/install.md` tells an administrator to do.
    fn install(&mut self) {
        self.lab.run(INSTALL);
        let state = "for key in UnitFileState ActiveState; do property healhost $key; done";
        assert_eq!(self.lab.run(state), "disabled\ninactive");
        self.lab.run(&format!(
            "useradd --groups healhost-operators {OPERATOR}
healhost image import default /var/tmp/image.tar
install -m 600 <(echo {}) /etc/healhost/token",
            self.forge.token()
        ));
        self.configure("token", "");
        self.lab.run("systemctl enable --now healhost");
    }

    pub fn configure(&mut self, token_file: &str, more: &str) {
        let (url, repo) = (self.forge.url(), &self.repo);
        self.lab.run(&format!(
            "cat >/etc/healhost/healhost.toml <<'END'
sandbox = {{ vmm = 'firecracker', vcpus = 1, memory_mib = 320, disk_mib = 64 }}
evidence.runs = 1
watch.interval = 5
admission = {{ heals_per_day = 100, breaker_failures = 100 }}
forge = {{ kind = 'gitea', url = '{url}', token_file = '{token_file}' }}
{more}
[[fixer]]
name = 'mend'
run = '''{FIXER}'''
[[repo]]
name = '{repo}'
fixers = ['mend']
check = [{{ name = 'tests', jobs = ['test'], run = 'bash check.sh' }}]
END
sync"
        ));
    }

    #[track_caller]
    pub fn healhost(&mut self, arguments: &str) -> Value {
        let output = self.lab.run(&format!("healhost --json {arguments}"));
        serde_json::from_str(&output).unwrap()
    }

    pub fn pid(&mut self, unit: &str) -> String {
        self.lab.run(&format!("property {unit} MainPID"))
    }

    /// Makes the repository red, and returns while the fixer of the heal that follows is at work.
    pub fn hold(&mut self, case: &'static str) -> Held {
        self.turn_red(case);
        let held = self.lab.run(&format!("hold {case}"));
        let (vm, vmm) = held.split_once(' ').unwrap();
        Held {
            case,
            heal: vm.split('-').next().unwrap().to_owned(),
            vm: vm.to_owned(),
            vmm: vmm.to_owned(),
            events: self.events(),
        }
    }

    /// Pushes a commit that CI fails.
    pub fn turn_red(&mut self, case: &str) {
        let edit = format!("echo {case} >wanted; git commit -qam {case}; git rev-parse HEAD");
        let head = self.work.run(&edit);
        self.forge.push(&self.repo, &self.work.path, "main");
        let job = Job::failed("test", &format!("FAIL: {case}"));
        self.forge.run(&self.repo, &head, "main", "push", &[job]);
    }

    pub fn release(&mut self, held: &Held) {
        self.lab.run(&format!("kill -CONT {}", held.vmm));
    }

    pub fn events(&mut self) -> Vec<String> {
        let trail = self.lab.run("healhost audit export");
        let is_event =
            |line: &&str| serde_json::from_str::<Value>(line).unwrap()["type"] == "event";
        trail.lines().filter(is_event).map(str::to_owned).collect()
    }

    /// The id of the one offer, once a heal of the case has made it.
    pub fn offer(&mut self, case: &str) -> String {
        self.lab.run(&format!("within 600 has_patch {case}"));
        wait_for("an offer", || {
            let offers = self.healhost("offers");
            let offers = offers.as_array().unwrap().iter();
            let awaiting: Vec<_> = offers.filter(|it| it["state"] == "awaiting").collect();
            assert!(awaiting.len() <= 1, "{awaiting:?}");
            Some(awaiting.first()?["id"].as_str()?.to_owned())
        })
    }

    /// Approves the case's patch, and checks all that must hold after any fault: the held heal has
    /// `outcome`, there is one new draft, no record is lost, and nothing is left behind.
    #[track_caller]
    pub fn conclude(&mut self, held: &Held, outcome: &str) -> Pull {
        let (before, id) = (self.forge.pulls(&self.repo).len(), self.offer(held.case));
        assert_eq!(id == held.heal, outcome == "healed", "{id}");
        (self.lab).run(&format!("as {OPERATOR} healhost approve {id}"));
        let pull = wait_for("a draft", || {
            self.forge.pulls(&self.repo).into_iter().nth(before)
        });
        let script = format!("{}:src/name.sh", pull.head);
        let script = self.forge.git(&self.repo, &["show", &script]);
        assert_eq!(script, format!("echo {}", held.case));
        assert!(pull.is_draft);

        let heals = self.healhost("list");
        let heals = heals.as_array().unwrap();
        assert!(heals.iter().all(|heal| heal["outcome"].is_string()));
        let heal = heals.iter().find(|heal| heal["id"] == *held.heal).unwrap();
        assert_eq!(heal["outcome"], outcome, "{}", heal["reason"]);
        assert_eq!(self.healhost("audit verify")["verified"], true);
        assert!(!held.events.is_empty() && self.events().starts_with(&held.events));
        (self.lab).run("within 60 is_clean || { cat /run/leftovers; false; }");

        let branches = self.forge.branches(&self.repo).len() - ["main"].len();
        let pulls = self.forge.pulls(&self.repo).len();
        assert_eq!([branches, pulls], [before + 1; 2]);
        self.forge.close(&self.repo, pull.number);
        pull
    }
}

/// Makes `path` the state directory of a root that has healed once. Its image is cut to the
/// manifest, since the lab copies slowly.
fn write_as_root(path: &Path) {
    let host = Host::new();
    host.fix_with(FIX).expect("healed");
    let trim = "rm -r baselines/*; find images -type f ! -name manifest.json -delete";
    shell(&host.state, trim);
    std::fs::rename(&host.state, path).unwrap();
}
