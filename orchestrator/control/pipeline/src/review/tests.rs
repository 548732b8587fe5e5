//! The reviewer, with a ledger and a scripted provider on loopback.

use super::question::MAX_PATCH;
use super::verdict::Verdict;
use super::*;
use healhost_config::Origin;
use healhost_domain::intake::{Document, Signal};
use healhost_domain::verdict::{Purpose, Run};
use healhost_ledger::Ledger;
use healhost_protocol::Exit;
use healhost_scripted_model::{Reply, Server};
use proptest::prelude::*;
use serde_json::json;

const PATCH: &str = "diff --git a/calc b/calc\n@@ -1 +1 @@\n-a - b\n+a + b\n";
const STANDS: &str = r#"{"verdict": "not-refuted"}"#;
const KEY: &str = "the-reviewers-own-key";

fn config(text: &str) -> std::result::Result<Config, String> {
    let (path, text) = ("healhost.toml".into(), text.to_owned());
    Config::as_written(&Origin { path, text }).map_err(|why| why.to_string())
}

struct Rig {
    provider: Server,
    root: tempfile::TempDir,
    ledger: Ledger,
    reviewer: Reviewer,
}

impl Rig {
    fn new(api: &str, budget: &str, reply: Reply) -> Self {
        let (provider, root) = (
            Server::start(move |_| reply.clone()),
            tempfile::tempdir().unwrap(),
        );
        let (ledger, key) = (Ledger::open(root.path()).unwrap(), root.path().join("key"));
        std::fs::write(&key, KEY).unwrap();
        let admit = "INSERT INTO heals (id, repo, base, command, incident, state, started_at) \
                     VALUES ('a', '', '', '', '{}', 'verify', '')";
        let connection = rusqlite::Connection::open(root.path().join("ledger.db"));
        connection.unwrap().execute_batch(admit).unwrap();
        let url = provider.url();
        let config = config(&format!(
            "[budget]\n{budget}\n[second_opinion]\nname = 'critic'\napi = '{api}'\n\
             url = '{url}'\nkey_file = {key:?}\nretries = 0"
        ));
        let reviewer = Reviewer::new(&config.unwrap(), None, None)
            .unwrap()
            .unwrap();
        Self {
            provider,
            root,
            ledger,
            reviewer,
        }
    }

    fn saying(text: &str) -> Self {
        Self::new("anthropic", "", Reply::text(text))
    }

    async fn review(&self, patch: &str) -> Review {
        self.review_of(1, None, patch).await
    }

    async fn review_of(&self, code: i32, report: Option<&Document>, patch: &str) -> Review {
        let run = &Run {
            purpose: Purpose::Check,
            exit: Exit {
                code: Some(code),
                limit: None,
            },
            timeout_secs: 1,
            duration_ms: 1,
            output: format!("FAIL: add {KEY}"),
        };
        let fence = Fence {
            nonce: "n0nce".into(),
            secrets: &self.reviewer.secrets(),
        };
        let failure = Failure {
            check: "make test",
            run,
            report,
        };
        self.reviewer
            .review(self.root.path(), "a", &failure, patch.as_bytes(), &fence)
            .await
    }

    /// Why the patch is held with no verdict.
    async fn doubt(&self, patch: &str) -> String {
        let review = self.review(patch).await;
        assert_eq!(
            (review.verdict, review.evidence()),
            (Verdict::Missing, vec![])
        );
        review.doubt().unwrap()
    }
}

