use super::scripted::Scripted;
use super::*;
use healhost_domain::intake::correlation::Correlation;
use healhost_domain::intake::{Document, Signal};

const NOW: i64 = 9_000_000;

fn correlate(history: &History, release: &str) -> Correlation {
    let signals = vec![Signal {
        detail: r#"File "/app/src/a cart.py", line 1"#.into(),
        release: Some(release.to_owned()),
        ..Signal::default()
    }];
    history.correlate(
        &Document {
            signals,
            ..Document::default()
        },
        NOW,
    )
}

/// The cart changed long ago, and then something else did.
fn old_change(more: &str) -> Scripted {
    Scripted::new(&format!(
        "at 1000; put 'src/a cart.py' 1; put 'src/a cart.py' 2; put other 1; {more}"
    ))
}

#[tokio::test]
async fn a_merge_brings_its_branchs_files_at_its_own_time() {
    let repo = old_change(
        "git tag v1; git checkout -qb side; put 'src/a cart.py' 3; put :odd 1; git checkout -q main
         at 8999000; git merge -q --no-ff -m merge side; git commit -q --allow-empty -m none; put other 2",
    );
    let history = history(&repo.at("main"), None, None).await.unwrap();
    let found = correlate(&history, "");
    assert_eq!(
        (found.confidence, found.range),
        (1.0, Some((repo.id("v1"), repo.id("main~2"))))
    );
    assert_eq!(found.suspect_files, ["src/a cart.py"]);
    assert_eq!(correlate(&history, "shop@1").confidence, 0.0);
}

#[tokio::test]
async fn a_matching_tag_ships_what_its_branch_holds_of_the_line() {
    let repo = old_change(
        "git checkout -qb release; put version 1; at 8999000; git tag -am x live/2
         git tag -am x file main:other; git checkout -q main; put 'src/a cart.py' 3; git tag -am x draft",
    );
    let confidence = async |pattern: &str| {
        let table = toml::from_str(&format!("name = 'a/b'\ndeploy_tags = '{pattern}'")).unwrap();
        let found = correlate(
            &history(&repo.at("main"), Some(&table), None).await.unwrap(),
            "",
        );
        (found.confidence, found.range)
    };
    assert_eq!(
        confidence("live/*").await,
        (1.0, Some((repo.id("main~3"), repo.id("main~2"))))
    );
    assert_eq!(confidence("v*").await, (0.0, None));
}

#[tokio::test]
async fn the_oldest_of_a_cut_list_of_deployments_does_not_make_old_commits_new() {
    let repo = old_change("");
    for (is_truncated, expected) in [(false, 1.0), (true, 0.0)] {
        let shipped = vec![("1".repeat(40), NOW), (repo.id("main"), NOW - 60)];
        let history = read(
            &repo.at("main"),
            None,
            Some(Deployments {
                shipped,
                is_truncated,
            }),
        )
        .await;
        assert_eq!(correlate(&history.unwrap(), "").confidence, expected);
    }
}

#[tokio::test]
async fn output_without_end_is_cut() {
    let endless = Git::nowhere().args([
        "-c",
        "alias.x=!yes $(printf %099999d 0) | tr '\\n' '\\0'",
        "x",
    ]);
    let mut bytes = 0;
    for_each_field(endless, |field| bytes += field.len())
        .await
        .unwrap();
    assert!(
        (MAX_LISTING_BYTES / 2..MAX_LISTING_BYTES).contains(&bytes),
        "{bytes}"
    );
}
