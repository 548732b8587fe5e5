//! A ledger returns to a backup, and the forge does not.

use crate::harness::FIX;
use crate::site::{DIRECT, LOG, Site, text};
use healhost_test_forges::{Fault, Forge};

impl Site {
    fn back_up(&self) {
        (self.host.run(&["backup", "--force", "backup.tar"])).expect_status(0);
    }

    fn restore(&self) {
        (self.host.run(&["restore", "--force", "backup.tar"])).expect_status(0);
    }

    fn resume(&self) {
        self.host.run(&["resume"]).expect_status(0);
    }
}

fn a_pull_request_from_after_the_backup_is_adopted(forge: Forge) {
    let site = Site::red(forge);
    site.configure(FIX, DIRECT, "");
    site.resume();
    site.back_up();
    site.tick();
    let (pull, id) = (site.only_pull(), text(&site.offers()[0]["id"]));

    site.restore();
    site.resume();
    site.tick();
    assert_eq!((site.state_of(&id), site.heals().len()), ("open".into(), 0));
    site.assert_recorded("which healhost opened after the backup");

    // Its change is known from the forge alone, so it is not offered again.
    site.forge.close(&site.repo, pull.number);
    site.restore();
    site.resume();
    site.tick();
    assert_eq!(site.outcomes(), ["healed"]);
    site.assert_recorded(&format!("that of {id} was the same and was closed"));
    assert_eq!(site.only_pull().head, pull.head);
    site.host.run(&["audit", "verify"]).expect_status(0);
}

#[test]
fn promise_9_on_github_a_pull_request_from_after_the_backup_is_adopted() {
    a_pull_request_from_after_the_backup_is_adopted(Forge::github_with_token());
}

#[test]
fn promise_9_on_gitea_a_pull_request_from_after_the_backup_is_adopted() {
    a_pull_request_from_after_the_backup_is_adopted(Forge::gitea());
}

#[test]
fn promise_8_an_approval_in_a_backup_pushes_nothing_and_a_later_merge_is_seen() {
    let site = Site::github();
    let id = site.offer();
    site.host.run(&["pause"]).expect_status(0);
    site.approve(&id, "approved");
    site.back_up();
    site.restore();
    site.resume();
    site.tick();
    assert_eq!(site.state_of(&id), "awaiting");
    assert_eq!(site.forge.branches(&site.repo), ["main"]);

    site.approve(&id, "open");
    site.forge.merge(&site.repo, site.only_pull().number);
    site.restore();
    site.resume();
    let github = site.forge.github();
    github.fail("GET", "/pulls", 99, Fault::Status(403));
    site.host.run(&["tick"]).expect_status(3);
    assert_eq!(site.host.run(&["plan"]).status, Some(3));
    github.clear_faults();
    site.approve(&id, "merged");
    assert_eq!((site.pulls().len(), site.heals().len()), (1, 1));
}

#[test]
fn promise_7_after_a_restore_an_incident_waits_for_the_budget_and_a_forks_branch_is_not_adopted() {
    let site = Site::new(Forge::github_with_token());
    let model = healhost_scripted_model::Server::start(|_| unreachable!());
    let table = format!(
        "[model]\napi = 'anthropic'\nname = 'scripted'\nurl = '{}'",
        model.url()
    );
    site.configure(FIX, "fixers = ['agent']", &table);
    site.resume();
    site.back_up();
    site.fail("main", LOG);
    let (fork, branch) = (site.forge.fork(&site.repo), "healhost/0123456789ab");
    site.work.run("git commit -q --allow-empty -m theirs");
    (site.forge).push(&fork, &site.work.path, &format!("HEAD:refs/heads/{branch}"));
    (site.forge).open_pull_from_fork(&site.repo, &fork, branch, "main");
    site.restore();
    site.resume();
    site.tick();
    site.assert_recorded("the spend after the backup is not known");
    assert_eq!((site.offers().len(), site.heals().len()), (0, 0));
}
