//! The committed file that a detector compares against, and the files that it leaves for the host.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use healhost_jobs::detector::{MAX_FILE, OUTPUT_VARIABLE, PROTECTED_VARIABLE, RECORD_VARIABLE};

use crate::failure::Failure;

/// The recording, or nothing if a new one is wanted. Call it before the server can touch the file.
pub fn read<T>(
    file: &str,
    parse: impl FnOnce(&[u8]) -> Result<T, String>,
) -> Result<Option<T>, Failure> {
    if env::var_os(RECORD_VARIABLE).is_some() {
        return Ok(None);
    }
    let cannot = |why: String| Failure::unusable(format!("cannot use {file}: {why}"));
    let mut content = Vec::new();
    match File::open(file).and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut content)) {
        Err(why) if why.kind() == io::ErrorKind::NotFound => {
            return Err(Failure::missing(format!(
                "{file} is missing; run `healhost record REPO` with the same --check, and commit it"
            )));
        }
        Err(why) => return Err(cannot(why.to_string())),
        Ok(length) if length as u64 > MAX_FILE => {
            return Err(cannot(format!("it is over {} MiB", MAX_FILE >> 20)));
        }
        Ok(_) => {}
    }
    if let Some(protected) = env::var_os(PROTECTED_VARIABLE) {
        let path = fs::canonicalize(file).map_err(|why| cannot(why.to_string()))?;
        require_protected(&path, &protected.to_string_lossy()).map_err(cannot)?;
        require_committed(&path).map_err(cannot)?;
    }
    parse(&content).map(Some).map_err(cannot)
}

/// The gate finds recordings by parsing commands. One that it could not find is unprotected, and is
/// refused.
fn require_protected(path: &Path, protected: &str) -> Result<(), String> {
    let why =
        "the gate cannot protect it; name a file of the repository, in the check's own command";
    let mut paths = protected.lines().map(Path::new);
    paths
        .any(|other| other == path)
        .then_some(())
        .ok_or(why.into())
}

/// A build runs patched code, which could write a recording to suit itself.
fn require_committed(path: &Path) -> Result<(), String> {
    let mut git = Command::new("git");
    git.args(["--no-optional-locks", "--literal-pathspecs", "status"]);
    git.args(["--porcelain", "--ignored", "--untracked-files", "--"]);
    git.arg(path).current_dir(path.parent().unwrap_or(path));
    let status = git
        .output()
        .map_err(|why| format!("cannot run git: {why}"))?;
    if !status.status.success() {
        let why = String::from_utf8_lossy(&status.stderr);
        return Err(format!("git status failed: {}", why.trim()));
    }
    let why = "it is not as it was committed";
    status.stdout.is_empty().then_some(()).ok_or(why.into())
}

/// Writes a file for the host, outside the checkout.
pub fn leave(name: &str, content: &[u8]) -> Result<PathBuf, Failure> {
    let directory = env::var_os(OUTPUT_VARIABLE).map_or_else(env::temp_dir, PathBuf::from);
    let path = directory.join(name);
    fs::write(&path, content)
        .map_err(|why| Failure::unusable(format!("cannot write {}: {why}", path.display())))?;
    Ok(path)
}
