//! Makes a backup while heals run, and reads it back as `restore` would.

use super::archive::{Writer, belongs};
use super::check::{self, Contents, Trust};
use super::output::Output;
use super::rights::as_owner;
use crate::StateDir;
use crate::db::{FILE, Trail, witness};
use crate::layout::{HEALS, outputs};
use crate::signing::{KEYS, RETIRED, WITNESS};
use healhost_base::{Context, Error, Result, random_id};
use rustix::fs::{self, Dir, Mode, OFlags};
use rustix::io::Errno;
use serde::Serialize;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

/// What `backup` prints.
#[derive(Debug, Serialize)]
pub struct Backup {
    /// Absent if it was streamed.
    pub file: Option<PathBuf>,
    pub bytes: u64,
    #[serde(flatten)]
    pub contents: Contents,
}

pub enum Target<'a> {
    File(Output),
    /// It gets nothing until the backup is known to be good.
    Stream(&'a mut dyn Write),
}

pub fn back_up(root: &Path, target: Target, caller: &str) -> Result<Backup> {
    let (state, scratch) = as_owner(|| {
        if root.join(FILE).is_symlink() {
            return Err(Error::InvalidInput(format!(
                "{FILE} is a link, and none is followed"
            )));
        }
        let state = StateDir::open_existing(root)?.ok_or_else(|| Trail::absent(root))?;
        let scratch = state.store.claim(&format!("backup-{}", random_id()?))?;
        Ok((state, scratch))
    })?;
    let make = |file: &File| as_owner(|| make(&state, scratch.path(), file));
    let (file, (bytes, contents)) = match target {
        Target::File(output) => {
            let made = make(&output.file)?;
            (Some(output.keep()?), made)
        }
        Target::Stream(stream) => {
            let spool = || tempfile::tempfile_in(scratch.path()).context("spool the backup");
            let mut spool = as_owner(spool)?;
            let made = make(&spool)?;
            let sent = spool.rewind().and_then(|()| io::copy(&mut spool, stream));
            sent.and_then(|_| stream.flush())
                .context("send the backup")?;
            (None, made)
        }
    };
    let place = (file.as_ref()).map_or("a stream".into(), |file| file.to_string_lossy());
    let detail = format!(
        "{bytes} bytes up to {}, to {place}, by {caller}",
        contents.head
    );
    as_owner(move || {
        drop(scratch);
        state.ledger.note_host("backup", &detail)
    })?;
    Ok(Backup {
        file,
        bytes,
        contents,
    })
}

/// Returns its size, and what it holds.
fn make(state: &StateDir, scratch: &Path, mut file: &File) -> Result<(u64, Contents)> {
    write(state, scratch, file)?;
    let bytes = file.stream_position().context("measure the backup")?;
    file.rewind().context("read the backup")?;
    match check::open(file, &scratch.join("check"), false, &Trust::default()) {
        Ok((_, contents)) => Ok((bytes, contents)),
        Err(Error::InvalidInput(why)) => Err(Error::Internal(format!(
            "no backup was made, since it could not be restored: {why}; see `healhost audit verify`"
        ))),
        Err(fault) => Err(fault),
    }
}

fn write(state: &StateDir, scratch: &Path, file: &File) -> Result<()> {
    // A heal's files are written before the ledger names them, and only pruning removes them.
    let _no_pruning = state.store.use_cache(HEALS)?;
    let copy = scratch.join(FILE);
    // As it was before the copy: running heals go on raising it.
    let witnessed = witness::read(state.store.root()).to_string();
    let heals = state.ledger.copy_to(&copy)?;
    let write = || -> io::Result<()> {
        let mut archive = Writer::new(BufWriter::new(file))?;
        let ledger = File::open(&copy)?;
        archive.add(FILE, ledger.metadata()?.len(), ledger)?;
        std::fs::remove_file(&copy)?;

        let root = File::open(state.store.root())?;
        // A rotation replaces two files, and one after the copy keeps the key that signed that.
        let keys = open(&root, KEYS)?.ok_or(io::ErrorKind::NotFound)?;
        keys.lock_shared()?;
        add_directory(&mut archive, &keys, KEYS)?;
        if open(&keys, WITNESS)?.is_some() {
            let path = format!("{KEYS}/{WITNESS}");
            archive.add(&path, witnessed.len() as u64, witnessed.as_bytes())?;
        }
        drop(keys);
        let all = open(&root, HEALS)?.ok_or(io::ErrorKind::NotFound)?;
        for id in heals {
            if let Some(directory) = open(&all, &id)? {
                add_directory(&mut archive, &directory, &outputs(&id))?;
            }
        }
        archive.finish()
    };
    write().context("write the backup")
}

/// Leaves out what healhost did not put there.
fn add_directory(archive: &mut Writer<impl Write>, directory: &File, path: &str) -> io::Result<()> {
    for entry in Dir::read_from(directory)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let path = format!("{path}/{name}");
        if path == RETIRED {
            let retired = open(directory, &name)?.ok_or(io::ErrorKind::NotFound)?;
            add_directory(archive, &retired, &path)?;
        } else if belongs(&path)
            && name != WITNESS
            && let Some(file) = open(directory, &name)?
        {
            let metadata = file.metadata()?;
            if metadata.is_file() {
                let added = archive.add(&path, metadata.len(), file);
                added.map_err(|why| io::Error::other(format!("{path}: {why}")))?;
            }
        }
    }
    Ok(())
}

/// Absent if it is gone, as a running heal's patch may be, or is a link.
fn open(directory: &File, name: &str) -> io::Result<Option<File>> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    match fs::openat(directory, name, flags, Mode::empty()) {
        Ok(file) => Ok(Some(file.into())),
        Err(Errno::NOENT | Errno::LOOP) => Ok(None),
        Err(error) => Err(io::Error::other(format!("{name}: {error}"))),
    }
}
