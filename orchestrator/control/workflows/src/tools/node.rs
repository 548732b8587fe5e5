//! npm, Yarn and pnpm.

use super::{Call, Language, phase_of};
use crate::draft::{Draft, Phase};
use crate::files::Files;
use healhost_shell::quote;
use serde_json::Value;

/// The image's own prefix belongs to root.
const PREFIX: &str = "--prefix ~/.local";
/// Scripts that an install runs, and that may compile the project.
const HOOKS: [&str; 2] = ["postinstall", "prepare"];
const TAKE_VALUES: [&str; 7] = [
    "--filter",
    "-F",
    "--prefix",
    "--cwd",
    "--dir",
    "-C",
    "--workspace",
];

/// A `package.json`, which is empty if it is missing or malformed.
pub struct Package(Value);

impl Package {
    pub fn read(files: &Files, directory: &str) -> Self {
        Self(serde_json::from_str(&files.text(directory, "package.json")).unwrap_or_default())
    }

    pub fn script(&self, name: &str) -> Option<&str> {
        self.0["scripts"][name].as_str()
    }

    /// The name and version of the package manager that it asks for.
    pub fn manager(&self) -> Option<(&str, &str)> {
        let manager = self.0["packageManager"].as_str()?;
        manager.split('+').next()?.split_once('@')
    }
}

pub(super) fn add(draft: &mut Draft, call: Call) -> bool {
    let manager = call.program();
    if !matches!(manager, "npm" | "npx" | "yarn" | "pnpm" | "corepack") {
        return false;
    }
    draft.languages.insert(Language::Node);
    let is_operand = |index: &usize| {
        !call.word(*index).starts_with('-') && !TAKE_VALUES.contains(&call.word(index - 1))
    };
    let operands = (1..call.words.len()).filter(is_operand);
    let operands: Vec<_> = operands.map(|index| call.word(index)).collect();
    provide(draft, manager);
    match (manager, &operands[..]) {
        // `provide` installs the package manager, so corepack is not needed.
        ("corepack", _) => {}
        (_, [.., "playwright", "install"] | [.., "playwright", "install", _]) => {
            draft.add_ons.insert("chromium");
            draft.note("Left out `playwright install`: point Playwright at the image's Chromium");
        }
        ("npm", ["install" | "i", ..]) if call.has("-g") || call.has("--global") => {
            draft.push(Phase::Setup, call.with(1, PREFIX));
        }
        ("yarn", []) | (_, ["ci" | "install" | "i" | "clean-install", ..]) => install(draft, call),
        (
            _,
            [
                "add" | "rm" | "remove" | "uninstall" | "update" | "config" | "fetch",
                ..,
            ],
        ) => {
            draft.push(Phase::Setup, call.text());
        }
        (_, ["audit" | "outdated" | "dlx", ..]) => {
            draft.note(format!(
                "Left out `{manager} {}`: it needs the network",
                operands[0]
            ));
        }
        (_, ["ls" | "list", ..]) => {}
        (_, ["run" | "run-script" | "exec", name, ..] | [name, ..]) => {
            let is_build = phase_of(name) == Some(Phase::Build) && !call.has("--noEmit");
            draft.push(
                if is_build { Phase::Build } else { Phase::Check },
                call.text(),
            );
        }
        (_, []) => return false,
    }
    true
}

fn install(draft: &mut Draft, call: Call) {
    draft.push(Phase::Setup, call.text());
    let package = Package::read(draft.files, &draft.place.directory);
    for hook in HOOKS.into_iter().filter(|_| !call.has("--ignore-scripts")) {
        let only_hooks_git = |script: &str| script.starts_with("husky") && !script.contains('&');
        if package
            .script(hook)
            .is_some_and(|script| !only_hooks_git(script))
        {
            draft.push(Phase::Reinstall, format!("{} run {hook}", call.program()));
        }
    }
}

/// Installs a package manager that CI's runner has and the image may lack.
fn provide(draft: &mut Draft, manager: &str) {
    let is_there = |name| draft.sets_up(&["--prefix", name], false);
    if !matches!(manager, "yarn" | "pnpm") || is_there(manager) || is_there("corepack") {
        return;
    }
    let packages = [&*draft.place.directory, ""].map(|path| Package::read(draft.files, path));
    let wanted = packages.iter().find_map(Package::manager);
    let package = match wanted.filter(|(name, _)| *name == manager) {
        // Later versions of Yarn are not published under its name.
        Some(("yarn", version)) if !version.starts_with("1.") => "corepack".to_owned(),
        Some((name, version)) => quote(&format!("{name}@{version}")),
        None => manager.to_owned(),
    };
    draft.push(
        Phase::Setup,
        format!("npm install --global {PREFIX} {package}"),
    );
}
