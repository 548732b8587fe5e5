//! A secret in a check is refused, and one in its output is not repeated.

use healhost_domain::verdict::{Purpose, Run};
use healhost_domain::{Check, Service};
use healhost_protocol::Exit;

fn check() -> Check {
    let service = Service {
        name: "db".into(),
        run: "true".into(),
        ready: "true".into(),
        timeout_secs: 1,
    };
    Check {
        setup: vec!["true".into()],
        services: vec![service],
        ..Check::default()
    }
}

#[test]
fn a_refusal_names_the_place_in_a_check_and_not_the_secret() {
    type Edit = fn(&mut Check, String);
    let edits: [(Edit, &str); 6] = [
        (|check, text| check.run = text, "the command"),
        (|check, text| check.setup.push(text), "setup command 2"),
        (|check, text| check.build.push(text), "build command 1"),
        (|check, text| check.services[0].run = text, "service db"),
        (|check, text| check.services[0].ready = text, "service db"),
        (
            |check, text| check.env = [("A".into(), text)].into(),
            "variable A",
        ),
    ];
    assert_eq!(check().first_secret(&[]), None);
    for (edit, place) in edits {
        for secret in ["tool --password \\\n Xk4v9Qw2zR", "echo hosts-own-Xk4v"] {
            let mut check = check();
            edit(&mut check, secret.to_owned());
            let clause = check.first_secret(&["hosts-own-Xk4v".into()]).unwrap();
            assert!(
                clause.contains(place) && !clause.contains("Xk4v"),
                "{clause}"
            );
        }
    }
}

#[test]
fn the_password_of_a_database_that_setup_makes_is_no_secret() {
    let mut check = check();
    check.env.insert("PGPASSWORD".into(), "wombat71".into());
    assert!(check.first_secret(&[]).is_some());
    (check.setup).push(r"initdb -D ~/db --pwfile=<(printf '%s\n' wombat71)".into());
    assert_eq!(check.first_secret(&[]), None);
}

#[test]
fn a_reason_does_not_quote_a_secret_from_the_last_line() {
    let key = format!(
        "-----BEGIN PRIVATE KEY-----\n{}\n",
        "k7Qw2Zp9Xm4Rt8Vb".repeat(4)
    );
    let long = format!(
        "{} DB_PASS=\x1b[1m{}",
        "x".repeat(140),
        "k7Qw2Zp9Xm".repeat(4)
    );
    for output in [key, long] {
        let run = Run {
            purpose: Purpose::Check,
            exit: Exit {
                code: Some(1),
                limit: None,
            },
            timeout_secs: 1,
            duration_ms: 1,
            output,
        };
        assert!(run.explain().ends_with("[redacted])"), "{}", run.explain());
    }
}
