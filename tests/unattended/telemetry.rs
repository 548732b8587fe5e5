//! What `serve` reports of itself.

use crate::harness::promtool;
use crate::harness::{FIX, Started, shell, wait_for};
use crate::site::{Site, table, text};
use healhost_test_forges::{Forge, send};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::net::UnixDatagram;
use std::process::Command;

fn listener() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Starts `serve` with mounts of its own, once `script` has made them.
fn serve_after(site: &Site, script: &str) -> Started {
    let (serve, mut shell) = (site.host.command(&["serve"]), Command::new("unshare"));
    let script = format!("{script}\necho $$ >pid; exec \"$@\"");
    shell.args(["--mount", "sh", "-ec", &script, "-"]);
    shell.arg(serve.get_program()).args(serve.get_args());
    shell.env("no_proxy", "127.0.0.1");
    shell.current_dir(site.host.path(""));
    Started::new(shell)
}

/// The first scrape that has `line`, which promtool must accept.
fn await_metric(address: SocketAddr, line: &str) -> String {
    let url = format!("http://{address}/metrics");
    let metrics = wait_for(line, || {
        let metrics = send("GET", &url, &[], &Value::Null).ok()?.body;
        (metrics.lines().any(|other| other == line)).then_some(metrics)
    });
    promtool::run(&["check", "metrics"], &metrics);
    metrics
}

/// The spans of the next trace, which is then refused.
fn refuse_trace(collector: &TcpListener) -> Vec<Value> {
    collector.set_nonblocking(true).unwrap();
    let (socket, _) = wait_for("a trace", || collector.accept().ok());
    let mut reader = BufReader::new(&socket);
    (&mut reader)
        .lines()
        .find(|line| line.as_ref().unwrap().is_empty());
    let mut bodies = serde_json::Deserializer::from_reader(reader).into_iter();
    let trace: Value = bodies.next().unwrap().unwrap();
    let _ = (&socket).write_all(b"HTTP/1.1 500 No\r\nContent-Length: 0\r\n\r\n");
    let spans = &trace["resourceSpans"][0]["scopeSpans"][0]["spans"];
    spans.as_array().unwrap().clone()
}

#[test]
fn a_heal_shows_in_the_metrics_the_status_the_journal_and_a_trace() {
    let site = Site::github();
    let ((_, address), (collector, collector_address)) = (listener(), listener());
    let telemetry = format!("listen = '{address}'\notlp_url = 'http://{collector_address}'");
    let lost = table("acme/lost", "");
    site.configure(FIX, "", &format!("{lost}\n[telemetry]\n{telemetry}"));
    std::fs::create_dir_all(site.host.path("journal")).unwrap();
    let journal = UnixDatagram::bind(site.host.path("journal/socket")).unwrap();
    let entries = std::thread::spawn(move || {
        let (mut buffer, mut entries) = ([0; 1 << 16], Vec::new());
        while let Ok(length) = journal.recv(&mut buffer)
            && buffer[..length] != *b"end"
        {
            entries.push(String::from_utf8_lossy(&buffer[..length]).into_owned());
        }
        entries
    });
    let serve = serve_after(
        &site,
        "mount -t tmpfs own /run; mkdir /run/systemd; ln -s \"$PWD/journal\" /run/systemd
        export JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2)",
    );

    let (spans, repo) = (refuse_trace(&collector), &site.repo);
    let offered = format!("healhost_offers{{repo=\"{repo}\",state=\"awaiting\"}} 1");
    let metrics = await_metric(address, &offered);
    for line in [
        "healhost_heals_total{outcome=\"healed\"} 1",
        "healhost_poll_failed{repo=\"acme/lost\"} 1",
        &format!("healhost_poll_failed{{repo=\"{repo}\"}} 0"),
    ] {
        assert!(metrics.lines().any(|other| other == line), "{metrics}");
    }

    let heal = site.heals().remove(0);
    let status = site.host.run(&["status"]).expect_status(0).json;
    let mut repos = status["repos"].as_array().unwrap().iter();
    let own = repos.find(|other| other["name"] == **repo).unwrap();
    assert_eq!(own["awaiting"]["ids"], json!([heal["id"]]));
    assert!(own["last_good_poll_at"].is_string() && own["poll_error"].is_null());
    assert_eq!(status["serve"]["version"], env!("CARGO_PKG_VERSION"));

    let named = |name: &str| spans.iter().find(|span| span["name"] == name).unwrap();
    for step in ["reproduce", "fix", "verify"] {
        assert_eq!(named(step)["parentSpanId"], named("heal")["spanId"]);
        let vm = named(&format!("{step} vm"));
        assert_eq!(vm["parentSpanId"], named(step)["spanId"]);
    }

    serve.signal(Signal::TERM);
    assert_eq!(serve.wait().expect_status(0).stderr, "");
    let last = UnixDatagram::unbound().unwrap();
    last.send_to(b"end", site.host.path("journal/socket"))
        .unwrap();
    let (entries, id) = (entries.join().unwrap(), text(&heal["id"]));
    // A field's value follows its length, whose last byte is zero.
    let has = |values: &[&str]| {
        let holds = |entry: &String| values.iter().all(|one| entry.contains(&format!("\0{one}")));
        assert!(entries.iter().any(holds), "{values:?} in {entries:#?}");
    };
    has(&[&id, repo, "verify\n", "6\n"]);
    has(&[&id, "notice: cannot send the trace", "4\n"]);
    has(&["acme/lost\n", "3\n"]);
}

#[test]
fn metrics_and_status_are_served_on_a_full_disk() {
    let (site, (_, address)) = (Site::new(Forge::github_with_token()), listener());
    site.configure(
        FIX,
        "",
        &format!("[watch]\ninterval = 1\n[telemetry]\nlisten = '{address}'"),
    );
    let serve = serve_after(
        &site,
        "mv state large; mkdir state; mount -t tmpfs -o size=1500m small state
        cp -a large/images state",
    );
    serve.await_progress("serving metrics");
    await_metric(address, "healhost_admission_shortage 0");

    let inside = "nsenter --mount --wd --target $(cat pid)";
    let status = shell(
        &site.host.path(""),
        &format!(
            "{inside} sh -c 'cat /dev/zero >state/filler 2>/dev/null
                {} --config config.toml --state-dir state status'",
            crate::harness::HEALHOST
        ),
    );
    assert!(
        status.starts_with("serve    running") && status.contains("must wait"),
        "{status}"
    );
    let metrics = await_metric(address, "healhost_admission_shortage 1");
    assert!(
        metrics.contains("\nhealhost_ledger_readable 1\n"),
        "{metrics}"
    );
    serve.signal(Signal::TERM);
    serve.wait().expect_status(0);
}
