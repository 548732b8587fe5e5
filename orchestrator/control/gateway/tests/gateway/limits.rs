//! Bytes, fetches, connections and time.

use crate::registry::{Registry, ok};
use crate::rig::{RUNTIME, Rig, expect, hello, read_until};
use std::io::{Read, Write};
use std::time::Duration;

const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";

/// It starts an answer and never ends it. For `/mute`, it says nothing.
fn stalling() -> Registry {
    Registry::start(|head, _| {
        if head.contains("/mute") {
            Vec::new()
        } else {
            format!("{CHUNKED}5\r\nfirst\r\n").into()
        }
    })
}

fn errors(rig: &Rig) -> String {
    let fetches = rig.gateway.take_entries().fetches.into_iter();
    fetches.filter_map(|fetch| fetch.error).collect()
}

#[test]
fn a_file_over_the_limit_never_arrives_whole() {
    let body = "x".repeat((1 << 20) + 1);
    let registry = Registry::start(move |head, _| {
        if head.contains("/chunked") {
            format!("{CHUNKED}100001\r\n{body}\r\n0\r\n\r\n").into()
        } else {
            ok("", &body)
        }
    });
    let (rig, host) = (Rig::allowing(&registry, "file_mib = 1"), &registry.host);
    expect(
        &rig.get(&format!("http://{host}/")),
        403,
        "gateway.file_mib",
    );
    assert!(
        !rig.get(&format!("http://{host}/chunked"))
            .ends_with("0\r\n\r\n")
    );
    assert_eq!(errors(&rig).matches("gateway.file_mib").count(), 2);
}

#[test]
fn one_vm_has_a_limit_of_bytes_and_of_fetches() {
    let registry = Registry::start(|_, _| ok("", vec![b'x'; 700 << 10]));
    let url = format!("http://{}/", registry.host);
    for (limit, key) in [
        ("total_mib = 1", "gateway.total_mib"),
        ("fetches = 2", "gateway.fetches"),
    ] {
        let rig = Rig::allowing(&registry, limit);
        let answers = [(); 3].map(|()| rig.get(&url));
        expect(&answers[2], 403, key);
        assert_eq!(rig.gateway.take_entries().fetches.len(), 2);
    }
}

#[test]
fn a_silent_registry_is_given_up() {
    let registry = stalling();
    let (rig, host) = (Rig::allowing(&registry, "timeout = 1"), &registry.host);
    expect(
        &rig.get(&format!("http://{host}/mute")),
        502,
        "gateway.timeout",
    );
    rig.get(&format!("http://{host}/"));
    assert_eq!(errors(&rig).matches("gateway.timeout").count(), 2);
}

#[test]
fn a_body_is_streamed_and_is_recorded_though_unfinished() {
    let registry = stalling();
    let mut rig = Rig::allowing(&registry, "");
    let mut socket = rig.connect();
    write!(socket, "GET http://{}/ HTTP/1.1\r\n\r\n", registry.host).unwrap();
    read_until(&mut socket, "first");
    RUNTIME.block_on(rig.gateway.close());
    let fetch = &rig.gateway.take_entries().fetches[0];
    assert_eq!((fetch.bytes, &fetch.sha256), (5, &None));
}

#[test]
fn an_answer_that_the_registry_cuts_does_not_look_whole() {
    let registry = stalling();
    let rig = Rig::allowing(&registry, "");
    assert!(
        !rig.get(&format!("http://{}/last", registry.host))
            .ends_with("0\r\n\r\n")
    );
    assert!(errors(&rig).contains("was cut"));
}

#[test]
fn a_connection_beyond_the_limit_waits_its_turn() {
    let registry = hello();
    let rig = Rig::allowing(&registry, "");
    let held: Vec<_> = (0..128)
        .map(|_| rig.tunnel(&registry.host).unwrap())
        .collect();
    let mut socket = rig.connect();
    write!(socket, "GET http://{}/ HTTP/1.1\r\n\r\n", registry.host).unwrap();
    let timeout = socket.read_timeout().unwrap();
    socket
        .set_read_timeout(Some(Duration::from_millis(500)))
        .unwrap();
    assert!(socket.read(&mut [0]).is_err());
    drop(held);
    socket.set_read_timeout(timeout).unwrap();
    read_until(&mut socket, "hello");
}

#[test]
fn refusals_cannot_flood_the_ledger_or_the_reason() {
    let rig = Rig::new("", &[]);
    // Many hosts, all on loopback.
    let registry = hello();
    for number in 0..300 {
        let host = registry
            .host
            .replace("0.0.1", &format!("1.{}.{}", number / 200, number % 200));
        rig.get(&format!("http://{host}/"));
        rig.send("PUT", &format!("http://{host}/"), "", "");
    }
    assert!(rig.gateway.explain("it failed").len() < 1000);
    let entries = rig.gateway.take_entries();
    assert_eq!((entries.denied.len(), entries.refused.len()), (256, 256));
}
