//! The script that hands a state directory of root's to an account.

use crate::harness::{Ended, Started, shell};
use std::process::Command;
use tempfile::TempDir;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/systemd/adopt-state");

/// What root's commands leave in a state directory, and the links that it could hold.
const LAYOUT: &str = "
mkdir -p state/{images/default,baselines/b,heals/a,keys,run/pin.claim} outside bin
for file in images/default/rootfs baselines/b/memory heals/a/fix.patch keys/host.pem ledger.db; do
    echo $file >state/$file
done
echo outside | tee outside/linked >outside/named
ln state/images/default/rootfs state/run/pin.claim
ln outside/linked state/heals/a
ln -s ../../outside state/heals/directory
ln -s ../../outside state/images/link
ln -s ../outside/named state/file";

struct Scene(TempDir);

impl Scene {
    fn new() -> Self {
        let scene = Self(tempfile::tempdir().unwrap());
        scene.run(LAYOUT);
        scene
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        shell(self.0.path(), script)
    }

    fn adopt(&self) -> Ended {
        let mut command = Command::new(SCRIPT);
        let path = format!("{}/bin:/usr/bin:/bin", self.0.path().display());
        command.current_dir(self.0.path()).env("PATH", path);
        command.args(["state", "sandbox", "nobody"]);
        Started::new(command).wait()
    }

    /// Every name with its owner and mode, and every file's text.
    fn listing(&self) -> String {
        self.run(
            "places=$(ls -d state sandbox outside 2>/dev/null || true)
find $places -printf '%p %u %m\n' | sort; grep -r . $places | sort",
        )
    }
}

#[test]
fn the_account_gets_the_ledger_and_nothing_that_a_link_leads_to() {
    let scene = Scene::new();
    scene.adopt().expect_status(0);
    assert_eq!(scene.run("find state ! -user nobody"), "");
    assert_eq!(scene.run("find outside sandbox ! -user root"), "");
    assert_eq!(
        scene.run("find sandbox ! -type d | sort"),
        "sandbox/baselines/b/memory\nsandbox/images/default/rootfs"
    );
    assert_eq!(
        scene.run("grep -rh . state | sort"),
        "heals/a/fix.patch\nkeys/host.pem\nledger.db\noutside"
    );
}

#[test]
fn a_run_that_is_killed_at_any_step_is_finished_by_the_next() {
    let whole = Scene::new();
    whole.adopt().expect_status(0);
    for step in 1.. {
        let scene = Scene::new();
        scene.run(&format!(
            r#"cat >bin/rm <<'END'
#!/bin/sh
echo >>steps; [ "$(wc -l <steps)" != {step} ] || kill -9 0
exec "/bin/${{0##*/}}" "$@"
END
chmod +x bin/rm; for name in chown cp mkdir mv rmdir; do ln bin/rm bin/$name; done"#
        ));
        if scene.adopt().status.is_some() {
            assert!(step > 15, "only {step} steps were seen");
            break;
        }
        assert_eq!(scene.run("stat -c '%U %a' state"), "root 700");
        scene.adopt().expect_status(0);
        assert_eq!(scene.listing(), whole.listing(), "step {step}");
    }
}

#[test]
fn a_directory_that_the_account_owns_is_left_alone() {
    let scene = Scene::new();
    scene.run("chown nobody state");
    let before = scene.listing();
    scene.adopt().expect_status(0);
    assert_eq!(scene.listing(), before);
}

#[test]
fn a_directory_that_is_in_use_is_refused() {
    let scene = Scene::new();
    let _ledger = std::fs::File::open(scene.0.path().join("state/ledger.db")).unwrap();
    let (before, refused) = (scene.listing(), scene.adopt().expect_status(1));
    let user = format!("process {} is using it", std::process::id());
    assert!(refused.stderr.contains(&user), "{}", refused.stderr);
    assert_eq!(scene.listing(), before);
}

#[test]
fn an_image_whose_name_is_taken_is_kept() {
    let scene = Scene::new();
    scene.run("mkdir -p sandbox/images/default; echo newer >sandbox/images/default/rootfs");
    assert!(scene.adopt().expect_status(0).stderr.contains("is kept"));
    let both = scene.run("cat {sandbox,state}/images/default/rootfs");
    assert_eq!(both, "newer\nimages/default/rootfs");
}
