//! The files that detectors compare against.

use healhost_gate::{Mode, PathClass, Scripts};

use crate::repo::Repo;

fn repo(check: &'static str) -> Repo {
    let script = "for c in api/*.json; do healhost-detect contract --file \"$c\"; done";
    let files = [("api/a.json", "{}"), ("run.py", ""), ("all.sh", script)];
    let mut repo = Repo::new(&files)
        .with("link", Mode::Symlink, "api")
        .under("[opt_in]\nmeasure = ['**']\nsensitive = ['**']");
    (repo.check, repo.formatter) = (check, true);
    repo
}

#[test]
fn no_opt_in_lets_even_a_formatter_edit_delete_or_shadow_a_recording() {
    for check in [
        "healhost-detect contract --serve 'python run.py' --file api/a.json",
        "cd api && timeout 9 healhost-detect contract --strict --body --file --file=./a.json",
        "/opt/healhost/bin/healhost-detect visual --file link/a.json",
        "bash all.sh",
    ] {
        let repo = repo(check);
        repo.assert_writes("api/a.json API/A.json", "recording");
        assert_eq!(repo.verdict([repo.change("api/a.json", None)]), "recording");
        let class = repo
            .policy
            .classify(b"api/a.json", &Scripts::executed_by(&[check], &repo));
        assert_eq!(class, PathClass::Measure, "{check}");
    }
}

#[test]
fn a_link_on_the_way_to_a_recording_cannot_give_way_to_a_directory() {
    let repo = repo("healhost-detect contract --file link/a.json");
    let changes = [repo.change("link", None), repo.write("link/a.json", "{}")];
    assert_eq!(repo.verdict(changes), "recording");
}

#[test]
fn a_missing_recording_cannot_be_added() {
    repo("healhost-detect visual --file home.png").assert_writes("home.png", "recording");
}

#[test]
fn the_server_stays_editable_whatever_its_name() {
    let check = "healhost-detect contract --serve 'python run.py' --file api/a.json";
    repo(check).under("").assert_writes("run.py", "accepted");
}
