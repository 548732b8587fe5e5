//! A red pull request that is mended by comments alone.

use crate::harness::FIX;
use crate::site::{JOB, LOG, Site};
use healhost_test_forges::{Forge, Job, User};

/// The fixer also leaves a comment in the code, if a hint asks for one.
fn fixer() -> String {
    format!(
        "{FIX}; ! grep -q 'Explain it' $HEALHOST_PROMPT_FILE || sed -i '1i # Adds.' src/calc.sh"
    )
}

/// The command that healhost's one comment on a pull request offers.
fn offered_command(site: &Site, number: u64) -> String {
    let mut comments = site.forge.comments(&site.repo, number);
    comments.retain(|(_, body)| body.starts_with("<!-- healhost -->"));
    let [(_, body)] = comments.try_into().unwrap();
    assert!(
        body.contains("```diff\n") && body.contains("$1 + $2"),
        "{body}"
    );
    let command = body
        .lines()
        .find(|line| line.starts_with("healhost approve "));
    command.unwrap().to_owned()
}

/// Returns the maintainer, whose approval has opened the draft.
fn approve_by_comment(site: &Site) -> User {
    let (forge, repo) = (&site.forge, &site.repo);
    let [maintainer, reader] =
        [("maintainer", "write"), ("reader", "read")].map(|(stem, access)| {
            let user = forge.add_user(stem);
            forge.grant(repo, &user, Some(access));
            user
        });
    // The pull request's own change is on the line that the fix changes.
    site.configure(&fixer(), "", "");
    site.commit(
        "main",
        "feature",
        "sed -i '/$1 - $2/s/$/ # Fast./' src/calc.sh",
    );
    let number = forge.open_pull(repo, "feature", "main", false);
    site.ci("feature", "push", &[Job::failed(JOB, LOG)]);
    let id = site.offer();
    let command = offered_command(site, number);
    let suggestions = forge.suggestions(repo, number);
    assert_eq!(
        suggestions.len(),
        usize::from(forge.kind() != "gitea"),
        "{suggestions:?}"
    );

    forge.comment(repo, number, &reader, &command);
    let edited = forge.comment(repo, number, &maintainer, "Hm");
    forge.edit_comment(repo, number, &maintainer, edited, &command);
    site.tick();
    assert_eq!((&*site.state_of(&id), site.pulls().len()), ("awaiting", 0));

    forge.comment(repo, number, &maintainer, &command);
    site.tick();
    let draft = site.only_pull();
    let approver = format!("**Approver:** `{} (", maintainer.login);
    assert!(
        draft.body.contains(&approver) && draft.body.contains(&format!("/{number}).")),
        "{}",
        draft.body
    );
    assert_eq!(forge.reviewers(repo, draft.number).len(), 1);
    site.assert_recorded(&format!("/id/{}), for the patch", maintainer.id));
    maintainer
}

#[test]
fn on_gitea_a_comment_approves_and_a_review_of_the_draft_gets_another_patch() {
    let site = Site::new(Forge::gitea());
    let maintainer = approve_by_comment(&site);
    let (draft, forge) = (site.only_pull(), &site.forge);
    let first = site.head(&draft.head_branch);
    forge.request_changes(&site.repo, draft.number, &maintainer, "Explain it");
    let id = site.offer();
    forge.comment(
        &site.repo,
        draft.number,
        &maintainer,
        &offered_command(&site, draft.number),
    );
    site.tick();
    assert_eq!(site.state_of(&id), "added");
    let head = site.head(&draft.head_branch);
    assert_eq!(site.git(&["rev-parse", &format!("{head}^")]), first);
    assert_eq!(
        site.git(&["rev-parse", &format!("{head}^{{tree}}")]),
        site.heals()[0]["tree"]
    );
    assert!(site.git(&["show", &head]).contains("+# Adds."));
    assert!(site.only_pull().body.contains(&id));
    site.host.run(&["audit", "verify"]).expect_status(0);
}

#[test]
fn on_github_a_comment_approves() {
    approve_by_comment(&Site::new(Forge::github_with_app()));
}

#[test]
fn on_gitlab_a_comment_approves() {
    approve_by_comment(&Site::new(Forge::gitlab()));
}

#[test]
fn the_comment_shows_the_same_patch_until_every_command_is_read() {
    let site = Site::new(Forge::github_with_app());
    let (forge, repo) = (&site.forge, &site.repo);
    let reader = forge.add_user("reader");
    forge.grant(repo, &reader, Some("read"));
    site.configure(FIX, "", "");
    site.commit("main", "feature", "touch new");
    let number = forge.open_pull(repo, "feature", "main", false);
    site.ci("feature", "push", &[Job::failed(JOB, LOG)]);
    let id = site.offer();
    site.host.run(&["decline", &id]).expect_status(0);
    let is_shown = || {
        let comments = forge.comments(repo, number);
        (comments.iter()).any(|(_, body)| body.contains("healhost approve "))
    };
    for _ in 0..30 {
        forge.comment(repo, number, &reader, "healhost decline");
    }
    site.tick();
    assert!(is_shown());
    site.tick();
    assert!(!is_shown());
}
