//! healhost's comment on a red pull request, and the commands that answer it.

use super::fake_forge::{AUTHOR, Fault};
use super::{HEAL, HEAL_BRANCH, REPO, Site};
use healhost_domain::Outcome;
use healhost_domain::intake::Class;
use healhost_domain::watch::{OfferState, Reported};
use healhost_forge::{Access, Comment, CommentKind};

const WRITER: u64 = 1;
const SECOND_WRITER: u64 = 2;
const READER: u64 = 3;
const STRANGER: u64 = 4;

impl Site {
    /// Pull request 1 is red.
    async fn with_red_pull() -> Self {
        let site = Self::new();
        let writers = [WRITER, SECOND_WRITER, AUTHOR].map(|id| (id, Access::Write));
        (site.forge.state().access).extend(writers.into_iter().chain([(READER, Access::Read)]));
        site.forge.open_red_pull("feature");
        site.look().await.unwrap();
        site
    }

    async fn with_shown_patch() -> Self {
        let site = Self::with_red_pull().await;
        site.heal();
        site.look().await.unwrap();
        site
    }

    /// healhost's one comment on a pull request.
    #[track_caller]
    fn said(&self, number: u64) -> String {
        let mut comments = self.forge.state().comments.clone();
        comments.retain(|(on, it)| *on == number && it.is_own && it.body.starts_with("<!--"));
        let [(_, comment)] = comments.try_into().unwrap();
        comment.body
    }

    fn approval(&self) -> String {
        format!("healhost approve {}", self.offer().patch_sha256)
    }

    async fn hear(&self, who: u64, body: &str) {
        self.forge.add_comment(1, who, body, |_| {});
        self.look().await.unwrap();
    }
}

#[tokio::test]
async fn one_comment_follows_a_failure_from_red_to_its_draft() {
    let site = Site::with_red_pull().await;
    assert!(site.said(1).contains("`tests` is red\n\nhealhost will try"));
    site.heal();
    site.look().await.unwrap();
    let said = site.said(1);
    assert!(
        said.contains("\n+fixed\n") && said.contains(&site.approval()),
        "{said}"
    );
    assert!(said.contains("suggested changes"), "{said}");

    site.hear(WRITER, &format!("{} looks right", site.approval()))
        .await;
    let offer = site.offer();
    assert_eq!(offer.decided_by.unwrap(), "user1 (github.com/id/1)");
    assert!(offer.reason.ends_with(": looks right"));
    site.work().await;
    assert!(
        site.said(1)
            .contains("[this draft](https://forge.invalid/2)")
    );
    let body = site.forge.state().pulls[1].body.clone();
    assert!(body.contains("(https://forge.invalid/1)"));
    assert_eq!(site.forge.state().reviewers, [(2, AUTHOR)]);

    let edits = site.forge.count("edit_comment");
    site.look().await.unwrap();
    assert_eq!(site.forge.count("edit_comment"), edits);
    assert_eq!(
        (
            site.forge.count("post_comment"),
            site.forge.count("suggest")
        ),
        (1, 1)
    );
}

#[tokio::test]
async fn only_an_unedited_comment_of_a_person_who_may_write_counts() {
    let mut site = Site::with_shown_patch().await;
    site.config.console.auditors = vec![format!("github.com/id/{SECOND_WRITER}")];
    let cases: [(_, fn(&mut Comment), _); 6] = [
        (READER, |_| {}, "may write"),
        (STRANGER, |_| {}, "may write"),
        (SECOND_WRITER, |_| {}, "may write"),
        (WRITER, |it| it.is_edited = true, "edited"),
        (WRITER, |it| it.author.is_bot = true, "bots"),
        (WRITER, |it| it.is_own = true, "own account"),
    ];
    for (who, alter, why) in cases {
        for command in [&site.approval(), "healhost decline", "healhost retry"] {
            site.forge.add_comment(1, who, command, alter);
            site.look().await.unwrap();
            assert_eq!(site.offer().state, OfferState::Awaiting, "{why}");
            assert!(site.said(1).lines().last().unwrap().contains(why), "{why}");
        }
    }
}

#[tokio::test]
async fn an_approval_quotes_the_whole_digest_of_the_patch_as_it_is() {
    let site = Site::with_shown_patch().await;
    let approval = site.approval();
    let other = format!("healhost approve {}", "0".repeat(64));
    for command in ["healhost approve", &approval[..approval.len() - 1], &other] {
        site.hear(WRITER, command).await;
        assert!(site.said(1).lines().last().unwrap().contains("digest"));
    }
    std::fs::write(site.home.path().join("state/fix.patch"), "altered").unwrap();
    site.hear(WRITER, &approval).await;
    assert_eq!(site.offer().state, OfferState::Awaiting);
    assert!(site.said(1).contains("cannot be shown") && !site.said(1).contains(&approval));
}

