//! Git's pkt-line framing: four hex digits of length, then the data. `0000` ends a list or a file.

use std::io::{self, Read, Write};

const MAX_DATA: usize = 65516;

/// The length of the next packet's data, or `None` for `0000`.
fn read_length(input: &mut impl Read) -> io::Result<Option<usize>> {
    let mut digits = [0; 4];
    input.read_exact(&mut digits)?;
    match usize::from_str_radix(&String::from_utf8_lossy(&digits), 16) {
        Ok(0) => Ok(None),
        Ok(length @ 4..) => Ok(Some(length - 4)),
        _ => Err(io::Error::other("git sent a malformed packet")),
    }
}

/// The lines of a list, or `None` if git has finished.
pub fn read_list(input: &mut impl Read) -> io::Result<Option<Vec<Vec<u8>>>> {
    let mut lines = Vec::new();
    loop {
        match read_length(input) {
            Err(end) if end.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            Err(fault) => return Err(fault),
            Ok(None) => return Ok(Some(lines)),
            Ok(Some(length)) => {
                let mut line = vec![0; length];
                input.read_exact(&mut line)?;
                lines.push(line);
            }
        }
    }
}

pub fn write_list(output: &mut impl Write, lines: &[&str]) -> io::Result<()> {
    for line in lines {
        writeln!(output, "{:04x}{line}", line.len() + 5)?;
    }
    output.write_all(b"0000")?;
    output.flush()
}

/// One file's content, as git sends it.
pub struct Incoming<R> {
    input: R,
    /// What is left of the current packet, or `None` after the last.
    left: Option<usize>,
}

impl<R> Incoming<R> {
    pub fn new(input: R) -> Self {
        let left = Some(0);
        Self { input, left }
    }
}

impl<R: Read> Read for Incoming<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.left == Some(0) {
            self.left = read_length(&mut self.input)?;
        }
        let Some(left) = &mut self.left else {
            return Ok(0);
        };
        let length = buffer.len().min(*left);
        self.input.read_exact(&mut buffer[..length])?;
        *left -= length;
        Ok(length)
    }
}

/// Frames all that is written to it.
pub struct Outgoing<W>(pub W);

impl<W: Write> Write for Outgoing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = bytes.len().min(MAX_DATA);
        write!(self.0, "{:04x}", length + 4)?;
        self.0.write_all(&bytes[..length]).map(|()| length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 32,
            rng_seed: RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_file_is_read_back_whole_or_not_at_all(
            seed in vec(any::<u8>(), 0..40),
            copies in 0..5000usize,
        ) {
            let content = seed.repeat(copies);
            let mut framed = Vec::new();
            Outgoing(&mut framed).write_all(&content).unwrap();
            prop_assert!(Incoming::new(&framed[..]).read_to_end(&mut Vec::new()).is_err());

            write_list(&mut framed, &[]).unwrap();
            let mut read = Vec::new();
            Incoming::new(&framed[..]).read_to_end(&mut read).unwrap();
            prop_assert!(read == content);
        }
    }
}
