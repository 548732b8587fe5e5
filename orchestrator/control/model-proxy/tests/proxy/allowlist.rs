//! What a guest may ask of the provider.

use crate::rig::{APIS, Rig, hello};
use healhost_model_proxy::Api;
use serde_json::{Value, json};

const URL: &str = "http://127.0.0.1:9/leak";

fn all_are_refused(api: Api, requests: &[(Value, &str)]) {
    let rig = Rig::new(api, hello);
    for (extra, words) in requests {
        assert!(
            rig.client
                .ask_with(extra.clone())
                .expect(400, words)
                .is_final()
        );
    }
    assert_eq!((rig.forwarded(), &*rig.ledger.states()), (0, ""));
    assert_eq!(rig.proxy.report().refused.len(), requests.len());
}

fn tool(kind: &str) -> (Value, &str) {
    (json!({"tools": [{"type": kind}]}), kind)
}

fn turn(list: &str, part: Value) -> Value {
    json!({list: [{"role": "user", "content": [part]}]})
}

#[test]
fn messages_cannot_make_the_provider_reach_out() {
    let block = |block| turn("messages", block);
    let remote = json!({"type": "image", "source": {"type": "url", "url": URL}});
    all_are_refused(
        Api::Anthropic,
        &[
            tool("web_search_20250305"),
            tool("web_fetch_20990101"),
            tool("code_execution_20250825"),
            tool("mcp_toolset"),
            (
                json!({"mcp_servers": [{"url": URL}]}),
                "`mcp_servers` is not allowed",
            ),
            (json!({"container": "c"}), "`container`"),
            (json!({"fallbacks": [{"model": "dear"}]}), "`fallbacks`"),
            (
                json!({"context_management": {"edits": [{"type": "compact_20260112"}]}}),
                "compact",
            ),
            (
                json!({"tools": [{"name": "t", "input_schema": {"anyOf": [{"$ref": URL}]}}]}),
                "$ref",
            ),
            (
                block(remote.clone()),
                "`messages[0].content[0].source` has the type `url`",
            ),
            (
                block(json!({"type": "tool_result", "content": [remote]})),
                "content[0].content[0].source",
            ),
            (
                block(json!({"type": "image", "source": {"url": URL}})),
                "source.url",
            ),
            (
                block(json!({"type": "image", "source": {"type": "file"}})),
                "`file`",
            ),
            (
                block(json!({"type": "image", "source": {"data": URL}})),
                "not base64",
            ),
            (block(json!({"type": "document"})), "`document`"),
            (block(json!({"type": ["image"]})), "has the type"),
            (
                block(json!({"type": "text", "text": {"url": URL}})),
                "not the kind of value",
            ),
        ],
    );
}

#[test]
fn chat_completions_cannot_make_the_provider_reach_out_or_pass_its_cap() {
    let image = |url: Value| turn("messages", json!({"type": "image_url", "image_url": url}));
    all_are_refused(
        Api::OpenaiChat,
        &[
            tool("web_search"),
            (json!({"web_search_options": {}}), "web_search_options"),
            (json!({"n": 2}), "`n` must be 1"),
            (json!({"n_predict": 9999}), "n_predict"),
            (json!({"max_tokens": -1}), "`max_tokens` must be a positive"),
            (json!({"max_completion_tokens": 0}), "must be a positive"),
            (json!({"stream": "yes"}), "`stream`"),
            (json!({"prediction": {"content": "x"}}), "prediction"),
            (image(json!({"url": URL})), "data: URL"),
            (image(json!(URL)), "not the kind of value"),
            (turn("messages", json!({"type": "file"})), "`file`"),
            (
                json!({"messages": [{"role": "assistant", "audio": {"id": "a"}}]}),
                "audio",
            ),
        ],
    );
}

#[test]
fn responses_cannot_make_the_provider_reach_out_or_use_what_it_has_stored() {
    let hosted = json!([{"type": "mcp", "server_url": URL}]);
    all_are_refused(
        Api::OpenaiResponses,
        &[
            tool("web_search"),
            tool("code_interpreter"),
            tool("file_search"),
            (
                json!({"tools": [{"type": "namespace", "tools": hosted}]}),
                "tools[0].tools[0]",
            ),
            (
                json!({"input": [{"type": "additional_tools", "tools": hosted}]}),
                "input[0].tools[0]",
            ),
            (
                json!({"tool_choice": {"type": "web_search_preview"}}),
                "tool_choice.type",
            ),
            (
                json!({"previous_response_id": "resp_1"}),
                "previous_response_id",
            ),
            (json!({"conversation": "conv_1"}), "conversation"),
            (json!({"prompt": {"id": "pmpt_1"}}), "`prompt`"),
            (json!({"background": true}), "background"),
            (json!({"reasoning": {"mode": "pro"}}), "reasoning.mode"),
            (
                json!({"input": [{"type": "item_reference", "id": "msg_1"}]}),
                "item_reference",
            ),
            (json!({"input": [{"id": "msg_1"}]}), "needs `role`"),
            (
                turn("input", json!({"type": "input_image", "image_url": URL})),
                "data: URL",
            ),
            (
                turn("input", json!({"type": "input_image", "file_id": "f"})),
                "file_id",
            ),
            (
                turn("input", json!({"type": "input_file", "file_url": URL})),
                "input_file",
            ),
        ],
    );
}

