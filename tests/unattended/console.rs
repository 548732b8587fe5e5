//! The console: in Chromium, with Gitea as the forge and the identity provider, and on loopback.

use crate::browser::Browser;
use crate::harness::{FIX, HEALHOST, Started, wait_for};
use crate::site::{LOG, Site, text, unused_port};
use healhost_test_forges::{Forge, User, send};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::path::Path;
use std::process::Command;

const TOKEN: &str = "the-token-of-an-operator";
/// The places of the two `[[console.sign_in]]` tables.
const OAUTH: usize = 0;
const OPEN_ID: usize = 1;

struct Served {
    site: Site,
    url: String,
    browser: Browser,
}

impl Served {
    /// Starts at `path`, to which the sign-in leads back. The keyboard does all of it.
    fn sign_in(&self, user: &User, provider: usize, path: &str) {
        let browser = &self.browser;
        browser.forget_cookies();
        browser.open(&format!("{}{path}", self.url));
        browser.type_into(&format!("a[href^='/sign-in/with/{provider}']"), "\n");
        browser.type_into("#user_name", &user.login);
        browser.type_into("#password", &format!("{}\n", user.password));
        browser.type_into("#authorize-app", "\n");
        browser.element("a.who");
    }

    fn visit(&self, path: &str) -> String {
        self.browser.open(&format!("{}{path}", self.url));
        self.browser.text()
    }

    fn await_on(&self, path: &str, words: &str) {
        (self.browser).wait(words, || self.visit(path).contains(words).then_some(()));
    }

    /// The status of a call that the page makes, with its session's cookie and token.
    fn post(&self, path: &str, body: Value) -> Value {
        self.browser.run(&format!(
            "return fetch('/api/v1/me').then(it => it.json()).then(me => fetch('/api/v1{path}', \
             {{method: 'POST', headers: {{'X-CSRF-Token': me.csrf_token}}, body: '{body}'}})) \
             .then(it => it.status)"
        ))
    }
}

fn stable_id(forge: &Forge, user: &User) -> String {
    format!(
        "{}/id/{}",
        forge.url().trim_start_matches("http://"),
        user.id
    )
}

#[test]
fn a_maintainer_signs_in_watches_a_heal_and_approves_it_and_nobody_else_can() {
    let site = Site::new(Forge::gitea());
    let (forge, url) = (&site.forge, format!("http://127.0.0.1:{}", unused_port()));
    let [maintainer, reader, stranger, operator] =
        ["maintainer", "reader", "stranger", "operator"].map(|stem| forge.add_user(stem));
    forge.grant(&site.repo, &maintainer, Some("write"));
    forge.grant(&site.repo, &reader, Some("read"));
    let mut tables = format!(
        "[watch]\ninterval = 2\n[console]\nlisten = '{}'\nrecheck = 2\noperators = ['{}']\n\
         token = [{{name = 'fuzzer', token_file = 'token', role = 'operator'}}]\n",
        url.trim_start_matches("http://"),
        stable_id(forge, &operator)
    );
    let open_id = format!(
        "issuer = '{}'\nlogin_claim = 'preferred_username'",
        forge.url()
    );
    for keys in ["", &open_id] {
        let (id, secret) = forge.oauth_app(&format!("{url}/sign-in/callback"));
        std::fs::write(site.host.path(&id), secret).unwrap();
        tables += &format!(
            "[[console.sign_in]]\nclient_id = '{id}'\nclient_secret_file = '{id}'\n{keys}\n"
        );
    }
    std::fs::write(site.host.path("token"), TOKEN).unwrap();
    let fixer = format!(
        "sleep 2; printf '<b>%s</b>\\n' reading; sleep 8; (echo >/dev/tcp/192.0.2.1/22) || :; {FIX}"
    );
    site.configure(&fixer, "", &tables);
    let serve = Started::new(site.host.command(&["serve"]));
    serve.await_progress("serving the console");
    let browser = Browser::new();
    let served = Served { site, url, browser };
    let (site, browser, forge) = (&served.site, &served.browser, &served.site.forge);

    served.visit("/");
    browser.assert_usable("sign-in");
    served.sign_in(&maintainer, OAUTH, "/");
    browser.await_text("Nothing is waiting");
    browser.assert_usable("nothing-waiting");
    site.fail("main", LOG);
    served.await_on("/heals", "running");
    browser.type_into("td a.id", "\n");
    browser.await_text("<b>reading</b>");
    browser.assert_usable("running");
    let id = text(&site.heals()[0]["id"]);
    let heal = format!("/heals/{id}");
    browser.await_text("signed proof holds");
    served.await_on("/", "Approve");
    browser.assert_usable("waiting");
    let answer = json!({"verdict": "approve", "sha256": site.offers()[0]["patch_sha256"]});

    served.sign_in(&stranger, OAUTH, &heal);
    browser.await_text("There is no such heal");
    browser.assert_usable("not-found");
    assert_eq!(
        served.post(&format!("{heal}/decision"), answer.clone()),
        404
    );
    assert!(!served.visit("/heals").contains(&id) && !served.visit("/repos").contains(&site.repo));

    served.sign_in(&reader, OPEN_ID, &heal);
    browser.await_text("Only someone who may write");
    assert_eq!(served.post(&format!("{heal}/decision"), answer), 403);
    assert!(
        served
            .visit("/account")
            .contains(&stable_id(forge, &reader))
    );
    forge.grant(&site.repo, &reader, None);
    served.await_on(&heal, "There is no such heal");
    forge.block(&reader);
    served.await_on(&heal, "Sign in with");

    served.sign_in(&maintainer, OPEN_ID, &heal);
    browser.assert_usable("heal");
    browser.type_into("button[value=approve]", "\n");
    browser.await_text("Open the pull request");
    let (login, stable) = (&maintainer.login, stable_id(forge, &maintainer));
    let draft = site.only_pull().body;
    assert!(
        draft.contains(&format!("**Approver:** `{login} ({stable})`")),
        "{draft}"
    );
    assert!(
        draft.contains(&format!("({}{heal})", served.url)),
        "{draft}"
    );
    let query =
        "SELECT payload ->> '$.decision.ids[0]' FROM events WHERE payload LIKE '%decision%'";
    assert_eq!(site.host.query(query), [stable]);
    site.host.run(&["audit", "verify"]).expect_status(0);

    served.sign_in(&operator, OAUTH, &format!("/repos/{}", site.repo));
    browser.await_text("The check tests stands for it");
    browser.assert_usable("repository");
    for page in ["heals", "repos", "host", "audit", "account"] {
        served.visit(&format!("/{page}"));
        browser.assert_usable(page);
    }
    forge.block(&operator);
    served.await_on("/host", "Sign in with");

    fuzz(&served, &id);
    serve.signal(Signal::TERM);
    serve.wait().expect_status(0);
}

