//! What may be asked of a host that is listed.

use crate::registry::{Registry, ok};
use crate::rig::{Rig, exchange, expect, hello};

const GIT: &str = "content-type: application/x-git-upload-pack-request\r\n";
const FETCH: &str = "0012command=fetch\n0000";

#[test]
fn nothing_but_a_download_is_forwarded() {
    let registry = hello();
    let (rig, host) = (Rig::allowing(&registry, ""), &registry.host);
    let long = format!("/{}", "a".repeat(9000));
    for (method, path, headers, body) in [
        ("PUT", "/package", "", "data"),
        ("DELETE", "/package", "", ""),
        ("GET", "/package", "", "data"),
        ("GET", "/", "upgrade: websocket\r\n", ""),
        ("GET", &long, "", ""),
        ("GET", "/r/info/refs?service=git-receive-pack", "", ""),
        ("POST", "/r/git-receive-pack", GIT, FETCH),
        ("POST", "/upload?/git-upload-pack", GIT, FETCH),
        ("POST", "/r/git-upload-pack?action=upload", GIT, FETCH),
        ("POST", "/r/git-upload-pack", "", FETCH),
        ("POST", "/r/git-upload-pack", GIT, "a package"),
    ] {
        for scheme in ["http", "https"] {
            let url = format!("{scheme}://{host}{path}");
            expect(&rig.send(method, &url, headers, body), 403, "gateway");
        }
    }
    assert!(registry.heads().is_empty());
    assert!(rig.gateway.take_entries().refused[0].starts_with("PUT http://"));
    let url = format!("https://{host}/r/git-upload-pack");
    expect(&rig.send("POST", &url, GIT, FETCH), 200, "hello");
    expect(&rig.send("HEAD", &url, "", ""), 200, "content-length: 5");
}

#[test]
fn a_refused_audit_is_final_and_is_not_blamed() {
    let registry = hello();
    let rig = Rig::allowing(&registry, "");
    let url = format!(
        "https://{}/-/npm/v1/security/advisories/bulk",
        registry.host
    );
    expect(
        &rig.send("POST", &url, "", &"x".repeat(1 << 20)),
        403,
        "only downloads",
    );
    assert_eq!(rig.gateway.explain("it failed"), "it failed");
}

#[test]
fn a_tunnel_serves_only_its_own_host() {
    let registry = hello();
    let (rig, host) = (Rig::allowing(&registry, ""), &registry.host);
    let ask = |request: &str| {
        exchange(
            rig.tunnel(host).unwrap(),
            &format!("{request}\r\nconnection: close\r\n\r\n"),
        )
    };
    expect(
        &ask("GET / HTTP/1.1\r\nhost: other.example"),
        400,
        "its tunnel",
    );
    expect(
        &ask("GET http://other.example/ HTTP/1.1"),
        400,
        "its tunnel",
    );
    expect(
        &ask(&format!("CONNECT {host} HTTP/1.1")),
        403,
        "only downloads",
    );
    assert!(!ask("SSH-2.0-client").contains("hello") && registry.heads().is_empty());
    expect(
        &ask(&format!("GET / HTTP/1.1\r\nhost: {host}")),
        200,
        "hello",
    );
}

#[test]
fn credentials_and_cookies_cross_in_neither_direction() {
    let registry = Registry::start(|_, _| ok("set-cookie: session\r\netag: 7\r\n", ""));
    let (rig, host) = (Rig::allowing(&registry, ""), &registry.host);
    let names =
        "authorization proxy-authorization cookie private-token x-http-method-override host";
    let headers: String = names
        .split(' ')
        .flat_map(|name| [name, ": guests\r\n"])
        .collect();
    let url = format!("http://me:guests@{host}/");
    let answer = rig.send("GET", &url, &(headers + "range: bytes=1-\r\n"), "");
    expect(&answer, 200, "etag: 7");
    assert!(!answer.contains("session"));
    let sent = format!("GET / HTTP/1.1\r\nhost: {host}\r\nrange: bytes=1-\r\n\r\n");
    assert_eq!(registry.heads(), [sent]);
    assert!(!format!("{:?}", rig.gateway.take_entries()).contains("guests"));
}

#[test]
fn a_connection_that_the_registry_closed_is_made_again() {
    let registry = hello();
    let (rig, host) = (Rig::allowing(&registry, ""), &registry.host);
    let both =
        format!("GET http://{host}/last HTTP/1.1\r\n\r\nGET http://{host}/ HTTP/1.0\r\n\r\n");
    assert_eq!(exchange(rig.connect(), &both).matches("hello").count(), 2);
}
