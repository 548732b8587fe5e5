//! The day's report, and its pull request.

use crate::world::{HOUR, World};
use healhost_domain::triage::{Entry, PULL_REQUEST_BYTES, Section};
use healhost_domain::watch::OfferState::*;

#[test]
fn a_red_check_is_one_entry_until_it_has_a_fix_or_is_green() {
    let mut world = World::default();
    world.red("main", "m0", "f");
    world.fail().unwrap();
    world.red("main", "m1", "f");
    world.red("topic", "t", "g");
    let id = world.heal("x").unwrap();
    world.alert("h");
    let left = |world: &World, since| {
        let entries = world.repo_state.unhealed_checks(since).into_iter();
        entries
            .map(|it| format!("{} {} {}", it.title, it.count, it.reason))
            .collect::<Vec<_>>()
    };
    assert_eq!(left(&world, 0), ["tests on main 2 no-fix: "]);
    world.decide(&id, false).unwrap();
    world.green("main", "m2");
    assert_eq!(left(&world, 0), ["tests on topic 1 its patch is declined"]);
    assert_eq!(left(&world, HOUR), [""; 0]);
}

#[test]
fn a_report_fits_a_pull_request_and_makes_a_forge_do_nothing() {
    let hostile = "` @root fixes #1 https://a.test\n# <img src=x> ".repeat(20);
    let entry = Entry {
        source: hostile.clone(),
        title: hostile.clone(),
        url: Some(hostile.clone()),
        suspect_files: vec![hostile.clone(); 9],
        range: Some((hostile.clone(), hostile.clone())),
        confidence: Some(0.5),
        reason: hostile.clone(),
        ..Entry::default()
    };
    let section = Section {
        entries: vec![entry; 60],
        dropped: [(hostile, 7)].into(),
        ..Section::default()
    };
    let text = section.markdown(PULL_REQUEST_BYTES);
    assert!(text.len() < PULL_REQUEST_BYTES + 100 && text.ends_with("on the host.\n"));
    assert!(text.starts_with("7 signals"));
    for trigger in ["@root", "#1", "://", "\n#"] {
        assert!(!text.contains(trigger), "{trigger}");
    }
    assert!(
        text.split('`')
            .step_by(2)
            .all(|outside| !outside.contains('<'))
    );
}

#[test]
fn a_report_is_published_only_by_a_persons_word_or_the_repositorys_mode() {
    let mut repo_state = World::default().repo_state;
    let state = |repo_state: &healhost_domain::watch::RepoState, day| {
        repo_state.triage_report(day).unwrap().state
    };
    repo_state.post_triage_report("1", false);
    repo_state.post_triage_report("1", false);
    assert_eq!(
        (state(&repo_state, "1"), repo_state.poll.notices.len()),
        (Awaiting, 1)
    );
    assert!(repo_state.move_triage_report("1", Pushed, "").is_err());
    repo_state.post_triage_report("2", true);
    assert_eq!(
        [state(&repo_state, "1"), state(&repo_state, "2")],
        [Superseded, Approved]
    );
    repo_state.post_triage_report("2", false);
    assert_eq!(state(&repo_state, "2"), Awaiting);

    repo_state
        .decide_triage_report("2", true, "root", None)
        .unwrap();
    repo_state.post_triage_report("2", false);
    assert_eq!(state(&repo_state, "2"), Approved);
    let mut restored = repo_state.clone();
    restored.doubt_approvals();
    assert_eq!(restored.triage_report("2"), None);
    repo_state.triage_report_mut("2").unwrap().commit = Some(Default::default());
    assert!(
        repo_state
            .decide_triage_report("2", false, "root", None)
            .is_err()
    );
}
