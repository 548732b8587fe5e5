//! Faults and holds on the GitHub test server.

use std::thread;

use healhost_test_forges::{Fault, Forge, GIT_PUSH};
use serde_json::json;

use crate::Project;

#[test]
fn faults_meet_the_next_matching_requests_in_order() {
    let project = Project::on(Forge::github_with_token());
    let github = project.forge.github();
    github.fail("GET", "/pulls", 2, Fault::Status(502));
    github.fail("*", "/pulls", 1, Fault::PrimaryLimit { reset_in: 9 });
    github.fail(
        "GET",
        "/pulls",
        1,
        Fault::SecondaryLimit {
            status: 429,
            retry_after: Some(7),
        },
    );
    assert_eq!(project.get("/labels").status, 200);
    assert_eq!(project.forge.pulls(&project.repo), []);

    let replies = [(); 5].map(|()| project.get("/pulls?state=all"));
    assert_eq!(
        replies.each_ref().map(|reply| reply.status),
        [502, 502, 403, 429, 200]
    );
    assert_eq!(replies[2].header("x-ratelimit-remaining"), Some("0"));
    assert_eq!(replies[3].header("retry-after"), Some("7"));
}

#[test]
fn a_request_whose_reply_is_lost_takes_effect() {
    let project = Project::on(Forge::github_with_token());
    let forge = &project.forge;
    project.advance(&project.repo, "topic", "a");
    forge.github().fail("POST", "/pulls", 1, Fault::LoseReply);
    let pull = json!({"title": "T", "head": "topic", "base": "main"});
    let path = format!("/repos/{}/pulls", project.repo);
    assert!(project.ask_as(forge.token(), "POST", &path, pull).is_err());
    assert_eq!(forge.pulls(&project.repo).len(), 1);
    assert_eq!(forge.github().journal()[0].status, None);
}

#[test]
fn a_push_is_held_on_either_side_of_its_effect() {
    let project = Project::on(Forge::github_with_token());
    let (forge, github) = (&project.forge, project.forge.github());
    for (is_after, is_released) in [(false, false), (false, true), (true, false), (true, true)] {
        let branch = format!("{is_after}-{is_released}");
        let is_there = || forge.head(&project.repo, &branch).is_some();
        let refspec = format!("HEAD:refs/heads/{branch}");
        thread::scope(|scope| {
            let hold = match is_after {
                true => github.hold_after("POST", GIT_PUSH),
                false => github.hold_before("POST", GIT_PUSH),
            };
            let push = scope.spawn(|| project.transfers(forge.token(), "push", &refspec));
            hold.wait();
            assert_eq!((is_there(), push.is_finished()), (is_after, false));
            match is_released {
                true => hold.release(),
                false => drop(hold),
            }
            assert_eq!(push.join().unwrap(), is_released);
        });
        assert_eq!(is_there(), is_after || is_released);
    }
}
