//! Reads a whole log on two threads: one cuts it into lines and tallies tests, and the other
//! weighs the lines. Neither needs anything of the other's, so the result is that of one thread.

use super::{CHUNK, Digest, Digester};
use std::io::{self, ErrorKind, Read};
use std::sync::mpsc;
use std::thread;

/// How many chunks' lines may wait for the second thread.
const BACKLOG: usize = 32;

#[derive(Default)]
struct Batch {
    text: String,
    ends: Vec<usize>,
}

impl Digester {
    /// As [`Digester::push`] of all of `log`, then [`Digester::finish`], but sooner on two cores.
    pub fn read_to_end(mut self, mut log: impl Read) -> io::Result<Digest> {
        let (batches, received) = mpsc::sync_channel::<Batch>(BACKLOG);
        let (front, reading) = (&mut self.front, &mut self.reading);
        thread::scope(|scope| -> io::Result<()> {
            let weigh = move || {
                for Batch { text, ends } in received {
                    let starts = [0].into_iter().chain(ends.iter().copied());
                    (starts.zip(&ends)).for_each(|(start, end)| reading.line(&text[start..*end]));
                }
            };
            thread::Builder::new().spawn_scoped(scope, weigh)?;
            let (batches, mut buffer) = (batches, vec![0; CHUNK]);
            loop {
                let length = match log.read(&mut buffer) {
                    Ok(0) => return Ok(()),
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    length => length?,
                };
                let mut batch = Batch::default();
                batch.text.reserve(length);
                front.push(&buffer[..length], |line| {
                    batch.text.push_str(line);
                    batch.ends.push(batch.text.len());
                });
                // Only a panic ends the other thread, and the scope passes that on.
                batches.send(batch).map_err(io::Error::other)?;
            }
        })?;
        Ok(self.finish())
    }
}