/// schemathesis finds no server error, and no reply that differs from the description.
fn fuzz(served: &Served, heal: &str) {
    let program = Path::new(HEALHOST).ancestors().nth(2).unwrap();
    let mut command = Command::new(program.join("schemathesis/bin/schemathesis"));
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,\
                  response_schema_conformance";
    let settings = format!(
        "[parameters]\n'path.id' = '{heal}'\n'path.name' = '{}'",
        served.site.repo
    );
    let directory = served.site.host.path("");
    command.args([
        "run",
        &format!("{}/api/v1/openapi.json", served.url),
        "--checks",
        checks,
    ]);
    command.args(["--header", &format!("Authorization: Bearer {TOKEN}")]);
    command.args(["--seed=1", "--max-examples=10", "--phases=coverage,fuzzing"]);
    command
        .args(["--suppress-health-check=all"])
        .env("no_proxy", "127.0.0.1");
    std::fs::write(directory.join("schemathesis.toml"), settings).unwrap();
    command.current_dir(directory);
    let ended = Started::new(command).wait();
    assert_eq!(ended.status, Some(0), "{}", ended.stdout);
    println!("{}", ended.stdout);
}

#[test]
fn the_local_console_needs_no_set_up_and_can_cancel_retry_and_approve() {
    let site = Site::github();
    let fixer = format!("grep -q 'add up' $HEALHOST_PROMPT_FILE || sleep 600; {FIX}");
    site.configure(&fixer, "", "");
    let port = unused_port().to_string();
    let console = Started::new(site.host.command(&["console", "--port", &port]));
    let link: Value = serde_json::from_str(&console.await_line()).unwrap();
    let opened = send("GET", &text(&link["url"]), &[], &Value::Null).unwrap();
    let cookie = opened
        .header("set-cookie")
        .unwrap()
        .split(';')
        .next()
        .unwrap();
    let call = |method, path: &str, csrf: &str, body| {
        let headers = [("Cookie", cookie), ("X-CSRF-Token", csrf)];
        let reply = send(
            method,
            &format!("http://127.0.0.1:{port}/api/v1{path}"),
            &headers,
            &body,
        )
        .unwrap();
        assert_eq!(reply.status, 200, "{path}: {}", reply.body);
        reply.json()
    };
    let csrf = text(&call("GET", "/me", "", Value::Null)["csrf_token"]);

    let tick = Started::new(site.host.command(&["tick"]));
    site.host.await_vm("fix");
    let first = text(&site.heals()[0]["id"]);
    call(
        "POST",
        &format!("/heals/{first}/cancel"),
        &csrf,
        Value::Null,
    );
    tick.wait().expect_status(0);
    assert!(text(&site.heals()[0]["reason"]).contains("cancelled by root"));
    site.host
        .run(&["cancel", &first])
        .expect_refusal("already ended");
    site.host.run(&["tick"]).expect_status(0);
    assert_eq!(site.outcomes(), ["skipped"]);

    site.host
        .run(&["retry", &first[..6], "--hint", "Make it add up"])
        .expect_status(0);
    site.host.run(&["tick"]).expect_status(0);
    let offer = &site.offers()[0];
    let answer = json!({"verdict": "approve", "sha256": offer["patch_sha256"]});
    call(
        "POST",
        &format!("/heals/{}/decision", text(&offer["id"])),
        &csrf,
        answer,
    );
    wait_for("the draft", || {
        (site.offers()[0]["state"] == "open").then_some(())
    });
    console.signal(Signal::INT);
    console.wait().expect_status(0);
}
