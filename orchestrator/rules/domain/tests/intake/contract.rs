//! Reading incident/v1, signals/v1 and a dispatch.

use crate::{fullest, read, seeded, strings};
use healhost_domain::intake::{Dispatch, Document, Signal, json as lenient};
use proptest::prelude::*;
use serde_json::{Value, json};

#[test]
fn caps_count_characters_and_one_more_is_refused_in_every_field() {
    let whole = read(&fullest("😀", 50)).unwrap();
    assert_eq!((whole.signals.len(), whole.ci_failures.len()), (50, 20));
    let document = fullest("😀", 1);
    for (pointer, text) in strings(&document, String::new()) {
        let mut longer = document.clone();
        *longer.pointer_mut(&pointer).unwrap() = json!(format!("{text}x"));
        assert!(read(&longer).is_err(), "{pointer}");
    }
    for list in ["signals", "ciFailures", "demoChapters", "suspectFiles"] {
        let mut longer = fullest("a", 50);
        let items = longer[list].as_array_mut().unwrap();
        items.push(items[0].clone());
        assert!(
            read(&longer)
                .unwrap_err()
                .starts_with(&format!("{list} has over"))
        );
    }
}

#[test]
fn json_is_decoded_by_its_byte_order_mark_and_invalid_utf8_is_refused() {
    let wide = "\u{feff}\"é\"".encode_utf16().flat_map(u16::to_le_bytes);
    assert_eq!(
        lenient::parse::<String>(&Vec::from_iter(wide)).unwrap(),
        "é"
    );
    assert!(lenient::parse::<String>(b"\xef\xbb\xbf\"\xff\"").is_err());
}

#[test]
fn half_a_surrogate_pair_is_read_and_depth_is_bounded_outside_strings() {
    let text = |json: &str| lenient::parse::<String>(json.as_bytes()).unwrap();
    assert_eq!(
        text(r#""a\ud83d\ud83d\ude00\ude00\\ud83d""#),
        "a\u{fffd}😀\u{fffd}\\ud83d"
    );
    assert_eq!(
        text(&format!("\u{feff}\"\\\"{}\"", "[".repeat(99))).len(),
        100
    );
    let nested =
        |depth| lenient::parse::<Value>(("[".repeat(depth) + &"]".repeat(depth)).as_bytes());
    assert!(nested(lenient::MAX_DEPTH).is_ok());
    assert!(
        nested(lenient::MAX_DEPTH + 1)
            .unwrap_err()
            .contains("nested")
    );
}

#[test]
fn a_dispatch_ignores_what_is_around_its_incident_and_joins_its_signals() {
    let signal = json!({"source": "s", "title": "t", "detail": "d", "dedupKey": "k"});
    let mut body = json!({
        "run": "self-heal-pr", "trigger": {"job_id": "test"}, "notify": {"emails": []},
        "github": {"repo": "a/b", "sha": "c", "ref": "refs/heads/main", "installation_id": 1},
        "inputs": {"incident": fullest("a", 49), "signals": [signal, signal], "firedAt": 1},
    });
    let parse = |body: &Value| Dispatch::parse(body.to_string().as_bytes());
    let signals = parse(&body).unwrap().incident.signals;
    assert_eq!(
        (signals.len(), signals[49].dedup_key.as_deref()),
        (50, Some("k"))
    );
    body["inputs"]["signals"][1]["dedupKey"] = json!("k".repeat(201));
    assert!(
        parse(&body)
            .unwrap_err()
            .contains("signals[1], dedupKey is over 200")
    );
    body["github"]["installation_id"] = json!(0);
    assert!(parse(&body).unwrap_err().contains("positive"));
    let wrapped = json!({"signals": [signal]}).to_string();
    assert_eq!(Signal::parse_all(wrapped.as_bytes()).unwrap().len(), 1);
}

#[test]
fn only_a_chapter_that_failed_an_assertion_is_healed() {
    let excuse = |chapters: Value| {
        let demo = json!({"incidentId": "", "class": "demo", "repo": "", "demoChapters": chapters});
        read(&demo).unwrap().why_never_healed().is_some()
    };
    let of = |kind| json!({"name": "Pay", "failureKind": kind});
    assert!(excuse(json!([])) && excuse(json!([of("timeout"), of("infra"), of("unparseable")])));
    assert!(excuse(json!([{"name": "Pay", "failedRuns": 0}])));
    assert!(!excuse(json!([of("infra"), of("assertion")])) && !excuse(json!([{"name": "Pay"}])));
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn whatever_is_json_already_is_read_as_it_is(text in r#"(\\u[dD][89cC]00|\\u0041|\\\\|\\"|\[|é|u|\\){0,8}"#) {
        let json = format!("[\"{text}\"]");
        let mended = lenient::parse::<Value>(json.as_bytes());
        if let Ok(strict) = serde_json::from_str::<Value>(&json) {
            prop_assert_eq!(mended, Ok(strict));
        }
    }

    #[test]
    fn a_damaged_document_is_read_or_refused_in_one_line(at in any::<prop::sample::Index>(), byte in any::<u8>()) {
        let mut bytes = br#"{"incidentId":"\ud83d\n","class":"ci","repo":"","repro":{"kind":"none"}}"#.to_vec();
        *at.get_mut(&mut bytes) = byte;
        match Document::parse(&bytes) {
            Ok(document) => prop_assert_eq!(read(&json!(document)), Ok(document)),
            Err(why) => prop_assert!(!why.is_empty() && !why.contains(char::is_control)),
        }
    }
}
