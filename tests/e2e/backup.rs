//! `backup` and `restore`, as an administrator uses them.

use crate::harness::{FIX, HEALHOST, Host, names_in, shell};
use std::fs;
use std::os::unix::fs::MetadataExt;

fn healhost(state: &str) -> String {
    format!("'{HEALHOST}' --config config.toml --state-dir {state}")
}

#[test]
fn a_backup_made_during_a_heal_restores_on_another_host() {
    let (host, other) = (Host::new(), Host::bare());
    let healed = host.fix_with(FIX).expect("healed");
    let running = host.start("sleep 900", &[]);
    host.await_vm("reproduce");
    let made = host.run(&["backup", "backup.tar"]).expect_status(0);
    let file = made.field("file");
    assert_eq!(fs::metadata(file).unwrap().mode() & 0o777, 0o600);
    assert_eq!(
        host.query("SELECT detail FROM events WHERE kind = 'backup'")
            .len(),
        1
    );
    host.run(&["backup", file]).expect_refusal("--force");
    (host.run(&["restore", "--force", file])).expect_refusal("is in use");
    drop(running);

    other.run(&["restore", "--dry-run", file]).expect_status(0);
    assert!(!other.state.exists());
    let restored = other.run(&["restore", file, "--head", made.field("head")]);
    assert!(restored.expect_status(0).stderr.contains("--spent-tokens"));
    assert_eq!(
        other.query("SELECT outcome FROM heals ORDER BY rowid"),
        ["healed", "error"]
    );
    assert_eq!(
        other
            .query("SELECT detail FROM events WHERE kind = 'restore'")
            .len(),
        1
    );
    let shown = other.run(&["show", healed.field("id")]);
    assert_eq!(
        (shown.patch(), shown.log("fix")),
        (healed.patch(), healed.log("fix"))
    );
    (other.run(&["proof", "verify", shown.field("proof")])).expect_status(0);
    (other.run(&["audit", "verify", "--head", made.field("head")])).expect_status(0);
    assert_eq!(names_in(&other.state.join("run")), [""; 0]);
}

#[test]
fn a_backup_streams_into_a_state_directory_that_is_a_mount_point() {
    let host = Host::bare();
    host.run(&["backup", "-"]).expect_refusal("no ledger");
    host.run(&["resume"]).expect_status(0);
    let (old, new) = (healhost("state"), healhost("new"));
    let script = format!(
        "mkdir new; unshare --mount bash -eo pipefail <<'END'
mount -t tmpfs small new; {new} resume >&2
{old} backup - | tee copy.tar | {new} restore --force - >&2
{new} audit verify >&2; ls -d new/replaced-*/ledger.db | wc -l; tar -xOf copy.tar format
END"
    );
    assert_eq!(shell(&host.path(""), &script), "1\nhealhost backup 1");
}

#[test]
fn root_gives_a_served_backup_to_its_directorys_owner_and_follows_no_link_of_the_accounts() {
    let host = Host::bare();
    host.configure("[service]\nuser = '60123'");
    let run = |script: &str| shell(&host.path(""), script);
    run("chmod 755 .; install -d -o 60123 -m 700 state; install -d -o 60124 -m 700 theirs");
    host.run(&["resume"]).expect_status(0);
    for _ in 0..2 {
        (host.run(&["backup", "--force", "theirs/backup.tar"])).expect_status(0);
    }
    assert_eq!(
        run("stat -c '%n %u %a' $(find theirs -type f)"),
        "theirs/backup.tar 60124 600"
    );
    (host.run(&["restore", "--force", "theirs/backup.tar"])).expect_status(0);
    assert_eq!(
        run("find state ! -uid 60123 -o -name host.pem ! -perm 600"),
        ""
    );

    run("mkdir -m 700 private; ln -s ../private state/out");
    (host.run(&["backup", "state/out/backup.tar"])).expect_refusal("a link");
    run("rmdir state/run; ln -s ../private state/run");
    for command in [
        &["backup", "new.tar"][..],
        &["restore", "--force", "theirs/backup.tar"],
    ] {
        assert_ne!(host.run(command).status, Some(0));
    }
    assert_eq!(names_in(&host.path("private")), [""; 0]);
    assert!(!host.path("new.tar").exists());
}
