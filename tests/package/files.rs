//! The package's files.

use crate::harness::{package, shell};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Runs a script in the unpacked package.
#[track_caller]
fn run(script: &str) -> String {
    static ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
        let parent = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let package = package().display();
        shell(parent, &format!("rm -rf deb; dpkg-deb -x '{package}' deb"));
        parent.join("deb")
    });
    shell(&ROOT, script)
}

#[test]
fn lintian_finds_no_error_and_gives_no_warning() {
    let package = package().display();
    run(&format!("lintian --fail-on error,warning '{package}' >&2"));
}

#[test]
fn the_configuration_is_valid_as_shipped_and_with_every_example() {
    run(r#"scratch=$(mktemp -d); trap 'rm -r "$scratch"' EXIT
sed -E 's/^#([^ ])/\1/' etc/healhost/healhost.toml >"$scratch/all.toml"
grep -qx '\[\[repo.check\]\]' "$scratch/all.toml"
grep -qx 'vmm = "firecracker"' etc/healhost/healhost.toml
for file in etc/healhost/healhost.toml "$scratch/all.toml"; do
    usr/bin/healhost --config "$file" --state-dir "$scratch/state" list
done"#);
}

#[test]
fn the_manual_and_the_completions_have_the_commands_that_help_shows_and_no_other() {
    let grammar = healhost_cli::grammar();
    assert!(grammar.get_subcommands().any(|it| it.is_hide_set()));
    let offered = run("source usr/share/bash-completion/completions/healhost
COMP_WORDS=(healhost '') COMP_CWORD=1; _healhost healhost '' healhost; echo \"${COMPREPLY[*]}\"");
    let zsh = run("cat usr/share/zsh/vendor-completions/_healhost");
    let fish = run("cat usr/share/fish/vendor_completions.d/healhost.fish");
    let pages = run("ls usr/share/man/man1");
    for command in grammar.get_subcommands() {
        let name = command.get_name();
        let found = [
            offered.split(' ').any(|word| word == name),
            zsh.contains(&format!("'{name}:")),
            fish.contains(&format!("-a \"{name}\"")),
            pages.contains(&format!("healhost-{name}.1.gz")),
        ];
        assert_eq!(found, [!command.is_hide_set(); 4], "{name}");
    }
}

#[test]
fn the_sbom_has_each_crate_that_the_programs_name_and_none_that_only_builds_or_tests_them() {
    let sbom = run("cat usr/share/doc/healhost/sbom.cdx.json");
    let sbom: Value = serde_json::from_str(&sbom).unwrap();
    let components = sbom["components"].as_array().unwrap().iter();
    let references = components.map(|it| it["bom-ref"].as_str().unwrap());
    let listed: Vec<_> = references.map(|it| it.replace('@', "-")).collect();
    // A crate that can panic leaves its source's path in the program.
    let named = run(
        "grep -aohE '/registry/src/[^/]+/[^/]+' usr/libexec/healhost/healhost* \
        | cut -d/ -f5 | sort -u",
    );
    assert!(named.lines().count() > 50, "{named}");
    for name in named.lines() {
        assert!(listed.iter().any(|it| it == name), "{name} is not listed");
    }
    let has = |name: &str| listed.iter().any(|it| it.starts_with(name));
    assert!(has("sqlite-3.") && has("rust-std-1."));
    assert!(!has("proptest-") && !has("clap_mangen-") && !has("serde_derive-"));
}

#[test]
fn every_file_is_roots_and_has_the_same_time() {
    let package = package().display();
    let times = run(&format!(
        "dpkg-deb --fsys-tarfile '{package}' | tar -tv --full-time | awk '{{print $2, $4, $5}}' | uniq"
    ));
    assert!(
        times.starts_with("root/root ") && !times.contains('\n'),
        "{times}"
    );
}
