use super::commit_to_lfs;
use super::forge::{CREDENTIALS, Forge};
use crate::harness::{CHECK, Host, Repo, Started, shell};
use serde_json::json;

#[test]
fn lfs_files_are_real_in_every_vm_and_only_valid_pointers_in_a_patch() {
    let host = Host::new();
    let repo = Repo::sample(&host.path("assets"));
    repo.run(
        r"echo '*.cmd text eol=crlf' >.gitattributes; printf 'one\r\n' >src/é.cmd; chmod +x src/é.cmd
        printf '[lfs]\nurl = http://127.0.0.1:1/\n' >.lfsconfig; git tag -am Release v1",
    );
    commit_to_lfs(&repo, "src/große datei.bin", &"large\n".repeat(30_000));
    let good = commit_to_lfs(&repo, "src/model.bin", "good");
    repo.run("sed -i 's/echo tool/echo a tool/' src/tool.sh");
    commit_to_lfs(&repo, "src/model.bin", "bad");
    let check = r#"git describe --match v1 --abbrev=0; wc -l <src/gro*.bin; git diff-files --name-only
        grep -qx good src/model.bin || { [ -x src/é.cmd ] && grep -qx $'two\r' src/é.cmd; }"#;

    let reverted = host.heal_in(&repo, check, &[]).expect("healed");
    assert_eq!(reverted.patched(), ["src/model.bin"]);
    assert!(reverted.patch().contains(&format!("+oid sha256:{good}")));
    let log = reverted.log("verify");
    assert_eq!(log[log.len() - 3..log.len() - 1], ["v1", "30000"]);

    // The guest asks for an object that the source has, but that no commit names.
    let other = commit_to_lfs(&repo, "src/other.bin", "unpublished");
    repo.run("git reset -q --hard HEAD~");
    let fixer = format!(
        r"touch src/*; printf 'two\r\n' >>src/é.cmd
        exec 3<>/dev/tcp/192.0.2.1/8418; printf 'GET /repo.git/lfs/{other}/11 HTTP/1.0\r\n\r\n' >&3
        cut -c1-12 <&3"
    );
    let edited = host.heal_in(&repo, check, &["--fixer-cmd", &fixer]);
    let edited = edited.expect("healed");
    edited.assert_logged("fix", "HTTP/1.0 404");
    let patch = edited.patch();
    assert_eq!(patch.matches("diff --git").count(), 1, "{patch}");
    assert!(
        patch.contains(" 100755\n") && patch.ends_with(" one\n+two\n"),
        "{patch}"
    );

    host.heal_in(&repo, check, &["--fixer-cmd", "echo good >src/model.bin"])
        .expect("rejected")
        .because("\"src/model.bin\" is tracked by Git LFS, but its content is new");

    // The cached layer lacks this object, so it must not serve.
    commit_to_lfs(&repo, "src/model.bin", "never pushed");
    repo.run("rm -r .git/lfs");
    let ended = host.heal_in(&repo, check, &[]).expect("environment");
    ended.because("of \"src/model.bin\"");
}

#[test]
fn a_local_object_that_is_missing_linked_or_too_large_is_the_environment() {
    let host = Host::new();
    let repo = Repo::sample(&host.path("assets"));
    let oid = commit_to_lfs(&repo, "a.bin", "content");
    repo.run("git worktree add -q ../linked");
    let linked = Repo {
        path: host.path("linked"),
    };
    let object = format!(".git/lfs/objects/{}/{}/{oid}", &oid[..2], &oid[2..4]);
    for (damage, words) in [
        (format!("mv {object} ../outside"), "assets/.git\" lacks it"),
        (
            format!("ln -s $PWD/../outside {object}"),
            "a link leads outside",
        ),
        (
            format!("rm {object}; mkfifo {object}"),
            "not a regular file",
        ),
    ] {
        repo.run(&damage);
        let ended = host.heal_in(&linked, CHECK, &[]).expect("environment");
        ended.because("of \"a.bin\"").because(words);
    }
    commit_to_lfs(&repo, "b.bin", &"x".repeat(1 << 20));
    host.configure("[limits]\nlfs_mib = 1");
    let ended = host.heal_in(&repo, CHECK, &[]).expect("environment");
    ended.because("over 1 MiB; raise limits.lfs_mib");
}

