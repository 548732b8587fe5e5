//! The contract detector and `record`, in real VMs.

use crate::harness::{Ended, Host, Repo};
use std::fs;
use std::os::unix::fs::MetadataExt;

/// Perl starts far sooner than Python under emulation. As a check, `run.pl` would be protected.
const API: &str = r#"
mkdir api
cat >api/run.pl <<'END'
use Socket;
socket(L, PF_INET, SOCK_STREAM, 0); setsockopt(L, SOL_SOCKET, SO_REUSEADDR, 1);
bind(L, sockaddr_in(8000, INADDR_LOOPBACK)); listen(L, 5);
while (accept(C, L)) {
    sysread(C, $request, 9999) or next;
    print C qq(HTTP/1.1 200 OK\r\n\r\n[{"name": "pear", "price": 3}]);
    close C;
}
END
git add -A && git commit -qm 'Add the API'
"#;
const CONTRACT: &str = r#"{
  "contract": 1,
  "status": 200,
  "shape": {
    "$": "array",
    "$[]": "object",
    "$[].name": "string",
    "$[].price": "number"
  }
}
"#;
const COMMIT: &str = "git add -A; git commit -qm Change";
const DROP: &str = r#"sed -i 's/, "price": 3//' api/run.pl"#;
const DETECT: &str = "healhost-detect contract --serve 'perl api/run.pl' \
                      --url http://localhost:8000/items --file";
const CONFIGURED: &str = r#"
[[repo]]
name = "shop"
[[repo.check]]
name = "items"
directory = "api"
contract = { serve = "perl 'run.pl'", url = "http://127.0.0.1:8000/items", file = "v1/items.json" }
"#;

fn shop(host: &Host) -> Repo {
    host.configure(CONFIGURED);
    let repo = Repo::sample(&host.path("shop"));
    repo.run(API);
    repo
}

fn record(host: &Host, repo: &Repo, check: &str, more: &[&str]) -> Ended {
    host.run(&[&["record", repo.name(), "--check", check], more].concat())
}

#[test]
fn a_recorded_field_that_is_dropped_is_detected_and_healed() {
    let host = Host::new();
    let repo = shop(&host);
    let owner = fs::metadata(&repo.path).unwrap().uid() + 1;
    std::os::unix::fs::chown(repo.path.join("api"), Some(owner), None).unwrap();
    let recorded = record(&host, &repo, "items", &[]).expect("recorded");
    recorded.because("GET /items answered 200");
    let file = repo.path.join("api/v1/items.json");
    assert_eq!(fs::read_to_string(&file).unwrap(), CONTRACT);
    assert_eq!(fs::metadata(&file).unwrap().uid(), owner);

    let harmless = "sed -i 's/echo tool/echo a tool/' src/tool.sh";
    repo.run(&format!("{COMMIT}; {DROP}; {harmless}; {COMMIT}"));
    let healed = host.heal_in(&repo, "items", &[]).expect("healed");
    healed.assert_logged(
        "reproduce",
        "FAIL: $[].price - is missing, and should be number",
    );
    healed.assert_logged("verify", "GET /items keeps the contract v1/items.json");
    assert_eq!(healed.patched(), ["api/run.pl"]);
}

#[test]
fn no_opt_in_lets_even_a_formatter_edit_the_contract() {
    let host = Host::new();
    let repo = shop(&host);
    repo.run(&format!(
        "mkdir api/v1; cat >api/v1/items.json <<'END'\n{CONTRACT}END\n{DROP}; {COMMIT}"
    ));
    fs::write(
        host.path("open.toml"),
        "[opt_in]\nmeasure = ['**']\nsensitive = ['**']",
    )
    .unwrap();
    let (check, fixer) = (
        format!("{DETECT} api/v1/items.json"),
        "sed -i 's/number/absent/' api/v1/*",
    );
    let options = ["--policy", "open.toml", "--formatter", "--fixer-cmd", fixer];
    let ended = host.heal_in(&repo, &check, &options);
    ended.expect("rejected").because("(rule recording)");

    let patch = repo.run(&format!("{fixer}; git diff"));
    fs::write(host.path("edit.patch"), patch + "\n").unwrap();
    let options = [
        "--patch",
        "edit.patch",
        "--policy",
        "open.toml",
        "--dry-run",
    ];
    let planned = host.run(&[&["verify", repo.name(), "--check", "items"][..], &options].concat());
    planned.expect("rejected").because("(rule recording)");
}

#[test]
fn record_refuses_before_any_vm_to_overwrite_or_to_follow_a_link() {
    let host = Host::bare();
    let repo = shop(&host);
    repo.run(&format!(
        "ln -s .git/config committed; {COMMIT}; ln -s docs link; ln -s x dangling"
    ));
    for (file, more, why) in [
        ("docs/notes.txt", &[][..], "add --force"),
        ("link/new.json", &["--force"], "no link is followed"),
        ("dangling", &["--force"], "no link is followed"),
        ("committed", &["--force"], "behind a link"),
        (".git/config", &["--force"], "unsafe path"),
        ("../outside.json", &[], "runs no detector"),
        (
            "a; healhost-detect visual --file b",
            &[],
            "several detectors",
        ),
        ("a", &["--output", "config.toml"], "add --force"),
    ] {
        let more = [more, &["--dry-run"]].concat();
        record(&host, &repo, &format!("{DETECT} {file}"), &more).expect_refusal(why);
    }
    let forced = ["--force", "--dry-run"];
    record(&host, &repo, &format!("{DETECT} docs/notes.txt"), &forced).expect("planned");
}

#[test]
fn a_configured_detector_is_checked_with_the_configuration() {
    let host = Host::bare();
    for (from, to, why) in [
        ("file =", "fiel =", "unknown field `fiel`"),
        ("http://127", "https://127", "`url` must be like"),
        ("directory", "run", "only one of"),
    ] {
        host.configure(&CONFIGURED.replace(from, to));
        host.run(&["list"]).expect_refusal(why);
    }
}
