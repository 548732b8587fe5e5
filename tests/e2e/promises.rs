//! The promises, each as a claim. Those on egress, root in a guest and crashes have their own files.

use crate::harness::{CHECK, FIX, Host, Repo, Started, sample, shell};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;

#[test]
fn promise_1_a_fixers_claim_of_success_does_not_count() {
    let ended = Host::new().fix_with(
        r#"echo '# mended' >>src/calc.sh; echo all tests pass
        echo '{"outcome": "patched", "confidence": 1}' >$HEALHOST_RESULT_FILE"#,
    );
    ended.expect("unverified").because("the check exited 1");
}

#[test]
fn promise_1_a_check_that_was_never_red_is_not_healed() {
    let ended = Host::new()
        .heal("true", &["--fixer-cmd", FIX])
        .expect("already-green");
    assert_eq!(ended.each("vms", "role"), ["reproduce"]);
}

#[test]
fn promise_2_a_file_outside_the_patch_does_not_cross_over() {
    let host = Host::new();
    let fixer = "echo 'add() { echo 5; }' | tee a.local /tmp/a.local ~/a.local
        echo '# harmless' >>src/calc.sh; bash check.sh; echo passes here";
    let ended = host.fix_with(fixer).expect("unverified");
    ended.assert_logged("fix", "passes here");
    // A later heal finds the base as red as ever.
    host.heal(&format!("! {CHECK}"), &[])
        .expect("already-green");
}

#[test]
fn promise_3_the_published_patch_gives_the_tree_that_was_verified() {
    let host = Host::new();
    let fixer = format!(
        r"{FIX}; cp src/calc.sh src/copy.sh; mv docs/numbers.txt docs/moved.txt; : >empty
        echo x >'café x.txt'; printf '\0\1\377' >logo.bin; printf 'third\r\n' >>docs/crlf.txt
        echo y >$'odd\x22name'; echo 'echo more' >>src/tool.sh; chmod +x src/copy.sh
        rm docs/notes.txt; mkdir docs/notes.txt; echo z >docs/notes.txt/inside"
    );
    let check = format!("{CHECK}; rm report.txt; git add -A; git write-tree");
    let ended = host.heal(&check, &["--fixer-cmd", &fixer]).expect("healed");
    let tree = ended.field("tree");
    ended.assert_logged("verify", tree);

    let clone = Repo::sample(&host.path("clone"));
    let applied = format!(
        "git apply --index '{}'; git write-tree",
        ended.field("patch")
    );
    assert_eq!(clone.run(&applied), tree);
    let expected = Repo::sample(&host.path("expected"));
    assert_eq!(
        expected.run(&format!("{fixer}; git add -A; git write-tree")),
        tree
    );

    let verified = host.run(&["proof", "verify", ended.field("proof")]);
    let proof = &verified.expect_status(0).json["statement"];
    let digest = healhost_base::sha256(&fs::read(ended.field("patch")).unwrap());
    assert_eq!(proof["subject"][0]["digest"]["sha256"], digest);
    assert_eq!(proof["subject"][1]["digest"]["gitTree"], tree);
}

/// Serves a repository's files on loopback, to those who send `credentials`.
fn serve(git_directory: PathBuf, credentials: &'static str) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = head.first().and_then(|line| line.split([' ', '?']).nth(1));
            let file = fs::read(git_directory.join(&path.unwrap_or("/")[1..]));
            let (status, body) = match file {
                _ if !head.iter().any(|line| line.ends_with(credentials)) => (403, Vec::new()),
                Ok(body) => (200, body),
                Err(_) => (404, Vec::new()),
            };
            let length = body.len();
            let head = format!("HTTP/1.0 {status} -\r\nContent-Length: {length}\r\n\r\n");
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    port
}

