//! A full disk loses no record.

use crate::harness::{CHECK, Ended, Host, Started, sample, shell, wait_for};
use healhost_scripted_model::{Reply, Server};
use rustix::process::Signal;
use serde_json::json;
use std::process::Command;
use std::sync::Arc;

/// A host whose state directory is a small file system, in a mount namespace of its own.
struct Small {
    host: Host,
    namespace: String,
    _holder: Started,
}

impl Small {
    fn new(host: Host, mount: &str) -> Self {
        let script = format!(
            "mkdir -p state; mv state first; mkdir state; {mount} state; cp -a first/. state
             echo $$ >holder; echo mounted >&2; exec sleep 900"
        );
        let mut unshare = Command::new("unshare");
        unshare.args(["--mount", "sh", "-ec", &script]);
        unshare.current_dir(host.path(""));
        let _holder = Started::new(unshare);
        _holder.await_progress("mounted");
        let namespace = format!(
            "--mount=/proc/{}/ns/mnt",
            shell(&host.path(""), "cat holder")
        );
        Self {
            host,
            namespace,
            _holder,
        }
    }

    fn shell(&self, script: &str) -> String {
        let (namespace, state) = (&self.namespace, self.host.state.display());
        let script = format!("nsenter {namespace} bash -e <<'END'\ncd {state}\n{script}\nEND");
        shell(&self.host.path(""), &script)
    }

    /// To the last block.
    fn fill(&self) {
        self.shell(
            "mkdir -p filler; file=$(mktemp -p filler); size=0
             for ((step = 1 << 30; step >= 4096; step /= 8)); do
                 while fallocate -o $size -l $step $file; do size=$((size + step)); done
             done",
        );
    }

    /// Without the capability that opens ext4's own reserve.
    fn start(&self, arguments: &[&str]) -> Started {
        let (plain, mut inside) = (self.host.command(arguments), Command::new("nsenter"));
        inside.args([&self.namespace, "setpriv", "--bounding-set=-sys_resource"]);
        inside.arg(plain.get_program()).args(plain.get_args());
        for (name, value) in plain.get_envs() {
            inside.env(name, value.unwrap_or_default());
        }
        Started::new(inside)
    }

    #[track_caller]
    fn run(&self, arguments: &[&str]) -> Ended {
        self.start(arguments).wait().expect_status(0)
    }

    /// Whatever each command frees is taken before the next.
    fn assert_usable(&self, fill: impl Fn()) {
        let events = || self.run(&["audit", "verify"]).json["events"].as_u64();
        let before = events().unwrap();
        for command in ["pause", "status", "resume", "list", "pause"] {
            fill();
            self.run(&[command]);
        }
        assert_eq!(events(), Some(before + 3));
    }
}

#[test]
fn promise_9_a_disk_that_root_fills_during_a_heal_loses_no_record() {
    let mount = "truncate -s 2G disk; mkfs.ext4 -q -J size=4 disk; mount -o loop,resuid=1 disk";
    let small = Arc::new(Small::new(Host::new(), mount));
    // Blocks that are freed after this go back to the file system's reserve, not to healhost.
    let fill = |small: &Small| {
        small.shell("mount -o remount,resuid=0 .");
        small.fill();
        small.shell("mount -o remount,resuid=1 .");
    };
    let heal = |more: &[&str]| small.start(&[&["heal", sample().name(), "--check"], more].concat());
    let killed = heal(&["sleep 900"]);
    wait_for("a VM", || {
        small.run(&["list"]).json[0]["vms"].get(0).cloned()
    });

    let filled = small.clone();
    let model = Server::start(move |_| {
        fill(&filled);
        Reply::call("finish", json!({"outcome": "gave_up", "summary": "No"}))
    });
    let url = model.url();
    let options = ["--model-api", "anthropic", "--model-url", &url];
    let agent = [CHECK, "--fixer", "agent", "--model", "scripted"];
    let ended = heal(&[&agent[..], &options].concat()).wait();
    assert!(ended.json["outcome"].is_string(), "{}", ended.stderr);
    assert!(model.counted() > 0);

    killed.signal(Signal::KILL);
    killed.wait();
    let heals = small.run(&["list"]).json;
    assert_eq!(heals[0]["outcome"], ended.json["outcome"]);
    assert_eq!(heals[0]["tokens"], model.counted());
    assert_eq!(heals[1]["reason"], "healhost was killed during reproduce");
    small.assert_usable(|| fill(&small));
    let collected = small.run(&["gc", "--max-mib", "0"]).json;
    assert_eq!(collected["kept_bytes"], 0);
}

#[test]
fn the_reserve_serves_a_disk_that_filled_while_nothing_ran_and_is_made_again() {
    let small = Small::new(Host::bare(), "mount -t tmpfs -o size=64m small");
    small.run(&["resume"]);
    // A reader leaves an empty log behind, which has no room.
    small.run(&["audit", "verify"]);
    small.shell("mkdir -p mirrors/old; seq 9 >mirrors/old/file");
    for _ in 0..2 {
        assert_eq!(small.shell("ls reserve"), "log\nspare");
        small.fill();
        small.assert_usable(|| small.fill());
        small.run(&["gc", "--max-mib", "0"]);
        assert_eq!(small.shell("ls mirrors; ls reserve; rm filler/*"), "");
        small.run(&["list"]);
    }
}
