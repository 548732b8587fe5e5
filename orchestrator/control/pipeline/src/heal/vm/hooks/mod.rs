//! Has a check's test runners name their tests, and leave some out of a probe.
//!
//! A layer has the hooks already. They are installed again only after the repository's own commands,
//! which may have made new environments.

use super::workspace::Workspace;
use crate::heal::job::{Command, EXCHANGE, Variables};
use healhost_base::{Result, sha256};
use serde::{Deserialize, Serialize};

const HOOKS: [(&str, &str); 4] = [
    ("healhost_hook.py", include_str!("healhost_hook.py")),
    ("hook.cjs", include_str!("hook.cjs")),
    ("hook.rb", include_str!("hook.rb")),
    ("cargo", include_str!("cargo")),
];
const INSTALL: &str = include_str!("install.sh");
const MAX_GO_FLAGS: u64 = 4 << 10;

/// Where the hooks write.
pub const HOOK_REPORT: &str = "/work/.healhost/tests.jsonl";
/// A file that is older than every report of the check's.
pub const MARK: &str = "/work/.healhost/began";
/// If it exists, the hooks run only the tests that its lines name.
const ONLY_TESTS: &str = "/work/.healhost/only-tests";

/// A guest has the hooks, and this is what their installer found.
#[derive(Clone, Serialize, Deserialize)]
pub struct Installed {
    /// What `go env -w` gave `GOFLAGS`.
    saved_go_flags: String,
}

/// For the key of a layer that has them.
pub fn digest() -> String {
    sha256((HOOKS.map(|(_, source)| source).concat() + INSTALL).as_bytes())
}

pub async fn install(workspace: &mut Workspace<'_>) -> Result<Installed> {
    for (name, source) in HOOKS {
        let path = format!("{EXCHANGE}/{name}");
        let source = source.replace("@REPORT@", HOOK_REPORT);
        let source = source.replace("@ONLY_TESTS@", ONLY_TESTS);
        workspace.vm.put(&path, source.as_bytes()).await?;
    }
    workspace.vm.put(HOOK_REPORT, b"").await?;
    let install = Command::plumbing(&format!("set -- {EXCHANGE}\n{INSTALL}"));
    let (_, go_flags) = workspace.capture(&install, MAX_GO_FLAGS).await?;
    Ok(Installed {
        saved_go_flags: String::from_utf8_lossy(&go_flags).into_owned(),
    })
}

/// Call it just before the check runs.
pub async fn turn_on(workspace: &mut Workspace<'_>, only_tests: &[String]) -> Result<()> {
    let Installed { saved_go_flags } = match workspace.hooks.take() {
        Some(installed) => installed,
        None => install(workspace).await?,
    };
    if !only_tests.is_empty() {
        let lines = only_tests.join("\n") + "\n";
        workspace.vm.put(ONLY_TESTS, lines.as_bytes()).await?;
    }
    set_variables(&mut workspace.env.variables, &saved_go_flags, only_tests);
    workspace.vm.put(MARK, b"\n").await
}

/// Ours come first in each variable, so that the check's own options override them.
fn set_variables(env: &mut Variables, saved_go_flags: &str, only_tests: &[String]) {
    // The variable hides what `go env -w` saved.
    (env.entry("GOFLAGS".into())).or_insert_with(|| saved_go_flags.trim().to_owned());
    for (variable, ours) in [
        // Unlike `-v`, this is known to `go test` alone, so Go's other commands stay quiet.
        (
            "GOFLAGS",
            "-test.v=true".to_owned() + &go_filter(only_tests),
        ),
        ("NODE_OPTIONS", format!("--require {EXCHANGE}/hook.cjs")),
        ("SPEC_OPTS", format!("--require {EXCHANGE}/hook.rb")),
    ] {
        let options = env.entry(variable.to_owned()).or_default();
        *options = format!("{ours} {options}").trim_end().to_owned();
    }
    if let Some(path) = env.get_mut("PATH") {
        *path = format!("{EXCHANGE}/bin:{path}");
    }
    (env.entry("VSTestVerbosity".into())).or_insert_with(|| "normal".into());
    env.insert("HEALHOST_TEST_REPORT".into(), HOOK_REPORT.into());
}

/// The flag that has `go test` run only these, if they are its own. Subtests go with their test.
fn go_filter(tests: &[String]) -> String {
    let names = tests.iter().filter_map(|test| test.split('/').next());
    let is_gos = |name: &&str| {
        let is_test = ["Test", "Example", "Fuzz"]
            .iter()
            .any(|it| name.starts_with(it));
        is_test && name.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    match Vec::from_iter(names.filter(is_gos)).join("|") {
        none if none.is_empty() => none,
        names => format!(" -test.run=^({names})$"),
    }
}
