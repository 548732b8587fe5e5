//! Whether a layer is right for another commit or for a patch, given what its setup was seen to read.

mod difference;

pub use difference::{Difference, Kind, differences};

use crate::LayerInputs;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// A download is assumed to return the same content for this long.
const FRESH_SECS: i64 = 3600;
/// The files in which an installer is told what to install.
const REQUIREMENTS: [&str; 2] = [".txt", ".in"];
const PACKAGES: [&str; 4] = [".whl", ".gz", ".tgz", ".zip"];
/// An editable install imports these from the checkout, or reads them only for its description.
const LEFT_IN_PLACE: [&str; 4] = [".py", ".pyi", ".md", ".rst"];
/// The compilers of these languages notice a deleted file, and drop it from their output.
const TRACKED_BY_COMPILER: [&str; 2] = [".rs", ".go"];

/// What one command opened in the checkout. Paths are relative to it, and the root is `""`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reads {
    pub files: BTreeSet<String>,
    pub directories: BTreeSet<String>,
    /// It asked git about the repository, and so may have learned the commit or the tags.
    pub used_git: bool,
    /// It opened or made something that is not tracked, such as an earlier command's product.
    pub used_untracked: bool,
}

/// How a command that only installs Python packages installs the checkout's own projects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Install {
    /// As copies, if at all. A build command installs those again after each checkout.
    Copy,
    Editable,
}

/// What one setup command depends on.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footprint {
    /// Absent if the trace failed or was too long. Then the command may have read anything.
    pub reads: Option<Reads>,
    pub downloaded: bool,
    pub install: Option<Install>,
}

/// How a setup command fared when it ran a second time, with no network.
#[derive(Debug, Clone)]
pub enum Repeat {
    Failed,
    Passed(Option<Reads>),
}

/// The setup of one layer.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub inputs: &'a LayerInputs,
    /// One for each command, in order.
    pub footprints: &'a [Footprint],
}

impl Reads {
    fn cover(&self, Difference { path, kind }: &Difference) -> bool {
        let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
        self.files.contains(path) || *kind != Kind::Edited && self.directories.contains(parent)
    }
}

impl Footprint {
    pub fn new(mut reads: Option<Reads>, downloaded: bool, install: Option<Install>) -> Self {
        if let (Some(reads), Some(Install::Copy)) = (&mut reads, install) {
            // Whatever else it read belongs to a project that is installed again anyway.
            let mut files = std::mem::take(&mut reads.files);
            files.retain(|path| ends_in(path, &REQUIREMENTS) || ends_in(path, &PACKAGES));
            *reads = Reads {
                files,
                ..Reads::default()
            };
        }
        Self {
            reads,
            downloaded,
            install,
        }
    }

    fn saw(&self, difference: &Difference) -> bool {
        (self.reads.as_ref()).is_some_and(|reads| reads.cover(difference))
    }

    fn opened(&self, path: &str) -> bool {
        (self.reads.as_ref()).is_some_and(|reads| reads.files.contains(path))
    }
}

impl Setup<'_> {
    /// Whether a download may have changed by now. If the clock went back, the age is not trusted.
    pub fn has_expired(&self, age_secs: i64) -> bool {
        self.footprints.iter().any(|it| it.downloaded) && !(0..=FRESH_SECS).contains(&age_secs)
    }

    /// Whether setup would give the same on a commit with these differences, or with other tags.
    pub fn serves(&self, differences: &[Difference]) -> bool {
        self.footprints.iter().enumerate().all(|(command, it)| {
            it.reads.as_ref().is_some_and(|reads| !reads.used_git)
                && !differences.iter().any(|it| self.depends_on(command, it))
        })
    }

    /// The commands to run again under a patch: those that depend on what it changes, and those
    /// after them, which may use their products. None, if it changes a manifest.
    pub fn to_repeat(&self, patch: &[Difference]) -> Vec<usize> {
        if self.changed_input(patch).is_some() {
            return Vec::new();
        }
        let mut commands = Vec::new();
        for (command, footprint) in self.footprints.iter().enumerate() {
            let follows = !commands.is_empty() && footprint.install != Some(Install::Copy);
            if follows || patch.iter().any(|it| self.is_outdated_by(command, it)) {
                commands.push(command);
            }
        }
        commands
    }

    /// A changed path that repeating setup does not make up for. `repeats` has each command of
    /// [`Setup::to_repeat`], as it ran when the changed files had only been given a new time.
    pub fn stale_path<'a>(
        &self,
        patch: &'a [Difference],
        repeats: &BTreeMap<usize, Repeat>,
    ) -> Option<&'a str> {
        let is_stale = |difference: &&Difference| {
            let commands = self.to_repeat(std::slice::from_ref(difference));
            commands.into_iter().any(|command| {
                let repeat = repeats.get(&command).unwrap_or(&Repeat::Failed);
                !self.is_renewed(command, difference, repeat)
            })
        };
        let stale = (self.changed_input(patch)).or_else(|| patch.iter().find(is_stale));
        stale.map(|it| &*it.path)
    }

    /// A changed input that repeating setup cannot handle. With no network, setup can neither fetch
    /// a dependency that a manifest adds, nor show the effect of one that it drops.
    fn changed_input<'a>(&self, patch: &'a [Difference]) -> Option<&'a Difference> {
        (patch.iter()).find(|it| self.inputs.contains(it.path.as_bytes()))
    }

    fn is_renewed(&self, command: usize, difference: &Difference, repeat: &Repeat) -> bool {
        let footprint = &self.footprints[command];
        let path = &difference.path;
        let is_outdated = self.is_outdated_by(command, difference);
        let Repeat::Passed(again) = repeat else {
            return !is_outdated && footprint.reads == Some(Reads::default());
        };
        if !is_outdated || !footprint.saw(difference) {
            return true;
        }
        // A command can skip its work the second time, as `[ -f out ] || generate` does.
        let was_skipped = !again.as_ref().is_some_and(|it| it.cover(difference));
        let leaves_a_product = difference.kind == Kind::Removed
            && footprint.opened(path)
            && !ends_in(path, &TRACKED_BY_COMPILER);
        // A package that is taken off the list stays installed.
        let lists_downloads = footprint.downloaded
            && ends_in(path, &REQUIREMENTS)
            && footprint.opened(path)
            && self.inputs.is_mentioned(command, path);
        !(was_skipped || leaves_a_product || lists_downloads)
    }

    fn depends_on(&self, command: usize, difference: &Difference) -> bool {
        let footprint = &self.footprints[command];
        let Some(reads) = &footprint.reads else {
            return true;
        };
        reads.cover(difference)
            || footprint.install.is_none()
                && match difference.kind {
                    Kind::Edited => false,
                    Kind::Link => true,
                    _ => self.inputs.is_mentioned(command, &difference.path),
                }
    }

    /// Like [`Setup::depends_on`], but for a patch, which an editable install mostly sees at once.
    fn is_outdated_by(&self, command: usize, difference: &Difference) -> bool {
        let footprint = &self.footprints[command];
        let path = &difference.path;
        if footprint.install != Some(Install::Editable) {
            return self.depends_on(command, difference);
        }
        let is_build_hook = path.ends_with("build.py");
        (footprint.reads.is_none() || footprint.opened(path))
            && (is_build_hook || !ends_in(path, &LEFT_IN_PLACE))
    }
}

fn ends_in(path: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| path.ends_with(ending))
}