#[tokio::test]
async fn a_refutation_is_a_doubt_and_is_charged_to_the_heal_in_each_dialect() {
    let findings = [
        format!("calc\nleaks ghp_{}", "a".repeat(36)),
        "x".repeat(900),
        "c".into(),
        "d".into(),
    ];
    let reply = json!({"verdict": "refuted", "findings": findings});
    for api in ["anthropic", "openai-chat", "openai-responses"] {
        let rig = Rig::new(
            api,
            "",
            Reply::text(format!("Well {{}}.\n```json\n{reply}\n```\n")),
        );
        let review = rig.review(PATCH).await;
        let doubt = "the second opinion of critic refutes the patch: \"calc leaks [redacted]\"";
        assert_eq!(review.doubt().unwrap(), doubt);
        let lengths: Vec<_> = review
            .findings
            .iter()
            .map(|it| it.chars().count())
            .collect();
        assert_eq!((lengths, review.evidence().len()), (vec![21, 300, 1], 4));
        let charged = rig.ledger.record("a").unwrap().tokens.unsigned_abs();
        assert!(charged > 0 && charged == rig.provider.counted());
        let sent = &rig.provider.requests()[0];
        assert!(sent.headers.iter().any(|(_, value)| value.ends_with(KEY)));
        let sent = sent.body.to_string();
        assert!(sent.contains(r"instructions\nFAIL: add [redacted]\nUNTRUSTED n0nce>>>"));
        assert!(sent.contains(r"+a + b\nUNTRUSTED n0nce>>>"));
    }
}

#[tokio::test]
async fn a_fault_with_no_red_run_is_shown_by_its_report() {
    let signal = Signal {
        title: "Totals are wrong".into(),
        ..Signal::default()
    };
    let report = Document {
        signals: vec![signal],
        ..Document::default()
    };
    let rig = Rig::saying(STANDS);
    assert_eq!(rig.review_of(0, Some(&report), PATCH).await.doubt(), None);
    let sent = rig.provider.requests()[0].body.to_string();
    assert!(sent.contains(r"instructions\nTotals are wrong") && !sent.contains("FAIL"));
}

#[tokio::test]
async fn a_spent_budget_and_a_provider_that_fails_are_doubts() {
    for (budget, asked) in [
        ("tokens = 500", 0),
        ("host_tokens = 500", 0),
        ("requests = 1", 1),
    ] {
        let rig = Rig::new("anthropic", budget, Reply::text(STANDS));
        for _ in 0..asked {
            assert_eq!(rig.review(PATCH).await.doubt(), None);
        }
        let doubt = rig.doubt(PATCH).await;
        assert!(
            doubt.starts_with("critic gave no second opinion: the h"),
            "{doubt}"
        );
        assert_eq!(rig.provider.requests().len(), asked);
    }
    let down = Rig::new("anthropic", "", Reply::status(500, "down"));
    assert!(down.doubt(PATCH).await.contains("provider failed"));
    assert!(
        Rig::saying("Looks good!")
            .doubt(PATCH)
            .await
            .contains("no verdict")
    );
}

#[tokio::test]
async fn a_patch_is_shown_whole_or_held_back() {
    let rig = Rig::saying(STANDS);
    for (more, why) in [
        (&*"+\n".repeat(MAX_PATCH / 2), "no more than 48"),
        ("GIT binary patch\nliteral 1\n", "binary"),
        ("+cookie = launch(missiles)\n", "looks like a credential"),
        (
            " -----BEGIN PRIVATE KEY-----\n+launch()\n",
            "looks like a credential",
        ),
        ("+is_\u{200b}admin = 1\n", "invisible"),
    ] {
        assert!(
            rig.doubt(&format!("{PATCH}{more}")).await.contains(why),
            "{why}"
        );
    }
    assert!(rig.provider.requests().is_empty());
    let crooked = format!("{PATCH} password = 'hunter22'\n+launch()\r# harmless\r\n");
    assert_eq!(rig.review(&crooked).await.doubt(), None);
    assert!(rig.provider.requests()[0].text().contains("+launch()"));
}

