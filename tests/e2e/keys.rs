//! Promise 4 for the model: where its key is not, and what a fix VM's token is good for.

use crate::harness::{ASK, CHECK, FIX, Host, KEY, Repo, Started, shell};
use healhost_scripted_model::{Reply, Server};
use serde_json::json;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

/// A provider that holds a request which starts "hold", and hands the test the rest of its words.
struct Provider {
    server: Server,
    held: mpsc::Receiver<String>,
    release: mpsc::Sender<()>,
}

impl Provider {
    fn start() -> Self {
        let ((hold, held), (release, released)) = (mpsc::channel(), mpsc::channel());
        let released = Mutex::new(released);
        let server = Server::start(move |request| {
            let echo = format!("you sent {}", request.header("authorization").unwrap());
            match request.text().trim().split_once(' ') {
                Some(("hold", words)) => {
                    hold.send(words.to_owned()).unwrap();
                    let _ = released.lock().unwrap().recv();
                    Reply::text("go on")
                }
                Some(("refuse", _)) => Reply::status(401, json!({"error": {"message": echo}})),
                _ => Reply::text("hello"),
            }
        });
        Self {
            server,
            held,
            release,
        }
    }

    fn heal(&self, host: &Host, check: &str, fixer: &str) -> Started {
        let (url, fixer) = (self.server.url() + "/v1", format!("{ASK}\n{fixer}"));
        let model = [
            "--model-api",
            "openai-chat",
            "--model-url",
            &url,
            "--model",
            "m",
        ];
        host.start(check, &[&model[..], &["--fixer-cmd", &fixer]].concat())
    }

    fn await_held(&self) -> String {
        self.held.recv_timeout(Duration::from_secs(600)).unwrap()
    }
}

