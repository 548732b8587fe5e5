//! What is kept of a command's output.

use std::collections::VecDeque;

/// The start and the end of a stream, in bounded memory.
#[derive(Debug)]
pub struct Excerpt {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    /// The most that each of the two holds.
    half: usize,
    cut: u64,
}

impl Excerpt {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            head: Vec::new(),
            tail: VecDeque::new(),
            half: max_bytes / 2,
            cut: 0,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(self.half);
        self.tail.drain(..excess);
        self.cut += excess as u64;
    }

    pub fn into_text(mut self) -> String {
        if self.cut > 0 {
            self.head
                .extend(format!("\n[{} bytes cut]\n", self.cut).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
