//! The package gateway, from real guests, with a registry on the host's loopback.

#[path = "../../orchestrator/control/gateway/tests/gateway/registry.rs"]
mod registry;

use crate::harness::{CHECK, FIX, Host, shell};
use registry::{CA, Registry, ok};
use std::fs;

const WHEEL: &str = "tiny-1.0-py3-none-any.whl";
const SECRET: &str = "planted-for-the-registry";
const MAKE_WHEEL: &str = r"
git init -q wheel && cd wheel && mkdir tiny-1.0.dist-info
echo 'ANSWER = 42' >tiny.py
cd tiny-1.0.dist-info
printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n' >METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL
touch RECORD
cd .. && git add -A && git archive -o ../wheel.zip $(git write-tree)
";
/// Prints `sealed` if the VM has no way to the gateway, and no trace of it.
const SEALED: &str = r#"
if ! (: </dev/tcp/192.0.2.1/8420) 2>/dev/null && [ -z "$(ls /dev/shm)" ] &&
   ! env | grep -qiE 'proxy|cert|PIP_INDEX' && ! grep -rqs 'BEGIN CERTIFICAT[E]' ~ /tmp /work
then echo sealed; fi"#;

/// A script that sends one request to the gateway, and prints the answer's first line.
fn ask(request: &str) -> String {
    format!(
        "exec 3<>/dev/tcp/192.0.2.1/8420; printf '{request} HTTP/1.1\\r\\n\\r\\n' >&3; head -1 <&3"
    )
}

#[test]
fn promise_5_only_setup_downloads_and_what_it_installed_is_verified() {
    let host = Host::new();
    shell(&host.path(""), MAKE_WHEEL);
    let wheel = fs::read(host.path("wheel.zip")).unwrap();
    let registry = Registry::start(move |head, _| match head.contains(WHEEL) {
        true => ok("", &wheel),
        false => ok(
            "content-type: text/html\r\n",
            format!("<a href='/{WHEEL}'>{WHEEL}</a>"),
        ),
    });
    let (other, at) = (Registry::start(|_, _| ok("", "")), &registry.host);
    fs::write(host.path("company.pem"), CA.pem()).unwrap();
    fs::write(host.path("secret"), SECRET).unwrap();
    host.configure(&format!(
        "[gateway]\nca_file = 'company.pem'\nenv.PIP_INDEX_URL = 'https://{at}/simple'
         [[gateway.credential]]\nprefix = 'https://{at}/simple'\nsecret_file = 'secret'"
    ));
    let check = format!("{SEALED}\npython3 -c 'import tiny'\n{CHECK}");
    let (fixer, survived) = (
        format!("{SEALED}\n{FIX}"),
        ask(&format!("GET http://{}/", other.host)),
    );
    let setup = [
        "--setup",
        "pip install --no-compile tiny",
        "--setup",
        &survived,
    ];
    let more = [&setup[..], &["--allow-host", at, "--fixer-cmd", &fixer]].concat();
    let ended = host.heal(&check, &more).expect("healed");

    for role in ["reproduce", "fix", "verify"] {
        ended.assert_logged(role, "sealed");
    }
    assert!(ended.each("denied", "to").contains(&&*other.host) && other.heads().is_empty());
    let carried: Vec<_> = registry
        .heads()
        .iter()
        .map(|head| head.contains(SECRET))
        .collect();
    assert_eq!(carried, [true, false]);
    assert_eq!(ended.json["fetches"], 2);
    let hash = shell(&host.path(""), "sha256sum wheel.zip | cut -c-64");
    let rows =
        host.query("SELECT method || ' ' || url || ' ' || status || ' ' || sha256 FROM fetches");
    assert_eq!(rows[1], format!("GET https://{at}/{WHEEL} 200 {hash}"));
    shell(
        &host.state,
        &format!("! grep -rq {SECRET} heals ledger.db*"),
    );
}

#[test]
fn a_denied_host_is_environment_with_its_flag_and_an_upload_is_refused() {
    let host = Host::new();
    let [listed, other] = [(); 2].map(|()| Registry::start(|_, _| ok("", "")));
    let upload = ask(&format!("PUT http://{}/package", listed.host));
    let setup = format!("{upload}; git ls-remote https://{}/r", other.host);
    let ended = host.heal(CHECK, &["--setup", &setup, "--allow-host", &listed.host]);
    let ended = ended.expect("environment").because("only downloads");
    let (reason, advice) = (
        ended.field("reason"),
        format!("add --allow-host {} (", other.host),
    );
    assert!(reason.starts_with(&advice), "{reason}");
    ended.assert_logged("prepare", "HTTP/1.1 403 Forbidden");
    assert!(
        ended
            .each("events", "detail")
            .concat()
            .contains("refused PUT")
    );
    assert!(listed.heads().is_empty() && other.heads().is_empty());
}

#[test]
fn a_plan_names_the_hosts_and_a_pasted_url_is_refused() {
    let host = Host::new();
    let plan = |entry| {
        host.heal(
            CHECK,
            &["--dry-run", "--setup", "true", "--allow-host", entry],
        )
    };
    let planned = plan("Example.COM.").expect("planned");
    assert!(planned.stdout.contains("download from example.com\""));
    plan("https://example.com/simple").expect_refusal("as in example.com");
}

#[test]
fn another_check_whose_setup_is_denied_a_host_is_a_doubt_until_the_flag_allows_it() {
    let host = Host::new();
    let registry = Registry::start(|_, _| ok("", ""));
    let setup = ask(&format!("GET http://{}/", registry.host)) + " | grep 200";
    host.configure(&format!(
        "[[repo]]\nname = 'sample'\n[[repo.check]]\nname = 'lint'\nrun = 'true'\nsetup = [{setup:?}]"
    ));
    let config = fs::read_to_string(host.path("config.toml")).unwrap();
    fs::write(
        host.path("config.toml"),
        config.replace("baselines = 1", ""),
    )
    .unwrap();
    let heal = |more: &[&str]| host.heal(CHECK, &[&["--fixer-cmd", FIX], more].concat());
    let advice = format!("\"lint\" was not run: add --allow-host {}", registry.host);
    heal(&[]).expect("needs-human").because(&advice);

    let allowed = ["--allow-host", &registry.host];
    heal(&allowed).expect("healed");
    assert_eq!(registry.heads().len(), 1);

    // The layer holds a download, so it is built again once it is old.
    let age = r#"sed -i -E 's/"built_at":[0-9]+/"built_at":0/' baselines/*/label"#;
    shell(&host.state, age);
    heal(&allowed).expect("healed");
    assert_eq!(registry.heads().len(), 2);
}
