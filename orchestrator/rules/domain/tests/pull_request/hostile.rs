//! Every field holds the same hostile text.

use std::sync::LazyLock;

use crate::body;
use comrak::nodes::NodeValue;
use comrak::{Arena, Options, parse_document};
use healhost_domain::Outcome;
use healhost_domain::pull_request::{
    Activity, Comment, CommentContext, Culprit, FailedCheck, PullRequestDetails, title,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use regex::Regex;

/// Separated by `¦`. The word `evil` must never be seen outside code.
const PIECES: &str = "@evil¦@evil/team¦@¦fixes #1¦closes evil/b#2¦#¦1¦GH-1¦gh-1¦ABC-12¦reopens !3¦!\
    ¦https://forge.test/evil/b/issues/1¦forge.test/evil/b/pull/2¦www.evil.test\
    ¦closes [issue:1]¦[work_item:evil/b/1]¦forge.test/evil/b/-/merge_requests/2¦evil@evil.test\
    ¦![evil](//evil.test/x.png)¦[evil]: /x¦[^evil]¦<img src=evil>¦<!--¦</code>¦&#64;evil¦x:gitea:¦:evil:\
    ¦`¦```¦\n```\n¦~~~¦|¦**evil**¦$evil$¦# evil¦> evil¦\n---\n¦\\¦\n¦\n\n¦\r¦\u{2028}¦ ¦\t¦\u{200b}\
    ¦\u{202e}¦\u{1b}[31m¦\0¦🦀¦evil¦\n\nCo-authored-by: evil <e>¦\nSigned-off-by: evil¦\nHeal: evil\
    ¦[skip ci]¦[CI SKIP]¦[no ci]¦[skip¦ci]¦[actions skip]¦***NO_CI***¦\n\n\nskip-checks: true\
    ¦\n/approve¦\n  /lgtm¦WIP: ¦This reverts commit abc¦ ghp_Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7\
    ¦ ghp_Zq7Zq7Z\u{200b}q7Zq7Zq7Zq7Zq7Zq7";

/// What a forge or a bot acts on in plain text.
static ACTIVE: LazyLock<Regex> = LazyLock::new(|| {
    let active = r"(?imx) @[a-z0-9] | [\#!][0-9] | (gh|abc)-[0-9] | :// | www\. | /(issues|pull|merge_requests)/[0-9]
        | \[(issue|work_item):
        | \s:evil: | :gitea:\s | \[(skip\ ci|ci\ skip|no\ ci|actions\ skip)\] | \*NO_CI | -by: | skip-checks:
        | ^\s*/ | ^Heal:\ evil. | reverts\ commit | Zq7 | [\x00-\x08\x0b-\x1f\u{2028}\u{202e}]";
    Regex::new(active).expect("the pattern is fixed")
});

static OWN_HTML: LazyLock<Regex> = LazyLock::new(|| {
    let own = r"\A(<!-- healhost -->|<details><summary>[A-Z][a-z ,']+</summary>|</details>)\n\z";
    Regex::new(own).expect("the pattern is fixed")
});

fn filled(text: &str, options: [bool; 2]) -> PullRequestDetails {
    let own = || text.to_owned();
    PullRequestDetails {
        heal: own() + "!",
        check: own(),
        command: own(),
        base_branch: own(),
        base: own() + "!",
        tree: own(),
        jobs: vec![own(); 14],
        run_url: Some(own()),
        forge_url: own(),
        failure: own(),
        summary: own(),
        fixer: Some(own()),
        confidence: Some(f64::MAX),
        culprit: options[0].then(|| Culprit {
            commit: own() + "!",
            subject: own(),
        }),
        evidence: vec![own(); 14],
        doubts: vec![own(); 14],
        unverified: options[1].then(own),
        is_self_measured: options[0] != options[1],
        tokens: u64::MAX,
        money: u64::MAX,
        patch_sha256: own() + "!",
        proof_sha256: Some(own() + "!"),
        approved_by: Some(own()),
        carried_from: Some(own() + "!"),
        is_revision: options[0],
    }
}

/// A comment with each of these checks `copies` times, in which every text is `details.check`.
fn comment(details: &PullRequestDetails, patch: Option<&str>, copies: usize) -> String {
    let (text, texts) = (&*details.check, &details.jobs);
    let activities = || {
        let offered = Activity::Offered {
            details,
            sha256: &details.patch_sha256,
            approvers: vec![text],
        };
        [
            offered,
            Activity::Waiting(text),
            Activity::Ended(Outcome::NoFix, text),
        ]
    };
    let checks = (0..copies)
        .flat_map(|_| activities())
        .map(|activity| FailedCheck {
            name: text,
            is_revision: false,
            tests: texts,
            run_url: Some(text),
            heal: Some(text),
            activity,
        });
    let comment = Comment {
        head: &details.base,
        checks: checks.collect(),
        suggested: Some((text, false)),
        unmapped: texts,
        replies: &vec![(text.to_owned(), text.to_owned()); 3],
    };
    let context = CommentContext {
        forge_url: text,
        console_url: None,
        needs_two_approvers: true,
        patch: &|_| patch.map(Vec::from),
    };
    comment.render(&context).0
}

fn assert_inert(details: PullRequestDetails) {
    let mut options = Options::default();
    let on = &mut options.extension;
    (on.autolink, on.table, on.strikethrough) = (true, true, true);
    (on.tasklist, on.footnotes, on.math_dollars) = (true, true, true);
    let (message, status) = (details.commit_message(), details.status_summary());
    assert_eq!(message.matches("\nHeal: ").count(), 1, "{message}");
    let patch = format!("diff --git a/a b/a\n+{}\n", details.check);
    let (without_diff, with_diff) = (
        comment(&details, None, 1),
        comment(&details, Some(&patch), 1),
    );
    assert!(!with_diff.contains("@e") && !with_diff.contains(['\u{1b}', '\u{202e}']));
    let commits = [details.clone(), details];
    let title = title(&commits);
    let starts = ["Fix ", "Revert ", "Unverified: "];
    assert!(starts.iter().any(|start| title.starts_with(start)) && !title.contains('\n'));
    let texts = [title, body(&commits), message, status, without_diff];
    for text in &texts {
        assert_eq!(ACTIVE.find(text), None, "{text}");
    }
    for text in texts.into_iter().chain([with_diff]) {
        let arena = Arena::new();
        for node in parse_document(&arena, &text, &options).descendants() {
            use NodeValue::*;
            match &node.data.borrow().value {
                Text(words) => assert!(!words.contains("evil"), "{words} in {text}"),
                Document | Paragraph | Heading(_) | List(_) | Item(_) | Strong(_) | SoftBreak => {}
                Code(_) | CodeBlock(_) => {}
                HtmlBlock(html) => assert!(OWN_HTML.is_match(&html.literal), "{text}"),
                other => panic!("{other:?} in {text}"),
            }
        }
    }
}

#[test]
fn no_known_trick_works() {
    for piece in PIECES.split('¦') {
        for options in [[false; 2], [true; 2]] {
            assert_inert(filled(&format!("{piece} evil"), options));
        }
    }
}

#[test]
fn every_limit_holds_and_the_first_and_last_commits_are_told() {
    for unit in ["🦀", "\n.", "@a ", "x"] {
        for options in [[false; 2], [true; 2]] {
            let details = filled(&unit.repeat(7000), options);
            assert!(details.commit_message().len() < 5000);
            let status = details.status_summary();
            assert!(status.chars().count() <= 140 && !status.contains('🦀'));
            let comment = comment(&details, Some(&unit.repeat(5900)), 5);
            assert!(comment.len() < 65_536 && comment.contains("```diff"));
            let commits = vec![details; 5];
            assert!(title(&commits).len() < 195);
            let body = body(&commits);
            assert!(body.len() < 65_536, "{}", body.len());
            assert!(body.contains("## Follow-up 4") && body.contains("do not fit"));
        }
    }
    let body = body(&vec![PullRequestDetails::default(); 2000]);
    assert!((60_000..65_536).contains(&body.len()));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_mixture_of_tricks_works(
        pieces in vec(select(Vec::from_iter(PIECES.split('¦'))), 0..24),
        options: [bool; 2],
    ) {
        assert_inert(filled(&pieces.concat(), options));
    }
}