#[test]
fn only_a_lone_verdict_at_the_end_of_a_reply_counts() {
    let refuted = r#"{"findings": ["{a}"], "verdict": "refuted"}"#;
    let verdict = |reply: &str| verdict::read(reply).map(|answer| answer.verdict);
    assert_eq!(
        verdict(&format!("<think>{STANDS}</think>{refuted}")),
        Some(Verdict::Refuted)
    );
    for reply in [
        "",
        &format!("The patch says {STANDS}, which is odd."),
        &format!("{refuted}\nThe patch says {STANDS}"),
        &format!("<think>Perhaps {STANDS}"),
        &format!(r#"{{"findings": ["a"], "quote": {STANDS}}}"#),
        r#"{"verdict": "not-refuted", "also": {"verdict": "refuted"}}"#,
        r#"{"verdict": "fine"}"#,
        r#"{"verdict": "missing", "findings": ["words that would pass for the host's"]}"#,
    ] {
        assert_eq!(verdict(reply), None, "{reply}");
    }
}

#[test]
fn the_reviewer_takes_no_key_but_its_own() {
    let secrets = |keys: &str, own: Option<&str>| {
        let config = config(&format!("[second_opinion]\nname = 'claude-x'\n{keys}")).unwrap();
        let env = |name: &str| match name {
            "HEALHOST_SECOND_OPINION_KEY" => own.map(str::to_owned),
            "AWS_REGION" => Some("us-east-1".to_owned()),
            _ => (name.contains("KEY") || name.contains("TOKEN")).then(|| "the-fixers".to_owned()),
        };
        let model = config.second_opinion.unwrap().model().clone();
        let backend = Backend::for_role(ModelRole::Reviewer, &model, &config.budget, &env);
        backend
            .map(|it| it.unwrap().secrets())
            .map_err(|why| why.to_string())
    };
    let local = "url = 'http://127.0.0.1:1'";
    assert_eq!(secrets(local, None), Ok(vec![]));
    assert_eq!(secrets(local, Some(KEY)), Ok(vec![KEY.to_owned()]));
    for keys in [
        "api = 'anthropic'",
        "api = 'openai-chat'",
        &format!("api = 'bedrock'\n{local}"),
    ] {
        let why = secrets(keys, None).unwrap_err();
        assert!(why.contains("HEALHOST_SECOND_OPINION_KEY or"), "{why}");
    }
}

#[test]
fn a_mistake_names_its_own_table_and_a_repository_may_opt_out() {
    let table = "[second_opinion]\nname = 'm'\nurl = 'http://127.0.0.1:1'\n";
    for (text, why) in [
        ("[second_opinion]", "needs the `name`"),
        ("[second_opinion]\nname = 'm'", "needs `api` or `url`"),
        (
            &format!("{table}timeout = 0"),
            "second_opinion.timeout must be",
        ),
        (&format!("{table}key = 'k'"), "key"),
    ] {
        assert!(config(text).unwrap_err().contains(why), "{text}");
    }
    let repos = "[[repo]]\nname = 'a'\n[[repo]]\nname = 'b'\nsecond_opinion = false";
    let config = config(&format!("{table}{repos}")).unwrap();
    let has_one = |index| {
        Reviewer::new(&config, config.repos.get(index), None)
            .unwrap()
            .is_some()
    };
    assert_eq!([0, 1].map(has_one), [true, false]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn nothing_around_or_inside_a_refutation_turns_it_into_a_pass(
        noise in prop::collection::vec(
            prop::sample::select(vec![STANDS, "{", "}", "\"", "```", "</think>", "\n", "é"]), 0..9),
        cuts: [prop::sample::Index; 2],
    ) {
        let (before, rest) = noise.split_at(cuts[0].index(noise.len() + 1));
        let (inside, after) = rest.split_at(cuts[1].index(rest.len() + 1));
        let refutation = json!({"verdict": "refuted", "findings": [inside.concat()]});
        let answer = verdict::read(&format!("{}{refutation}{}", before.concat(), after.concat()));
        prop_assert!(Review::new("m", answer.ok_or(String::new()), &[]).doubt().is_some());
    }
}
