//! The configuration and every file that it names, as they were at one moment.
//!
//! The service works from such a copy, so that a bad edit reaches no heal. The files are kept in
//! memory alone, and its subprocesses read them through `/proc`.

use healhost_base::{Context, Error, Result, secret_file};
use healhost_config::{Config, Origin};
use rustix::fs::{MemfdFlags, Mode, SealFlags};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MAX_FILE: u64 = 1 << 20;

/// What was read, by a process that may read it. It has no `Debug`, since it holds the keys.
#[derive(Serialize, Deserialize)]
pub struct ConfigFiles {
    origin: Origin,
    /// In the order of [`Config::files`]. One that cannot be read is an error only once it is used.
    files: Vec<Option<Vec<u8>>>,
    /// A reason to refuse it that only the reader could see.
    pub objection: Option<String>,
}

/// How another process of the same user gets the same configuration.
#[derive(Clone, Serialize, Deserialize)]
pub struct SnapshotHandle {
    origin: Origin,
    paths: Vec<PathBuf>,
}

pub struct ConfigSnapshot {
    pub config: Config,
    pub handle: SnapshotHandle,
    /// Each copy, with the path that it was read from.
    copies: Vec<(File, PathBuf)>,
    /// The keys of the files that only systemd could supply, as they were at the start.
    pub unread: Vec<&'static str>,
}

impl ConfigFiles {
    /// One that the service will refuse, and record that.
    pub fn of_broken(origin: Origin) -> Self {
        let files = Vec::new();
        let objection = None;
        Self {
            origin,
            files,
            objection,
        }
    }

    pub fn of(config: &mut Config) -> Result<Self> {
        let mut files = Vec::new();
        let mut objection = None;
        for file in config.files() {
            if file.is_secret
                && (file.path.metadata())
                    .is_ok_and(|found| found.is_file() && found.mode() & 0o006 != 0)
            {
                let key = file.key;
                let path = &file.path;
                objection = Some(format!(
                    "{key} {path:?} is open to every user; give it mode 0600, and replace the key \
                     if it may have been read"
                ));
            }
            let mut content = Vec::new();
            let read = File::open(&*file.path)
                .and_then(|opened| opened.take(MAX_FILE + 1).read_to_end(&mut content));
            if content.len() as u64 > MAX_FILE {
                let key = file.key;
                let path = file.path;
                return Err(Error::InvalidInput(format!("{key} {path:?} is over 1 MiB")));
            }
            files.push(read.ok().map(|_| content));
        }
        let origin = config.origin.clone();
        Ok(Self {
            origin,
            files,
            objection,
        })
    }
}

impl ConfigSnapshot {
    pub fn new(files: ConfigFiles) -> Result<Self> {
        let ConfigFiles {
            origin,
            files,
            objection,
        } = files;
        objection.map_or(Ok(()), |why| Err(Error::InvalidInput(why)))?;
        let mut paths = Vec::new();
        let mut copies = Vec::new();
        let mut unread = Vec::new();
        let mut as_written = Config::as_written(&origin)?;
        let named = as_written.files();
        if named.len() != files.len() {
            return Err(Error::InvalidInput(
                "the service is of another version; restart it".into(),
            ));
        }
        for (file, content) in named.into_iter().zip(files) {
            // The unit's copy of the configuration's directory dates from the start, and may hold
            // a key that has been taken away since.
            let path = secret_file::place_afresh(file.path, &origin.path);
            paths.push(match content {
                None => {
                    unread.extend(path.exists().then_some(file.key));
                    path
                }
                Some(content) => {
                    let copy = sealed(&content).context("keep a file in memory")?;
                    let place = path_of(&copy);
                    copies.push((copy, path));
                    place
                }
            });
        }
        let handle = SnapshotHandle { origin, paths };
        Ok(Self {
            config: handle.config()?,
            handle,
            copies,
            unread,
        })
    }

    /// `text`, with each copy called by the name of its file.
    pub fn with_file_names(&self, text: &str) -> String {
        let quoted = |path: &Path| format!("{path:?}");
        (self.copies.iter()).fold(text.to_owned(), |text, (copy, path)| {
            text.replace(&quoted(&path_of(copy)), &quoted(path))
        })
    }
}

impl SnapshotHandle {
    pub fn config(&self) -> Result<Config> {
        let mut config = Config::as_written(&self.origin)?;
        for (file, path) in config.files().into_iter().zip(&self.paths) {
            file.path.clone_from(path);
        }
        Ok(config.with_secrets_listed())
    }
}

fn path_of(file: &File) -> PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into()
}

/// A file in memory that nothing can change.
pub fn sealed(content: &[u8]) -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut file = File::from(rustix::fs::memfd_create("healhost", flags)?);
    file.write_all(content)?;
    file.rewind()?;
    // OpenSSH refuses a key that others could read.
    rustix::fs::fchmod(&file, Mode::RUSR)?;
    rustix::fs::fcntl_add_seals(
        &file,
        SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK,
    )?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subprocess_reads_the_files_as_they_were_whatever_becomes_of_them() {
        let directory = tempfile::tempdir().unwrap();
        let path = |name| directory.path().join(name);
        let text = "[notify]\nurl_file = 'url'\nsecret_file = 'absent'";
        std::fs::write(path("healhost.toml"), text).unwrap();
        std::fs::write(path("url"), "first").unwrap();
        let allow = |mode| rustix::fs::chmod(path("url"), Mode::from(mode)).unwrap();
        allow(0o604);
        let mut config = Config::load(Some(&path("healhost.toml"))).unwrap();
        let refusal = ConfigSnapshot::new(ConfigFiles::of(&mut config).unwrap())
            .err()
            .unwrap();
        assert!(refusal.to_string().contains("open to every user"));
        allow(0o600);
        let snapshot = ConfigSnapshot::new(ConfigFiles::of(&mut config).unwrap()).unwrap();
        std::fs::write(path("url"), "second").unwrap();
        std::fs::write(path("healhost.toml"), "broken").unwrap();

        let notify = snapshot.handle.config().unwrap().notify;
        let copy = notify.url_file.unwrap();
        assert_eq!(std::fs::read_to_string(&copy).unwrap(), "first");
        assert!(std::fs::write(&copy, "third").is_err());
        assert_eq!(notify.secret_file, Some(path("absent")));
        let said = snapshot.with_file_names(&format!("{copy:?} is bad"));
        assert_eq!(said, format!("{:?} is bad", path("url")));
    }
}
