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
        let mut file = File::create(&draft)?;
        let mut hasher = Sha256::new();
        let mut size = 0;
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
        if path.exists() {
            fs::remove_file(draft)?
        } else {
            fs::rename(draft, &path)?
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

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;

    /// The object that holds `content`, from a mirror that gives `answer`.
    fn download(content: &str, answer: String) -> io::Result<Option<String>> {
        let oid = hex::encode(Sha256::digest(content));
        let pointer = Pointer::new(&oid, content.len() as u64).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = &format!("http://{}/repo", listener.local_addr().unwrap());
        let expected = format!("GET /repo/lfs/{oid}/{} ", content.len());
        std::thread::spawn(move || {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).unwrap() > 0 {}
            assert!(head.starts_with(&expected), "{head}");
            stream.get_mut().write_all(answer.as_bytes()).unwrap();
        });
        let temporary = tempfile::tempdir().unwrap();
        let directory = temporary.path();
        let object = Store { directory, url }.open(&pointer)?;
        object.map(io::read_to_string).transpose()
    }

    #[test]
    fn an_object_of_any_size_is_downloaded_and_checked() {
        let chunked = |body: &str| {
            let head = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
            format!("{head}{:x}\r\n{body}\r\n0\r\n\r\n", body.len())
        };
        let large = "x".repeat(11 << 20);
        assert!(download(&large, chunked(&large)).unwrap() == Some(large));
        assert!(download("a", chunked("b")).is_err());
        assert_eq!(
            download("a", "HTTP/1.1 404 No\r\n\r\n".into()).unwrap(),
            None
        );
    }
}
