//! Joins conda packages into one tar file, relocated to the prefix that a guest unpacks it in.

use memchr::memmem;
use rattler_conda_types::package::{FileMode, PathsJson, PrefixPlaceholder};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

/// Rust's manual alone has 40,000 files.
const LEFT_OUT: [&str; 4] = ["info", "man", "share/doc", "share/man"];

type Placeholders = HashMap<PathBuf, PrefixPlaceholder>;

pub struct Packer<'a, W: Write> {
    archive: tar::Builder<zstd::Encoder<'static, W>>,
    prefix: &'a str,
}

impl<'a, W: Write> Packer<'a, W> {
    pub fn new(prefix: &'a str, out: W) -> io::Result<Self> {
        let archive = tar::Builder::new(zstd::Encoder::new(out, 1)?);
        Ok(Self { archive, prefix })
    }

    /// `name` is that of the package's file, whose ending gives its format.
    pub fn add(&mut self, name: &str, package: &File) -> io::Result<()> {
        let placeholders = read_part(name, package, "info-", placeholders)?;
        read_part(name, package, "pkg-", |tar| self.copy(tar, &placeholders))
    }

    pub fn finish(self) -> io::Result<W> {
        self.archive.into_inner()?.finish()
    }

    fn copy(&mut self, tar: &mut dyn Read, placeholders: &Placeholders) -> io::Result<()> {
        for entry in tar::Archive::new(tar).entries()? {
            let mut entry = entry?;
            let path = entry.path()?.into_owned();
            if LEFT_OUT.iter().any(|directory| path.starts_with(directory)) {
                continue;
            }
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(entry.header().entry_type());
            header.set_mode(entry.header().mode()? | 0o200);
            // Python throws away bytecode whose source has another time.
            header.set_mtime(entry.header().mtime()?);
            header.set_uid(0);
            header.set_gid(0);
            header.set_size(entry.size());
            if let Some(target) = entry.link_name()? {
                self.archive.append_link(&mut header, &path, target)?;
            } else if let Some(placeholder) = placeholders.get(&path) {
                let mut content = Vec::new();
                entry.read_to_end(&mut content)?;
                let content = relocate(&content, placeholder, self.prefix)?;
                header.set_size(content.len() as u64);
                self.archive.append_data(&mut header, &path, &*content)?;
            } else if header.entry_type().is_file() {
                self.archive.append_data(&mut header, &path, entry)?;
            }
        }
        Ok(())
    }
}

/// A `.conda` file is a zip file with a tar file for each part. The older format is one tar file.
fn read_part<T>(
    name: &str,
    mut package: &File,
    part: &str,
    read: impl FnOnce(&mut dyn Read) -> io::Result<T>,
) -> io::Result<T> {
    package.rewind()?;
    if name.ends_with(".tar.bz2") {
        return read(&mut bzip2::read::MultiBzDecoder::new(package));
    }
    let mut zip = zip::ZipArchive::new(BufReader::new(package))?;
    for index in 0..zip.len() {
        let file = zip.by_index(index)?;
        if file.name_raw().starts_with(part.as_bytes()) {
            return read(&mut zstd::Decoder::new(file)?);
        }
    }
    Err(io::Error::other(format!("it has no {part} part")))
}

fn placeholders(tar: &mut dyn Read) -> io::Result<Placeholders> {
    for entry in tar::Archive::new(tar).entries()? {
        let entry = entry?;
        if entry.path()? == Path::new("info/paths.json") {
            let listing: PathsJson = serde_json::from_reader(BufReader::new(entry))?;
            let paths = listing.paths.into_iter();
            let paths = paths.filter_map(|it| Some((it.relative_path, it.prefix_placeholder?)));
            return Ok(paths.collect());
        }
    }
    Err(io::Error::other("it is too old to list its paths"))
}

/// In a program, each string that held the placeholder is padded, so that nothing else moves.
fn relocate(content: &[u8], how: &PrefixPlaceholder, prefix: &str) -> io::Result<Vec<u8>> {
    let placeholder = how.placeholder.as_bytes();
    let replace = |text: &[u8]| {
        let (mut replaced, mut done) = (Vec::new(), 0);
        for start in memmem::find_iter(text, placeholder) {
            replaced.extend([&text[done..start], prefix.as_bytes()].concat());
            done = start + placeholder.len();
        }
        [&replaced, &text[done..]].concat()
    };
    if how.file_mode == FileMode::Text {
        return Ok(replace(content));
    } else if placeholder.len() < prefix.len() {
        return Err(io::Error::other("it has no room for the prefix"));
    }
    let mut program = content.to_vec();
    let mut end = 0;
    while let Some(offset) = memmem::find(&content[end..], placeholder) {
        let start = end + offset;
        end = memchr::memchr(0, &content[start..]).map_or(content.len(), |length| start + length);
        let mut string = replace(&content[start..end]);
        string.resize(end - start, 0);
        program[start..end].copy_from_slice(&string);
    }
    Ok(program)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_shrinks_and_a_program_keeps_its_offsets() {
        let relocated = |file_mode| {
            let how = PrefixPlaceholder {
                file_mode,
                placeholder: "/long".into(),
                experimental_offsets: None,
            };
            relocate(b"a\0/long/x:/long/y\0b/long", &how, "/p").unwrap()
        };
        assert_eq!(relocated(FileMode::Text), b"a\0/p/x:/p/y\0b/p");
        assert_eq!(
            relocated(FileMode::Binary),
            b"a\0/p/x:/p/y\0\0\0\0\0\0\0b/p\0\0\0"
        );
    }
}
