use super::*;

const PROJECT: (&str, &str) = ("pyproject.toml", "build-system.requires = ['flit_core>=3']");

#[test]
fn a_copy_of_the_project_is_installed_again_in_build() {
    let files = [
        PROJECT,
        ("dev.txt", "six\n.[test]"),
        ("install.sh", "$PIP install ."),
    ];
    for install in [
        "pip install '.[test]'",
        "pip install -r dev.txt",
        "./install.sh",
    ] {
        let check = script(&format!("{install} && pytest"), &files);
        assert_eq!(check.setup, [install, "pip install 'flit_core>=3'"]);
        assert_eq!(
            check.build,
            ["pip install --no-deps --no-build-isolation --force-reinstall ."]
        );
    }
}

#[test]
fn a_make_target_that_only_installs_is_setup() {
    let makefile = ".PHONY: all\nall:\n\tpip install six\nci:\n\tpytest\n";
    let check = script("make\nmake ci", &[("Makefile", makefile)]);
    assert_eq!((&*check.setup[0], &*check.run), ("make", "make ci"));
}

#[test]
fn an_editable_install_is_repeated_only_if_it_compiles() {
    let builds = |files: &[_]| script("pip install -e .\npytest", files).build.len();
    assert_eq!(
        (builds(&[PROJECT]), builds(&[PROJECT, ("fast.pyx", "")])),
        (0, 1)
    );
}

#[test]
fn a_tool_that_fetches_as_it_runs_fetches_in_setup() {
    for (command, setup, run) in [
        ("cargo +beta test", "cargo fetch", "cargo test"),
        ("make test", "go mod download", "make test"),
        (
            "uv run --group ci pytest",
            "uv run --group ci true",
            "uv run --offline --group ci pytest",
        ),
        (
            "tox -e py -- -x",
            "tox -e py --develop --notest -- -x",
            "tox -e py --develop --skip-pkg-install -- -x",
        ),
        (
            "pre-commit run -a",
            "pre-commit install-hooks",
            "pre-commit run -a",
        ),
    ] {
        let check = script(command, &[("go.mod", "")]);
        assert_eq!((&**check.setup.last().unwrap(), &*check.run), (setup, run));
    }
}

#[test]
fn what_an_install_compiles_is_compiled_again_in_build() {
    let package = r#"{"packageManager": "pnpm@9.1.0+sha1.0", "scripts": {"prepare": "tsc"}}"#;
    let check = script(
        "pnpm i; pnpm build; pnpm test",
        &[("package.json", package)],
    );
    assert!(check.setup[0].ends_with(" pnpm@9.1.0"));
    assert_eq!(check.build, ["pnpm run prepare", "pnpm build"]);
}

#[test]
fn control_flow_stays_whole_and_the_shells_state_is_repeated() {
    let fetch = "if [ -f r.txt ]; then\n  pip install -r r.txt\nfi";
    let run = "python - <<EOF\npip install x\nEOF\npytest \\\n  -x";
    let check = script(&format!("sudo true\nexport A=1 # why\n{fetch}\n{run}"), &[]);
    assert_eq!(check.setup, [format!("export A=1\n{fetch}")]);
    assert!(check.build[0].ends_with("x\nEOF") && check.notes[0].contains("root"));
    assert_eq!(check.run, "export A=1\npytest \\\n  -x");
}

#[test]
fn a_step_that_fails_in_ci_fails_the_joined_check() {
    let keys =
        "steps: [{name: test, run: 'test a = b && true && ./x'}, {name: test, run: sleep 0}]";
    let mut bash = std::process::Command::new("bash");
    let run = only(job(keys, &[])).run;
    assert!(
        !bash.args(["-ec", &run]).status().unwrap().success(),
        "{run}"
    );
}
