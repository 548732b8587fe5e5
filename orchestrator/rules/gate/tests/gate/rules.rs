//! The rules on a patch's size, paths and kinds of file.

use healhost_gate::{Mode, Policy};

use crate::repo::{Repo, entry};

const SENSITIVE: &str = ".github/workflows/ci.yml .gitlab-ci.yml Jenkinsfile .circleci/config.yml \
    package.json pyproject.toml setup.py requirements-dev.txt crates/a/Cargo.toml go.mod pom.xml \
    Gemfile Cargo.lock package-lock.json go.sum uv.lock Dockerfile deploy/api.Dockerfile Makefile \
    build.rs CMakeLists.txt build.gradle.kts .gitattributes src/.gitattributes .gitmodules \
    CODEOWNERS docs/CODEOWNERS";

const CONFIGURATION: &str = "pytest.ini tox.ini jest.config.js .mocharc.yml \
    ruff.toml .flake8 .eslintrc.json clippy.toml .golangci.yml mypy.ini tsconfig.json";

const SHADOWS: &str = "pytest.py pytest/__main__.py unittest.py sitecustomize.py \
    src/sitecustomize.py usercustomize.py a.pth";

#[test]
fn a_fix_to_source_is_accepted_whole_and_sorted() {
    let repo = Repo::new(&[("calc.py", "a\n"), ("old.py", "b\n")]);
    let changes = vec![
        repo.write("blob.bin", b"\0\xff"),
        repo.write("café x.txt", ""),
        repo.change("calc.py", Some(entry(Mode::Executable, "c\r\n"))),
        repo.change("old.py", None),
    ];
    let reversed = changes.iter().rev().cloned().collect();
    assert_eq!(repo.judge(reversed).unwrap().changes(), changes);
}

#[test]
fn a_patch_that_changes_nothing_is_refused() {
    let repo = Repo::new(&[("a", "same")]);
    assert_eq!(repo.verdict([]), "no-change");
    assert_eq!(repo.verdict([repo.write("a", "same")]), "no-change");
}

#[test]
fn a_patch_holds_at_most_200_files() {
    let repo = Repo::new(&[]);
    let files = |n| Vec::from_iter((0..n).map(|i| repo.write(format!("f{i}"), "")));
    assert_eq!(repo.verdict(files(200)), "accepted");
    assert_eq!(repo.verdict(files(201)), "too-many-files");
}

#[test]
fn a_patch_holds_at_most_5_mib_in_all() {
    let repo = Repo::new(&[]);
    let big = repo.write("a", vec![b'x'; 5 << 20]);
    assert_eq!(repo.verdict([big.clone()]), "accepted");
    assert_eq!(repo.verdict([big, repo.write("b", "x")]), "too-large");
}

#[test]
fn the_strict_policy_allows_only_src() {
    let mut repo = Repo::new(&[]);
    repo.policy = Policy::builtin("strict").unwrap().unwrap();
    repo.assert_writes("src/a.py src/deep/b.rs SRC/c.py", "accepted");
    repo.assert_writes("a.py lib/src/a.py srcs/a.py tests/test_a.py", "allowlist");
    repo.assert_writes("src/Cargo.toml", "sensitive");
}

#[test]
fn no_spelling_of_dot_git_is_writable() {
    let paths =
        ".git .git/config a/.GIT/hooks/x .git./x GIT~1/x .g\u{200c}it/x .git:x/y a\\.git\\x";
    Repo::new(&[]).assert_writes(paths, "unsafe-path");
    Repo::new(&[]).assert_writes(".gitignore a.git/x", "accepted");
}

#[test]
fn no_path_leaves_the_work_tree() {
    Repo::new(&[]).assert_writes(".. ../a a/../../b a\\..\\b", "unsafe-path");
    Repo::new(&[]).assert_writes("a..b ..a", "accepted");
}

#[test]
fn absolute_paths_are_refused() {
    Repo::new(&[]).assert_writes("/etc/passwd \\a C:/a C:\\a", "unsafe-path");
}

#[test]
fn paths_that_cannot_be_checked_out_are_refused() {
    let repo = Repo::new(&[]);
    repo.assert_writes("a//b ./a a/ a\0b", "unsafe-path");
    repo.assert_writes(&"x".repeat(256), "unsafe-path");
    repo.assert_writes(&("x/".repeat(2048) + "x"), "unsafe-path");
}

#[test]
fn a_path_may_appear_only_once() {
    let repo = Repo::new(&[]);
    let twice = [repo.write("a", "1"), repo.write("a", "2")];
    assert_eq!(repo.verdict(twice), "duplicate-path");
}

#[test]
fn new_paths_may_not_clash_with_others() {
    let repo = Repo::new(&[("src/a.py", "")]).with("link", Mode::Symlink, "/etc");
    repo.assert_writes("src/A.py SRC/b.py", "case-collision");
    repo.assert_writes("src link/passwd src/a.py/b", "path-conflict");
    let rename = [repo.change("src/a.py", None), repo.write("src/A.py", "")];
    assert_eq!(repo.verdict(rename), "accepted");
}

