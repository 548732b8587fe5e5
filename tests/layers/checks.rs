//! Checks in the configuration, and their services.

use crate::harness::{Host, Repo, sample};

#[test]
fn a_named_check_runs_in_its_directory_with_its_settings_and_a_service_with_fresh_data() {
    let host = Host::new();
    let repo = Repo::sample(&host.path("mono"));
    repo.run(
        "mkdir -p \"apps/l'api\"; git mv src tests check.sh \"apps/l'api\"; git commit -qm Move",
    );
    host.configure(&format!(
        r#"[[repo]]
name = "acme/mono"
url = "{}"
[[repo.check]]
name = "lint"
run = "false"
[[repo.check]]
name = "tests"
directory = "apps/l'api"
env = {{ GREETING = "hello" }}
memory_mib = 256
run = "echo $GREETING $(cat ~/rows); awk '/MemTotal/ {{ print $2 < 262144 }}' /proc/meminfo; bash check.sh"
[[repo.check.service]]
name = "store"
setup = "echo seed >~/rows; mkfifo ~/inbox"
run = "sleep 1; echo started >>~/rows; cat ~/inbox >>~/rows"
ready = "grep started ~/rows"
"#,
        repo.name()
    ));
    let fixer = "echo planted >~/inbox; until grep planted ~/rows; do sleep 1; done
        sed -i 's/$1 - $2/$1 + $2/' apps/*/src/calc.sh";
    let heal = |fixer| {
        host.run(&[
            "heal",
            "acme/mono",
            "--check",
            "tests",
            "--fixer-cmd",
            fixer,
        ])
    };
    let ended = heal(fixer);
    let ended = ended.expect("healed");
    assert_eq!(ended.patched(), ["apps/l'api/src/calc.sh"]);
    ended.assert_logged("fix", "planted");
    for line in ["hello seed started", "1"] {
        ended.assert_logged("verify", line);
    }
    heal("echo >apps/*/check.sh")
        .expect("rejected")
        .because("check.sh");
}

#[test]
fn a_service_that_dies_or_is_never_ready_is_the_environment() {
    let host = Host::new();
    for (run, timeout, reason) in [
        (
            "echo no such port; exit 3",
            300,
            "exited 3 (db: no such port)",
        ),
        (
            "echo warming; sleep 900",
            10,
            "timed out after 10 s (db: warming)",
        ),
    ] {
        host.configure(&format!(
            "[[repo]]\nname = 'sample'\n[[repo.check]]\nname = 'tests'\nrun = 'false'\n\
             service = [{{name = 'db', run = '{run}', ready = 'false', timeout = {timeout}}}]"
        ));
        host.run(&["heal", sample().name()])
            .expect("environment")
            .because(reason);
    }
}

#[test]
fn a_check_is_chosen_by_name_or_job_and_flags_win() {
    let host = Host::bare();
    Repo::sample(&host.path("api"));
    Repo::sample(&host.path("other"));
    host.configure(
        "[[repo]]\nname = 'api'\n\
         [[repo.check]]\nname = 'unit'\njobs = ['test (*)']\nrun = 'pytest'\ntimeout = 7\nsetup = ['a']\n\
         [[repo.check]]\nname = 'lint'\nrun = 'ruff'\npolicy = 'missing.toml'",
    );
    let plan = |more: &[&str]| host.run(&[&["heal", "--dry-run"], more].concat());
    let ended = plan(&["api", "--job", "test (3.12, linux)", "--setup", "b"]).expect("planned");
    let steps = ended.json["plan"].to_string();
    assert!(
        steps.contains("`pytest` for at most 7 s")
            && steps.contains("`b`")
            && !steps.contains("`a`")
    );
    assert_eq!(plan(&["other", "--check", "unit"]).field("check"), "unit");
    plan(&["api"]).expect_refusal("the checks are: unit, lint");
    plan(&["api", "--job", "deploy"]).expect_refusal("there is no job");
    plan(&["api", "--check", "lint"]).expect_refusal("missing.toml");
    plan(&["other"]).expect_refusal("give --check");
    plan(&["api", "--check", "units"]).expect_refusal("did you mean");

    host.configure(&format!(
        "[[repo]]\nname = 'api'\ncheck = [{{name = 'a', run = 'wrong'}}]\n\
         [[repo]]\nname = 'acme/own'\nurl = {:?}\n\
         check = [{{name = 'a', run = 'right'}}, {{name = 'b', run = 'x', directory = 'sr'}}]",
        host.path("api")
    ));
    for repo in ["acme/own", "api"] {
        assert_eq!(plan(&[repo, "--check", "a"]).field("check"), "right");
    }
    plan(&["acme/own", "--check", "b"]).expect_refusal("has no directory");
}
