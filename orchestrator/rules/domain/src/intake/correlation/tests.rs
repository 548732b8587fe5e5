use super::*;
use crate::intake::{Chapter, Signal, SuspectRef};
use proptest::prelude::*;

const NOW: i64 = 1_800_000_000;
const DAY: i64 = 24 * HOUR;
const PATHS: &str = "src/shop/cart.py src/shop/views.py src/shop/utils.py src/shop/api.py \
    tools/api.py README.md web/src/cart.js web/src/index.js web/app/(shop)/[id]/page.tsx \
    internal/cart/cart.go server.go main.go src/cart.rs src/option.rs app/models/cart.rb bin/deploy \
    src/main/java/com/acme/Cart.java src/main/java/com/acme/util/Strings.java \
    src/main/kotlin/billing/Tax.kt src/shop/requests/models.py six.py";
const TRACE: &str = "Traceback (most recent call last):
  File \"/app/src/shop/views.py\", line 9, in show
  File \"/app/src/shop/cart.py\", line 3, in total
  File \"/usr/lib/python3.11/email/utils.py\", line 1, in parse
ValueError: no date";

fn id(place: usize) -> String {
    format!("{:x}", place + 10).repeat(40)
}

/// Commits from the tip back, each with its age and file, on a root that added everything.
fn history(changes: &[(i64, &str)]) -> History {
    let paths: Vec<_> = PATHS.split(' ').map(str::to_owned).collect();
    let commit = |(place, (age, file)): (usize, &(i64, &str))| Commit {
        id: id(place),
        parent: Some(id(place + 1)),
        time: NOW - age,
        files: vec![(*file).to_owned()],
    };
    let mut commits: Vec<_> = changes.iter().enumerate().map(commit).collect();
    commits.push(Commit {
        id: id(changes.len()),
        parent: None,
        time: commits.last().map_or(NOW, |last| last.time) - 1,
        files: paths.clone(),
    });
    History::new(commits, paths)
}

fn report(detail: &str) -> Document {
    let detail = detail.to_owned();
    let signals = vec![Signal {
        detail,
        ..Signal::default()
    }];
    Document {
        signals,
        ..Document::default()
    }
}

fn first_seen(time: &str) -> Document {
    let mut document = report(TRACE);
    document.signals[0].first_seen = Some(time.to_owned());
    document
}

fn ago(seconds: i64) -> String {
    jiff::Timestamp::from_second(NOW - seconds)
        .unwrap()
        .to_string()
}

fn files(text: &str) -> String {
    history(&[])
        .correlate(&report(text), NOW)
        .suspect_files
        .join(" ")
}

