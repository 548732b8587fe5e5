//! A git tree, and changes to it.

/// The kinds of entry that a git tree can hold, directories aside.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Mode {
    File,
    Executable,
    Symlink,
    Submodule,
}

impl Mode {
    /// Reads a mode as git prints it.
    pub fn from_octal(octal: &str) -> Option<Mode> {
        [Mode::File, Mode::Executable, Mode::Symlink, Mode::Submodule]
            .into_iter()
            .find(|mode| mode.octal() == octal)
    }

    /// The mode as git prints it.
    pub fn octal(self) -> &'static str {
        match self {
            Mode::File => "100644",
            Mode::Executable => "100755",
            Mode::Symlink => "120000",
            Mode::Submodule => "160000",
        }
    }
}

/// What a tree holds at one path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub mode: Mode,
    /// A file's bytes, a symlink's target, or a submodule's commit id in hex.
    pub content: Vec<u8>,
}

impl Entry {
    /// The content, if this is a regular file.
    pub(super) fn file(&self) -> Option<&[u8]> {
        matches!(self.mode, Mode::File | Mode::Executable).then_some(&self.content)
    }
}

/// One path, in the base and after the patch. A rename is a deletion and an addition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub path: Vec<u8>,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

/// The tree of the commit that a patch applies to.
pub trait Base {
    /// Every file, symlink and submodule, sorted bytewise.
    fn paths(&self) -> &[Vec<u8>];
    fn read(&self, path: &[u8]) -> Option<Entry>;
}

/// Whether a bytewise sorted list holds `path`.
pub(super) fn holds(sorted: &[Vec<u8>], path: &[u8]) -> bool {
    sorted.binary_search_by(|p| p.as_slice().cmp(path)).is_ok()
}