#[test]
fn a_forges_objects_are_checked_and_cached_and_its_credentials_stay_with_it() {
    let host = Host::new();
    let repo = Repo::sample(&host.path("app"));
    let [forge, storage] = [(); 2].map(|()| Forge::serve(host.path("")));
    let (own, far) = (&forge.address, &storage.address);
    repo.run(&format!(
        "git config -f .lfsconfig lfs.url http://{far}/configured"
    ));
    let mut objects = ["a", "b", "c", "d"].map(|name| {
        let oid = commit_to_lfs(&repo, &format!("{name}.bin"), name);
        (oid, name)
    });
    // They are fetched in this order, and the last keeps failing, so no VM starts.
    objects.sort();
    repo.run("git update-server-info");
    forge.answer("/near", "200 -", objects[0].1);
    storage.answer("/far", "200 -", objects[1].1);
    forge.answer(
        "/moved",
        &format!("302 -\r\nLocation: http://{far}/there"),
        "",
    );
    storage.answer("/there", "200 -", objects[2].1);
    let offer = |last: serde_json::Value| {
        let links = [
            json!({"href": format!("http://{own}/near")}),
            json!({"href": format!("http://{far}/far?signed"), "header": {"X-Ticket": "t1"}}),
            json!({"href": format!("http://{own}/moved"), "header": {"Authorization": "t2"}}),
        ];
        let mut offers = links
            .map(|link| json!({"actions": {"download": link}}))
            .to_vec();
        offers.push(last);
        for (offer, (oid, _)) in offers.iter_mut().zip(&objects) {
            offer["oid"] = json!(oid);
        }
        let batch = json!({"objects": offers}).to_string();
        forge.answer("/app.git/info/lfs/objects/batch", "200 -", &batch);
        let url = format!("http://bot:hush@{own}/app.git");
        host.run(&["heal", &url, "--check", CHECK])
            .expect("environment")
    };
    offer(json!({"error": {"code": 404, "message": "bot:hush has none"}}))
        .because(&format!("of \"{}.bin\"", objects[3].1))
        .because("the server says \"bot:… has none\"");
    for (content, words) in [("?", "does not have the digest"), ("??", "longer than")] {
        storage.answer("/last", "200 -", content);
        offer(json!({"actions": {"download": {"href": format!("http://{far}/last")}}}))
            .because(words);
    }

    assert_eq!(forge.asked(&["/near", CREDENTIALS]), 1);
    assert_eq!(storage.asked(&["/far?signed", "t1"]), 1);
    assert_eq!(forge.asked(&["/moved", "t2"]), 1);
    assert_eq!(storage.asked(&["/there"]), 1);
    for words in [CREDENTIALS, "t2", "/configured"] {
        assert_eq!(storage.asked(&[words]), 0, "{words}");
    }
    assert_eq!(shell(&host.state, "ls mirrors/*/lfs | wc -l"), "3");
}

#[test]
fn an_ssh_server_is_asked_where_its_objects_are() {
    let host = Host::new();
    let repo = Repo::sample(&host.path("app"));
    commit_to_lfs(&repo, "a.bin", "a");
    let forge = Forge::serve(host.path(""));
    let link =
        json!({"href": format!("http://{}/store", forge.address), "header": {"X-Ticket": "t1"}});
    host.shadow(
        "git-lfs-authenticate",
        &format!("[ $2 = download ] && echo '{link}'"),
    );
    host.shadow("ssh", r#"for command; do :; done; exec sh -c "$command""#);
    let url = format!("git@127.0.0.1:{}", repo.name());
    let mut heal = host.command(&["heal", &url, "--check", CHECK]);
    heal.env_remove("GIT_SSH_COMMAND");
    let ended = Started::new(heal).wait().expect("environment");
    ended.because("answered 404");
    assert_eq!(forge.asked(&["POST /store/objects/batch", "t1"]), 1);
}
