//! A check that is being built: commands in CI's order, which `into_check` sorts into setup, build and
//! run.

use super::files::Files;
use super::language::Language;
use super::statements::statements;
use super::{Check, printable_note};
use healhost_config::MAX_SECS;
use healhost_gate::check_path;
use healhost_secrets::{secret_in, without_password};
use healhost_shell::quote;
use std::collections::BTreeSet;

/// The most text in one check. Nobody would review more.
const MAX_CHECK_BYTES: usize = 32 << 10;
const MAX_NOTES: usize = 24;

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Fetches, so it needs the network.
    Setup,
    /// Puts the checkout's code in place of a copy that setup made.
    Reinstall,
    Build,
    Check,
    /// Unknown: it keeps its place among the builds and checks.
    Other,
}

/// What a command inherits from the earlier lines of its step.
#[derive(Clone, Default, PartialEq)]
pub struct Place {
    pub directory: String,
    /// Lines that set the shell's state, such as `export` and `source`.
    pub prelude: Vec<String>,
}

struct Command {
    phase: Phase,
    place: Place,
    text: String,
}

pub struct Draft<'a> {
    pub files: &'a Files<'a>,
    /// Everything but the commands and the image.
    pub check: Check,
    pub place: Place,
    /// The prelude that a step leaves to the later ones.
    pub exported: Vec<String>,
    pub languages: BTreeSet<Language>,
    pub add_ons: BTreeSet<&'static str>,
    /// The password of a service inside the guest. It protects nothing, so it does not count as a
    /// secret.
    pub service_password: Option<String>,
    /// Why the whole check is unusable.
    pub refusal: Option<String>,
    commands: Vec<Command>,
    length: usize,
}

impl<'a> Draft<'a> {
    pub fn new(files: &'a Files<'a>) -> Self {
        Self {
            files,
            check: Check::default(),
            place: Place::default(),
            exported: Vec::new(),
            languages: BTreeSet::new(),
            add_ons: BTreeSet::new(),
            service_password: None,
            refusal: None,
            commands: Vec::new(),
            length: 0,
        }
    }

    pub fn push(&mut self, phase: Phase, text: impl Into<String>) {
        let text = text.into();
        let is_once = matches!(phase, Phase::Setup | Phase::Reinstall);
        let is_same = |c: &Command| (c.phase, &c.text, &c.place) == (phase, &text, &self.place);
        if is_once && self.commands.iter().any(is_same) {
            return;
        }
        let prelude: usize = self.place.prelude.iter().map(String::len).sum();
        if self.spend(text.len() + prelude + self.place.directory.len()) {
            let place = self.place.clone();
            self.commands.push(Command { phase, place, text });
        }
    }

    /// Counts text against the size limit. Returns false once the limit is passed.
    pub fn spend(&mut self, length: usize) -> bool {
        self.length += length + 1;
        if self.length > MAX_CHECK_BYTES {
            self.refusal = Some(format!(
                "its commands are over {} KiB",
                MAX_CHECK_BYTES >> 10
            ));
        }
        self.length <= MAX_CHECK_BYTES
    }

    /// Whether setup has a command with all these words, in this directory if `is_local`.
    pub fn sets_up(&self, words: &[&str], is_local: bool) -> bool {
        self.commands.iter().any(|command| {
            let own = || {
                command
                    .text
                    .split([' ', '\n', '\'', '"', '=', '@', '<', '>', '['])
            };
            command.phase == Phase::Setup
                && (!is_local || command.place.directory == self.place.directory)
                && words.iter().all(|word| own().any(|own| own == *word))
        })
    }

    pub fn note(&mut self, note: impl AsRef<str>) {
        let notes = &mut self.check.notes;
        if notes.len() < MAX_NOTES {
            let note = printable_note(note.as_ref());
            notes.extend((!notes.contains(&note)).then_some(note));
        } else if notes.len() == MAX_NOTES {
            notes.push("There is more to note than fits here; compare with the source".to_owned());
        }
    }

    /// Adds a file that setup reads to the layer's key.
    pub fn depend_on(&mut self, name: &str) {
        let is_literal = |path: &String| *path == quote(path) && self.files.has("", path);
        let path = super::files::join(&self.place.directory, name).filter(is_literal);
        let inputs = &mut self.check.inputs;
        inputs.extend(path.filter(|path| !inputs.contains(path)));
    }

    /// Whether `text` holds what looks like a credential for anything outside the guest.
    pub fn is_secret(&self, text: &str) -> bool {
        secret_in(
            &without_password(text, self.service_password.as_deref()),
            &[],
        )
        .is_some()
    }

