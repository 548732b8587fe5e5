//! `serve` as the package runs it: unprivileged, steered through its socket, reloaded and drained.

use crate::harness::{
    Ended, FIX, OPERATORS_GID, SERVICE_UID, Started, as_user, processes_naming, shell, status_of,
    wait_for,
};
use crate::site::{DIRECT, LOG, Site, text, unused_port};
use healhost_test_forges::Forge;
use rustix::process::Signal;
use serde_json::{Value, json};
use std::io::Write;
use std::os::unix::net::{UnixDatagram, UnixStream};

const OPERATOR: u32 = 61_003;
const EAGER: &str = "[watch]\ninterval = 1";

fn served(forge: Forge, fixer: &str, keys: &str, tables: &str) -> (Site, Started) {
    let mut site = Site::new(forge);
    site.host.hand_to_service();
    site.configure(fixer, keys, tables);
    let sandbox = site.host.start_sandbox();
    (site, sandbox)
}

fn serve(site: &Site) -> Started {
    let serve = Started::new(site.host.command(&["serve"]));
    serve.await_progress("watching 1 repo");
    serve
}

fn operate(site: &Site, arguments: &[&str]) -> Ended {
    let mut command = site.host.command_of(OPERATOR, OPERATORS_GID, arguments);
    // What an operator says of who they are must count for nothing.
    command.env("SUDO_USER", "another");
    Started::new(command).wait()
}

/// What the service answers an operator who speaks to it without the command line.
fn call_directly(site: &Site, call: Value) -> String {
    let connect = || UnixStream::connect(site.host.path("control/socket")).unwrap();
    let mut connection = as_user(OPERATOR, OPERATORS_GID, connect);
    writeln!(connection, "{call}").unwrap();
    std::io::read_to_string(connection).unwrap()
}

#[test]
fn an_operator_steers_a_service_that_has_no_privilege_and_keeps_its_keys_through_a_bad_reload() {
    let tables = format!("{EAGER}\n[publish]\nsigning_key_file = 'signing'");
    let (site, _sandbox) = served(Forge::gitea(), FIX, "", &tables);
    let directory = site.host.path("");
    shell(
        &directory,
        "ssh-keygen -qt ed25519 -N '' -f signing; cp signing signing.good",
    );
    let serve = serve(&site);
    let seen =
        ["Uid", "CapPrm", "NoNewPrivs", "Seccomp"].map(|field| status_of(serve.pid(), field));
    assert_eq!(
        seen,
        [&SERVICE_UID.to_string(), "0000000000000000", "1", "2"]
    );

    let stranger = site.host.command_of(OPERATOR, OPERATOR, &["pause"]);
    Started::new(stranger)
        .wait()
        .expect_refusal("healhost-operators");
    assert_eq!(shell(&directory, "stat -c %a control/socket"), "660");
    operate(&site, &["reload"]).expect_refusal("only root");
    let reading = json!({"origin": {"path": "/", "text": ""}, "files": []});
    assert!(call_directly(&site, json!({"Reload": reading})).contains("only root may reload"));
    let call = |request| json!({"Call": {"request": request, "caller": "root"}});
    let unknown = call_directly(&site, call(json!({"Verify": {}})));
    assert!(unknown.contains("does not know that call"));
    let paused = call_directly(&site, call(json!({"Pause": {}})));
    assert_eq!(
        serde_json::from_str::<Value>(&paused).unwrap()["Ok"]["Call"]["Pause"]["pauses"][""],
        format!("paused by a user (uid {OPERATOR})")
    );
    operate(&site, &["pause", "--reason", "a drill"]).expect_status(0);
    site.assert_recorded(&format!("paused by a user (uid {OPERATOR}): a drill"));
    operate(&site, &["resume"]).expect_status(0);

    let good = std::fs::read_to_string(site.host.path("config.toml")).unwrap();
    let token = good
        .lines()
        .find_map(|line| line.strip_prefix("token_file = "))
        .unwrap();
    for (edit, reason) in [
        (
            "cp config.toml signing".to_owned(),
            "publish.signing_key_file",
        ),
        (format!("echo 0123456789abcdef >{token}"), "401"),
        (format!(": >{token}"), "forge.token_file"),
        (format!("chmod 644 {token}"), "open to every user"),
        (format!("chmod 600 {token} config.toml"), "cannot read"),
        (
            "chmod 644 config.toml; mv signing hidden; ln -s hidden signing".to_owned(),
            "not a link",
        ),
        ("echo nonsense >>config.toml".to_owned(), "kept the old"),
    ] {
        shell(
            &directory,
            &format!(
                "[ -e token.good ] || cp {token} token.good; cp --remove-destination signing.good signing; {edit}"
            ),
        );
        site.host.run(&["reload"]).expect_refusal(reason);
    }
    // The token and the configuration on disk are bad by now, and the service works from what it had.
    site.fail("main", LOG);
    let awaiting = "SELECT heal FROM events WHERE kind = 'offer' AND detail LIKE '%awaiting%'";
    let id = wait_for("an offer", || site.host.query(awaiting).pop());
    operate(&site, &["approve", "zzz"]).expect_refusal("no patch on offer");
    operate(&site, &["show", &id]).expect("healed");
    assert!(
        operate(&site, &["show", &id, "--diff"])
            .field("diff")
            .starts_with("diff --git")
    );

    shell(
        &directory,
        &format!("cp token.good {token}; rm signing; ssh-keygen -qt ed25519 -N '' -f signing"),
    );
    site.configure(FIX, "", &tables.replace("interval = 1", "interval = 7"));
    site.host.run(&["reload"]).expect_status(0);
    serve.await_progress("every 7 s");
    site.assert_recorded("kept the old configuration");
    let approved = operate(&site, &["approve", &id]).expect_status(0);
    assert_eq!(
        text(&approved.json["decided_by"]),
        format!("a user (uid {OPERATOR})")
    );
    let pull = wait_for("the pull request", || site.pulls().pop());
    let signature = site.git(&["cat-file", "commit", &pull.head_branch]);
    std::fs::write(directory.join("commit"), signature).unwrap();
    let is_of_new_key = "sed -n '/BEGIN SSH/,/END SSH/{/SSH SIG/d;s/^ //p}' commit | base64 -d |
        tail -c +15 | head -c 51 | base64 -w0 | grep -cFf - signing.pub";
    assert_eq!(shell(&directory, is_of_new_key), "1");
    serve.signal(Signal::TERM);
    serve.wait().expect_status(0);
    site.host.run(&["audit", "verify"]).expect_status(0);
}

