//! Which reports are one failure.

use crate::{read, seeded};
use healhost_domain::intake::fingerprint;
use proptest::prelude::*;
use serde_json::{Value, json};

fn of_signal(source_id: &str, repo: &str, more: Value) -> String {
    let mut signal = json!({"source": "webhook:other", "title": "Error", "detail": ""});
    (signal.as_object_mut().unwrap()).extend(more.as_object().unwrap().clone());
    let alert = json!({"incidentId": "", "class": "application", "repo": "", "signals": [signal]});
    fingerprint(source_id, repo, &read(&alert).unwrap())
}

#[test]
fn without_a_key_a_failure_is_the_shape_of_its_title_and_its_innermost_file() {
    let of = |title: &str, file: &str| {
        let detail = format!("  File \"{file}\", line 3, in f");
        of_signal(
            "webhook:a",
            "a/b",
            json!({"title": title, "detail": detail}),
        )
    };
    let first = of("Order 17 failed at 0x3f", "cart.py");
    assert_eq!(first, of("order 9000 FAILED at 0xa1!", "cart.py"));
    assert_ne!(first, of("Order 17 failed at 0x3f", "pay.py"));
    assert_ne!(first, of("Refund 17 failed at 0x3f", "cart.py"));
}

#[test]
fn a_key_groups_whatever_the_title_and_is_never_taken_for_a_title() {
    let of = |more| of_signal("webhook:a", "a/b", more);
    assert_eq!(
        of(json!({"dedupKey": "k"})),
        of(json!({"dedupKey": "k", "title": "Other"}))
    );
    assert_ne!(of(json!({"dedupKey": "error in "})), of(json!({})));
    assert_eq!(of(json!({"dedupKey": ""})), of(json!({})));
}

#[test]
fn a_demo_is_known_by_its_failed_chapters_names_alone() {
    let of = |id: &str, chapters: Value| {
        let demo = json!({"incidentId": id, "class": "demo", "repo": "", "demoChapters": chapters});
        fingerprint("dispatch", "a/b", &read(&demo).unwrap())
    };
    let (first, slow) = (
        of("1", json!([{"name": "Pay"}])),
        json!({"name": "Pay", "failureKind": "timeout"}),
    );
    assert_eq!(
        first,
        of("2", json!([slow, {"name": "Pay", "narrative": "Reworded"}]))
    );
    assert_ne!(first, of("1", json!([{"name": "Sign in"}])));
    assert_ne!(first, of("1", json!([slow])));
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn no_key_reaches_another_source_or_repository(parts in prop::array::uniform6("[a:]{1,2}")) {
        let (ours, theirs) = parts.split_at(3);
        let of = |parts: &[String]| of_signal(&parts[0], &parts[1], json!({"dedupKey": parts[2]}));
        prop_assert_eq!(of(ours) == of(theirs), ours == theirs);
        let moved = [ours[0].clone() + "a", ours[1].clone(), ours[2].clone()];
        prop_assert_ne!(of(ours), of(&moved));
    }
}