#[tokio::test]
async fn of_two_answers_only_the_first_counts_and_it_counts_once() {
    let site = Site::with_shown_patch().await;
    site.forge.add_comment(1, WRITER, &site.approval(), |_| {});
    site.forge
        .add_comment(1, SECOND_WRITER, "healhost decline", |_| {});
    site.forge.fail_once("permission", Fault::Down);
    site.look().await.unwrap();
    assert_eq!(site.offer().state, OfferState::Awaiting);
    site.look().await.unwrap();
    assert_eq!(site.offer().state, OfferState::Approved);
    assert!(site.said(1).contains("already approved"));

    let withheld = site
        .watcher()
        .amend(site.repo(), |it, _| it.withhold(HEAL, "new doubts"));
    withheld.unwrap();
    for _ in 0..2 {
        site.look().await.unwrap();
    }
    assert_eq!(site.offer().state, OfferState::Awaiting);
}

#[tokio::test]
async fn a_thread_that_starts_again_adopts_its_comment_and_obeys_nothing_old() {
    let site = Site::with_shown_patch().await;
    site.forge.add_comment(1, WRITER, &site.approval(), |_| {});
    let forget = site.watcher().amend(site.repo(), |it, _| {
        it.poll.threads.clear();
        Ok(())
    });
    forget.unwrap();
    site.look().await.unwrap();
    assert_eq!(site.offer().state, OfferState::Awaiting);
    assert!(site.said(1).contains(&site.approval()));
    assert_eq!(site.forge.count("permission"), 0);
}

#[tokio::test]
async fn a_comment_whose_reply_was_lost_is_not_posted_twice_and_a_deleted_one_returns() {
    let site = Site::new();
    site.forge.open_red_pull("feature");
    site.forge.fail_once("post_comment", Fault::Down);
    site.look().await.unwrap();
    site.look().await.unwrap();
    assert!(site.said(1).contains("is red"));
    site.forge.state().comments.clear();
    site.end_heal(Outcome::NoFix);
    site.look().await.unwrap();
    assert!(site.said(1).contains("(no-fix)"));
}

#[tokio::test]
async fn nothing_is_posted_during_a_pause_or_where_comments_are_off() {
    let mut site = Site::new();
    site.forge.open_red_pull("feature");
    site.state.ledger.set_pause(None, true, "paused").unwrap();
    site.look().await.unwrap();
    site.state.ledger.set_pause(None, false, "resumed").unwrap();
    site.config.repos[0].comments = Some(false);
    site.look().await.unwrap();
    assert_eq!(site.forge.state().comments, []);
}

#[tokio::test]
async fn a_patch_from_an_alert_is_not_posted() {
    let site = Site::with_red_pull().await;
    site.heal();
    let from_alert = site.watcher().amend(site.repo(), |repo_state, _| {
        repo_state.incidents[0].failure.reported = Some(Reported {
            class: Class::Application,
            ..Reported::default()
        });
        Ok(())
    });
    from_alert.unwrap();
    site.watcher().announce(site.repo()).await;
    let said = site.said(1);
    assert!(
        said.contains("console") && !said.contains("fixed"),
        "{said}"
    );
    assert_eq!(site.forge.count("suggest"), 0);
}

#[tokio::test]
async fn two_approvers_get_no_suggestion_and_the_author_is_not_one_of_them() {
    let mut site = Site::with_red_pull().await;
    site.config.repos[0].approvers = 2;
    site.heal();
    for who in [AUTHOR, WRITER, WRITER] {
        site.hear(who, &site.approval()).await;
        assert_eq!(site.offer().state, OfferState::Awaiting);
    }
    assert!(site.said(1).contains("`user1` has approved"));
    site.hear(SECOND_WRITER, &site.approval()).await;
    site.work().await;
    let body = site.forge.state().pulls[1].body.clone();
    assert!(body.contains("user1 (github.com/id/1) and user2"), "{body}");
    assert_eq!(site.forge.count("suggest"), 0);
}

#[tokio::test]
async fn one_approval_is_not_enough_once_the_repository_needs_two() {
    let mut site = Site::with_approved_offer().await;
    site.config.repos[0].approvers = 2;
    site.work().await;
    assert_eq!(site.offer().state, OfferState::Awaiting);
    assert_eq!(site.forge.remote.head(HEAL_BRANCH), None);
}

