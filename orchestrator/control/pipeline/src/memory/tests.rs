use super::*;
use crate::correlate::scripted::Scripted;
use healhost_domain::watch::OfferState::*;
use healhost_domain::watch::{Incident, IncidentState, Start};
use healhost_ledger::db::REPLAY;
use healhost_staged_heals::{NAME, REPO, Stage, Staged};

/// A repository that is red at the tag `red`, with a fix at `fix` that `main` lacks.
struct Rig {
    ledger: Ledger,
    repo: Scripted,
    _root: tempfile::TempDir,
}

impl Rig {
    fn new(script: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let repo = Scripted::new(&format!(
            "put 'src/a b' bug; git tag red; git checkout -qb fix; put 'src/a b' mended
             git diff --full-index red >{}/a.patch; git checkout -q main; {script}",
            root.path().display()
        ));
        Self {
            ledger: Ledger::open(root.path()).unwrap(),
            repo,
            _root: root,
        }
    }

    fn stage<'a>(&'a self, id: &'a str, revision: &str) -> Staged<'a> {
        self.ledger.stage(id, (REPO, &self.repo.id(revision)), "f")
    }

    /// The heal `a`, which made the fix.
    fn healed(&self) -> Staged<'_> {
        let heal = self.stage("a", "red").fix("mend", "Added the sign");
        heal.keep("mend").heal(&self.repo.id("fix^{tree}"))
    }

    /// What a new heal of `revision` recalls. It is named after that.
    async fn recall(&self, revision: &str) -> Option<Memory> {
        self.stage(revision, revision);
        recall(&self.ledger, revision, &self.repo.at(revision))
            .await
            .unwrap()
    }

    async fn headline(&self, revision: &str) -> String {
        self.recall(revision).await.unwrap().headline()
    }

    fn add_incident(&self, heal: &str, is_resolved: bool, resume: Option<&str>) {
        let incident = Incident {
            retry: None,
            revision_base: None,
            companions: Vec::new(),
            extends: None,
            id: heal.to_owned(),
            head: Default::default(),
            failure: Default::default(),
            key: String::new(),
            state: IncidentState::Lapsed,
            reason: String::new(),
            is_resolved,
            seen_at: 0,
            passed_unchanged: Default::default(),
            was_rerun: false,
            starts: vec![Start {
                heal: heal.to_owned(),
                at: 0,
                is_attempt: true,
                is_forgiven: false,
            }],
            resume: resume.map(str::to_owned),
        };
        let added = self.ledger.amend(NAME, |repo_state, _| {
            repo_state.incidents.push(incident);
            Ok(())
        });
        added.unwrap();
    }
}

const BACK: &str = "a regression: the fix of heal a was merged, and the failure is back";
const MERGED: &str = "seen once before: the fix of heal a was merged";

#[tokio::test]
async fn a_failure_is_a_regression_only_after_the_merge_of_its_fix() {
    let rig =
        Rig::new("put other 1; git tag aside; git merge -qm merge fix; git tag merge; put other 2");
    rig.healed().offer(Merged, Some(&rig.repo.id("merge")));
    let memory = rig.recall("main").await.unwrap();
    assert_eq!((memory.is_regression, &*memory.headline()), (true, BACK));
    let line = ", heal a ended healed; its patch was merged; it changed src/a b. The fixer mend said: Added the sign";
    assert_eq!(&memory.account()[10..], line);
    assert_eq!(rig.headline("aside").await, MERGED);
    assert_eq!(rig.headline("merge").await, MERGED);
}

#[tokio::test]
async fn a_second_attempt_hears_what_failed_and_what_was_declined_but_is_no_regression() {
    let rig = Rig::new("put other 1");
    rig.healed().offer(Declined, None);
    let heal = rig.stage("b", "red").fix("x", "Guessed").gate();
    heal.note("attempt", "still red").end(Outcome::Unverified);
    let memory = rig.recall("main").await.unwrap();
    assert_eq!(
        memory.headline(),
        "seen 2 times before: the patch of heal a was declined"
    );
    let line = "heal b ended unverified. The fixer x said: Guessed. It failed: still red\n";
    assert!(memory.account().contains(line), "{}", memory.account());
}

#[tokio::test]
async fn a_fix_by_hand_is_found_by_its_tree_or_its_change_and_so_is_its_revert() {
    let rig = Rig::new(
        "put other 1; git tag without; git cherry-pick -n fix; put other 2; put other 3; git tag picked
         git checkout -q fix~0; put other 4; git tag same; git revert --no-edit fix >/dev/null; git tag undone",
    );
    rig.healed();
    assert_eq!(
        rig.headline("without").await,
        "seen once before: the patch of heal a was not applied"
    );
    assert_eq!(rig.headline("picked").await, BACK);
    std::fs::remove_file(rig.ledger.root().join("a.patch")).unwrap();
    assert_eq!(rig.headline("same").await, BACK);
    assert!(
        rig.headline("undone")
            .await
            .starts_with("a regression: the fix of heal a was merged and then reverted")
    );
}

#[tokio::test]
async fn a_failure_that_was_seen_green_is_a_regression_unless_it_is_a_flake() {
    let green = "a regression: the check was seen green after heal a, and the failure is back";
    let rig = Rig::new("put other 1; git tag green; put other 2");
    rig.stage("flake", "red").end(Outcome::Flaky);
    rig.add_incident("flake", true, None);
    rig.stage("a", "red").fix("x", "").end(Outcome::NoFix);
    let other = (REPO, &*rig.repo.id("green"));
    rig.ledger.stage("g", other, "").end(Outcome::AlreadyGreen);
    assert!(!rig.recall("fix").await.unwrap().is_regression);
    assert_eq!(rig.headline("main").await, green);
    rig.add_incident("a", true, None);
    assert_eq!(rig.headline("fix~0").await, green);
}

#[tokio::test]
async fn other_failures_replays_and_a_heals_own_patch_are_not_remembered() {
    let rig = Rig::new("put other 1");
    let red = rig.repo.id("red");
    for (id, repo, fingerprint) in [("r", "/elsewhere", "f"), ("g", REPO, "g"), ("n", REPO, "")] {
        rig.ledger
            .stage(id, (repo, &red), fingerprint)
            .end(Outcome::Flaky);
    }
    rig.ledger.stage("nameless", (REPO, &red), "");
    assert!(
        recall(&rig.ledger, "nameless", &rig.repo.at("red"))
            .await
            .unwrap()
            .is_none()
    );
    rig.stage("replay", "red")
        .note(REPLAY, "{}")
        .gate()
        .heal("t");
    rig.stage("void", "red").end(Outcome::Error);
    rig.stage("crashed", "red")
        .fix("x", "")
        .keep("x")
        .end(Outcome::Error);
    rig.add_incident("red", false, Some("crashed"));
    assert!(rig.recall("red").await.is_none());
    rig.stage("resumed", "red")
        .keep("x")
        .heal("t")
        .offer(Approved, None);
    assert!(rig.recall("main").await.is_none());
    rig.add_incident("fix", false, None);
    assert_eq!(
        rig.headline("fix").await,
        "seen once before: the patch of heal resumed is still open"
    );
}