#[test]
fn promise_4_the_models_key_is_in_no_guests_memory_or_disk_and_no_log_or_row() {
    let (host, provider) = (Host::new(), Provider::start());
    let fixer = format!(
        r#"{{ env; cat $INCIDENT_PACK; ask $OPENAI_API_KEY hello; ask $OPENAI_API_KEY 'refuse me'
        }} | tee ~/seen; sync; ask $OPENAI_API_KEY "hold $OPENAI_API_KEY"; {FIX}"#
    );
    let heal = provider.heal(&host, CHECK, &fixer);
    let (token, vmm) = (provider.await_held(), host.await_vm("fix"));
    let matches = |source: &str| {
        let grep = format!("{{ {source}; }} | LC_ALL=C grep -aoF -e {KEY} -e {token} | sort -u");
        shell(&host.state, &grep)
    };
    // The token is the proof that the search sees what the guest holds.
    let memory = format!(
        "grep ' rw' /proc/{vmm}/maps | while IFS='- ' read -r from to _; do
        dd if=/proc/{vmm}/mem iflag=skip_bytes,count_bytes skip=$((16#$from)) \
        count=$((16#$to - 16#$from)) bs=1M status=none || true; done | tr -s '\\0' '\\n'"
    );
    assert_eq!(matches(&memory), token);
    let files = |test: &str| format!("find . -type f {test} -exec cat {{}} + | tr -s '\\0' '\\n'");
    assert_eq!(matches(&files("-name writable")), token);
    provider.release.send(()).unwrap();

    let ended = heal.wait().expect("healed");
    assert!(!format!("{}{}", ended.stdout, ended.stderr).contains(KEY));
    assert!(!matches(&files("-not -path './images/*'")).contains(KEY));
    assert_eq!(matches(&files("-name 'ledger.db*'")), "");
    assert_eq!(provider.server.requests().len(), 3);
}

#[test]
fn promise_4_a_token_is_useless_in_another_vm_and_dead_after_its_step() {
    let (host, provider) = (Host::new(), Provider::start());
    // The first attempt's patch carries its token, backwards, to the second.
    let fixer = format!(
        r#"old=$(sed -n 's/^+# was //p' $HEALHOST_PROMPT_FILE | rev)
        if [ "$old" ]; then
            [ "$(status $old hello) $(status $OPENAI_API_KEY hello)" = '401 200' ]; {FIX}
        else
            ask $OPENAI_API_KEY "hold $OPENAI_API_KEY"
            echo \# was $(rev <<<$OPENAI_API_KEY) >>src/calc.sh
        fi"#
    );
    let check = format!("env | grep -c 'MODEL\\|API_KEY\\|TOKEN' || true; {CHECK}");
    let first = provider.heal(&host, &check, &fixer);
    let token = provider.await_held();

    let thief = format!("echo $(status {token} hello) $(status $OPENAI_API_KEY hello); false");
    let thief = provider.heal(&host, CHECK, &thief).wait().expect("no-fix");
    thief.assert_logged("fix", "401 200");
    provider.release.send(()).unwrap();

    let first = first.wait().expect("healed");
    for role in ["reproduce", "verify"] {
        first.assert_logged(role, "0");
    }
    assert_eq!(provider.server.requests().len(), 3);
}

#[test]
fn promise_4_a_configured_key_and_prices_do_not_follow_a_flag_to_another_server() {
    let host = Host::bare();
    Repo::sample(&host.path("repo"));
    host.configure("[model]\napi = 'openai-chat'\nname = 'm'\nkey_file = 'missing.key'");
    let plan = |more: &[&str]| {
        host.run(&[&["heal", "repo", "--check", CHECK, "--dry-run"], more].concat())
    };
    plan(&[]).expect_refusal("missing.key");
    plan(&["--model-url", "http://127.0.0.1:9/v1"]).expect("planned");
    plan(&["--model-api", "anthropic"]).expect("planned");
    plan(&["--fixer", "revert"]).expect("planned");

    host.configure(
        "[model]\napi = 'openai-chat'\nname = 'cheap'\nallow_http = true\n\
         prices = {input = 1, output = 1}\n[budget]\nhost_money = 5",
    );
    plan(&[]).expect("planned");
    plan(&["--model", "dear"]).expect_refusal("needs model.prices");
}

const PASSWORD: &str = "Xk4v9Qw2zR";

/// Exit status 2, with the place and the safe way. Nothing is echoed or stored.
#[track_caller]
fn assert_refused(host: &Host, arguments: &[&str], place: &str) {
    let ended = host.run(arguments);
    let said = &ended.stderr;
    assert!(said.contains("[[gateway.credential]]"), "{said}");
    assert!(!said.contains(PASSWORD) && !host.state.exists(), "{said}");
    ended.expect_refusal(place);
}

#[test]
fn a_secret_on_the_command_line_is_refused_before_anything_is_stored() {
    let host = Host::bare();
    Repo::sample(&host.path("repo"));
    let command = format!("true https://ci:{PASSWORD}@packages.test/simple");
    let heal = ["heal", "repo", "--check"];
    assert_refused(&host, &[&heal[..], &[&command]].concat(), "the command");
    for (option, place) in [
        ("--setup", "setup command 1"),
        ("--build", "build command 1"),
        ("--fixer-cmd", "the fixer \"command\""),
    ] {
        assert_refused(
            &host,
            &[&heal[..], &[CHECK, option, &command]].concat(),
            place,
        );
    }
}

#[test]
fn a_configured_secret_stops_the_heals_of_its_own_repository_alone() {
    let host = Host::bare();
    shell(&host.path(""), &format!("echo {PASSWORD} >hook"));
    let table = |name: &str, other: &str| {
        let path = Repo::sample(&host.path(name)).path;
        format!(
            "[[repo]]\nname = 'acme/{name}'\nurl = {path:?}\n\
             check = [{{name = 'a', run = 'false'}}, {{name = 'b', run = 'true', {other}}}]\n"
        )
    };
    host.configure(&format!(
        "[server]\nlisten = '127.0.0.1:9'\nwebhook_secret_file = 'hook'\n{}{}{}",
        table("env", "env = {DB_PASSWORD = 'wombat71'}"),
        table("own", &format!("build = ['echo {PASSWORD}']")),
        table("fine", "env = {PGPASSWORD = 'postgres'}"),
    ));
    let heal = |repo| ["heal", repo, "--check", "a", "--dry-run"];
    assert_refused(&host, &heal("acme/env"), "\"b\", the variable DB_PASSWORD");
    assert_refused(&host, &heal("acme/own"), "this host's own secrets");
    host.run(&heal("acme/fine")).expect("planned");
}

#[test]
fn what_a_guest_prints_or_a_work_tree_holds_reaches_no_row_proof_or_page() {
    let host = Host::new();
    let repo = Repo::sample(&host.path("repo"));
    repo.run(&format!(
        "echo DB_PASS={PASSWORD} >settings; git add -A; git commit -qm Settings; echo more >>docs/notes.txt"
    ));
    let check = format!("{CHECK} || {{ cat settings; false; }}");
    let ended = host
        .heal_in(&repo, &check, &["--fixer-cmd", FIX])
        .expect("healed");
    assert!(
        ended.stderr.contains("uncommitted edits"),
        "{}",
        ended.stderr
    );
    let page = host.run(&["show", ended.field("id"), "--html"]).stdout;
    assert!(page.contains("DB_PASS=[redacted]") && page.contains("uncommitted edits"));
    let payload = format!(
        "grep -oE '[A-Za-z0-9+/=]{{200,}}' {} | base64 -d",
        ended.field("proof")
    );
    let stored = shell(
        &host.state,
        &format!("{payload}; cat ledger.db* | tr -cd '[:print:]'"),
    );
    assert!(stored.contains("urn:healhost:proof"));
    for text in [&ended.stdout, &ended.stderr, &page, &stored] {
        assert!(!text.contains(PASSWORD));
    }
}

#[test]
fn a_dry_run_says_that_uncommitted_edits_are_not_used() {
    let host = Host::bare();
    let repo = Repo::sample(&host.path("repo"));
    let plan = || {
        host.run(&["heal", "repo", "--check", CHECK, "--dry-run"])
            .stdout
    };
    assert!(!plan().contains("uncommitted"));
    repo.run(FIX);
    assert!(plan().contains("uncommitted edits, and only the commit"));
}
