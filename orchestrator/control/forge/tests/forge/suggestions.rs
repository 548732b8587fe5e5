//! A patch is suggested whole, once, or not at all.

use crate::rig::{Rig, outage};
use healhost_forge::{Result, Suggestion};
use healhost_test_forges::Fault;
use serde_json::Value;

/// A pull request that changes line 10 of 30, so that its diff shows lines 7 to 13.
struct Topic {
    rig: Rig,
    number: u64,
    head: String,
}

impl Topic {
    fn on(rig: Rig) -> Self {
        let text: String = (1..=30).map(|line| format!("line {line}\n")).collect();
        rig.push_text("main", &text);
        let head = rig.push_text("topic", &text.replace("line 10", "ten"));
        let number = rig.server.open_pull(&rig.repo, "topic", "main", false);
        Self { rig, number, head }
    }

    fn each() -> impl Iterator<Item = Self> {
        let starts = [Rig::app, Rig::github, Rig::gitlab];
        starts.into_iter().map(|start| Self::on(start()))
    }

    async fn suggest(&self, suggestions: &[Suggestion]) -> Result<bool> {
        let (forge, repo) = (self.rig.next(), &self.rig.repo);
        let suggested = forge.suggest(repo, self.number, &self.head, suggestions, "A fix\n");
        suggested.await
    }

    fn bodies(&self) -> Vec<String> {
        self.rig.server.suggestions(&self.rig.repo, self.number)
    }

    fn posts(&self) -> Vec<Value> {
        let requests = self.rig.requests().into_iter();
        let posts = requests.filter(|it| it.method == "POST" && !it.path.starts_with("/app/"));
        posts
            .map(|it| serde_json::from_str(&it.body).unwrap())
            .collect()
    }
}

fn change(first_line: u32, last_line: u32, lines: &[&str]) -> Suggestion {
    Suggestion {
        path: "file".into(),
        first_line,
        last_line,
        lines: lines.iter().map(|line| line.to_string()).collect(),
    }
}

#[tokio::test]
async fn suggestions_arrive_byte_for_byte_on_their_lines_and_only_once() {
    for topic in Topic::each() {
        let lines = ["// a ", "", "````", "\t/* é */", "  /close"];
        let changes = [change(7, 9, &lines), change(10, 10, &[])];
        for _ in 0..2 {
            assert_eq!(topic.suggest(&changes).await, Ok(true));
        }
        let [first, second] = topic.bodies().try_into().unwrap();
        let posts = topic.posts();
        let reach = if topic.rig.server.is_gitlab() {
            let lines = posts.iter().map(|it| it["position"]["new_line"].as_u64());
            assert_eq!(lines.collect::<Vec<_>>(), [Some(9), Some(10)]);
            [":-2+0", ":-0+0"]
        } else {
            let [review] = posts.try_into().unwrap();
            let range = &review["comments"][0];
            assert!(range["start_line"] == 7 && range["line"] == 9 && review["event"] == "COMMENT");
            ["", ""]
        };
        let text = lines.join("\n");
        assert!(first.ends_with(&format!("`````suggestion{}\n{text}\n`````", reach[0])));
        assert!(second.ends_with(&format!("```suggestion{}\n```", reach[1])));
        let comments = topic.rig.forge.comments(&topic.rig.repo, topic.number);
        assert_eq!(comments.await, Ok(vec![]));
    }
}

#[tokio::test]
async fn nothing_is_sent_if_one_lies_outside_the_diff_or_the_head_has_moved() {
    for topic in Topic::each() {
        let inside = change(10, 10, &["x"]);
        let path = "other".into();
        let elsewhere = Suggestion {
            path,
            ..inside.clone()
        };
        for outside in [change(14, 15, &["x"]), change(9, 8, &["x"]), elsewhere] {
            assert_eq!(topic.suggest(&[inside.clone(), outside]).await, Ok(false));
        }
        assert_eq!(topic.suggest(&[]).await, Ok(false));
        topic.rig.push_text("topic", &"other\n".repeat(30));
        assert_eq!(topic.suggest(&[inside]).await, Ok(false));
        assert!(topic.posts().is_empty());
    }
}

#[tokio::test]
async fn a_call_after_a_lost_reply_completes_the_suggestions_and_repeats_none() {
    for topic in Topic::each() {
        let changes = [change(8, 8, &["x"]), change(12, 13, &["y"])];
        for ending in ["/reviews", "/discussions"] {
            (topic.rig.server.server()).fail("POST", ending, 1, Fault::LoseReply);
        }
        outage(topic.suggest(&changes).await);
        assert_eq!(topic.suggest(&changes).await, Ok(true));
        assert_eq!(topic.bodies().len(), 2);
    }
}

#[tokio::test]
async fn anothers_review_with_the_same_words_is_not_taken_for_its_own() {
    for rig in [Rig::app(), Rig::github()] {
        let topic = Topic::on(rig);
        let (rig, ann) = (&topic.rig, topic.rig.member("ann", "read"));
        (rig.server).request_changes(&rig.repo, topic.number, &ann, "A fix\n");
        assert_eq!(topic.suggest(&[change(8, 8, &["x"])]).await, Ok(true));
        assert_eq!(topic.bodies().len(), 1);
    }
}

#[tokio::test]
async fn gitlab_is_left_with_none_if_it_refuses_one_or_would_take_one_for_a_command() {
    let topic = Topic::on(Rig::gitlab());
    let lab = topic.rig.server.lab();
    assert_eq!(topic.suggest(&[change(8, 8, &["/close"])]).await, Ok(false));
    let changes = [change(8, 8, &["x"]), change(12, 15, &["y"])];
    lab.fail("POST", "/discussions", 1, Fault::LoseReply);
    outage(topic.suggest(&changes).await);
    assert_eq!(topic.bodies().len(), 1);
    lab.fail("POST", "/discussions", 1, Fault::Status(400));
    assert_eq!(topic.suggest(&changes).await, Ok(false));
    assert!(topic.bodies().is_empty());
}

#[tokio::test]
async fn gitea_has_no_suggestions() {
    let topic = Topic::on(Rig::gitea());
    assert_eq!(topic.suggest(&[change(10, 10, &["x"])]).await, Ok(false));
    assert!(topic.bodies().is_empty());
}