    /// The directories in which the check and its builds run.
    pub fn work_directories(&self) -> BTreeSet<String> {
        let is_work = |c: &&Command| matches!(c.phase, Phase::Check | Phase::Build);
        let work = self.commands.iter().filter(is_work);
        work.map(|c| c.place.directory.clone()).collect()
    }

    pub fn into_check(mut self) -> Result<Check, String> {
        let directories = self.work_directories();
        if let Some(refusal) = self.refusal {
            return Err(refusal);
        }
        let Some(first) = directories.first() else {
            let left_out = self.check.notes.iter().find(|n| n.starts_with("Left out"));
            let detail = left_out.map(|note| format!(". {note}")).unwrap_or_default();
            return Err(format!(
                "it has no command that tests, lints or builds{detail}"
            ));
        };
        let is_shared = directories.len() == 1
            && self.files.has_directory(first)
            && check_path(first.as_bytes()).is_ok();
        let home = if is_shared { first.as_str() } else { "" };
        let image = self.image();
        let (setup, build, run) = self.split_by_phase(home);
        let is_unfit = |text: &String| text.contains('\0') || self.is_secret(text);
        if setup.iter().chain(&build).any(is_unfit) || is_unfit(&run) {
            return Err("a command holds a NUL, or what looks like a secret".to_owned());
        }
        Ok(Check {
            directory: Some(home.to_owned()).filter(|home| !home.is_empty()),
            timeout: self.check.timeout.map(|t| t.clamp(1, MAX_SECS)),
            image,
            setup,
            build,
            run,
            ..self.check
        })
    }

    fn image(&mut self) -> String {
        let names: Vec<_> = self.languages.iter().map(|l| l.image()).collect();
        let base = names.first().copied().unwrap_or("default");
        if names.len() > 1 {
            let names = names.join(" and ");
            self.note(format!(
                "It uses {names}; check that the image has all it needs"
            ));
        }
        let parts: Vec<_> = [base].into_iter().chain(self.add_ons.clone()).collect();
        parts.join("+")
    }

    /// Setup, build and run, for a check that starts in `home`.
    fn split_by_phase(&self, home: &str) -> (Vec<String>, Vec<String>, String) {
        let of = |phase| self.commands.iter().filter(move |c| c.phase == phase);
        let is_ordered = |c: &&Command| !matches!(c.phase, Phase::Setup | Phase::Reinstall);
        let ordered: Vec<_> = self.commands.iter().filter(is_ordered).collect();
        // An unknown command may be the one that fills the database.
        let has_service = !self.check.services.is_empty();
        let starts_run = |c: &&Command| {
            c.phase == Phase::Check
                || (c.phase == Phase::Other && has_service)
                || c.text.ends_with('&')
        };
        let (build, run) = match of(Phase::Check).next() {
            Some(_) => ordered.split_at(ordered.iter().position(starts_run).unwrap_or(0)),
            None => ordered.split_at(0),
        };
        let alone = |command: &Command| script(&[command], home);
        let build = of(Phase::Reinstall).chain(build.iter().copied());
        let groups: Vec<_> = run
            .chunk_by(|a, b| a.place == b.place && is_plain(a))
            .collect();
        let run = groups.iter().map(|group| {
            let text = script(group, home);
            let is_bare = group[0].place.prelude.is_empty() && group[0].place.directory == home;
            if groups.len() == 1 || (is_bare && group.iter().all(|c| is_plain(c))) {
                text
            } else {
                format!("(\n{text}\n)")
            }
        });
        let run = run.collect::<Vec<_>>().join("\n");
        let setup = of(Phase::Setup).map(alone).collect();
        (setup, build.map(alone).collect(), run)
    }
}

/// Whether `bash -e` stops if this command fails, and goes on if it does not. Any other needs a
/// subshell to end it, or `a && b` would fail unseen and `exit 0` would pass the whole check.
fn is_plain(command: &Command) -> bool {
    let statements = statements(&command.text);
    let leaves = command.text.starts_with("exit") || command.text.starts_with("exec");
    statements.iter().all(|statement| statement.is_simple) && !leaves
}

/// Commands that share a place, with the lines that lead there from `home`.
fn script(commands: &[&Command], home: &str) -> String {
    let place = &commands[0].place;
    let mut lines = Vec::new();
    if place.directory != home {
        let up = home.split_terminator('/').map(|_| "..");
        let path: Vec<_> = up.chain(place.directory.split_terminator('/')).collect();
        lines.push(format!("cd {}", quote(&path.join("/"))));
    }
    lines.extend(place.prelude.iter().cloned());
    lines.extend(commands.iter().map(|command| command.text.clone()));
    lines.join("\n")
}
