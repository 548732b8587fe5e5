//! Recording, writing, reading and comparing, taken together.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::compare;
use super::file::Recorded;
use super::shape::Shape;

fn record(body: &Value, maps: &[String]) -> Recorded {
    let shape = Shape::of(Some(body), maps).unwrap();
    Recorded { status: 200, shape }
}

fn written(lines: &str) -> Result<Recorded, String> {
    let text = format!("\u{feff}{{\"contract\": 1,\r\n\"status\": 200, \"shape\": {{{lines}}}}}");
    Recorded::parse(text.replace('\'', "\"").as_bytes())
}

#[test]
fn a_contract_may_be_saved_as_utf16() {
    let text = record(&json!({"é": 1}), &[]).to_text();
    let wide = Vec::from_iter(
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_be_bytes),
    );
    assert_eq!(Recorded::parse(&wide).unwrap().to_text(), text);
}

fn breaches(recorded: &Recorded, body: &Value, strict: bool) -> String {
    let found = compare::breaches(&recorded.shape, Some(body), strict).into_iter();
    let lines: Vec<_> = found.map(|(path, why)| format!("{path} {why}")).collect();
    lines.join("; ")
}

#[test]
fn the_file_has_one_sorted_line_for_each_path_and_no_values() {
    let body = json!({
        "rows": [{"note": null, "n": 1}, {"note": "x", "n": 1.5, "a.b": true}, 7],
        "users": {"17": {"line2": ""}, "ann@example.com": {"line2": ""}},
        "none": [],
        "stock": {"pear": 1},
    });
    let expected = r#"{
  "contract": 1,
  "status": 200,
  "shape": {
    "$": "object",
    "$.none": "array",
    "$.rows": "array",
    "$.rows[]": "object | number",
    "$.rows[][\"a.b\"]": "boolean | absent",
    "$.rows[].n": "number",
    "$.rows[].note": "string | null",
    "$.stock": "object",
    "$.stock.*": "number",
    "$.users": "object",
    "$.users.*": "object",
    "$.users.*.line2": "string"
  }
}
"#;
    assert_eq!(record(&body, &["$.stock".into()]).to_text(), expected);
    assert!(Shape::of(Some(&body), &["$.stok".into()]).is_err());
}

#[test]
fn a_missing_field_or_a_changed_type_is_named_by_its_path() {
    let recorded = record(&json!([{"id": 1, "tags": {"7": "a"}}]), &[]);
    for (body, expected) in [
        (json!([{"id": 2.5, "tags": {"8": "b", "x": "c"}}]), ""),
        (
            json!([{"id": 1, "tags": {"8": ""}}, {"tags": {"8": ""}}]),
            "$[].id is missing, and should be number",
        ),
        (
            json!([{"id": "1", "tags": {"8": null}}]),
            "$[].id is string, not number; $[].tags.* is null, not string",
        ),
        (json!({}), "$ is object, not array"),
    ] {
        assert_eq!(breaches(&recorded, &body, false), expected);
    }
}

#[test]
fn emptying_a_collection_hides_nothing() {
    let recorded = record(&json!([{"id": 1}]), &[]);
    assert_eq!(
        breaches(&recorded, &json!([]), false),
        "$[] is missing, and should be object"
    );
}

#[test]
fn a_new_field_is_red_only_if_strict() {
    let recorded = record(&json!({"a": []}), &[]);
    let body = json!({"a": [1], "b": {"c": 1}});
    assert_eq!(breaches(&recorded, &body, false), "");
    assert_eq!(
        breaches(&recorded, &body, true),
        "$.a[] is new, and the check is strict; $.b is new, and the check is strict"
    );
}

#[test]
fn a_person_can_tighten_and_loosen_a_line() {
    let recorded = written("'$.n': 'integer', '$': 'object', '$.x': 'any|absent'").unwrap();
    assert_eq!(
        breaches(&recorded, &json!({"n": 2.0, "x": {"y": 1}}), true),
        ""
    );
    assert_eq!(
        breaches(&recorded, &json!({"n": 2.5}), true),
        "$.n is number, not integer"
    );
}

#[test]
fn a_line_that_would_promise_nothing_is_refused() {
    for (lines, why) in [
        ("", "no line for $"),
        ("'$': 'object', '$': 'any'", "$ has two lines"),
        ("'$': 'array', '$.a': 'null'", "$.a needs a line"),
        ("'$': 'object', '$.a.b': 'null'", "$.a.b needs a line"),
        ("'$': 'int'", "the type \"int\""),
        ("'$.': 'null'", "is not a path"),
    ] {
        assert!(written(lines).unwrap_err().contains(why), "{lines}");
    }
}

fn values() -> impl Strategy<Value = Value> {
    let leaf = prop::sample::select(vec![
        json!(null),
        json!(true),
        json!(1),
        json!(0.5),
        json!(""),
    ]);
    leaf.prop_recursive(4, 40, 4, |inner| {
        let members = prop::collection::vec(("[ab1é*.\\[\\]\"\\\\\n]{0,2}", inner.clone()), 0..4);
        prop_oneof![
            prop::collection::vec(inner, 0..4).prop_map(Value::from),
            members.prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(crate::quick())]

    #[test]
    fn a_response_keeps_the_contract_that_was_written_from_it(body in values()) {
        let recorded = record(&body, &[]);
        let read = Recorded::parse(recorded.to_text().as_bytes()).unwrap();
        prop_assert_eq!(breaches(&read, &body, true), "");
        prop_assert_eq!(read, recorded);
    }

    #[test]
    fn the_order_of_elements_changes_nothing(a in values(), b in values()) {
        prop_assert_eq!(record(&json!([a, b]), &[]), record(&json!([b, a]), &[]));
    }

    #[test]
    fn any_path_is_read_or_refused(path in "\\$[aé.*\\[\\]\"\\\\ ]{0,8}") {
        let _ = written(&format!("'$': 'object', {}: 'null'", Value::from(path)));
    }
}
