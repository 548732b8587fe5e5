//! One call to the scripted model on loopback, through the proxy and direct. The gap is the proxy's.
#![allow(clippy::unwrap_used, reason = "benchmarks may panic")]

#[allow(dead_code, reason = "the proxy's tests use the rest")]
#[path = "../orchestrator/control/model-proxy/tests/proxy/rig.rs"]
mod rig;

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use healhost_model_proxy::Api;
use healhost_scripted_model::Reply;
use rig::{Client, Rig, Setup};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

/// The proxy delays a heal's bodies once they come in a flood, and the scripted model keeps every
/// request. So both are replaced after this many calls, while the clock is stopped.
const CALLS_PER_RIG: u8 = 50;

fn proxy(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("proxy");
    group.sampling_mode(SamplingMode::Flat).sample_size(20);
    for (name, api, prompt_words, is_streamed) in [
        ("anthropic/whole", Api::Anthropic, 200, false),
        ("anthropic/streamed", Api::Anthropic, 200, true),
        ("anthropic/long_prompt", Api::Anthropic, 40_000, true),
        ("openai_chat/streamed", Api::OpenaiChat, 200, true),
    ] {
        let turns = json!([{"role": "user", "content": "word ".repeat(prompt_words)}]);
        let fields = json!({"messages": turns, "max_tokens": 1000, "stream": is_streamed});
        for (route, client) in [("direct", direct as Route), ("proxied", proxied)] {
            group.bench_function(format!("{name}/{route}"), |bencher| {
                bencher.iter_custom(|calls| {
                    let firsts = (0..calls).step_by(CALLS_PER_RIG.into());
                    let batches = firsts.map(|first| (calls - first).min(CALLS_PER_RIG.into()));
                    (batches.map(|calls| time(api, client, &fields, calls))).sum()
                });
            });
        }
    }
    group.finish();
}

type Route = fn(&Rig) -> Client;

fn direct(rig: &Rig) -> Client {
    let mut client = rig.client.clone();
    client.address = rig.provider.url().replace("http://", "").parse().unwrap();
    client
}

fn proxied(rig: &Rig) -> Client {
    rig.client.clone()
}

fn time(api: Api, route: Route, fields: &Value, calls: u64) -> Duration {
    let generous = |setup: &mut Setup| setup.allowance.tokens = setup.budget.host_tokens;
    let rig = Rig::with(api, generous, |_| Reply::text("word ".repeat(200)));
    let client = route(&rig);
    let (line, body) = (client.line(), client.body(fields.clone()).to_string());
    let call = || {
        client.send(&line, "", &body).expect(200, "word");
    };
    // The first call pays for what the rig makes on demand.
    call();
    let began = Instant::now();
    (0..calls).for_each(|_| call());
    began.elapsed()
}

criterion_group!(benches, proxy);
criterion_main!(benches);
