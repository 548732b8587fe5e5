//! Whether a failure has come and gone before, with no change to the code.

use super::Ledger;
use healhost_base::Result;
use healhost_ci_logs::digest::Digest;

/// The kind of event that says why a heal gave up its layer for a new one.
pub const REBUILD: &str = "rebuild";

/// The fingerprint and the output of each failure of repository `?1` that did not repeat, newest
/// first. The subjects are those whose `tree` is exactly what ran. A run on a layer that was then
/// rebuilt (`?2`) had other dependencies.
const FLAKES: &str = "
    WITH own AS (
        SELECT heals.rowid AS place, outcome, runs.tree, green, excerpt, other_check,
               iif(other_check IS NULL, fingerprint, NULL) AS fingerprint,
               coalesce(other_check, incident -> 'check') AS measure
        FROM heals JOIN vms ON vms.heal = heals.id JOIN runs ON runs.vm = vms.id
        WHERE repo = ?1
          AND subject IN ('base', 'patch', 'base-tests', 'added-tests', 'probe', 'merge')
          AND NOT EXISTS (SELECT 1 FROM events WHERE events.heal = heals.id
                          AND kind = ?2 AND events.at > vms.started_at))
    SELECT fingerprint, excerpt, place FROM own
    WHERE NOT green AND (outcome = 'flaky' AND other_check IS NULL
                         OR (tree, measure) IN (SELECT tree, measure FROM own WHERE green))
    UNION
    SELECT fingerprint, coalesce(detail, ''), heals.rowid
    FROM heals LEFT JOIN events ON events.heal = heals.id AND kind = 'ci'
    WHERE repo = ?1 AND outcome = 'flaky'
    ORDER BY 3 DESC LIMIT 500";

impl Ledger {
    /// Whether `failure`, or any one of its failed tests, was seen in a heal of `repo` that ended
    /// `flaky`, or on a tree that the same check also found green.
    ///
    /// Tests are compared by name, since a flaky test's message often varies. Where it cannot be
    /// sure it says yes, which only costs more runs.
    pub fn has_flaked(&self, repo: &str, failure: &Digest) -> Result<bool> {
        let flakes: Vec<(Option<String>, String)> =
            self.select(FLAKES, [repo, REBUILD], |row| {
                Ok((row.get(0)?, row.get(1)?))
            })?;
        let tests = failure.tests.failed();
        Ok(flakes.iter().any(|(fingerprint, output)| {
            let earlier = Digest::of(output.as_bytes(), output.len().max(1));
            // An excerpt may have lost the lines by which a runner's output is recognised.
            let names = match &earlier.tests.failed()[..] {
                [] => output.clone(),
                names => names.join("\n"),
            };
            fingerprint.as_ref() == Some(&failure.fingerprint)
                || earlier.fingerprint == failure.fingerprint
                || tests.iter().any(|test| mentions(&names, test))
        }))
    }
}

/// Whether `text` has the test's last name as a whole word. Its path and its parameters are left
/// out, since a report and the console spell them differently.
fn mentions(text: &str, test: &str) -> bool {
    let path = test.split(['[', '(']).next().unwrap_or(test);
    let mut parts = path.rsplit([':', '.', '/', '>', '›', '#']).map(str::trim);
    let name = parts.find(|part| !part.is_empty()).unwrap_or(test);
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    (text.match_indices(name)).any(|(at, _)| {
        !text[..at].ends_with(is_word) && !text[at + name.len()..].starts_with(is_word)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{RunRecord, VmRecord};
    use healhost_domain::Outcome;

    use healhost_domain::State;

    const REPO: &str = "/shop";

    fn log(test: &str, message: &str) -> String {
        format!(
            "=== test session starts ===\ncollected 2 items\n\ntests/test_cart.py F. [100%]\n\n\
             === short test summary info ===\nFAILED tests/test_cart.py::{test} - {message}\n\
             === 1 failed, 1 passed in 0.02s ===\n"
        )
    }

    fn failure(test: &str) -> Digest {
        Digest::of(log(test, "KeyError: 'new'").as_bytes(), 4000)
    }

    /// Records a run that is green, or else in which `failed` failed.
    fn run(ledger: &Ledger, heal: &str, tree: &str, failed: Option<&str>) {
        let vm = VmRecord {
            id: healhost_base::random_id().unwrap(),
            role: "verify".into(),
            vmm: "qemu".into(),
            worker: None,
            start: "restore".into(),
            ready_ms: 1,
            started_at: None,
            ended_at: None,
        };
        ledger.add_vm(heal, &vm).unwrap();
        let run = RunRecord {
            vm: vm.id,
            subject: "base".into(),
            tree: tree.into(),
            green: failed.is_none(),
            excerpt: failed.map_or(String::new(), |test| log(test, "assert 3 == 4")),
            ..RunRecord::default()
        };
        ledger.add_run(&run).unwrap();
    }

    fn admit(ledger: &Ledger, id: &str, fingerprint: &str) {
        let spec = healhost_domain::HealSpec {
            repo: REPO.into(),
            base: "1".into(),
            check: Default::default(),
            image: "default".into(),
        };
        ledger.admit(id, &spec).unwrap();
        ledger.name_failure(id, "test", fingerprint).unwrap();
        for state in [State::Prepare, State::Reproduce] {
            ledger.enter(id, state, "").unwrap();
        }
    }

    #[test]
    fn a_test_of_a_flaky_heal_is_known_again_under_another_message() {
        let root = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(root.path()).unwrap();
        admit(&ledger, "a", &failure("test_same").fingerprint);
        ledger
            .note("a", "ci", &log("test_total", "TimeoutError"))
            .unwrap();
        assert!(!ledger.has_flaked(REPO, &failure("test_total")).unwrap());
        ledger.finish("a", Outcome::Flaky, "", None).unwrap();
        for (repo, test, has_flaked) in [
            (REPO, "test_total", true),
            (REPO, "test_same", true),
            (REPO, "test_tot", false),
            ("/other", "test_total", false),
        ] {
            let found = ledger.has_flaked(repo, &failure(test)).unwrap();
            assert_eq!(found, has_flaked, "{repo} {test}");
        }
    }

    #[test]
    fn the_tests_that_a_heal_found_red_on_its_base_are_listed() {
        let root = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(root.path()).unwrap();
        for (id, failed) in [("a", Some("test_total")), ("b", None)] {
            admit(&ledger, id, "f");
            run(&ledger, id, "tree", failed);
            ledger.finish(id, Outcome::Flaky, "", None).unwrap();
        }
        let found = ledger.failed_tests(jiff::Timestamp::UNIX_EPOCH).unwrap();
        let [found] = &found[..] else {
            panic!("{found:?}")
        };
        assert_eq!(found.names, ["tests/test_cart.py::test_total"]);
        assert!(found.is_flake && found.repo == REPO);
    }

    #[test]
    fn a_tree_that_was_both_red_and_green_has_flaked_but_one_that_a_patch_mended_has_not() {
        let root = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(root.path()).unwrap();
        admit(&ledger, "a", "f");
        run(&ledger, "a", "broken", Some("test_total"));
        run(&ledger, "a", "mended", None);
        assert!(!ledger.has_flaked(REPO, &failure("test_total")).unwrap());
        admit(&ledger, "b", "g");
        run(&ledger, "b", "broken", None);
        assert!(ledger.has_flaked(REPO, &failure("test_total")).unwrap());
        assert!(!ledger.has_flaked(REPO, &failure("test_tax")).unwrap());
    }
}
