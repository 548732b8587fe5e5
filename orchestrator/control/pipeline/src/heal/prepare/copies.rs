//! `pip install .` in setup puts a copy of the source in the layer, where no patch would reach it.

use crate::heal::job::EXCHANGE;
use healhost_domain::Check;
use healhost_domain::verdict::Run;
use healhost_gate::layer::Install;

const NOTE_COPIES: &str = include_str!("note-copies.sh");

/// The setup command that finds such copies.
pub fn finder(check: &Check) -> Option<String> {
    let is_isolated = !check.setup.concat().contains("--no-build-isolation");
    let keeps_tools = is_isolated && check.build.contains(&reinstall_command());
    let keep = if keeps_tools { "yes" } else { "" };
    may_run_pip(check).then(|| format!("KEEP_TOOLS={keep}\n{NOTE_COPIES}"))
}

/// Whether the finder saw a project that is installed as a pointer to the checkout.
pub fn found_editable(finder: &Run) -> bool {
    finder.output.lines().any(|line| line == "editable")
}

/// How a setup command leaves the checkout's projects, if all that it does is install packages.
pub fn install(setup: &str, has_editable: bool) -> Option<Install> {
    let by_pip = if has_editable {
        Install::Editable
    } else {
        Install::Copy
    };
    let mut install = None;
    for command in setup.replace("\\\n", " ").split([';', '&', '|', '\n']) {
        let words: Vec<_> = words(command).collect();
        let words = match &words[..] {
            [python, "-m", module @ ..] if python.starts_with("python") => module,
            words => words,
        };
        match words {
            [] | ["cd" | "set" | "export" | "venv" | "virtualenv", ..] | ["uv", "venv", ..] => {}
            ["." | "source", "activate"] => {}
            [pip, "install", ..] if is_pip(pip) && !installs_elsewhere(command) => {
                install = install.or(Some(by_pip));
            }
            ["uv", "sync", rest @ ..] | ["poetry" | "pdm", "install", rest @ ..]
                if !rest.contains(&"--no-editable") =>
            {
                install = Some(Install::Editable);
            }
            ["uv", "pip", "install", rest @ ..] if rest.contains(&"-e") => {
                install = Some(Install::Editable);
            }
            _ => return None,
        }
    }
    install
}

/// The reinstall command would not put the new copy in the same place.
fn installs_elsewhere(command: &str) -> bool {
    let mut words = command.split([' ', '=']);
    words.any(|word| ["-t", "--target", "--prefix", "--root"].contains(&word))
}

/// Adds the build command that installs them again, unless the operator's own does.
pub fn keep_fresh(check: &mut Check) {
    let installs = |command: &String| {
        let mut words = words(command);
        words.any(is_pip) && words.any(|word| word == "install")
    };
    if may_run_pip(check) && !check.build.iter().any(installs) {
        check.build.insert(0, reinstall_command());
    }
}

/// Whether a setup command names pip, or runs a script that could call it.
fn may_run_pip(check: &Check) -> bool {
    let is_runner = |word: &str| {
        ["bash", "sh", "source", "make", "just"].contains(&word) || word.starts_with("python")
    };
    let mut commands = check
        .setup
        .iter()
        .flat_map(|setup| setup.split([';', '&', '|', '\n']));
    commands.any(|command| {
        let is_script = command
            .split_whitespace()
            .next()
            .is_some_and(|first| first.contains('/'));
        is_script || words(command).any(|word| is_pip(word) || is_runner(word))
    })
}

fn words(command: &str) -> impl Iterator<Item = &str> {
    let words = command.split(|c: char| c.is_whitespace() || ";&|()\"'".contains(c));
    let words = words.filter(|word| !word.is_empty());
    words.filter_map(|word| word.rsplit('/').next())
}

fn is_pip(word: &str) -> bool {
    word == "pip" || word.starts_with("pip3")
}

fn reinstall_command() -> String {
    format!("bash -e {EXCHANGE}/reinstall")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_that_does_nothing_else_is_an_install() {
        let venv = "python3 -m venv ~/v && . ~/v/bin/activate\npython -m pip install \\\n '.[a]'";
        for (setup, has_editable, expected) in [
            (
                "cd ./api; ~/venv/bin/pip install .",
                false,
                Some(Install::Copy),
            ),
            (venv, false, Some(Install::Copy)),
            ("pip install -r dev.txt", true, Some(Install::Editable)),
            ("uv sync --frozen", false, Some(Install::Editable)),
            ("uv sync --no-editable", false, None),
            ("uv pip install .", false, None),
            ("python generate.py && pip install .", false, None),
            ("pip install --target=vendor .", false, None),
            ("cd api", false, None),
        ] {
            assert_eq!(install(setup, has_editable), expected, "{setup}");
        }
    }

    #[test]
    fn a_copy_is_installed_again_if_setup_could_make_one_and_no_build_does_it() {
        for (setup, build, is_added) in [
            (
                "~/venv/bin/pip install .",
                "set -o pipefail; make install",
                true,
            ),
            ("cd api; ci/install", "true", true),
            ("bash ci/install.sh", "true", true),
            ("pip install .", "python -m pip install --no-deps .", false),
            ("npm ci; cp a.sh b/", "true", false),
        ] {
            let mut check = Check {
                setup: vec![setup.to_owned()],
                build: vec![build.to_owned()],
                ..Check::default()
            };
            keep_fresh(&mut check);
            assert_eq!(check.build.len() == 2, is_added, "{setup}");
        }
    }
}
