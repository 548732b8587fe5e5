//! The providers' official Python clients, through the proxy.

use crate::bedrock::greeting;
use crate::rig::{APIS, Rig, hello};
use healhost_model_proxy::Api;
use healhost_scripted_model::Reply;
use serde_json::{Value, json};
use std::process::Command;

/// Runs the scenes in `python/clients.py`, and returns what each saw.
fn play(scenes: &[(&Rig, &str)]) -> Vec<Value> {
    let python = std::env::var("HEALHOST_TEST_PYTHON").expect(
        "set HEALHOST_TEST_PYTHON to a Python that has tests/proxy/python/requirements.txt",
    );
    let scenes = scenes.iter().map(|(Rig { client, .. }, scene)| {
        json!([
            client.dialect.name(),
            format!("http://{}", client.address),
            client.token,
            scene
        ])
    });
    let mut command = Command::new(python);
    command.env_clear().arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/proxy/python/clients.py"
    ));
    let output = command
        .arg(Value::from_iter(scenes).to_string())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
#[ignore = "needs the tools of `make test`"]
fn the_official_clients_hold_a_conversation_with_tools_streamed_and_not() {
    let rigs = APIS.map(|api| {
        Rig::new(api, |request| match request.last_result() {
            None => Reply::text("Looking").and_call("shell", json!({"command": "ls é"})),
            Some(result) => Reply::text(format!("Saw {result}")),
        })
    });
    let bedrock = Rig::new(Api::Bedrock, |_| greeting());
    let mut scenes: Vec<_> = rigs
        .iter()
        .flat_map(|rig| [(rig, "whole"), (rig, "streamed")])
        .collect();
    scenes.push((&bedrock, "streamed"));
    let mut expected = vec![json!({"text": "Saw ran ls é", "requests": 2}); 6];
    expected.push(json!({"text": "Hi", "requests": 1}));
    assert_eq!(play(&scenes), expected);
    for rig in rigs {
        assert_eq!(rig.ledger.tokens(), rig.provider.counted());
    }
}

#[test]
#[ignore = "needs the tools of `make test`"]
fn the_official_clients_give_up_at_the_budget_and_notice_a_cut_stream() {
    let poor = APIS.map(|api| Rig::with(api, |setup| setup.allowance.tokens = 10, hello));
    let cut = APIS.map(|api| Rig::new(api, |request| hello(request).cut_after(2)));
    let scenes: Vec<_> = poor
        .iter()
        .chain(&cut)
        .map(|rig| (rig, "streamed"))
        .collect();
    for (index, seen) in play(&scenes).iter().enumerate() {
        let words = if index < 3 {
            "budget_exhausted"
        } else {
            "was cut"
        };
        assert!(
            seen["error"].as_str().unwrap().contains(words) && seen["requests"] == 1,
            "{seen}"
        );
    }
}
