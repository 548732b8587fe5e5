//! GitHub's deployments.

use crate::rig::{Rig, refusal};

#[tokio::test]
async fn only_what_succeeded_in_the_environment_counts_from_the_start_of_its_rollout() {
    let rig = Rig::github();
    let (github, [a, b, c]) = (rig.server.github(), ["a", "b", "c"].map(|id| id.repeat(40)));
    let live = "live & eu";
    github.deploy(&rig.repo, &a, live, &[("success", 10), ("inactive", 40)]);
    github.deploy(
        &rig.repo,
        &b,
        live,
        &[
            ("waiting", 15),
            ("queued", 20),
            ("in_progress", 30),
            ("success", 40),
        ],
    );
    github.deploy(&rig.repo, &c, live, &[("in_progress", 50), ("failure", 60)]);
    github.deploy(&rig.repo, &c, "staging", &[("success", 70)]);
    let found = rig.forge.deployments(&rig.repo, live).await.unwrap();
    assert_eq!(
        (found.shipped, found.is_truncated),
        (vec![(b, 30), (a, 10)], false)
    );

    (0..25).for_each(|time| github.deploy(&rig.repo, &c, live, &[("success", 100 + time)]));
    let found = rig.forge.deployments(&rig.repo, live).await.unwrap();
    assert_eq!(
        (found.shipped.len(), found.shipped[0].1, found.is_truncated),
        (20, 124, true)
    );
}

#[tokio::test]
async fn an_app_without_the_permission_reads_all_else_and_is_told_what_to_grant() {
    let rig = Rig::app();
    rig.forge.repository(&rig.repo).await.unwrap();
    let why = refusal(rig.forge.deployments(&rig.repo, "live").await);
    assert!(
        why.contains("grant the permission \"Deployments: read\""),
        "{why}"
    );

    rig.server
        .github()
        .set_permission("deployments", Some("read"));
    std::fs::remove_dir_all(rig.cache()).unwrap();
    rig.server
        .github()
        .deploy(&rig.repo, &rig.main(), "live", &[("success", 1)]);
    let found = rig.next().deployments(&rig.repo, "live").await.unwrap();
    assert_eq!(found.shipped, [(rig.main(), 1)]);
}