#[test]
fn a_heal_waits_for_room_and_a_stop_lets_it_finish() {
    let short = |key| format!("{EAGER}\n{key} = 4000000000");
    let fixer = format!("sleep 3; {FIX}");
    let (site, sandbox) = served(
        Forge::github_with_app(),
        &fixer,
        DIRECT,
        &short("spare_disk_mib"),
    );
    site.fail("main", LOG);
    let systemd = UnixDatagram::bind(site.host.path("notify")).unwrap();
    shell(&site.host.path(""), "chmod 666 notify");
    let mut command = site.host.command(&["serve"]);
    command.env("NOTIFY_SOCKET", site.host.path("notify"));
    let serve = Started::new(command);
    let hear = || {
        let mut said = [0; 256];
        let length = systemd.recv(&mut said).unwrap();
        String::from_utf8_lossy(&said[..length]).into_owned()
    };
    serve.await_progress("watch.spare_disk_mib");
    assert!(hear().starts_with("READY=1\nSTATUS=watching 1"));
    site.configure(&fixer, DIRECT, &short("spare_memory_mib"));
    site.host.run(&["reload"]).expect_status(0);
    serve.await_progress("watch.spare_memory_mib");
    assert_eq!(site.heals().len(), 0);
    assert_eq!(site.host.run(&["plan"]).json[0]["action"], "wait");

    // The room that is missing now is less than a stale layer takes.
    let stale = site.host.path("sandbox/baselines/stale");
    let free = shell(
        &site.host.path(""),
        "mkdir sandbox/baselines/stale; cd sandbox/baselines/stale
        fallocate -l 4G layer; touch -d 2001-01-01 .; df --output=avail -m . | tail -1",
    );
    let spare = free.trim().parse::<u32>().unwrap() + 1500;
    site.configure(
        &fixer,
        DIRECT,
        &format!("{EAGER}\nspare_disk_mib = {spare}"),
    );
    site.host.run(&["reload"]).expect_status(0);
    site.host.await_vm("fix");
    assert!(!stale.exists());
    let [subprocess] = processes_naming(&format!("subprocess\0--\0{}", site.repo))[..] else {
        panic!("one subprocess makes the heal");
    };
    assert_eq!(status_of(subprocess.cast_unsigned(), "Seccomp"), "2");
    // As at shutdown, though systemd would stop the sandbox second.
    sandbox.signal(Signal::TERM);
    serve.signal(Signal::TERM);
    while !hear().starts_with("STOPPING=1") {}
    serve.wait().expect_status(0);
    sandbox.wait().expect_status(0);
    assert_eq!(site.outcomes(), ["healed"]);
    site.only_pull();
    site.host.assert_clean();
}