#[test]
fn each_languages_frames_give_the_repositorys_files_from_the_innermost_out() {
    for (text, expected) in [
        (TRACE, "src/shop/cart.py src/shop/views.py"),
        (
            &TRACE.replace('\n', " "),
            "src/shop/cart.py src/shop/views.py",
        ),
        (
            &serde_json::json!({ "stack": TRACE }).to_string(),
            "src/shop/cart.py src/shop/views.py",
        ),
        (r#"File "C:\srv\tools\api.py", line 2"#, "tools/api.py"),
        (
            r#"File "/venv/lib/python3.12/site-packages/shop/api.py", line 2"#,
            "src/shop/api.py",
        ),
        (
            "TypeError: x\n    at total (/usr/src/app/src/cart.js:3:9)\n    at file:///app/src/index.js:1:1",
            "web/src/cart.js web/src/index.js",
        ),
        (
            "at total (webpack://shop/./src/cart.js?a1b2:3:9)",
            "web/src/cart.js",
        ),
        (
            "total@https://shop.invalid:8443/assets/cart.js?v=2:3:9",
            "web/src/cart.js",
        ),
        (
            "at Page (webpack-internal:///(rsc)/./app/(shop)/[id]/page.tsx:4:1)",
            "web/app/(shop)/[id]/page.tsx",
        ),
        (
            "panic({0x1})\n\t/usr/local/go/src/runtime/panic.go:770 +0x132\ncart.Total()\n\t\
             github.com/acme/shop/internal/cart/cart.go:12 +0x1d\nmain.main()\n\t/go/src/shop/main.go:5",
            "internal/cart/cart.go main.go",
        ),
        (
            "thread 'main' panicked at src/cart.rs:2:5:\n  at ./src/option.rs:9:1",
            "src/cart.rs src/option.rs",
        ),
        (
            "E: x\n\tat app//com.acme.Cart$Line.<init>(Cart.java:4)\nCaused by: F\n\t\
             at com.acme.util.Strings.cut(Strings.java:9)",
            "src/main/java/com/acme/util/Strings.java src/main/java/com/acme/Cart.java",
        ),
        (
            "at com.acme.billing.TaxKt.rate(Tax.kt:3)",
            "src/main/kotlin/billing/Tax.kt",
        ),
        (
            "/srv/app/models/cart.rb:3:in 'total'\n\tfrom bin/deploy:4:in '<main>'",
            "app/models/cart.rb bin/deploy",
        ),
        (
            "Traceback (most recent call last):\n\t1: from bin/deploy:4:in `<main>'\napp/models/cart.rb:3:in `/'",
            "app/models/cart.rb bin/deploy",
        ),
        (
            "/opt/shop/bin/deploy: line 7: x: unbound variable",
            "bin/deploy",
        ),
        ("\tgithub.com/acme/shop/main.go:5 +0x1d", "main.go"),
        ("failed in cart.py:3", "src/shop/cart.py"),
    ] {
        assert_eq!(files(text), expected, "{text}");
    }
}

#[test]
fn a_librarys_frame_and_an_ambiguous_one_name_no_file() {
    for text in [
        r#"File "/venv/lib/python3.12/site-packages/django/db/utils.py", line 2"#,
        r#"File "/usr/lib/python3/dist-packages/requests/models.py", line 2"#,
        r#"File "/venv/lib/python3.12/site-packages/six.py", line 2"#,
        r#"File "/usr/local/lib/python3.12/email/utils.py", line 2"#,
        r#"File "django/db/utils.py", line 2"#,
        r#"File "urllib3/packages/six.py", line 2"#,
        r#"File "/app/api.py", line 2"#,
        "at next (/app/node_modules/express/src/index.js:1:2)",
        "\t/usr/local/go/src/net/http/server.go:2166 +0x29",
        "\tnet/http/server.go:2166 +0x29",
        "\tgoogle.golang.org/grpc@v1.60.0/server.go:1 +0x29",
        "at /rustc/0123abc/library/core/src/option.rs:9:1",
        "at /home/u/.cargo/registry/src/index/x-1.0.0/src/cart.rs:9:1",
        "at com.google.util.Strings.cut(Strings.java:9)",
        "/usr/local/bundle/gems/spree-4.0/app/models/cart.rb:3:in 'total'",
    ] {
        assert!(innermost_file(text).is_some(), "{text}");
        assert_eq!(files(text), "", "{text}");
    }
}

#[test]
fn the_innermost_file_is_as_it_was_written_and_is_never_a_host_or_a_time() {
    assert_eq!(
        innermost_file(TRACE).unwrap(),
        "/usr/lib/python3.11/email/utils.py"
    );
    assert_eq!(innermost_file("at a.B.c(B.java:1)").unwrap(), "B.java");
    assert_eq!(
        innermost_file("db.invalid:5432 and https://get.sh:443 at 12:30:01"),
        None
    );
}

#[test]
fn a_fresh_change_to_the_innermost_file_is_certain_whatever_else_changed() {
    let history = history(&[
        (60, "README.md"),
        (1200, "src/shop/cart.py"),
        (1300, "main.go"),
    ]);
    let expected = Correlation {
        suspect_files: vec!["src/shop/cart.py".into(), "src/shop/views.py".into()],
        range: Some((id(2), id(1))),
        confidence: 1.0,
        grounds: "bbbbbbbbbb was committed 20 minutes before it first appeared, and changed the \
                  file of its innermost frame"
            .into(),
    };
    assert_eq!(history.correlate(&report(TRACE), NOW), expected);
    let narrative = Some(TRACE.to_owned());
    let demo_chapters = vec![Chapter {
        narrative,
        ..Chapter::default()
    }];
    let demo = Document {
        demo_chapters,
        ..Document::default()
    };
    assert_eq!(history.correlate(&demo, NOW), expected);
}

#[test]
fn confidence_falls_with_age_and_with_depth() {
    let of = |age, file| {
        history(&[(age, file)])
            .correlate(&report(TRACE), NOW)
            .confidence
    };
    assert_eq!(of(HOUR + 2 * DAY, "src/shop/cart.py"), 0.5);
    assert_eq!(of(30 * DAY, "src/shop/cart.py"), 0.0);
    assert_eq!(of(60, "src/shop/views.py"), 0.7);
    assert_eq!(of(60, "src/shop/utils.py"), NO_OVERLAP);
}

#[test]
fn timing_alone_gives_a_range_but_no_escalation_whatever_the_sender_claims() {
    let mut document = report("it is slow");
    document.suspect_files = vec!["main.go".into()];
    document.suspect_ref = Some(SuspectRef {
        confidence: Some(1.0),
        ..SuspectRef::default()
    });
    let found = history(&[(60, "main.go")]).correlate(&document, NOW);
    assert_eq!(
        (found.confidence, found.range),
        (NO_OVERLAP, Some((id(1), id(0))))
    );
    assert_eq!(found.suspect_files, ["main.go"]);
    assert_eq!(history(&[]).correlate(&report(TRACE), NOW).confidence, 0.0);
}

#[test]
fn a_commit_after_the_first_appearance_is_no_suspect_and_no_sender_can_postdate_that() {
    let history = history(&[(HOUR, "src/shop/cart.py")]);
    let of = |time: &str, received| history.correlate(&first_seen(time), received).confidence;
    assert_eq!(of(&ago(HOUR + SKEW), NOW), 1.0);
    assert_eq!(of(&ago(HOUR + SKEW + 1), NOW), 0.0);
    assert_eq!(of(&ago(0), NOW - 2 * HOUR), 0.0);
    assert_eq!(
        [of("yesterday", NOW), of("0001-01-01T00:00:00Z", NOW)],
        [1.0; 2]
    );
}

#[test]
fn a_commit_counts_from_its_deployment_until_it_is_rolled_back() {
    let of = |deployments: &[(usize, i64)]| {
        let deployments = deployments.iter().map(|&(place, age)| Deployment {
            place,
            time: NOW - age,
        });
        let history = history(&[(9 * DAY, "main.go"), (10 * DAY, "src/shop/cart.py")]);
        history
            .with_deployments(deployments.collect())
            .correlate(&report(TRACE), NOW)
            .confidence
    };
    assert_eq!(of(&[(0, 600), (2, 11 * DAY)]), 1.0);
    assert_eq!(of(&[(0, -SKEW)]), 1.0);
    assert_eq!(of(&[(0, 600), (1, 10 * DAY)]), NO_OVERLAP);
    assert_eq!([of(&[]), of(&[(2, 600)]), of(&[(0, -HOUR)])], [0.0; 3]);
    assert_eq!(of(&[(2, 300), (0, 600)]), 0.0);
}

#[test]
fn a_release_that_is_known_bounds_the_range() {
    let history = history(&[(60, "src/shop/cart.py"), (90, "src/shop/cart.py")]);
    let history = history.with_tags([("v1.2".to_owned(), 1)]);
    let range = |release: &str| {
        let mut document = report(TRACE);
        document.signals[0].release = Some(release.to_owned());
        history.correlate(&document, NOW).range.unwrap()
    };
    for release in [&id(1), "BBBBBBB", "v1.2", "shop@1.2+7", "shop@9+bbbbbbb"] {
        assert_eq!(range(release), (id(2), id(1)), "{release}");
    }
    for release in ["", "b", "v9"] {
        assert_eq!(range(release), (id(2), id(0)), "{release}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn no_text_gives_a_path_from_outside_or_a_confidence_without_a_frame(
        text in r#"(File "|", line 1|at |\(|\)|:1|: line 2|://|/|\\|\.\./|@|é|\n|\{"|src|shop|cart\.py|a\.B\.c|Tax\.kt|site-packages/){0,14}"#,
        received_at in prop_oneof![Just(NOW), Just(i64::MIN), Just(i64::MAX)],
    ) {
        let found = history(&[(60, "src/shop/cart.py")]).correlate(&report(&text), received_at);
        prop_assert!((0.0..=1.0).contains(&found.confidence));
        prop_assert!(found.confidence < MIN_CONFIDENCE || text.contains("cart.py"));
        prop_assert!(found.suspect_files.iter().all(|file| PATHS.split(' ').any(|it| it == file)));
    }

    #[test]
    fn a_file_is_found_wherever_the_repository_was_deployed(
        paths in prop::collection::btree_set("([ab]/){0,3}[ab]\\.py", 1..12),
        root in "(/[xy]){0,3}",
    ) {
        let history = History::new(Vec::new(), paths.iter().cloned().collect());
        for path in paths {
            let found = history.correlate(&report(&format!("{root}/{path}:1")), NOW);
            prop_assert_eq!(found.suspect_files, [path]);
        }
    }
}
