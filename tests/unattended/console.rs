//! The console: in Chromium, with Gitea as the forge and the identity provider, and on loopback.

use crate::browser::Browser;
use crate::harness::{FIX, HEALHOST, Started, wait_for};
use crate::site::{LOG, Site, text, unused_port};
use healhost_test_forges::{Forge, User, send};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::path::Path;
use std::process::Command;

/// The paths that each token is used for, so that none meets the rate limit.
const FUZZED: [&str; 6] = [
    "decision",
    "retry",
    "cancel",
    "pause",
    "resume",
    "^(?!.*(decision|retry|cancel|pause|resume))",
];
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
        "[watch]\ninterval = 2\n[console]\nlisten = '{}'\nrecheck = 2\noperators = ['{}']\n",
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
    for token in (0..2 * FUZZED.len()).map(token) {
        std::fs::write(site.host.path(&token), &token).unwrap();
        tables += &format!(
            "[[console.token]]\nname = '{token}'\ntoken_file = '{token}'\nrole = 'operator'\n"
        );
    }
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

/// schemathesis finds no server error, and no reply that differs from the description: once with a
/// real heal and repository, and once with any.
fn fuzz(served: &Served, heal: &str) {
    let target = Path::new(HEALHOST).ancestors().nth(2).unwrap();
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,\
                  response_schema_conformance";
    let real = format!("'path.id' = '{heal}'\n'path.name' = '{}'", served.site.repo);
    for (run, parameters) in [&*real, ""].into_iter().enumerate() {
        let mut settings = format!("[parameters]\n{parameters}\n");
        for (group, paths) in FUZZED.into_iter().enumerate() {
            let token = token(run * FUZZED.len() + group);
            settings += &format!(
                "[[operations]]\ninclude-path-regex = '{paths}'\n\
                 headers = {{Authorization = 'Bearer {token}'}}\n"
            );
        }
        std::fs::write(served.site.host.path("schemathesis.toml"), settings).unwrap();
        let mut command = Command::new(target.join("schemathesis/bin/schemathesis"));
        command.args(["run", &format!("{}/api/v1/openapi.json", served.url)]);
        command.args(["--checks", checks, "--seed=1", "--max-examples=15"]);
        command.args(["--phases=coverage,fuzzing", "--suppress-health-check=all"]);
        command
            .env("no_proxy", "127.0.0.1")
            .current_dir(served.site.host.path(""));
        let ended = Started::new(command).wait();
        println!("{}", ended.stdout);
        let was_let_in = ["Rate limited", "Authentication"].map(|it| !ended.stdout.contains(it));
        assert_eq!((ended.status, was_let_in), (Some(0), [true; 2]));
    }
}

fn token(number: usize) -> String {
    format!("the-token-of-fuzzer-{number}")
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