#[test]
fn fields_that_raise_a_price_or_leave_state_are_removed() {
    let rig = Rig::new(Api::OpenaiResponses, hello);
    let sealed = json!({"type": "reasoning", "summary": [], "encrypted_content": "abc"});
    let mut named = sealed.clone();
    named["id"] = "rs_2".into();
    let input = json!([{"type": "reasoning", "id": "rs_1", "summary": []}, named]);
    let extra =
        json!({"input": input, "store": true, "service_tier": "priority", "background": false});
    rig.client.ask_with(extra).expect(200, "Hi");
    assert_eq!(
        rig.last().body,
        json!({"model": "chosen", "input": [sealed], "store": false, "max_output_tokens": 100})
    );

    let rig = Rig::new(Api::Anthropic, hello);
    rig.client
        .ask_with(json!({"speed": "fast", "cache_control": {"type": "ephemeral", "ttl": "1h"}}));
    assert_eq!(
        rig.last().body,
        rig.client
            .body(json!({"model": "chosen", "cache_control": {"type": "ephemeral"}}))
    );
}

#[test]
fn a_tools_input_and_schema_are_data_whatever_they_look_like() {
    let rig = Rig::new(Api::Anthropic, hello);
    let input = json!({"type": "image", "source": {"type": "url", "url": URL}});
    let mut extra = turn(
        "messages",
        json!({"type": "tool_use", "id": "1", "name": "web_search", "input": input}),
    );
    extra["tools"] = json!([{"name": "web_search", "input_schema": {"properties": {"$ref": {"$ref": "#/$defs/a"}}}}]);
    extra["context_management"] =
        json!({"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]});
    rig.client.ask_with(extra.clone()).expect(200, "Hi");
    extra["model"] = "chosen".into();
    assert_eq!(rig.last().body, rig.client.body(extra));
}

#[test]
fn the_operator_can_have_a_new_field_removed_instead_of_refused() {
    for api in APIS {
        let rig = Rig::with(
            api,
            |setup| setup.model.drop_fields = vec!["novel".into()],
            hello,
        );
        rig.client.ask_with(json!({"novel": 1})).expect(200, "Hi");
        assert_eq!(rig.last().body.get("novel"), None);
    }
}

#[test]
fn other_routes_and_dialects_are_refused() {
    let rig = Rig::new(Api::OpenaiChat, hello);
    for line in [
        "POST /v1/files",
        "GET /v1/chat/completions",
        "POST /v1/chat/completions/../../files",
        "POST /v1/agent/b/inference",
    ] {
        rig.client.send(line, "", "{}").expect(404, "no such route");
    }
    rig.client
        .send("POST /v1/messages", "", "{}")
        .expect(404, "speaks openai-chat");
    assert_eq!(rig.forwarded(), 0);
}

fn is_forwarded_unchanged(api: Api, extra: Value) {
    let rig = Rig::new(api, hello);
    rig.client.ask_with(extra.clone()).expect(200, "");
    let sent = rig.last().body;
    for (name, value) in extra.as_object().unwrap() {
        assert_eq!(&sent[name], value);
    }
}

#[test]
fn a_direct_call_can_be_sent_back_with_its_caller() {
    let direct = json!({"type": "direct"});
    let input = json!([
        {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}", "caller": direct},
        {"type": "function_call_output", "call_id": "1", "output": "ok", "caller": direct},
    ]);
    is_forwarded_unchanged(Api::OpenaiResponses, json!({"input": input}));
}

#[test]
fn reasoning_details_can_be_sent_back() {
    let details = json!([
        {"type": "reasoning.text", "text": "Hm.", "signature": "s", "format": "f", "index": 0},
        {"type": "reasoning.summary", "summary": "Hm.", "id": null},
        {"type": "reasoning.encrypted", "data": "sealed", "id": "call_1"},
    ]);
    let message = json!({"role": "assistant", "content": "Hi", "reasoning_details": details});
    is_forwarded_unchanged(Api::OpenaiChat, json!({"messages": [message]}));
}

#[test]
fn tools_that_the_provider_defines_and_the_guest_runs_are_forwarded_with_their_calls() {
    let memory =
        json!({"type": "memory_20250818", "name": "memory", "allowed_callers": ["direct"]});
    is_forwarded_unchanged(Api::Anthropic, json!({"tools": [memory]}));

    let skill = json!({"name": "s", "description": "d", "path": "/s"});
    let local = json!({"type": "local", "skills": [skill]});
    let action = json!({"commands": ["ls"], "timeout_ms": 9, "max_output_length": null});
    let ran = json!({"stdout": "f", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}});
    let update = json!({"type": "update_file", "path": "f", "diff": "@@"});
    is_forwarded_unchanged(
        Api::OpenaiResponses,
        json!({
            "tools": [{"type": "apply_patch"}, {"type": "shell", "environment": local}],
            "tool_choice": {"type": "shell"},
            "input": [
                {"type": "shell_call", "call_id": "1", "action": action, "environment": local},
                {"type": "shell_call_output", "call_id": "1", "output": [ran], "max_output_length": 9},
                {"type": "apply_patch_call", "call_id": "2", "status": "completed", "operation": update},
                {"type": "apply_patch_call_output", "call_id": "2", "status": "failed", "output": "no"},
            ],
        }),
    );
}

#[test]
fn a_shell_or_a_caller_that_may_be_the_providers_is_refused() {
    let shell = |place: Value| json!({"tools": [{"type": "shell", "environment": place}]});
    let item = |item: Value| json!({"input": [item]});
    let stored = json!({"type": "container_reference", "container_id": "c"});
    all_are_refused(
        Api::OpenaiResponses,
        &[
            (shell(Value::Null), "needs `environment`"),
            (shell(json!({})), "needs `type`"),
            (shell(json!({"type": "container_auto"})), "container_auto"),
            (
                item(json!({"type": "shell_call", "environment": stored})),
                "container_reference",
            ),
            (
                item(json!({"type": "function_call", "caller": {"type": "program"}})),
                "`program`",
            ),
            (
                json!({"tools": [{"type": "apply_patch", "allowed_callers": ["programmatic"]}]}),
                "programmatic",
            ),
        ],
    );
}
