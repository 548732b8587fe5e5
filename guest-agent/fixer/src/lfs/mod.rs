//! Git's `lfs` filter, so that no image needs git-lfs.
//!
//! It speaks the protocol of `filter.<driver>.process`, and never holds a large file in memory.

mod packets;
mod store;

use std::io::{self, Read, Write};
use std::path::Path;

use healhost_gate::lfs_pointer::Pointer;

use packets::{Incoming, Outgoing, read_list, write_list};
use store::Store;

/// Serves git until it closes `input`. Objects are kept in `directory`, and those that it lacks
/// are asked of the repository at `url`.
pub fn filter(
    directory: &Path,
    url: &str,
    mut input: impl Read,
    mut output: impl Write,
) -> io::Result<()> {
    let store = Store { directory, url };
    read_list(&mut input)?;
    write_list(&mut output, &["git-filter-server", "version=2"])?;
    read_list(&mut input)?;
    write_list(&mut output, &["capability=clean", "capability=smudge"])?;
    while let Some(request) = read_list(&mut input)? {
        let is_clean = request.iter().any(|line| line == b"command=clean\n");
        // Git reads nothing until it has sent the whole file.
        let mut answer = convert(&store, is_clean, Incoming::new(&mut input))?;
        write_list(&mut output, &["status=success"])?;
        io::copy(&mut answer, &mut Outgoing(&mut output))?;
        write_list(&mut output, &[])?;
        write_list(&mut output, &[])?;
    }
    Ok(())
}

fn convert(store: &Store, is_clean: bool, mut content: impl Read) -> io::Result<Box<dyn Read>> {
    let mut start = Vec::new();
    let enough = Pointer::MAX_LEN as u64 + 1;
    content.by_ref().take(enough).read_to_end(&mut start)?;
    let pointer = Pointer::parse(&start);
    Ok(match pointer {
        Some(pointer) if !is_clean => match store.open(&pointer)? {
            Some(object) => Box::new(object),
            None => Box::new(io::Cursor::new(start)),
        },
        // An empty file is its own pointer.
        _ if pointer.is_some() || start.is_empty() => Box::new(io::Cursor::new(start)),
        _ => {
            let (pointer, object) = store.add(start.chain(content))?;
            match is_clean {
                true => Box::new(io::Cursor::new(pointer.to_string())),
                // It was committed without the filter.
                false => Box::new(object),
            }
        }
    })
}