#[tokio::test]
async fn a_review_that_requests_changes_on_a_draft_is_one_retry_with_its_text() {
    let site = Site::with_open_pull().await;
    site.forge.state().access.insert(WRITER, Access::Write);
    let as_review = |it: &mut Comment| it.kind = CommentKind::ChangesRequested;
    site.forge.add_comment(1, WRITER, "Use a table", as_review);
    site.look().await.unwrap();
    let retry = site.next().unwrap().retry.unwrap();
    assert_eq!(retry.hint.unwrap(), "Use a table");
    assert!(site.said(1).contains("Another patch for `tests`"));
    site.look().await.unwrap();
    assert_eq!(site.forge.count("permission"), 1);
}

#[tokio::test]
async fn a_review_of_anothers_pull_request_is_no_command() {
    let site = Site::with_shown_patch().await;
    let as_review = |it: &mut Comment| it.kind = CommentKind::ChangesRequested;
    site.forge.add_comment(1, WRITER, "No", as_review);
    site.look().await.unwrap();
    assert_eq!(site.offer().state, OfferState::Awaiting);
}

#[tokio::test]
async fn a_red_default_branch_gets_a_status_that_links_to_the_console_and_clears_with_ci() {
    let mut site = Site::new();
    site.forge.fail_ci("main", &["test"]);
    site.look().await.unwrap();
    assert_eq!(site.forge.state().reported, []);

    site.config.console.listen = "127.0.0.1:1".parse().ok();
    site.look().await.unwrap();
    site.heal();
    site.look().await.unwrap();
    site.look().await.unwrap();
    site.forge.pass_ci("main");
    site.look().await.unwrap();
    let reported = site.forge.state().reported.clone();
    let verdicts: Vec<_> = reported.iter().map(|(_, it)| it.is_good).collect();
    assert_eq!(verdicts, [false, false, true]);
    assert!(reported[1].1.summary.contains("a fix to review"));
    let url = format!("http://127.0.0.1:1/repos/{REPO}");
    assert_eq!(reported[0].1.url, Some(url));
}

#[tokio::test]
async fn a_job_that_cannot_run_here_is_named_unless_the_operator_skips_it() {
    let mut site = Site::new();
    site.config.repos[0].skip_jobs = vec!["deploy".into()];
    site.forge.open_red_pull("feature");
    site.forge.fail_ci("feature", &["deploy", "windows"]);
    site.look().await.unwrap();
    assert!(site.said(1).contains("cannot reproduce `windows`,"));
}

#[tokio::test]
async fn an_approval_that_was_written_before_new_doubts_were_shown_does_not_count() {
    let site = Site::with_shown_patch().await;
    site.forge.add_comment(1, WRITER, &site.approval(), |_| {});
    let carried = site.watcher().amend(site.repo(), |repo_state, _| {
        repo_state.offer_mut(HEAL)?.details.heal = "on a newer base".into();
        Ok(())
    });
    carried.unwrap();
    site.watcher().announce(site.repo()).await;
    site.look().await.unwrap();
    assert_eq!(site.offer().state, OfferState::Awaiting);
    site.hear(WRITER, &site.approval()).await;
    assert_eq!(site.offer().state, OfferState::Approved);
}

#[tokio::test]
async fn the_reason_for_a_pause_is_not_posted_after_it() {
    let site = Site::with_red_pull().await;
    site.state
        .ledger
        .set_pause(None, true, "paused: hush")
        .unwrap();
    site.watcher().has_work(site.repo()).unwrap();
    site.state.ledger.set_pause(None, false, "resumed").unwrap();
    site.look().await.unwrap();
    assert!(site.said(1).contains("will try"));
}

#[tokio::test]
async fn a_declined_suggestion_is_called_withdrawn_and_a_retry_still_has_cis_log() {
    let site = Site::with_shown_patch().await;
    site.hear(WRITER, "healhost decline").await;
    assert!(site.said(1).contains("are withdrawn"));
    site.hear(WRITER, "healhost retry").await;
    let incident = site.next().unwrap();
    assert!(incident.failure.log.contains("2 + 2"));
    assert_eq!(incident.retry.unwrap().instead_of.unwrap(), HEAL);
}

#[tokio::test]
async fn a_pull_request_that_was_a_draft_for_a_while_keeps_its_thread() {
    let site = Site::with_red_pull().await;
    site.forge.state().pulls[0].is_draft = true;
    site.look().await.unwrap();
    site.forge.state().pulls[0].is_draft = false;
    site.forge.pass_ci("feature");
    site.look().await.unwrap();
    assert!(site.said(1).contains("knows of no failure"));
}