#[test]
fn a_service_with_no_privilege_runs_a_collector_and_an_operator_approves_its_triage() {
    let (site, _sandbox) = served(Forge::github_with_token(), FIX, "", "");
    let signal = r#"[{\"source\": \"\", \"title\": \"Uid $(id -u)\", \"detail\": \"\"}]"#;
    let source = format!(
        "{EAGER}\n[[source]]\nname = 'logs'\nrepo = '{}'\nsecret_file = 'key'\n\
         command = 'test $HEALHOST_SOURCE_SECRET = only-roots && echo \"{signal}\"'",
        site.repo
    );
    shell(&site.host.path(""), "umask 77; echo only-roots >key");
    site.configure(FIX, "triage = 'pull-request'", &source);
    let serve = serve(&site);
    serve.await_progress("healhost approve triage-");
    let triage = operate(&site, &["triage"]).expect_status(0).json;
    let approved = operate(&site, &["approve", &text(&triage["pulls"][0]["id"])]);
    approved.expect_status(0);
    let pull = wait_for("the draft", || site.pulls().pop());
    assert!(pull.body.contains(&format!("Uid {SERVICE_UID}")));
    site.assert_recorded(&format!("is approved: by a user (uid {OPERATOR})"));
    assert_eq!(operate(&site, &["stats"]).json["total"]["heals"], 0);
    serve.signal(Signal::TERM);
    serve.wait().expect_status(0);
}

#[test]
fn the_service_serves_its_console_over_tls_and_an_operator_can_open_their_own() {
    let (port, own_port) = (unused_port(), unused_port());
    let tables = format!(
        "[console]\nlisten = '127.0.0.1:{port}'\ntls_cert_file = 'cert'\ntls_key_file = 'key'\n\
         token = [{{name = 'a', token_file = 'api', role = 'auditor'}}]"
    );
    let (site, _sandbox) = served(Forge::github_with_token(), FIX, "", &tables);
    let run = |script: &str| shell(&site.host.path(""), script);
    run("umask 077; echo the-first-token-of-two >api
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert \
    -subj /CN=console -addext subjectAltName=IP:127.0.0.1 2>/dev/null; chmod 644 cert");
    let _serve = serve(&site);
    let status = |token: &str, path: &str| {
        run(&format!(
            "curl -s --noproxy '*' --cacert cert -H 'Authorization: Bearer the-{token}-token-of-two' \
             -o /dev/null -w '%{{http_code}}' https://127.0.0.1:{port}{path}"
        ))
    };
    for path in [
        "/host",
        "/api/v1/audit/export",
        &format!("/jobs/{}", site.repo),
    ] {
        assert_eq!(status("first", path), "200", "{path}");
    }
    run("echo the-second-token-of-two >api");
    site.host.run(&["reload"]).expect_status(0);
    assert_eq!(
        ["first", "second"].map(|it| status(it, "/api/v1/me")),
        ["401", "200"]
    );

    let arguments = ["console", "--port", &own_port.to_string()];
    let own = Started::new(site.host.command_of(OPERATOR, OPERATORS_GID, &arguments));
    let link: Value = serde_json::from_str(&own.await_line()).unwrap();
    run(&format!(
        "curl() {{ command curl -fsSL --noproxy '*' -b jar -c jar \"$@\"; }}
csrf=$(curl '{}' >/dev/null; curl 127.0.0.1:{own_port}/host | grep -oE '[0-9a-f]{{64}}')
curl -d csrf=$csrf 127.0.0.1:{own_port}/pause",
        text(&link["url"])
    ));
    site.assert_recorded(&format!("paused by a user (uid {OPERATOR})"));
}