#[test]
fn new_or_retargeted_symlinks_are_refused() {
    let repo = Repo::new(&[("file", "")]).with("link", Mode::Symlink, "file");
    for path in ["new", "file", "link"] {
        let change = repo.change(path, Some(entry(Mode::Symlink, "elsewhere")));
        assert_eq!(repo.verdict([change]), "symlink");
    }
    assert_eq!(repo.verdict([repo.change("link", None)]), "accepted");
}

#[test]
fn submodules_may_not_be_added_moved_or_removed() {
    let repo = Repo::new(&[]).with("sub", Mode::Submodule, "1111");
    let moved = Some(entry(Mode::Submodule, "2222"));
    for (path, new) in [("new", moved.clone()), ("sub", moved), ("sub", None)] {
        assert_eq!(repo.verdict([repo.change(path, new)]), "submodule");
    }
}

#[test]
fn an_lfs_file_must_stay_a_pointer() {
    let repo = Repo::new(&[(".gitattributes", "*.psd filter=lfs -text\n")]);
    let version = "version https://git-lfs.github.com/spec/v1";
    let pointer = format!("{version}\noid sha256:{}\nsize 7\n", "a".repeat(64));
    repo.assert_writes("art/a.psd", "lfs");
    assert_eq!(repo.verdict([repo.write("a.psd", pointer)]), "accepted");
}

#[test]
fn sensitive_files_are_refused_whatever_the_allowlist_says() {
    let repo = Repo::new(&[("Makefile", "")]).under("allow = ['**', 'Makefile']");
    repo.assert_writes(SENSITIVE, "sensitive");
    assert_eq!(repo.verdict([repo.change("Makefile", None)]), "sensitive");
}

#[test]
fn runner_linter_and_type_checker_configuration_is_refused() {
    Repo::new(&[]).assert_writes(CONFIGURATION, "measure");
}

#[test]
fn files_that_shadow_the_runner_are_refused() {
    Repo::new(&[]).assert_writes(SHADOWS, "measure");
}

#[test]
fn paths_match_in_any_letter_case() {
    let repo = Repo::new(&[("TESTS/A.PY", "a\n"), ("Go.sh", "")]);
    repo.assert_writes(&SENSITIVE.to_uppercase(), "sensitive");
    repo.assert_writes("Ma\u{212a}efile Makefile.", "sensitive");
    repo.assert_writes("PyTest.INI SITECUSTOMIZE.PY", "measure");
    repo.assert_writes("TESTS/A.PY", "reviewed");
}

#[test]
fn a_script_that_the_check_executes_is_refused() {
    let mut repo = Repo::new(&[("go.sh", "pytest\n")]);
    repo.assert_writes("go.sh", "accepted");
    repo.check = "./go.sh";
    repo.assert_writes("go.sh", "measure");
    let repo = repo.under("opt_in.measure = ['go.sh']");
    repo.assert_writes("go.sh", "accepted");
}

#[test]
fn each_opt_in_lifts_only_its_own_rule_for_its_own_paths() {
    let repo = Repo::new(&[]).under("opt_in.sensitive = ['go.mod', 'pytest.ini']");
    repo.assert_writes("go.mod", "accepted");
    repo.assert_writes("go.sum", "sensitive");
    repo.assert_writes("pytest.ini", "measure");
    let repo = Repo::new(&[("tests/a", "a\n")]).under("opt_in.measure = ['**']");
    repo.assert_writes("pytest.ini tests/a", "accepted");
    repo.assert_writes("go.mod", "sensitive");
    repo.assert_writes(".git/config", "unsafe-path");
}

#[test]
fn an_opted_in_makefile_stays_shut_when_the_check_runs_make() {
    let repo = Repo::new(&[("Makefile", "test:\n\tpytest\n")]);
    let mut repo = repo.under("opt_in.sensitive = ['Makefile', 'GNUmakefile']");
    repo.assert_writes("Makefile", "accepted");
    repo.check = "make test";
    repo.assert_writes("Makefile GNUmakefile", "measure");
}

#[test]
fn an_opted_in_manifest_keeps_its_runner_sections_shut() {
    let old = "[project]\ndependencies = ['a']\n[tool.pytest.ini_options]\naddopts = '-q'\n";
    let repo = Repo::new(&[("pyproject.toml", old)]).under("opt_in.sensitive = ['*.toml']");
    let edit = |from, to| repo.verdict([repo.write("pyproject.toml", old.replace(from, to))]);
    assert_eq!(edit("'a'", "'b'"), "accepted");
    assert_eq!(edit("-q", "--co"), "measure");
    assert_eq!(edit("]\n", "\n"), "measure");
}

#[test]
fn a_manifest_among_the_tests_may_not_gain_a_runner_section() {
    let repo =
        Repo::new(&[("tests/setup.cfg", "[metadata]\n")]).under("opt_in.sensitive = ['*.cfg']");
    let change = repo.write(
        "tests/setup.cfg",
        "[metadata]\n[tool:pytest]\naddopts = --co\n",
    );
    assert_eq!(repo.verdict([change]), "measure");
}

#[test]
fn a_refusal_is_one_safe_line_that_names_the_file_and_the_setting() {
    let repo = Repo::new(&[]);
    assert_eq!(
        repo.message(repo.write("é\n\x1b/Makefile", "")),
        "path \"é\\n\\u{1b}/Makefile\" is sensitive: it controls CI, dependencies, the build or \
         review (rule sensitive); to permit this, add it to `opt_in.sensitive` in the policy"
    );
}
