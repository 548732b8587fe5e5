//! One small offline heal on each language's image, and an image from an operator's recipe.

use crate::harness::host_with;
use crate::harness::{CHECK, Ended, FIX, Host, Repo, shell};

/// Commits what `project` writes, in which `a - b` should be `a + b`, and heals that.
fn heal(image: &str, project: &str, check: &str, more: &[&str]) -> (Host, Ended) {
    let host = host_with(image);
    let script =
        format!("git init -qb main repo; cd repo\n{project}\ngit add -A; git commit -qm Add");
    shell(&host.path(""), &script);
    let repo = Repo {
        path: host.path("repo"),
    };
    let fixer = "git grep -l 'a - b' | xargs sed -i 's/a - b/a + b/'";
    let arguments = [&["--image", image, "--fixer-cmd", fixer], more].concat();
    let ended = host.heal_in(&repo, check, &arguments).expect("healed");
    (host, ended)
}

#[test]
fn python_builds_a_c_extension_and_can_start_postgresql() {
    let project = r#"
printf 'build\n*.so\n*.egg-info\n__pycache__\n' >.gitignore
cat >sums.c <<'END'
#include <Python.h>
static struct PyModuleDef sums = {PyModuleDef_HEAD_INIT, "sums"};
PyMODINIT_FUNC PyInit_sums(void) {
    int a = 2, b = 3;
    PyObject *module = PyModule_Create(&sums);
    PyModule_AddIntConstant(module, "five", a - b);
    return module;
}
END
echo 'from setuptools import *; setup(name="sums", ext_modules=[Extension("sums", ["sums.c"])])' >setup.py"#;
    let setup = "initdb --no-sync -D /tmp/db; pg_ctl -D /tmp/db start; psql -c 'SELECT 1' postgres";
    let build = "pip install --no-build-isolation --no-deps .";
    let check = "python -c 'import sums; assert sums.five == 5'";
    heal(
        "python+postgresql",
        project,
        check,
        &["--setup", setup, "--build", build],
    );
}

#[test]
fn node_tests_the_patched_typescript_and_not_what_setup_compiled() {
    let project = r#"
echo dist >.gitignore
echo 'export const add = (a: number, b: number) => a - b;' >add.ts
echo 'console.log("sum", require("./dist/add").add(2, 3))' >show.js
echo '{"scripts": {"test": "node show.js | tee /dev/stderr | grep -qx \"sum 5\""}}' >package.json"#;
    let compile = "tsc --lib es5 --skipLibCheck --outDir dist add.ts";
    let more = [
        "--setup",
        compile,
        "--build",
        &format!("test -f dist/add.js; {compile}"),
    ];
    let (_host, ended) = heal("node+typescript", project, "npm test", &more);
    assert_eq!(ended.patched(), ["add.ts"]);
    ended.assert_logged("reproduce", "sum -1");
    ended.assert_logged("verify", "sum 5");
}

#[test]
fn rust_formats_lints_and_tests() {
    let project = r#"
mkdir src tests
printf 'target\nCargo.lock\n' >.gitignore
printf '[package]\nname = "sums"\nedition = "2024"\n' >Cargo.toml
printf 'pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n' >src/lib.rs
printf '#[test]\nfn adds() {\n    assert_eq!(sums::add(2, 3), 5);\n}\n' >tests/add.rs"#;
    let setup = "cargo fmt --check; cargo clippy";
    heal(
        "rust",
        project,
        "cargo test --test add",
        &["--setup", setup],
    );
}

#[test]
fn go_tests_without_compiling_the_standard_library() {
    let project = r#"
printf 'module sums\ngo 1.22\n' >go.mod
printf 'package sums\nfunc Add(a, b int) int { return a - b }\n' >sums.go
printf 'package sums\nimport "testing"\nfunc TestAdd(t *testing.T) { if Add(2, 3) != 5 { t.Fail() } }\n' >sums_test.go"#;
    let setup = r#"[ "$(go list -f '{{.Stale}}' testing)" = false ]"#;
    heal("go", project, "go test", &["--setup", setup]);
}

#[test]
fn an_own_recipe_brings_its_packages_files_commands_and_environment() {
    let host = Host::new();
    let write = r#"
mkdir recipe
echo 'echo "$GREETING"' >recipe/greet
chmod 700 recipe/greet
cat >recipe/mine.toml <<'END'
extends = "minimal"
packages = ["jq"]
run = ["greet >~/greeting"]
env.GREETING = "it's me"
files."/bin/greet" = "greet"
END"#;
    shell(&host.path(""), write);
    host.run(&["image", "build", "mine", "--recipe", "recipe/mine.toml"])
        .expect_status(0);
    let setup = r#"jq -n 1; [ "$(greet)" = "it's me" ]; grep -q me ~/greeting; touch ~/greeting"#;
    host.heal(
        CHECK,
        &["--image", "mine", "--setup", setup, "--fixer-cmd", FIX],
    )
    .expect("healed");
}
