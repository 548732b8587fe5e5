//! The guest's LFS objects, each in a file named by its digest.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use healhost_gate::lfs_pointer::Pointer;
use sha2::{Digest, Sha256};

use crate::http;

pub struct Store<'a> {
    pub directory: &'a Path,
    /// The repository's address on the host's mirror.
    pub url: &'a str,
}

impl Store<'_> {
    /// The object, or `None` if the host cannot get it either, as when an old one was pruned.
    pub fn open(&self, pointer: &Pointer) -> io::Result<Option<File>> {
        let oid = pointer.oid();
        match File::open(self.directory.join(oid)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.download(pointer),
            opened => opened.map(Some),
        }
        .map_err(|cause| io::Error::other(format!("cannot get the object {oid}: {cause}")))
    }

    pub fn add(&self, mut content: impl Read) -> io::Result<(Pointer, File)> {
        fs::create_dir_all(self.directory)?;
        let draft = self.directory.join(format!("new-{}", std::process::id()));
        let (mut file, mut hasher, mut size) = (File::create(&draft)?, Sha256::new(), 0);
        let mut buffer = vec![0; 64 << 10];
        while let length @ 1.. = content.read(&mut buffer)? {
            hasher.update(&buffer[..length]);
            file.write_all(&buffer[..length])?;
            size += length as u64;
        }
        let pointer = Pointer::new(&hex::encode(hasher.finalize()), size);
        let pointer = pointer.ok_or(io::ErrorKind::InvalidData)?;
        let path = self.directory.join(pointer.oid());
        // Replacing an object of the read-only layer would take room on the scratch disk.
        match path.exists() {
            true => fs::remove_file(draft)?,
            false => fs::rename(draft, &path)?,
        }
        Ok((pointer, File::open(path)?))
    }

    fn download(&self, pointer: &Pointer) -> io::Result<Option<File>> {
        let url = format!("{}/lfs/{}/{}", self.url, pointer.oid(), pointer.size);
        let response = http::client(None).get(url).call();
        let response = response.map_err(ureq::Error::into_io)?;
        if response.status() == 404 {
            return Ok(None);
        }
        match self.add(response.into_body().into_reader())? {
            (found, object) if found == *pointer => Ok(Some(object)),
            _ => Err(io::Error::other("the mirror sent other content")),
        }
    }
}