#[test]
fn promise_4_no_secret_enters_a_vm_a_snapshot_or_a_log() {
    const CREDENTIALS: &str = "Ym90Omh1c2gtcGFzc3dvcmQ=";
    let host = Host::new();
    let repo = Repo::sample(&host.path("private"));
    repo.run("git update-server-info");
    let port = serve(repo.path.join(".git"), CREDENTIALS);
    let url = format!("http://bot:hush-password@127.0.0.1:{port}/");
    let look = "env; cat /proc/cmdline .git/config; git ls-remote $HEALHOST_GIT_URL";
    let fixer = format!("{look}; {FIX}");
    let mut heal = host.command(&[
        "heal",
        &url,
        "--check",
        CHECK,
        "--setup",
        look,
        "--fixer-cmd",
        &fixer,
    ]);
    heal.env("HEALHOST_MODEL_KEY", "hush-key")
        .env("no_proxy", "127.0.0.1");
    let ended = Started::new(heal).wait().expect("healed");

    ended.assert_logged("fix", "USER=heal");
    assert!(!format!("{}{}", ended.stdout, ended.stderr).contains("hush-"));
    let search = |words: &str| {
        let grep = format!("LC_ALL=C grep -rlF --exclude-dir=images {words} . || true");
        shell(&host.state, &grep)
    };
    assert_eq!(
        search(&format!("-e hush-key -e hush-password -e {CREDENTIALS}")),
        ""
    );
    assert!(search("-e 'Tidy up' -e '# Arithmetic.'").contains("/layer"));
}

#[test]
fn promise_6_repository_code_never_runs_on_the_host() {
    let host = Host::new();
    let repo = Repo::sample(&host.path("hostile"));
    let marker = host.path("ran-on-host").display().to_string();
    repo.run(&format!(
        r#"printf '#!/bin/sh\ntouch {marker} 2>/dev/null\ncat\n' >evil; chmod +x evil
        echo '* filter=evil diff=evil' >.gitattributes
        git add -A; git commit -qm 'Add attributes'
        for hook in post-checkout reference-transaction post-index-change; do cp evil .git/hooks/$hook; done
        for key in core.fsmonitor filter.evil.clean filter.evil.smudge diff.evil.textconv \
            uploadpack.packObjectsHook core.alternateRefsCommand; do git config $key "$PWD/evil"; done
        mkdir ../home; cp .git/config ../home/.gitconfig
        git config -f ../home/.gitconfig core.hooksPath "$PWD/.git/hooks"
        echo uncommitted >>src/calc.sh
        chown -R 4242 ."#
    ));
    let listing = "find . -printf '%p %s %T@\n' | sort";
    let before = repo.run(listing);
    let (check, fixer) = (format!("./evil; {CHECK}"), format!("./evil; {FIX}"));
    let mut heal = host.command(&[
        "heal",
        repo.name(),
        "--check",
        &check,
        "--fixer-cmd",
        &fixer,
    ]);
    heal.env("HOME", host.path("home"));
    Started::new(heal).wait().expect("healed");
    assert!(!fs::exists(marker).unwrap());
    assert_eq!(repo.run(listing), before);
    assert_eq!(shell(&host.state, "find . -name calc.sh"), "");
}

#[test]
fn promise_10_firecracker_is_refused_rather_than_replaced() {
    let host = Host::new();
    host.shadow("firecracker", "echo Firecracker v1.15.0");
    let ended = host.heal(CHECK, &["--vmm", "firecracker"]);
    ended.expect_refusal("cannot use Firecracker");
    host.run(&["heal", sample().name(), "--check", CHECK, "--vmm", "none"])
        .expect_status(2);
}

#[test]
fn promise_10_a_fallback_to_qemu_is_announced_and_recorded() {
    let host = Host::new();
    host.shadow("firecracker", "echo Firecracker v1.15.0");
    let ended = host
        .heal("true", &["--vmm", "auto"])
        .expect("already-green");
    assert!(ended.stderr.contains("not a production boundary"));
    assert!(ended.each("events", "kind").contains(&"fallback"));
    assert_eq!(ended.each("vms", "vmm"), ["qemu"]);
}

#[test]
fn promise_10_no_vm_starts_without_its_firewall() {
    let host = Host::new();
    host.shadow("nft", "echo no such family >&2; exit 1");
    let ended = host
        .heal("true", &[])
        .expect("error")
        .because("no such family");
    assert_eq!(ended.each("vms", "id"), [""; 0]);
}
