//! When a failure is surely the environment's.

use crate::{digest, noise, pytest, step};
use healhost_ci_logs::digest::Environment;

const DNS: &str = "socket.gaierror: [Errno -3] Temporary failure in name resolution";

#[test]
fn faults_of_the_environment_are_known_by_kind() {
    for (kind, log) in [
        (
            "network",
            "curl: (6) Could not resolve host: x.test\nmake: *** [Makefile:2: get] Error 6",
        ),
        (
            "network",
            "npm error code EAI_AGAIN\nnpm error syscall getaddrinfo\nnpm error A complete log of this run is in x",
        ),
        (
            "network",
            "WARNING: Retrying (Retry(total=0)) after: Network is unreachable\nERROR: No matching distribution found for x",
        ),
        (
            "network",
            "--- FAIL: TestGet (0.00s)\n    a_test.go:9: dial tcp: lookup x.test: no such host\nFAIL\nFAIL\tshop\t0.01s",
        ),
        ("network", &pytest(&[("test_a", DNS), ("test_b", DNS)])),
        (
            "network",
            &pytest(&[(
                "test_a",
                &format!("{DNS}\n\nassert_same_host = True\n    error: Exception = None"),
            )]),
        ),
        (
            "runner",
            "##[error]The runner has received a shutdown signal.\n##[error]The operation was canceled.",
        ),
        (
            "runner",
            "tar: a.bin: Cannot write: No space left on device",
        ),
        (
            "quota",
            "Error response from daemon: toomanyrequests: You have reached your pull rate limit.",
        ),
        ("quota", "gh: API rate limit exceeded for installation"),
        (
            "permission",
            "remote: Permission to a/b.git denied to bot.\nfatal: unable to access 'x': The requested URL returned error: 403",
        ),
        (
            "missing-secret",
            "##[error]Input required and not supplied: token",
        ),
        (
            "quota",
            &pytest(&[("test_a", "HTTPError: 429 Too Many Requests: https://x.test")]),
        ),
        ("missing-secret", "Error: DEPLOY_TOKEN is not set"),
    ] {
        for log in [noise(99) + log, step("make", log, 1)] {
            let digest = digest(&log);
            assert_eq!(
                digest.class.environment().map(Environment::name),
                Some(kind),
                "{log}"
            );
            let cause = digest.environment_cause().unwrap();
            assert!(log.contains(cause.split_once(": ").unwrap().1), "{cause}");
        }
    }
}

#[test]
fn a_fault_that_may_not_be_the_whole_story_is_not_sure() {
    let curl = "curl: (6) Could not resolve host: x.test";
    for log in [
        pytest(&[(
            "test_a",
            "AssertionError: assert 'Network is unreachable' in ''",
        )]),
        pytest(&[(
            "test_a",
            "ConnectionRefusedError: [Errno 111] Connection refused",
        )]),
        pytest(&[("test_a", DNS), ("test_b", "assert 1 == 2")]),
        pytest(&[("test_a", DNS), ("test_b", "ConnectionError: closed")]),
        pytest(&[("test_a", &format!("{DNS}\n\nE       KeyError: 'fallback'"))]),
        pytest(&[("test_a", &format!("{DNS}\n    get.side_effect = offline"))]),
        format!(
            "{DNS}\nPASSED a\n{}",
            pytest(&[("test_b", "ConnectionError: closed")])
        ),
        "curl: (7) Failed to connect to localhost port 443: Connection refused".to_owned(),
        "warning: Could not resolve host: x.test".to_owned(),
        format!("{curl}; retrying"),
        format!("{curl}\nusing the copy at hand\nwrong total"),
        format!("{curl}\n{}", "  working\n".repeat(99)),
        format!("a.c:3:9: error: 'y' undeclared\n{curl}"),
        "    raise OSError('Network is unreachable')\nOSError: Network is unreachable".to_owned(),
        "sh: 1: ./run.sh: Permission denied".to_owned(),
        pytest(&[("test_a", "shop.AuthError: Bad credentials")]),
        pytest(&[("test_a", "ValueError: over the spending limit")]),
        pytest(&[("test_a", "RuntimeError: JWT_SECRET is required")]),
        "--- FAIL: TestAllow (0.00s)\n    a_test.go:3: API rate limit exceeded\nFAIL".to_owned(),
        step("it", &pytest(&[("test_a", DNS)]), 1) + &step("cc", "a.c:3:9: error: no 'y'", 1),
        step("probe", curl, 0) + &step("make", "", 1),
    ] {
        let digest = digest(&log);
        assert_eq!(digest.environment_cause(), None, "{log}");
        assert_ne!(digest.class.name(), "environment");
    }
}

#[test]
fn a_failure_could_be_the_same_however_it_was_run() {
    let here = digest(&pytest(&[("test_a", "KeyError: '/work/repo/a.json'")]));
    let parallel = "[gw1] [ 50%] FAILED pkg/tests/test_shop.py::test_a\n=== 1 failed in 9.1s ===";
    for there in [
        step("pytest -n2", parallel, 1),
        pytest(&[("test_z", "assert 0"), ("test_a", "OSError: other")]),
        "KeyError: '/home/runner/work/a/a/a.json'".to_owned(),
        "nothing to go by".to_owned(),
    ] {
        let there = digest(&there);
        assert!(here.could_be_same_failure(&there) && there.could_be_same_failure(&here));
    }
    for there in [
        pytest(&[("test_z", "assert 1 == 2")]),
        "sh: 1: pytest: not found".to_owned(),
    ] {
        assert!(!here.could_be_same_failure(&digest(&there)), "{there}");
    }
}

#[test]
fn a_failure_could_be_that_of_any_step_that_failed() {
    let error = "a.c:3:9: error: 'y' undeclared";
    let ci = digest(&(step("lint", "b.py:1:1: F401 unused os", 1) + &step("make", error, 2)));
    assert!(ci.could_be_same_failure(&digest(error)) && digest(error).could_be_same_failure(&ci));
    assert!(!ci.could_be_same_failure(&digest("KeyError: 'total'")));
}
