use super::commit_to_lfs;
use super::forge::{CREDENTIALS, Forge};
use crate::harness::{CHECK, FIX, Host, Repo};

/// Commits `inner`'s head as a submodule of `outer`, and leaves it unpopulated.
fn attach(outer: &Repo, inner: &Repo, path: &str, url: &str) {
    let commit = inner.run("git rev-parse HEAD");
    outer.run(&format!(
        r#"mkdir -p "{path}"; git update-index --add --cacheinfo "160000,{commit},{path}"
        git config -f .gitmodules "submodule.{path}.path" "{path}"
        git config -f .gitmodules "submodule.{path}.url" '{url}'
        git add .gitmodules; git commit -qm Attach; git update-server-info"#
    ));
}

fn grant(host: &Host, url: &str, grants: &[&str]) {
    host.configure(&format!(
        "[[repo]]\nname = 'app'\nurl = '{url}'\nsubmodules = {grants:?}"
    ));
}

#[test]
fn granted_submodules_are_checked_out_and_a_change_inside_one_is_refused() {
    let host = Host::new();
    let [app, lib, inner, private] =
        ["app", "lib", "inner", "private"].map(|name| Repo::sample(&host.path(name)));
    commit_to_lfs(&inner, "data.bin", "deep\n");
    attach(&lib, &inner, "inner", "../inner");
    attach(&app, &lib, "vendor/l'ü b", "../lib.git");
    attach(&app, &private, "private", private.name());
    // No branch holds the pinned commit.
    lib.run("git reset -q --hard HEAD~");
    app.run("echo vendor/ >>.gitignore; git commit -qam Ignore");
    grant(&host, app.name(), &[lib.name(), inner.name()]);
    let check = format!(
        r#"cat vendor/*/inner/data.bin vendor/*/docs/notes.txt; echo "private: $(ls private)"
        (cd vendor/*; date >made-by-check; date >>docs/numbers.txt); {CHECK}"#
    );
    let setup = "git submodule update --init vendor; echo changed | tee vendor/*/docs/notes.txt";
    let heal = |fixer: &str| {
        let fixer = format!("{FIX}; {fixer}");
        host.heal_in(&app, &check, &["--setup", setup, "--fixer-cmd", &fixer])
    };

    let count = "for n in 1 2 3; do git ls-remote -q ${HEALHOST_GIT_URL/repo/submodule-$n} \
                 >/dev/null 2>&1 && printf $n; done; echo";
    let healed = heal(&format!("{count}; {check}")).expect("healed");
    assert_eq!(healed.patched(), ["src/calc.sh"]);
    for line in ["deep", "notes", "private: "] {
        healed.assert_logged("verify", line);
    }
    healed.assert_logged("fix", "12");
    let line = format!(
        "submodules = {:?}",
        [lib.name(), inner.name(), private.name()]
    );
    assert!(healed.stderr.contains(&line), "{}", healed.stderr);

    heal("cd vendor/*/inner; sed -i 1d src/calc.sh; git add src")
        .expect("rejected")
        .because("inner/src/calc.sh\" is inside a submodule")
        .because(&line);
    heal("echo x >private/stub.sh")
        .expect("rejected")
        .because("\"private/stub.sh\" is inside a submodule");
}

#[test]
fn only_grants_are_fetched_and_credentials_go_only_to_the_parents_origin() {
    let host = Host::new();
    let [app, lib] = ["app", "lib"].map(|name| Repo::sample(&host.path(name)));
    let [forge, other] = [(); 2].map(|()| Forge::serve(host.path("")));
    let (own, far) = (&forge.address, &other.address);
    lib.run("git update-server-info");
    attach(&app, &lib, "far", &format!("http://{far}/lib.git"));
    attach(&app, &lib, "near", "../lib.git");
    attach(&app, &lib, "not-granted", "git@127.0.0.1:secret.git");
    let grants = [own, far].map(|address| format!("http://{address}/lib.git"));
    let url = format!("http://bot:hush@{own}/app.git");
    grant(&host, &url, &[&grants[0], &grants[1]]);

    let planned = host.run(&["heal", &url, "--check", CHECK, "--dry-run"]);
    let planned = planned.expect("planned");
    assert!(
        planned.stdout.contains(&format!("http://{own}/secret.git")),
        "{}",
        planned.stdout
    );
    assert!(forge.asked(&["/lib.git/", CREDENTIALS]) > 0 && other.asked(&["/lib.git/"]) > 0);
    assert_eq!(other.asked(&[CREDENTIALS]) + forge.asked(&["secret"]), 0);
}

#[test]
fn a_lost_commit_or_a_broken_gitmodules_is_the_environment() {
    let host = Host::new();
    let [app, lib] = ["app", "lib"].map(|name| Repo::sample(&host.path(name)));
    attach(&app, &app, "lib", "../lib");
    app.run("git update-index --cacheinfo 160000,$(git rev-parse HEAD),lib; git commit -qm Move");
    grant(&host, app.name(), &[lib.name()]);
    let ended = host.heal_in(&app, CHECK, &[]).expect("environment");
    ended
        .because("the submodule \"lib\"")
        .because("has no commit");

    app.run(
        "echo '[submodule' >>.gitmodules; git hash-object -w .gitmodules >.git/id
        git update-index --cacheinfo 100644,$(cat .git/id),.gitmodules; rm .gitmodules
        git update-ref HEAD $(git commit-tree -p HEAD -m Break $(git write-tree))",
    );
    let ended = host.heal_in(&app, CHECK, &[]).expect("environment");
    ended.because("cannot read .gitmodules");
}

#[test]
fn a_given_patch_that_reaches_into_a_submodule_is_refused() {
    let host = Host::new();
    let app = Repo::sample(&host.path("app"));
    attach(&app, &app, "lib", "../lib");
    std::fs::write(
        host.path("patch"),
        "--- a/lib/a\n+++ b/lib/a\n@@ -1 +1 @@\n-a\n+b\n",
    )
    .unwrap();
    let verify = [
        "verify",
        "app",
        "--check",
        CHECK,
        "--patch",
        "patch",
        "--dry-run",
    ];
    assert!(host.run(&verify).stdout.contains("is inside a submodule"));
}
