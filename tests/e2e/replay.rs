//! What becomes of a finished heal: its proof's content, its replay and its page.

use crate::harness::{CHECK, FIX, Host, shell};
use serde_json::json;
use std::fs;

fn page(host: &Host, id: &str) -> String {
    let mut show = std::process::Command::new(crate::harness::HEALHOST);
    show.arg("--state-dir").arg(&host.state);
    let output = show.args(["show", id, "--html"]).output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

fn without_tags(page: &str) -> String {
    let after_tags = page.split('<').filter_map(|part| part.split_once('>'));
    after_tags.map(|(_, text)| text).collect()
}

#[test]
fn a_proof_binds_what_ran_and_a_replay_says_whether_the_layer_is_the_same() {
    let host = Host::new();
    let fixer = format!("{FIX}; (echo >/dev/tcp/192.0.2.1/22) 2>/dev/null || true");
    let healed = host.fix_with(&fixer).expect("healed");
    let verified = host.run(&["proof", "verify", healed.field("proof")]);
    let proof = &verified.expect_status(0).json["statement"];
    let proven = &proof["predicate"];
    let program = match &*crate::harness::vmm() {
        "qemu" => "qemu-system-x86_64",
        _ => "firecracker",
    };
    let sum = |file: &str| json!(shell(&host.state, &format!("sha256sum {file} | cut -c-64")));
    assert_eq!(
        proven["digests"]["vmm"],
        sum(&format!("$(type -P {program})"))
    );
    assert_eq!(proven["digests"]["kernel"], sum("images/default/kernel"));
    assert_eq!(
        proven["reproduce"][0]["output_sha256"],
        sum("<(echo 'FAIL: add')")
    );
    assert_eq!(proven["verify"][0]["tree"], healed.field("tree"));
    assert_eq!(proven["denied"], healed.json["denied"]);
    assert_eq!(proven["denied"][0]["vm"], healed.vm("fix"));

    let id = healed.field("id");
    let replay = || host.run(&["replay", &id[..6]]).expect("healed");
    let again = replay();
    assert_eq!(again.field("tree"), healed.field("tree"));
    assert_eq!(again.each("vms", "role"), ["reproduce", "verify", "verify"]);
    let same = json!({"of": id, "rebuilt_layer": false, "changed": []});
    assert_eq!(again.json["replay"], same);
    host.run(&["gc", "--max-mib", "0"]).expect_status(0);
    assert_eq!(replay().json["replay"]["rebuilt_layer"], true);

    let ledger = rusqlite::Connection::open(host.state.join("ledger.db")).unwrap();
    let other = again.field("id");
    let alter = "UPDATE heals SET outcome = 'needs-human' WHERE id = ?";
    ledger.execute(alter, [other]).unwrap();
    assert!(page(&host, other).contains("differ in the outcome"));
    fs::write(again.field("proof"), proof.to_string()).unwrap();
    let unsigned = without_tags(&page(&host, other));
    assert!(unsigned.contains("Do not trust this patch: its proof is unsigned"));

    fs::write(
        healed.field("patch"),
        healed.patch().replace("$1 + $2", "5"),
    )
    .unwrap();
    host.run(&["replay", id]).expect_refusal("patch");
    assert!(page(&host, id).contains("Do not trust this patch"));
}

#[test]
fn a_guests_words_stay_text_on_the_page_and_in_the_terminal() {
    let host = Host::new();
    let shout = r"printf '\033]0;x\007\033[2J<script>alert(1)</script>\n'";
    let check = format!("{CHECK} || {{ {shout}; exit 1; }}");
    let fixer = format!("{FIX}; {shout} >'docs/<img src=x>'");
    let healed = host.heal(&check, &["--fixer-cmd", &fixer]).expect("healed");
    let page = page(&host, healed.field("id"));
    for live in ["<script", "<img", "\x1b", "\x07", "Do not trust"] {
        assert!(!page.contains(live), "{live:?}");
    }
    for shown in [
        "&lt;script&gt;",
        "add() { echo $(($1 + $2)); }",
        "signed proof holds",
    ] {
        assert!(without_tags(&page).contains(shown), "{shown:?}");
    }

    let failed = host.heal(&check, &["--fixer-cmd", "echo >src/new"]);
    let failed = failed.expect("unverified");
    let mut show = std::process::Command::new(crate::harness::HEALHOST);
    show.arg("--state-dir").arg(&host.state);
    let text = show
        .args(["show", failed.field("id")])
        .output()
        .unwrap()
        .stdout;
    let text = String::from_utf8(text).unwrap();
    assert!(text.contains("<script>") && !text.contains(['\x1b', '\x07']));
    host.run(&["replay", failed.field("id")])
        .expect_refusal("no verified patch");
}

#[test]
fn a_replay_does_not_settle_a_fixers_doubt() {
    let host = Host::new();
    let doubt = r#"echo '{"confidence": 0.1}' >$HEALHOST_RESULT_FILE"#;
    let doubted = host
        .fix_with(&format!("{FIX}; {doubt}"))
        .expect("needs-human");
    let again = host.run(&["replay", doubted.field("id")]);
    again.expect("needs-human").because("confidence");
}

#[test]
fn a_proof_of_format_7_is_shown_and_replayed() {
    let host = Host::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-7");
    let unpack = format!("tar -C state -xf '{fixture}/state.tar.gz'");
    shell(&host.path(""), &unpack);
    let clone = format!("git clone -q '{fixture}/repo.bundle' calc");
    shell(&host.path(""), &clone);
    let old = &host.run(&["list"]).expect_status(0).json[0];
    let id = old["id"].as_str().unwrap();
    assert!(page(&host, id).contains("signed proof holds"));

    let repo = host.path("calc").display().to_string();
    let again = host.run(&["replay", id, "--repo", &repo]).expect("healed");
    assert_eq!(again.json["tree"], old["tree"]);
    assert_eq!(again.json["replay"]["of"], id);
    host.run(&["audit", "verify"]).expect_status(0);
}
