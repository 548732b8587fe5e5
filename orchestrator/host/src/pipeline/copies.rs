//! `pip install .` in setup puts a copy of the source in the layer, where no patch would reach it.

use super::workspace::EXCHANGE;
use healhost_core::Check;

const NOTE_COPIES: &str = include_str!("note-copies.sh");

/// The setup command that finds such copies. Build commands that use pip are taken to do the job.
pub fn finder(check: &Check) -> Option<String> {
    let installs = |command: &String| command.contains("pip") && command.contains("install");
    let own_builds = check.build.iter().filter(|build| **build != refresher());
    let is_needed = check.setup.iter().any(installs) && !own_builds.into_iter().any(installs);
    let is_isolated = !check.setup.concat().contains("--no-build-isolation");
    let isolated = if is_isolated { "yes" } else { "" };
    is_needed.then(|| format!("ISOLATED={isolated}\n{NOTE_COPIES}"))
}

/// Adds the build command that installs them again.
pub fn keep_fresh(check: &mut Check) {
    if finder(check).is_some() {
        check.build.insert(0, refresher());
    }
}

fn refresher() -> String {
    format!("bash -e {EXCHANGE}/reinstall")
}
