//! Bedrock behind the Anthropic dialect.

use crate::rig::{KEY, Rig, Setup, hello};
use base64::prelude::{BASE64_STANDARD, Engine};
use healhost_model_proxy::{Api, FailureCause};
use healhost_scripted_model::Reply;
use serde_json::{Value, json};

fn message(headers: &[(&str, &str)], payload: Value) -> Vec<u8> {
    let length = |length: usize| u32::try_from(length).unwrap().to_be_bytes();
    let header = |(name, value): &(&str, &str)| {
        [
            &length(name.len())[3..],
            name.as_bytes(),
            &[7],
            &length(value.len())[2..],
            value.as_bytes(),
        ]
        .concat()
    };
    let (headers, payload): (Vec<u8>, _) = (
        headers.iter().flat_map(header).collect(),
        payload.to_string(),
    );
    let mut message = [
        length(16 + headers.len() + payload.len()),
        length(headers.len()),
    ]
    .concat();
    message.extend(crc32fast::hash(&message).to_be_bytes());
    message.extend(headers.into_iter().chain(payload.bytes()));
    message.extend(crc32fast::hash(&message).to_be_bytes());
    message
}

fn stream(events: &[Value], tail: &[u8]) -> Reply {
    let chunks = events.iter().flat_map(|event| {
        let payload = json!({"bytes": BASE64_STANDARD.encode(event.to_string()), "p": "abc"});
        message(
            &[(":event-type", "chunk"), (":message-type", "event")],
            payload,
        )
    });
    Reply::raw(
        [
            b"HTTP/1.1 200 OK\r\n\r\n",
            &chunks.collect::<Vec<_>>()[..],
            tail,
        ]
        .concat(),
    )
}

/// The text "Hi", for 9 input and 5 output tokens.
pub fn greeting() -> Reply {
    let usage = json!({"input_tokens": 9, "output_tokens": 1});
    let message = json!({"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage});
    stream(
        &[
            json!({"type": "message_start", "message": message}),
            json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
            json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi"}}),
            json!({"type": "content_block_stop", "index": 0}),
            json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}}),
            json!({"type": "message_stop"}),
        ],
        &[],
    )
}

#[test]
fn a_request_takes_bedrocks_form_and_is_signed() {
    let change = |setup: &mut Setup| {
        setup.model.name = Some("eu.anthropic.m-v1:0".into());
        let env = [
            ("AWS_ACCESS_KEY_ID", "AKID"),
            ("AWS_SECRET_ACCESS_KEY", KEY),
            ("AWS_SESSION_TOKEN", "session"),
            ("AWS_REGION", "eu-west-1"),
        ];
        setup.env = env.map(|(name, value)| (name, value.into())).into();
    };
    let rig = Rig::with(Api::Bedrock, change, hello);
    let betas = "anthropic-beta: claude-code-20250219,interleaved-thinking-2025-05-14\r\n";
    rig.client
        .send(
            &rig.client.line(),
            betas,
            &rig.client.body(json!({})).to_string(),
        )
        .expect(200, "Hi");
    let request = rig.last();
    assert_eq!(request.path, "/model/eu.anthropic.m-v1%3A0/invoke");
    let expected = json!({
        "anthropic_version": "bedrock-2023-05-31", "anthropic_beta": ["interleaved-thinking-2025-05-14"],
        "max_tokens": 100, "messages": [{"role": "user", "content": "Hello"}],
    });
    assert_eq!(
        (&request.body, request.header("x-amz-security-token")),
        (&expected, Some("session"))
    );
    assert!(
        request
            .header("authorization")
            .unwrap()
            .contains("/eu-west-1/bedrock/aws4_request")
    );
    assert_eq!(rig.ledger.tokens(), rig.provider.counted());
    assert_eq!(
        rig.setup.backend().unwrap().unwrap().secrets(),
        ["AKID", KEY, "session"]
    );
}

#[test]
fn a_binary_stream_reaches_the_guest_as_server_sent_events() {
    let change = |setup: &mut Setup| setup.env = vec![("AWS_BEARER_TOKEN_BEDROCK", KEY.into())];
    let rig = Rig::with(Api::Bedrock, change, |_| greeting());
    rig.client.ask(true).expect(
        200,
        "event: message_stop\ndata: {\"type\":\"message_stop\"}\n\n",
    );
    let request = rig.last();
    assert_eq!(
        (&*request.path, request.body.get("stream")),
        ("/model/chosen/invoke-with-response-stream", None)
    );
    assert_eq!(
        request.header("authorization"),
        Some(&*format!("Bearer {KEY}"))
    );
    assert_eq!(rig.ledger.tokens(), 14);
}

#[test]
fn an_exception_or_damage_in_the_stream_is_an_error_and_stays_charged() {
    let headers = [
        (":message-type", "exception"),
        (":exception-type", "throttlingException"),
    ];
    let throttled = message(&headers, json!({"message": "Slow down"}));
    let rig = Rig::new(Api::Bedrock, move |request| match request.index {
        0 => stream(&[json!({"type": "ping"})], &throttled),
        _ => stream(&[], &[0xff; 40]),
    });
    rig.client.ask(true).expect(200, "rate_limit_error");
    assert!(matches!(
        rig.proxy.report().cause,
        Some(FailureCause::RateLimited { .. })
    ));
    rig.client.ask(true).expect(502, "damaged");
    assert_eq!(rig.ledger.states(), "kept kept");
}
