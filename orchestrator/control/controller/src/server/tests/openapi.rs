//! Holds `docs/reference/openapi.json` to the replies.

use super::intake::{DISPATCH, IntakeRig, SIGNALS, example};
use super::*;
use serde_json::Value;
use std::collections::BTreeSet;
use std::sync::LazyLock;

pub static DESCRIPTION: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!(
        "../../../../../../docs/reference/openapi.json"
    ))
    .unwrap()
});

pub fn resolved(schema: &Value) -> &Value {
    let pointer = schema["$ref"].as_str();
    pointer.map_or(schema, |to| DESCRIPTION.pointer(&to[1..]).unwrap())
}

/// The keywords that the replies' schemas use.
fn conforms(schema: &Value, value: &Value) -> bool {
    let schema = resolved(schema);
    let list = |name| schema.get(name).and_then(Value::as_array);
    let kind = Value::from(match value {
        Value::Null => "null",
        Value::String(_) => "string",
        Value::Object(_) => "object",
        _ if value.is_u64() => "integer",
        _ => return false,
    });
    let is_described = |(name, field): (&String, _)| conforms(&schema["properties"][name], field);
    let is_there = |name: &Value| value.get(name.as_str().unwrap()).is_some();
    (schema["type"] == kind
        || list("type").is_some_and(|kinds| kinds.contains(&kind))
        || list("enum").is_some_and(|values| values.contains(value)))
        && list("required").into_iter().flatten().all(is_there)
        && value.as_object().into_iter().flatten().all(is_described)
}

/// Returns the operation and status, which must be described as they came.
pub fn assert_described(method: &str, path: &str, head: &str, body: &Value) -> String {
    let mut routes = DESCRIPTION["paths"].as_object().unwrap().iter();
    let fits = |route: &str| path.starts_with(route.split('{').next().unwrap());
    let operation = &routes.find(|(route, _)| fits(route)).unwrap().1[method.to_lowercase()];
    let (status, mut lines) = (&head[9..12], head.lines());
    let kind = lines.find_map(|line| line.strip_prefix("content-type: "));
    let kind = kind.unwrap().split(';').next().unwrap();
    let response = &operation["responses"][status];
    let is_fit = match method {
        "HEAD" => response.is_object(),
        _ => conforms(&response["content"][kind]["schema"], body),
    };
    assert!(is_fit, "{method} {path}: {head}\n{body}");
    format!("{} {status}", operation["operationId"])
}

#[tokio::test]
async fn every_described_reply_is_given() {
    let (rig, bare) = (
        IntakeRig::new().await,
        IntakeRig::with("dispatch", &[]).await,
    );
    let closed = IntakeRig::with("webhook", &[]).await;
    let (dispatch, huge) = (example().to_string(), "content-length: 99999999\r\n");
    let slow = [DISPATCH, SIGNALS, ROUTE].map(|path| rig.post(path, "content-length: 9\r\n", ""));
    let event = |name| format!("x-github-event: {name}\r\nx-github-delivery: 1\r\n");
    let quick = async {
        for path in [DISPATCH, SIGNALS, ROUTE] {
            rig.post(path, huge, "").await;
            rig.post(path, "", "{").await;
            rig.send("POST", path, "", "{}").await;
        }
        for method in ["GET", "HEAD"] {
            rig.send(method, "/healthz", "", "").await;
        }
        for body in [dispatch.clone(), dispatch.replace("acme/app", "busy")] {
            rig.post(DISPATCH, "", &body).await;
        }
        for id in ["known", "unknown", "busy"] {
            rig.state(id).await;
        }
        rig.send("GET", "/v1/heals/known", "", "").await;
        for body in [r#"{"alerts": []}"#, "{}"] {
            rig.post(SIGNALS, "", body).await;
        }
        rig.post("/v1/webhooks/signals/other", "", "{}").await;
        for name in ["ping", "push", "workflow_run"] {
            rig.post(ROUTE, &event(name), ENDED).await;
        }
        assert_eq!(bare.post(SIGNALS, "", "{}").await.0, 503);
        assert_eq!(bare.post(ROUTE, "", "").await.0, 404);
        assert_eq!(closed.post(DISPATCH, "", &dispatch).await.0, 404);
    };
    tokio::join!(futures_util::future::join_all(slow), quick);
    let mut described = BTreeSet::new();
    for route in DESCRIPTION["paths"].as_object().unwrap().values() {
        for operation in route.as_object().unwrap().values() {
            let statuses = operation["responses"].as_object().unwrap().keys();
            described.extend(statuses.map(|it| format!("{} {it}", operation["operationId"])));
        }
    }
    let given = [rig, bare, closed].map(|rig| rig.given.into_inner());
    assert_eq!(BTreeSet::from_iter(given.concat()), described);
}
