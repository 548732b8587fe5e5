//! What follows a dispatch.

use crate::harness::{CHECK, FIX, Started, shell, wait_for};
use crate::site::{LOG, Site, text, unused_port};
use healhost_test_forges::{Forge, send};
use rustix::process::Signal;
use serde_json::{Value, json};

const SECRET: &str = "0123456789abcdef0123456789abcdef";

struct Sender<'a> {
    site: &'a Site,
    port: u16,
}

impl Sender<'_> {
    fn call(&self, method: &str, path: &str, key: &str, body: &Value) -> (u16, Value) {
        let signed = if body.is_null() {
            path.to_owned()
        } else {
            body.to_string()
        };
        std::fs::write(self.site.host.path("body"), signed).unwrap();
        let sign =
            format!("echo sha256=$(openssl dgst -sha256 -hmac {SECRET} -r body | cut -c-64)");
        let signature = shell(&self.site.host.path(""), &sign);
        let headers = [
            ("X-FlareDispatch-Signature", &*signature),
            ("Idempotency-Key", key),
        ];
        let url = format!("http://127.0.0.1:{}{path}", self.port);
        let response = send(method, &url, &headers, body).unwrap();
        (response.status, response.json())
    }

    /// `more` are the incident's fields.
    fn dispatch(&self, key: &str, (repo, sha): (&str, &str), more: Value) -> (u16, Value) {
        let mut incident = json!({"incidentId": "1", "class": "ci", "repo": repo});
        (incident.as_object_mut().unwrap()).extend(more.as_object().unwrap().clone());
        let github = json!({"repo": repo, "sha": sha, "ref": "refs/heads/main"});
        let body =
            json!({"run": "self-heal-pr", "github": github, "inputs": {"incident": incident}});
        self.call("POST", "/v1/dispatch/self-heal-pr", key, &body)
    }

    fn state(&self, id: &Value) -> Value {
        self.call("GET", &format!("/v1/heals/{}", text(id)), "", &Value::Null)
            .1
    }

    fn await_state(&self, reply: &Value, wanted: &str) -> Value {
        let is_settled = |state: &Value| matches!(state["state"].as_str(), Some("triage" | "done"));
        let state = wait_for(wanted, || {
            Some(self.state(&reply["executionId"])).filter(is_settled)
        });
        assert_eq!(state["state"], wanted, "{state}");
        state
    }
}

fn failing(command: &str) -> Value {
    let failure =
        json!({"kind": "actions", "name": "test", "conclusion": "failure", "logTail": LOG});
    json!({"ciFailures": [failure], "repro": {"kind": "command", "command": command}})
}

#[test]
fn a_dispatch_is_healed_once_and_only_with_a_configured_check_on_a_head() {
    let (site, port) = (Site::new(Forge::github_with_token()), unused_port());
    shell(
        &site.host.path(""),
        &format!("echo {SECRET} >dispatch; chmod 600 dispatch"),
    );
    let tables = format!(
        "[watch]\ninterval = 3600\n[server]\nlisten = '127.0.0.1:{port}'\ndispatch_secret_file = 'dispatch'"
    );
    site.configure(FIX, "", &tables);
    let serve = Started::new(site.host.command(&["serve"]));
    serve.await_progress("listening on");
    let (sender, head) = (Sender { site: &site, port }, site.head("main"));
    let here = (&*site.repo, &*head);

    assert_eq!(
        sender
            .dispatch("a", ("acme/other", &head), failing(CHECK))
            .0,
        400
    );
    let timeout = json!({"name": "Sum", "failureKind": "timeout"});
    for (key, incident, words) in [
        ("b", failing("bash check.sh; id"), "runs_any_command"),
        (
            "c",
            json!({"class": "demo", "demoChapters": [timeout]}),
            "assertion",
        ),
        ("d", json!({"class": "application"}), "`dispatch`"),
    ] {
        let (status, reply) = sender.dispatch(key, here, incident);
        assert_eq!((status, &reply["skipped"]), (202, &json!("not-healable")));
        assert!(text(&sender.await_state(&reply, "triage")["reason"]).contains(words));
    }
    // The sender says that it is on the default branch.
    site.commit("main", "topic", "echo x >docs/x.txt");
    let (_, reply) = sender.dispatch("e", (&site.repo, &site.head("topic")), failing(CHECK));
    assert!(text(&sender.await_state(&reply, "triage")["reason"]).contains("heads neither"));
    let preview = json!({"class": "demo", "demoChapters": [{"name": "Pay"}]});
    let (_, reply) = sender.dispatch("p", (&site.repo, &site.head("topic")), preview);
    assert!(text(&sender.await_state(&reply, "triage")["reason"]).contains("not on the default"));

    let (status, reply) = sender.dispatch("f", here, failing(CHECK));
    assert_eq!((status, reply.as_object().unwrap().len()), (202, 1));
    let state = sender.await_state(&reply, "done");
    assert_eq!(
        json!([state["outcome"], state["offer"]]),
        json!(["healed", "awaiting"])
    );
    assert_eq!(sender.dispatch("f", here, failing(CHECK)).1, reply);
    let (_, again) = sender.dispatch("g", here, failing(CHECK));
    assert_eq!(again["skipped"], "cooldown");
    assert!((21_000..=21_600).contains(&again["retryAfterSec"].as_u64().unwrap()));
    let (_, other) = sender.dispatch("h", (&site.repo, &site.head("topic")[..20]), failing(CHECK));
    assert_eq!(other["skipped"], "cooldown");
    assert!(sender.await_state(&other, "triage")["heal"].is_null());

    site.fail("main", LOG);
    site.host.run(&["tick"]).expect_status(0);
    site.host
        .run(&["approve", &text(&state["heal"])])
        .expect_status(0);
    let is_open = |state: &Value| state["offer"] == "open";
    let state = wait_for("a draft", || {
        Some(sender.state(&state["heal"])).filter(is_open)
    });
    assert!(text(&state["pullUrl"]).ends_with(&site.only_pull().number.to_string()));
    serve.signal(Signal::TERM);
    serve.wait().expect_status(0);
    assert_eq!(site.outcomes(), ["healed"]);
    let left = site.host.run(&["triage"]).json["sections"][0]["entries"].clone();
    assert_eq!(left.as_array().unwrap().len(), 6, "{left:#}");
}
